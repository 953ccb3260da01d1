//! The report as Markdown, to paste into a ticket.

use crate::model::text::escape_controls;
use crate::report::page::{Block, Grid, MARK, Page, Stacks};

/// Escapes text so that no Markdown renderer takes it for markup, HTML or a link.
fn escape(text: &str) -> String {
    let mut out = String::new();
    for c in escape_controls(text).chars() {
        match c {
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' | '@' => {
                out.extend(['\\', c])
            }
            _ => out.push(c),
        }
    }
    out.replace("://", "\\://")
}

/// Like [`escape`], but each part in backquotes stays a code span.
fn prose(text: &str) -> String {
    let parts = Vec::from_iter(text.split('`'));
    // Backquotes from outside that are unpaired or in a row would shift where a span ends.
    let inner = parts.get(1..parts.len() - 1).unwrap_or_default();
    if parts.len() % 2 == 0 || inner.contains(&"") {
        return escape(text);
    }
    let part = |(place, part): (usize, &&str)| match place % 2 == 1 {
        true if !part.contains(['<', '>', '[', ']']) => format!("`{}`", escape_controls(part)),
        true => escape(&format!("`{part}`")),
        false => escape(part),
    };
    parts.iter().enumerate().map(part).collect()
}

fn list(items: &[String]) -> String {
    items.iter().map(|item| format!("- {}\n", prose(item))).collect()
}

fn definitions(entries: &[(&str, impl AsRef<str>)]) -> String {
    let entry = |(name, text): &(&str, _)| {
        format!("- **{}:** {}\n", escape(name), escape(AsRef::as_ref(text)))
    };
    entries.iter().map(entry).collect()
}

fn table(grid: &Grid) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let alignments =
        (0..grid.header.len()).map(|i| if grid.texts.contains(&i) { "---" } else { "---:" }.into());
    let rows = grid.rows.iter().map(|(marked, cells)| {
        let cell = |(column, cell): (usize, &String)| match (marked, column) {
            (true, 0) => format!("**{}** {}", escape(cell), escape(MARK)),
            (true, _) if !cell.is_empty() => format!("**{}**", escape(cell)),
            _ => escape(cell),
        };
        line(cells.iter().enumerate().map(cell).collect())
    });
    line(grid.header.iter().map(|name| escape(name)).collect())
        + &line(alignments.collect())
        + &rows.collect::<String>()
}

fn block(block: &Block) -> String {
    const BAR_WIDTH: usize = 20;
    // An indented block has no fence that its text could close.
    let code = |line: &String| format!("    {}\n", escape_controls(line));
    match block {
        Block::Prose(text) => format!("{}\n", prose(text)),
        Block::List(lead, items) => format!("## {lead}\n\n{}", list(items)),
        Block::Command(lead, line) => format!("{lead}\n\n{}", code(line)),
        Block::Script(lead, lines) => {
            format!("{}\n\n{}", prose(lead), String::from_iter(lines.iter().map(code)))
        }
        Block::Table(title, grid) => format!("## {}\n\n{}", escape(title), table(grid)),
        Block::Bars(title, bars) => {
            format!("## {}\n\n{}", escape(title), table(&bars.as_grid(BAR_WIDTH)))
        }
        Block::Stacks(title, stacks) => {
            let (grid, key) = (table(&stacks.as_grid(BAR_WIDTH)), escape(&Stacks::key()));
            format!("## {}\n\n{grid}\n{key}\n", escape(title))
        }
        Block::Chart(_) => String::new(),
    }
}

pub fn render(page: &Page) -> String {
    let mut parts = vec![format!("# {}\n", escape(&page.title))];
    if let Some(verdict) = &page.verdict {
        parts.push(format!(
            "**Verdict: {}.** {}\n",
            escape(&verdict.word),
            prose(&verdict.summary)
        ));
    }
    for finding in &page.findings {
        parts.push(format!("**{}.** {}\n", escape(&finding.lead), prose(&finding.message)));
        parts.push(list(&finding.evidence));
    }
    parts.extend(page.consequences.iter().map(|text| format!("{}\n", prose(text))));
    if !page.certainty.is_empty() {
        parts.push(format!("**How sure:** {}\n", prose(&page.certainty.join(" "))));
    }
    if !page.actions.is_empty() {
        parts.push(format!("**What to do:**\n\n{}", list(&page.actions)));
    }
    parts.extend(page.warnings.iter().map(|warning| format!("> Warning: {}\n", prose(warning))));
    if !page.facts.is_empty() {
        parts.push(format!("## What was measured\n\n{}", definitions(&page.facts)));
    }
    parts.extend(page.all_blocks().map(block));
    if !page.legend.is_empty() {
        parts.push(format!("## Legend\n\n{}", definitions(&page.legend)));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_stays_a_code_span_and_no_text_from_outside_becomes_markup() {
        for (text, expected) in [
            ("run `tc -s a_b`, *now*", r"run `tc -s a_b`, \*now\*"),
            ("group 'a`b' and `mtr`", r"group 'a\`b' and \`mtr\`"),
            ("a``b `mtr`", r"a\`\`b \`mtr\`"),
            ("`<img src=x>`", r"\`&lt;img src=x&gt;\`"),
            ("a\\`b`", r"a\\`b`"),
        ] {
            assert_eq!(prose(text), expected);
        }
    }
}
