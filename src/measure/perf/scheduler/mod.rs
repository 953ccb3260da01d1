//! The state of a run: which partition waits for which broker's lanes, and with what quota.
//!
//! The board does no I/O and reads no clock. Lanes take turns from it and bring them back.

mod lease;
mod lookups;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub use lease::{BrokerError, Cursor, LONGEST_THROTTLE, Lease, PartitionError};
pub use lookups::Need;

use crate::measure::Range;
use crate::measure::perf::plan::{AtEnd, Budget, Limits};
use crate::measure::perf::shares::{Share, deal};
use crate::model::{BrokerId, PartitionOutcome, TopicPartition, text};

/// How long one partition keeps a lane that others wait for. Taking turns spreads each
/// partition's samples over the run, so that a bad minute is not blamed on one of them.
const SLICE: Duration = Duration::from_millis(500);
/// A partition's first turn is short, so that even a small one that seems slow is seen twice.
const FIRST_SLICE: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, PartialEq)]
enum State {
    /// At its end, or without quota.
    Parked,
    Queued,
    Reading,
    /// Waiting to learn its leader, for this reason.
    Lost(String),
    Ended(PartitionOutcome, String),
}

#[derive(Debug)]
struct Slot {
    id: TopicPartition,
    broker: Option<BrokerId>,
    leader_epoch: i32,
    /// `None` if the offsets could not be looked up.
    start: Option<i64>,
    position: i64,
    end: i64,
    /// The records that it may read in all, and those that it has read.
    granted: u64,
    read: u64,
    /// The quota that its cursor left with.
    lent: u64,
    /// `read` when it last started over.
    read_before_pass: u64,
    failing_since: Option<Instant>,
    /// Why its end offset could not be looked up the last time.
    unseen: Option<String>,
    state: State,
}

impl Slot {
    /// The most records that it could deliver in all. Markers and gaps make the truth smaller.
    fn capacity(&self, at_end: AtEnd) -> u64 {
        match self.state {
            State::Ended(..) => self.granted,
            _ if at_end == AtEnd::StartOver && self.position < self.end => u64::MAX,
            _ => self.read + (self.end - self.position).max(0) as u64,
        }
    }
}

#[derive(Debug)]
pub struct Scheduler {
    slots: Vec<Slot>,
    queues: BTreeMap<BrokerId, VecDeque<usize>>,
    wanted: BTreeMap<BrokerId, Arc<AtomicBool>>,
    /// When each broker last delivered.
    served_at: BTreeMap<BrokerId, Instant>,
    limits: Limits,
    /// The part of a total budget that no partition has room for yet.
    pool: u64,
    leases_out: usize,
    deadline: Option<Instant>,
    last_record: Instant,
}

impl Scheduler {
    pub fn new(ranges: &[Range], limits: Limits, now: Instant) -> Self {
        let (granted, pool) = match limits.budget {
            Budget::Unlimited => (u64::MAX, 0),
            Budget::PerPartition(records) => (records, 0),
            Budget::Total(records) => (0, records),
        };
        let slot = |range: &Range| {
            let (offsets, state) = match &range.offsets {
                Ok(offsets) => (offsets.clone(), State::Parked),
                Err(why) => (0..0, State::Ended(PartitionOutcome::Unavailable, why.clone())),
            };
            Slot {
                id: range.id.clone(),
                broker: range.leader,
                leader_epoch: range.leader_epoch,
                start: range.offsets.is_ok().then_some(offsets.start),
                position: offsets.start,
                end: offsets.end,
                granted,
                read: 0,
                lent: 0,
                read_before_pass: 0,
                failing_since: None,
                unseen: None,
                state,
            }
        };
        let mut scheduler = Self {
            slots: ranges.iter().map(slot).collect(),
            queues: BTreeMap::new(),
            wanted: BTreeMap::new(),
            served_at: BTreeMap::new(),
            limits,
            pool,
            leases_out: 0,
            deadline: limits.duration.map(|duration| now + duration),
            last_record: now,
        };
        scheduler.share_out();
        scheduler
    }

    /// Deals the pool, and queues every partition that then has something to read.
    fn share_out(&mut self) {
        if self.pool > 0 {
            let share =
                |s: &Slot| Share { granted: s.granted, capacity: s.capacity(self.limits.at_end) };
            let mut shares: Vec<_> = self.slots.iter().map(share).collect();
            self.pool = deal(&mut shares, self.pool);
            self.slots
                .iter_mut()
                .zip(shares)
                .for_each(|(slot, share)| slot.granted = share.granted);
        }
        (0..self.slots.len()).for_each(|index| self.queue_if_ready(index));
    }

    fn queue_if_ready(&mut self, index: usize) {
        let slot = &mut self.slots[index];
        if slot.state == State::Parked && slot.position < slot.end && slot.read < slot.granted {
            slot.state = match slot.broker {
                Some(broker) => {
                    self.queues.entry(broker).or_default().push_back(index);
                    self.wanted.entry(broker).or_default().store(true, Ordering::Relaxed);
                    State::Queued
                }
                None => State::Lost("it has no leader".into()),
            };
        }
    }

    /// The brokers that have work waiting, with the number of partitions in line.
    pub fn waiting(&self) -> impl Iterator<Item = (BrokerId, usize)> {
        self.queues.iter().filter(|(_, q)| !q.is_empty()).map(|(&broker, q)| (broker, q.len()))
    }

    pub fn is_reading(&self, broker: BrokerId) -> bool {
        self.slots.iter().any(|slot| {
            slot.broker == Some(broker) && matches!(slot.state, State::Reading | State::Lost(_))
        })
    }

    /// The next turn on `broker`: one partition, or all that wait if `together`.
    pub fn take(&mut self, broker: BrokerId, together: bool, now: Instant) -> Option<Lease> {
        if self.deadline.is_some_and(|deadline| now >= deadline) {
            return None;
        }
        let queue = self.queues.get_mut(&broker).filter(|queue| !queue.is_empty())?;
        let in_line = queue.len();
        let cursor = |index: usize| {
            let slot = &mut self.slots[index];
            slot.state = State::Reading;
            slot.lent = slot.granted - slot.read;
            let (id, position, end) = (slot.id.clone(), slot.position, slot.end);
            Cursor {
                index,
                id,
                leader_epoch: slot.leader_epoch,
                position,
                end,
                remaining: slot.lent,
                error: None,
            }
        };
        let cursors: Vec<_> =
            queue.drain(..if together { in_line } else { 1 }).map(cursor).collect();
        // In a timed run, every partition gets at least four turns if the fetches allow.
        let fair = self.limits.duration.map_or(SLICE, |time| SLICE.min(time / 4 / in_line as u32));
        let fair =
            if self.slots[cursors[0].index].read == 0 { fair.min(FIRST_SLICE) } else { fair };
        let wanted = self.wanted[&broker].clone();
        wanted.store(self.limits.yields || !queue.is_empty(), Ordering::Relaxed);
        self.leases_out += 1;
        Some(Lease { broker, cursors, until: now + fair, wanted, deadline: self.deadline })
    }

    pub fn give_back(&mut self, lease: Lease, broker_error: Option<BrokerError>, now: Instant) {
        self.leases_out -= 1;
        let waited = text::duration(self.limits.timeout);
        let broker = lease.broker;
        let broker_state = broker_error.and_then(|broker_error| match broker_error {
            BrokerError::Silent => Some(State::Ended(
                PartitionOutcome::Stalled,
                format!("broker {broker} was silent for {waited}"),
            )),
            BrokerError::Disconnected(why) => Some(State::Lost(why)),
            BrokerError::Refused(why) => Some(State::Ended(PartitionOutcome::Failed, why)),
            BrokerError::Interrupted => None,
        });
        for cursor in lease.cursors {
            self.settle(&cursor, now);
            let state = match cursor.error {
                Some(PartitionError::Moved(why)) => State::Lost(why),
                Some(PartitionError::Failed(why)) => State::Ended(PartitionOutcome::Failed, why),
                Some(PartitionError::NoRecords) => {
                    // Its time is up; one look at the topology tells whether the topic is gone.
                    self.slots[cursor.index].failing_since = now.checked_sub(self.limits.timeout);
                    State::Lost(format!(
                        "broker {broker} answered for {waited} without the records that it holds"
                    ))
                }
                Some(PartitionError::QuotaTooSmall) => State::Ended(
                    PartitionOutcome::Failed,
                    "a quota is too small to let even one batch through".into(),
                ),
                Some(PartitionError::OutOfRange) => State::Ended(
                    PartitionOutcome::OutOfRange,
                    "the next offset left the log, through retention or truncation".into(),
                ),
                None if cursor.is_open() => broker_state.clone().unwrap_or(State::Parked),
                None => State::Parked,
            };
            self.enter(cursor.index, state, now);
        }
        if let Some(state) = broker_state {
            // The partitions in line would meet the same broker; none waits for it again.
            for index in self.queues.remove(&broker).unwrap_or_default() {
                // Its earlier failure says nothing if the broker has served others since.
                self.slots[index]
                    .failing_since
                    .take_if(|since| self.served_at.get(&broker) > Some(since));
                self.enter(index, state.clone(), now);
            }
        }
        if self.pool > 0 && self.queues.get(&broker).is_none_or(VecDeque::is_empty) {
            self.share_out();
        }
    }

    /// Books what a cursor read.
    fn settle(&mut self, cursor: &Cursor, now: Instant) {
        let slot = &mut self.slots[cursor.index];
        if cursor.position > slot.position {
            slot.failing_since = None;
            self.last_record = now;
            self.served_at.extend(slot.broker.map(|broker| (broker, now)));
        }
        slot.read += slot.lent - cursor.remaining;
        slot.position = cursor.position;
        // A pass without a record would be followed by as many more.
        let passed = slot.position >= slot.end && slot.read > slot.read_before_pass;
        if self.limits.at_end == AtEnd::StartOver && passed {
            slot.read_before_pass = slot.read;
            slot.position = slot.start.expect("a slot that was read has a start");
        }
        if let Budget::Total(_) = self.limits.budget {
            let surplus = slot.granted.saturating_sub(slot.capacity(self.limits.at_end));
            slot.granted -= surplus;
            self.pool += surplus;
        }
    }

    fn enter(&mut self, index: usize, state: State, now: Instant) {
        let slot = &mut self.slots[index];
        if let State::Lost(_) = state {
            slot.failing_since.get_or_insert(now);
        }
        slot.state = state;
        self.queue_if_ready(index);
    }
}
