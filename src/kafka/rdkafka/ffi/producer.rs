//! Produces to one topic through librdkafka's C API.

use std::ptr::null_mut;

use rdkafka::bindings as c;
use rdkafka::config::NativeClientConfig;
use rdkafka::types::{RDKafkaRespErr as Code, RDKafkaType};

use super::client::{Client, Topic};
use super::{NO_ERROR, last_error};
use crate::kafka::config::Settings;
use crate::kafka::rdkafka::interceptor::Interceptor;
use crate::model::error::{Result, usage};

/// A producer client and the one topic that it writes to.
pub struct TopicProducer(Topic);

impl TopicProducer {
    pub fn new(config: NativeClientConfig, settings: &Settings, topic: &str) -> Result<Self> {
        Client::new(RDKafkaType::RD_KAFKA_PRODUCER, config, settings)?
            .topic(topic)
            .map(Self)
            .map_err(|why| usage!("librdkafka cannot start: {why}"))
    }

    pub fn interceptor(&self) -> &Interceptor {
        self.0.client().interceptor()
    }

    /// Passes queued errors and failed deliveries to the interceptor.
    pub fn poll_events(&self) {
        self.0.client().poll_events();
    }

    /// Queues a record with a copy of `value` and no key.
    pub fn produce(&self, partition: i32, value: &[u8]) -> Result<(), Code> {
        // SAFETY: the topic is alive and belongs to a producer. With `F_COPY`, librdkafka only
        // reads `value`, and only during this call.
        let status = unsafe {
            c::rd_kafka_produce(
                self.0.raw(),
                partition,
                c::RD_KAFKA_MSG_F_COPY,
                value.as_ptr().cast_mut().cast(),
                value.len(),
                null_mut(),
                0,
                null_mut(),
            )
        };
        if status == 0 { Ok(()) } else { Err(last_error()) }
    }

    /// The records that are not acknowledged yet, plus the events that are not polled yet.
    pub fn outstanding(&self) -> i32 {
        // SAFETY: the topic keeps the client alive.
        unsafe { c::rd_kafka_outq_len(self.0.client().raw()) }
    }

    pub fn fatal_error(&self) -> Option<Code> {
        // SAFETY: the topic keeps the client alive, and a buffer of length 0 is never written.
        let code = unsafe { c::rd_kafka_fatal_error(self.0.client().raw(), null_mut(), 0) };
        (code != NO_ERROR).then_some(code)
    }
}
