//! Decides which partition each lane reads next, for how long, and for how many records.
//!
//! The scheduler does no I/O and reads no clock. Lanes acquire leases from it and release them.

mod lease;
mod lookups;
mod pieces;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use lease::{BrokerError, Cursor, Lease, MAX_THROTTLE, PartitionError};
pub use lookups::PendingLookups;

use crate::measure::Range;
use crate::measure::perf::plan::{AtEnd, Budget, Limits};
use crate::measure::perf::shares::{Share, allocate};
use crate::model::{BrokerId, PartitionOutcome, Problem, ProblemKind, TopicPartition, text};
use crate::system::clock::Instant;

/// How long one partition keeps a lane that others wait for. Rotating spreads each partition's
/// samples over the run, so that a bad minute is not blamed on one of them.
const TIME_SLICE: Duration = Duration::from_millis(500);
/// A partition's first lease is short, so that even a small one that seems slow is sampled twice.
const FIRST_TIME_SLICE: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, PartialEq)]
enum Status {
    /// At the end of its range, or it has read all the records that it was granted.
    Idle,
    Queued,
    Reading,
    /// Waiting to learn its leader, for this reason.
    NeedsLeader(Problem),
    Ended(PartitionOutcome, Problem),
}

/// A partition, or one piece of its range.
#[derive(Debug, Clone)]
struct PartitionState {
    /// The partition's index in the plan.
    index: usize,
    is_piece: bool,
    /// How many pieces of the partition follow this one. Only the last has the partition's end.
    pieces_after: usize,
    id: TopicPartition,
    broker: Option<BrokerId>,
    leader_epoch: i32,
    /// `None` if the offsets could not be looked up.
    start: Option<i64>,
    position: i64,
    end: i64,
    /// The offsets before this are only in tiered storage.
    local_start: i64,
    /// The records that it may read in all.
    granted: u64,
    /// The records that it has read.
    read: u64,
    /// Its cursor's `remaining` at the start of the current lease.
    leased: u64,
    /// `read` when it last started over.
    read_before_pass: u64,
    delivered_at: Option<Instant>,
    failing_since: Option<Instant>,
    /// Why its end offset could not be looked up the last time.
    lookup_error: Option<Problem>,
    /// How often in a row its broker responded wrongly, and how it did so last.
    bad_responses: Option<(u32, Problem)>,
    status: Status,
}

impl PartitionState {
    fn is_remote(&self) -> bool {
        self.position < self.local_start
    }

    /// No broker is blamed for the responses of another.
    fn move_to(&mut self, broker: BrokerId) {
        if self.broker.replace(broker) != Some(broker) {
            self.bad_responses = None;
        }
    }

    /// Its status after `error` in a lease on `broker`.
    fn after(&mut self, error: PartitionError, broker: BrokerId, was_remote: bool) -> Status {
        let other = |outcome, why: &str| Status::Ended(outcome, ProblemKind::Other.because(why));
        let blamed = |problem: Problem| match was_remote && problem.kind.is_broker_error() {
            true => ProblemKind::Other.because(format!("it is in tiered storage, and {problem}")),
            false => problem,
        };
        let problem = match error {
            PartitionError::ServedBy(other) => {
                self.move_to(other);
                return Status::Idle;
            }
            PartitionError::Failed(why) => {
                return Status::Ended(PartitionOutcome::Failed, blamed(why));
            }
            PartitionError::QuotaTooSmall => {
                return other(
                    PartitionOutcome::Failed,
                    "a quota is too small to let even one batch through",
                );
            }
            PartitionError::OutOfRange => {
                return other(
                    PartitionOutcome::OutOfRange,
                    "the next offset left the log, through retention or truncation",
                );
            }
            PartitionError::Retriable(why) => why,
            PartitionError::NoRecords(since) => {
                self.failing_since.get_or_insert(since);
                ProblemKind::BadResponse
                    .because(format!("broker {broker} sends none of the records that it holds"))
            }
        };
        let earlier = self.bad_responses.take().map_or(0, |(count, _)| count);
        self.bad_responses =
            problem.kind.is_broker_error().then(|| (earlier + 1, blamed(problem.clone())));
        Status::NeedsLeader(blamed(problem))
    }

    /// The most records that it could deliver in all. Markers and gaps make the real number
    /// smaller.
    fn capacity(&self, at_end: AtEnd) -> u64 {
        match self.status {
            Status::Ended(..) => self.granted,
            _ if at_end == AtEnd::StartOver && self.position < self.end => u64::MAX,
            _ => self.read + (self.end - self.position).max(0) as u64,
        }
    }
}

#[derive(Debug)]
pub struct Scheduler {
    partitions: Vec<PartitionState>,
    queues: BTreeMap<BrokerId, VecDeque<usize>>,
    /// Each broker's [`Lease::contended`].
    contended: BTreeMap<BrokerId, Arc<AtomicBool>>,
    /// When each broker last delivered.
    served_at: BTreeMap<BrokerId, Instant>,
    limits: Limits,
    /// The part of a total budget that no partition has room for yet.
    unallocated: u64,
    leases_out: usize,
    deadline: Option<Instant>,
    last_record: Instant,
}

impl Scheduler {
    pub fn new(ranges: &[Range], limits: Limits, now: Instant) -> Self {
        let (granted, unallocated) = match limits.budget {
            Budget::Unlimited => (u64::MAX, 0),
            Budget::PerPartition(records) => (records, 0),
            Budget::Total(records) => (0, records),
        };
        let partition = |(index, range): (usize, &Range)| {
            let (offsets, status) = match &range.offsets {
                Ok(offsets) => (offsets.clone(), Status::Idle),
                Err(why) => (0..0, Status::Ended(PartitionOutcome::Unavailable, why.clone())),
            };
            PartitionState {
                index,
                is_piece: false,
                pieces_after: 0,
                id: range.id.clone(),
                broker: range.leader,
                leader_epoch: range.leader_epoch,
                start: range.offsets.is_ok().then_some(offsets.start),
                position: offsets.start,
                end: offsets.end,
                local_start: range.local_start.unwrap_or(0),
                granted,
                read: 0,
                leased: 0,
                read_before_pass: 0,
                delivered_at: None,
                failing_since: None,
                lookup_error: None,
                bad_responses: None,
                status,
            }
        };
        let mut scheduler = Self {
            partitions: ranges.iter().enumerate().map(partition).collect(),
            queues: BTreeMap::new(),
            contended: BTreeMap::new(),
            served_at: BTreeMap::new(),
            limits,
            unallocated,
            leases_out: 0,
            deadline: limits.duration.map(|duration| now + duration),
            last_record: now,
        };
        if limits.lanes_to_fill > 1 {
            scheduler.grant();
            scheduler.split_ranges();
        }
        scheduler.distribute();
        scheduler
    }

    /// Grants the unallocated records, and queues every partition that then has something to read.
    fn distribute(&mut self) {
        self.grant();
        for index in 0..self.partitions.len() {
            self.queue_if_ready(index);
        }
    }

    fn grant(&mut self) {
        if self.unallocated > 0 {
            let share = |s: &PartitionState| Share {
                granted: s.granted,
                capacity: s.capacity(self.limits.at_end),
            };
            let mut shares: Vec<_> = self.partitions.iter().map(share).collect();
            self.unallocated = allocate(&mut shares, self.unallocated);
            for (partition, share) in self.partitions.iter_mut().zip(shares) {
                partition.granted = share.granted;
            }
        }
    }

    fn queue_if_ready(&mut self, index: usize) {
        let partition = &mut self.partitions[index];
        if partition.status == Status::Idle
            && partition.position < partition.end
            && partition.read < partition.granted
        {
            partition.status = match partition.broker {
                Some(broker) => {
                    self.queues.entry(broker).or_default().push_back(index);
                    self.contended.entry(broker).or_default().store(true, Ordering::Relaxed);
                    Status::Queued
                }
                None => Status::NeedsLeader(ProblemKind::Other.because("it has no leader")),
            };
        }
    }

    /// The brokers that have work waiting, each with its number of queued partitions.
    pub fn waiting(&self) -> impl Iterator<Item = (BrokerId, usize)> {
        self.queues.iter().filter(|(_, q)| !q.is_empty()).map(|(&broker, q)| (broker, q.len()))
    }

    pub fn is_reading(&self, broker: BrokerId) -> bool {
        self.partitions.iter().any(|partition| {
            partition.broker == Some(broker)
                && matches!(partition.status, Status::Reading | Status::NeedsLeader(_))
        })
    }

    /// The next lease on `broker`: one partition, or all that are queued if `single_consumer`.
    pub fn acquire(
        &mut self,
        broker: BrokerId,
        single_consumer: bool,
        now: Instant,
    ) -> Option<Lease> {
        if self.deadline.is_some_and(|deadline| now >= deadline) {
            return None;
        }
        let queue = self.queues.get_mut(&broker).filter(|queue| !queue.is_empty())?;
        let queued = queue.len();
        // Before Kafka 4.2, a fetch serves only one partition from tiered storage.
        let is_remote = self.partitions[queue[0]].is_remote();
        let local = queue.iter().take_while(|&&index| !self.partitions[index].is_remote());
        let count = if single_consumer { local.count().max(1) } else { 1 };
        let cursor = |index: usize| {
            let partition = &mut self.partitions[index];
            partition.status = Status::Reading;
            partition.leased = partition.granted - partition.read;

            Cursor {
                index: partition.index,
                slot: index,
                is_piece: partition.is_piece,
                id: partition.id.clone(),
                leader_epoch: partition.leader_epoch,
                position: partition.position,
                end: if is_remote {
                    partition.end.min(partition.local_start)
                } else {
                    partition.end
                },
                remaining: partition.leased,
                error: None,
            }
        };
        let cursors: Vec<_> = queue.drain(..count).map(cursor).collect();
        // In a timed run, every partition gets at least four leases if the fetches are fast enough.
        let slice = self
            .limits
            .duration
            .map_or(TIME_SLICE, |time| TIME_SLICE.min(time / 4 / queued as u32));
        let slice = if self.partitions[cursors[0].slot].read == 0 {
            slice.min(FIRST_TIME_SLICE)
        } else {
            slice
        };
        let contended = self.contended[&broker].clone();
        contended.store(self.limits.preemptible || !queue.is_empty(), Ordering::Relaxed);
        self.leases_out += 1;
        Some(Lease {
            broker,
            cursors,
            is_remote,
            until: now + slice,
            contended,
            deadline: self.deadline,
        })
    }

    /// Has every lease end after its time slice.
    pub fn recall_leases(&self) {
        self.contended.values().for_each(|contended| contended.store(true, Ordering::Relaxed));
    }

    pub fn release(&mut self, lease: Lease, broker_error: Option<BrokerError>, now: Instant) {
        self.leases_out -= 1;
        let broker = lease.broker;
        let is_remote_timeout = lease.is_remote && broker_error == Some(BrokerError::Timeout);
        let broker_status = broker_error.and_then(|broker_error| match broker_error {
            BrokerError::Timeout => {
                let why = format!(
                    "broker {broker} was silent for {}",
                    text::duration(self.limits.timeout)
                );
                let problem = match lease.is_remote {
                    true => {
                        ProblemKind::Other.because(format!("{why} over a read from tiered storage"))
                    }
                    false => ProblemKind::NoResponse.because(why),
                };
                Some(Status::Ended(PartitionOutcome::Stalled, problem))
            }
            BrokerError::Disconnected(why) => Some(Status::NeedsLeader(why)),
            BrokerError::Refused(why) => Some(Status::Ended(PartitionOutcome::Failed, why)),
            BrokerError::Exhausted(_) | BrokerError::Interrupted => None,
        });
        for mut cursor in lease.cursors {
            self.record_progress(&cursor, now);
            let is_open = cursor.is_open();
            let status = match cursor.error.take() {
                Some(error) => self.partitions[cursor.slot].after(error, broker, lease.is_remote),
                None if is_open => broker_status.clone().unwrap_or(Status::Idle),
                None => Status::Idle,
            };
            self.set_status(cursor.slot, status, now);
        }
        if let Some(status) = broker_status {
            // The queued partitions would fail on the same broker, so they do not wait for it
            // again. Slow tiered storage says nothing about those on its own disks.
            for index in self.queues.remove(&broker).unwrap_or_default() {
                if is_remote_timeout && !self.partitions[index].is_remote() {
                    self.queues.entry(broker).or_default().push_back(index);
                    continue;
                }
                // Its earlier failure says nothing if the broker has served others since.
                self.partitions[index]
                    .failing_since
                    .take_if(|since| self.served_at.get(&broker) > Some(since));
                self.set_status(index, status.clone(), now);
            }
        }
        if self.unallocated > 0 && self.queues.get(&broker).is_none_or(VecDeque::is_empty) {
            self.distribute();
        }
    }

    /// Adds what a cursor read to its partition.
    fn record_progress(&mut self, cursor: &Cursor, now: Instant) {
        let partition = &mut self.partitions[cursor.slot];
        if cursor.position > partition.position {
            partition.failing_since = None;
            partition.bad_responses = None;
            partition.delivered_at = Some(now);
            self.last_record = now;
            if let Some(broker) = partition.broker {
                self.served_at.insert(broker, now);
            }
        }
        partition.read += partition.leased - cursor.remaining;
        partition.position = cursor.position;
        // Start over only if this pass read a record. Looping over a range without records would
        // spin for ever.
        let passed =
            partition.position >= partition.end && partition.read > partition.read_before_pass;
        if self.limits.at_end == AtEnd::StartOver && passed {
            partition.read_before_pass = partition.read;
            partition.position = partition.start.expect("a partition that was read has a start");
        }
        let surplus = partition.granted.saturating_sub(partition.capacity(self.limits.at_end));
        match self.limits.budget {
            Budget::Total(_) => {
                partition.granted -= surplus;
                self.unallocated += surplus;
            }
            Budget::PerPartition(_) if partition.is_piece && surplus > 0 => {
                self.pass_on(cursor.slot, surplus)
            }
            _ => {}
        }
    }

    fn set_status(&mut self, index: usize, status: Status, now: Instant) {
        let partition = &mut self.partitions[index];
        if let Status::NeedsLeader(_) = status {
            partition.failing_since.get_or_insert(now);
        }
        partition.status = status;
        self.queue_if_ready(index);
    }
}
