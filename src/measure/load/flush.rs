//! Measures a broker's disks behind its page cache, which can take writes for minutes that they cannot.
//!
//! Each partition is filled until one more record makes the broker flush it. Then all get that record at once.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::producer::Producer;
use super::{Scratch, ScratchSpace, Shape};
use crate::kafka::cluster::Cluster;
use crate::measure::lane::{Lane, at_once};
use crate::measure::pace::Pace;
use crate::model::error::{Result, failed};
use crate::model::{BrokerId, Flush, MIB, MibPerSec, TopicPartition, Warning, Workload};
use crate::system::clock::{self, Instant};

/// Of each partition, at first.
const FIRST_BYTES: u64 = 2 << 20;
/// A fast disk gets a second's worth, beside which the fixed cost of a flush is small, but no more than this.
const MOST_BYTES: u64 = 512 << 20;
/// Any accident only slows a flush, so the best of these counts.
const REPEATS: usize = 3;

pub struct FlushTest {
    pub broker: BrokerId,
    /// It has a partition for each producer.
    pub workload: Workload,
    pub max_rate: Option<u64>,
    /// It ends as soon as the disks have taken this rate.
    pub enough: Option<MibPerSec>,
}

impl FlushTest {
    /// About the longest that it takes.
    pub const TIME: Duration = Duration::from_secs(10);

    /// `None` if a quota or a lack of room left it no flush.
    pub fn run(
        &self,
        cluster: &mut Cluster,
        space: &mut ScratchSpace,
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<Flush>> {
        let layout = vec![vec![self.broker]; self.workload.producers as usize];
        // Most of the room is left for the load.
        let most = MOST_BYTES.min(space.most_bytes() / 20);
        let mut with = |bytes: u64| {
            let records = (bytes / self.bytes_of(1)).max(2);
            let shape = Shape { layout: &layout, flush_records: Some(records) };
            space.with(cluster, shape, warnings, |cluster, scratch| {
                self.measure(cluster, scratch, records)
            })
        };
        let first = FIRST_BYTES * layout.len() as u64;
        let first = self.max_rate.map_or(first, |rate| first.min(rate / 2));
        let Some((small, filled)) = with(first)? else { return Ok(None) };
        let per_second = small.rate().map_or(filled, |disk| disk.min(filled));
        let wanted = ((per_second.0 * MIB) as u64).min(most);
        let large = if wanted > 4 * first && !self.is_enough(small) { with(wanted)? } else { None };
        Ok(Some(large.map_or(small, |(large, _)| large)))
    }

    fn is_enough(&self, flush: Flush) -> bool {
        self.enough.is_some_and(|enough| flush.rate().is_none_or(|rate| rate > enough))
    }

    /// With so many records in each partition.
    fn bytes_of(&self, records: u64) -> u64 {
        records * u64::from(self.workload.producers) * u64::from(self.workload.record_bytes)
    }

    /// The topic is flushed after so many `records`. Also returns the rate at which it was filled.
    fn measure(
        &self,
        cluster: &Cluster,
        scratch: &mut Scratch,
        records: u64,
    ) -> Result<Option<(Flush, MibPerSec)>> {
        let open = |number| {
            let id = TopicPartition::new(scratch.name(), number as i32);
            let lane = Lane::open(cluster, &scratch.space.limiter, self.broker)?;
            Ok((lane, Producer::new(id, self.workload, 0.0)))
        };
        let mut lanes = (0..self.workload.producers).map(open).collect::<Result<Vec<_>>>()?;
        let bytes = self.bytes_of(records);
        let mut best = [Duration::MAX; 3];
        for _ in 0..REPEATS {
            if let Some(why) = scratch.readers.refusal() {
                return Err(failed!("{why}"));
            } else if !scratch.reserve(&[self.broker], bytes + bytes / 2) {
                return Ok(None);
            }
            // The filling, a write without a flush, and one with.
            for (best, records) in best.iter_mut().zip([records - 2, 1, 1]) {
                let Some(time) = self.send(&mut lanes, records)? else {
                    scratch.space.is_throttled = true;
                    return Ok(None);
                };
                *best = time.min(*best);
            }
            // The write without a flush may have been slow by accident, so it is not taken off.
            if self.is_enough(Flush { bytes, ms: best[2].into() }) {
                break;
            }
        }
        let [filling, plain, flushing] = best;
        let flush = Flush { bytes, ms: flushing.saturating_sub(plain).into() };
        Ok(Some((flush, MibPerSec::of(bytes, filling.max(plain).into()))))
    }

    /// How long it took until each partition had so many more records; `None` if a quota throttled any.
    fn send(&self, lanes: &mut [(Lane, Producer)], records: u64) -> Result<Option<Duration>> {
        let Workload { producers, record_bytes, .. } = self.workload;
        let is_throttled = AtomicBool::new(false);
        let times = at_once(lanes, |(lane, producer)| {
            lane.run(async |[connection]| {
                let mut pace = self.max_rate.map(|rate| Pace::new(rate / u64::from(producers)));
                let (began, mut left) = (Instant::now(), records);
                while left > 0 && !is_throttled.load(Relaxed) {
                    let count = left.min(self.workload.records_per_batch());
                    left -= count;
                    let sent = Instant::now();
                    is_throttled.fetch_or(producer.send(connection, count).await?, Relaxed);
                    if let Some(pace) = pace.as_mut().filter(|_| records > 1) {
                        clock::sleep(pace.took(count * u64::from(record_bytes), sent.elapsed()))
                            .await;
                    }
                }
                Ok(began.elapsed())
            })
        })?;
        Ok(times.into_iter().max().filter(|_| !is_throttled.into_inner()))
    }
}
