//! Fetches the first record of each of some offset ranges, within a budget of bytes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use kafka_protocol::ResponseError;

use super::{Cluster, Lookup, acl_message, offsets};
use crate::kafka::protocol::batch::BatchError;
use crate::kafka::protocol::records::{FirstRecord, RecordCounter};
use crate::kafka::protocol::{Connection, ProtocolError, error_problem, fetch};
use crate::model::error::Result;
use crate::model::{Isolation, Problem, ProblemKind, TopicPartition, text};

/// The default for the bytes that one call reads from one broker, and the limit of one response.
pub const FIRST_RECORD_BUDGET: u32 = 32 << 20;

// The limits for one partition in a fetch. Only the first partition of a fetch gets a batch that is
// larger than the limit. Most batches fit the smaller limits; the rest are retried with the largest.
const SMALL_FETCH: u32 = 4 << 10;
const MEDIUM_FETCH: u32 = 80 << 10;
const LARGE_FETCH: u32 = 1100 << 10;

/// How long one read from tiered storage may take.
const REMOTE_WAIT: Duration = Duration::from_secs(1);

type PartitionRange = (TopicPartition, Range<i64>);

impl Cluster {
    /// The first record of each range, or why it could not be read. Earlier ranges come first in
    /// their broker's `budget` of bytes.
    pub fn first_records(
        &mut self,
        ranges: &[PartitionRange],
        isolation: Isolation,
        budget: u32,
    ) -> Result<Lookup<FirstRecord>> {
        let mut searches = BTreeMap::new();
        for range in ranges {
            if let Some(leader) = self.topology.leader(&range.0) {
                let new = || RefCell::new(Search::new(isolation, budget));
                searches.entry(leader).or_insert_with(new).get_mut().pending.push(range.clone());
            }
        }
        let mut found = Lookup::new();
        // A search is kept outside its request, so that a timeout loses nothing that it has found.
        for (search, ended) in self.request_each(searches, read_from_broker)? {
            found.extend(search.into_inner().finish(ended.err()));
        }
        Ok(found)
    }

    /// About how many bytes an offset takes on the wire, going by the first batch of each range.
    pub fn bytes_per_offset(&mut self, ranges: &[PartitionRange]) -> Result<Option<f64>> {
        let found = self.first_records(ranges, Isolation::ReadUncommitted, FIRST_RECORD_BUDGET)?;
        let sizes: Vec<_> =
            found.values().flatten().filter_map(|first| first.bytes_per_offset).collect();
        Ok((!sizes.is_empty()).then(|| sizes.iter().sum::<f64>() / sizes.len() as f64))
    }
}

/// Fetches with growing limits until each range has its first record, or the budget is spent.
async fn read_from_broker(
    connection: &mut Connection,
    search: &RefCell<Search>,
) -> Result<(), ProtocolError> {
    let ids: Vec<_> = search.borrow().pending.iter().map(|(id, _)| id.clone()).collect();
    let local_starts = offsets::local_starts(connection, &ids).await?;
    search.borrow_mut().local_starts = local_starts;
    for limit in [SMALL_FETCH].into_iter().chain([MEDIUM_FETCH; 3]).chain([LARGE_FETCH; 32]) {
        let ranges = search.borrow().next_local(limit);
        let has_moved = fetch_ranges(connection, search, ranges, limit, Duration::ZERO).await?;
        if limit == LARGE_FETCH && !has_moved {
            break;
        }
    }
    // These come last and one by one: each may be slow, and before Kafka 4.2 a fetch serves one.
    let remote = search.borrow().remote();
    for range in remote {
        fetch_ranges(connection, search, vec![range], SMALL_FETCH, REMOTE_WAIT).await?;
    }
    Ok(())
}

/// Returns whether any range was finished or moved on.
async fn fetch_ranges(
    connection: &mut Connection,
    search: &RefCell<Search>,
    mut ranges: Vec<PartitionRange>,
    limit: u32,
    max_wait: Duration,
) -> Result<bool, ProtocolError> {
    if ranges.is_empty() || !search.borrow().may_read(limit) {
        return Ok(false);
    }
    // So that each topic is named once.
    ranges.sort_by(|a, b| a.0.cmp(&b.0));
    let positions = ranges.iter().map(|(id, offsets)| fetch::Position {
        id,
        offset: offsets.start,
        leader_epoch: -1,
    });
    let options = fetch::Options {
        response_bytes: FIRST_RECORD_BUDGET,
        isolation: search.borrow().isolation,
        ..fetch::Options::new(limit, fetch::Replica::Leader, max_wait)
    };
    let (timing, response) = connection.fetch(positions, options).await?;
    search.borrow_mut().update(&response, timing.bytes)
}

/// The state of the search on one broker.
struct Search {
    isolation: Isolation,
    budget: u32,
    bytes_left: u64,
    is_throttled: bool,
    /// The offsets that are still to be searched, in the caller's order.
    pending: Vec<PartitionRange>,
    local_starts: BTreeMap<TopicPartition, i64>,
    /// Those of which something has arrived, but no record.
    moved: BTreeSet<TopicPartition>,
    found: Lookup<FirstRecord>,
    counter: RecordCounter,
}

impl Search {
    fn new(isolation: Isolation, budget: u32) -> Self {
        Self {
            isolation,
            budget,
            bytes_left: budget.into(),
            is_throttled: false,
            pending: Vec::new(),
            local_starts: BTreeMap::new(),
            moved: BTreeSet::new(),
            found: Lookup::new(),
            counter: RecordCounter::new(false),
        }
    }

    fn may_read(&self, bytes: u32) -> bool {
        !self.is_throttled && self.bytes_left >= bytes.into()
    }

    fn is_remote(&self, (id, offsets): &PartitionRange) -> bool {
        self.local_starts.get(id).is_some_and(|&local_start| offsets.start < local_start)
    }

    /// As many of the pending ranges on the broker's own disk as one fetch may bring.
    fn next_local(&self, limit: u32) -> Vec<PartitionRange> {
        let count = self.bytes_left.min(FIRST_RECORD_BUDGET.into()) / u64::from(limit);
        let local = self.pending.iter().filter(|range| !self.is_remote(range));
        local.take(count as usize).cloned().collect()
    }

    fn remote(&self) -> Vec<PartitionRange> {
        self.pending.iter().filter(|range| self.is_remote(range)).cloned().collect()
    }

    /// Finishes the ranges that `response` settles, and moves the others past any transaction
    /// markers and gaps. Returns whether it did either.
    fn update(&mut self, response: &fetch::Response, bytes: u64) -> Result<bool, ProtocolError> {
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
        self.is_throttled |= !response.throttle.is_zero();
        let parts: BTreeMap<_, _> =
            response.partitions.iter().map(|part| ((part.topic, part.partition), part)).collect();
        let mut has_moved = false;
        for (id, offsets) in &mut self.pending {
            let Some(part) = parts.get(&(id.topic.as_str(), id.partition)) else { continue };
            let first =
                match self.counter.first_record(part.records, &part.aborted, offsets.clone()) {
                    _ if part.error == ResponseError::TopicAuthorizationFailed.code() => {
                        Err(ProblemKind::Other.because(acl_message("Read", "topic", &id.topic)))
                    }
                    _ if part.error != 0 => Err(error_problem("its leader", part.error)),
                    Err(BatchError::Exhausted(exhausted)) => return Err(exhausted.into()),
                    Err(why) => Err(why.problem()),
                    Ok(first)
                        if first.timestamp_ms.is_none() && first.next_offset < offsets.end =>
                    {
                        if first.next_offset > offsets.start {
                            self.moved.insert(id.clone());
                            has_moved = true;
                        }
                        offsets.start = first.next_offset;
                        continue;
                    }
                    Ok(first) => Ok(first),
                };
            self.found.insert(id.clone(), first);
            has_moved = true;
        }
        self.pending.retain(|(id, _)| !self.found.contains_key(id));
        Ok(has_moved)
    }

    /// Gives each range that is still pending its reason. `failure` is what cut the search short.
    fn finish(mut self, failure: Option<Problem>) -> Lookup<FirstRecord> {
        for range in std::mem::take(&mut self.pending) {
            let problem = if self.is_throttled {
                ProblemKind::Other.because("a quota throttled the read")
            } else if !self.may_read(LARGE_FETCH) {
                let budget = text::size(self.budget.into());
                ProblemKind::Other
                    .because(format!("the {budget} that are read from a broker were spent"))
            } else if let Some(failure) = failure.clone().filter(|_| !self.is_remote(&range)) {
                failure
            } else if self.is_remote(&range) {
                ProblemKind::Other.because("it is in tiered storage, and did not arrive")
            } else if self.moved.contains(&range.0) {
                ProblemKind::Other.because("all that was read were markers and aborted records")
            } else {
                ProblemKind::BadResponse.because("its leader responded without records")
            };
            self.found.insert(range.0, Err(problem));
        }
        self.found
    }
}
