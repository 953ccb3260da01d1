//! What `seed` wrote.

use super::{Report, opening, write_path};
use crate::model::{MIB, MibPerSec, SeedResult, SeededBroker, Warning, text};
use crate::report::formats::csv;
use crate::report::page::{Grid, Page, Shown};
use crate::report::run::{PERCENTILES, percentiles};

pub fn summary(seeded: &SeedResult) -> String {
    let partitions: u64 = seeded.brokers.iter().map(|row| row.partitions).sum();
    let whole = seeded.records.filter(|_| seeded.warnings.is_empty());
    let amounts = whole.map(|records| {
        let mib = text::figure(seeded.payload_bytes as f64 / MIB);
        let rate = MibPerSec::of(seeded.payload_bytes, seeded.elapsed_s).in_mb();
        format!(
            ": {mib} MiB at {rate}, and {} records in each",
            text::count(records / partitions.max(1))
        )
    });
    format!(
        "Wrote {} to {} of {} topic '{}' in {}{}.",
        seeded.records.map_or("some records".into(), |records| text::counted(records, "record")),
        text::counted(partitions, "partition"),
        if seeded.created { "the new" } else { "the" },
        seeded.topic,
        text::seconds(seeded.elapsed_s),
        amounts.unwrap_or_default(),
    )
}

impl Report for SeedResult {
    fn page(&self) -> Page {
        let mut page = Page { title: "fetchscope seed".into(), ..Page::default() };
        let mut grid = Grid::new(
            &[&["broker", "host", "partitions", "records", "requests"][..], &PERCENTILES].concat(),
            1..2,
        )
        .dropping(&["p99.9", "p90", "requests", "host"]);
        let shown = Shown::worst(&self.brokers, |row| row.produce_ms.median());
        for row in &shown.rows {
            let counts = [row.partitions, row.records, row.produce_ms.count()].map(text::count);
            let names = [row.broker.id.to_string(), row.broker.address.to_string()];
            grid.row(false, names.into_iter().chain(counts).chain(percentiles(&row.produce_ms)));
        }
        page.prose(self.summary.clone());
        page.table(
            shown.heading(
                "brokers",
                "produce times in ms, until all replicas in sync have the batch",
                "csv",
            ),
            grid,
        );
        if let Some((path, verdict)) = self.write_path.as_ref().zip(self.verdict.as_ref()) {
            write_path::tables(&mut page, path, verdict);
            opening::add(&mut page, verdict);
        }
        page
    }

    fn csv(&self) -> String {
        let row = |row: &SeededBroker| {
            let names = [row.broker.id.to_string(), csv::text(&row.broker.address.to_string())];
            let counts =
                [row.partitions, row.records, row.produce_ms.count()].map(|n| n.to_string());
            let times = [0.5, 0.99, 1.0].map(|q| csv::decimal(row.produce_ms.quantile(q)));
            names.into_iter().chain(counts).chain(times)
        };
        csv::write(
            "broker host partitions records requests p50_ms p99_ms max_ms",
            self.brokers.iter().map(row),
        )
    }

    fn warnings(&self) -> Vec<&Warning> {
        self.warnings.iter().collect()
    }

    fn summary(&self) -> &str {
        &self.summary
    }
}
