//! Looks at the first records from some offsets on, within a small budget of bytes.

use std::collections::BTreeMap;

use super::Cluster;
use crate::kafka::protocol::records::{Counter, FirstRecord};
use crate::kafka::protocol::{Connection, fetch};
use crate::model::error::Result;
use crate::model::{Isolation, TopicPartition};

/// The most that one look usually reads from one broker.
pub const FIRST_RECORD_BUDGET: u32 = 32 << 20;
/// Of all partitions in a fetch, only the first gets a batch that is larger than the limit. So
/// most batches are found with small limits, and the rest with a larger one.
const LIMITS: [u32; 3] = [4 << 10, 80 << 10, 1100 << 10];

impl Cluster {
    /// What stands at the start of each range. A range is left out if we may not read it, or if
    /// the budget has gone to those before it.
    pub fn first_records(
        &mut self,
        ranges: &[(TopicPartition, std::ops::Range<i64>)],
        budget: u32,
    ) -> Result<BTreeMap<TopicPartition, FirstRecord>> {
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for range in ranges {
            self.topology
                .leader(&range.0)
                .into_iter()
                .for_each(|leader| by_leader.entry(leader).or_default().push(range));
        }
        let peek =
            async |connection: &mut Connection,
                   ranges: &Vec<&(TopicPartition, std::ops::Range<i64>)>| {
                let mut open: Vec<_> =
                    ranges.iter().map(|(id, offsets)| (id, offsets.clone())).collect();
                let (mut first_records, mut counter, mut left) =
                    (Vec::new(), Counter::new(false), u64::from(budget));
                for limit in
                    [LIMITS[0], LIMITS[1], LIMITS[1], LIMITS[1]].into_iter().chain([LIMITS[2]; 32])
                {
                    let mut asked: Vec<_> = open
                        .iter()
                        .take((left.min(FIRST_RECORD_BUDGET.into()) / u64::from(limit)) as usize)
                        .collect();
                    if asked.is_empty() {
                        continue;
                    }
                    asked.sort_by_key(|(id, _)| *id);
                    let from = asked.iter().map(|(id, offsets)| fetch::Position {
                        id,
                        offset: offsets.start,
                        leader_epoch: -1,
                    });
                    let (isolation, response_bytes) =
                        (Isolation::ReadUncommitted, FIRST_RECORD_BUDGET);
                    let options = fetch::Options {
                        partition_bytes: limit,
                        response_bytes,
                        isolation,
                        any_replica: false,
                    };
                    let (timing, answer) = connection.fetch(from, options).await?;
                    left =
                        if answer.throttle_ms > 0 { 0 } else { left.saturating_sub(timing.bytes) };
                    let parts: BTreeMap<_, _> = answer
                        .partitions
                        .iter()
                        .map(|part| ((part.topic, part.partition), part))
                        .collect();
                    let before = open.len();
                    open.retain_mut(|(id, offsets)| {
                        let Some(part) = parts.get(&(id.topic.as_str(), id.partition)) else {
                            return true;
                        };
                        match counter.head(part.records, offsets.clone()) {
                            Ok(head)
                                if part.error == 0
                                    && head.timestamp_ms.is_none()
                                    && head.next_offset < offsets.end =>
                            {
                                offsets.start = head.next_offset;
                                return true;
                            }
                            Ok(head) if part.error == 0 => {
                                first_records.push(((*id).clone(), head))
                            }
                            _ => {}
                        }
                        false
                    });
                    if limit == LIMITS[2]
                        && timing.bytes < u64::from(LIMITS[0])
                        && before == open.len()
                    {
                        break;
                    }
                }
                Ok(first_records)
            };
        Ok(self
            .ask_each(by_leader, peek)?
            .into_iter()
            .flat_map(|(_, first_records)| first_records.unwrap_or_default())
            .collect())
    }

    /// About how many bytes an offset takes on the wire, by the first batches of these ranges.
    pub fn bytes_per_offset(
        &mut self,
        ranges: &[(TopicPartition, std::ops::Range<i64>)],
    ) -> Result<Option<f64>> {
        let sizes: Vec<_> = self
            .first_records(ranges, FIRST_RECORD_BUDGET)?
            .values()
            .filter_map(|head| head.bytes_per_offset)
            .collect();
        Ok((!sizes.is_empty()).then(|| sizes.iter().sum::<f64>() / sizes.len() as f64))
    }
}
