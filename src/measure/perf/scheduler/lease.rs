//! What the scheduler hands to a lane, and the errors that the lane can return it with.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::kafka::protocol::records::CountRange;
use crate::model::{BrokerId, Problem, TopicPartition};
use crate::system::clock::Instant;
use crate::system::limits::Exhausted;

/// One lane's exclusive right to read some partitions from one broker for a while.
#[derive(Debug)]
pub struct Lease {
    pub broker: BrokerId,
    /// One partition, unless the run reads as a single consumer does.
    pub cursors: Vec<Cursor>,
    /// Whether its offsets are only in tiered storage.
    pub is_remote: bool,
    /// The end of its time slice. After it, the lease ends at the next record if it is `contended`.
    pub until: Instant,
    /// Whether other partitions wait for the lane. That can change during a lease, as leaders move.
    pub contended: Arc<AtomicBool>,
    /// When the run's time is up. A fetch in flight is still waited for; a throttle is not.
    pub deadline: Option<Instant>,
}

impl Lease {
    pub fn is_over(&self) -> bool {
        let contended = || {
            self.contended.load(Ordering::Relaxed) || self.cursors.iter().any(|c| c.error.is_some())
        };
        let due = Instant::now() >= self.until && contended();
        due || self.is_out_of_time() || !self.cursors.iter().any(Cursor::is_open)
    }

    /// Whether to hand it back, after so many responses in a row without records. The scheduler
    /// tries again until the timeout, and the broker's other partitions get their turn meanwhile.
    pub fn is_fruitless(&self, empty_responses: u32) -> bool {
        const MIN_EMPTY_RESPONSES: u32 = 3;
        empty_responses >= MIN_EMPTY_RESPONSES && Instant::now() >= self.until
    }

    pub fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|at| Instant::now() >= at)
    }

    pub fn fail_open_cursors(&mut self, error: &PartitionError) {
        for cursor in self.cursors.iter_mut().filter(|cursor| cursor.is_open()) {
            cursor.error = Some(error.clone());
        }
    }
}

/// A position in a partition. Everything before `end` is known to have been written, so a
/// reader never needs a long poll.
#[derive(Debug, Clone)]
pub struct Cursor {
    /// The partition's index in the plan.
    pub index: usize,
    /// Its place in the scheduler, which may hold several pieces of one partition.
    pub slot: usize,
    /// Whether other lanes read other pieces of the partition.
    pub is_piece: bool,
    pub id: TopicPartition,
    /// Sent with each fetch, so that a broker that is no longer the leader refuses it.
    pub leader_epoch: i32,
    pub position: i64,
    pub end: i64,
    /// The records that may still be read.
    pub remaining: u64,
    pub error: Option<PartitionError>,
}

impl Cursor {
    pub fn is_open(&self) -> bool {
        self.error.is_none() && self.position < self.end && self.remaining > 0
    }

    pub fn wanted(&self) -> CountRange {
        CountRange { from: self.position, end: self.end, max_records: self.remaining }
    }

    pub fn advance(&mut self, records: u64, next_offset: i64) {
        self.remaining -= records;
        self.position = next_offset;
    }
}

/// How long to be throttled without a record before giving up. A quota that lets any response
/// through does so within its window, which is 11 s by default.
pub const MAX_THROTTLE: Duration = Duration::from_secs(300);

/// Why the reading of one partition cannot continue.
#[derive(Debug, Clone, PartialEq)]
pub enum PartitionError {
    /// It may pass, or the partition may have another leader by now.
    Retriable(Problem),
    /// librdkafka gets it from this other broker.
    ServedBy(BrokerId),
    /// Since this moment the broker has responded, but with none of the records that it holds.
    NoRecords(Instant),
    /// A quota lets no records through.
    QuotaTooSmall,
    OutOfRange,
    Failed(Problem),
}

/// Why nothing can be read from a broker.
#[derive(Debug, Clone, PartialEq)]
pub enum BrokerError {
    /// No response within the timeout.
    Timeout,
    /// The connection failed; another try or another leader may work.
    Disconnected(Problem),
    Refused(Problem),
    /// This host's own trouble, which ends the run.
    Exhausted(Exhausted),
    Interrupted,
}
