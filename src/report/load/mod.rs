//! The tables and charts of a scenario's `load` steps.

pub mod words;

use super::charts::percentile_curve;
use super::curves::Curve;
use super::page::{Axis, Block, Chart, Colour, Grid, Line, MISSING, Page, Shown, optional};
use super::verdict::sentence;
use crate::model::text::figure;
use crate::model::{LoadCapacity, LoadTrial, MibPerSec, Step, name};

const MAX_TOLD: usize = 12;

pub fn in_mb(rate: Option<MibPerSec>) -> String {
    optional(rate.map(MibPerSec::mb_per_s))
}

fn by_broker(step: &Step) -> Vec<&[LoadCapacity]> {
    let mut all = Vec::from_iter(step.load.chunk_by(|a, b| a.broker == b.broker));
    let least = |both: &[LoadCapacity]| both[0].mib_per_s.unwrap_or_default();
    all.sort_by(|a, b| least(a).total_cmp(&least(b)));
    all
}

/// The sentences of the summary, which are of the broker that carries least.
pub fn answers(step: &Step) -> Vec<String> {
    let all = by_broker(step);
    let Some(weakest) = all.first() else { return Vec::new() };
    let mut answers = vec![words::carries(weakest)];
    if let [_, .., strongest] = all[..]
        && let Some(rate) = words::rate(&strongest[0])
    {
        answers.push(format!(
            "of {} brokers, broker {} carries most, with {rate}",
            all.len(),
            strongest[0].broker
        ));
    }
    answers.extend(step.load.iter().find_map(words::drop));
    let sizes = weakest.chunk_by(|a, b| a.sizing == b.sizing);
    answers.extend(sizes.filter_map(|same| words::sizing(same.last()?)));
    answers
}

fn title(found: &LoadCapacity) -> String {
    format!("broker {}{}", found.broker, if found.replay.is_some() { ", with replay" } else { "" })
}

pub fn add(page: &mut Page, step: &Step) {
    let Some(first) = step.load.first() else { return };
    let header = [
        "broker",
        "replay",
        "MB/s",
        "held s",
        "produce p50",
        "produce p99",
        "end-to-end p50",
        "end-to-end p99",
        "limit",
    ];
    let mut grid = Grid::new(&header, 0..0).dropping(&[
        "held s",
        "produce p50",
        "end-to-end p50",
        "produce p99",
    ]);
    let shown = Shown::worst(&step.load, |found| -found.mib_per_s.unwrap_or_default().0);
    for found in &shown.rows {
        let best = found.best();
        let times = [
            |it: &LoadTrial, q| it.produce_ms.quantile(q),
            |it: &LoadTrial, q| it.end_to_end_ms.quantile(q),
        ];
        let times = times
            .into_iter()
            .flat_map(|of| [0.5, 0.99].map(|q| optional(best.and_then(|best| of(best, q)))));
        let names = [
            found.broker.to_string(),
            if found.replay.is_some() { "yes" } else { "no" }.into(),
            in_mb(found.mib_per_s),
            best.filter(|it| it.is_hold).map_or(MISSING.into(), |it| figure(it.duration_s.0)),
        ];
        grid.row(best.is_none(), names.into_iter().chain(times).chain([name(found.limit)]));
    }
    let budget = first.budget_ms;
    page.table(
        format!("Highest write rate within a p99 budget of {budget}, in step '{}' (ms from when each record was due)", step.title()),
        grid,
    );
    page.prose(format!("For each broker in turn: {}.", words::workload(&first.workload)));
    let told = shown.rows.iter().take(MAX_TOLD).filter_map(|found| {
        let parts =
            Vec::from_iter([words::evidence(found), words::replay(found)].into_iter().flatten());
        let (first, rest) = parts.split_first()?;
        let lead = format!("{}: {first}", title(found));
        Some(
            Vec::from_iter(
                [&lead].into_iter().chain(rest).map(|it| sentence(std::slice::from_ref(it))),
            )
            .join(" "),
        )
    });
    page.blocks.extend(told.map(Block::Prose));
    page.charts.extend(charts(step, &shown.rows[..shown.rows.len().min(MAX_TOLD)]));
}

fn charts(step: &Step, shown: &[&LoadCapacity]) -> Vec<Chart> {
    let curves = Vec::from_iter(shown.iter().map(|found| Curve::of_load(title(found), found)));
    // A hold with a drop tells more than the one that followed it.
    let held = |found: &'_ LoadCapacity| -> Option<LoadTrial> {
        let first_hold = found.trials.iter().find(|trial| trial.is_hold);
        first_hold
            .filter(|_| found.drop.is_some())
            .or(found.best())
            .or(found.trials.last())
            .cloned()
    };
    let lines = |points: &dyn Fn(&LoadTrial) -> Vec<(f64, f64)>| {
        let line = |(place, found): (usize, &&LoadCapacity)| {
            let points = points(&held(found)?);
            Some(Line {
                name: title(found),
                colour: Colour::Series(place),
                dashed: place >= 6,
                points,
            })
        };
        Vec::from_iter(shown.iter().enumerate().filter_map(line))
    };
    let over_time = |of: fn(&crate::model::LoadWindow) -> Option<f64>| {
        lines(&|trial| {
            let point =
                |(window, end): (_, u32)| Some((trial.window_s.0 * f64::from(end), of(window)?));
            trial.windows.iter().zip(1..).filter_map(point).collect()
        })
    };
    let seconds = Axis::Linear("seconds");
    let from_due = Axis::Logarithmic("time from due (ms)");
    vec![
        super::curves::chart(&step.title(), &curves),
        Chart::Lines {
            title: "Each record's time while the rate was held".into(),
            x: Axis::Percentiles,
            y: from_due,
            lines: lines(&|trial| percentile_curve(trial.latency())),
        },
        Chart::Lines {
            title: "The rate while it was held".into(),
            x: seconds,
            y: Axis::Linear("MB/s"),
            lines: over_time(|window| Some(window.mib_per_s.mb_per_s())),
        },
        Chart::Lines {
            title: "The longest time while the rate was held".into(),
            x: seconds,
            y: from_due,
            lines: over_time(|window| Some(window.max_ms?.0)),
        },
    ]
}
