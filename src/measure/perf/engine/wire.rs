//! The wire engine: our own fetches, one at a time on one connection, into one reused buffer.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use tokio::time::{sleep, timeout};

use super::{Meter, Reader};
use crate::kafka::cluster;
use crate::kafka::config::Settings;
use crate::kafka::protocol::records::{Counter, Wanted};
use crate::kafka::protocol::{Connection, ProtocolError, error_name, fetch};
use crate::kafka::stop::{Local, Stop, runtime};
use crate::measure::Sample;
use crate::measure::perf::engine::pacer::Queue;
use crate::measure::perf::scheduler::{
    BrokerError, Cursor, LONGEST_THROTTLE, Lease, PartitionError,
};
use crate::model::error::Result;
use crate::model::{Broker, BrokerId, FetchOptions, lock};

/// The pause after an answer that should have held records, as tiered storage gives.
const EMPTY_BACKOFF: Duration = Duration::from_millis(20);

/// The brokers as they were last known, which the session keeps up to date.
pub type Brokers = Arc<Mutex<BTreeMap<BrokerId, Broker>>>;

pub struct WireReader {
    lane: Lane,
    stop: Stop,
    runtime: Local,
}

struct Lane {
    settings: Settings,
    broker: BrokerId,
    brokers: Brokers,
    options: FetchOptions,
    connection: Option<Connection>,
    counter: Counter,
    /// Whether the broker may still have this connection muted for a quota.
    muted: bool,
    queue: Queue,
    /// The size of the last answer, as a guess at the next.
    usual_bytes: u64,
}

impl WireReader {
    pub fn new(
        settings: &Settings,
        broker: BrokerId,
        brokers: &Brokers,
        options: FetchOptions,
        stop: &Stop,
    ) -> Result<Self> {
        let (settings, counter) = (settings.clone(), Counter::new(options.decode));
        let lane = Lane {
            settings,
            broker,
            brokers: brokers.clone(),
            options,
            connection: None,
            counter,
            muted: false,
            queue: Queue::default(),
            usual_bytes: options.fetch_size.into(),
        };
        Ok(Self { lane, stop: stop.clone(), runtime: runtime()? })
    }
}

impl Reader for WireReader {
    fn read(&mut self, lease: &mut Lease, meter: &mut Meter) -> Result<(), BrokerError> {
        let read = self.runtime.block_on(self.stop.or(self.lane.read(lease, meter)));
        let read = read.unwrap_or(Err(BrokerError::Interrupted));
        if read.is_err() {
            self.lane.connection = None;
        }
        read
    }
}

/// What one fetch came to.
enum Fetched {
    Progress,
    Nothing,
    /// It would be due only after the run's time is up.
    NotDue,
    /// The broker asks for this pause.
    Throttled(Duration),
}

impl Lane {
    async fn read(&mut self, lease: &mut Lease, meter: &mut Meter<'_>) -> Result<(), BrokerError> {
        let (mut last_progress, mut throttled) = (Instant::now(), Duration::ZERO);
        loop {
            let fetched =
                self.fetch(lease, meter).await.map_err(|why| self.broker_error(why, meter))?;
            let pause = match fetched {
                Fetched::NotDue => return Ok(()),
                Fetched::Progress if lease.is_over() => return Ok(()),
                Fetched::Progress => {
                    (last_progress, throttled) = (Instant::now(), Duration::ZERO);
                    continue;
                }
                Fetched::Throttled(_) if throttled >= LONGEST_THROTTLE => {
                    lease.fail_open_cursors(&PartitionError::QuotaTooSmall);
                    return Ok(());
                }
                Fetched::Throttled(pause) => {
                    throttled += pause;
                    let left = lease
                        .deadline
                        .map_or(pause, |at| at.saturating_duration_since(Instant::now()));
                    let pause = pause.min(left);
                    meter.throttled(pause);
                    last_progress = Instant::now() + pause;
                    pause
                }
                Fetched::Nothing if last_progress.elapsed() >= self.options.timeout() => {
                    lease.fail_open_cursors(&PartitionError::NoRecords);
                    return Ok(());
                }
                Fetched::Nothing => EMPTY_BACKOFF,
            };
            sleep(pause).await;
            meter.paused(pause);
            meter.pacer.iter().for_each(|pacer| lock(pacer).restart());
            if lease.is_out_of_time() {
                return Ok(());
            }
        }
    }

    fn broker_error(&self, why: ProtocolError, meter: &mut Meter) -> BrokerError {
        let described =
            cluster::unreachable(self.broker, &lock(&self.brokers)[&self.broker].address, &why);
        match why {
            ProtocolError::Timeout(_) => {
                meter.unanswered();
                BrokerError::Silent
            }
            _ if why.is_passing() => BrokerError::Disconnected(described),
            _ => BrokerError::Refused(described),
        }
    }

    async fn fetch(
        &mut self,
        lease: &mut Lease,
        meter: &mut Meter<'_>,
    ) -> Result<Fetched, ProtocolError> {
        let (limit, isolation, together) =
            (self.options.timeout(), self.options.isolation_level, self.options.single_consumer);
        let connection = match &mut self.connection {
            Some(connection) => connection,
            closed => {
                let (start, address) =
                    (Instant::now(), lock(&self.brokers)[&self.broker].address.clone());
                let connection = Connection::open(&self.settings, &address, limit).await?;
                meter.connected(start.elapsed());
                closed.insert(connection)
            }
        };
        let due = meter.pacer.map(|pacer| lock(pacer).claim(self.usual_bytes, Instant::now()));
        if let Some(due) = due {
            let (from, until) =
                (Instant::now(), lease.deadline.map_or(due, |deadline| deadline.min(due)));
            sleep_until(until).await;
            meter.fetched(from, from.elapsed());
            if until < due {
                return Ok(Fetched::NotDue);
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

        let queued = due.map_or(Duration::ZERO, |due| self.queue.waited(due, timing.total));
        meter.pacer.iter().for_each(|pacer| lock(pacer).settle(self.usual_bytes, timing.bytes));
        self.usual_bytes = timing.bytes;
        let throttle = Duration::from_millis(response.throttle_ms.into());
        let delayed = !throttle.is_zero() && !response.throttles_afterwards;
        let held = std::mem::replace(&mut self.muted, !throttle.is_zero() && !delayed) || delayed;
        if delayed {
            meter.throttled(throttle);
        }
        if response.partitions.iter().any(|part| !part.records.is_empty()) {
            meter.sample(Sample {
                partition: (!together).then(|| lease.cursors[0].index),
                sent: timing.sent,
                time: timing.total,
                queued,
                first_byte: Some(timing.first_byte),
                bytes: timing.bytes,
                held,
            });
        } else if throttle.is_zero() {
            meter.empty(timing.sent, timing.total);
        } else {
            meter.fetched(timing.sent, timing.total);
        }
        if response.error != 0 {
            let why = format!("the broker refused the fetch: {}", error_name(response.error));
            return Err(ProtocolError::Refused(why));
        }

        let mut progress = false;
        // Answers come in the order of the request, so the search ends where it starts.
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
            progress |= take(part, &mut lease.cursors[found], &mut self.counter, meter);
        }
        // A full answer serves the first partitions, so the last one served moves to the back.
        let served = response.partitions.iter().filter(|part| !part.records.is_empty()).count();
        let count = lease.cursors.len();
        lease.cursors.rotate_left(served % count);
        Ok(match (self.muted, progress) {
            (_, true) => Fetched::Progress,
            (true, false) => Fetched::Throttled(throttle),
            (false, false) => Fetched::Nothing,
        })
    }
}

/// tokio's timer is late by up to a millisecond, so the thread itself sleeps the last stretch.
async fn sleep_until(at: Instant) {
    let left = || at.saturating_duration_since(Instant::now());
    if let Some(most) = left().checked_sub(Duration::from_millis(2)) {
        sleep(most).await;
    }
    std::thread::sleep(left());
}

/// Counts one partition's part of an answer. Returns whether its cursor moved or halted.
fn take(
    part: &fetch::Partition,
    cursor: &mut Cursor,
    counter: &mut Counter,
    meter: &mut Meter,
) -> bool {
    if !cursor.is_open() {
        return false;
    }
    if let Some(error) = ResponseError::try_from_code(part.error) {
        cursor.error = Some(partition_error(error, &cursor.id.topic));
        return true;
    }
    let wanted = Wanted { from: cursor.position, end: cursor.end, most: cursor.remaining };
    match counter.count(part.records, &part.aborted, wanted) {
        Ok(counted) if counted.next_offset == cursor.position => return false,
        Ok(counted) => {
            meter.advance(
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
    let answered = format!("the broker answered {}", error_name(error.code()));
    match error {
        ResponseError::OffsetOutOfRange => PartitionError::OutOfRange,
        ResponseError::TopicAuthorizationFailed => {
            PartitionError::Failed(cluster::denied("Read", "topic", topic))
        }
        ResponseError::CorruptMessage => PartitionError::Failed(answered),
        _ if error.is_retriable() => PartitionError::Moved(answered),
        _ => PartitionError::Failed(answered),
    }
}
