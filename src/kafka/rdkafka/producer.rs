//! librdkafka's producer, with each Produce request timed by the same interceptors as a fetch.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::types::RDKafkaRespErr as Code;

use crate::kafka::config::{Settings, rejected};
use crate::kafka::rdkafka::ffi::TopicProducer;
use crate::model::error::Result;
use crate::model::{BrokerId, Latency};
use crate::system::clock::Instant;
use crate::system::stop::Stop;

pub enum ProduceError {
    Interrupted,
    /// We may not write to the topic.
    TopicDenied,
    /// We may not write idempotently.
    IdempotenceDenied,
    Other(String),
}

pub struct Producer {
    client: TopicProducer,
    stop: Stop,
}

impl Producer {
    pub fn new(
        settings: &Settings,
        overrides: &[(&str, String)],
        topic: &str,
        stop: &Stop,
    ) -> Result<Self> {
        let mut config = settings.librdkafka(&[
            ("linger.ms", "20"),
            ("queue.buffering.max.kbytes", "32768"),
            ("queue.buffering.max.messages", "500000"),
            ("batch.num.messages", "100000"),
            ("message.timeout.ms", "30000"),
            ("socket.connection.setup.timeout.ms", "10000"),
            ("socket.nagle.disable", "true"),
        ]);
        // With one request in flight, records keep their order, and no request's time includes
        // waiting behind another.
        config.set("max.in.flight", "1").set("delivery.report.only.error", "true");
        for (key, value) in overrides {
            config.set(*key, value);
        }
        let native = config.create_native_config().map_err(rejected)?;
        let client = TopicProducer::new(native, settings, topic)?;
        Ok(Self { client, stop: stop.clone() })
    }

    pub fn send(&self, partition: i32, value: &[u8]) -> Result<(), ProduceError> {
        loop {
            match self.client.produce(partition, value) {
                Ok(()) => return Ok(()),
                Err(Code::RD_KAFKA_RESP_ERR__QUEUE_FULL) => self.wait()?,
                Err(code) => return self.wait().and(Err(produce_error(code))),
            }
        }
    }

    /// Whether all records were delivered within `patience`.
    pub fn flush(&self, patience: Duration) -> Result<bool, ProduceError> {
        let started = Instant::now();
        while self.client.outstanding() > 0 && started.elapsed() < patience {
            self.wait()?;
        }
        let is_done = self.client.outstanding() == 0;
        self.wait().map(|()| is_done)
    }

    fn wait(&self) -> Result<(), ProduceError> {
        self.stop.sleep(Duration::from_millis(2)).map_err(|_| ProduceError::Interrupted)?;
        self.client.poll_events();
        let failure = self.client.fatal_error().or(self.client.interceptor().delivery_error());
        failure.map_or(Ok(()), |code| Err(produce_error(code)))
    }

    pub fn times(&self) -> BTreeMap<BrokerId, Latency> {
        self.client.interceptor().produce_times()
    }
}

fn produce_error(code: Code) -> ProduceError {
    match code {
        Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED => ProduceError::TopicDenied,
        Code::RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED => ProduceError::IdempotenceDenied,
        Code::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE => ProduceError::Other(
            "the topic's max.message.bytes is too small; lower --record-size or --batch-size"
                .into(),
        ),
        _ => ProduceError::Other(rdkafka::types::RDKafkaErrorCode::from(code).to_string()),
    }
}
