//! Writes test data with librdkafka's producer.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientConfig, ClientContext};

use crate::{Fault, Lab, Listener};

const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default)]
struct Failures(AtomicU64);

impl ClientContext for Failures {}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        self.0.fetch_add(result.is_err().into(), Ordering::Relaxed);
    }
}

/// The same records for each of some partitions.
#[derive(Debug, Clone)]
pub struct Fill {
    pub partitions: std::ops::Range<i32>,
    pub records: u64,
    pub bytes: usize,
}

pub struct Writer(BaseProducer<Failures>);

impl Writer {
    pub fn new(bootstrap: &str, settings: &[(&str, &str)]) -> Self {
        let mut config = ClientConfig::new();
        let defaults = [
            ("bootstrap.servers", bootstrap),
            ("batch.size", "65536"),
            ("linger.ms", "100"),
            ("max.in.flight", "1"),
            ("retry.backoff.ms", "20"),
        ];
        for &(key, value) in defaults.iter().chain(settings) {
            config.set(key, value);
        }
        let producer: BaseProducer<_> = config.create_with_context(Failures::default()).unwrap();
        if config.get("transactional.id").is_some() {
            producer.init_transactions(TIMEOUT).unwrap();
        }
        Self(producer)
    }

    /// Looks the topic up beforehand, so that what is sent next leaves in one batch.
    pub fn prefetch_metadata(&self, topic: &str) {
        self.0.client().fetch_metadata(Some(topic), TIMEOUT).unwrap();
    }

    pub fn send(&self, topic: &str, partition: i32, key: Option<&str>, value: &[u8]) {
        let mut record = BaseRecord::<str, _>::to(topic).partition(partition).payload(value);
        record.key = key;
        self.enqueue(record);
    }

    /// Sends a record whose timestamp is `age` in the past.
    pub fn send_aged(&self, topic: &str, partition: i32, age: Duration, value: &[u8]) {
        let written = (SystemTime::now() - age).duration_since(UNIX_EPOCH).unwrap();
        let record = BaseRecord::to(topic).partition(partition).payload(value);
        self.enqueue(record.timestamp(written.as_millis() as i64));
    }

    fn enqueue(&self, mut record: BaseRecord<'_, str, [u8]>) {
        while let Err((error, back)) = self.0.send(record) {
            assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull));
            self.0.poll(Duration::from_millis(5));
            record = back;
        }
    }

    /// Writes records without keys, whose values compress to about half.
    pub fn fill(&self, topic: &str, Fill { partitions, records, bytes }: Fill) {
        let mut random = fastrand::Rng::with_seed(1);
        let words: Vec<[u8; 8]> = (0..512).map(|_| random.u64(..).to_be_bytes()).collect();
        let pool: Vec<u8> = (0..1 << 19).flat_map(|_| words[random.usize(..words.len())]).collect();
        for partition in partitions {
            for _ in 0..records {
                self.send(
                    topic,
                    partition,
                    None,
                    &pool[random.usize(..pool.len() - bytes)..][..bytes],
                );
            }
        }
        self.flush();
    }

    /// Takes in the reports of what has been delivered, which otherwise fill its queue.
    pub fn poll(&self) {
        self.0.poll(Duration::from_millis(1));
    }

    pub fn flush(&self) {
        self.0.flush(TIMEOUT).unwrap();
        assert_eq!(self.0.context().0.load(Ordering::Relaxed), 0, "records were lost");
    }

    pub fn transaction(&self, topic: &str, fill: Fill, commit: bool) {
        self.begin_transaction(topic, fill);
        self.end_transaction(commit);
    }

    pub fn begin_transaction(&self, topic: &str, fill: Fill) {
        self.0.begin_transaction().unwrap();
        self.fill(topic, fill);
    }

    pub fn end_transaction(&self, commit: bool) {
        if commit { self.0.commit_transaction(TIMEOUT) } else { self.0.abort_transaction(TIMEOUT) }
            .unwrap();
    }
}

impl Lab {
    pub fn writer(&self, settings: &[(&str, &str)]) -> Writer {
        Writer::new(&self.bootstrap(Listener::Internal), settings)
    }

    /// Runs `work` while partition `p` of the topic gets `rates[p]` records of 2,000 bytes a second.
    pub fn while_writing<T>(&self, topic: &str, rates: &[f64], work: impl FnOnce() -> T) -> T {
        let done = AtomicBool::new(false);
        let writer = self.writer(&[("linger.ms", "0"), ("acks", "1")]);
        writer.prefetch_metadata(topic);
        let write = || {
            let mut due = vec![Instant::now(); rates.len()];
            while let Some((partition, at)) = due.iter_mut().enumerate().min_by_key(|(_, at)| **at)
                && !done.load(Ordering::Relaxed)
            {
                std::thread::sleep(at.saturating_duration_since(Instant::now()));
                writer.send(topic, partition as i32, None, &[7; 2000]);
                *at += Duration::from_secs_f64((0.5 + fastrand::f64()) / rates[partition]);
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(write);
            let _ends = Fault::until(|| done.store(true, Ordering::Relaxed));
            work()
        })
    }

    /// Creates a topic as [`Lab::topic`] does, with `records` records in each partition.
    pub fn filled(&self, topic: &str, partitions: i32, replicas: i32, records: u64, bytes: usize) {
        self.topic(topic, partitions, replicas);
        self.writer(&[]).fill(topic, Fill { partitions: 0..partitions, records, bytes });
    }
}
