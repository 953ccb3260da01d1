//! The report as coloured text for a terminal.

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::table;
use crate::model::text::{escape_controls, shell_word};
use crate::report::page::{Block, Page, Tone};

const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// The width of a pipe or a file, and the most that prose takes of a terminal.
pub(super) const DEFAULT_WIDTH: usize = 100;

/// `columns` is the width of the terminal, if the text goes to one.
pub fn render(page: &Page, columns: Option<usize>) -> String {
    let width = columns.unwrap_or(DEFAULT_WIDTH).clamp(20, DEFAULT_WIDTH);
    let paragraph = |lead: &str, text: &str, indent| paragraph(lead, text, indent, width);
    let mut parts: Vec<_> = page
        .blocks
        .iter()
        .map(|block| match block {
            Block::Prose(text) => paragraph("", text, 0),
            Block::Command(lead, line) => paragraph("", lead, 0) + &command(line, width),
            Block::Script(lead, lines) => {
                paragraph("", lead, 0)
                    + &String::from_iter(
                        lines.iter().map(|line| format!("  {}\n", escape_controls(line))),
                    )
            }
            Block::Table(title, grid) => {
                format!(
                    "{BOLD}{}{BOLD:#}\n{}",
                    paragraph("", title, 0).trim_end(),
                    table::render(grid, columns)
                )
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
    parts.extend(page.consequences.iter().map(|text| paragraph("", text, 0)));
    parts.join("\n")
}

/// Wraps prose after `lead`, with `indent` spaces before each further line. A command in
/// backquotes stays on one line if any line can hold it.
pub fn paragraph(lead: &str, text: &str, indent: usize, width: usize) -> String {
    let text = escape_controls(text);
    let mut words: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match words.last_mut() {
            Some(open)
                if open.matches('`').count() % 2 == 1
                    && indent + open.width() + word.width() < width =>
            {
                *open += &format!(" {word}");
            }
            _ => words.push(word.to_owned()),
        }
    }
    let mut out = lead.to_owned();
    let mut used = anstream::adapter::strip_str(lead).to_string().width();
    for (i, word) in words.iter().enumerate() {
        if i > 0 && used + 1 + word.width() > width {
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
fn command(line: &str, width: usize) -> String {
    // Leaves space for the ` \` that ends a line.
    let line_width = width - 4;
    let words = shlex::split(line).unwrap_or_else(|| vec![line.to_owned()]);
    let mut out = String::from(" ");
    let mut used = 1;
    for (i, word) in words.iter().enumerate() {
        // Adjacent quoted pieces are one word to the shell, so a long list can break at commas.
        let mut pieces = vec![String::new()];
        for item in word.split_inclusive(',') {
            if pieces
                .last()
                .is_some_and(|piece| !piece.is_empty() && piece.len() + item.len() > line_width - 6)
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
            .filter(|&needed| needed + word.width() < line_width - 4);
        if i > 0 && used + 1 + pieces[0].width() + value.unwrap_or(0) > line_width {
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
    fn a_wrapped_command_is_the_same_command() {
        let offsets: Vec<_> = (0..200).map(|i| format!("{}*13", i * 1001)).collect();
        let line =
            format!("fetchscope perf --topic t --offsets '{}' --engine wire", offsets.join(","));
        let wrapped = command(&line, 60);
        assert!(wrapped.lines().all(|line| line.width() <= 60));
        assert_eq!(shlex::split(&wrapped.replace("\\\n", "")), shlex::split(&line));
    }
}
