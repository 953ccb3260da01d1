//! What the results of `perf`, `diagnose` and `merge` have in common.

use std::collections::BTreeSet;

use super::{Format, Report, charts, diagnose, events, lag, leader_move, metrics, perf};
use crate::model::{
    Check, CheckOutcome, CommandLine, Finding, Latency, Millis, Run, Status, Verdict, Warning,
    name, text,
};
use crate::report::formats::csv;
use crate::report::metrics::{Family, JobLabels};
use crate::report::page::{Block, Detail, Grid, Page, Shown, Tone, optional, or_missing};
use crate::report::verdict::MAX_DOUBTS_IN_SUMMARY;

pub const PERCENTILES: [&str; 5] = ["p50", "p90", "p99", "p99.9", "max"];

pub fn percentiles(times: &Latency) -> [String; 5] {
    [0.5, 0.9, 0.99, 0.999, 1.0].map(|q| optional(times.quantile(q)))
}

impl Report for Run {
    const MORE_FORMATS: &[Format] = &[Format::Prometheus, Format::Hdr, Format::Kafka];

    fn page(&self) -> Page {
        let mut page = Page {
            title: format!("fetchscope {}", self.command),
            facts: facts(self),
            ..Page::default()
        };
        page.prose(
            self.probes
                .as_ref()
                .map_or_else(|| perf::heading(self), |l| diagnose::heading(self, l)),
        );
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
            None => perf::tables(&mut page, self),
        }
        matrix(&mut page, self);
        page.table("Checks (the brokers with each outcome)", checks(&self.verdict.checks));
        if let Some(plan) = &self.leader_move {
            leader_move::show(&mut page, plan);
        }
        page.charts = charts::of_run(self);
        conclude(&mut page, &self.verdict);
        events::show(&mut page, self);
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

/// Ends the page with the findings, the doubts and the verdict.
pub fn conclude(page: &mut Page, verdict: &Verdict) {
    const MAX_FINDINGS: usize = 10;
    let detailed =
        |f: &&Finding| verdict.findings.len() > 2 || !f.evidence.is_empty() || f.advice.is_some();
    page.findings =
        verdict.findings.iter().filter(detailed).take(MAX_FINDINGS).map(detail).collect();
    // The summary of an inconclusive run names the first few itself.
    if verdict.status == Status::Suspect || verdict.doubts.len() > MAX_DOUBTS_IN_SUMMARY {
        page.findings.extend(doubts(&verdict.doubts));
    }
    page.conclude(tone(verdict.status), name(verdict.status), &verdict.summary);
}

pub fn tone(status: Status) -> Tone {
    match status {
        Status::Healthy => Tone::Good,
        Status::Suspect => Tone::Bad,
        Status::Inconclusive => Tone::Doubtful,
    }
}

pub fn detail(finding: &Finding) -> Detail {
    let Finding { cause, message, evidence, advice, .. } = finding.clone();
    Detail { lead: cause.to_string(), message, evidence, advice }
}

fn doubts(doubts: &[String]) -> Option<Detail> {
    const MAX_SHOWN: usize = 20;
    let more = if doubts.len() > MAX_SHOWN { "; --format json lists all" } else { "" };
    (!doubts.is_empty()).then(|| Detail {
        lead: "doubts".into(),
        message: format!(
            "{} neither proven nor ruled out{more}",
            text::counted(doubts.len() as u64, "thing")
        ),
        evidence: doubts.iter().take(MAX_SHOWN).cloned().collect(),
        advice: None,
    })
}

/// A row for each check that was made on any broker.
fn checks(checks: &[Check]) -> Grid {
    const MAX_LIST_BYTES: usize = 40;
    use CheckOutcome::{Clear, Doubtful, Proven, Untested};
    let mut grid = Grid::new(&["check", "proven", "doubtful", "clear", "untested"], 0..5);
    let mut names = Vec::new();
    for check in checks.iter().filter(|check| check.outcome != Untested) {
        if !names.contains(&&check.check) {
            names.push(&check.check);
        }
    }
    for name in names {
        let brokers = [Proven, Doubtful, Clear, Untested].map(|outcome| {
            let those =
                checks.iter().filter(|check| check.check == *name && check.outcome == outcome);
            let ids: Vec<_> = those.map(|check| check.broker.0).collect();
            let listed = text::ranges(ids.iter().copied());
            let is_long = listed.len() > MAX_LIST_BYTES;
            (!ids.is_empty())
                .then(|| if is_long { text::counted(ids.len() as u64, "broker") } else { listed })
        });
        grid.row(
            brokers[0].is_some(),
            std::iter::once(name.clone()).chain(brokers.map(or_missing)),
        );
    }
    grid
}

pub fn facts(run: &Run) -> Vec<(&'static str, String)> {
    let (settings, options) = (&run.settings, &run.settings.options);
    let how = format!(
        "{} engine, fetches of {}, {} for each broker",
        options.engine.name(),
        text::size(options.fetch_size.into()),
        text::counted(options.concurrency.into(), "lane")
    );
    let facts = [
        ("Measured", Some(format!("{:.0}", run.started_at))),
        ("Label", run.label.clone()),
        (
            "Cluster",
            run.topology
                .cluster_id
                .as_ref()
                .map(|id| format!("{id} at {}", settings.bootstrap_server)),
        ),
        ("Client id", Some(settings.client_id.clone())),
        ("Settings", Some(how)),
        ("Tool", Some(format!("fetchscope {}", run.tool_version))),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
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
        page.table(
            shown.heading("clients by brokers", "median fetch in ms; * marks a slow path", "json"),
            grid,
        );
    }
}
