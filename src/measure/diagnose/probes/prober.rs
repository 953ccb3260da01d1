//! Climbs the rungs on one broker, over one connection.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use tokio::time::timeout;

use super::{REQUEST_TIMEOUT, ms};
use crate::kafka::cluster;
use crate::kafka::config::Settings;
use crate::kafka::protocol::records::{CountRange, Counted, RecordCounter};
use crate::kafka::protocol::{Connection, ProtocolError, Timing, error_name, fetch};
use crate::measure::diagnose::plan::Experiment;
use crate::measure::{BrokerStats, Recorder, Sample};
use crate::model::{Broker, BrokerId, ProbeSet, Read, TopicPartition, lock};

/// Why a climb gave no sample.
pub enum ProbeError {
    /// This replica does not hold the offset.
    OffsetMissing,
    NotLeader,
    Throttled(Duration),
    Failed(String),
}

pub struct Prober<'a> {
    settings: &'a Settings,
    broker: &'a Broker,
    read_bytes: u32,
    max_rate: f64,
    origin: Instant,
    stats: Arc<Mutex<BrokerStats>>,
    connection: Option<Connection>,
    counter: RecordCounter,
    bytes: u64,
    repaid: u64,
}

impl<'a> Prober<'a> {
    pub fn new(
        settings: &'a Settings,
        broker: &'a Broker,
        experiment: &Experiment,
        recorder: &Recorder,
    ) -> Self {
        Self {
            settings,
            broker,
            read_bytes: experiment.read_bytes(),
            max_rate: experiment.max_rate as f64,
            origin: recorder.origin(),
            stats: recorder.stats(broker.id),
            connection: None,
            counter: RecordCounter::new(false),
            bytes: 0,
            repaid: 0,
        }
    }

    pub fn id(&self) -> BrokerId {
        self.broker.id
    }

    /// The bytes read since the last call.
    pub fn take_bytes(&mut self) -> u64 {
        self.repaid = 0;
        std::mem::take(&mut self.bytes)
    }

    /// Connects, unless it is connected.
    pub async fn warm(&mut self) -> Result<(), ProbeError> {
        if self.connection.is_none() {
            let start = Instant::now();
            let opened =
                Connection::open(self.settings, &self.broker.address, REQUEST_TIMEOUT).await;
            self.connection = Some(opened.map_err(|why| self.failed(&why))?);
            let waits = &mut lock(&self.stats).waits;
            waits.connections += 1;
            waits.connect_s += start.elapsed().as_secs_f64();
        }
        Ok(())
    }

    /// Returns the rungs and the offset after the large read. `row` is its place in the tally.
    pub async fn probe_set(
        &mut self,
        id: &TopicPartition,
        offset: i64,
        row: usize,
    ) -> Result<(ProbeSet, i64), ProbeError> {
        self.warm().await?;
        let pinged =
            timeout(REQUEST_TIMEOUT, self.connection.as_mut().expect("warmed").ping()).await;
        let ping = pinged.unwrap_or(Err(ProtocolError::Timeout(REQUEST_TIMEOUT)));
        let ping = ping.map_err(|why| self.failed(&why))?;
        let from = fetch::Position { id, offset, leader_epoch: -1 };
        // The small fetch comes last, or it would bring the first read's bytes into the cache.
        let (first, next_offset) = self.read(from, self.read_bytes, row).await?;
        let (cached, _) = self.read(from, self.read_bytes, row).await?;
        let (small_fetch, _) = self.read(from, 1, row).await?;
        let (broker, at_s) = (self.broker.id, ms(ping.sent - self.origin) / 1000.0);
        let probe_set = ProbeSet {
            broker,
            at_s,
            ping: ms(ping.total),
            first,
            cached,
            small_fetch: small_fetch.total,
        };
        Ok((probe_set, next_offset))
    }

    async fn read(
        &mut self,
        from: fetch::Position<'_>,
        bytes: u32,
        row: usize,
    ) -> Result<(Read, i64), ProbeError> {
        // A batch comes whole even if it is larger than what was paid for in advance.
        let owed = self.bytes.saturating_sub(3 * u64::from(self.read_bytes));
        if owed > self.repaid {
            tokio::time::sleep(Duration::from_secs_f64(
                (owed - self.repaid) as f64 / self.max_rate,
            ))
            .await;
            self.repaid = owed;
        }
        let connection = self.connection.as_mut().expect("a climb ends with its connection");
        let before = connection.tcp_info();
        let fetch = connection.fetch([from], fetch::Options::any_replica(bytes));
        let (timing, counted) = match timeout(REQUEST_TIMEOUT, fetch).await {
            Ok(Ok((timing, answer))) => (timing, count(&answer, from.offset, &mut self.counter)),
            Ok(Err(why)) => return Err(self.failed(&why)),
            Err(_) => {
                self.bytes += u64::from(bytes);
                lock(&self.stats).waits.unanswered_fetches += 1;
                self.connection = None;
                let waited = ProtocolError::Timeout(REQUEST_TIMEOUT);
                return Err(ProbeError::Failed(format!("a fetch of {} got {waited}", from.id)));
            }
        };
        let (kernel, read_at) = (before.zip(connection.tcp_info()), timing.sent + timing.total);
        self.bytes += timing.bytes;
        let mut stats = lock(&self.stats);
        if let Err(ProbeError::Throttled(pause)) = &counted {
            stats.waits.throttled_s += pause.as_secs_f64();
        }
        let Counted { records, next_offset, .. } = counted?;
        let Timing { sent, first_byte, total, longest_gap, .. } = timing;
        stats.sample(Sample {
            partition: Some(row),
            sent,
            time: total,
            queued: Duration::ZERO,
            first_byte: Some(first_byte),
            bytes: timing.bytes,
            bytes_only: bytes < self.read_bytes,
        });
        stats.records(row, (from.offset, next_offset), records, 0, read_at);
        stats.active([row], sent, read_at);
        let read = Read {
            bytes: timing.bytes,
            first_byte: ms(first_byte),
            total: ms(total),
            longest_gap: ms(longest_gap),
            packets: kernel.map(|(a, b)| b.packets.wrapping_sub(a.packets)),
            out_of_order: kernel.map(|(a, b)| b.out_of_order.wrapping_sub(a.out_of_order)),
        };
        Ok((read, next_offset))
    }

    fn failed(&mut self, why: &ProtocolError) -> ProbeError {
        self.connection = None;
        ProbeError::Failed(cluster::unreachable_message(self.broker.id, &self.broker.address, why))
    }
}

fn count(
    answer: &fetch::Response,
    from: i64,
    counter: &mut RecordCounter,
) -> Result<Counted, ProbeError> {
    if answer.throttle_ms > 0 {
        return Err(ProbeError::Throttled(Duration::from_millis(answer.throttle_ms.into())));
    }
    let part = answer.partitions.first();
    match (ResponseError::try_from_code(part.map_or(answer.error, |part| part.error)), part) {
        (None, Some(part)) if !part.records.is_empty() => {
            let all = CountRange { from, end: i64::MAX, max_records: u64::MAX };
            // The times hold even for batches that cannot be counted, such as the oldest formats.
            let uncounted = Counted { records: 0, payload_bytes: None, next_offset: from + 1 };
            Ok(counter.count(part.records, &[], all).unwrap_or(uncounted))
        }
        (None | Some(ResponseError::OffsetOutOfRange | ResponseError::OffsetNotAvailable), _) => {
            Err(ProbeError::OffsetMissing)
        }
        (Some(ResponseError::NotLeaderOrFollower | ResponseError::ReplicaNotAvailable), _) => {
            Err(ProbeError::NotLeader)
        }
        (Some(error), _) => {
            Err(ProbeError::Failed(format!("it answered {}", error_name(error.code()))))
        }
    }
}
