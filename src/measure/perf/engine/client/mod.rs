//! The client engine: librdkafka fetches and decodes, and its interceptors time each request.
//!
//! A lane starts one partition at a time, so each of its broker's fetches belongs to that
//! partition. The lanes with the same number share one librdkafka client across all brokers,
//! since each client keeps a thread for every broker.

mod classifier;
mod delivery;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::types::RDKafkaType;

use super::{Meter, Reader};
use crate::kafka::config::{Settings, rejected};
use crate::kafka::rdkafka::consumer_config;
use crate::kafka::rdkafka::ffi::{Handle, Queue};
use crate::kafka::stop::Stop;
use crate::measure::perf::scheduler::{
    BrokerError, Cursor, LONGEST_THROTTLE, Lease, PartitionError,
};
use crate::model::error::{Result, usage};
use crate::model::{BrokerId, FetchOptions};
use classifier::FetchClassifier;
use delivery::Delivery;

/// How long to wait for messages before looking at the clock and the stop.
const POLL: Duration = Duration::from_millis(50);

/// The clients of a session, by lane number.
#[derive(Default)]
pub struct Pool(BTreeMap<u32, Arc<Handle>>);

impl Pool {
    pub fn reader(
        &mut self,
        number: u32,
        settings: &Settings,
        broker: BrokerId,
        options: FetchOptions,
        stop: &Stop,
    ) -> Result<ClientReader> {
        let handle = match self.0.get(&number) {
            Some(handle) => handle.clone(),
            None => {
                let config = consumer_config::consumer(settings, &options)
                    .create_native_config()
                    .map_err(rejected)?;
                let handle = Handle::new(RDKafkaType::RD_KAFKA_CONSUMER, config, settings.tokens())
                    .map_err(|why| usage!("librdkafka cannot start: {why}"))?;
                self.0.entry(number).or_insert(Arc::new(handle)).clone()
            }
        };
        Ok(ClientReader {
            queue: Queue::new(handle),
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
    fn read(&mut self, lease: &mut Lease, meter: &mut Meter) -> Result<(), BrokerError> {
        self.queue.handle.interceptor.listen(self.broker, true);
        let read = self.consume(lease, meter);
        self.queue.handle.interceptor.listen(self.broker, false);
        read
    }
}

impl ClientReader {
    fn consume(&mut self, lease: &mut Lease, meter: &mut Meter) -> Result<(), BrokerError> {
        let (queue, broker) = (&self.queue, self.broker);
        let mut started = Vec::new();
        for cursor in &lease.cursors {
            started.push(Some(
                queue.start(&cursor.id, cursor.position).map_err(BrokerError::Refused)?,
            ));
        }
        let places: HashMap<_, _> = started.iter().flatten().map(|s| s.source()).zip(0..).collect();
        let mut classifier = FetchClassifier::new(lease, self.options.single_consumer);
        let mut deliveries = vec![Delivery::default(); lease.cursors.len()];
        let mut last = None;
        loop {
            queue.drain(POLL, |message| {
                let source = message.source();
                if last.is_none_or(|(known, _)| known != source) {
                    last = places.get(&source).map(|&place: &usize| (source, place));
                }
                if let Some((_, place)) = last.filter(|&(_, place)| lease.cursors[place].is_open())
                {
                    deliveries[place].take(&message, &lease.cursors[place], broker);
                }
            });
            queue.handle.serve();
            let news = queue.handle.interceptor.collect(broker);
            news.connections.iter().for_each(|&took| meter.connected(took));
            self.last_throttle = news.throttles.last().copied().unwrap_or(self.last_throttle);
            classifier.note(news.answers, news.throttles, meter);

            let progress = deliveries.iter().any(|delivery| delivery.next_offset.is_some());
            if progress {
                classifier.book(meter);
            }
            for ((cursor, delivery), started) in
                lease.cursors.iter_mut().zip(&mut deliveries).zip(&mut started)
            {
                let Delivery { records, payload_bytes, next_offset, error } =
                    std::mem::take(delivery);
                if let Some(next_offset) = next_offset {
                    meter.advance(cursor, next_offset, records, payload_bytes);
                }
                cursor.error = cursor.error.take().or(error);
                if !cursor.is_open() {
                    *started = None;
                }
            }

            let muted_for = news.muted_since.map(|since| since.elapsed().min(self.last_throttle));
            let gives_up = self.stop.is_raised() || (muted_for.is_some() && lease.is_out_of_time());
            if !lease.cursors.iter().any(Cursor::is_open) || (progress && lease.is_over()) {
                return Ok(());
            } else if gives_up {
                meter.throttled(muted_for.unwrap_or_default());
                return if self.stop.is_raised() { Err(BrokerError::Interrupted) } else { Ok(()) };
            }
            if classifier.throttled >= LONGEST_THROTTLE {
                lease.fail_open_cursors(&PartitionError::QuotaTooSmall);
                return Ok(());
            }
            let limit =
                self.options.timeout() + muted_for.map_or(Duration::ZERO, |_| self.last_throttle);
            if classifier.last_progress.elapsed() < limit {
                continue;
            }
            if classifier.last_answer.is_some_and(|at| at.elapsed() < limit / 2) {
                lease.fail_open_cursors(&PartitionError::NoRecords);
                return Ok(());
            }
            if let Some(why) = queue.handle.interceptor.refusal() {
                return Err(BrokerError::Refused(why));
            }
            // librdkafka has taken the partition elsewhere, so this broker is not to blame.
            if queue.handle.interceptor.is_idle(broker) {
                lease.fail_open_cursors(&PartitionError::Moved(
                    "librdkafka reaches no leader for it".into(),
                ));
                return Ok(());
            }
            meter.unanswered();
            return Err(BrokerError::Silent);
        }
    }
}
