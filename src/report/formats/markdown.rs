//! The report as Markdown, to paste into a ticket.

use crate::model::text::escape_controls;
use crate::report::page::{Block, Grid, Page};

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

fn table(grid: &Grid) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let alignments =
        (0..grid.header.len()).map(|i| if grid.texts.contains(&i) { "---" } else { "---:" }.into());
    let rows = grid.rows.iter().map(|(marked, cells)| {
        let cell = |cell: &String| {
            if *marked && !cell.is_empty() { format!("**{}**", escape(cell)) } else { escape(cell) }
        };
        line(cells.iter().map(cell).collect())
    });
    line(grid.header.iter().map(|name| escape(name)).collect())
        + &line(alignments.collect())
        + &rows.collect::<String>()
}

pub fn render(page: &Page) -> String {
    let mut parts = vec![format!("# {}\n", escape(&page.title))];
    parts.extend(
        page.verdict
            .iter()
            .map(|v| format!("**Verdict: {}.** {}\n", escape(&v.word), escape(&v.summary))),
    );
    for finding in &page.findings {
        let lines: String =
            finding.lines().map(|line| format!("  - {}\n", escape(&line))).collect();
        parts.push(format!(
            "- **{}:** {}\n{lines}",
            escape(&finding.lead),
            escape(&finding.message)
        ));
    }
    parts.extend(page.consequences.iter().map(|text| format!("{}\n", escape(text))));
    parts.extend(page.warnings.iter().map(|warning| format!("> Warning: {}\n", escape(warning))));
    parts.extend(page.blocks.iter().map(|block| match block {
        Block::Prose(text) => format!("{}\n", escape(text)),
        // An indented block has no fence that its text could close.
        Block::Command(lead, line) => format!("{lead}\n\n    {}\n", escape_controls(line)),
        Block::Script(lead, lines) => {
            format!("{}\n\n", escape(lead))
                + &String::from_iter(
                    lines.iter().map(|line| format!("    {}\n", escape_controls(line))),
                )
        }
        Block::Table(title, grid) => format!("## {}\n\n{}", escape(title), table(grid)),
    }));
    parts.push(
        page.facts.iter().map(|(name, value)| format!("- {name}: {}\n", escape(value))).collect(),
    );
    parts.join("\n")
}
