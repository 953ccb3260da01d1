//! The client engine: librdkafka fetches and decodes, and its interceptors time each request.
//!
//! A lane starts one partition at a time, so each of its broker's fetches belongs to that
//! partition. The lanes with the same number share one librdkafka client across all brokers,
//! since each client keeps a thread for every broker.

mod classifier;
mod delivery;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::{LeaseRecorder, Reader};
use crate::kafka::config::{Settings, rejected};
use crate::kafka::rdkafka::consumer_config;
use crate::kafka::rdkafka::ffi::{Consumer, Queue};
use crate::measure::perf::scheduler::{BrokerError, Cursor, Lease, MAX_THROTTLE, PartitionError};
use crate::model::error::Result;
use crate::model::{BrokerId, FetchOptions, Isolation, ProblemKind};
use crate::system::clock::Instant;
use crate::system::limits::Exhausted;
use crate::system::stop::Stop;
use classifier::FetchClassifier;
use delivery::Delivery;

/// How long to wait for messages before checking the timeouts and the stop signal.
const POLL_TIMEOUT: Duration = Duration::from_millis(50);

/// How long librdkafka may pass over aborted records without finding another.
const MAX_SKIPPING: Duration = Duration::from_secs(300);

/// The clients of a session, by lane number and by whether they read from tiered storage.
#[derive(Default)]
pub struct Pool(BTreeMap<(u32, bool), Consumer>);

impl Pool {
    pub fn reader(
        &mut self,
        (broker, number): (BrokerId, u32),
        settings: &Settings,
        options: FetchOptions,
        has_remote_ranges: bool,
        stop: &Stop,
    ) -> Result<ClientReader> {
        let mut queue = |is_remote| -> Result<Queue> {
            let consumer = match self.0.entry((number, is_remote)) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(new_consumer(settings, &options, is_remote)?),
            };
            Ok(consumer.new_queue())
        };
        Ok(ClientReader {
            queue: queue(false)?,
            remote_queue: has_remote_ranges.then(|| queue(true)).transpose()?,
            broker,
            settings: settings.clone(),
            options,
            stop: stop.clone(),
            throttles: Vec::new(),
        })
    }
}

fn new_consumer(settings: &Settings, options: &FetchOptions, is_remote: bool) -> Result<Consumer> {
    let config = consumer_config::consumer(settings, options, is_remote);
    Consumer::new(config.create_native_config().map_err(rejected)?, settings)
}

pub struct ClientReader {
    queue: Queue,
    remote_queue: Option<Queue>,
    broker: BrokerId,
    settings: Settings,
    options: FetchOptions,
    stop: Stop,
    throttles: Vec<Duration>,
}

impl Reader for ClientReader {
    fn read(&mut self, lease: &mut Lease, recorder: &mut LeaseRecorder) -> Result<(), BrokerError> {
        let mut throttles = std::mem::take(&mut self.throttles);
        let queue = self.remote_queue.as_ref().filter(|_| lease.is_remote).unwrap_or(&self.queue);
        let classifier = FetchClassifier::new(lease, self.options.single_consumer, &mut throttles);
        queue.interceptor().set_recording(self.broker, true);
        let read = self.consume(queue, lease, classifier, recorder);
        queue.interceptor().set_recording(self.broker, false);
        self.throttles = throttles;
        read
    }

    /// librdkafka cannot be made to close a connection, so the lane takes a client of its own.
    fn reconnect(&mut self) -> Result<(), BrokerError> {
        let consumer = new_consumer(&self.settings, &self.options, false)
            .map_err(|why| BrokerError::Refused(ProblemKind::Other.because(why.to_string())))?;
        self.queue = consumer.new_queue();
        Ok(())
    }
}

impl ClientReader {
    fn consume(
        &self,
        queue: &Queue,
        lease: &mut Lease,
        mut classifier: FetchClassifier,
        recorder: &mut LeaseRecorder,
    ) -> Result<(), BrokerError> {
        let broker = self.broker;
        let mut guards = Vec::new();
        for cursor in &lease.cursors {
            guards.push(Some(
                queue
                    .start(&cursor.id, cursor.position)
                    .map_err(|why| BrokerError::Refused(ProblemKind::Other.because(why)))?,
            ));
        }
        let cursor_of: HashMap<_, _> =
            guards.iter().flatten().map(|s| s.source()).zip(0..).collect();
        let mut deliveries = vec![Delivery::default(); lease.cursors.len()];
        // Messages come in runs from one partition, so remembering the last one saves a hash
        // lookup for each record.
        let mut last = None;
        loop {
            queue.drain(POLL_TIMEOUT, |message| {
                let source = message.source();
                if last.is_none_or(|(known, _)| known != source) {
                    last = cursor_of.get(&source).map(|&index: &usize| (source, index));
                }
                if let Some((_, index)) = last.filter(|&(_, index)| lease.cursors[index].is_open())
                {
                    deliveries[index].add(&message, &lease.cursors[index], broker);
                }
            });
            queue.poll_events();
            let events = queue.interceptor().take_events(broker);
            for &took in &events.connections {
                recorder.connected(took);
            }
            if let Some(exhausted) = queue.interceptor().exhausted() {
                return Err(BrokerError::Exhausted(exhausted));
            }
            classifier.classify(&events, recorder);

            let progress = deliveries.iter().any(|delivery| delivery.next_offset.is_some());
            if progress {
                classifier.record_pending(recorder);
            }
            for ((cursor, delivery), guard) in
                lease.cursors.iter_mut().zip(&mut deliveries).zip(&mut guards)
            {
                let Delivery { records, payload_bytes, next_offset, error } =
                    std::mem::take(delivery);
                if let Some(next_offset) = next_offset {
                    recorder.advance(cursor, next_offset, records, payload_bytes, Instant::now());
                }
                cursor.error = cursor.error.take().or(error);
                if !cursor.is_open() {
                    *guard = None;
                }
            }

            let throttle = events.current_throttle.unwrap_or_default();
            let muted_since = events.no_topic_since.filter(|_| !throttle.is_zero());
            let muted_for = muted_since.map(|since| since.elapsed().min(throttle));
            let gives_up = self.stop.is_raised() || (muted_for.is_some() && lease.is_out_of_time());
            if !lease.cursors.iter().any(Cursor::is_open) || (progress && lease.is_over()) {
                return Ok(());
            } else if gives_up {
                recorder.throttled(muted_for.unwrap_or_default());
                return if self.stop.is_raised() { Err(BrokerError::Interrupted) } else { Ok(()) };
            }
            if classifier.throttled + muted_for.unwrap_or_default() >= MAX_THROTTLE {
                lease.fail_open_cursors(&PartitionError::QuotaTooSmall);
                return Ok(());
            }
            let limit = self.options.timeout() + throttle.min(MAX_THROTTLE);
            // Aborted records bring data but no messages. So do truncated batches, which librdkafka
            // would fetch again for ever, so `MAX_SKIPPING` limits the wait.
            let may_be_skipping = self.options.isolation_level == Isolation::ReadCommitted
                && classifier.last_data.is_some_and(|at| at.elapsed() < limit);
            let waited = classifier.last_progress.elapsed();
            let is_overdue = waited >= limit && (!may_be_skipping || waited >= MAX_SKIPPING);
            if may_be_skipping && waited >= limit && lease.is_out_of_time() {
                return Ok(());
            }
            let responds = classifier.last_response.is_some_and(|at| at.elapsed() < limit / 2);
            if lease.is_fruitless(classifier.empty_responses) || is_overdue && responds {
                lease.fail_open_cursors(&PartitionError::NoRecords(classifier.last_progress));
                return Ok(());
            } else if is_overdue {
                return self.explain_silence(queue, lease, recorder);
            }
        }
    }

    /// Says why nothing has come within the timeout. The broker is the last suspect.
    fn explain_silence(
        &self,
        queue: &Queue,
        lease: &mut Lease,
        recorder: &mut LeaseRecorder,
    ) -> Result<(), BrokerError> {
        if let Some(exhausted) = Exhausted::now() {
            return Err(BrokerError::Exhausted(exhausted));
        }
        if let Some(why) = queue.interceptor().login_error() {
            return Err(BrokerError::Refused(ProblemKind::Other.because(why)));
        }
        // librdkafka has taken the partition elsewhere.
        if queue.interceptor().is_idle(self.broker) {
            let why = ProblemKind::Other.because("librdkafka reaches no leader for it");
            lease.fail_open_cursors(&PartitionError::Retriable(why));
            return Ok(());
        }
        recorder.timed_out();
        Err(BrokerError::Timeout)
    }
}
