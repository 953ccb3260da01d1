//! Tells followers that are stuck from those that are catching up or being reassigned.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    AffectedPartition, BrokerId, OutOfSync, Partners, ReplicationLink, Run, Seconds, WritePath,
};

/// A follower that is out of sync is watched for this many seconds before it counts as stuck.
const MIN_GAPS: usize = 4;
/// With this many replicas in sync, one more that is not may be a reassignment's.
const DEFAULT_REPLICAS: usize = 3;

/// A follower is catching up if its gap halves in the run. Or else if it shrinks in this share of the seconds,
/// which one throttled fetch does not bring about, and at a rate that closes it within this time or of
/// this many offsets a second.
const SHRINKING_SHARE: f64 = 1.0 / 3.0;
const MAX_CATCH_UP_TIME: Seconds = Seconds(3600.0);
const FAST_CATCH_UP: f64 = 1000.0;

/// The links whose follower is, or was at the start, out of sync.
#[derive(Default)]
pub struct Followers {
    pub stuck: BTreeMap<ReplicationLink, Lagging>,
    pub gaining: BTreeSet<ReplicationLink>,
    pub reassigned: BTreeSet<ReplicationLink>,
    /// The followers that lack no record. Kafka would take them back into the ISR, but Confluent's
    /// observers stay outside on purpose.
    pub observers: BTreeSet<BrokerId>,
}

/// A follower that is out of sync with one leader, and was not seen to gain on it.
pub struct Lagging {
    pub figure: OutOfSync,
    /// Whether its partitions have as many replicas in sync as is usual, and we may not list reassignments.
    pub may_be_reassigned: bool,
    /// Whether its gap was watched for long enough, and moved one way.
    pub has_clear_trend: bool,
}

impl Followers {
    pub fn new(run: &Run, path: &WritePath) -> Self {
        classify(run, path)
    }

    /// Whether replicas are being copied to or from that broker.
    pub fn is_copying(&self, id: BrokerId) -> bool {
        self.gaining.iter().chain(&self.reassigned).any(|link| link.ends().contains(&id))
    }
}

fn classify(run: &Run, path: &WritePath) -> Followers {
    let examined: BTreeSet<_> = run
        .probes
        .iter()
        .flat_map(|probes| &probes.broker_stats)
        .map(|stats| stats.broker)
        .collect();
    let mut found = Followers::default();
    let mut lagging = BTreeMap::<_, Vec<&AffectedPartition>>::new();
    for partition in &run.affected_partitions {
        let Some(leader) = partition.leader else { continue };
        for &follower in partition.out_of_sync.iter().filter(|id| examined.contains(id)) {
            let link = ReplicationLink { leader, follower };
            if partition.lags_on(follower) {
                lagging.entry(link).or_default().push(partition);
            } else if partition.is_reassigning == Some(true) {
                found.reassigned.insert(link);
            }
        }
    }
    let gaps: BTreeMap<_, _> = path.gaps.iter().map(|gap| (gap.link, &gap.behind[..])).collect();
    found.gaining.extend(
        gaps.keys().filter(|link| !lagging.contains_key(link) && !found.reassigned.contains(link)),
    );
    for (link, partitions) in lagging {
        let behind = gaps.get(&link).copied().unwrap_or_default();
        if keeps_up(behind) && !path.has_no_observers {
            found.observers.insert(link.follower);
            continue;
        }
        let is_gaining = is_gaining(behind).map(|is_gaining| is_gaining && !keeps_up(behind));
        if is_gaining == Some(true) {
            found.gaining.insert(link);
            continue;
        }
        let may_be_added =
            |p: &&AffectedPartition| p.is_reassigning.is_none() && p.in_sync() >= DEFAULT_REPLICAS;
        let lagging = Lagging {
            figure: OutOfSync {
                partners: Partners::Followers(vec![link.follower]),
                partitions: partitions.len(),
                behind: behind.first().zip(behind.last()).map(|(&first, &last)| [first, last]),
            },
            may_be_reassigned: partitions.iter().all(may_be_added),
            has_clear_trend: is_gaining.is_some(),
        };
        found.stuck.insert(link, lagging);
    }
    found
}

/// Whether it had all of its leader's records at some time in each half of the run.
fn keeps_up(gaps: &[u64]) -> bool {
    let (earlier, later) = gaps.split_at(gaps.len() / 2);
    earlier.contains(&0) && later.contains(&0)
}

/// Whether it closes the gap at a rate that matters. The gaps are a second apart.
fn closes(gaps: &[u64]) -> bool {
    let (Some(&first), Some(&last)) = (gaps.first(), gaps.last()) else { return false };
    let seconds = (gaps.len() - 1) as f64;
    let shrinking = gaps.windows(2).filter(|pair| pair[1] < pair[0]).count();
    let rate = first.saturating_sub(last) as f64 / seconds;
    let is_steady = shrinking > 1 && shrinking as f64 >= SHRINKING_SHARE * seconds;
    last <= first / 2
        || is_steady && (rate >= FAST_CATCH_UP || last as f64 <= rate * MAX_CATCH_UP_TIME.0)
}

/// `None` if the gaps are too few, or their ends and their halves disagree. A fetch brings many
/// offsets at once, so a gap may shrink for a second while it grows.
fn is_gaining(gaps: &[u64]) -> Option<bool> {
    let half = Some(gaps.len() / 2).filter(|_| gaps.len() >= MIN_GAPS)?;
    let sum = |gaps: &[u64]| gaps.iter().map(|&gap| u128::from(gap)).sum::<u128>();
    let by_halves = sum(&gaps[gaps.len() - half..]) < sum(&gaps[..half]);
    (by_halves == (gaps.last() < gaps.first())).then(|| by_halves && closes(gaps))
}
