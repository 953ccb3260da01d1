//! The report as coloured text for a terminal, within 100 columns.

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::model::text::{escape_controls, shell_word};
use crate::report::page::{Block, Grid, Page, Tone};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

const WIDTH: usize = 100;

pub fn render(page: &Page) -> String {
    let mut parts: Vec<_> = page
        .blocks
        .iter()
        .map(|block| match block {
            Block::Prose(text) => paragraph("", text, 0),
            Block::Command(lead, line) => format!("{lead}\n{}", command(line)),
            Block::Script(lead, lines) => {
                paragraph("", lead, 0)
                    + &String::from_iter(
                        lines.iter().map(|line| format!("  {}\n", escape_controls(line))),
                    )
            }
            Block::Table(title, grid) => {
                format!("{BOLD}{}{BOLD:#}\n{}", paragraph("", title, 0).trim_end(), grid.render())
            }
        })
        .collect();
    for finding in &page.findings {
        let mut text = paragraph(&format!("{BOLD}{}:{BOLD:#} ", finding.lead), &finding.message, 2);
        text.extend(finding.evidence.iter().map(|line| paragraph("  - ", line, 4)));
        text.extend(
            finding.advice.iter().map(|advice| paragraph("  Check ", &format!("{advice}."), 2)),
        );
        parts.push(text);
    }
    parts.extend(page.verdict.iter().map(|verdict| {
        let style = match verdict.tone {
            Tone::Good => GOOD,
            Tone::Doubtful => DOUBTFUL,
            Tone::Bad => BAD,
        };
        paragraph(&format!("{style}Verdict: {}.{style:#} ", verdict.word), &verdict.summary, 0)
    }));
    parts.join("\n")
}

impl Grid {
    /// A table that is too wide first gets narrower gaps, and then shorter text columns.
    fn render(&self) -> String {
        let lines = || {
            std::iter::once((DIM, &self.header)).chain(
                self.rows
                    .iter()
                    .map(|(marked, cells)| (if *marked { BAD } else { Style::new() }, cells)),
            )
        };
        let widest =
            |column: usize| lines().map(|(_, cells)| cells[column].width()).max().unwrap_or(0);
        let mut widths: Vec<usize> = (0..self.header.len()).map(widest).collect();
        let total =
            |widths: &[usize], gap: usize| widths.iter().sum::<usize>() + gap * (widths.len() - 1);
        let gap = if total(&widths, 2) <= WIDTH { 2 } else { 1 };
        while total(&widths, gap) > WIDTH {
            let may_shrink = self.texts.clone().filter(|&i| widths[i] > self.header[i].width());
            match may_shrink.max_by_key(|&i| widths[i]) {
                Some(column) => widths[column] -= 1,
                None => break,
            }
        }
        let mut out = String::new();
        for (style, cells) in lines() {
            let cell = |(i, cell): (usize, &String)| {
                let cell = shorten(cell, widths[i]);
                let padding = " ".repeat(widths[i] - cell.width().min(widths[i]));
                if self.texts.contains(&i) { cell + &padding } else { padding + &cell }
            };
            let line =
                cells.iter().enumerate().map(cell).collect::<Vec<_>>().join(&" ".repeat(gap));
            out += &format!("{style}{}{style:#}\n", line.trim_end());
        }
        out
    }
}

/// Cuts the middle out, since hosts and topics tend to differ at either end.
fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let fitting = |chars: &mut dyn Iterator<Item = char>, mut columns: usize| -> Vec<char> {
        let fits = |c: &char| {
            columns.checked_sub(c.width().unwrap_or(0)).map(|left| columns = left).is_some()
        };
        chars.take_while(fits).collect()
    };
    let tail = fitting(&mut text.chars().rev(), width.saturating_sub(1) / 3);
    let head = fitting(&mut text.chars(), width.saturating_sub(1) - width.saturating_sub(1) / 3);
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// Wraps prose after `lead`, with `indent` spaces before each further line. A command in
/// backquotes stays on one line if any line can hold it.
fn paragraph(lead: &str, text: &str, indent: usize) -> String {
    let text = escape_controls(text);
    let mut words: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match words.last_mut() {
            Some(open)
                if open.matches('`').count() % 2 == 1
                    && indent + open.width() + word.width() < WIDTH =>
            {
                *open += &format!(" {word}");
            }
            _ => words.push(word.to_owned()),
        }
    }
    let mut out = lead.to_owned();
    let mut used = anstream::adapter::strip_str(lead).to_string().width();
    for (i, word) in words.iter().enumerate() {
        if i > 0 && used + 1 + word.width() > WIDTH {
            out += &format!("\n{:indent$}", "");
            used = indent;
        } else if i > 0 {
            out.push(' ');
            used += 1;
        }
        out += word;
        used += word.width();
    }
    out + "\n"
}

/// Wraps a shell command with line continuations, so that it can still be pasted.
fn command(line: &str) -> String {
    /// Leaves space for the ` \` that ends a line.
    const LINE_WIDTH: usize = WIDTH - 4;
    let words = shlex::split(line).unwrap_or_else(|| vec![line.to_owned()]);
    let mut out = String::from(" ");
    let mut used = 1;
    for (i, word) in words.iter().enumerate() {
        // Adjacent quoted pieces are one word to the shell, so a long list can break at commas.
        let mut pieces = vec![String::new()];
        for item in word.split_inclusive(',') {
            if pieces
                .last()
                .is_some_and(|piece| !piece.is_empty() && piece.len() + item.len() > LINE_WIDTH - 6)
            {
                pieces.push(String::new());
            }
            pieces.last_mut().expect("starts with one").push_str(item);
        }
        let pieces: Vec<_> =
            pieces.iter().map(|piece| escape_controls(&shell_word(piece))).collect();
        // A flag stays on the same line as its value, if one line can hold both.
        let value =
            words.get(i + 1).filter(|next| word.starts_with("--") && !next.starts_with("--"));
        let value = value
            .map(|value| value.width() + 3)
            .filter(|&width| width + word.width() < LINE_WIDTH - 4);
        if i > 0 && used + 1 + pieces[0].width() + value.unwrap_or(0) > LINE_WIDTH {
            out += " \\\n   ";
            used = 3;
        }
        out += &format!(" {}", pieces.join("\\\n"));
        used = if let [only] = &pieces[..] {
            used + 1 + only.width()
        } else {
            pieces[pieces.len() - 1].width()
        };
    }
    out + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_are_shortened_and_figures_are_not() {
        let mut grid = Grid::new(&["host", "records"], 0..1);
        grid.row(false, [format!("b-1.{}:9092", "界".repeat(80)), "1,234,567".into()]);
        let text = anstream::adapter::strip_str(&grid.render()).to_string();
        assert!(text.lines().all(|line| line.width() <= WIDTH));
        assert!(text.contains("b-1.") && text.contains(":9092") && text.contains("1,234,567"));
    }

    #[test]
    fn a_wrapped_command_is_the_same_command() {
        let offsets: Vec<_> = (0..200).map(|i| format!("{}*13", i * 1001)).collect();
        let line =
            format!("fetchscope perf --topic t --offsets '{}' --engine wire", offsets.join(","));
        let wrapped = command(&line);
        assert!(wrapped.lines().all(|line| line.width() <= WIDTH));
        assert_eq!(shlex::split(&wrapped.replace("\\\n", "")), shlex::split(&line));
    }
}
