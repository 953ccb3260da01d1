//! Run × Run: did the repair work, and did anything get worse?

mod change;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use super::{SAMPLES, merge, sentence};
use crate::model::text::{self, figure};
use crate::model::{
    BrokerId, Change, ChangeStatus, CompareVerdict, Comparison, FORMAT_VERSION, Finding, Run,
    ScenarioResult, Side, Status, TopicPartition, Warning, WarningCode, name,
};
use change::{Bar, Figures, Part};

/// Healthy brokers differ by up to 30% from run to run, so a change must be larger.
pub const DEFAULT_RATIO: f64 = 1.5;

#[derive(Default)]
struct Changes {
    brokers: Vec<Change>,
    partitions: Vec<Change>,
    warnings: Vec<Warning>,
    /// Whether something that was measured before is missing after.
    has_gaps: bool,
}

/// `ratio` is the least change in a median that counts.
pub fn runs(before: &Run, after: &Run, ratio: f64) -> Comparison {
    let mut changes = Changes::default();
    changes.add(None, before, after, ratio);
    changes.conclude(describe(before), describe(after))
}

/// Compares the steps that have the same name. The repeats of a step are taken together.
pub fn scenarios(before: &ScenarioResult, after: &ScenarioResult, ratio: f64) -> Comparison {
    let pooled = |scenario_result: &ScenarioResult, name: &str| {
        let runs = scenario_result
            .steps
            .iter()
            .filter(|step| step.name == name)
            .filter_map(|step| step.run.clone());
        match runs.collect::<Vec<_>>() {
            runs if runs.len() == 1 || runs.iter().any(|run| run.probes.is_some()) => {
                runs.last().cloned()
            }
            runs => merge(runs).ok(),
        }
    };
    let (mut changes, mut seen) = (Changes::default(), BTreeSet::new());
    for step in before.steps.iter().chain(&after.steps).filter(|step| seen.insert(&step.name)) {
        let found = |scenario_result: &'_ ScenarioResult| {
            scenario_result
                .steps
                .iter()
                .rfind(|other| other.name == step.name)
                .map(|s| s.capacity.clone())
        };
        match (
            pooled(before, &step.name).zip(pooled(after, &step.name)),
            found(before).zip(found(after)),
        ) {
            (Some((before, after)), _) => changes.add(Some(&step.name), &before, &after, ratio),
            (None, Some((before, after))) => {
                for old in &before {
                    let new = after.iter().find(|new| new.broker == old.broker);
                    if new.is_some_and(|new| new.budget_ms != old.budget_ms) {
                        changes.warn(format!("step '{}' had another latency budget", step.name));
                    }
                    let change = change::of_capacity(&step.name, old, new, ratio);
                    changes.has_gaps |= change.status == ChangeStatus::Unknown;
                    changes.brokers.push(change);
                }
            }
            (None, None) => {
                changes.warn(format!("step '{}' is in only one of the results", step.name))
            }
        }
    }
    changes.has_gaps |= !after.complete;
    let describe = |scenario_result: &ScenarioResult| {
        scenario_result
            .steps
            .iter()
            .find_map(|step| step.run.as_ref())
            .map_or(scenario_result.scenario.clone(), describe)
    };
    changes.conclude(describe(before), describe(after))
}

fn describe(run: &Run) -> String {
    format!(
        "{}{:.0}",
        run.label.as_ref().map_or(String::new(), |label| format!("{label}, ")),
        run.started_at
    )
}

impl Changes {
    fn warn(&mut self, why: String) {
        let warning =
            Warning::new(WarningCode::NotComparable, format!("the runs are not comparable: {why}"));
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn add(&mut self, step: Option<&str>, before: &Run, after: &Run, ratio: f64) {
        differences(before, after).into_iter().for_each(|why| self.warn(why));
        let contended = before.host.is_contended() || after.host.is_contended();
        let ids: BTreeSet<_> =
            before.brokers.iter().chain(&after.brokers).map(|row| row.broker.id).collect();
        let (step, mut by_median) = (step.map(String::from), Vec::new());
        let mut brokers: Vec<_> = ids
            .into_iter()
            .map(|id| {
                let [old, new] = [before, after].map(|run| Figures::of_broker(run, id));
                let (change, part) = change::between(old, new, Bar::broker(ratio, contended));
                by_median.extend((part == Some(Part::Median)).then_some(id));
                by_findings(
                    Change { step: step.clone(), broker: Some(id), ..change },
                    id,
                    before,
                    after,
                )
            })
            .collect();
        discount_shared_load(&mut brokers, &by_median, ratio);
        let vanished = |change: &Change| {
            change.status == ChangeStatus::Unknown && change.before.fetch_ms.count() >= SAMPLES
        };
        self.has_gaps |= after.is_incomplete() || brokers.iter().any(vanished);

        let rows = |run| {
            let run: &Run = run;
            let mut rows = BTreeMap::<(TopicPartition, Option<BrokerId>), _>::new();
            for row in &run.partitions {
                // Only `diagnose` reads a partition from several brokers on purpose.
                rows.insert((row.id(), row.broker.filter(|_| run.probes.is_some())), row);
            }
            rows
        };
        let (old, new) = (rows(before), rows(after));
        for (old, new) in old.iter().filter_map(|(key, old)| Some((old, new.get(key)?))) {
            let (mut change, _) = change::between(
                Figures::of_partition(old),
                Figures::of_partition(new),
                Bar::partition(ratio),
            );
            // A partition that only follows its broker is judged with it.
            let broker = brokers
                .iter()
                .find(|broker| broker.broker == new.broker && old.broker == new.broker);
            if let Some(broker) = broker
                .filter(|broker| broker.why.is_some() && change.status != ChangeStatus::Unknown)
            {
                (change.status, change.why) = (broker.status, None);
            }
            let (topic, partition) = (Some(new.topic.clone()), Some(new.partition));
            self.partitions.push(Change {
                step: step.clone(),
                broker: new.broker,
                topic,
                partition,
                ..change
            });
        }
        self.brokers.extend(brokers);
    }

    fn conclude(self, before: String, after: String) -> Comparison {
        let all = || self.brokers.iter().chain(&self.partitions);
        let seen = all().map(|change| change.status).max().unwrap_or(ChangeStatus::Unknown);

        let status =
            if self.has_gaps && seen != ChangeStatus::Worse { ChangeStatus::Unknown } else { seen };
        let clause = |change: &Change| {
            let who = match change.topic.as_ref().zip(change.partition) {
                Some((topic, partition)) => format!("partition {topic}-{partition}"),
                None => format!("broker {}", change.broker?),
            };
            let step = change.step.as_ref().map_or(String::new(), |step| format!(" in '{step}'"));
            Some(format!("{who} is {}{step}: {}", name(change.status), change.why.as_ref()?))
        };
        let of = |status| all().filter(move |change| change.status == status).filter_map(clause);
        let mut clauses: Vec<_> = of(ChangeStatus::Worse).chain(of(ChangeStatus::Better)).collect();
        if clauses.len() > 3 {
            let more = clauses.split_off(3).len();
            clauses.push(format!("the tables hold {more} more"));
        }
        let unknown: BTreeSet<_> = self
            .brokers
            .iter()
            .filter(|c| c.status == ChangeStatus::Unknown)
            .filter_map(|c| c.broker)
            .collect();
        match status {
            ChangeStatus::Unknown if seen != status => {
                clauses.push("the second result lacks part of what the first measured".into())
            }
            ChangeStatus::Unknown => {
                clauses.push("no broker has enough fetches in both runs".into())
            }
            ChangeStatus::Same => clauses
                .push("no broker or partition changed by more than runs differ anyway".into()),
            _ => {}
        }
        if seen != ChangeStatus::Unknown && !unknown.is_empty() {
            clauses
                .push(format!("there is too little data for {}", text::named("broker", unknown)));
        }
        let Self { brokers, partitions, warnings, .. } = self;
        Comparison {
            format_version: FORMAT_VERSION,
            tool_version: env!("CARGO_PKG_VERSION").into(),
            command: "compare".into(),
            before,
            after,
            brokers,
            partitions,
            verdict: CompareVerdict { status, summary: sentence::join(&clauses) },
            warnings,
        }
    }
}

/// Loss and pauses may leave the percentiles alone, so the verdicts have a say too.
fn by_findings(mut change: Change, id: BrokerId, before: &Run, after: &Run) -> Change {
    let fault = |run: &Run| {
        run.verdict.findings.iter().find(|f| Finding::accused(f) == Some(id)).map(|f| name(f.cause))
    };
    let clean = |run: &Run| run.verdict.status == Status::Healthy && run.broker(id).is_some();
    if change.status <= ChangeStatus::Same && before.probes.is_some() == after.probes.is_some() {
        if let Some(cause) = fault(before).filter(|_| clean(after)) {
            (change.status, change.why) =
                (ChangeStatus::Better, Some(format!("its fault ({cause}) is gone")));
        } else if let Some(cause) = fault(after).filter(|_| clean(before)) {
            (change.status, change.why) =
                (ChangeStatus::Worse, Some(format!("it has a new fault ({cause})")));
        }
    }
    change
}

/// A repaired broker takes its share of this host's cores and link again, which slows the others
/// down to its own level; a fault speeds them up. Neither is a change in those brokers.
fn discount_shared_load(brokers: &mut [Change], by_median: &[BrokerId], ratio: f64) {
    let size = |change: &Change| change.ratio.map_or(0.0, |ratio| ratio.ln().abs());
    let Some(main) = brokers
        .iter()
        .filter(|c| c.status > ChangeStatus::Same)
        .max_by(|a, b| size(a).total_cmp(&size(b)))
        .cloned()
    else {
        return;
    };
    let loaded = |change: &Change| {
        let side: &Side =
            if main.status == ChangeStatus::Better { &change.after } else { &change.before };
        side.fetch_ms.median()
    };
    for change in brokers
        .iter_mut()
        .filter(|c| c.status != main.status && c.broker.is_some_and(|id| by_median.contains(&id)))
    {
        if loaded(change).zip(loaded(&main)).is_some_and(|(ours, theirs)| ours < ratio * theirs) {
            let why = format!(
                "its {} times follow from the load that the other brokers took",
                figure(change.ratio.unwrap_or(1.0))
            );
            (change.status, change.why) = (ChangeStatus::Same, Some(why));
        }
    }
}

fn differences(before: &Run, after: &Run) -> Vec<String> {
    let mut what: Vec<&str> = before.settings.options.differences(&after.settings.options);
    let leaders = |run: &Run| {
        run.partitions.iter().map(|row| (row.id(), row.broker)).collect::<BTreeSet<_>>()
    };
    let offsets = |run: &Run| run.offsets_to_repeat().into_iter().collect::<BTreeMap<_, _>>();
    let same_partitions = offsets(before).keys().eq(offsets(after).keys());
    let checks = [
        (before.topology.cluster_id != after.topology.cluster_id, "cluster"),
        (before.probes.is_some() != after.probes.is_some(), "command"),
        (before.probes.is_none() && offsets(before) != offsets(after), "offsets"),
        (same_partitions && leaders(before) != leaders(after), "leaders"),
    ];
    what.extend(checks.into_iter().filter(|check| check.0).map(|check| check.1));
    let mut why = Vec::new();
    if !what.is_empty() {
        why.push(format!(
            "they differ in {}; `perf --like BEFORE.json` repeats a run exactly",
            text::list(what)
        ));
    }
    if [before, after]
        .iter()
        .any(|run| run.warnings.iter().any(|w| w.code == WarningCode::Throttled))
    {
        why.push("a quota held one of them back".into());
    }
    why
}
