//! Says what a scenario's steps have found, and charts its sweeps.

use super::{acceptance, disk_reads, load};
use crate::model::text::{self, figure};
use crate::model::{Capacity, Reread, ScenarioResult, Sweep, SweepPoint, SweptSetting};
use crate::report::charts::FETCH_MS;
use crate::report::page::{Axis, Chart, Colour, Line};

/// The most brokers or sweeps that the summary lists.
const MAX_LISTED: usize = 3;
const MAX_SENTENCES: usize = 6;
/// Below this, a first read does not differ from a second by more than repeats do.
const COLD_RATIO: f64 = 1.5;

/// How the expectations fared, what the steps have found, and the last fault.
pub fn summary(result: &ScenarioResult) -> String {
    if let Some(tested) = result.acceptance() {
        return text::capitalised(&format!("{}.", acceptance::answer(tested)));
    }
    let checks =
        || result.steps.iter().flat_map(|step| step.expectations.iter().map(move |it| (step, it)));
    let first = |met| checks().find(|(_, check)| check.met == met);
    let mut clauses = Vec::new();
    if let Some((step, check)) = first(Some(false)).or(first(None)) {
        let more = checks().filter(|(_, check)| check.met != Some(true)).count() - 1;
        let more = if more > 0 { format!(", and {more} more fell short") } else { String::new() };
        clauses.push(format!(
            "step '{}' expected {} and measured {}{more}",
            step.title(),
            check.expected,
            check.measured
        ));
    } else if result.complete && checks().next().is_some() {
        clauses.push(format!("{} met", text::counted(checks().count() as u64, "expectation")));
    }
    if !result.complete {
        clauses.push("the scenario did not run whole".into());
    }
    clauses.extend(answers(result));
    let mut findings =
        result.steps.iter().filter_map(|step| step.run.as_ref()?.verdict.findings.first());
    clauses.extend(findings.next_back().map(|finding| finding.message.clone()));
    let loads = result.steps.iter().flat_map(load::answers);
    let disks = result.steps.iter().flat_map(disk_reads::answers);
    let mut sentences = Vec::from_iter(loads.chain(disks).take(MAX_SENTENCES));
    if clauses.is_empty() && sentences.is_empty() {
        clauses.push("no expectations were set".into());
    }
    // What fell short comes first, and what was met last.
    let place = if result.passed == Some(true) { sentences.len() } else { 0 };
    if !clauses.is_empty() {
        sentences.insert(place, clauses.join("; "));
    }
    Vec::from_iter(sentences.iter().map(|it| text::capitalised(&format!("{it}.")))).join(" ")
}

/// The clauses of the summary.
fn answers(result: &ScenarioResult) -> Vec<String> {
    let capacities = || result.steps.iter().flat_map(|step| &step.capacity);
    let mut clauses = Vec::from_iter(capacities().filter_map(far_below).take(MAX_LISTED));
    let rates = capacities().filter_map(|found| Some((found.mib_per_s?, found.broker)));
    if let Some((rate, broker)) = rates.min_by(|a, b| a.0.0.total_cmp(&b.0.0)) {
        clauses
            .push(format!("the lowest capacity found is {}, on broker {broker}", rate.with_bits()));
    }
    let over_budget =
        capacities().filter(|found| found.mib_per_s.is_none() && found.unpaced_mib_per_s.is_some());
    let over_budget = std::collections::BTreeSet::from_iter(over_budget.map(|found| found.broker));
    if !over_budget.is_empty() {
        let count = text::counted(over_budget.len() as u64, "broker");
        let named =
            if over_budget.len() > MAX_LISTED { count } else { text::named("broker", over_budget) };
        clauses.push(format!("{named} missed the latency budget at every rate that was tried"));
    }
    clauses.extend(result.sweeps.iter().filter_map(knee).take(MAX_LISTED));
    clauses.extend(result.rereads.iter().map(reread));
    clauses
}

fn far_below(found: &Capacity) -> Option<String> {
    Some(format!(
        "broker {} is far below its peers, with {} under full load against {}",
        found.broker,
        found.trials.first()?.mib_per_s?.with_bits(),
        found.peers_mib_per_s?.with_bits()
    ))
}

fn knee(sweep: &Sweep) -> Option<String> {
    let value = |point: &SweepPoint| match sweep.setting {
        SweptSetting::FetchSize => format!("a fetch size of {}", text::size(point.value.into())),
        SweptSetting::Concurrency => text::counted(point.value.into(), "lane"),
    };
    let knee = sweep.points.iter().find(|point| point.value == sweep.knee)?;
    let last = sweep.points.last()?;
    let figures = |point: &SweepPoint| {
        format!("{} and a p99 of {}", point.mib_per_s.with_bits(), point.p99_ms)
    };
    Some(match knee.value == last.value {
        true => format!(
            "the rate still rises at {}, with {}, so the knee is there or beyond",
            value(knee),
            figures(knee)
        ),
        false => format!(
            "the knee is at {}, with {}, and {} gives {} times that rate and {} times that p99",
            value(knee),
            figures(knee),
            value(last),
            figure(last.mib_per_s / knee.mib_per_s),
            figure(last.p99_ms / knee.p99_ms)
        ),
    })
}

fn reread(reread: &Reread) -> String {
    let Reread { first, second, ratio, worst_broker, worst_ratio } = reread;
    let alike = match *worst_ratio < COLD_RATIO {
        true => {
            ", so the first was cached too or the disks keep up; the scenario disk-reads tells which"
        }
        false => "",
    };
    format!(
        "the fetches of '{first}' took {} times as long as those of '{second}', and at most {} times, \
         on broker {worst_broker}{alike}",
        figure(*ratio),
        figure(*worst_ratio)
    )
}

pub fn charts(sweep: &Sweep) -> [Chart; 2] {
    let (name, axis, unit) = match sweep.setting {
        SweptSetting::FetchSize => ("fetch size", Axis::Logarithmic("fetch size (KiB)"), 1024.0),
        SweptSetting::Concurrency => ("lanes", Axis::Linear("lanes for each broker"), 1.0),
    };
    let line = |name: &str, colour, of: fn(&SweepPoint) -> f64| Line {
        name: name.into(),
        colour: Colour::Series(colour),
        dashed: false,
        points: sweep
            .points
            .iter()
            .map(|point| (f64::from(point.value) / unit, of(point)))
            .collect(),
    };
    let rate = line("all brokers", 0, |point| point.mib_per_s.0);
    let best = rate.points.iter().map(|point| point.1).fold(0.0, f64::max);
    let points = [0.0, best].map(|rate| (f64::from(sweep.knee) / unit, rate)).into();
    let knee = Line { name: "knee".into(), colour: Colour::Guide, dashed: true, points };
    let times =
        vec![line("p50", 0, |point| point.p50_ms.0), line("p99", 1, |point| point.p99_ms.0)];
    [
        Chart::Lines {
            title: format!("Rate by {name}"),
            x: axis,
            y: Axis::Linear("MiB/s"),
            lines: vec![rate, knee],
        },
        Chart::Lines { title: format!("Fetch time by {name}"), x: axis, y: FETCH_MS, lines: times },
    ]
}
