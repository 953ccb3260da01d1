//! The baseline of `compare`: the earlier run. Did the repair work, and did anything get worse?

mod fates;
mod rates;
mod rows;
mod shared_load;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::merge::merge;
use crate::analysis::thresholds::MIN_FETCHES;
use crate::model::{
    Broker, Caveat, ChangeAssessment, ChangeReason, ChangeStatus, Fate, Fitness, RowChange, Run,
    ScenarioResult, Step,
};
use rates::Highest;

/// Healthy brokers differ by up to 30% from run to run, so a change must be larger.
pub const DEFAULT_CHANGE_RATIO: f64 = 1.5;

/// `min_ratio` is the least change in a median that counts.
pub fn runs(before: &Run, after: &Run, min_ratio: f64) -> ChangeAssessment {
    let mut comparer = Comparer::new(min_ratio);
    comparer.add(None, &[before], &[after]);
    comparer.conclude()
}

/// Compares the steps that have the same name. The repeats of a step give one row together, and a
/// fault counts if any of them shows it.
pub fn scenarios(
    before: &ScenarioResult,
    after: &ScenarioResult,
    min_ratio: f64,
) -> ChangeAssessment {
    let mut comparer = Comparer::new(min_ratio);
    let mut seen = BTreeSet::new();
    for step in before.steps.iter().chain(&after.steps).filter(|step| seen.insert(&step.name)) {
        let [old, new] = [before, after].map(|result| {
            Vec::from_iter(result.steps.iter().filter(|other| other.name == step.name))
        });
        let [old_runs, new_runs] = [&old, &new]
            .map(|repeats| Vec::from_iter(repeats.iter().filter_map(|repeat| repeat.run.as_ref())));
        comparer.add(Some(&step.name), &old_runs, &new_runs);
        match old.last().zip(new.last()) {
            Some((old, new)) => comparer.add_rates(old, new),
            None => {
                comparer.add_caveat(Caveat::StepInOneResult(step.name.clone()));
                comparer.has_gaps |= new.is_empty();
            }
        }
    }
    comparer.has_gaps |= !after.complete;
    comparer.conclude()
}

struct Comparer<'a> {
    min_ratio: f64,
    before: Vec<&'a Run>,
    after: Vec<&'a Run>,
    brokers: Vec<RowChange>,
    partitions: Vec<RowChange>,
    caveats: Vec<Caveat>,
    has_gaps: bool,
}

impl<'a> Comparer<'a> {
    fn new(min_ratio: f64) -> Self {
        Self {
            min_ratio,
            before: Vec::new(),
            after: Vec::new(),
            brokers: Vec::new(),
            partitions: Vec::new(),
            caveats: Vec::new(),
            has_gaps: false,
        }
    }

    fn add_caveat(&mut self, caveat: Caveat) {
        if !self.caveats.contains(&caveat) {
            self.caveats.push(caveat);
        }
    }

    /// Adds the repeats of one step.
    fn add(&mut self, step: Option<&str>, before: &[&'a Run], after: &[&'a Run]) {
        self.before.extend(before);
        self.after.extend(after);
        let (Some(old), Some(new)) = (pooled(before), pooled(after)) else { return };
        let differences = differences(before[0], after[0]);
        if !differences.is_empty() {
            self.add_caveat(Caveat::ComparedSettingsDiffer(differences));
        }
        if [&old, &new].iter().flat_map(|run| &run.brokers).any(|row| row.waits.throttled_s.0 > 0.0)
        {
            self.add_caveat(Caveat::ComparedUnderQuota);
        }
        let pair = rows::Pair { step, before: &old, after: &new, min_ratio: self.min_ratio };
        let mut brokers = pair.brokers();
        let reads_replicas = [before[0], after[0]].iter().any(|run| run.is_diagnosis());
        shared_load::relabel(&mut brokers, &old, &new, reads_replicas);
        let has_vanished = |row: &RowChange| {
            row.reason == Some(ChangeReason::TooFewFetches)
                && row.change.before.service_ms.count() >= MIN_FETCHES
        };
        self.has_gaps |=
            after.iter().any(|run| run.is_incomplete()) || brokers.iter().any(has_vanished);
        self.partitions.extend(pair.partitions(&brokers, reads_replicas));
        self.brokers.extend(brokers);
    }

    fn add_rates(&mut self, before: &Step, after: &Step) {
        // Its other parts have no figures to compare.
        self.has_gaps |= after.acceptance.as_ref().is_some_and(|it| it.fitness != Fitness::Fit);
        let later = Highest::all_of(after);
        for old in Highest::all_of(before) {
            let new = later.iter().find(|new| new.is_same_test(&old));
            if new.is_some_and(|new| new.budget != old.budget) {
                self.add_caveat(Caveat::StepBudgetDiffers(before.name.clone()));
            }
            let row = old.change(new, self.min_ratio);
            self.has_gaps |= row.change.status == ChangeStatus::Unknown;
            self.brokers.push(row);
        }
    }

    fn conclude(self) -> ChangeAssessment {
        let Self { before, after, mut brokers, mut partitions, caveats, has_gaps, .. } = self;
        if before.first().zip(after.first()).is_some_and(|(old, new)| is_another_cluster(old, new))
        {
            for row in brokers.iter_mut().chain(&mut partitions) {
                row.relabel(ChangeStatus::Unknown, ChangeReason::OtherCluster);
            }
            return ChangeAssessment {
                status: ChangeStatus::Unknown,
                faults: Vec::new(),
                brokers,
                partitions,
                has_gaps: false,
                has_doubts_after: false,
                caveats: vec![Caveat::ComparedClustersDiffer],
            };
        }
        let (faults, has_doubts_after) = fates::classify(&before, &after, &brokers);
        rows::label_by_fate(&mut brokers, &faults);
        brokers.iter_mut().chain(&mut partitions).for_each(rows::label_moved_tail);
        let any_row =
            |status| brokers.iter().chain(&partitions).any(|row| row.change.status == status);
        let any_fate = |fate| faults.iter().any(|fault| fault.fate == fate);
        let nothing_compared = brokers.iter().all(|row| {
            matches!(row.reason, Some(ChangeReason::TooFewFetches | ChangeReason::SharedLoad))
        });
        let status = if any_fate(Fate::Moved) || any_fate(Fate::New) || any_row(ChangeStatus::Worse)
        {
            ChangeStatus::Worse
        } else if has_gaps || nothing_compared || any_fate(Fate::Unknown) {
            ChangeStatus::Unknown
        } else if !any_fate(Fate::Remains)
            && (any_fate(Fate::Fixed) || any_row(ChangeStatus::Better))
        {
            ChangeStatus::Better
        } else {
            ChangeStatus::Same
        };
        ChangeAssessment {
            status,
            faults,
            brokers,
            partitions,
            has_gaps,
            has_doubts_after,
            caveats,
        }
    }
}

/// Then brokers with the same id are not the same. Without a cluster's id, its addresses tell.
fn is_another_cluster(before: &Run, after: &Run) -> bool {
    let (old, new) = (&before.topology, &after.topology);
    match old.cluster_id.as_ref().zip(new.cluster_id.as_ref()) {
        Some((old, new)) => old != new,
        None => {
            let is_known =
                |broker: &Broker| old.brokers.iter().any(|it| it.address == broker.address);
            !old.brokers.is_empty() && !new.brokers.is_empty() && !new.brokers.iter().any(is_known)
        }
    }
}

/// The figures of all repeats together.
fn pooled<'a>(repeats: &[&'a Run]) -> Option<Cow<'a, Run>> {
    match repeats {
        [only] => Some(Cow::Borrowed(only)),
        _ => merge(repeats.iter().copied().cloned().collect()).ok().map(|(run, _)| Cow::Owned(run)),
    }
}

/// The names of the conditions in which two runs differ so that their figures do too.
fn differences(before: &Run, after: &Run) -> Vec<&'static str> {
    let leaders =
        |run: &Run| BTreeSet::from_iter(run.partitions.iter().map(|row| (row.id(), row.broker)));
    let [old, new] = [before, after].map(|run| BTreeMap::from_iter(run.offsets_to_repeat()));
    let conditions = [
        (before.is_diagnosis() != after.is_diagnosis(), "command"),
        (!before.is_diagnosis() && old != new, "offsets"),
        (old.keys().eq(new.keys()) && leaders(before) != leaders(after), "leaders"),
    ];
    let mut names = before.settings.options.differences(&after.settings.options);
    names.extend(conditions.into_iter().filter(|(differs, _)| *differs).map(|(_, name)| name));
    names
}
