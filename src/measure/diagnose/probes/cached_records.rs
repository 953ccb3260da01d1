//! The one place that all fresh connections to a broker read, so that its page cache serves them.

use std::ops::Range;
use std::time::Duration;

use super::Context;
use super::transfers::read_cached;
use crate::kafka::protocol::{ProtocolError, Timing, pace};
use crate::measure::diagnose::limiter::Held;
use crate::measure::diagnose::plan::{Experiment, Target};
use crate::measure::{Sample, SampleKind};
use crate::model::{BrokerId, lock};
use crate::system::clock::Instant;

/// The start of a log, where a look-up has brought in the first batch, so that a fetch takes no more from the
/// disk than it asks for. Otherwise its middle.
#[derive(Debug, PartialEq)]
pub struct Place {
    is_start: bool,
    /// How much has been read there.
    bytes: u32,
}

impl Place {
    /// Chosen offsets may be the start, and the rounds must find them unread.
    pub fn new(experiment: &Experiment) -> Self {
        Self { is_start: !experiment.in_order, bytes: 0 }
    }

    /// The start is given up once it brings less than was `asked` for: the first segment is short, or has expired.
    fn note(&mut self, asked: u32, received: u64) {
        if self.is_start && received < asked.into() {
            *self = Self { is_start: false, bytes: 0 };
        } else if received > 0 {
            // A batch comes whole, so a large one may have brought more.
            self.bytes = self.bytes.max(asked).max(received as u32);
        }
    }
}

#[derive(Clone, Copy)]
pub struct CachedRecords<'a> {
    broker: BrokerId,
    target: &'a Target,
}

impl<'a> CachedRecords<'a> {
    /// `None` if no chosen partition has a replica on the broker.
    pub fn on(broker: BrokerId, experiment: &'a Experiment) -> Option<Self> {
        Some(Self { broker, target: experiment.largest_on(broker)? })
    }

    /// How much of them has been read before, and so is in the broker's page cache.
    pub fn bytes(self, context: &Context<'_>) -> u32 {
        lock(&context.allowances(self.broker).cached_records).bytes
    }

    /// Whether its disk is not resting after a slow read.
    pub fn may_be_cold(self, context: &Context<'_>) -> bool {
        let log_dir = context.experiment.state.log_dir(self.broker, &self.target.id);
        let limiter = context.limiter(self.broker);
        limiter.cold_reads(|disks| disks.allowed(log_dir, Instant::now())).is_some()
    }

    /// Reads `bytes`, or one batch if that is larger. The caller has taken `allowed` bytes from the
    /// allowance. `None` if no records came; the rounds find out why.
    pub async fn read(
        self,
        context: &Context<'_>,
        connection: &mut Held,
        bytes: u32,
        allowed: u64,
        may_be_cold: bool,
        limit: Duration,
    ) -> Result<Option<Timing>, ProtocolError> {
        let allowances = context.allowances(self.broker);
        if may_be_cold {
            allowances.first_batches.preload(connection, self.target).await?;
        }
        let is_start = lock(&allowances.cached_records).is_start;
        // On a disk that slow, a fetch of any other batch would stall.
        let first = allowances.first_batches.get(&self.target.id);
        let first = first.filter(|batch| is_start || batch.waited > pace::CAP_PERIOD.into());
        let Range { start, end } = self.target.offsets;
        let offset = first.map_or(start.midpoint(end), |batch| batch.offset);
        let read =
            read_cached(connection, self.broker, self.target, offset, bytes, may_be_cold, limit)
                .await?;
        lock(&allowances.reads).charge(read.timing.bytes as f64 - allowed as f64);
        let place = &mut lock(&allowances.cached_records);
        if place.is_start == is_start {
            place.is_start &= first.is_some();
            place.note(bytes, if read.has_records { read.timing.bytes } else { 0 });
        }
        if read.has_records {
            lock(&context.recorder.stats(self.broker))
                .sample(Sample::of(&read.timing, SampleKind::BytesOnly));
        }
        Ok(read.sample())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_that_is_short_or_gone_gives_way_to_the_middle_which_is_yet_unread() {
        for received in [0, 900] {
            let mut place = Place { is_start: true, bytes: 0 };
            place.note(500, 600);
            assert_eq!(place, Place { is_start: true, bytes: 600 });
            place.note(1000, received);
            assert_eq!(place, Place { is_start: false, bytes: 0 });
            place.note(1000, 900);
            assert_eq!(place, Place { is_start: false, bytes: 1000 });
        }
    }
}
