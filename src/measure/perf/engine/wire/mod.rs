//! The wire engine: our own fetches, one at a time on each connection, into reused buffers.

mod counting;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use counting::{apply, count_response, finish_decoding, offset_to_go_on_from, partition_error};

use super::decoder::{Decoded, Decoder, Job};
use super::{LeaseRecorder, Reader};
use crate::kafka::config::Settings;
use crate::kafka::protocol::records::RecordCounter;
use crate::kafka::protocol::{Connection, ProtocolError, Timing, connect, fetch};
use crate::measure::perf::engine::pacer::VirtualQueue;
use crate::measure::perf::scheduler::{BrokerError, Cursor, Lease, MAX_THROTTLE, PartitionError};
use crate::measure::{Sample, SampleKind};
use crate::model::error::Result;
use crate::model::{Broker, BrokerId, FetchOptions, lock};
use crate::system::clock::{self, Instant};
use crate::system::runtime::{LocalRuntime, runtime};
use crate::system::stop::Stop;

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
    connection: Option<Box<Connection>>,
    counter: RecordCounter,
    /// Where a core is free for it. A lease then has only one cursor.
    decoder: Option<Decoder>,
    /// Whether the last response was throttled. The broker may then hold the next one back too.
    muted: bool,
    queue: VirtualQueue,
    /// The size of the last response, as an estimate of the next.
    expected_bytes: u64,
}

impl WireReader {
    /// `has_spare_core` lets it decode beside the next fetch.
    pub fn new(
        settings: &Settings,
        broker: BrokerId,
        brokers: &Brokers,
        options: FetchOptions,
        has_spare_core: bool,
        stop: &Stop,
    ) -> Result<Self> {
        let settings = settings.clone();
        let counter = RecordCounter::new(options.decode);
        // At a set rate, a lane has the time between its fetches.
        let overlaps =
            has_spare_core && options.decode && options.rate.is_none() && !options.single_consumer;
        let lane = Lane {
            settings,
            broker,
            brokers: brokers.clone(),
            options,
            connection: None,
            counter,
            decoder: overlaps.then(Decoder::start).transpose()?,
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
        let Some(Decoded { counted, at }) = self.lane.decoder.as_mut().and_then(Decoder::finish)
        else {
            return read;
        };
        // The wait for a later fetch that failed is no time of reading.
        let applied = apply(counted, at, &mut lease.cursors[0], recorder);
        read.and(applied.map(drop).map_err(|why| self.lane.broker_error(why, recorder)))
    }
}

/// The result of one fetch.
enum FetchOutcome {
    Progress,
    Nothing,
    /// It would be due only after the run's time is up.
    NotDue,
    /// The broker has asked for this pause before the next request; zero if it has just done so.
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
        let mut empty_responses = 0;
        loop {
            let fetched = self.fetch(lease, recorder).await;
            let pause = match fetched.map_err(|why| self.broker_error(why, recorder))? {
                FetchOutcome::NotDue => return Ok(()),
                FetchOutcome::Progress if lease.is_over() => return Ok(()),
                FetchOutcome::Progress => {
                    last_progress = Instant::now();
                    throttled = Duration::ZERO;
                    empty_responses = 0;
                    continue;
                }
                FetchOutcome::Throttled(pause) => {
                    let pause = lease.deadline.map_or(pause, |at| pause.min(at.remaining()));
                    throttled += pause;
                    if throttled > MAX_THROTTLE {
                        lease.fail_open_cursors(&PartitionError::QuotaTooSmall);
                        return Ok(());
                    }
                    recorder.throttled(pause);
                    last_progress = Instant::now() + pause;
                    pause
                }
                FetchOutcome::Nothing => {
                    empty_responses += 1;
                    if lease.is_fruitless(empty_responses)
                        || last_progress.elapsed() >= self.options.timeout()
                    {
                        lease.fail_open_cursors(&PartitionError::NoRecords(last_progress));
                        return Ok(());
                    }
                    EMPTY_BACKOFF
                }
            };
            let decoded = finish_decoding(&mut self.decoder, lease, recorder);
            decoded.map_err(|why| self.broker_error(why, recorder))?;
            if !lease.cursors.iter().any(Cursor::is_open) {
                return Ok(());
            }
            clock::sleep(pause).await;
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
        let problem = || why.problem(&lock(&self.brokers)[&self.broker]);
        match why {
            ProtocolError::Exhausted(exhausted) => BrokerError::Exhausted(exhausted),
            ProtocolError::Timeout(_) | ProtocolError::ConnectTimeout(_) => {
                recorder.timed_out();
                BrokerError::Timeout
            }
            _ if why.is_transient() => BrokerError::Disconnected(problem()),
            _ => BrokerError::Refused(problem()),
        }
    }

    async fn fetch(
        &mut self,
        lease: &mut Lease,
        recorder: &mut LeaseRecorder<'_>,
    ) -> Result<FetchOutcome, ProtocolError> {
        // After an error it is of no further use.
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.connect(recorder).await?,
        };
        let outcome = self.fetch_on(&mut connection, lease, recorder).await?;
        self.connection = Some(connection);
        Ok(outcome)
    }

    async fn connect(
        &self,
        recorder: &mut LeaseRecorder<'_>,
    ) -> Result<Box<Connection>, ProtocolError> {
        let start = Instant::now();
        let address = lock(&self.brokers)[&self.broker].address.clone();
        let connection = connect(&self.settings, &address, self.options.timeout()).await?;
        recorder.connected(start.elapsed());
        Ok(Box::new(connection.for_bulk_reads()))
    }

    async fn fetch_on(
        &mut self,
        connection: &mut Connection,
        lease: &mut Lease,
        recorder: &mut LeaseRecorder<'_>,
    ) -> Result<FetchOutcome, ProtocolError> {
        if let Some(pause) = connection.throttle_left() {
            return Ok(FetchOutcome::Throttled(pause));
        }
        let due =
            recorder.pacer.map(|pacer| lock(pacer).reserve(self.expected_bytes, Instant::now()));
        if let Some(due) = due
            && !wait_until_due(due, lease, recorder).await
        {
            return Ok(FetchOutcome::NotDue);
        }
        let ahead = self.decoder.as_ref().and_then(|decoder| decoder.expected_offset);
        let from = lease.cursors.iter().filter(|c| c.is_open()).map(|c| fetch::Position {
            id: &c.id,
            offset: ahead.unwrap_or(c.position),
            leader_epoch: c.leader_epoch,
        });
        let limit = self.options.timeout();
        let fetched = clock::timeout(limit, connection.fetch(from, self.request(recorder))).await;
        let (timing, response) = fetched.ok_or(ProtocolError::Timeout(limit))??;
        self.record(&timing, &response, due, lease, recorder);
        finish_decoding(&mut self.decoder, lease, recorder)?;
        if ahead.is_some_and(|offset| offset != lease.cursors[0].position) {
            // The response before this one did not decode as its headers had promised.
            return Ok(FetchOutcome::Progress);
        }
        if response.error != 0 {
            lease.fail_open_cursors(&partition_error(response.error, ""));
            return Ok(FetchOutcome::Progress);
        }

        if let (Some(decoder), [part]) = (&mut self.decoder, &response.partitions[..])
            && let Some(next_offset) = offset_to_go_on_from(part, &lease.cursors[0])
        {
            let address = part.records.as_ptr().addr();
            let length = part.records.len();
            let aborted = part.aborted.clone();
            let buffer = connection.swap_buffer(std::mem::take(&mut decoder.spare));
            let start = address - buffer.as_ptr().addr();
            let wanted = lease.cursors[0].wanted();
            decoder.begin(
                Job { buffer, records: start..start + length, aborted, wanted },
                next_offset,
            );
            return Ok(FetchOutcome::Progress);
        }

        let progress = count_response(&response, lease, &mut self.counter, recorder)?;
        Ok(match (self.muted, progress) {
            (_, true) => FetchOutcome::Progress,
            (true, false) => FetchOutcome::Throttled(Duration::ZERO),
            (false, false) => FetchOutcome::Nothing,
        })
    }

    fn request(&self, recorder: &LeaseRecorder) -> fetch::Options {
        fetch::Options {
            partition_bytes: self.options.fetch_size,
            response_bytes: self.options.response_bytes(),
            isolation: self.options.isolation_level,
            replica: fetch::Replica::Leader,
            max_wait: self.options.remote_wait(),
            min_bytes: 0,
            bodies: match (self.options.decode, recorder.has_records()) {
                (true, _) => fetch::Bodies::All,
                (false, false) => fetch::Bodies::First,
                (false, true) => fetch::Bodies::None,
            },
        }
    }

    /// Records a response as a sample, as empty or as throttled. At a set rate, its fetch was `due` then.
    fn record(
        &mut self,
        timing: &Timing,
        response: &fetch::Response,
        due: Option<Instant>,
        lease: &Lease,
        recorder: &mut LeaseRecorder,
    ) {
        // Our own pause must not hold up the later fetches either.
        let served_in = if timing.spans_pause { Duration::ZERO } else { timing.total };
        let queued = due.map(|due| self.queue.wait_time(due, served_in));
        if let Some(pacer) = recorder.pacer {
            lock(pacer).correct(self.expected_bytes, timing.bytes);
        }
        self.expected_bytes = timing.bytes;
        let throttle = response.throttle;
        let delayed = !throttle.is_zero() && !response.throttles_afterwards;
        let bytes_only = std::mem::replace(&mut self.muted, !throttle.is_zero() && !delayed)
            || delayed
            || timing.spans_pause;
        if delayed {
            recorder.throttled(throttle);
        }
        if response.partitions.iter().any(|part| !part.records.is_empty()) {
            let sample = Sample {
                partition: (!self.options.single_consumer).then(|| lease.cursors[0].index),
                sent: timing.sent,
                time: timing.total,
                queued,
                first_byte: Some(timing.first_byte),
                bytes: timing.bytes,
                kind: if bytes_only { SampleKind::BytesOnly } else { SampleKind::Timed },
            };
            recorder.sample(sample, response.tcp);
        } else if throttle.is_zero() {
            recorder.empty(timing.sent, timing.total);
        } else {
            recorder.waited(timing.sent, timing.total);
        }
    }
}

/// Returns false if the run's time is up first.
async fn wait_until_due(due: Instant, lease: &Lease, recorder: &mut LeaseRecorder<'_>) -> bool {
    let from = Instant::now();
    let until = lease.deadline.map_or(due, |deadline| deadline.min(due));
    sleep_until(until).await;
    recorder.waited(from, from.elapsed());
    // The first fetch is not paced. If it is the only one, the whole run counts as its time.
    if until < due && recorder.pacer.is_some_and(|pacer| lock(pacer).has_only_first_fetch()) {
        recorder.count_as_active_until(until);
    }
    until == due
}

/// tokio's timer is late by up to a millisecond, so the thread itself sleeps the last stretch.
async fn sleep_until(at: Instant) {
    clock::sleep_until(at - Duration::from_millis(2)).await;
    std::thread::sleep(at.remaining());
}
