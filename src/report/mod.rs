//! Pure: results become words, pages and formats. It imports only `model`.
//!
//! Each command has a file or a directory, which decides what its report shows. Each output format
//! has one file in `formats`.

pub mod acceptance;
mod breakdown;
pub mod capacity;
mod charts;
mod check_grid;
pub mod compare;
pub mod curves;
pub mod diagnose;
mod disk_reads;
pub mod events;
pub mod facts;
pub mod fleet;
mod flows;
pub mod formats;
pub mod lag;
pub mod leader_move;
pub mod legend;
pub mod live;
mod load;
pub mod metrics;
mod opening;
mod page;
pub mod perf;
mod profiles;
mod run;
mod scenario;
pub mod seed;
mod stacks;
pub mod steps;
pub mod verdict;
pub mod warnings;
mod write_path;

use crate::model::{Run, Warning};
use formats::{hdr, html, json, kafka, markdown, prometheus, terminal};
use metrics::{Family, JobLabels, Process};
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
    Markdown,
    /// For the node exporter's textfile collector
    Prometheus,
    /// An HdrHistogram interval log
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
    /// The formats that it supports in addition to table, JSON, CSV, HTML and Markdown.
    const MORE_FORMATS: &[Format] = &[];

    fn page(&self) -> Page;

    fn csv(&self) -> String;

    fn warnings(&self) -> Vec<&Warning>;

    /// The conclusion in a sentence or a few.
    fn summary(&self) -> &str;

    /// What the Prometheus format and the exporters publish.
    fn metrics(&self) -> Vec<Family> {
        Vec::new()
    }

    /// The labels of its metrics, where the command line that made it is not known.
    fn job(&self) -> JobLabels {
        JobLabels::default()
    }

    /// The runs in it, for the interval log and for Kafka's format.
    fn runs(&self) -> Vec<&Run> {
        Vec::new()
    }
}

/// The messages of a result's warnings, as far as a person would read them. Each kind keeps its first few.
pub fn shown_warnings(report: &impl Report) -> Vec<String> {
    const MAX_OF_A_KIND: usize = 5;
    let all = report.warnings();
    let mut shown: Vec<&Warning> = Vec::new();
    for warning in &all {
        if shown.iter().filter(|known| known.code == warning.code).count() < MAX_OF_A_KIND {
            shown.push(warning);
        }
    }
    let more = (all.len() > shown.len()).then(|| {
        format!("and {} more of these kinds; --format json lists all", all.len() - shown.len())
    });
    shown.iter().map(|warning| warning.message.clone()).chain(more).collect()
}

/// Whether results of type `R` can be written in `format`.
pub fn offers<R: Report>(format: Format) -> bool {
    matches!(format, Format::Table | Format::Json | Format::Csv | Format::Html | Format::Markdown)
        || R::MORE_FORMATS.contains(&format)
}

/// The report's text. Tables carry colour codes, which the caller removes unless it writes to a
/// terminal. Then `columns` is its width.
pub fn render(
    report: &impl Report,
    format: Format,
    process: &Process,
    columns: Option<usize>,
) -> String {
    let page = || {
        let page = Page { warnings: shown_warnings(report), ..report.page() };
        Page { legend: legend::of_page(&page), ..page }
    };
    match format {
        Format::Table => terminal::render(&page(), columns),
        Format::Html => html::render(&page()),
        Format::Markdown => markdown::render(&page()),
        Format::Json => json::render(report, true),
        Format::Csv => report.csv(),
        Format::Prometheus => prometheus::render(&process.export(report.metrics(), true)),
        Format::Hdr => hdr::render(&report.runs()),
        Format::Kafka => {
            report.runs().iter().map(|run| kafka::Style::default().render(run)).collect()
        }
    }
}

/// Only the verdict and what to do, for a terminal whose user gets the whole report elsewhere.
/// `None` for a result without a verdict.
pub fn render_opening(report: &impl Report, columns: Option<usize>) -> Option<String> {
    let page = report.page();
    page.verdict.is_some().then(|| terminal::opening(&page, columns))
}
