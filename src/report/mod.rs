//! One file for each format. Nothing else prints results.

pub mod console;
mod csv;
mod hdr;
mod html;
pub mod kafka;
mod markdown;
mod output;
mod page;
pub mod pages;
pub mod progress;
mod terminal;

pub use output::Output;

use crate::metrics::{self, Family};
use crate::run::{Run, Warning};
use page::Page;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Tables and a verdict, for people
    Table,
    /// The whole result, with its histograms
    Json,
    /// One row for each partition and broker, and the total
    Csv,
    /// One self-contained page with charts
    Html,
    /// For tickets
    #[value(alias = "md")]
    Markdown,
    /// For the node exporter's textfile collector
    Prometheus,
    /// An HdrHistogram interval log
    #[value(alias = "hlog")]
    Hdr,
    /// The header and the row of kafka-consumer-perf-test
    Kafka,
}

impl Format {
    /// The format that a file name suggests.
    pub fn of_extension(extension: &str) -> Option<Self> {
        Some(match extension.to_ascii_lowercase().as_str() {
            "json" => Format::Json,
            "csv" => Format::Csv,
            "html" | "htm" => Format::Html,
            "md" => Format::Markdown,
            "prom" => Format::Prometheus,
            "hlog" => Format::Hdr,
            _ => return None,
        })
    }
}

/// A result that can be reported.
pub trait Report: serde::Serialize {
    /// The formats that it has beside table, JSON, CSV, HTML and Markdown.
    const MORE_FORMATS: &[Format] = &[];

    fn page(&self) -> Page;

    fn csv(&self) -> String;

    fn warnings(&self) -> Vec<&Warning>;

    /// The conclusion in one sentence.
    fn summary(&self) -> &str;

    fn metrics(&self) -> Vec<Family> {
        Vec::new()
    }

    fn runs(&self) -> Vec<&Run> {
        Vec::new()
    }
}

pub fn offers<R: Report>(format: Format) -> bool {
    !matches!(format, Format::Prometheus | Format::Hdr | Format::Kafka)
        || R::MORE_FORMATS.contains(&format)
}

/// The report's text. Tables carry colour codes, which [`Output`] removes where they do not belong.
pub fn render(report: &impl Report, format: Format) -> String {
    let page = || Page {
        warnings: report.warnings().iter().map(|w| w.message.clone()).collect(),
        ..report.page()
    };
    match format {
        Format::Table => terminal::render(&page()),
        Format::Html => html::render(&page()),
        Format::Markdown => markdown::render(&page()),
        Format::Json => json(report, true),
        Format::Csv => report.csv(),
        Format::Prometheus => {
            metrics::prometheus::render(&metrics::with_health(report.metrics(), true))
        }
        Format::Hdr => hdr::render(&report.runs()),
        Format::Kafka => {
            report.runs().iter().map(|run| kafka::Style::default().render(run)).collect()
        }
    }
}

/// Indented if `roomy`, unless that makes it too large to attach to a ticket.
pub fn json(document: &impl serde::Serialize, roomy: bool) -> String {
    let compact = serde_json::to_string(document).expect("documents have only string keys");
    let indented =
        (roomy && compact.len() < 1 << 20).then(|| serde_json::to_string_pretty(document).ok());
    // JSON leaves these as they are, and a terminal would obey them.
    let escaped = |c: char| format!("\\u{:04x}", u32::from(c));
    let text = indented.flatten().unwrap_or(compact) + "\n";
    if text.is_ascii() && !text.contains('\x7f') {
        return text;
    }
    text.chars()
        .map(|c| if c >= '\x7f' && crate::text::steers(c) { escaped(c) } else { c.into() })
        .collect()
}
