//! The report as coloured text for a terminal.

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::table;
use crate::model::text::{escape_controls, shell_word};
use crate::report::page::{Block, Conclusion, Grid, Page, Stacks, Tone};

const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// The width of a pipe or a file, and the most that prose takes of a terminal.
pub(super) const DEFAULT_WIDTH: usize = 100;

/// A report with more lines may scroll its verdict off the screen, and so ends with it again.
const SCREEN_LINES: usize = 24;

fn prose_width(columns: Option<usize>) -> usize {
    columns.unwrap_or(DEFAULT_WIDTH).clamp(20, DEFAULT_WIDTH)
}

/// `columns` is the width of the terminal, if the text goes to one.
pub fn render(page: &Page, columns: Option<usize>) -> String {
    let width = prose_width(columns);
    let mut parts = vec![opening(page, columns)];
    if !page.is_brief {
        parts.push(definitions(&page.facts, width));
    }
    parts.extend(page.all_blocks().map(|part| block(part, columns)));
    if !page.is_brief && !page.legend.is_empty() {
        parts.push(format!("{BOLD}Legend{BOLD:#}\n{}", definitions(&page.legend, width)));
    }
    parts.retain(|part| !part.is_empty());
    let report = parts.join("\n");
    match &page.verdict {
        Some(conclusion) if columns.is_some() && report.lines().count() >= SCREEN_LINES => {
            let consequences = page.consequences.iter().map(|text| paragraph("", text, 0, width));
            format!("{report}\n{}{}", verdict(conclusion, width), String::from_iter(consequences))
        }
        _ => report,
    }
}

/// What is wrong, how sure that is, and what to do.
pub fn opening(page: &Page, columns: Option<usize>) -> String {
    let width = prose_width(columns);
    let items = |items: &[String]| -> String {
        items.iter().map(|item| paragraph("  - ", item, 4, width)).collect()
    };
    let mut parts = Vec::from_iter(page.verdict.iter().map(|it| verdict(it, width)));
    for finding in &page.findings {
        let lead = format!("{BOLD}{}.{BOLD:#} ", escape_controls(&finding.lead));
        parts.push(paragraph(&lead, &finding.message, 2, width) + &items(&finding.evidence));
    }
    parts.extend(page.consequences.iter().map(|text| paragraph("", text, 0, width)));
    if !page.certainty.is_empty() {
        let lead = format!("{BOLD}How sure:{BOLD:#} ");
        parts.push(paragraph(&lead, &page.certainty.join(" "), 2, width));
    }
    if !page.actions.is_empty() {
        parts.push(format!("{BOLD}What to do:{BOLD:#}\n{}", items(&page.actions)));
    }
    parts.join("\n")
}

fn verdict(verdict: &Conclusion, width: usize) -> String {
    let style = match verdict.tone {
        Tone::Good => GOOD,
        Tone::Doubtful => DOUBTFUL,
        Tone::Bad => BAD,
    };
    paragraph(&format!("{style}Verdict: {}.{style:#} ", verdict.word), &verdict.summary, 0, width)
}

/// Names in one column, and what they stand for in another.
fn definitions(entries: &[(&str, impl AsRef<str>)], width: usize) -> String {
    let indent = entries.iter().map(|(name, _)| name.width() + 2).max().unwrap_or(0);
    let entry = |(name, text): &(&str, _)| {
        paragraph(&format!("{DIM}{name:indent$}{DIM:#}"), AsRef::as_ref(text), indent, width)
    };
    entries.iter().map(entry).collect()
}

fn block(block: &Block, columns: Option<usize>) -> String {
    const BAR_WIDTH: usize = 20;
    let width = prose_width(columns);
    let prose = |text: &str| paragraph("", text, 0, width);
    let titled = |title: &str, grid: &Grid| {
        format!("{BOLD}{}{BOLD:#}\n{}", prose(title).trim_end(), table::render(grid, columns))
    };
    match block {
        Block::Prose(text) => prose(text),
        Block::List(lead, items) => {
            paragraph(&format!("{BOLD}{lead}:{BOLD:#} "), &(items.join("; ") + "."), 2, width)
        }
        Block::Command(lead, line) => prose(lead) + &command(line, width),
        Block::Script(lead, lines) => {
            let lines = lines.iter().map(|line| format!("  {}\n", escape_controls(line)));
            prose(lead) + &String::from_iter(lines)
        }
        Block::Table(title, grid) => titled(title, grid),
        Block::Bars(title, bars) => {
            // A bar that was shortened to fit would have the wrong length.
            let labels = table::Layout::new(&bars.as_grid(0), usize::MAX, false).width();
            titled(title, &bars.as_grid(width.saturating_sub(labels).min(BAR_WIDTH)))
        }
        Block::Stacks(title, stacks) => {
            let labels = table::Layout::new(&stacks.as_grid(0), usize::MAX, false).width();
            let grid = stacks.as_grid(width.saturating_sub(labels).min(2 * BAR_WIDTH));
            titled(title, &grid) + &prose(&Stacks::key())
        }
        Block::Chart(_) => String::new(),
    }
}

/// Wraps prose after `lead`, with `indent` spaces before each further line. A command in
/// backquotes stays on one line if any line can hold it, and else gets line continuations.
pub fn paragraph(lead: &str, text: &str, indent: usize, width: usize) -> String {
    const CONTINUATION: &str = " \\";
    let text = escape_controls(text);
    let mut words: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match words.last_mut() {
            Some(open)
                if open.matches('`').count() % 2 == 1
                    && indent + open.width() + word.width() + CONTINUATION.len() < width =>
            {
                *open += &format!(" {word}");
            }
            _ => words.push(word.to_owned()),
        }
    }
    let mut out = lead.to_owned();
    let mut used = anstream::adapter::strip_str(lead).to_string().width();
    let mut is_in_command = false;
    for (i, word) in words.iter().enumerate() {
        let was_in_command = is_in_command;
        is_in_command ^= word.matches('`').count() % 2 == 1;
        let room = if is_in_command { width.saturating_sub(CONTINUATION.len()) } else { width };
        if i > 0 && used + 1 + word.width() > room {
            if was_in_command {
                out += CONTINUATION;
            }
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
            words.get(i + 1).filter(|next| word.starts_with('-') && !next.starts_with("--"));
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
