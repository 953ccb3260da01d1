//! A consumer that reads old records beside the load, as after an outage.

use std::ops::Range;
use std::time::Duration;

use super::ScratchSpace;
use super::schedule::Schedule;
use crate::kafka::cluster::Cluster;
use crate::kafka::protocol::fetch::Replica;
use crate::kafka::protocol::{Connection, ProtocolError};
use crate::measure::catch_up::{self, FETCH_BYTES};
use crate::measure::lane::{Lane, Task};
use crate::measure::pace::Pace;
use crate::model::error::{Result, catch_panic};
use crate::model::{BrokerId, MibPerSec, Replayed, TopicPartition};
use crate::system::clock::{self, Instant};

/// One fetch in so many is made again, to see what the disk had added.
const REPEAT_EVERY: u64 = 8;
/// The work beside it ends it long before.
const BESIDE_AT_MOST: Duration = Duration::from_secs(600);

/// It goes on where the last trial left off, and starts over at the end.
pub struct Replay {
    ranges: Vec<(TopicPartition, Range<i64>)>,
    /// The place of the present range, and the offset in it.
    position: (usize, i64),
    pub max_rate: Option<u64>,
}

impl Replay {
    /// `None` if the ranges hold nothing.
    pub fn new(
        mut ranges: Vec<(TopicPartition, Range<i64>)>,
        max_rate: Option<u64>,
    ) -> Option<Self> {
        ranges.retain(|(_, offsets)| !offsets.is_empty());
        Some(Self { position: (0, ranges.first()?.1.start), ranges, max_rate })
    }

    /// Replays from `broker` for as long as `work` takes.
    pub fn beside<T>(
        &mut self,
        cluster: &mut Cluster,
        space: &mut ScratchSpace,
        broker: BrokerId,
        work: impl FnOnce(&mut Cluster, &mut ScratchSpace) -> Result<T>,
    ) -> Result<T> {
        let mut lane = Lane::open(cluster, &space.limiter, broker)?.for_bulk_reads();
        let schedule = Schedule::new(BESIDE_AT_MOST, 1.0, Duration::ZERO);
        std::thread::scope(|scope| {
            let reading =
                Task::start(scope, || lane.run(async |[it]| self.run(it, &schedule).await));
            let done = catch_panic(|| work(cluster, space)).flatten();
            schedule.cut();
            space.is_throttled |= reading.join()?.1;
            done
        })
    }

    /// Also returns whether it was throttled.
    pub(super) async fn run(
        &mut self,
        connection: &mut Connection,
        schedule: &Schedule,
    ) -> Result<(Replayed, bool), ProtocolError> {
        let mut pace = self.max_rate.map(Pace::new);
        let started = Instant::now();
        let (mut bytes, mut fetches, mut empty_ranges) = (0, 0, 0);
        let (mut first, mut again) = (Duration::ZERO, Duration::ZERO);
        let mut is_throttled = false;
        while !schedule.is_over() && !is_throttled {
            let (place, offset) = self.position;
            let (id, offsets) = &self.ranges[place];
            let mut fetch = async || {
                catch_up::fetch(connection, (id, offset), FETCH_BYTES, Replica::Leader).await
            };
            let chunk = fetch().await?;
            let (mut moved, mut took) = (chunk.timing.bytes, chunk.timing.total);
            is_throttled = chunk.is_throttled;
            fetches += 1;
            if fetches % REPEAT_EVERY == 0 && !is_throttled {
                let second = fetch().await?;
                first += took;
                again += second.timing.total;
                moved += second.timing.bytes;
                took += second.timing.total;
                is_throttled = second.is_throttled;
            }
            bytes += moved;
            empty_ranges = if chunk.next_offset.is_some() { 0 } else { empty_ranges + 1 };
            if empty_ranges > self.ranges.len() {
                return Err(ProtocolError::Refused(
                    "retention has deleted the records of the replay; choose newer ones with --topic and --from-time".into(),
                ));
            }
            let following = (place + 1) % self.ranges.len();
            self.position = match chunk.next_offset {
                Some(next) if next < offsets.end => (place, next),
                _ => (following, self.ranges[following].1.start),
            };
            let wait = pace.as_mut().map_or(Duration::ZERO, |pace| pace.took(moved, took));
            clock::sleep(wait.min(schedule.end().remaining())).await;
        }
        if is_throttled {
            schedule.cut();
        }
        let disk_share = (!first.is_zero()).then(|| (1.0 - again.div_duration_f64(first)).max(0.0));
        let mib_per_s = MibPerSec::of(bytes, started.elapsed().into());
        Ok((Replayed { mib_per_s, disk_share }, is_throttled))
    }
}
