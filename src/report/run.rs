//! What the results of `perf`, `diagnose` and `merge` have in common.

use std::collections::BTreeSet;

use super::{
    Format, Report, breakdown, charts, diagnose, events, facts, lag, leader_move, metrics, opening,
    perf,
};
use crate::model::{CommandLine, Latency, Millis, Run, Warning};
use crate::report::formats::csv;
use crate::report::metrics::{Family, JobLabels};
use crate::report::page::{Block, Grid, Page, Shown, optional};

pub const PERCENTILES: [&str; 5] = ["p50", "p90", "p99", "p99.9", "max"];

pub fn percentiles(times: &Latency) -> [String; 5] {
    [0.5, 0.9, 0.99, 0.999, 1.0].map(|q| optional(times.quantile(q)))
}

impl Report for Run {
    const MORE_FORMATS: &[Format] = &[Format::Prometheus, Format::Hdr, Format::Kafka];

    fn page(&self) -> Page {
        let mut page = Page {
            title: format!("fetchscope {}", self.command),
            facts: facts::of_run(self),
            ..Page::default()
        };
        if let Some(plan) = &self.leader_move {
            leader_move::show(&mut page, plan);
        }
        page.prose(match &self.probes {
            Some(probes) => diagnose::heading(self, probes),
            None if self.is_diagnosis() => format!(
                "These are {} diagnoses together; --format json has each of them whole.",
                self.diagnoses.len()
            ),
            None => perf::heading(self),
        });
        page.blocks.extend(self.repeat.clone().map(|line| {
            let like = self.like_command(None);
            if self.probes.is_none() && (line == like || line.len() > CommandLine::MAX_SHOWN_BYTES)
            {
                Block::Command("To repeat it, save it with --output result.json, and run:", like)
            } else {
                Block::Command("To repeat it:", line)
            }
        }));
        match &self.probes {
            Some(probes) => diagnose::tables(&mut page, self, probes),
            None if self.is_diagnosis() => {}
            None => perf::tables(&mut page, self),
        }
        matrix(&mut page, self);
        page.charts = charts::of_run(self);
        opening::add(&mut page, &self.verdict);
        breakdown::add(&mut page, self);
        events::show(&mut page, self);
        opening::add_of_run(&mut page, self);
        page.consequences.extend(lag::affected(&self.affected_groups));
        page
    }

    fn csv(&self) -> String {
        csv::render(self)
    }

    fn warnings(&self) -> Vec<&Warning> {
        self.warnings.iter().collect()
    }

    fn summary(&self) -> &str {
        &self.verdict.summary
    }

    fn metrics(&self) -> Vec<Family> {
        metrics::of_run(self)
    }

    fn job(&self) -> JobLabels {
        let topics: BTreeSet<_> = self.partitions.iter().map(|row| row.topic.as_str()).collect();
        JobLabels::new(
            &self.command,
            [Vec::from_iter(topics).join(",")].into_iter().chain(self.label.clone()),
        )
    }

    fn runs(&self) -> Vec<&Run> {
        vec![self]
    }
}

/// Each client's median against each broker, a few brokers at a time so that it fits a terminal.
fn matrix(page: &mut Page, run: &Run) {
    let clients = run.clients();
    let has_finding = |name: &String| {
        run.verdict.findings.iter().filter_map(|f| f.path.as_ref()).any(|path| path.client == *name)
    };
    let shown = Shown::worst(&clients, |(name, cells)| {
        (
            has_finding(name),
            cells.values().filter_map(|cell| cell.fetch_ms.median()).reduce(Millis::max),
        )
    });
    for brokers in perf::worst_brokers(run).rows.chunks(7).filter(|_| clients.len() > 1) {
        let names: Vec<_> = brokers.iter().map(|row| format!("broker {}", row.broker.id)).collect();
        let header: Vec<_> =
            ["client"].into_iter().chain(names.iter().map(String::as_str)).collect();
        let mut grid = Grid::new(&header, 0..1);
        for &(client, cells) in &shown.rows {
            let paths = || {
                run.verdict
                    .findings
                    .iter()
                    .filter_map(|f| f.path.as_ref())
                    .filter(|p| p.client == *client)
            };
            let cell = |id| {
                let mark = if paths().any(|path| path.broker.is_none_or(|broker| broker == id)) {
                    "*"
                } else {
                    ""
                };
                format!(
                    "{mark}{}",
                    optional(cells.get(&id).and_then(|cell| cell.fetch_ms.median()))
                )
            };
            let cells = brokers.iter().map(|row| cell(row.broker.id));
            grid.row(paths().next().is_some(), std::iter::once(client.clone()).chain(cells));
        }
        let note = match grid.has_marks() {
            true => "median fetch in ms; * marks a slow path",
            false => "median fetch in ms",
        };
        page.table(shown.heading("clients by brokers", note, "json"), grid);
    }
}
