//! Adds up one broker's samples as they come, in memory that does not grow with their number.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use crate::model::{
    Broker, BrokerRow, Latency, PartitionRow, Precision, Series, Volume, Waits, Window,
};

const FIRST_WINDOW: Duration = Duration::from_millis(25);
/// When a run outgrows this many windows, each two become one.
const MAX_WINDOWS: usize = 64;

/// One Fetch request that brought records.
#[derive(Debug, Clone, Copy)]
pub struct Sample {
    /// The partition's index in the plan; `None` if the request covered several.
    pub partition: Option<usize>,
    pub sent: Instant,
    pub time: Duration,
    /// At a set rate: how long it waited, after it was due, for the fetches before it.
    pub queued: Duration,
    pub first_byte: Option<Duration>,
    pub bytes: u64,
    /// Only its bytes count, not its time: a quota delayed it, or it is not of the size being
    /// measured.
    pub bytes_only: bool,
}

/// The settings that all of a run's [`BrokerStats`] share.
#[derive(Debug, Clone, Copy)]
pub struct StatsOptions {
    pub origin: Instant,
    /// For each partition's histogram.
    pub precision: Precision,
    pub decode: bool,
    /// Whether a fetch covers several partitions, which then have no bytes or times of their own.
    pub single_consumer: bool,
}

#[derive(Debug, Clone)]
struct Counts {
    records: u64,
    payload_bytes: u64,
    wire_bytes: u64,
    fetch: Latency,
    /// Response sizes, within 5%.
    sizes: Histogram<u32>,
    largest: u64,
}

impl Counts {
    fn new(precision: Precision) -> Self {
        let sizes = Histogram::new(1).expect("one digit is valid");
        let fetch = Latency::new(precision);
        Self { records: 0, payload_bytes: 0, wire_bytes: 0, fetch, sizes, largest: 0 }
    }

    fn sample(&mut self, sample: &Sample) {
        self.wire_bytes += sample.bytes;
        if !sample.bytes_only {
            self.fetch.record(sample.queued + sample.time);
            self.sizes.record(sample.bytes).expect("the histogram resizes itself");
            self.largest = self.largest.max(sample.bytes);
        }
    }

    fn volume(&self, options: StatsOptions, active: Duration) -> Volume {
        let (records, wire_bytes) = (self.records, Some(self.wire_bytes));
        let payload_bytes = options.decode.then_some(self.payload_bytes);
        Volume { records, payload_bytes, wire_bytes, ..Volume::default() }
            .over(Some(active.as_secs_f64()))
    }

    fn median_size(&self) -> Option<u64> {
        (!self.sizes.is_empty()).then(|| self.sizes.value_at_quantile(0.5).min(self.largest))
    }
}

#[derive(Debug, Clone)]
struct PartitionStats {
    counts: Counts,
    active: Duration,
    offsets: Option<(i64, i64)>,
}

#[derive(Debug, Clone)]
pub struct BrokerStats {
    options: StatsOptions,
    counts: Counts,
    first_byte: Latency,
    transfer: Latency,
    pub waits: Waits,
    partitions: BTreeMap<usize, PartitionStats>,
    window: Duration,
    windows: Vec<Window>,
    active: Coverage,
}

impl BrokerStats {
    pub fn new(options: StatsOptions) -> Self {
        Self {
            options,
            counts: Counts::new(Precision::Fine),
            first_byte: Latency::new(Precision::Fine),
            transfer: Latency::new(Precision::Fine),
            waits: Waits::default(),
            partitions: BTreeMap::new(),
            window: FIRST_WINDOW,
            windows: Vec::new(),
            active: Coverage::default(),
        }
    }

    pub fn sample(&mut self, sample: Sample) {
        self.counts.sample(&sample);
        if let Some(index) = sample.partition {
            self.partition(index).counts.sample(&sample);
        }
        let window = self.window_at(sample.sent + sample.time);
        window.wire_bytes += sample.bytes;
        if !sample.bytes_only {
            window.fetch_ms.record(sample.queued + sample.time);
            if let Some(first_byte) = sample.first_byte {
                self.first_byte.record(first_byte);
                self.transfer.record(sample.time.saturating_sub(first_byte));
            }
        }
    }

    /// Adds the records found between two offsets of a partition.
    pub fn records(
        &mut self,
        index: usize,
        offsets: (i64, i64),
        records: u64,
        payload: u64,
        at: Instant,
    ) {
        let partition = self.partition(index);
        partition.offsets = Some((partition.offsets.unwrap_or(offsets).0, offsets.1));
        partition.counts.records += records;
        partition.counts.payload_bytes += payload;
        self.counts.records += records;
        self.counts.payload_bytes += payload;
        self.window_at(at).records += records;
    }

    /// Adds the time for which one lane read these partitions.
    pub fn active(
        &mut self,
        partitions: impl IntoIterator<Item = usize>,
        from: Instant,
        to: Instant,
    ) {
        for index in partitions {
            self.partition(index).active += to - from;
        }
        self.active.cover(from, to);
    }

    fn partition(&mut self, index: usize) -> &mut PartitionStats {
        let precision = self.options.precision;
        let new = || PartitionStats {
            counts: Counts::new(precision),
            active: Duration::ZERO,
            offsets: None,
        };
        self.partitions.entry(index).or_insert_with(new)
    }

    fn window_at(&mut self, at: Instant) -> &mut Window {
        let since = at.saturating_duration_since(self.options.origin);
        while since >= self.window * MAX_WINDOWS as u32 {
            self.widen(self.window * 2);
        }
        let index = (since.as_micros() / self.window.as_micros()) as usize;
        if self.windows.len() <= index {
            self.windows.resize_with(index + 1, Window::default);
        }
        &mut self.windows[index]
    }

    pub fn window(&self) -> Duration {
        self.window
    }

    /// Joins neighbouring windows until each is `window` long.
    pub fn widen(&mut self, window: Duration) {
        while self.window < window {
            let join = |pair: &[Window]| {
                let mut joined = Window::default();
                pair.iter().for_each(|window| joined.add(window));
                joined
            };
            self.windows = self.windows.chunks(2).map(join).collect();
            self.window *= 2;
        }
    }

    /// The times of the first fetch and of the last record.
    pub fn span(&self) -> Option<(Instant, Instant)> {
        self.active.span
    }

    pub fn volume(&self) -> Volume {
        self.counts.volume(self.options, self.active.total())
    }

    pub fn fetch_ms(&self) -> &Latency {
        &self.counts.fetch
    }

    /// The broker's row, and a row for each partition that it served, with its index in the plan.
    pub fn into_rows(self, broker: Broker) -> (BrokerRow, Vec<(usize, PartitionRow)>) {
        let (options, volume) = (self.options, self.volume());
        let partition = |(index, stats): (usize, PartitionStats)| {
            let mut volume = stats.counts.volume(options, stats.active);
            if options.single_consumer {
                (volume.wire_bytes, volume.mib_per_s) = (None, None);
            }
            let row = PartitionRow {
                broker: Some(broker.id),
                start_offset: stats.offsets.map(|offsets| offsets.0),
                next_offset: stats.offsets.map(|offsets| offsets.1),
                volume,
                active_s: stats.active.as_secs_f64(),
                response_bytes: stats.counts.median_size(),
                fetch_ms: stats.counts.fetch,
                ..PartitionRow::default()
            };
            (index, row)
        };
        let partitions = self.partitions.into_iter().map(partition).collect();
        let apart = self.first_byte.count() > 0;
        let row = BrokerRow {
            broker,
            volume,
            active_s: self.active.total().as_secs_f64(),
            response_bytes: self.counts.median_size(),
            fetch_ms: self.counts.fetch,
            first_byte_ms: apart.then_some(self.first_byte),
            transfer_ms: apart.then_some(self.transfer),
            waits: self.waits,
            series: Series { window_s: self.window.as_secs_f64(), windows: self.windows },
        };
        (row, partitions)
    }
}

/// The time that overlapping intervals cover. They arrive about in the order of their ends.
#[derive(Debug, Clone, Default)]
struct Coverage {
    /// Disjoint, in order.
    recent: Vec<(Instant, Instant)>,
    settled: Duration,
    span: Option<(Instant, Instant)>,
}

impl Coverage {
    fn cover(&mut self, mut from: Instant, mut to: Instant) {
        const KEPT: usize = 4096;
        self.span =
            Some(self.span.map_or((from, to), |(first, last)| (first.min(from), last.max(to))));
        let first = self.recent.partition_point(|&(_, end)| end < from);
        let last = self.recent.partition_point(|&(start, _)| start <= to);
        for &(start, end) in &self.recent[first..last] {
            (from, to) = (from.min(start), to.max(end));
        }
        self.recent.splice(first..last, [(from, to)]);
        if self.recent.len() > 2 * KEPT {
            self.settled += self.recent.drain(..KEPT).map(|(start, end)| end - start).sum();
        }
    }

    fn total(&self) -> Duration {
        self.settled + self.recent.iter().map(|&(start, end)| end - start).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(n: u64) -> Duration {
        Duration::from_millis(n)
    }

    fn stats(origin: Instant) -> BrokerStats {
        BrokerStats::new(StatsOptions {
            origin,
            precision: Precision::Fine,
            decode: true,
            single_consumer: false,
        })
    }

    #[test]
    fn overlapping_lanes_count_once_and_idle_time_not_at_all() {
        let origin = Instant::now();
        let mut stats = stats(origin);
        for (lane, from, to) in [(0, 8, 9), (1, 0, 10), (0, 50, 60), (1, 55, 70)] {
            stats.active([lane], origin + ms(from), origin + ms(to));
        }
        assert_eq!(stats.active.total(), ms(30));
        assert_eq!(stats.partitions[&0].active, ms(11));
    }

    #[test]
    fn a_long_run_keeps_every_sample_in_a_bounded_series() {
        let origin = Instant::now();
        let mut stats = stats(origin);
        for second in 0..5000 {
            let (sent, bytes_only) = (origin + ms(second * 1000), second % 5 == 0);
            stats.sample(Sample {
                partition: Some(0),
                sent,
                time: ms(2),
                queued: Duration::ZERO,
                first_byte: None,
                bytes: 10,
                bytes_only,
            });
        }
        assert!(stats.windows.len() <= MAX_WINDOWS);
        assert_eq!(stats.windows.iter().map(|w| w.wire_bytes).sum::<u64>(), 50_000);
        assert_eq!(stats.windows.iter().map(|w| w.fetch_ms.count()).sum::<u64>(), 4000);
        assert_eq!(stats.fetch_ms().count(), 4000);
    }
}
