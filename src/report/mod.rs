//! One file for each format. Nothing else prints results.

pub mod console;
mod csv;
mod grid;
pub mod kafka;
pub mod ladder;
mod output;
pub mod progress;
mod table;

pub use output::Output;

use crate::run::Run;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Tables and a verdict, for people
    Table,
    /// The whole result, with its histograms
    Json,
    /// One row for each partition and broker, and the total
    Csv,
    /// The header and the row of kafka-consumer-perf-test
    Kafka,
}

impl Format {
    /// The format that a file name suggests.
    pub fn of_extension(extension: &str) -> Option<Self> {
        match extension.to_ascii_lowercase().as_str() {
            "json" => Some(Format::Json),
            "csv" => Some(Format::Csv),
            _ => None,
        }
    }
}

/// The report's text. Tables carry colour codes, which [`Output`] removes where they do not belong.
pub fn render(run: &Run, format: Format) -> String {
    match format {
        Format::Table => table::render(run),
        Format::Json => json(run),
        Format::Csv => csv::render(run),
        Format::Kafka => kafka::Style::default().render(run),
    }
}

fn json(document: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(document).expect("documents have only string keys") + "\n"
}
