//! The tables of `diagnose`, and its plan.

use anstyle::Style;
use serde_json::json;

use super::console::BOLD;
use super::grid::{Grid, MISSING, paragraph};
use super::table::{broker_style, identity, optional};
use super::{Format, csv};
use crate::plan::experiment::{Experiment, Target};
use crate::run::{Climb, Ladder, Run};
use crate::text::{self, figure};
use crate::types::MIB;
use crate::verdict::stats::quantile;

/// What an experiment may cost, in one sentence.
pub fn cost(experiment: &Experiment) -> String {
    let rate = experiment.max_rate as f64 / MIB;
    format!(
        "Reading {} on {} for up to {}: at most {} MiB/s, and so {} MiB, from each broker.",
        text::counted(experiment.targets.len() as u64, "partition"),
        text::counted(
            (experiment.scope.brokers.len() - experiment.uncovered().len()) as u64,
            "broker"
        ),
        text::duration(experiment.duration),
        figure(rate),
        figure(rate * experiment.duration.as_secs_f64()),
    )
}

pub fn plan(experiment: &Experiment, format: Format) -> String {
    const HEADER: [&str; 4] = ["partition", "replicas", "start_offset", "end_offset"];
    let cells = |target: &Target| {
        let replicas = text::ranges(target.replicas.iter().map(|id| id.0));
        let std::ops::Range { start, end } = target.offsets;
        [target.id.to_string(), replicas, start.to_string(), end.to_string()]
    };
    let (targets, uncovered) = (&experiment.targets, experiment.uncovered());
    match format {
        Format::Json => {
            let partition = |t: &Target| {
                json!({"topic": t.id.topic, "partition": t.id.partition, "replicas": t.replicas,
                    "start_offset": t.offsets.start, "end_offset": t.offsets.end})
            };
            super::json(&json!({
                "duration_s": experiment.duration.as_secs_f64(),
                "max_rate": experiment.max_rate,
                "partitions": targets.iter().map(partition).collect::<Vec<_>>(),
                "uncovered": uncovered,
            }))
        }
        Format::Csv => csv::write(&HEADER, targets.iter().map(|t| cells(t).map(|c| csv::text(&c)))),
        _ => {
            let mut grid = Grid::new(&HEADER, 0..2);
            targets.iter().for_each(|target| grid.row(Style::new(), cells(target)));
            let mut prose = format!("Dry run; no record was read. {}", cost(experiment));
            if !uncovered.is_empty() {
                prose += &format!(" It cannot cover {}.", text::named("broker", uncovered));
            }
            format!("{}\n{}", paragraph("", &prose, 0), grid.render())
        }
    }
}

pub fn heading(run: &Run, ladder: &Ladder) -> String {
    let what = if ladder.compares_leaders() {
        "from leaders"
    } else {
        "of the same bytes from each replica"
    };
    let text = format!(
        "Made {} {what} in {}: {} MiB in all, under a cap of {} MiB/s for each broker.",
        text::counted(ladder.rounds.len() as u64, "round"),
        text::seconds(ladder.elapsed_s),
        figure(run.totals.volume.wire_bytes.unwrap_or(0) as f64 / MIB),
        figure(ladder.max_rate as f64 / MIB),
    );
    paragraph("", &text, 0)
}

pub fn tables(run: &Run, ladder: &Ladder) -> String {
    let header =
        ["broker", "host", "rack", "rounds", "connect", "ping", "small", "first read", "again"];
    let mut rungs = Grid::new(&[&header[..], &["MiB/s"]].concat(), 1..3);
    let header =
        ["broker", "kernel rtt", "first byte", "slowest read", "longest gap", "out of order"];
    let mut tails = Grid::new(&[&header[..], &["silences", "left out"]].concat(), 0..0);
    for (row, pulse) in ladder.pulses.iter().filter_map(|p| Some((run.broker(p.broker)?, p))) {
        let climbs = || ladder.climbs(pulse.broker);
        let at = |q, of: fn(&Climb) -> f64| optional(quantile(climbs().map(of), q));
        let cells = [
            climbs().count().to_string(),
            optional(pulse.connect_ms.median()),
            at(0.5, |climb| climb.ping),
            at(0.5, |climb| climb.small),
            at(0.5, |climb| climb.first.total),
            at(0.5, |climb| climb.again.total),
            at(0.5, |climb| climb.again.bytes as f64 / MIB / (climb.again.total / 1000.0)),
        ];
        rungs.row(broker_style(run, row), identity(row).into_iter().chain(cells));
        let disorder = ladder.disorder(pulse.broker);
        let cells = [
            pulse.broker.to_string(),
            optional(pulse.rtt),
            at(0.5, |climb| climb.again.first_byte),
            at(1.0, |climb| climb.first.total.max(climb.again.total)),
            at(1.0, |climb| climb.first.longest_gap.max(climb.again.longest_gap)),
            disorder.map_or(MISSING.into(), |(some, all)| format!("{some} of {all} reads")),
            pulse.silences.len().to_string(),
            pulse.lacked.to_string(),
        ];
        tails.row(broker_style(run, row), cells);
    }
    format!(
        "\n{BOLD}The ladder (medians in ms){BOLD:#}\n{}\n{BOLD}The socket and the tail (ms){BOLD:#}\n{}",
        rungs.render(),
        tails.render()
    )
}
