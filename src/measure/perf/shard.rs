//! One host's part of a run that several hosts share.

use crate::measure::perf::plan::Plan;
use crate::measure::perf::shares::{Share, allocate};
use crate::model::error::{Result, usage};
use crate::model::{FetchOptions, Shard, Topology};

impl Plan {
    /// Keeps this shard's partitions, and its part of `--messages`.
    ///
    /// Partitions are assigned round-robin, sorted by broker, so that every host reads from every
    /// broker. The sort uses the preferred leader, on which hosts agree even if they fetch metadata
    /// at different moments.
    pub fn keep_shard(
        &mut self,
        shard: Shard,
        options: &mut FetchOptions,
        topology: &Topology,
    ) -> Result<()> {
        let all = self.ranges.len();
        let of = shard.of as usize;
        if all < of {
            return Err(usage!(
                "{of} shards need at least as many partitions, and {all} are chosen"
            ));
        }
        let mut order: Vec<usize> = (0..all).collect();
        order.sort_by_key(|&i| {
            let id = &self.ranges[i].id;
            (topology.partition(id).and_then(|partition| partition.replicas.first()), id)
        });
        let mut ours = vec![false; all];
        for i in order.into_iter().skip(shard.index as usize).step_by(of) {
            ours[i] = true;
        }
        if let Some(total) = &mut options.messages {
            let capacity = |range: &crate::measure::Range| {
                range.offsets.as_ref().map_or(0, |o| (o.end - o.start) as u64)
            };
            let mut shares: Vec<_> =
                self.ranges.iter().map(|r| Share { granted: 0, capacity: capacity(r) }).collect();
            let left = allocate(&mut shares, *total);
            let granted =
                shares.iter().zip(&ours).filter(|(_, ours)| **ours).map(|(share, _)| share.granted);
            *total = granted.sum::<u64>() + (left + u64::from(shard.index)) / of as u64;
        }
        let mut ours = ours.into_iter();
        self.ranges.retain(|_| ours.next() == Some(true));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::Range;
    use crate::model::TopicPartition;

    #[test]
    fn shards_share_out_partitions_brokers_and_records() {
        let topology = Topology::example(3, 9, 1);
        let range = |p| {
            let id = TopicPartition::new("t", p);
            Range {
                leader: topology.leader(&id),
                id,
                leader_epoch: 0,
                local_start: None,
                offsets: Ok(0..10 * i64::from(p)),
            }
        };
        for total in [100, 1001] {
            let mut partitions = Vec::new();
            let mut records = 0;
            for index in 0..3 {
                let mut plan = Plan {
                    ranges: (0..9).map(range).collect(),
                    fixed_ends: false,
                    from_latest: false,
                };
                let mut options = FetchOptions { messages: Some(total), ..FetchOptions::default() };
                plan.keep_shard(Shard { index, of: 3 }, &mut options, &topology).unwrap();
                assert_eq!(
                    plan.ranges.iter().map(|r| r.leader.unwrap().0).collect::<Vec<_>>(),
                    [1, 2, 3]
                );
                partitions.extend(plan.ranges.iter().map(|range| range.id.partition));
                records += options.messages.unwrap();
            }
            assert_eq!((partitions, records), (Vec::from_iter(0..9), total));
        }
    }
}
