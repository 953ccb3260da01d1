//! One self-contained page: no script, and nothing loaded from elsewhere.

mod chart;

use crate::model::text::inert;
use crate::report::page::{Block, Grid, Page, Tone};

/// Safe between tags and inside a quoted attribute.
fn escape(text: &str) -> String {
    let text = inert(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace('\'', "&#39;")
}

/// What stands in backquotes is a command.
fn prose(text: &str) -> String {
    let part = |(i, part)| {
        if i % 2 == 1 { format!("<code>{}</code>", escape(part)) } else { escape(part) }
    };
    text.split('`').enumerate().map(part).collect()
}

fn table(grid: &Grid) -> String {
    let cells = |tag: &str, cells: &[String]| -> String {
        let class = |i| if grid.texts.contains(&i) { " class=\"text\"" } else { "" };
        cells
            .iter()
            .enumerate()
            .map(|(i, cell)| format!("<{tag}{}>{}</{tag}>", class(i), escape(cell)))
            .collect()
    };
    let row = |(marked, row): &(bool, Vec<String>)| {
        format!("<tr{}>{}</tr>\n", if *marked { " class=\"marked\"" } else { "" }, cells("td", row))
    };
    format!(
        "<div class=\"scroll\"><table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table></div>\n",
        cells("th", &grid.header),
        grid.rows.iter().map(row).collect::<String>()
    )
}

pub fn render(page: &Page) -> String {
    let (title, mut body) = (escape(&page.title), String::new());
    if let Some(verdict) = &page.verdict {
        let tone = match verdict.tone {
            Tone::Good => "good",
            Tone::Doubtful => "doubtful",
            Tone::Bad => "bad",
        };
        let (word, summary) = (escape(&verdict.word), prose(&verdict.summary));
        body += &format!(
            "<section class=\"verdict {tone}\"><h2>Verdict: {word}</h2><p>{summary}</p></section>\n"
        );
    }
    for finding in &page.findings {
        let lines: String =
            finding.lines().map(|line| format!("<li>{}</li>", prose(&line))).collect();
        body += &format!(
            "<p><b>{}:</b> {}</p><ul>{lines}</ul>\n",
            escape(&finding.lead),
            prose(&finding.message)
        );
    }
    body.extend(
        page.warnings
            .iter()
            .map(|w| format!("<p class=\"warning\"><b>Warning:</b> {}</p>\n", prose(w))),
    );
    body += &format!(
        "<div class=\"charts\">{}</div>\n",
        page.charts.iter().map(chart::render).collect::<String>()
    );
    body.extend(page.blocks.iter().map(|block| match block {
        Block::Prose(text) => format!("<p>{}</p>\n", prose(text)),
        Block::Command(lead, line) => format!("<p>{lead}</p><pre>{}</pre>\n", escape(line)),
        Block::Table(title, grid) => format!("<h2>{}</h2>\n{}", escape(title), table(grid)),
    }));
    let facts =
        page.facts.iter().map(|(name, value)| format!("<dt>{name}</dt><dd>{}</dd>", escape(value)));
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title><style>\n{}</style></head>\n<body><h1>{title}</h1>\n{body}<dl>{}</dl></body></html>\n",
        include_str!("style.css"),
        facts.collect::<String>()
    )
}
