//! Compares the highest rates that two runs of one step found.

use crate::model::{
    BrokerId, Capacity, Change, ChangeReason, ChangeStatus, DiskReads, LoadCapacity, MibPerSec,
    Millis, RowChange, Side, Step, Workload,
};

/// What one broker carried in one test of a step.
pub struct Highest {
    /// The step's name, with what tells its tests apart.
    test: String,
    broker: BrokerId,
    workload: Option<Workload>,
    pub budget: Option<Millis>,
    /// Zero if it kept the budget at no rate, and `None` if it was not measured.
    rate: Option<MibPerSec>,
    /// Whether the test ran into a limit of its own.
    is_lower_bound: bool,
}

impl Highest {
    pub fn all_of(step: &Step) -> Vec<Self> {
        let of_reads = |found: &Capacity| Self {
            test: step.name.clone(),
            broker: found.broker,
            workload: None,
            budget: Some(found.budget_ms),
            rate: (found.trials.iter().any(|trial| trial.mib_per_s.is_some()))
                .then(|| found.mib_per_s.unwrap_or_default()),
            is_lower_bound: found.limit.is_of_test(),
        };
        let of_load = |found: &LoadCapacity| Self {
            test: found.test_in(&step.name),
            broker: found.broker,
            workload: Some(found.workload),
            budget: Some(found.budget_ms),
            rate: found.mib_per_s.or((!found.limit.is_of_test()).then_some(MibPerSec::ZERO)),
            is_lower_bound: found.limit.is_of_test(),
        };
        let of_disk = |disk: &DiskReads| Self {
            test: disk
                .log_dir
                .as_ref()
                .map_or(step.name.clone(), |dir| format!("{} of {dir}", step.name)),
            broker: disk.broker,
            workload: None,
            budget: None,
            rate: disk.best().map(|best| best.mib_per_s),
            is_lower_bound: disk.best().is_some_and(|best| best.is_capped),
        };
        let loads = step.load.iter().chain(step.acceptance.iter().map(|it| &it.own.capacity));
        let reads = step.capacity.iter().map(of_reads);
        reads.chain(loads.map(of_load)).chain(step.disk_reads.iter().map(of_disk)).collect()
    }

    pub fn is_same_test(&self, other: &Self) -> bool {
        (&self.test, self.broker, self.workload) == (&other.test, other.broker, other.workload)
    }

    /// `after` is `None` if the second result has no such test.
    pub fn change(&self, after: Option<&Self>, min_ratio: f64) -> RowChange {
        let side = |found: Option<&Self>| Side {
            mib_per_s: found.and_then(|found| found.rate),
            ..Side::default()
        };
        let change = Change {
            step: Some(self.test.clone()),
            broker: Some(self.broker),
            before: side(Some(self)),
            after: side(after),
            ..Change::default()
        };
        let (Some(old), Some((after, Some(new)))) = (self.rate, after.map(|it| (it, it.rate)))
        else {
            return RowChange { change, reason: Some(ChangeReason::TooFewFetches) };
        };
        let (status, lower) = if new > old * min_ratio {
            (ChangeStatus::Better, self)
        } else if old > new * min_ratio {
            (ChangeStatus::Worse, after)
        } else {
            return RowChange {
                change: Change { status: ChangeStatus::Same, ..change },
                reason: None,
            };
        };
        match lower.is_lower_bound {
            true => RowChange { change, reason: Some(ChangeReason::TestEndedEarly) },
            false => RowChange {
                change: Change { status, ..change },
                reason: Some(ChangeReason::Capacity { before: old, after: new }),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::LoadLimit::{self, Disk, MaxRate};
    use crate::model::testing::load_capacity;

    #[test]
    fn a_rate_that_a_cap_held_down_is_no_change() {
        let highest = |(rate, limit): (f64, LoadLimit)| {
            let mib_per_s = Some(MibPerSec(rate));
            let load = vec![LoadCapacity { mib_per_s, limit, ..load_capacity(1, Vec::new()) }];
            Highest::all_of(&Step { load, ..Step::default() }).remove(0)
        };
        for (before, after, status) in [
            ((100.0, Disk), (20.0, Disk), ChangeStatus::Worse),
            ((100.0, Disk), (20.0, MaxRate), ChangeStatus::Unknown),
            ((8.0, Disk), (20.0, MaxRate), ChangeStatus::Better),
            ((20.0, MaxRate), (20.0, MaxRate), ChangeStatus::Same),
        ] {
            assert_eq!(highest(before).change(Some(&highest(after)), 1.5).change.status, status);
        }
    }
}
