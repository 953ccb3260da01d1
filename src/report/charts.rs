//! The charts of a run.

use std::collections::BTreeSet;

use crate::model::{BrokerId, BrokerRow, Finding, Latency, MIB, Run, Window};
use crate::report::page::{Axis, Chart, Colour, Line};
use crate::report::perf::worst_brokers;

pub const FETCH_MS: Axis = Axis::Logarithmic("fetch time (ms)");

/// Up to the highest percentile that the samples can show.
pub fn percentile_curve(times: &Latency) -> Vec<(f64, f64)> {
    let nines = (0..=60).map(|step| f64::from(step) / 20.0);
    let shown = nines.filter(|&nines| nines <= (times.count() as f64).log10() + 0.05);
    shown.filter_map(|nines| Some((nines, times.quantile(1.0 - 0.1f64.powf(nines))?.0))).collect()
}

/// One broker's cells of the heat map: all, or else the slowest.
fn worst_cells(mut cells: Vec<(String, f64)>) -> Vec<(String, f64)> {
    const MAX_CELLS: usize = 500;
    if cells.len() > MAX_CELLS {
        cells.sort_by(|a, b| b.1.total_cmp(&a.1));
        cells.truncate(MAX_CELLS);
    }
    cells
}

/// Where a fault does not slow the fetches, as with a full disk, their chart would seem to deny it.
fn shows_in_fetch_times(run: &Run, suspects: &BTreeSet<BrokerId>) -> bool {
    const VISIBLE_RATIO: f64 = 1.5;
    let slowest = |of_suspects: bool| {
        let rows =
            run.brokers.iter().filter(|row| suspects.contains(&row.broker.id) == of_suspects);
        rows.filter_map(|row| row.fetch_ms.quantile(0.9)).fold(0.0, |most, ms| ms.0.max(most))
    };
    !run.is_diagnosis()
        || run.verdict.findings.is_empty()
        || slowest(true) > VISIBLE_RATIO * slowest(false)
}

pub fn of_run(run: &Run) -> Vec<Chart> {
    let brokers = worst_brokers(run).rows;
    let suspects = BTreeSet::from_iter(run.verdict.findings.iter().filter_map(Finding::accused));
    let name = |row: &BrokerRow| {
        let suspect = if suspects.contains(&row.broker.id) { " (suspect)" } else { "" };
        format!("broker {}{suspect}", row.broker.id)
    };
    let lines = |points: &dyn Fn(&BrokerRow) -> Vec<(f64, f64)>| {
        let line = |(place, row): (usize, &BrokerRow)| Line {
            name: name(row),
            colour: Colour::of_broker(row.broker.id, place, &suspects),
            dashed: false,
            points: points(row),
        };
        brokers.iter().copied().enumerate().map(line).collect()
    };
    let rates = |row: &BrokerRow| {
        let windows = &row.series.windows;
        // A window with only a few fetches would show their steps, and not the rate.
        let joined = (16 * windows.len() / row.fetch_ms.count().max(1) as usize)
            .clamp(1, (windows.len() / 5).max(1));
        let length = row.series.window_s.0 * joined as f64;
        let mib = |windows: &[Window]| {
            windows.iter().map(|window| window.wire_bytes as f64 / MIB).sum::<f64>()
        };
        // The last window is only partly filled.
        let whole =
            windows[..windows.len() - usize::from(windows.len() > 1)].chunks_exact(joined).zip(0..);
        whole.map(|(windows, i)| ((f64::from(i) + 0.5) * length, mib(windows) / length)).collect()
    };
    let cells = |row: &BrokerRow| {
        let own = run.partitions.iter().filter(|partition| partition.broker == Some(row.broker.id));
        let cells = own.filter_map(|partition| {
            Some((partition.id().to_string(), partition.fetch_ms.median()?.0))
        });
        (name(row), worst_cells(cells.collect()))
    };
    let curves = lines(&|row| percentile_curve(&row.fetch_ms));
    let (x, y) = (Axis::Linear("seconds"), Axis::Linear("MiB/s"));
    let mut charts = Vec::from_iter(shows_in_fetch_times(run, &suspects).then(|| Chart::Lines {
        title: "Fetch time by percentile".into(),
        x: Axis::Percentiles,
        y: FETCH_MS,
        lines: curves,
    }));
    // A diagnosis sets its own pace, and reads each partition from all its replicas.
    if !run.is_diagnosis() {
        charts.push(Chart::Lines {
            title: "Throughput over time".into(),
            x,
            y,
            lines: lines(&rates),
        });
        charts.push(Chart::Heat {
            title: "Median fetch time of each partition".into(),
            rows: brokers.iter().copied().map(cells).collect(),
        });
    }
    charts
}
