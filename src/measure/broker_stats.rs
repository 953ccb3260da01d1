//! Adds up one broker's samples as they come, in memory that does not grow with their number.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::kafka::protocol::Timing;
use crate::model::{
    Breakdown, Broker, BrokerRow, CompactHistogram, Latency, PartitionRow, Precision, Series,
    TcpFigures, Volume, Waits, Window,
};
use crate::system::clock::Instant;

/// One Fetch request that brought records.
#[derive(Debug, Clone, Copy)]
pub struct Sample {
    /// The partition's index in the plan; `None` if the request covered several.
    pub partition: Option<usize>,
    pub sent: Instant,
    pub time: Duration,
    /// How long it waited, after it was due, for the fetches before it; `None` without a set rate.
    pub queued: Option<Duration>,
    pub first_byte: Option<Duration>,
    pub bytes: u64,
    pub kind: SampleKind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SampleKind {
    Timed,
    /// The broker had to read it from tiered storage, so its time is kept apart.
    Remote,
    /// Its time does not count: a quota delayed it, this process stood still meanwhile, or it is not
    /// of the size being measured.
    BytesOnly,
}

impl Sample {
    /// A request that did not queue and belongs to no one partition.
    pub fn of(timing: &Timing, kind: SampleKind) -> Self {
        let &Timing { sent, total: time, bytes, .. } = timing;
        Self { partition: None, sent, time, queued: None, first_byte: None, bytes, kind }
    }

    /// Records its time with the queue in `fetch`, and at a set rate without it in `service`.
    fn record(&self, fetch: &mut Latency, service: &mut Option<Latency>, precision: Precision) {
        fetch.record(self.queued.unwrap_or_default() + self.time);
        if self.queued.is_some() {
            service.get_or_insert_with(|| Latency::new(precision)).record(self.time);
        }
    }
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
    precision: Precision,
    fetch: Latency,
    service: Option<Latency>,
    remote: Option<Latency>,
    /// Response sizes, within 5%.
    sizes: CompactHistogram,
    largest: u64,
}

impl Counts {
    fn new(precision: Precision) -> Self {
        Self {
            records: 0,
            payload_bytes: 0,
            wire_bytes: 0,
            precision,
            fetch: Latency::new(precision),
            service: None,
            remote: None,
            sizes: CompactHistogram::new(1),
            largest: 0,
        }
    }

    fn sample(&mut self, sample: &Sample) {
        self.wire_bytes += sample.bytes;
        if sample.kind == SampleKind::Remote {
            self.remote.get_or_insert_with(|| Latency::new(self.precision)).record(sample.time);
        } else if sample.kind == SampleKind::Timed {
            sample.record(&mut self.fetch, &mut self.service, self.precision);
            self.sizes.record(sample.bytes, 1);
            self.largest = self.largest.max(sample.bytes);
        }
    }

    fn volume(&self, options: StatsOptions, active: Duration) -> Volume {
        let payload_bytes = options.decode.then_some(self.payload_bytes);
        Volume {
            records: self.records,
            payload_bytes,
            wire_bytes: Some(self.wire_bytes),
            ..Volume::default()
        }
        .over(Some(active.into()))
    }

    fn median_size(&self) -> Option<u64> {
        (self.sizes.count() > 0).then(|| self.sizes.full().value_at_quantile(0.5).min(self.largest))
    }
}

#[derive(Debug, Clone)]
struct PartitionStats {
    counts: Counts,
    active: Duration,
    /// In place of `active`, if several lanes read it at once.
    shared: Option<Box<Coverage>>,
    offsets: Option<(i64, i64)>,
}

#[derive(Debug, Clone)]
pub struct BrokerStats {
    options: StatsOptions,
    counts: Counts,
    first_byte: Latency,
    transfer: Latency,
    pub tcp: Option<TcpFigures>,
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
            tcp: None,
            waits: Waits::default(),
            partitions: BTreeMap::new(),
            window: Series::FIRST_WINDOW,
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
        if sample.kind == SampleKind::Timed {
            sample.record(&mut window.fetch_ms, &mut window.service_ms, Precision::Coarse);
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

    /// Adds the time for which one lane read these partitions, each with whether other lanes may
    /// read it too.
    pub fn active(
        &mut self,
        partitions: impl IntoIterator<Item = (usize, bool)>,
        from: Instant,
        to: Instant,
    ) {
        for (index, is_shared) in partitions {
            let partition = self.partition(index);
            match is_shared {
                true => partition.shared.get_or_insert_default().cover(from, to),
                false => partition.active += to - from,
            }
        }
        self.active.cover(from, to);
    }

    fn partition(&mut self, index: usize) -> &mut PartitionStats {
        let precision = self.options.precision;
        let new = || PartitionStats {
            counts: Counts::new(precision),
            active: Duration::ZERO,
            shared: None,
            offsets: None,
        };
        self.partitions.entry(index).or_insert_with(new)
    }

    fn window_at(&mut self, at: Instant) -> &mut Window {
        let since = at - self.options.origin;
        while since >= self.window * Series::MAX_WINDOWS as u32 {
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
                for window in pair {
                    joined.add(window);
                }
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
        let options = self.options;
        let volume = self.volume();
        let partition = |(index, stats): (usize, PartitionStats)| {
            let active = stats.shared.map_or(stats.active, |shared| shared.total());
            let mut volume = stats.counts.volume(options, active);
            if options.single_consumer {
                volume.wire_bytes = None;
                volume.mib_per_s = None;
            }
            let row = PartitionRow {
                broker: Some(broker.id),
                start_offset: stats.offsets.map(|offsets| offsets.0),
                next_offset: stats.offsets.map(|offsets| offsets.1),
                volume,
                active_s: active.into(),
                response_bytes: stats.counts.median_size(),
                fetch_ms: stats.counts.fetch,
                service_ms: stats.counts.service,
                remote_ms: stats.counts.remote,
                ..PartitionRow::default()
            };
            (index, row)
        };
        let partitions = self.partitions.into_iter().map(partition).collect();
        let has_first_bytes = self.first_byte.count() > 0;
        let row = BrokerRow {
            broker,
            volume,
            active_s: self.active.total().into(),
            response_bytes: self.counts.median_size(),
            fetch_ms: self.counts.fetch,
            service_ms: self.counts.service,
            remote_ms: self.counts.remote,
            first_byte_ms: has_first_bytes.then_some(self.first_byte),
            transfer_ms: has_first_bytes.then_some(self.transfer),
            estimated_service_ms: None,
            tcp: self.tcp,
            breakdown: Breakdown::default(),
            earlier_round_trip_ms: None,
            waits: self.waits,
            series: Series { window_s: self.window.into(), windows: self.windows },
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
            stats.active([(lane, false)], origin + ms(from), origin + ms(to));
        }
        assert_eq!(stats.active.total(), ms(30));
        assert_eq!(stats.partitions[&0].active, ms(11));
    }

    #[test]
    fn at_a_set_rate_fetch_times_are_kept_with_and_without_the_queue() {
        let origin = Instant::now();
        let mut stats = stats(origin);
        stats.sample(Sample {
            partition: Some(0),
            sent: origin,
            time: ms(2),
            queued: Some(ms(900)),
            first_byte: None,
            bytes: 10,
            kind: SampleKind::Timed,
        });
        let partition = &stats.partitions[&0].counts;
        for (fetch, service) in [
            (&stats.counts.fetch, &stats.counts.service),
            (&partition.fetch, &partition.service),
            (&stats.windows[0].fetch_ms, &stats.windows[0].service_ms),
        ] {
            assert_eq!(fetch.max(), Some(ms(902).into()));
            assert_eq!(service.as_ref().unwrap().max(), Some(ms(2).into()));
        }
    }

    #[test]
    fn a_long_run_keeps_every_sample_in_a_bounded_series() {
        let origin = Instant::now();
        let mut stats = stats(origin);
        for second in 0..5000 {
            stats.sample(Sample {
                partition: Some(0),
                sent: origin + ms(second * 1000),
                time: ms(2),
                queued: None,
                first_byte: None,
                bytes: 10,
                kind: if second % 5 == 0 { SampleKind::BytesOnly } else { SampleKind::Timed },
            });
        }
        assert!(stats.windows.len() <= Series::MAX_WINDOWS);
        assert_eq!(stats.windows.iter().map(|w| w.wire_bytes).sum::<u64>(), 50_000);
        assert_eq!(stats.windows.iter().map(|w| w.fetch_ms.count()).sum::<u64>(), 4000);
        assert_eq!(stats.fetch_ms().count(), 4000);
    }
}
