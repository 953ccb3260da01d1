//! An open-loop producer for one partition. A record that it cannot send in time waits, and that
//! wait is in its time.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use kafka_protocol::ResponseError;

use super::schedule::{Arrivals, Schedule};
use super::stamp::Stamp;
use crate::kafka::cluster::acl_message;
use crate::kafka::protocol::batch_builder::BatchBuilder;
use crate::kafka::protocol::responses::Produced;
use crate::kafka::protocol::{Connection, Pipeline, ProtocolError, error_name};
use crate::measure::diagnose::{KEY, within};
use crate::measure::lane::TIMEOUT;
use crate::measure::seed::RecordSpec;
use crate::model::{Latency, TopicPartition, Workload};
use crate::system::clock::{self, Instant};

/// The runtime's timers are up to this late.
const TIMER: Duration = Duration::from_millis(1);
/// How soon it notices that the trial was cut short.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

pub struct Producer {
    id: TopicPartition,
    workload: Workload,
    phase: f64,
    /// More than a batch holds, so that no codec finds one twice.
    values: Vec<Vec<u8>>,
    builder: BatchBuilder,
    /// Its records in all trials that have ended.
    pub sent: u64,
}

/// What one producer did in one trial. Its records are numbered from 0.
#[derive(Default)]
pub struct Written {
    pub acknowledged: Arrivals,
    /// The offset after the last of those.
    pub end_offset: Option<i64>,
    pub request_ms: Latency,
    pub wire_bytes: u64,
    sent: u64,
    /// How long the others had waited at the end.
    pub unsent: Latency,
    /// In building batches.
    pub busy: Duration,
    pub is_throttled: bool,
}

struct Request {
    records: Range<u64>,
    bytes: u64,
    sent: Instant,
}

impl Producer {
    pub fn new(id: TopicPartition, workload: Workload, phase: f64) -> Self {
        let bytes = workload.record_bytes as usize - KEY.len() - Stamp::BYTES;
        let spec =
            RecordSpec { bytes: bytes..=bytes, compressibility: workload.compressibility, seed: 1 };
        let value = |number| {
            let mut value = Vec::new();
            spec.record(id.partition, number, &mut value);
            value
        };
        let values = (0..=workload.records_per_batch() as i64).map(value).collect();
        Self {
            id,
            workload,
            phase,
            values,
            builder: BatchBuilder::new(workload.compression),
            sent: 0,
        }
    }

    pub async fn run(
        &mut self,
        connection: &mut Connection,
        schedule: &Schedule,
        written: &mut Written,
    ) -> Result<(), ProtocolError> {
        let outcome = self.write(connection, schedule, written).await;
        self.sent += written.sent;
        let now = Instant::now();
        for record in written.sent..schedule.count(now, self.phase) {
            written.unsent.record(now - schedule.due(record, self.phase));
        }
        outcome
    }

    async fn write(
        &mut self,
        connection: &mut Connection,
        schedule: &Schedule,
        written: &mut Written,
    ) -> Result<(), ProtocolError> {
        let mut pipeline = Pipeline::new(connection);
        let mut in_flight = VecDeque::<Request>::new();
        let per_batch = self.workload.records_per_batch();
        let linger = self.workload.linger_ms.seconds().duration();
        let phase = self.phase;
        loop {
            let (now, next) = (Instant::now(), written.sent);
            let has_more = next < schedule.count(schedule.end(), phase) && schedule.may_send(now);
            match in_flight.front() {
                None if !has_more => return Ok(()),
                Some(oldest) if now - oldest.sent > TIMEOUT => {
                    return Err(ProtocolError::Timeout(TIMEOUT));
                }
                _ => {}
            }
            let mut wait = LONGEST_WAIT;
            if has_more && pipeline.has_room() {
                let full = schedule.due(next + per_batch - 1, phase);
                let left = full.min(schedule.due(next, phase) + linger) - now;
                let records = next..schedule.count(now, phase).min(next + per_batch);
                if left < TIMER / 4 && !records.is_empty() {
                    let due = |record| schedule.due(record, phase) - schedule.start;
                    let batch = self.batch(records.clone(), due);
                    written.busy += now.elapsed();
                    written.sent = records.end;
                    let bytes = batch.len() as u64;
                    pipeline.send(&self.id, batch, self.workload.acks, TIMEOUT).await?;
                    in_flight.push_back(Request { records, bytes, sent: Instant::now() });
                    continue;
                } else if left < 3 * TIMER && in_flight.is_empty() {
                    std::thread::sleep(left);
                    continue;
                }
                wait = left.saturating_sub(2 * TIMER).clamp(TIMER / 4, LONGEST_WAIT);
            }
            if let Some(response) =
                clock::timeout(wait, pipeline.progress()).await.transpose()?.flatten()
            {
                let request = in_flight.pop_front().expect("each response has its request");
                self.note(&response, request, schedule, written)?;
            }
        }
    }

    /// Sends so many records outside any trial, in one batch, and waits for the response. Returns whether
    /// it was throttled.
    pub async fn send(
        &mut self,
        connection: &mut Connection,
        records: u64,
    ) -> Result<bool, ProtocolError> {
        let batch = self.batch(0..records, |_| Duration::ZERO);
        self.sent += records;
        let mut pipeline = Pipeline::new(connection);
        pipeline.send(&self.id, batch, self.workload.acks, TIMEOUT).await?;
        let response = loop {
            if let Some(response) = within(TIMEOUT, pipeline.progress()).await? {
                break response;
            }
        };
        self.first_offset(&response)?;
        Ok(response.throttle_ms > 0)
    }

    fn batch(&mut self, records: Range<u64>, due: impl Fn(u64) -> Duration) -> bytes::Bytes {
        for record in records {
            let value = &self.values[record as usize % self.values.len()];
            let stamp = Stamp { sequence: self.sent + record, due: due(record) };
            self.builder.push(KEY, [&stamp.to_bytes(), value]);
        }
        self.builder.finish()
    }

    fn first_offset(&self, response: &Produced) -> Result<i64, ProtocolError> {
        let told = response.partitions.get(&self.id);
        let &(code, offset) =
            told.ok_or(ProtocolError::Malformed("it leaves the partition out".into()))?;
        if let Some(error) = ResponseError::try_from_code(code) {
            return Err(ProtocolError::Refused(match error {
                ResponseError::TopicAuthorizationFailed => {
                    acl_message("Write", "topic", &self.id.topic)
                }
                ResponseError::MessageTooLarge => {
                    "its message.max.bytes is too small; lower batch_size or record_size".into()
                }
                _ => format!("writing to {} failed with {}", self.id, error_name(code)),
            }));
        }
        Ok(offset)
    }

    fn note(
        &self,
        response: &Produced,
        request: Request,
        schedule: &Schedule,
        written: &mut Written,
    ) -> Result<(), ProtocolError> {
        let (now, offset) = (Instant::now(), self.first_offset(response)?);
        if response.throttle_ms > 0 {
            // Applications may share the quota.
            written.is_throttled = true;
            schedule.cut();
        }
        written.end_offset = Some(offset + (request.records.end - request.records.start) as i64);
        written.wire_bytes += request.bytes;
        written.request_ms.record(now - request.sent);
        let due = request.records.map(|record| schedule.due(record, self.phase));
        written.acknowledged.note(schedule, now, due);
        Ok(())
    }
}
