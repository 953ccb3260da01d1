//! One broker's fetches in the shape of a member's, within the caps of a diagnosis.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use crate::kafka::config::Settings;
use crate::kafka::protocol::batch::Batches;
use crate::kafka::protocol::fetch::{self, Position, Replica};
use crate::kafka::protocol::pace::{self, Cut};
use crate::kafka::protocol::{ProtocolError, SocketOptions, Timing, error_name};
use crate::measure::diagnose::{Allowance, Experiment, Held, STALL, Use, within};
use crate::model::{
    BatchSizes, Broker, ClientLimit, ConsumerSettings, FetchSettings, Millis, TopicPartition,
};
use crate::system::clock::{self, Instant};

pub const TIMEOUT: Duration = Duration::from_secs(5);
/// A larger fetch takes proportionally longer, so it need not be made.
const MAX_BYTES: u64 = 1 << 20;
const MIN_BYTES: u64 = 256 << 10;
/// The same holds for a fetch that fills a small receive buffer this many times.
const MAX_BUFFERS: u64 = 10;
/// Of the wait for `fetch.min.bytes`, only this much is sat out.
const MAX_WAIT: Duration = Duration::from_millis(400);

/// What all fetchers share.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub settings: &'a Settings,
    pub experiment: &'a Experiment,
    pub consumer: &'a ConsumerSettings,
}

/// Why a broker's fetches cannot be made.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Protocol(#[from] ProtocolError),
    #[error("it responded with {}", error_name(*.0))]
    Code(i16),
    #[error("a quota throttled this client")]
    Throttled,
    #[error("it gave no records")]
    Empty,
    #[error("its first reads were slow or failed, so its disks are spared")]
    SlowDisk,
}

impl Setup<'_> {
    pub async fn connect(&self, broker: &Broker, buffer: Option<u32>) -> Result<Held, Failure> {
        if self.experiment.limits_of(broker.id).contains(&ClientLimit::Throttle) {
            return Err(Failure::Throttled);
        }
        let turn = self.experiment.limiter.of(broker.id).turn_or_yield(Use::Rounds).await?;
        let socket = SocketOptions { receive_buffer: buffer, ..SocketOptions::default() };
        let mut connection = turn.connect(self.settings, &broker.address, TIMEOUT, socket).await?;
        connection.set_rack(self.consumer.rack.as_deref().unwrap_or_default());
        Ok(connection)
    }

    /// The most that one fetch asks for.
    pub fn max_bytes(&self) -> u64 {
        self.experiment.max_rate.clamp(MIN_BYTES, MAX_BYTES)
    }

    /// Those of a consumer's fetch that does not wait.
    pub fn options(&self, partition_bytes: u32) -> fetch::Options {
        fetch::Options {
            isolation: self.consumer.isolation_level,
            ..fetch::Options::new(partition_bytes, Replica::Preferred, Duration::ZERO)
        }
    }

    /// The consumer's fetch of so many `partitions`, or a smaller one that waits in the same cases.
    /// Also returns how many of them it is for.
    pub fn scaled(&self, fetch: FetchSettings, partitions: usize) -> (fetch::Options, usize) {
        let by_buffer = fetch.receive_buffer.map_or(u64::MAX, |it| MAX_BUFFERS * u64::from(it));
        let most = self.max_bytes().min(by_buffer.max(MIN_BYTES / 8));
        let partition_bytes = u64::from(fetch.partition_bytes).min(most);
        let count = partitions.min((most / partition_bytes) as usize);
        let asked = (partition_bytes * count as u64).min(fetch.response_bytes.into());
        let share = asked as f64 / fetch.bytes_for(partitions) as f64;
        let options = fetch::Options {
            response_bytes: fetch.response_bytes,
            min_bytes: (f64::from(fetch.min_bytes.min(fetch.response_bytes)) * share).ceil() as u32,
            max_wait: MAX_WAIT.min(Duration::from_millis(fetch.max_wait_ms.into())),
            ..self.options(partition_bytes as u32)
        };
        (options, count)
    }
}

pub fn positions(starts: &[(TopicPartition, i64)]) -> impl Iterator<Item = Position<'_>> {
    starts.iter().map(|(id, offset)| Position { id, offset: *offset, leader_epoch: -1 })
}

/// An error of the whole response or of a partition, or a throttle.
pub fn check(response: &fetch::Response) -> Result<(), Failure> {
    let mut codes = response.partitions.iter().map(|part| part.error).chain([response.error]);
    match codes.find(|&code| code != 0) {
        _ if !response.throttle.is_zero() => Err(Failure::Throttled),
        Some(code) => Err(Failure::Code(code)),
        None => Ok(()),
    }
}

pub struct Fetcher<'a> {
    setup: Setup<'a>,
    pub broker: &'a Broker,
    /// The member's partitions there, the largest backlog first. Every fetch is from the same offsets.
    pub starts: Vec<(TopicPartition, i64)>,
    connection: Option<Held>,
    pub ping: Millis,
    allowance: Allowance,
    cached: Vec<Cached>,
    /// The bytes that may have come from its disks since they last rested.
    uncached: u32,
    pub batches: BTreeMap<TopicPartition, BatchSizes>,
}

/// How much of a partition has been read, and so is in the broker's page cache.
#[derive(Clone, Copy)]
struct Cached {
    /// The largest fetch that is covered.
    covers: u32,
    /// Of the whole batches, and the offset after them.
    bytes: u32,
    next_offset: i64,
    /// Where the log ended at first. What was written since is in the page cache anyway.
    end: i64,
}

impl Cached {
    fn unread(log: &Range<i64>) -> Self {
        Self { covers: 0, bytes: 0, next_offset: log.start, end: log.end }
    }

    fn missing(self, wanted: u32) -> u32 {
        wanted.saturating_sub(self.bytes).max(1)
    }

    /// Takes in a read that `asked` for a part of the `wanted` bytes: its whole batches, and the offset after them.
    fn add(&mut self, wanted: u32, asked: u32, read: Option<(BatchSizes, i64)>) {
        let is_last = asked == self.missing(wanted);
        if let Some((sizes, next_offset)) = read {
            self.bytes += sizes.bytes as u32;
            self.next_offset = next_offset;
        }
        if is_last || read.is_none() || self.next_offset >= self.end {
            self.covers = wanted;
        }
    }
}

impl<'a> Fetcher<'a> {
    pub fn new(
        setup: Setup<'a>,
        broker: &'a Broker,
        logs: Vec<(TopicPartition, Range<i64>)>,
    ) -> Self {
        Self {
            setup,
            broker,
            cached: logs.iter().map(|(_, log)| Cached::unread(log)).collect(),
            uncached: 0,
            starts: logs.into_iter().map(|(id, log)| (id, log.start)).collect(),
            connection: None,
            ping: Millis::ZERO,
            allowance: Allowance::empty(setup.experiment.max_rate as f64, 0.0, Instant::now()),
            batches: BTreeMap::new(),
        }
    }

    /// Opens a connection with that receive buffer, in the place of the last.
    pub async fn connect(&mut self, buffer: Option<u32>) -> Result<(), Failure> {
        self.connection = None;
        let connection = self.connection.insert(self.setup.connect(self.broker, buffer).await?);
        let first = within(TIMEOUT, connection.ping()).await?.total;
        self.ping = within(TIMEOUT, connection.ping()).await?.total.min(first).into();
        Ok(())
    }

    /// Brings the records into the page cache, and waits until the caps allow so many `fetches` of them.
    /// Those can then follow each other at once, as a consumer's do.
    pub async fn prepare(&mut self, fetch: FetchSettings, fetches: u32) -> Result<(), Failure> {
        let (options, count) = self.setup.scaled(fetch, self.starts.len());
        for place in 0..count {
            while self.cached[place].covers < options.partition_bytes {
                self.cache_more(place, options.partition_bytes).await?;
            }
        }
        let bytes = u64::from(options.partition_bytes) * count as u64;
        // A batch comes whole.
        let batches = self.batches.values().map(|sizes| sizes.bytes / sizes.batches);
        let all = batches.fold(bytes, u64::max) as f64 * f64::from(fetches);
        while let Err(wait) = self.allowance.take(all, Instant::now()) {
            clock::sleep(wait).await;
        }
        Ok(())
    }

    /// Reads on in that partition towards `wanted` bytes, by as much as its disk bears.
    async fn cache_more(&mut self, place: usize, wanted: u32) -> Result<(), Failure> {
        let (id, cached) = (self.starts[place].0.clone(), self.cached[place]);
        let allowed = self.wait_for_disk(&id).await?;
        let bytes = cached.missing(wanted).min(allowed);
        if self.uncached + bytes > allowed {
            clock::sleep(pace::CAP_PERIODS).await;
            self.uncached = 0;
        }
        self.uncached += bytes;
        let (from, options) = ([(id, cached.next_offset)], self.setup.options(bytes));
        let (timing, sizes) = self.read(&from, options, Some(Cut::BEYOND_BUFFERS)).await?;
        self.allowance.charge(timing.bytes as f64);
        self.cached[place].add(wanted, bytes, sizes.first().copied());
        Ok(())
    }

    /// Returns the most that a read may ask for, as the diagnosis before has found it.
    async fn wait_for_disk(&self, id: &TopicPartition) -> Result<u32, Failure> {
        let experiment = self.setup.experiment;
        let limiter = experiment.limiter.of(self.broker.id);
        let log_dir = experiment.state.log_dir(self.broker.id, id);
        while limiter.cold_reads(|it| it.have_kept_up() && !it.is_spared(log_dir, Instant::now())) {
            if let Some(bytes) = limiter.cold_reads(|it| it.allowed(log_dir, Instant::now())) {
                return Ok(bytes);
            }
            clock::sleep(pace::CAP_PERIOD).await;
        }
        Err(Failure::SlowDisk)
    }

    /// One of the fetches that were [prepared](Self::prepare). Also returns whether the broker held it back.
    pub async fn fetch(&mut self, fetch: FetchSettings) -> Result<(Timing, bool), Failure> {
        let (options, count) = self.setup.scaled(fetch, self.starts.len());
        let from = self.starts[..count].to_vec();
        let (mut timing, sizes) = self.read(&from, options, None).await?;
        if sizes.is_empty() {
            return Err(Failure::Empty);
        }
        let is_short = timing.bytes < u64::from(options.min_bytes);
        let was_held_back = is_short && timing.first_byte >= options.max_wait;
        if was_held_back {
            let rest = Duration::from_millis(fetch.max_wait_ms.into()) - options.max_wait;
            (timing.first_byte, timing.total) = (timing.first_byte + rest, timing.total + rest);
        }
        Ok((timing, was_held_back))
    }

    /// What follows a `cut` is read slowly, so that the broker's network thread does not wait for its disk.
    /// Also returns the whole batches of each partition that gave any, with the offset after them.
    async fn read(
        &mut self,
        from: &[(TopicPartition, i64)],
        options: fetch::Options,
        cut: Option<Cut>,
    ) -> Result<(Timing, Vec<(BatchSizes, i64)>), Failure> {
        let connection = self.connection.as_mut().expect("it has connected");
        let begin = connection.begin_fetch(positions(from), options, cut);
        let begun = within(TIMEOUT, begin).await?;
        let response = within(TIMEOUT, connection.finish_fetch(begun, true)).await?;
        check(&response)?;
        // Without a wait for the disk, each step takes a few round trips at most.
        if Millis::from(response.held_up) > STALL * 4.0 + self.ping * 8.0 {
            return Err(Failure::SlowDisk);
        }
        let mut all = Vec::new();
        for part in &response.partitions {
            let Some(last) = Batches(part.records).flatten().last() else { continue };
            let each = Batches(part.records).flatten().map(|batch| BatchSizes {
                batches: 1,
                records: batch.count.into(),
                offsets: (batch.next_offset - batch.base_offset) as u64,
                bytes: batch.bytes() as u64,
            });
            let (id, sizes) =
                (TopicPartition::new(part.topic, part.partition), each.sum::<BatchSizes>());
            if sizes.bytes > self.batches.get(&id).map_or(0, |known| known.bytes) {
                self.batches.insert(id, sizes);
            }
            all.push((sizes, last.next_offset));
        }
        Ok((Timing { bytes: begun.size as u64, ..begun.timing }, all))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn caching_ends_at_the_wanted_bytes_or_where_a_growing_log_ended() {
        let reads_until_covered = |end, bytes, offsets: i64| {
            let mut cached = Cached::unread(&(0..end));
            let reads = (1..100).find(|&read: &i64| {
                let sizes = BatchSizes { bytes, ..BatchSizes::default() };
                cached.add(1000, cached.missing(1000).min(250), Some((sizes, read * offsets)));
                cached.covers == 1000
            });
            reads.unwrap()
        };
        assert_eq!(reads_until_covered(500, 250, 25), 4);
        assert_eq!(reads_until_covered(2, 10, 1), 2);
    }
}
