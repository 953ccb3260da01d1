//! Fetches the first record of each of some offset ranges, within a budget of bytes.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Cluster;
use crate::kafka::protocol::records::{FirstRecord, RecordCounter};
use crate::kafka::protocol::{Connection, ProtocolError, fetch};
use crate::model::error::Result;
use crate::model::{Isolation, TopicPartition};

/// The default for the bytes that one call reads from one broker, and the limit of one response.
pub const FIRST_RECORD_BUDGET: u32 = 32 << 20;

// The limits for one partition in a fetch. Only the first partition of a fetch gets a batch that is
// larger than the limit. Most batches fit the smaller limits; the rest are retried with the largest.
const SMALL_FETCH: u32 = 4 << 10;
const MEDIUM_FETCH: u32 = 80 << 10;
const LARGE_FETCH: u32 = 1100 << 10;

type PartitionRange = (TopicPartition, Range<i64>);

impl Cluster {
    /// The first record of each range. A range is left out if we may not read it, or if earlier
    /// ranges have used up its broker's `budget` of bytes.
    pub fn first_records(
        &mut self,
        ranges: &[PartitionRange],
        budget: u32,
    ) -> Result<BTreeMap<TopicPartition, FirstRecord>> {
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for range in ranges {
            if let Some(leader) = self.topology.leader(&range.0) {
                by_leader.entry(leader).or_default().push(range);
            }
        }
        let request = async |connection: &mut Connection, ranges: &Vec<&PartitionRange>| {
            read_from_broker(connection, ranges, budget).await
        };
        let results = self.request_each(by_leader, request)?;
        Ok(results.into_iter().flat_map(|(_, found)| found.unwrap_or_default()).collect())
    }

    /// About how many bytes an offset takes on the wire, going by the first batch of each range.
    pub fn bytes_per_offset(&mut self, ranges: &[PartitionRange]) -> Result<Option<f64>> {
        let sizes: Vec<_> = self
            .first_records(ranges, FIRST_RECORD_BUDGET)?
            .values()
            .filter_map(|first| first.bytes_per_offset)
            .collect();
        Ok((!sizes.is_empty()).then(|| sizes.iter().sum::<f64>() / sizes.len() as f64))
    }
}

/// Fetches with growing limits until each range has its first record, or the budget is spent.
async fn read_from_broker(
    connection: &mut Connection,
    ranges: &[&PartitionRange],
    budget: u32,
) -> Result<Vec<(TopicPartition, FirstRecord)>, ProtocolError> {
    let mut search = Search {
        pending: ranges.iter().map(|(id, offsets)| (id, offsets.clone())).collect(),
        found: Vec::new(),
        counter: RecordCounter::new(false),
    };
    let mut bytes_left = u64::from(budget);
    for limit in [SMALL_FETCH].into_iter().chain([MEDIUM_FETCH; 3]).chain([LARGE_FETCH; 32]) {
        let max_partitions = bytes_left.min(FIRST_RECORD_BUDGET.into()) / u64::from(limit);
        let positions = search.positions(max_partitions as usize);
        if positions.is_empty() {
            continue;
        }
        let options = fetch::Options {
            partition_bytes: limit,
            response_bytes: FIRST_RECORD_BUDGET,
            isolation: Isolation::ReadUncommitted,
            any_replica: false,
        };
        let (timing, response) = connection.fetch(positions, options).await?;
        // Stop at the first sign of a quota.
        bytes_left =
            if response.throttle_ms > 0 { 0 } else { bytes_left.saturating_sub(timing.bytes) };
        let pending_before = search.pending.len();
        search.update(&response);
        let nearly_empty = timing.bytes < u64::from(SMALL_FETCH);
        if limit == LARGE_FETCH && nearly_empty && search.pending.len() == pending_before {
            break;
        }
    }
    Ok(search.found)
}

/// The state of the search on one broker.
struct Search<'a> {
    /// The offsets that are still to be searched, in the caller's order.
    pending: Vec<(&'a TopicPartition, Range<i64>)>,
    found: Vec<(TopicPartition, FirstRecord)>,
    counter: RecordCounter,
}

impl<'a> Search<'a> {
    /// Where to fetch the first `count` pending ranges, sorted so that each topic is named once.
    fn positions(&self, count: usize) -> Vec<fetch::Position<'a>> {
        let mut positions: Vec<_> = self
            .pending
            .iter()
            .take(count)
            .map(|(id, offsets)| fetch::Position { id, offset: offsets.start, leader_epoch: -1 })
            .collect();
        positions.sort_by_key(|position| position.id);
        positions
    }

    /// Finishes the ranges that `response` settles, gives up those with an error, and moves the
    /// others past any transaction markers and gaps.
    fn update(&mut self, response: &fetch::Response) {
        let parts: BTreeMap<_, _> =
            response.partitions.iter().map(|part| ((part.topic, part.partition), part)).collect();
        self.pending.retain_mut(|(id, offsets)| {
            let Some(part) = parts.get(&(id.topic.as_str(), id.partition)) else { return true };
            let first = match self.counter.first_record(part.records, offsets.clone()) {
                Ok(first) if part.error == 0 => first,
                _ => return false,
            };
            if first.timestamp_ms.is_none() && first.next_offset < offsets.end {
                offsets.start = first.next_offset;
                return true;
            }
            self.found.push(((*id).clone(), first));
            false
        });
    }
}
