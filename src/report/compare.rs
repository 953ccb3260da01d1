//! Before against after.

use super::Report;
use crate::model::text::figure;
use crate::model::{Change, ChangeStatus, Comparison, Side, Warning, name};
use crate::report::charts::{FETCH_MS, percentile_curve};
use crate::report::formats::csv;
use crate::report::page::{Axis, Chart, Grid, Line, MISSING, Page, Tone, optional, or_missing};

const MAX_PARTITIONS: usize = 20;

fn subject(change: &Change) -> String {
    let step = change.step.as_ref().map_or(String::new(), |step| format!("{step}: "));
    match change.topic.as_ref().zip(change.partition) {
        Some((topic, partition)) => format!("{step}{topic}-{partition}"),
        None => format!("{step}{}", or_missing(change.broker)),
    }
}

fn grid<'a>(what: &str, changes: impl Iterator<Item = &'a Change>) -> Grid {
    let mut grid =
        Grid::new(&[what, "p50", "times", "95% interval", "p99", "MiB/s", "change"], 0..1);
    for change in changes {
        let both = |of: fn(&Side) -> Option<f64>| {
            format!("{} → {}", optional(of(&change.before)), optional(of(&change.after)))
        };
        let interval = change
            .interval
            .map_or(MISSING.into(), |[low, high]| format!("{} to {}", figure(low), figure(high)));
        let cells = [
            subject(change),
            both(|side| side.fetch_ms.median()),
            optional(change.ratio),
            interval,
            both(|side| side.fetch_ms.quantile(0.99)),
            both(|side| side.mib_per_s),
            name(change.status),
        ];
        grid.row(change.status == ChangeStatus::Worse, cells);
    }
    grid
}

impl Report for Comparison {
    fn page(&self) -> Page {
        let mut page = Page { title: "fetchscope compare".into(), ..Page::default() };
        page.facts = vec![("Before", self.before.clone()), ("After", self.after.clone())];
        let mut partitions: Vec<_> = self.partitions.iter().collect();
        let mut title = "Partitions (before → after; fetch times in ms)".to_owned();
        if partitions.len() > MAX_PARTITIONS {
            let size = |change: &Change| change.ratio.map_or(0.0, |ratio| ratio.ln().abs());
            partitions.sort_by(|a, b| size(b).total_cmp(&size(a)));
            title = format!(
                "The {MAX_PARTITIONS} most changed of {} partitions (--format csv lists all)",
                partitions.len()
            );
        }
        page.table(title, grid("partition", partitions.into_iter().take(MAX_PARTITIONS)));
        page.table(
            "Brokers (before → after; fetch times in ms)",
            grid("broker", self.brokers.iter()),
        );
        for step in self.brokers.chunk_by(|a, b| a.step == b.step).take(8) {
            let lines = step.iter().enumerate().flat_map(|(colour, change)| {
                [(&change.before, "before"), (&change.after, "after")].map(|(side, when)| Line {
                    name: format!("broker {} {when}", or_missing(change.broker)),
                    colour,
                    dashed: when == "before",
                    points: percentile_curve(&side.fetch_ms),
                })
            });
            let title = format!(
                "Before against after{}",
                step[0].step.as_ref().map_or(String::new(), |s| format!(": {s}"))
            );
            page.charts.push(Chart::Lines {
                title,
                x: Axis::Percentiles,
                y: FETCH_MS,
                lines: lines.collect(),
            });
        }
        let tone = match self.verdict.status {
            ChangeStatus::Better | ChangeStatus::Same => Tone::Good,
            ChangeStatus::Worse => Tone::Bad,
            ChangeStatus::Unknown => Tone::Doubtful,
        };
        page.conclude(tone, name(self.verdict.status), &self.verdict.summary);
        page
    }

    fn csv(&self) -> String {
        let header = "step topic partition broker p50_ms_before p50_ms_after p99_ms_before p99_ms_after \
            mib_per_s_before mib_per_s_after ratio ratio_low ratio_high change";
        let row = |change: &Change| {
            let (before, after) = (&change.before, &change.after);
            let figures = [0.5, 0.99]
                .into_iter()
                .flat_map(|q| [before, after].map(|side| side.fetch_ms.quantile(q)));
            let figures = figures.chain([before.mib_per_s, after.mib_per_s, change.ratio]);
            let figures = figures.chain([0, 1].map(|end| change.interval.map(|ends| ends[end])));
            let names =
                [&change.step, &change.topic].map(|name| csv::cell(name.as_deref().map(csv::text)));
            let ids = [csv::cell(change.partition), csv::cell(change.broker)];
            names
                .into_iter()
                .chain(ids)
                .chain(figures.map(csv::decimal))
                .chain([name(change.status)])
                .collect::<Vec<_>>()
        };
        csv::write(header, self.brokers.iter().chain(&self.partitions).map(row))
    }

    fn warnings(&self) -> Vec<&Warning> {
        self.warnings.iter().collect()
    }

    fn summary(&self) -> &str {
        &self.verdict.summary
    }
}
