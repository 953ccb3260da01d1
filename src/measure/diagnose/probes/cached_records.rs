//! The one place that all fresh connections to a broker read, so that its page cache serves them.

use std::ops::Range;
use std::time::Duration;

use super::Context;
use super::transfers::{Allowances, read_cached};
use crate::kafka::protocol::{ProtocolError, Timing};
use crate::measure::diagnose::limiter::Held;
use crate::measure::diagnose::plan::{Experiment, Target};
use crate::measure::{Sample, SampleKind};
use crate::model::{BrokerId, lock};
use crate::system::clock::Instant;

/// It begins with a batch that a look-up has brought in, so that a fetch takes no more from the disk than it
/// asks for.
#[derive(Debug, PartialEq)]
pub struct Place {
    choice: Choice,
    /// `None` until it has been looked up.
    offset: Option<i64>,
    /// How much has been read there.
    bytes: u32,
}

/// In the order in which they are tried.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Choice {
    Early,
    Later,
    /// Where the look-ups give nothing of use.
    Middle,
}

impl Place {
    /// Chosen offsets may be the start, and the rounds must find them unread.
    pub fn new(experiment: &Experiment) -> Self {
        Self::of(if experiment.in_order { Choice::Later } else { Choice::Early })
    }

    fn of(choice: Choice) -> Self {
        Self { choice, offset: None, bytes: 0 }
    }

    /// A place is given up once it brings less than was `asked` for: its segment is short, or has expired.
    fn note(&mut self, offset: i64, asked: u32, received: u64) {
        // Another probe may have moved on meanwhile.
        if self.offset != Some(offset) {
            return;
        }
        match self.choice {
            Choice::Early if received < asked.into() => *self = Self::of(Choice::Later),
            Choice::Later if received < asked.into() => *self = Self::of(Choice::Middle),
            // A batch comes whole, so a large one may have brought more.
            _ if received > 0 => self.bytes = self.bytes.max(asked).max(received as u32),
            _ => {}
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
        let offset = self.offset(context, connection).await?;
        let read =
            read_cached(connection, self.broker, self.target, offset, bytes, may_be_cold, limit)
                .await?;
        lock(&allowances.reads).charge(read.timing.bytes as f64 - allowed as f64);
        let received = if read.has_records { read.timing.bytes } else { 0 };
        lock(&allowances.cached_records).note(offset, bytes, received);
        if read.has_records {
            lock(&context.recorder.stats(self.broker))
                .sample(Sample::of(&read.timing, SampleKind::BytesOnly));
        }
        Ok(read.sample())
    }

    async fn offset(
        self,
        context: &Context<'_>,
        connection: &mut Held,
    ) -> Result<i64, ProtocolError> {
        let Allowances { preloads, cached_records: place, .. } = context.allowances(self.broker);
        let Place { choice, offset, .. } = *lock(place);
        let found = match (offset, choice) {
            (Some(offset), _) => return Ok(offset),
            (_, Choice::Early) => preloads.early(connection, self.target).await?,
            (_, Choice::Later) => preloads.later(connection, self.target, 0.5).await?,
            (_, Choice::Middle) => None,
        };
        let Range { start, end } = self.target.offsets;
        Ok(*lock(place).offset.get_or_insert(found.map_or(start.midpoint(end), |it| it.offset)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_that_is_short_or_gone_gives_way_to_one_that_is_yet_unread() {
        for received in [0, 900] {
            let mut place = Place::of(Choice::Early);
            for next in [Choice::Later, Choice::Middle] {
                place.offset = Some(7);
                place.note(7, 500, 600);
                assert_eq!(place.bytes, 600);
                place.note(7, 1000, received);
                place.note(7, 500, 600);
                assert_eq!(place, Place::of(next));
            }
            place.offset = Some(50);
            place.note(50, 1000, 900);
            assert_eq!(place, Place { choice: Choice::Middle, offset: Some(50), bytes: 1000 });
        }
    }
}
