//! The wire engine: our own fetches, one at a time on one connection, into one reused buffer.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use tokio::time::{sleep, timeout};

use super::{LeaseRecorder, Reader};
use crate::kafka::cluster;
use crate::kafka::config::Settings;
use crate::kafka::protocol::records::{CountRange, RecordCounter};
use crate::kafka::protocol::{Connection, ProtocolError, error_name, fetch};
use crate::kafka::runtime::{LocalRuntime, runtime};
use crate::kafka::stop::Stop;
use crate::measure::Sample;
use crate::measure::perf::engine::pacer::VirtualQueue;
use crate::measure::perf::scheduler::{BrokerError, Cursor, Lease, MAX_THROTTLE, PartitionError};
use crate::model::error::Result;
use crate::model::{Broker, BrokerId, FetchOptions, lock};

/// The pause after a response that should have held records and did not, as with tiered storage.
const EMPTY_BACKOFF: Duration = Duration::from_millis(20);

/// The brokers as they were last known, which the session keeps up to date.
pub type Brokers = Arc<Mutex<BTreeMap<BrokerId, Broker>>>;

pub struct WireReader {
    lane: Lane,
    stop: Stop,
    runtime: LocalRuntime,
}

struct Lane {
    settings: Settings,
    broker: BrokerId,
    brokers: Brokers,
    options: FetchOptions,
    connection: Option<Connection>,
    counter: RecordCounter,
    /// Whether the broker may still have this connection muted for a quota.
    muted: bool,
    queue: VirtualQueue,
    /// The size of the last response, as an estimate of the next.
    expected_bytes: u64,
}

impl WireReader {
    pub fn new(
        settings: &Settings,
        broker: BrokerId,
        brokers: &Brokers,
        options: FetchOptions,
        stop: &Stop,
    ) -> Result<Self> {
        let settings = settings.clone();
        let counter = RecordCounter::new(options.decode);
        let lane = Lane {
            settings,
            broker,
            brokers: brokers.clone(),
            options,
            connection: None,
            counter,
            muted: false,
            queue: VirtualQueue::default(),
            expected_bytes: options.fetch_size.into(),
        };
        Ok(Self { lane, stop: stop.clone(), runtime: runtime()? })
    }
}

impl Reader for WireReader {
    fn read(&mut self, lease: &mut Lease, recorder: &mut LeaseRecorder) -> Result<(), BrokerError> {
        let read = self.runtime.block_on(self.stop.or(self.lane.read(lease, recorder)));
        let read = read.unwrap_or(Err(BrokerError::Interrupted));
        if read.is_err() {
            self.lane.connection = None;
        }
        read
    }
}

/// The result of one fetch.
enum FetchOutcome {
    Progress,
    Nothing,
    /// It would be due only after the run's time is up.
    NotDue,
    /// The broker asks for this pause.
    Throttled(Duration),
}

impl Lane {
    async fn read(
        &mut self,
        lease: &mut Lease,
        recorder: &mut LeaseRecorder<'_>,
    ) -> Result<(), BrokerError> {
        let mut last_progress = Instant::now();
        let mut throttled = Duration::ZERO;
        loop {
            let fetched = self
                .fetch(lease, recorder)
                .await
                .map_err(|why| self.broker_error(why, recorder))?;
            let pause = match fetched {
                FetchOutcome::NotDue => return Ok(()),
                FetchOutcome::Progress if lease.is_over() => return Ok(()),
                FetchOutcome::Progress => {
                    last_progress = Instant::now();
                    throttled = Duration::ZERO;
                    continue;
                }
                FetchOutcome::Throttled(_) if throttled >= MAX_THROTTLE => {
                    lease.fail_open_cursors(&PartitionError::QuotaTooSmall);
                    return Ok(());
                }
                FetchOutcome::Throttled(pause) => {
                    throttled += pause;
                    let left = lease
                        .deadline
                        .map_or(pause, |at| at.saturating_duration_since(Instant::now()));
                    let pause = pause.min(left);
                    recorder.throttled(pause);
                    last_progress = Instant::now() + pause;
                    pause
                }
                FetchOutcome::Nothing if last_progress.elapsed() >= self.options.timeout() => {
                    lease.fail_open_cursors(&PartitionError::NoRecords);
                    return Ok(());
                }
                FetchOutcome::Nothing => EMPTY_BACKOFF,
            };
            sleep(pause).await;
            recorder.paused(pause);
            if let Some(pacer) = recorder.pacer {
                lock(pacer).restart();
            }
            if lease.is_out_of_time() {
                return Ok(());
            }
        }
    }

    fn broker_error(&self, why: ProtocolError, recorder: &mut LeaseRecorder) -> BrokerError {
        let described = cluster::unreachable_message(
            self.broker,
            &lock(&self.brokers)[&self.broker].address,
            &why,
        );
        match why {
            ProtocolError::Timeout(_) => {
                recorder.timed_out();
                BrokerError::Timeout
            }
            _ if why.is_transient() => BrokerError::Disconnected(described),
            _ => BrokerError::Refused(described),
        }
    }

    async fn fetch(
        &mut self,
        lease: &mut Lease,
        recorder: &mut LeaseRecorder<'_>,
    ) -> Result<FetchOutcome, ProtocolError> {
        let limit = self.options.timeout();
        let isolation = self.options.isolation_level;
        let single_consumer = self.options.single_consumer;
        let connection = match &mut self.connection {
            Some(connection) => connection,
            closed => {
                let start = Instant::now();
                let address = lock(&self.brokers)[&self.broker].address.clone();
                let connection = Connection::open(&self.settings, &address, limit).await?;
                recorder.connected(start.elapsed());
                closed.insert(connection)
            }
        };
        let due =
            recorder.pacer.map(|pacer| lock(pacer).reserve(self.expected_bytes, Instant::now()));
        if let Some(due) = due {
            let from = Instant::now();
            let until = lease.deadline.map_or(due, |deadline| deadline.min(due));
            sleep_until(until).await;
            recorder.waited(from, from.elapsed());
            if until < due {
                return Ok(FetchOutcome::NotDue);
            }
        }
        let request = fetch::Options {
            partition_bytes: self.options.fetch_size,
            response_bytes: self.options.response_bytes(),
            isolation,
            any_replica: false,
        };
        let from = lease.cursors.iter().filter(|c| c.is_open()).map(|c| fetch::Position {
            id: &c.id,
            offset: c.position,
            leader_epoch: c.leader_epoch,
        });
        let fetched = timeout(limit, connection.fetch(from, request)).await;
        let (timing, response) = fetched.map_err(|_| ProtocolError::Timeout(limit))??;

        let queued = due.map(|due| self.queue.wait_time(due, timing.total));
        if let Some(pacer) = recorder.pacer {
            lock(pacer).correct(self.expected_bytes, timing.bytes);
        }
        self.expected_bytes = timing.bytes;
        let throttle = Duration::from_millis(response.throttle_ms.into());
        let delayed = !throttle.is_zero() && !response.throttles_afterwards;
        let bytes_only =
            std::mem::replace(&mut self.muted, !throttle.is_zero() && !delayed) || delayed;
        if delayed {
            recorder.throttled(throttle);
        }
        if response.partitions.iter().any(|part| !part.records.is_empty()) {
            recorder.sample(Sample {
                partition: (!single_consumer).then(|| lease.cursors[0].index),
                sent: timing.sent,
                time: timing.total,
                queued,
                first_byte: Some(timing.first_byte),
                bytes: timing.bytes,
                bytes_only,
            });
        } else if throttle.is_zero() {
            recorder.empty(timing.sent, timing.total);
        } else {
            recorder.waited(timing.sent, timing.total);
        }
        if response.error != 0 {
            let why = format!("the broker refused the fetch: {}", error_name(response.error));
            return Err(ProtocolError::Refused(why));
        }

        let mut progress = false;
        // Partitions come back in the order of the request, so each search starts at the last
        // match.
        let mut at = 0;
        for part in &response.partitions {
            let matches = |c: &Cursor| c.id.partition == part.partition && c.id.topic == part.topic;
            let count = lease.cursors.len();
            let Some(found) =
                (at..at + count).map(|i| i % count).find(|&i| matches(&lease.cursors[i]))
            else {
                continue;
            };
            at = found;
            progress |=
                count_partition(part, &mut lease.cursors[found], &mut self.counter, recorder);
        }
        // A full response holds only the first partitions, so those that were served go to the
        // back.
        let served = response.partitions.iter().filter(|part| !part.records.is_empty()).count();
        let count = lease.cursors.len();
        lease.cursors.rotate_left(served % count);
        Ok(match (self.muted, progress) {
            (_, true) => FetchOutcome::Progress,
            (true, false) => FetchOutcome::Throttled(throttle),
            (false, false) => FetchOutcome::Nothing,
        })
    }
}

/// tokio's timer is late by up to a millisecond, so the thread itself sleeps the last stretch.
async fn sleep_until(at: Instant) {
    let left = || at.saturating_duration_since(Instant::now());
    if let Some(coarse) = left().checked_sub(Duration::from_millis(2)) {
        sleep(coarse).await;
    }
    std::thread::sleep(left());
}

/// Counts one partition of a response. Returns whether its cursor moved or got an error.
fn count_partition(
    part: &fetch::Partition,
    cursor: &mut Cursor,
    counter: &mut RecordCounter,
    recorder: &mut LeaseRecorder,
) -> bool {
    if !cursor.is_open() {
        return false;
    }
    if let Some(error) = ResponseError::try_from_code(part.error) {
        cursor.error = Some(partition_error(error, &cursor.id.topic));
        return true;
    }
    let wanted =
        CountRange { from: cursor.position, end: cursor.end, max_records: cursor.remaining };
    match counter.count(part.records, &part.aborted, wanted) {
        Ok(counted) if counted.next_offset == cursor.position => return false,
        Ok(counted) => {
            recorder.advance(
                cursor,
                counted.next_offset,
                counted.records,
                counted.payload_bytes.unwrap_or(0),
            );
        }
        Err(why) => cursor.error = Some(PartitionError::Failed(why.to_string())),
    }
    true
}

fn partition_error(error: ResponseError, topic: &str) -> PartitionError {
    let message = format!("the broker responded with {}", error_name(error.code()));
    match error {
        ResponseError::OffsetOutOfRange => PartitionError::OutOfRange,
        ResponseError::TopicAuthorizationFailed => {
            PartitionError::Failed(cluster::acl_message("Read", "topic", topic))
        }
        ResponseError::CorruptMessage => PartitionError::Failed(message),
        _ if error.is_retriable() => PartitionError::Moved(message),
        _ => PartitionError::Failed(message),
    }
}
