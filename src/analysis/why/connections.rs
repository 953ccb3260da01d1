//! What one member's connection to one broker can deliver, going by the test reads.

use std::collections::BTreeMap;

use super::readers::{Flow, Reader};
use crate::analysis::stats::upper_median_by;
use crate::model::{
    BatchSizes, BrokerId, DiagnosedBroker, GroupSamples, Millis, OffsetsFrom, TestRead,
    TopicPartition, Tuning, TypicalFetch,
};

pub struct Connection<'a> {
    pub samples: &'a GroupSamples,
    pub reader: &'a Reader<'a>,
    pub broker: Option<BrokerId>,
    /// Those that fill its fetches.
    pub flows: Vec<&'a Flow<'a>>,
    /// Of each of them, or of the partitions that are most like it.
    batches: Vec<Option<BatchSizes>>,
}

/// One fetch of a connection.
#[derive(Clone, Copy)]
pub struct Fetch {
    pub typical: TypicalFetch,
    pub offsets: f64,
    pub was_held_back: bool,
}

impl Fetch {
    pub fn rate(self) -> f64 {
        self.offsets / self.typical.time.seconds().0
    }
}

/// The reader's connections, with those of its partitions that are `chosen`. Spark has one for each partition.
pub fn connections<'a>(
    samples: &'a GroupSamples,
    reader: &'a Reader<'a>,
    chosen: impl Fn(&Flow) -> bool,
) -> Vec<Connection<'a>> {
    let reads = &samples.reads;
    let is_spark = samples.progress.offsets_from != OffsetsFrom::Group;
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for flow in reader.flows.iter().filter(|flow| chosen(flow)) {
        let id = &flow.samples.id;
        let follower = reads.followers.iter().find(|(other, _)| other == id).map(|it| it.1);
        all.entry((follower.or(flow.samples.leader), is_spark.then_some(id)))
            .or_default()
            .push(flow);
    }
    let batches = |flow: &&Flow| {
        let id = &flow.samples.id;
        let sum = |is_alike: &dyn Fn(&TopicPartition) -> bool| {
            let alike = reads.batches.iter().filter(|(other, _)| is_alike(other));
            Some(alike.map(|it| it.1).sum::<BatchSizes>()).filter(|sum| sum.batches > 0)
        };
        sum(&|it| it == id).or_else(|| sum(&|it| it.topic == id.topic)).or_else(|| sum(&|_| true))
    };
    let connection = |((broker, _), flows): (_, Vec<_>)| {
        let batches = flows.iter().map(batches).collect();
        Connection { samples, reader, broker, flows, batches }
    };
    all.into_iter().map(connection).collect()
}

/// The sum of these connections' rates. Each was timed alone, so several to one broker count only up to the rate at
/// which its link was seen to send.
pub fn together<'a>(rates: impl IntoIterator<Item = (&'a Connection<'a>, f64)>) -> f64 {
    let mut by_broker = BTreeMap::<_, Vec<_>>::new();
    for (connection, rate) in rates {
        by_broker.entry(connection.broker).or_default().push((connection, rate));
    }
    let of_broker = |all: Vec<(&Connection, f64)>| {
        let first = all[0].0;
        let link = first.diagnosed().and_then(|it| it.breakdown.link_mib_per_s);
        let link =
            link.zip(first.bytes_per_offset()).map(|(link, each)| link.bytes_per_s() as f64 / each);
        let taken: f64 = all.iter().map(|(connection, _)| connection.takes()).sum();
        let proven = all.iter().map(|it| it.1).fold(taken, f64::max);
        all.iter().map(|it| it.1).sum::<f64>().min(link.map_or(f64::INFINITY, |it| it.max(proven)))
    };
    by_broker.into_values().map(of_broker).sum()
}

impl Connection<'_> {
    pub fn diagnosed(&self) -> Option<&DiagnosedBroker> {
        self.samples.brokers.iter().find(|broker| Some(broker.id) == self.broker)
    }

    pub fn needs(&self) -> f64 {
        self.flows.iter().map(|flow| flow.needs).sum()
    }

    pub fn takes(&self) -> f64 {
        self.flows.iter().map(|flow| flow.takes).sum()
    }

    pub fn batches(&self) -> BatchSizes {
        self.batches.iter().flatten().copied().sum()
    }

    /// Why its broker has no test reads.
    pub fn problem(&self) -> Option<&str> {
        let untested = &self.samples.reads.untested;
        untested.iter().find(|(id, _)| Some(*id) == self.broker).map(|(_, why)| why.as_str())
    }

    /// With those changes to the consumer's settings.
    pub fn fetch(&self, tunings: &[Tuning]) -> Option<Fetch> {
        let reads = self.samples.reads.test_reads.iter().filter(|read| read.tunings == tunings);
        let own = reads.clone().find(|read| Some(read.broker) == self.broker);
        let was_passed_over = self.broker.is_some()
            && self.problem().is_none()
            && self.samples.reads.test_reads.iter().all(|read| Some(read.broker) != self.broker);
        let typical = || upper_median_by(reads.collect(), |read| read.total_ms.0);
        self.fetch_like(own.or_else(|| typical().filter(|_| was_passed_over))?)
    }

    /// If its broker responded as in that read. The time after the first byte grows with the bytes.
    pub fn fetch_like(&self, read: &TestRead) -> Option<Fetch> {
        let settings = self.samples.consumer.fetch.with(&read.tunings);
        let (mut bytes, mut offsets) = (0.0, 0.0);
        for sizes in &self.batches {
            let sizes = (*sizes)?;
            let batch = sizes.bytes as f64 / sizes.batches as f64;
            let room =
                f64::from(settings.partition_bytes).min(f64::from(settings.response_bytes) - bytes);
            // Only the first batch of a response comes whole if it is too large. The last may be cut, and is lost.
            let whole = (room / batch).floor().max(if bytes == 0.0 { 1.0 } else { 0.0 });
            if whole > 0.0 {
                bytes += room.max(batch);
                offsets += whole * sizes.offsets as f64 / sizes.batches as f64;
            }
        }
        let scale = bytes / read.bytes.max(1) as f64;
        let body = read.total_ms - read.first_byte_ms;
        // Where the body waited for further windows, each takes a round trip as the first did.
        let more_windows = if body >= read.ping_ms * 0.5 { (scale - 1.0).max(0.0) } else { 0.0 };
        let time =
            (read.first_byte_ms + body * scale + read.ping_ms * more_windows).max(Millis(0.001));
        let typical = TypicalFetch { bytes, time, round_trip: read.ping_ms.max(Millis(0.001)) };
        Some(Fetch { typical, offsets, was_held_back: read.was_held_back })
    }

    pub fn rate(&self, tunings: &[Tuning]) -> Option<f64> {
        self.fetch(tunings).map(Fetch::rate)
    }

    /// On the wire.
    pub fn bytes_per_offset(&self) -> Option<f64> {
        let by_fetch = self.fetch(&[]).map(|fetch| fetch.typical.bytes / fetch.offsets);
        by_fetch.or(self.flows.iter().find_map(|flow| flow.samples.bytes_per_offset))
    }
}
