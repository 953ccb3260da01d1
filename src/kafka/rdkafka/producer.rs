//! librdkafka's producer, with each Produce request timed by the same interceptors as a fetch.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::types::{RDKafkaRespErr as Code, RDKafkaType};

use crate::kafka::config::{Settings, rejected};
use crate::kafka::rdkafka::ffi::{Handle, Topic};
use crate::kafka::stop::Stop;
use crate::model::error::{Result, usage};
use crate::model::{BrokerId, Latency, lock};

pub enum Refusal {
    Interrupted,
    /// We may not write to the topic.
    Topic,
    /// We may not write idempotently.
    Idempotence,
    Other(String),
}

pub struct Producer {
    handle: Handle,
    topic: Topic,
    stop: Stop,
}

impl Producer {
    pub fn new(
        settings: &Settings,
        own: &[(&str, String)],
        topic: &str,
        stop: &Stop,
    ) -> Result<Self> {
        let mut config = settings.librdkafka(&[
            ("linger.ms", "20"),
            ("queue.buffering.max.kbytes", "32768"),
            ("queue.buffering.max.messages", "500000"),
            ("batch.num.messages", "100000"),
            ("message.timeout.ms", "30000"),
            ("socket.nagle.disable", "true"),
        ]);
        // With one request in flight, records keep their order and no time holds another's.
        config.set("max.in.flight", "1").set("delivery.report.only.error", "true");
        for (key, value) in own {
            config.set(*key, value);
        }
        let native = config.create_native_config().map_err(rejected)?;
        let started = Handle::new(RDKafkaType::RD_KAFKA_PRODUCER, native, settings.tokens());
        let (topic, handle) = started
            .and_then(|handle| Ok((handle.topic(topic)?, handle)))
            .map_err(|why| usage!("librdkafka cannot start: {why}"))?;
        Ok(Self { handle, topic, stop: stop.clone() })
    }

    pub fn send(&self, partition: i32, value: &[u8]) -> Result<(), Refusal> {
        loop {
            match self.handle.produce(self.topic, partition, value) {
                Ok(()) => return Ok(()),
                Err(Code::RD_KAFKA_RESP_ERR__QUEUE_FULL) => self.wait()?,
                Err(code) => return self.wait().and(Err(refusal(code))),
            }
        }
    }

    pub fn flush(&self) -> Result<(), Refusal> {
        while self.handle.unsent() > 0 {
            self.wait()?;
        }
        self.wait()
    }

    fn wait(&self) -> Result<(), Refusal> {
        self.stop.sleep(Duration::from_millis(2)).map_err(|_| Refusal::Interrupted)?;
        self.handle.serve();
        let failure = self.handle.fatal_error().or(*lock(&self.handle.interceptor.undelivered));
        failure.map_or(Ok(()), |code| Err(refusal(code)))
    }

    pub fn times(&self) -> BTreeMap<BrokerId, Latency> {
        lock(&self.handle.interceptor.produced).clone()
    }
}

fn refusal(code: Code) -> Refusal {
    match code {
        Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED => Refusal::Topic,
        Code::RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED => Refusal::Idempotence,
        Code::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE => Refusal::Other(
            "the topic's max.message.bytes is too small; lower --record-size or --batch-size"
                .into(),
        ),
        _ => Refusal::Other(rdkafka::types::RDKafkaErrorCode::from(code).to_string()),
    }
}
