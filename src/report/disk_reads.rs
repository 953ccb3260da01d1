//! The table and the chart of a scenario's `disk_reads` steps.

use super::load::in_mb;
use super::page::{Axis, Chart, Colour, Grid, Line, Page, Shown, optional};
use crate::model::{DiskReads, MIB, Step, text};

fn title(disk: &DiskReads) -> String {
    match &disk.log_dir {
        Some(dir) => format!("{dir} of broker {}", disk.broker),
        None => format!("broker {}", disk.broker),
    }
}

pub fn answers(step: &Step) -> Vec<String> {
    let mut proven = Vec::from_iter(step.disk_reads.iter().filter_map(|it| Some((it, it.best()?))));
    proven.sort_by(|a, b| a.1.mib_per_s.total_cmp(&b.1.mib_per_s));
    let delivers = |&(disk, best): &(&DiskReads, &crate::model::DepthReads)| {
        let bound = if best.is_capped { "at least " } else { "" };
        format!(
            "{} delivers {bound}{} at depth {}",
            title(disk),
            best.mib_per_s.in_mb(),
            best.depth
        )
    };
    let mut answers = Vec::from_iter(match &proven[..] {
        [] => None,
        [only] => Some(format!("from disk, {}", delivers(only))),
        [slowest, .., fastest] => Some(format!(
            "from disk, {}, which is the least, and {}, which is the most",
            delivers(slowest),
            delivers(fastest)
        )),
    });
    let unproven =
        Vec::from_iter(step.disk_reads.iter().filter(|it| it.best().is_none()).map(title));
    if !unproven.is_empty() {
        answers.push(format!("the reads of {} could not be proven cold", text::list(unproven)));
    }
    answers
}

pub fn add(page: &mut Page, step: &Step) {
    let header =
        ["broker", "log directory", "depth", "MB/s", "cached MB/s", "p99", "ping p90", "cold"];
    let mut grid = Grid::new(&header, 1..2).dropping(&["ping p90", "p99", "cached MB/s"]);
    let shown =
        Shown::worst(&step.disk_reads, |it| it.best().map_or(0.0, |best| -best.mib_per_s.0));
    for disk in &shown.rows {
        for reads in &disk.depths {
            let cells = [
                disk.broker.to_string(),
                disk.log_dir.clone().unwrap_or("all".into()),
                reads.depth.to_string(),
                in_mb(Some(reads.mib_per_s)),
                in_mb(Some(reads.cached_mib_per_s)),
                optional(reads.fetch_ms.quantile(0.99)),
                optional(reads.ping_ms),
                match reads.is_cold {
                    true => "proven".into(),
                    false => format!("only {:.0}%", reads.cold_share * 100.0),
                },
            ];
            grid.row(!reads.is_cold, cells);
        }
    }
    page.table(
        format!("First reads of old records, in step '{}' (times in ms)", step.title()),
        grid,
    );
    let unproven = || step.disk_reads.iter().filter(|disk| disk.best().is_none());
    if unproven().any(|disk| disk.depths.is_empty()) {
        page.actions
            .push("Choose a topic with at least 30 MiB on each broker and log directory.".into());
    }
    if let Some(most) = unproven().flat_map(|disk| &disk.depths).map(|it| it.bytes).max() {
        page.actions.push(format!(
            "A first read was not much slower than a second: its records were in the page cache, or the \
             disk is faster than the way to this host. Choose a topic with more on each broker than that \
             has memory, and at least {} MiB that nobody has read or written since, and measure from a \
             host near the brokers.",
            text::count((most as f64 / MIB).ceil() as u64)
        ));
    }
    let line = |(place, disk): (usize, &&DiskReads)| {
        let cold = disk.depths.iter().filter(|reads| reads.is_cold);
        let points = cold.map(|reads| (reads.depth.into(), reads.mib_per_s.mb_per_s())).collect();
        Line { name: title(disk), colour: Colour::Series(place), dashed: place >= 6, points }
    };
    page.charts.extend((!shown.rows.is_empty()).then(|| Chart::Lines {
        title: "Cold reads by depth".into(),
        x: Axis::Linear("readers at once"),
        y: Axis::Linear("MB/s"),
        lines: shown.rows.iter().take(12).enumerate().map(line).collect(),
    }));
}
