//! Which range of which partition is read from which broker, and for how long. No I/O.

use std::time::Duration;

use crate::measure::Range;
use crate::model::{FetchOptions, Seconds};

/// A selection resolved to offsets.
#[derive(Debug, Clone)]
pub struct Plan {
    pub ranges: Vec<Range>,
    /// The user chose the ends, so no record after them is wanted.
    pub fixed_ends: bool,
    pub from_latest: bool,
}

impl Plan {
    pub fn limits(&self, options: &FetchOptions) -> Limits {
        let budget = match (options.messages, options.messages_per_partition) {
            (Some(records), _) => Budget::Total(records),
            (None, Some(records)) => Budget::PerPartition(records),
            (None, None) => Budget::Unlimited,
        };
        let waits = budget != Budget::Unlimited || (self.from_latest && options.is_limited());
        let at_end = match options.start_over {
            true => AtEnd::StartOver,
            false if waits && !self.fixed_ends => AtEnd::Follow,
            false => AtEnd::Finish,
        };
        let duration = options.duration_s.map(Seconds::duration);
        Limits {
            budget,
            duration,
            at_end,
            timeout: options.timeout(),
            rate: options.rate,
            preemptible: false,
            lanes_to_fill: if options.split { options.concurrency } else { 1 },
        }
    }

    /// About how many records the run will read, if their number is what ends it.
    pub fn expected_records(&self, limits: &Limits) -> Option<u64> {
        let offsets = self.ranges.iter().filter_map(|range| range.offsets.as_ref().ok());
        match limits.budget {
            Budget::Total(records) => Some(records),
            Budget::PerPartition(each) => Some(each.saturating_mul(self.ranges.len() as u64)),
            Budget::Unlimited if limits.at_end == AtEnd::Finish => {
                Some(offsets.map(|o| (o.end - o.start) as u64).sum())
            }
            Budget::Unlimited => None,
        }
    }
}

/// How many records a run may read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Budget {
    #[default]
    Unlimited,
    /// This many records in all, shared as evenly as the data allows.
    Total(u64),
    PerPartition(u64),
}

/// When a run ends.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub budget: Budget,
    pub duration: Option<Duration>,
    pub at_end: AtEnd,
    /// How long to wait for a record or for a response.
    pub timeout: Duration,
    /// Bytes per second from each broker.
    pub rate: Option<u64>,
    /// Whether leases end after their time slice even if no other partition is queued, since a
    /// rebalance may take partitions away.
    pub preemptible: bool,
    /// A broker with fewer partitions than this has their ranges split.
    pub lanes_to_fill: u32,
}

/// What a partition does at the end of its range while the run may go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AtEnd {
    Finish,
    StartOver,
    /// Wait for records that are yet to be written.
    Follow,
}
