//! The tables of `diagnose`, and its plan.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Report, flows, profiles, write_path};
use crate::model::text::{self, figure};
use crate::model::{
    BrokerProbeStats, BrokerRow, DiagnosePlan, MIB, MibPerSec, Millis, Observation, ProbeResults,
    Read, ReplicaTimes, Run, Service, Warning, quantile, reordered_reads,
};
use crate::report::formats::csv;
use crate::report::page::{Grid, MAX_ROWS, MISSING, Page, Shown, optional};
use crate::report::perf::{badness, identity, is_accused, very_worst_brokers, worst_brokers};
use crate::report::verdict::figures::limit;

/// Of the brokers that were examined closely, as many are shown as can be suspects.
const EXAMINED_ROWS: usize = 10;

/// What a diagnosis may cost, in words.
pub fn cost(plan: &DiagnosePlan) -> String {
    let rate = plan.max_rate as f64 / MIB;
    let writes = plan.write_topic.as_ref().map_or(String::new(), |topic| {
        format!(
            " Topic '{topic}' gets at most {}.",
            text::counted(plan.max_written, "small record")
        )
    });
    let service = plan.service.map_or(String::new(), |service| {
        let name = match service {
            Service::MskIam => "MSK's logins with IAM",
            Service::ConfluentCloud => "Confluent Cloud",
            Service::EventHubs => "Event Hubs",
        };
        format!(" The defaults are lower for the limits of {name}.")
    });
    let limits = match plan.limits.is_empty() {
        true => String::new(),
        false => format!(" It yields to {}.", text::list(plan.limits.iter().map(|&it| limit(it)))),
    };
    let screening = plan.max_examined.map_or(String::new(), |most| {
        format!(" All are screened first, and then up to {most} are examined closely.")
    });
    let brokers: BTreeSet<_> = plan.partitions.iter().flat_map(|p| &p.replicas).collect();
    format!(
        "Reading {} on {} for up to {}: at most {} MiB/s, and so {} MiB, from each broker. \
         Each gets at most {} new connections, {} requests and {} MiB of padding a second.{screening}{writes}{service}{limits}",
        text::counted(plan.partitions.len() as u64, "partition"),
        text::counted(brokers.len() as u64, "broker"),
        text::duration(plan.duration_s.duration()),
        figure(rate),
        figure(rate * plan.duration_s.0),
        plan.max_connect_rate,
        plan.max_request_rate,
        figure(plan.max_padding_rate as f64 / MIB),
    )
}

/// The result of `diagnose --dry-run`.
#[derive(Serialize)]
pub struct DryRun {
    summary: String,
    #[serde(flatten)]
    plan: DiagnosePlan,
}

impl DryRun {
    const HEADER: &str = "topic partition replicas start_offset end_offset";

    pub fn new(plan: DiagnosePlan) -> Self {
        let nothing = if plan.write_topic.is_some() {
            "no record was written, and only those of --write-topic were read"
        } else {
            "no record was read"
        };
        let mut summary = format!("Dry run; {nothing}. {}", cost(&plan));
        if !plan.uncovered.is_empty() {
            summary += &format!(" It cannot cover {}.", text::named("broker", &plan.uncovered));
        }
        Self { summary, plan }
    }

    fn rows(&self) -> impl Iterator<Item = [String; 5]> {
        self.plan.partitions.iter().map(|p| {
            let replicas = text::ranges(p.replicas.iter().map(|id| id.0));
            [
                p.id.topic.clone(),
                p.id.partition.to_string(),
                replicas,
                p.start_offset.to_string(),
                p.end_offset.to_string(),
            ]
        })
    }
}

impl Report for DryRun {
    fn page(&self) -> Page {
        let title = "fetchscope diagnose: dry run".into();
        let mut page = Page { title, is_brief: true, ..Page::default() };
        let mut grid = Grid::new(&Vec::from_iter(Self::HEADER.split(' ')), 0..1);
        for row in self.rows().take(MAX_ROWS) {
            grid.row(false, row);
        }
        page.prose(self.summary.clone());
        let is_cut = self.plan.partitions.len() > MAX_ROWS;
        page.table(
            if is_cut { "The first partitions (--format csv lists all)" } else { "Partitions" },
            grid,
        );
        page
    }

    fn csv(&self) -> String {
        csv::write(Self::HEADER, self.rows().map(|row| row.map(|cell| csv::text(&cell))))
    }

    fn warnings(&self) -> Vec<&Warning> {
        Vec::new()
    }

    fn summary(&self) -> &str {
        &self.summary
    }
}

/// The close look that followed a screening.
fn close_look(run: &Run) -> Option<(&Run, &ProbeResults)> {
    let close = run.close_look.as_deref()?;
    Some((close, close.probes.as_ref()?))
}

pub fn heading(run: &Run, probes: &ProbeResults) -> String {
    let written = probes.write_path.as_ref().and_then(|path| path.written.as_ref());
    let written =
        written.map_or(String::new(), |written| format!(" {}", write_path::written(written)));
    let read = |run: &Run| run.totals.volume.wire_bytes.unwrap_or(0) as f64 / MIB;
    let brokers = |probes: &ProbeResults| text::counted(probes.broker_stats.len() as u64, "broker");
    let (opening, rounds, mib) = match close_look(run) {
        Some((close, close_probes)) => {
            let opening = format!(
                "Screened {} in {}. For {} of them, made",
                brokers(probes),
                text::seconds(probes.elapsed_s),
                close_probes.broker_stats.len()
            );
            (opening, close_probes, read(run) + read(close))
        }
        None => ("Made".into(), probes, read(run)),
    };
    let what = if rounds.compares_leaders() {
        "from leaders"
    } else {
        "of the same bytes from a partition's replicas"
    };
    format!(
        "{opening} {} {what} in {}: {} MiB in all, under a cap of {} MiB/s for each broker.{written}",
        text::counted(rounds.rounds.len() as u64, "round"),
        text::seconds(rounds.elapsed_s),
        figure(mib),
        figure(probes.max_rate as f64 / MIB),
    )
}

pub fn tables(page: &mut Page, run: &Run, probes: &ProbeResults) {
    let shown = worst_brokers(run);
    let heading = |shown: &Shown<&BrokerRow>, title: &str, brokers: &str| match shown.is_cut() {
        true => shown.heading(brokers, "medians in ms", "json"),
        false => format!("{title} (medians in ms)"),
    };
    page.table(
        heading(&shown, "Requests to each broker", "brokers"),
        medians(run, probes, &shown.rows),
    );
    match close_look(run) {
        Some((close, close_probes)) => {
            let examined = Shown::few_worst(&close.brokers, EXAMINED_ROWS, badness(run));
            page.table(
                heading(&examined, "Examined closely", "brokers that were examined closely"),
                medians(run, close_probes, &examined.rows),
            );
            connection_tables(page, run, close_probes, &examined.rows);
        }
        None => connection_tables(page, run, probes, &shown.rows),
    }
    profiles::add(page, probes, &very_worst_brokers(run));
    page.table("Other probes (ms)", observations(probes, &shown.rows));
    if let Some(path) = &probes.write_path {
        write_path::tables(page, path, &run.verdict);
    }
}

fn with_stats<'a>(
    probes: &'a ProbeResults,
    brokers: &[&'a BrokerRow],
) -> impl Iterator<Item = (&'a BrokerRow, &'a BrokerProbeStats)> {
    brokers.iter().filter_map(|&row| {
        Some((row, probes.broker_stats.iter().find(|stats| stats.broker == row.broker.id)?))
    })
}

fn medians(run: &Run, probes: &ProbeResults, brokers: &[&BrokerRow]) -> Grid {
    let mut grid = Grid::new(
        &[
            "broker",
            "host",
            "rack",
            "rounds",
            "ping",
            "small fetch",
            "first read",
            "cached read",
            "MiB/s",
        ],
        1..3,
    )
    .dropping(&["rack", "rounds", "host"]);
    for (row, pings) in with_stats(probes, brokers) {
        let sets = || probes.replica_times(pings.broker);
        let median = |of: fn(&ReplicaTimes) -> Millis| optional(quantile(sets().map(of), 0.5));
        let rates = sets().map(|set| MibPerSec::of(set.cached.bytes, set.cached.total.seconds()));
        let cells = [
            sets().count().to_string(),
            median(|set| set.ping),
            median(|set| set.small_fetch),
            optional(quantile(
                probes.fresh_times(pings.broker).map(ReplicaTimes::first_reads),
                0.5,
            )),
            median(|set| set.cached.total),
            optional(quantile(rates, 0.5)),
        ];
        grid.row(is_accused(run, row), identity(row).into_iter().chain(cells));
    }
    grid
}

fn connection_tables(page: &mut Page, run: &Run, probes: &ProbeResults, brokers: &[&BrokerRow]) {
    let mut grid = Grid::new(
        &[
            "broker",
            "first byte",
            "slowest read",
            "longest gap",
            "out of order",
            "late pings",
            "skipped",
        ],
        0..0,
    )
    .dropping(&["skipped", "first byte"]);
    for (row, pings) in with_stats(probes, brokers) {
        let sets = || probes.replica_times(pings.broker);
        let reads = || sets().flat_map(|set| [set.first, set.cached]);
        let longest = |of: fn(Read) -> Millis| optional(reads().map(of).reduce(Millis::max));
        let cells = [
            pings.broker.to_string(),
            optional(quantile(sets().map(|set| set.cached.first_byte), 0.5)),
            longest(|read| read.total),
            longest(|read| read.longest_gap),
            reordered_reads(reads())
                .map_or(MISSING.into(), |(some, all)| format!("in {some} of {all}")),
            pings.late_pings.len().to_string(),
            pings.rounds_skipped.to_string(),
        ];
        grid.row(is_accused(run, row), cells);
    }
    page.table("Slowest reads and pings (times in ms)", grid);
    flows::tables(page, run, probes, brokers);
}

/// A row for each broker of each probe that has no column of its own.
fn observations(probes: &ProbeResults, brokers: &[&BrokerRow]) -> Grid {
    let mut times = BTreeMap::<_, Vec<_>>::new();
    let is_shown = |seen: &&Observation| brokers.iter().any(|row| row.broker.id == seen.broker);
    for seen in probes.observations.iter().filter(is_shown) {
        times.entry((&seen.probe, seen.broker)).or_default().push(seen.ms);
    }
    let mut grid = Grid::new(&["probe", "broker", "samples", "p50", "max"], 0..1);
    for ((probe, broker), times) in times {
        let [p50, max] = [0.5, 1.0].map(|q| optional(quantile(times.iter().copied(), q)));
        grid.row(false, [probe.clone(), broker.to_string(), times.len().to_string(), p50, max]);
    }
    grid
}
