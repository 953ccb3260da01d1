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
use crate::kafka::stop::Stop;
use crate::measure::perf::scheduler::{BrokerError, Cursor, Lease, MAX_THROTTLE, PartitionError};
use crate::model::error::{Result, usage};
use crate::model::{BrokerId, FetchOptions};
use classifier::FetchClassifier;
use delivery::Delivery;

/// How long to wait for messages before checking the timeouts and the stop signal.
const POLL_TIMEOUT: Duration = Duration::from_millis(50);

/// The clients of a session, by lane number.
#[derive(Default)]
pub struct Pool(BTreeMap<u32, Consumer>);

impl Pool {
    pub fn reader(
        &mut self,
        number: u32,
        settings: &Settings,
        broker: BrokerId,
        options: FetchOptions,
        stop: &Stop,
    ) -> Result<ClientReader> {
        let consumer = match self.0.entry(number) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let config = consumer_config::consumer(settings, &options)
                    .create_native_config()
                    .map_err(rejected)?;
                let consumer = Consumer::new(config, settings)
                    .map_err(|why| usage!("librdkafka cannot start: {why}"))?;
                entry.insert(consumer)
            }
        };
        Ok(ClientReader {
            queue: consumer.new_queue(),
            broker,
            options,
            stop: stop.clone(),
            last_throttle: Duration::ZERO,
        })
    }
}

pub struct ClientReader {
    queue: Queue,
    broker: BrokerId,
    options: FetchOptions,
    stop: Stop,
    last_throttle: Duration,
}

impl Reader for ClientReader {
    fn read(&mut self, lease: &mut Lease, recorder: &mut LeaseRecorder) -> Result<(), BrokerError> {
        self.queue.interceptor().set_recording(self.broker, true);
        let read = self.consume(lease, recorder);
        self.queue.interceptor().set_recording(self.broker, false);
        read
    }
}

impl ClientReader {
    fn consume(
        &mut self,
        lease: &mut Lease,
        recorder: &mut LeaseRecorder,
    ) -> Result<(), BrokerError> {
        let queue = &self.queue;
        let broker = self.broker;
        let mut guards = Vec::new();
        for cursor in &lease.cursors {
            guards.push(Some(
                queue.start(&cursor.id, cursor.position).map_err(BrokerError::Refused)?,
            ));
        }
        let cursor_of: HashMap<_, _> =
            guards.iter().flatten().map(|s| s.source()).zip(0..).collect();
        let mut classifier = FetchClassifier::new(lease, self.options.single_consumer);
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
            self.last_throttle = events.throttles.last().copied().unwrap_or(self.last_throttle);
            classifier.classify(events.responses, events.throttles, recorder);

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
                    recorder.advance(cursor, next_offset, records, payload_bytes);
                }
                cursor.error = cursor.error.take().or(error);
                if !cursor.is_open() {
                    *guard = None;
                }
            }

            let muted_for = events.muted_since.map(|since| since.elapsed().min(self.last_throttle));
            let gives_up = self.stop.is_raised() || (muted_for.is_some() && lease.is_out_of_time());
            if !lease.cursors.iter().any(Cursor::is_open) || (progress && lease.is_over()) {
                return Ok(());
            } else if gives_up {
                recorder.throttled(muted_for.unwrap_or_default());
                return if self.stop.is_raised() { Err(BrokerError::Interrupted) } else { Ok(()) };
            }
            if classifier.throttled >= MAX_THROTTLE {
                lease.fail_open_cursors(&PartitionError::QuotaTooSmall);
                return Ok(());
            }
            let limit =
                self.options.timeout() + muted_for.map_or(Duration::ZERO, |_| self.last_throttle);
            if classifier.last_progress.elapsed() < limit {
                continue;
            }
            if classifier.last_response.is_some_and(|at| at.elapsed() < limit / 2) {
                lease.fail_open_cursors(&PartitionError::NoRecords);
                return Ok(());
            }
            if let Some(why) = queue.interceptor().login_error() {
                return Err(BrokerError::Refused(why));
            }
            // librdkafka has taken the partition elsewhere, so this broker is not to blame.
            if queue.interceptor().is_idle(broker) {
                lease.fail_open_cursors(&PartitionError::Moved(
                    "librdkafka reaches no leader for it".into(),
                ));
                return Ok(());
            }
            recorder.timed_out();
            return Err(BrokerError::Timeout);
        }
    }
}
