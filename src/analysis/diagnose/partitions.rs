//! A partition that is slow on every replica: the data, and no broker.

use std::collections::BTreeMap;

use crate::model::text::{self, figure};
use crate::model::{BrokerId, Cause, Finding, ProbeResults, Round, TopicPartition, quantile};

const RATIO: f64 = 3.0;
const FLOOR_MS: f64 = 10.0;
const ROUNDS: usize = 4;

struct Cost<'a> {
    id: &'a TopicPartition,
    rounds: Vec<&'a Round>,
    /// At its best, and as a rule. Holding one against the other leaves noise no room.
    ms: f64,
    usual_ms: f64,
    bytes: f64,
}

/// Topics differ in too many ways, so a partition is held only against others of its topic.
pub fn slow(probes: &ProbeResults, accused: &[BrokerId]) -> Vec<Finding> {
    let mut by_partition = BTreeMap::<_, Vec<_>>::new();
    let sound = |round: &&Round| {
        round.probe_sets.iter().any(|probe_set| !accused.contains(&probe_set.broker))
    };
    for round in probes.rounds.iter().filter(sound) {
        by_partition.entry(&round.id).or_default().push(round);
    }
    let costs = by_partition.into_iter().filter_map(|(id, rounds): (_, Vec<&Round>)| {
        let ms = quantile(rounds.iter().filter_map(|round| round.fastest_cached_read()), 0.25)?;
        let probe_sets = rounds.iter().flat_map(|round| &round.probe_sets);
        let usual_ms = quantile(probe_sets.clone().map(|probe_set| probe_set.cached.total), 0.5)?;
        let bytes = quantile(probe_sets.map(|probe_set| probe_set.cached.bytes as f64), 0.5)?;
        Some(Cost { id, rounds, ms, usual_ms, bytes })
    });
    let costs: Vec<_> = costs.collect();
    let finding = |cost: &Cost| {
        let replicas: Vec<_> =
            cost.rounds[0].probe_sets.iter().map(|probe_set| probe_set.broker).collect();
        // Only what the same brokers do with other partitions clears those brokers.
        let siblings = costs.iter().filter(|other| {
            other.id.topic == cost.id.topic
                && other.id != cost.id
                && other.rounds[0]
                    .probe_sets
                    .iter()
                    .all(|probe_set| replicas.len() > 1 || replicas.contains(&probe_set.broker))
        });
        let expected = quantile(
            siblings.map(|other| other.usual_ms * (cost.bytes / other.bytes).max(1.0)),
            0.5,
        )?;
        (cost.rounds.len() >= ROUNDS
            && cost.ms >= RATIO * expected
            && cost.ms - expected >= FLOOR_MS)
            .then_some(())?;
        let message = format!(
            "partition {} is {} times slower than the others on every replica, so no broker is to blame",
            cost.id,
            figure(cost.ms / expected)
        );
        Some(Finding {
            broker: None,
            topic: Some(cost.id.topic.clone()),
            partition: Some(cost.id.partition),
            ratio: Some(cost.ms / expected),
            evidence: vec![format!(
                "the quickest of {} takes {} ms against {} ms, over {} rounds",
                text::named("broker", &replicas),
                figure(cost.ms),
                figure(expected),
                cost.rounds.len()
            )],
            check: Some(
                "its batch sizes, its message format, and whether it lies in tiered storage".into(),
            ),
            ..Finding::broker(replicas[0], Cause::Partition, message)
        })
    };
    costs.iter().filter_map(finding).collect()
}
