//! A partition is slow on a broker that is not, so the cause lies in its data.
//!
//! Its subjects are partitions, so it is not among the rules that every broker gets.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::baselines::Leaders;
use crate::analysis::estimates::{Fetches, Leader};
use crate::analysis::outcome::shift;
use crate::analysis::thresholds::{MIN_DURATION, MIN_ROUNDS, SLOW_PARTITION};
use crate::model::{
    BrokerId, Cause, Check, CheckResult, Doubt, Millis, Outcome, PartitionRow, ProbeResults, Round,
    Shift, Subject, TopicPartition, quantile,
};

fn result(id: TopicPartition, outcome: Outcome) -> CheckResult {
    CheckResult::new(Subject::Partition(id), Check::SlowPartition, Cause::PARTITION, outcome)
}

/// Holds each partition against both its broker's others and the peers.
pub fn perf(measured: &Leaders, leader: &Leader, leader_may_be_faulty: bool) -> Vec<CheckResult> {
    let all = || leader.partitions.iter().map(|(_, fetches)| fetches);
    let Some(typical_bytes) = quantile(all().map(|fetches| fetches.bytes as f64), 0.5) else {
        return Vec::new();
    };
    let mut siblings: Vec<_> =
        all().filter(|fetches| fetches.is_alike(typical_bytes as u64)).collect();
    siblings.sort_by(|a, b| a.median.total_cmp(&b.median));
    // The lower quartile, since many of them may be slow.
    let sibling = siblings[(siblings.len() - 1) / 4];
    let judge = |(row, own): &(&PartitionRow, Fetches)| {
        let of_peers = measured.baseline(leader, own.bytes, |theirs| theirs.median);
        let baseline = (sibling.median * sibling.scale_for(own.bytes))
            .max(of_peers.map_or(Millis::ZERO, |(_, time)| time));
        let fetch = Shift::new(Fetches::METRIC, own.median, baseline);
        let is_mostly_slow = SLOW_PARTITION.fault.is_reached(own.quantile(0.25), baseline);
        let outcome =
            if is_mostly_slow { shift(fetch, SLOW_PARTITION) } else { SLOW_PARTITION.clear(fetch) };
        result(
            row.id(),
            outcome
                .doubt_if(own.may_be_remote, Doubt::MayBeRemote)
                .doubt_if(leader_may_be_faulty, Doubt::SlowBroker),
        )
    };
    let has_enough =
        |own: &Fetches| own.times.count() >= MIN_ROUNDS as u64 && own.active >= MIN_DURATION;
    leader.partitions.iter().filter(|(_, own)| has_enough(own)).map(judge).collect()
}

/// What reading one partition costs, over all its replicas.
struct ReadCost<'a> {
    id: &'a TopicPartition,
    replicas: Vec<BrokerId>,
    rounds: usize,
    /// The lower quartile of the fastest replica's cached reads. Held against the others'
    /// `typical`, it leaves noise no room.
    best: Millis,
    typical: Millis,
    bytes: f64,
}

impl<'a> ReadCost<'a> {
    fn of(id: &'a TopicPartition, rounds: &[&Round]) -> Option<Self> {
        let reads = || rounds.iter().flat_map(|round| &round.replica_times).map(|set| set.cached);
        Some(Self {
            id,
            replicas: rounds.first()?.replica_times.iter().map(|set| set.broker).collect(),
            rounds: rounds.len(),
            best: quantile(rounds.iter().filter_map(|round| round.fastest_cached_read()), 0.25)?,
            typical: quantile(reads().map(|read| read.total), 0.5)?,
            bytes: quantile(reads().map(|read| read.bytes as f64), 0.5)?,
        })
    }

    /// Topics differ in too many ways to be compared. And with one replica, only what the same
    /// broker does with other partitions clears that broker.
    fn is_comparable_to(&self, other: &ReadCost) -> bool {
        other.id.topic == self.id.topic
            && other.id != self.id
            && (self.replicas.len() > 1 || other.replicas == self.replicas)
    }
}

/// Holds each partition's fastest replica against the other partitions of its topic.
pub fn diagnose(probes: &ProbeResults, accused: &BTreeSet<BrokerId>) -> Vec<CheckResult> {
    let mut by_partition = BTreeMap::<_, Vec<_>>::new();
    for round in probes.rounds.iter().filter(|round| !round.is_short) {
        if round.replica_times.iter().any(|set| !accused.contains(&set.broker)) {
            by_partition.entry(&round.id).or_default().push(round);
        }
    }
    let costs: Vec<_> =
        by_partition.iter().filter_map(|(id, rounds)| ReadCost::of(id, rounds)).collect();
    let judge = |own: &ReadCost| {
        let others = costs.iter().filter(|other| own.is_comparable_to(other));
        let baseline =
            quantile(others.map(|other| other.typical * (own.bytes / other.bytes).max(1.0)), 0.5)?;
        Some(result(
            own.id.clone(),
            shift(
                Shift::new("cached read on its fastest replica", own.best, baseline),
                SLOW_PARTITION,
            ),
        ))
    };
    costs.iter().filter(|own| own.rounds >= MIN_ROUNDS).filter_map(judge).collect()
}
