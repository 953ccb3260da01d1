//! Several results side by side, and which of them carries most.

mod curve;
mod page;

use serde::Serialize;

pub use curve::{Curve, chart};

use super::verdict::sentence;
use super::{Report, steps};
use crate::model::text::{self, figure};
use crate::model::{Run, ScenarioResult, Warning, WarningCode};

/// Repeats of a search differ by less than this.
const ALIKE: f64 = 1.1;
const PACED: &str = "paced reads";

/// One kind of test, with a curve for each result that has it.
#[derive(Debug, Serialize)]
struct Test {
    name: String,
    curves: Vec<Curve>,
}

#[derive(Debug, Default, Serialize)]
pub struct Curves {
    summary: String,
    tests: Vec<Test>,
    /// Each label, and who measured what.
    setups: Vec<(String, String)>,
    warnings: Vec<Warning>,
    #[serde(skip)]
    best: Option<String>,
}

impl Curves {
    /// Of several brokers or repeats, the one that carries least stands for the result. Returns whether
    /// it has any curve.
    pub fn add_scenario(&mut self, label: &str, result: &ScenarioResult) -> bool {
        let mut all = Vec::new();
        for step in &result.steps {
            all.extend(
                step.load
                    .iter()
                    .map(|found| (found.test_in(&step.name), Curve::of_load(label.into(), found))),
            );
            all.extend(
                step.capacity
                    .iter()
                    .map(|it| (step.name.clone(), Curve::of_capacity(label.into(), it))),
            );
        }
        all.extend(Curve::of_paced(label.into(), &result.runs()).map(|it| (PACED.into(), it)));
        self.setups.extend(result.setup.clone().map(|setup| (label.into(), setup)));
        let is_troubled =
            result.steps.iter().flat_map(|it| &it.expectations).any(|it| it.met == Some(false));
        if !result.complete || is_troubled {
            self.warnings.push(Warning::new(
                WarningCode::Incomplete,
                format!("{label}: {}", steps::summary(result)),
            ));
        }
        let has_any = !all.is_empty();
        all.into_iter().for_each(|(test, curve)| self.add(test, curve));
        has_any
    }

    pub fn add_runs(&mut self, label: &str, runs: &[&Run]) -> bool {
        Curve::of_paced(label.into(), runs).map(|curve| self.add(PACED.into(), curve)).is_some()
    }

    fn add(&mut self, name: String, curve: Curve) {
        let Some(test) = self.tests.iter_mut().find(|test| test.name == name) else {
            return self.tests.push(Test { name, curves: vec![curve] });
        };
        match test.curves.iter_mut().find(|known| known.label == curve.label) {
            Some(known) if curve.rate() < known.rate() => *known = curve,
            Some(_) => {}
            None => test.curves.push(curve),
        }
    }

    /// Names the one that carries most, if it does so in some test and none tells otherwise.
    pub fn concluded(mut self) -> Self {
        let mut sentences = Vec::new();
        let mut leaders = Vec::new();
        for test in &self.tests {
            let is_same = |it: &Curve| {
                (&it.workload, it.budget_ms) == (&test.curves[0].workload, test.curves[0].budget_ms)
            };
            if !test.curves.iter().all(is_same) {
                let why = format!(
                    "in '{}', the results have different workloads or budgets, so none is ranked",
                    test.name
                );
                self.warnings.push(Warning::new(WarningCode::NotComparable, why));
                leaders.push(Lead::Unknown);
            } else if let Some((lead, words)) = test.lead() {
                leaders.push(lead);
                sentences.push(sentence(&[words]));
            }
        }
        leaders.retain(|lead| *lead != Lead::Alike);
        leaders.dedup();
        if let [Lead::Of(label)] = &leaders[..] {
            self.best = Some(label.clone());
        }
        if sentences.is_empty() {
            sentences
                .push("No test with one budget is in several results, so none is ranked.".into());
        }
        Self { summary: sentences.join(" "), ..self }
    }
}

#[derive(PartialEq)]
enum Lead {
    Of(String),
    Alike,
    Unknown,
}

impl Test {
    fn lead(&self) -> Option<(Lead, String)> {
        let mut ranked = Vec::from_iter(&self.curves);
        ranked.sort_by(|a, b| b.rate().total_cmp(&a.rate()));
        let [first, second, ..] = ranked[..] else { return None };
        let budget = first.budget_ms?;
        let each =
            text::list(ranked.iter().map(|it| format!("'{}' {}", it.label, it.rate_in_words())));
        let ratio = first.rate() / second.rate();
        let (lead, words) = if ranked[1..].iter().any(|it| it.is_lower_bound)
            || first.is_lower_bound && ratio < ALIKE
        {
            (
                Lead::Unknown,
                "the test ended before the machines' own limits, so it cannot rank them".into(),
            )
        } else if first.knee.is_none() {
            (Lead::Unknown, "none keeps the budget".into())
        } else if ratio < ALIKE {
            (
                Lead::Alike,
                format!("'{}' and '{}' are within 10% of each other", first.label, second.label),
            )
        } else if second.knee.is_none() {
            (Lead::Of(first.label.clone()), format!("only '{}' keeps the budget", first.label))
        } else {
            let bound = if first.is_lower_bound { "at least " } else { "" };
            let words = format!(
                "'{}' carries {bound}{} times as much as '{}'",
                first.label,
                figure(ratio),
                second.label
            );
            (Lead::Of(first.label.clone()), words)
        };
        Some((
            lead,
            format!("in the test '{}', {words} (within a p99 of {budget}: {each})", self.name),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::{load_capacity, load_trial};
    use crate::model::{LoadCapacity, LoadLimit, ReplaySource, Step};

    /// Each machine has a rate without a replay and one with it.
    fn best(machines: [([f64; 2], LoadLimit, u32); 2]) -> Option<String> {
        let mut curves = Curves::default();
        for (label, (rates, limit, readers)) in ["a", "b"].into_iter().zip(machines) {
            let found = |(rate, replay)| {
                let mut found = load_capacity(1, vec![load_trial(rate, rate, [5.0, 20.0])]);
                found.workload.readers = readers;
                LoadCapacity { best_trial: Some(0), limit, replay, ..found }
            };
            let load =
                rates.into_iter().zip([None, Some(ReplaySource::Topic)]).map(found).collect();
            let steps = vec![Step { load, ..Step::default() }];
            assert!(
                curves.add_scenario(label, &ScenarioResult { steps, ..ScenarioResult::default() })
            );
        }
        curves.concluded().best
    }

    #[test]
    fn a_machine_wins_only_on_the_same_workload_and_if_no_test_says_otherwise() {
        use LoadLimit::{Disk, MaxRate};
        let a = ([100.0, 50.0], Disk, 2);
        assert_eq!(best([a, ([180.0, 52.0], Disk, 2)]).as_deref(), Some("b"));
        assert_eq!(best([a, ([180.0, 90.0], MaxRate, 2)]).as_deref(), Some("b"));
        for (b, case) in [
            (([105.0, 48.0], Disk, 2), "alike"),
            (([180.0, 30.0], Disk, 2), "each wins one"),
            (([60.0, 30.0], MaxRate, 2), "it was capped"),
            (([180.0, 90.0], Disk, 1), "fewer readers"),
        ] {
            assert_eq!(best([a, b]), None, "{case}");
        }
    }
}
