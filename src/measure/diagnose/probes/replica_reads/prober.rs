//! One broker's part in a round: a ping, a large read, the same read again, and a small fetch.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use tokio::time::timeout;

use crate::kafka::cluster;
use crate::kafka::protocol::records::{CountRange, Counted, RecordCounter};
use crate::kafka::protocol::{Connection, ProtocolError, Timing, error_name, fetch};
use crate::measure::diagnose::probes::ping::ping;
use crate::measure::diagnose::probes::{Context, REQUEST_TIMEOUT};
use crate::measure::{BrokerStats, Sample};
use crate::model::{Broker, Read, ReplicaTimes, TopicPartition, lock};

/// Why a broker gave no times in a round.
pub enum ProbeError {
    /// This replica does not hold the offset.
    OffsetMissing,
    NotLeader,
    Throttled(Duration),
    Failed(String),
}

pub struct Prober<'a> {
    context: &'a Context<'a>,
    broker: &'a Broker,
    read_bytes: u32,
    stats: Arc<Mutex<BrokerStats>>,
    connection: Option<Connection>,
    counter: RecordCounter,
    /// Read in this round.
    bytes: u64,
    /// The part of `bytes` beyond the round's allowance that has been waited for already.
    waited_for: u64,
}

impl<'a> Prober<'a> {
    pub fn new(context: &'a Context<'a>, broker: &'a Broker) -> Self {
        Self {
            context,
            broker,
            read_bytes: context.experiment.read_bytes(),
            stats: context.recorder.stats(broker.id),
            connection: None,
            counter: RecordCounter::new(false),
            bytes: 0,
            waited_for: 0,
        }
    }

    /// The bytes read since the last call.
    pub fn take_bytes(&mut self) -> u64 {
        self.waited_for = 0;
        std::mem::take(&mut self.bytes)
    }

    /// Connects, unless it is connected.
    pub async fn connect(&mut self) -> Result<(), ProbeError> {
        if self.connection.is_none() {
            let start = Instant::now();
            let opened =
                Connection::open(self.context.settings, &self.broker.address, REQUEST_TIMEOUT)
                    .await;
            self.connection = Some(opened.map_err(|why| self.failed(&why))?);
            let waits = &mut lock(&self.stats).waits;
            waits.connections += 1;
            waits.connect_s += start.elapsed().into();
        }
        Ok(())
    }

    /// Returns the times and the offset after the large read. `row` is the replica's row in the result.
    pub async fn probe(
        &mut self,
        id: &TopicPartition,
        offset: i64,
        row: usize,
    ) -> Result<(ReplicaTimes, i64), ProbeError> {
        self.connect().await?;
        let at_s = self.context.since_start(Instant::now());
        let ping = ping(self.connection.as_mut().expect("just connected")).await;
        let ping = ping.map_err(|why| self.failed(&why))?;
        let from = fetch::Position { id, offset, leader_epoch: -1 };
        // The small fetch comes last, or it would bring the first read's bytes into the cache.
        let (first, next_offset) = self.read(from, self.read_bytes, row).await?;
        let (cached, _) = self.read(from, self.read_bytes, row).await?;
        let (small_fetch, _) = self.read(from, 1, row).await?;
        let broker = self.broker.id;
        let times = ReplicaTimes {
            broker,
            at_s,
            ping: ping.into(),
            first,
            cached,
            small_fetch: small_fetch.total,
        };
        Ok((times, next_offset))
    }

    async fn read(
        &mut self,
        from: fetch::Position<'_>,
        bytes: u32,
        row: usize,
    ) -> Result<(Read, i64), ProbeError> {
        // A batch comes whole even if it is larger than was asked for, so wait until the cap allows more.
        let over_allowance = self.bytes.saturating_sub(3 * u64::from(self.read_bytes));
        if over_allowance > self.waited_for {
            tokio::time::sleep(Duration::from_secs_f64(
                (over_allowance - self.waited_for) as f64 / self.context.experiment.max_rate as f64,
            ))
            .await;
            self.waited_for = over_allowance;
        }
        let connection = self.connection.as_mut().expect("a failure ends the round");
        let before = connection.tcp_info();
        let fetch = connection.fetch([from], fetch::Options::any_replica(bytes));
        let (timing, counted) = match timeout(REQUEST_TIMEOUT, fetch).await {
            Ok(Ok((timing, response))) => {
                (timing, count(&response, from.offset, &mut self.counter))
            }
            Ok(Err(why)) => return Err(self.failed(&why)),
            Err(_) => {
                self.bytes += u64::from(bytes);
                lock(&self.stats).waits.unanswered_fetches += 1;
                self.connection = None;
                let waited = ProtocolError::Timeout(REQUEST_TIMEOUT);
                return Err(ProbeError::Failed(format!("a fetch of {} got {waited}", from.id)));
            }
        };
        let kernel = before.zip(connection.tcp_info());
        let read_at = timing.sent + timing.total;
        self.bytes += timing.bytes;
        let mut stats = lock(&self.stats);
        if let Err(ProbeError::Throttled(pause)) = &counted {
            stats.waits.throttled_s += (*pause).into();
        }
        let Counted { records, next_offset, .. } = counted?;
        let Timing { sent, first_byte, total, longest_gap, .. } = timing;
        stats.sample(Sample {
            partition: Some(row),
            sent,
            time: total,
            queued: None,
            first_byte: Some(first_byte),
            bytes: timing.bytes,
            bytes_only: bytes < self.read_bytes,
        });
        stats.records(row, (from.offset, next_offset), records, 0, read_at);
        stats.active([row], sent, read_at);
        let read = Read {
            bytes: timing.bytes,
            first_byte: first_byte.into(),
            total: total.into(),
            longest_gap: longest_gap.into(),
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
    response: &fetch::Response,
    from: i64,
    counter: &mut RecordCounter,
) -> Result<Counted, ProbeError> {
    if response.throttle_ms > 0 {
        return Err(ProbeError::Throttled(Duration::from_millis(response.throttle_ms.into())));
    }
    let part = response.partitions.first();
    match (ResponseError::try_from_code(part.map_or(response.error, |part| part.error)), part) {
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
            Err(ProbeError::Failed(format!("it responded with {}", error_name(error.code()))))
        }
    }
}
