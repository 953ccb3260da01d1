//! Climbs the rungs on one broker, over one connection.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use tokio::time::timeout;

use super::{PATIENCE, ms};
use crate::kafka::cluster;
use crate::kafka::config::Settings;
use crate::kafka::protocol::records::{Counted, Counter, Wanted};
use crate::kafka::protocol::{Connection, ProtocolError, Timing, error_name, fetch};
use crate::measure::diagnose::plan::Experiment;
use crate::measure::{Recorder, Sample, Tally};
use crate::model::{Broker, BrokerId, Climb, Read, TopicPartition, lock};

/// Why a climb gave no sample.
pub enum Slip {
    /// This replica does not hold the offset.
    Lacks,
    NotLeader,
    Throttled(Duration),
    Failed(String),
}

pub struct Climber<'a> {
    settings: &'a Settings,
    broker: &'a Broker,
    read_bytes: u32,
    max_rate: f64,
    origin: Instant,
    tally: Arc<Mutex<Tally>>,
    connection: Option<Connection>,
    counter: Counter,
    bytes: u64,
    repaid: u64,
}

impl<'a> Climber<'a> {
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
            tally: recorder.tally(broker.id),
            connection: None,
            counter: Counter::new(false),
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
    pub async fn warm(&mut self) -> Result<(), Slip> {
        if self.connection.is_none() {
            let start = Instant::now();
            let opened = Connection::open(self.settings, &self.broker.address, PATIENCE).await;
            self.connection = Some(opened.map_err(|why| self.failed(&why))?);
            let waits = &mut lock(&self.tally).waits;
            waits.connections += 1;
            waits.connect_s += start.elapsed().as_secs_f64();
        }
        Ok(())
    }

    /// Returns the rungs and the offset after the large read. `row` is its place in the tally.
    pub async fn climb(
        &mut self,
        id: &TopicPartition,
        offset: i64,
        row: usize,
    ) -> Result<(Climb, i64), Slip> {
        self.warm().await?;
        let pinged = timeout(PATIENCE, self.connection.as_mut().expect("warmed").ping()).await;
        let ping = pinged.unwrap_or(Err(ProtocolError::Timeout(PATIENCE)));
        let ping = ping.map_err(|why| self.failed(&why))?;
        let from = fetch::Position { id, offset, leader_epoch: -1 };
        // The small fetch comes last, or it would bring the first read's bytes into the cache.
        let (first, next_offset) = self.read(from, self.read_bytes, row).await?;
        let (again, _) = self.read(from, self.read_bytes, row).await?;
        let (small, _) = self.read(from, 1, row).await?;
        let (broker, at_s) = (self.broker.id, ms(ping.sent - self.origin) / 1000.0);
        let climb = Climb { broker, at_s, ping: ms(ping.total), first, again, small: small.total };
        Ok((climb, next_offset))
    }

    async fn read(
        &mut self,
        from: fetch::Position<'_>,
        bytes: u32,
        row: usize,
    ) -> Result<(Read, i64), Slip> {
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
        let (timing, counted) = match timeout(PATIENCE, fetch).await {
            Ok(Ok((timing, answer))) => (timing, count(&answer, from.offset, &mut self.counter)),
            Ok(Err(why)) => return Err(self.failed(&why)),
            Err(_) => {
                self.bytes += u64::from(bytes);
                lock(&self.tally).waits.unanswered_fetches += 1;
                self.connection = None;
                let waited = ProtocolError::Timeout(PATIENCE);
                return Err(Slip::Failed(format!("a fetch of {} got {waited}", from.id)));
            }
        };
        let (kernel, read_at) = (before.zip(connection.tcp_info()), timing.sent + timing.total);
        self.bytes += timing.bytes;
        let mut tally = lock(&self.tally);
        if let Err(Slip::Throttled(pause)) = &counted {
            tally.waits.throttled_s += pause.as_secs_f64();
        }
        let Counted { records, next_offset, .. } = counted?;
        let Timing { sent, first_byte, total, longest_gap, .. } = timing;
        tally.sample(Sample {
            partition: Some(row),
            sent,
            time: total,
            queued: Duration::ZERO,
            first_byte: Some(first_byte),
            bytes: timing.bytes,
            held: bytes < self.read_bytes,
        });
        tally.records(row, (from.offset, next_offset), records, 0, read_at);
        tally.active([row], sent, read_at);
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

    fn failed(&mut self, why: &ProtocolError) -> Slip {
        self.connection = None;
        Slip::Failed(cluster::unreachable(self.broker.id, &self.broker.address, why))
    }
}

fn count(answer: &fetch::Response, from: i64, counter: &mut Counter) -> Result<Counted, Slip> {
    if answer.throttle_ms > 0 {
        return Err(Slip::Throttled(Duration::from_millis(answer.throttle_ms.into())));
    }
    let part = answer.partitions.first();
    match (ResponseError::try_from_code(part.map_or(answer.error, |part| part.error)), part) {
        (None, Some(part)) if !part.records.is_empty() => {
            let all = Wanted { from, end: i64::MAX, most: u64::MAX };
            // The times hold even for batches that cannot be counted, such as the oldest formats.
            let uncounted = Counted { records: 0, payload_bytes: None, next_offset: from + 1 };
            Ok(counter.count(part.records, &[], all).unwrap_or(uncounted))
        }
        (None | Some(ResponseError::OffsetOutOfRange | ResponseError::OffsetNotAvailable), _) => {
            Err(Slip::Lacks)
        }
        (Some(ResponseError::NotLeaderOrFollower | ResponseError::ReplicaNotAvailable), _) => {
            Err(Slip::NotLeader)
        }
        (Some(error), _) => Err(Slip::Failed(format!("it answered {}", error_name(error.code())))),
    }
}
