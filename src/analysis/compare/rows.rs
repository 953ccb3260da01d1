//! The change in each broker and each partition. A row is labelled by its own figures.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::estimates::Fetches;
use crate::analysis::host;
use crate::analysis::outcome::{Margin, ShiftThreshold, shift};
use crate::analysis::rules::stalls;
use crate::analysis::thresholds::{
    MIN_DELAY, MIN_DURATION, MIN_FETCHES, SLOW_LEADER, SLOW_PARTITION, STALL_MARGIN,
};
use crate::model::{
    BrokerId, Cause, Change, ChangeReason, ChangeStatus, Doubt, Fate, FaultChange, Latency,
    MibPerSec, Outcome, PartitionRow, RowChange, Run, Shift, Side, Subject,
};

/// A partition that changes without its broker needs this many times the ratio.
const PARTITION_CHANGE_FACTOR: f64 = 2.0;

/// Two runs of one step.
pub struct Pair<'a> {
    pub step: Option<&'a str>,
    pub before: &'a Run,
    pub after: &'a Run,
    pub min_ratio: f64,
}

/// What a row's median must reach in order to have changed.
#[derive(Clone, Copy)]
struct Threshold {
    margin: Margin,
    /// Whether the slower run's p10 must reach the margin too.
    needs_low_quantile: bool,
}

/// One broker or partition in one run.
#[derive(Default)]
struct Measured<'a> {
    fetches: Option<Fetches<'a>>,
    with_queue: Option<&'a Latency>,
    rate: Option<MibPerSec>,
}

impl Pair<'_> {
    fn broker_threshold(&self) -> Threshold {
        let is_busy = host::is_contended(&self.before.host) || host::is_contended(&self.after.host);
        let floor = if is_busy { SLOW_LEADER.fault.floor } else { MIN_DELAY };
        Threshold { margin: Margin { ratio: self.min_ratio, floor }, needs_low_quantile: is_busy }
    }

    pub fn brokers(&self) -> Vec<RowChange> {
        let ids: BTreeSet<_> = self
            .before
            .brokers
            .iter()
            .chain(&self.after.brokers)
            .map(|row| row.broker.id)
            .collect();
        let threshold = self.broker_threshold();
        let row = |&id: &BrokerId| {
            let [old, new] = [self.before, self.after].map(|run| Measured::of_broker(run, id));
            let mut row = self.row(&old, &new, [threshold; 2], Some(ids.len()));
            row.change.broker = Some(id);
            match [self.before, self.after].map(|run| has_stopped_responding(run, id)) {
                [false, true] => row.relabel(ChangeStatus::Worse, ChangeReason::StoppedResponding),
                [true, false] if new.enough().is_some() => {
                    row.relabel(ChangeStatus::Better, ChangeReason::RespondsAgain)
                }
                _ => {}
            }
            row
        };
        ids.iter().map(row).collect()
    }

    /// With `reads_replicas`, a partition has a row for each broker; otherwise it follows its leader.
    pub fn partitions(&self, brokers: &[RowChange], reads_replicas: bool) -> Vec<RowChange> {
        let [old_rows, new_rows] = [self.before, self.after].map(|run| {
            BTreeMap::from_iter(
                run.partitions
                    .iter()
                    .map(|row| ((row.id(), row.broker.filter(|_| reads_replicas)), row)),
            )
        });
        let [old_queued, new_queued] =
            [self.before, self.after].map(brokers_without_partition_times);
        let alone = Threshold {
            margin: Margin {
                ratio: PARTITION_CHANGE_FACTOR * self.min_ratio,
                floor: SLOW_PARTITION.fault.floor,
            },
            needs_low_quantile: true,
        };
        let row = |(old, new): (&&PartitionRow, &&PartitionRow)| {
            let broker = brokers
                .iter()
                .find(|row| row.change.broker == new.broker && old.broker == new.broker);
            // A partition that changes with its broker need not prove that by itself.
            let with_broker = |status| match broker {
                Some(broker) if broker.change.status == status => {
                    Threshold { needs_low_quantile: false, ..self.broker_threshold() }
                }
                _ => alone,
            };
            let is_queued = [old_queued.contains(&old.broker), new_queued.contains(&new.broker)];
            let mut row = self.row(
                &Measured::of_partition(self.before, old, is_queued[0]),
                &Measured::of_partition(self.after, new, is_queued[1]),
                [ChangeStatus::Worse, ChangeStatus::Better].map(with_broker),
                None,
            );
            if is_queued.contains(&true) {
                row.relabel(ChangeStatus::Unknown, ChangeReason::QueueNotSeparable);
            } else if row.change.status != ChangeStatus::Same
                && broker.is_some_and(|broker| broker.change.shared_load)
            {
                row.relabel(ChangeStatus::Unknown, ChangeReason::SharedLoad);
            } else if row.change.status == ChangeStatus::Same && self.has_moved(&row.change) {
                row.relabel(ChangeStatus::Unknown, ChangeReason::Unproven);
            }
            row.change.broker = new.broker;
            row.change.topic = Some(new.topic.clone());
            row.change.partition = Some(new.partition);
            row
        };
        old_rows.iter().filter_map(|(key, old)| Some((old, new_rows.get(key)?))).map(row).collect()
    }

    /// Whether the median moved as far as a broker's must, either way.
    fn has_moved(&self, change: &Change) -> bool {
        let margin = self.broker_threshold().margin;
        let medians = change.before.service_ms.median().zip(change.after.service_ms.median());
        medians.is_some_and(|(old, new)| margin.is_reached(old.max(new), old.min(new)))
    }

    /// `thresholds` are those for getting worse and for getting better. Stalls are judged too if
    /// the number of `subjects` whose stalls are judged is given.
    fn row(
        &self,
        old: &Measured,
        new: &Measured,
        thresholds: [Threshold; 2],
        subjects: Option<usize>,
    ) -> RowChange {
        let both = old.fetches.as_ref().zip(new.fetches.as_ref());
        let change = Change {
            step: self.step.map(String::from),
            before: old.side(),
            after: new.side(),
            ratio: both.map(|(old, new)| new.median / old.median),
            interval: both.and_then(|(old, new)| new.interval(old, new.median / old.median)),
            ..Change::default()
        };
        let Some((old, new)) = old.enough().zip(new.enough()) else {
            return RowChange { change, reason: Some(ChangeReason::TooFewFetches) };
        };
        // A diagnosis chooses the size of its reads by itself, so larger ones may take longer.
        let scale = |slow: &Fetches, fast: &Fetches| match self.after.is_diagnosis() {
            true => fast.scale_for(slow.bytes),
            false => 1.0,
        };
        let worse = slower_median(new, old, scale(new, old), thresholds[0]);
        let better = slower_median(old, new, scale(old, new), thresholds[1]);
        let stalls_more = |slow, fast| {
            subjects.is_some_and(|all| has_more_stalls(slow, fast, scale(slow, fast), all))
        };
        let ratio = new.median / old.median;
        let (status, reason) = if worse.is_proven() {
            (ChangeStatus::Worse, Some(ChangeReason::Median))
        } else if stalls_more(new, old) {
            (ChangeStatus::Worse, Some(ChangeReason::Stalls))
        } else if better.is_proven() {
            (ChangeStatus::Better, Some(ChangeReason::Median))
        } else if stalls_more(old, new) && ratio < self.min_ratio {
            (ChangeStatus::Better, Some(ChangeReason::Stalls))
        } else if worse.most_severe(better).evidence().is_some() {
            (ChangeStatus::Unknown, Some(ChangeReason::Unproven))
        } else {
            (ChangeStatus::Same, None)
        };
        RowChange { change: Change { status, ..change }, reason }
    }
}

impl<'a> Measured<'a> {
    fn of_broker(run: &'a Run, id: BrokerId) -> Self {
        let Some(row) = run.broker(id) else { return Self::default() };
        let with_queue = run.settings.options.rate.map(|_| &row.fetch_ms);
        Self { fetches: Fetches::of_broker(run, row), with_queue, rate: row.volume.mib_per_s }
    }

    /// `is_queued` says that its times cannot be told from the queue.
    fn of_partition(run: &Run, row: &'a PartitionRow, is_queued: bool) -> Self {
        let with_queue = run.settings.options.rate.map(|_| &row.fetch_ms);
        Self {
            fetches: Fetches::of_partition(row).filter(|_| !is_queued),
            with_queue,
            rate: row.volume.mib_per_s,
        }
    }

    fn enough(&self) -> Option<&Fetches<'a>> {
        self.fetches.as_ref().filter(|fetches| fetches.times.count() >= MIN_FETCHES)
    }

    fn side(&self) -> Side {
        Side {
            service_ms: self
                .fetches
                .as_ref()
                .map(|fetches| fetches.times.clone())
                .unwrap_or_default(),
            with_queue_ms: self.with_queue.cloned(),
            mib_per_s: self.rate,
        }
    }
}

fn brokers_without_partition_times(run: &Run) -> BTreeSet<Option<BrokerId>> {
    let lacking = run.brokers.iter().filter(|row| {
        Fetches::of_broker(run, row).is_some_and(|own| !own.has_partition_times(row))
    });
    lacking.map(|row| Some(row.broker.id)).collect()
}

fn has_stopped_responding(run: &Run, id: BrokerId) -> bool {
    run.verdict.findings.iter().any(|f| f.broker == Some(id) && f.cause == Cause::UNREACHABLE)
        || run.partitions.iter().any(|row| row.broker == Some(id) && row.had_no_response())
}

/// The times of `fast` count `scale` times.
fn slower_median(slow: &Fetches, fast: &Fetches, scale: f64, threshold: Threshold) -> Outcome {
    let baseline = fast.median * scale;
    let fetch = Shift {
        interval: slow.interval(fast, slow.median / baseline),
        ..Shift::new(Fetches::METRIC, slow.median, baseline)
    };
    // Without an interval, nothing else tells a change from chance.
    let needs_low_quantile =
        threshold.needs_low_quantile || fetch.interval.is_none() && !slow.windows.is_empty();
    shift(fetch, ShiftThreshold::without_doubt(threshold.margin))
        .doubt_if(slow.may_be_remote, Doubt::MayBeRemote)
        .doubt_if(slow.active < MIN_DURATION, Doubt::RunTooShort)
        .doubt_if(
            needs_low_quantile && !threshold.margin.is_reached(slow.low_quantile(), baseline),
            Doubt::BusyHost,
        )
}

fn has_more_stalls(slow: &Fetches, fast: &Fetches, scale: f64, subjects: usize) -> bool {
    let baseline =
        stalls::Baseline { fetches: &[fast], p99: fast.quantile(0.99) * scale, subjects };
    stalls::against(slow, &[slow.times], &baseline).is_proven()
}

/// Loss and pauses may leave the percentiles alone. So a broker whose fault came or went is labelled
/// by that, unless its median moved the other way.
pub fn label_by_fate(brokers: &mut [RowChange], faults: &[FaultChange]) {
    for row in brokers.iter_mut().filter(|row| row.change.status == ChangeStatus::Same) {
        let Some(ratio) = row.change.ratio else { continue };
        let Some(broker) = row.change.broker.map(Subject::Broker) else { continue };
        for fault in faults {
            let has_left =
                fault.subject == broker && matches!(fault.fate, Fate::Fixed | Fate::Moved);
            let has_come = fault.subject == broker && fault.fate == Fate::New
                || fault.moved_to.as_ref() == Some(&broker);
            if has_left && ratio < 1.0 {
                row.relabel(ChangeStatus::Better, ChangeReason::FaultGone(fault.cause.clone()));
            } else if has_come && ratio > 1.0 {
                row.relabel(ChangeStatus::Worse, ChangeReason::NewFault(fault.cause.clone()));
            }
        }
    }
}

/// A row whose p99 moved by a stall's margin is not the same, even if so few stalls prove nothing.
pub fn label_moved_tail(row: &mut RowChange) {
    let [old, new] =
        [&row.change.before, &row.change.after].map(|side| side.service_ms.quantile(0.99));
    let has_moved =
        old.zip(new).is_some_and(|(old, new)| STALL_MARGIN.is_reached(old.max(new), old.min(new)));
    if row.change.status == ChangeStatus::Same && has_moved {
        row.relabel(ChangeStatus::Unknown, ChangeReason::UnprovenStalls);
    }
}
