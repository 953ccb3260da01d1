//! The p99 from due time against the rate, of one broker in one test, and the chart of several.

use serde::Serialize;

use crate::model::{
    BrokerId, Capacity, LoadCapacity, MibPerSec, Millis, Run, Seconds, Sizing, name, text,
};
use crate::report::load::words;
use crate::report::page::{Axis, Chart, Colour, Line};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Curve {
    pub label: String,
    /// The rate that was delivered and its p99, by the rate that was asked for.
    pub points: Vec<(MibPerSec, Millis)>,
    pub budget_ms: Option<Millis>,
    /// The highest rate within the budget, and its p99.
    pub knee: Option<(MibPerSec, Millis)>,
    pub limit: Option<String>,
    /// What was seen of that.
    pub evidence: Option<String>,
    /// Whether the test ran into a limit of its own.
    pub is_lower_bound: bool,
    /// What must be the same for two curves to compare.
    pub workload: String,
    pub broker: Option<BrokerId>,
    pub held_s: Option<Seconds>,
    pub replicas: Option<u32>,
    pub sizing: Option<Sizing>,
    pub has_cached_replay: bool,
    pub drop: Option<String>,
}

/// Keeps the last of several trials at one rate.
fn by_target(
    points: impl DoubleEndedIterator<Item = (MibPerSec, MibPerSec, Millis)>,
) -> Vec<(MibPerSec, Millis)> {
    let mut points = Vec::from_iter(points.rev());
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    points.dedup_by_key(|point| point.0);
    points.into_iter().map(|(_, rate, p99)| (rate, p99)).collect()
}

impl Curve {
    pub fn of_load(label: String, found: &LoadCapacity) -> Self {
        let whole = found.trials.iter().filter(|trial| !trial.throttled && !trial.out_of_space);
        Self {
            label,
            points: by_target(
                whole.filter_map(|it| Some((it.target_mib_per_s, it.mib_per_s, it.p99()?))),
            ),
            budget_ms: Some(found.budget_ms),
            knee: found.best().and_then(|best| Some((best.mib_per_s, best.p99()?))),
            limit: Some(words::part(found.limit).into()),
            is_lower_bound: found.limit.is_of_test(),
            workload: words::workload(&found.workload),
            broker: Some(found.broker),
            held_s: found.best().filter(|best| best.is_hold).map(|best| best.duration_s),
            evidence: words::evidence(found),
            replicas: Some(found.workload.replicas),
            sizing: found.sizing,
            has_cached_replay: found.replay.is_some() && !words::is_from_disk(found),
            drop: words::drop(found),
        }
    }

    pub fn of_capacity(label: String, found: &Capacity) -> Self {
        let points = found
            .trials
            .iter()
            .filter_map(|it| Some((it.target_mib_per_s?, it.mib_per_s?, it.p99_ms?)));
        Self {
            label,
            points: by_target(points),
            budget_ms: Some(found.budget_ms),
            knee: found.mib_per_s.zip(found.p99_ms),
            limit: Some(name(found.limit)),
            is_lower_bound: found.limit.is_of_test(),
            workload: "reads of cached records".into(),
            broker: Some(found.broker),
            ..Self::default()
        }
    }

    /// Each run gives the point of its broker with the highest p99. `None` unless some are paced.
    pub fn of_paced(label: String, runs: &[&Run]) -> Option<Self> {
        let point = |run: &&Run| {
            let target = MibPerSec::from_bytes_per_s(run.settings.options.rate?);
            let each = run
                .brokers
                .iter()
                .filter_map(|it| Some((target, it.volume.mib_per_s?, it.fetch_ms.quantile(0.99)?)));
            each.max_by(|a, b| a.2.total_cmp(&b.2))
        };
        let points = by_target(runs.iter().filter(|run| !run.is_diagnosis()).filter_map(point));
        let options = runs.iter().find(|run| run.settings.options.rate.is_some())?.settings.options;
        (!points.is_empty()).then(|| Self {
            label,
            points,
            workload: format!(
                "fetches of {} on {}",
                text::size(options.fetch_size.into()),
                text::counted(options.concurrency.into(), "lane")
            ),
            ..Self::default()
        })
    }

    pub fn rate(&self) -> MibPerSec {
        self.knee.unwrap_or_default().0
    }

    /// How many of the `other` one of these replaces: in a cluster for the same target, if both were given one.
    pub fn worth_in(&self, other: &Self) -> Option<f64> {
        match self.sizing.zip(other.sizing) {
            Some((own, theirs)) if own.target_mib_per_s == theirs.target_mib_per_s => {
                Some(f64::from(theirs.brokers) / f64::from(own.brokers))
            }
            _ => Some(self.knee?.0 / other.knee?.0),
        }
    }

    pub fn rate_in_words(&self) -> String {
        match self.knee {
            Some((rate, _)) if self.is_lower_bound => format!("at least {}", rate.in_mb()),
            Some((rate, _)) => rate.in_mb(),
            None => "no rate".into(),
        }
    }
}

pub fn chart(title: &str, curves: &[Curve]) -> Chart {
    let place = |&(rate, p99): &(MibPerSec, Millis)| (rate.mb_per_s(), p99.0);
    let mut lines = Vec::new();
    let lowest = curves.iter().flat_map(|it| &it.points).map(|it| it.1.0).fold(f64::MAX, f64::min);
    for (index, curve) in curves.iter().enumerate() {
        let (name, colour) = (curve.label.clone(), Colour::Series(index));
        lines.push(Line {
            name,
            colour,
            dashed: false,
            points: curve.points.iter().map(place).collect(),
        });
        lines.extend(curve.knee.zip(curve.budget_ms).map(|((rate, _), budget)| Line {
            name: format!("its knee, {}", curve.rate_in_words()),
            colour,
            dashed: true,
            points: [lowest, budget.0].map(|ms| (rate.mb_per_s(), ms)).into(),
        }));
    }
    let furthest = lines.iter().flat_map(|line| &line.points).map(|it| it.0).fold(0.0, f64::max);
    let mut budgets = Vec::from_iter(curves.iter().filter_map(|curve| curve.budget_ms));
    budgets.dedup();
    lines.extend(budgets.into_iter().map(|budget| Line {
        name: format!("budget, {budget}"),
        colour: Colour::Guide,
        dashed: true,
        points: [0.0, furthest].map(|rate| (rate, budget.0)).into(),
    }));
    Chart::Lines {
        title: format!("The p99 by rate: {title}"),
        x: Axis::Linear("rate delivered (MB/s)"),
        y: Axis::Logarithmic("p99 from due time (ms, logarithmic)"),
        lines,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_a_target_a_machine_is_worth_the_brokers_that_it_saves() {
        let curve = |rate, brokers: Option<u32>| Curve {
            knee: Some((MibPerSec(rate), Millis(10.0))),
            sizing: brokers.map(|brokers| Sizing { target_mib_per_s: MibPerSec(200.0), brokers }),
            ..Curve::default()
        };
        assert_eq!(curve(30.0, None).worth_in(&curve(12.0, None)), Some(2.5));
        assert_eq!(curve(30.0, Some(8)).worth_in(&curve(12.0, Some(18))), Some(2.25));
    }
}
