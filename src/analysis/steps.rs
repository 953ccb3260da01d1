//! Holds the steps of a scenario against each other: the knee of a sweep, and a first read against
//! a second.

use std::collections::BTreeMap;

use crate::analysis::thresholds::MIN_POINTS;
use crate::model::{
    BrokerRow, FetchOptions, Latency, MibPerSec, Reread, Run, ScenarioResult, Seconds, Step, Sweep,
    SweepPoint, SweptSetting, quantile,
};

/// A sweep's knee reaches this share of its best rate. Repeats differ by about the rest.
const KNEE_SHARE: f64 = 0.9;

/// `None` if no expectation is missed, but one lacks its figure or the scenario did not run whole.
pub fn passed(result: &ScenarioResult) -> Option<bool> {
    let met = || result.steps.iter().flat_map(|step| &step.expectations).map(|check| check.met);
    if met().any(|met| met == Some(false)) {
        return Some(false);
    }
    (result.complete && met().all(|met| met.is_some())).then_some(true)
}

fn whole_read(step: &Step) -> Option<&Run> {
    step.run.as_ref().filter(|run| run.command == "perf" && !run.is_incomplete())
}

fn reads_same_ranges(a: &Run, b: &Run) -> bool {
    let ranges =
        |run: &Run| Vec::from_iter(run.partitions.iter().map(|row| (row.id(), row.start_offset)));
    ranges(a) == ranges(b)
}

/// The swept value, and all other options.
fn without(setting: SweptSetting, run: &Run) -> (u32, FetchOptions) {
    let options = run.settings.options;
    match setting {
        SweptSetting::FetchSize => (options.fetch_size, FetchOptions { fetch_size: 0, ..options }),
        SweptSetting::Concurrency => {
            (options.concurrency, FetchOptions { concurrency: 0, ..options })
        }
    }
}

pub fn sweeps(steps: &[Step]) -> Vec<Sweep> {
    let unpaced =
        steps.iter().filter_map(whole_read).filter(|run| run.settings.options.rate.is_none());
    let runs = Vec::from_iter(unpaced);
    let mut sweeps = Vec::new();
    for setting in [SweptSetting::FetchSize, SweptSetting::Concurrency] {
        let are_alike = |a: &&Run, b: &&Run| {
            without(setting, a).1 == without(setting, b).1 && reads_same_ranges(a, b)
        };
        sweeps.extend(runs.chunk_by(are_alike).filter_map(|runs| sweep(setting, runs)));
    }
    sweeps
}

fn sweep(setting: SweptSetting, runs: &[&Run]) -> Option<Sweep> {
    let mut by_value = BTreeMap::<u32, Vec<&Run>>::new();
    for run in runs {
        by_value.entry(without(setting, run).0).or_default().push(run);
    }
    let point = |(value, repeats): (u32, Vec<&Run>)| {
        let times: Latency =
            repeats.iter().flat_map(|run| &run.brokers).map(|row| &row.fetch_ms).sum();
        let rates = repeats.iter().filter_map(|run| run.totals.volume.mib_per_s);
        Some(SweepPoint {
            value,
            mib_per_s: quantile(rates, 0.5)?,
            p50_ms: times.median()?,
            p99_ms: times.quantile(0.99)?,
        })
    };
    let points = Vec::from_iter(by_value.into_iter().filter_map(point));
    let knee = knee(&points).filter(|_| points.len() >= MIN_POINTS)?;
    Some(Sweep { setting, points, knee })
}

fn knee(points: &[SweepPoint]) -> Option<u32> {
    let best = points.iter().map(|point| point.mib_per_s).reduce(MibPerSec::max)?;
    points.iter().find(|point| point.mib_per_s >= best * KNEE_SHARE).map(|point| point.value)
}

/// Only the scenario's first step can have been cold.
pub fn rereads(steps: &[Step]) -> Vec<Reread> {
    let [first, second, ..] = steps else { return Vec::new() };
    Vec::from_iter(reread(first, second))
}

fn reread(first_step: &Step, second_step: &Step) -> Option<Reread> {
    let first = whole_read(first_step)?;
    let second = whole_read(second_step)?;
    let options = first.settings.options;
    // Otherwise the times of some bytes would be missing.
    let timed_all = |run: &Run| {
        let is_plain =
            |row: &BrokerRow| row.remote_ms.is_none() && row.waits.throttled_s == Seconds::ZERO;
        !run.totals.out_of_time && run.brokers.iter().all(is_plain)
    };
    let is_reread = timed_all(first)
        && timed_all(second)
        && options == second.settings.options
        && !options.start_over
        && options.warmup_s.is_none()
        && first.offsets_to_repeat() == second.offsets_to_repeat();
    // At a set rate, the queue is left out.
    let time = |row: &BrokerRow| {
        Some(row.service_ms.as_ref().unwrap_or(&row.fetch_ms).total().0).filter(|&ms| ms > 0.0)
    };
    let pairs =
        first.brokers.iter().filter(|_| is_reread).filter_map(|row| {
            Some((row.broker.id, time(row)?, time(second.broker(row.broker.id)?)?))
        });
    let pairs = Vec::from_iter(pairs);
    let ratios = pairs.iter().map(|&(broker, first, second)| (broker, first / second));
    let (worst_broker, worst_ratio) = ratios.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let sums = pairs.iter().fold((0.0, 0.0), |sums, pair| (sums.0 + pair.1, sums.1 + pair.2));
    Some(Reread {
        first: first_step.title(),
        second: second_step.title(),
        ratio: sums.0 / sums.1,
        worst_broker,
        worst_ratio,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Millis;

    #[test]
    fn the_knee_is_the_lowest_value_near_the_best_rate() {
        let knee_of = |rates: [f64; 4]| {
            let point = |(rate, value)| SweepPoint {
                value,
                mib_per_s: MibPerSec(rate),
                p50_ms: Millis(1.0),
                p99_ms: Millis(1.0),
            };
            knee(&Vec::from_iter(rates.into_iter().zip(1..).map(point)))
        };
        assert_eq!(knee_of([100.0, 380.0, 400.0, 350.0]), Some(2));
        assert_eq!(knee_of([100.0, 200.0, 400.0, 800.0]), Some(4));
    }
}
