//! What a lane takes from the board, and what it brings back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::model::{BrokerId, TopicPartition};

/// One stretch of reading from one broker.
#[derive(Debug)]
pub struct Lease {
    pub broker: BrokerId,
    /// One partition, unless the run reads as a single consumer does.
    pub cursors: Vec<Cursor>,
    /// From when on the lane is handed back after the next record, if it is `wanted`.
    pub until: Instant,
    /// Whether others wait for it. That can change during a turn, as leaders move.
    pub wanted: Arc<AtomicBool>,
    /// When the run's time is up. A fetch under way is still waited for; a quota is not.
    pub deadline: Option<Instant>,
}

impl Lease {
    pub fn is_over(&self) -> bool {
        let wanted = || {
            self.wanted.load(Ordering::Relaxed) || self.cursors.iter().any(|c| c.error.is_some())
        };
        let due = Instant::now() >= self.until && wanted();
        due || self.is_out_of_time() || !self.cursors.iter().any(Cursor::is_open)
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
    /// The partition's place in the plan.
    pub index: usize,
    pub id: TopicPartition,
    /// With it, a broker that has lost the lead refuses the fetch.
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

    pub fn advance(&mut self, records: u64, next_offset: i64) {
        self.remaining -= records;
        self.position = next_offset;
    }
}

/// A quota that lets any answer through does so within its window, which is 11 s by default.
pub const LONGEST_THROTTLE: Duration = Duration::from_secs(300);

/// Why one partition cannot be read on.
#[derive(Debug, Clone, PartialEq)]
pub enum PartitionError {
    /// This broker does not serve it now; its leader may.
    Moved(String),
    /// The broker answers, but brings none of the records that it should have.
    NoRecords,
    /// A quota lets no answer through.
    QuotaTooSmall,
    OutOfRange,
    Failed(String),
}

/// Why nothing can be read from a broker.
#[derive(Debug, Clone, PartialEq)]
pub enum BrokerError {
    /// No answer within the timeout.
    Silent,
    /// The connection failed; another try or another leader may work.
    Disconnected(String),
    Refused(String),
    Interrupted,
}
