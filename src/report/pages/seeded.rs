//! What `seed` wrote.

use super::{PERCENTILES, percentiles};
use crate::report::page::{Grid, Page};
use crate::report::{Report, csv};
use crate::run::{Seeded, SeededBroker, Warning};
use crate::text;

impl Report for Seeded {
    fn page(&self) -> Page {
        let mut page = Page { title: "fetchscope seed".into(), ..Page::default() };
        let mut grid = Grid::new(
            &[&["broker", "host", "partitions", "records", "requests"][..], &PERCENTILES].concat(),
            1..2,
        );
        for row in &self.brokers {
            let counts = [row.partitions, row.records, row.produce_ms.count()].map(text::count);
            let names = [row.broker.id.to_string(), row.broker.address.to_string()];
            grid.row(false, names.into_iter().chain(counts).chain(percentiles(&row.produce_ms)));
        }
        page.prose(self.summary.clone());
        page.table(
            "Brokers (produce times in ms, until all replicas in sync have the batch)",
            grid,
        );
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
