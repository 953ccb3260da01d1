//! The change in one broker or one partition.

use crate::analysis::SAMPLES;
use crate::analysis::stats::{chance_of_at_least, median_bounds};
use crate::model::text::figure;
use crate::model::{
    BrokerId, Capacity, Cause, Change, ChangeStatus, Latency, PartitionOutcome, PartitionRow, Run,
    Side,
};

/// What a change must reach in order to count.
#[derive(Clone, Copy)]
pub struct Bar {
    ratio: f64,
    floor_ms: f64,
    /// Whether the slower run's quick end must clear it too.
    wary: bool,
}

impl Bar {
    pub fn broker(ratio: f64, contended: bool) -> Self {
        Self { ratio, floor_ms: if contended { 3.0 } else { 1.0 }, wary: contended }
    }

    pub fn partition(ratio: f64) -> Self {
        Self { ratio: 2.0 * ratio, floor_ms: 10.0, wary: true }
    }
}

#[derive(Default)]
pub struct Figures {
    side: Side,
    /// Neighbouring fetches are alike, so a run holds no more evidence than it has time windows.
    independent: u64,
    active_s: f64,
    /// The slowest fetch of each time window.
    peaks: Vec<f64>,
    failed: bool,
}

impl Figures {
    pub fn of_broker(run: &Run, id: BrokerId) -> Self {
        let failed = run
            .verdict
            .findings
            .iter()
            .any(|f| f.broker == Some(id) && f.cause == Cause::Unreachable)
            || run.partitions.iter().any(|p| {
                p.broker == Some(id)
                    && matches!(
                        p.outcome,
                        PartitionOutcome::Stalled | PartitionOutcome::Unavailable
                    )
            });
        let Some(row) = run.broker(id) else { return Self { failed, ..Self::default() } };
        let peaks: Vec<_> =
            row.series.windows.iter().filter_map(|window| window.fetch_ms.max()).collect();
        Self {
            side: Side { fetch_ms: row.fetch_ms.clone(), mib_per_s: row.volume.mib_per_s },
            independent: row.fetch_ms.count().min((peaks.len() as u64).max(SAMPLES)),
            active_s: row.active_s,
            peaks,
            failed,
        }
    }

    pub fn of_partition(row: &PartitionRow) -> Self {
        let side = Side { fetch_ms: row.fetch_ms.clone(), mib_per_s: row.volume.mib_per_s };
        Self {
            side,
            independent: row.fetch_ms.count().min(32),
            active_s: row.active_s,
            ..Self::default()
        }
    }

    fn times(&self) -> &Latency {
        &self.side.fetch_ms
    }

    /// Where its true median lies. Two such intervals at 1.39 make about 95% for their ratio.
    fn bounds(&self) -> Option<(f64, f64)> {
        let (low, high) = median_bounds(self.independent, 1.39);
        self.times().quantile(low).zip(self.times().quantile(high))
    }
}

/// Where a change shows.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Median,
    Tail,
}

/// Where `slow` is slower than `quick`, if it is.
fn slower(slow: &Figures, quick: &Figures, bar: Bar) -> Option<Part> {
    const SHORTEST_S: f64 = 0.15;
    let (ms, usual) = (slow.times().median()?, quick.times().median()?);
    let clears = |ms: f64, ratio: f64| ms >= ratio * usual && ms - usual >= bar.floor_ms;
    let apart = slow.bounds()?.0 >= bar.ratio.sqrt() * quick.bounds()?.1;
    if clears(ms, bar.ratio)
        && apart
        && slow.active_s >= SHORTEST_S
        && (!bar.wary || clears(slow.times().quantile(0.1)?, bar.ratio))
    {
        return Some(Part::Median);
    }
    let p99 = quick.times().quantile(0.99)?;
    let stalls = |of: &Figures| {
        of.peaks.iter().filter(|&&peak| peak > (3.0 * p99).max(p99 + 100.0)).count() as u64
    };
    let share = slow.active_s / (slow.active_s + quick.active_s);
    let rare = chance_of_at_least(stalls(slow), stalls(quick), share) <= 0.01;
    (stalls(slow) >= 5 && rare && slow.times().quantile(0.99)? >= 3.0 * p99).then_some(Part::Tail)
}

pub fn between(before: Figures, after: Figures, bar: Bar) -> (Change, Option<Part>) {
    let ratio = after.times().median().zip(before.times().median()).map(|(new, old)| new / old);
    let interval =
        after.bounds().zip(before.bounds()).map(|(new, old)| [new.0 / old.1, new.1 / old.0]);
    let describe = |part| {
        let (name, q) = if part == Part::Median { ("median", 0.5) } else { ("p99", 0.99) };
        let [old, new] =
            [&before, &after].map(|side| figure(side.times().quantile(q).unwrap_or(0.0)));
        format!("its {name} fetch went from {old} to {new} ms")
    };
    let enough = |side: &Figures| side.times().count() >= SAMPLES;
    let (worse, better) = (slower(&after, &before, bar), slower(&before, &after, bar));
    let part = worse.or(better).filter(|_| before.failed == after.failed);
    let (status, why) = if after.failed && !before.failed {
        (ChangeStatus::Worse, Some("it stopped answering".into()))
    } else if before.failed && !after.failed && enough(&after) {
        (ChangeStatus::Better, Some("it answers again".into()))
    } else if !enough(&before) || !enough(&after) {
        (ChangeStatus::Unknown, None)
    } else if let Some(part) = worse {
        (ChangeStatus::Worse, Some(describe(part)))
    } else if let Some(part) = better {
        (ChangeStatus::Better, Some(describe(part)))
    } else {
        (ChangeStatus::Same, None)
    };
    let (before, after) = (before.side, after.side);
    (
        Change {
            step: None,
            broker: None,
            topic: None,
            partition: None,
            before,
            after,
            ratio,
            interval,
            status,
            why,
        },
        part,
    )
}

pub fn of_capacity(step: &str, before: &Capacity, after: Option<&Capacity>, ratio: f64) -> Change {
    let (after, measured) = (
        after.unwrap_or(before),
        [Some(before), after]
            .iter()
            .all(|side| side.is_some_and(|c| c.trials.iter().any(|p| p.mib_per_s.is_some()))),
    );
    let [old, new] = [before, after].map(|capacity| capacity.mib_per_s.unwrap_or(0.0));
    let status = match (new > old * ratio, old > new * ratio) {
        _ if !measured => ChangeStatus::Unknown,
        (true, _) => ChangeStatus::Better,
        (_, true) => ChangeStatus::Worse,
        _ => ChangeStatus::Same,
    };
    let why = (status > ChangeStatus::Same)
        .then(|| format!("its capacity went from {} to {} MiB/s", figure(old), figure(new)));
    let [old, new] = [before, after].map(|found| Figures {
        side: Side { mib_per_s: found.mib_per_s, ..Side::default() },
        ..Figures::default()
    });
    Change {
        step: Some(step.into()),
        broker: Some(after.broker),
        status,
        why,
        ..between(old, new, Bar::partition(ratio)).0
    }
}
