//! Consumes chosen partitions into a queue through librdkafka's C API, without a consumer group.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as c;
use rdkafka::config::NativeClientConfig;
use rdkafka::types::{RDKafkaRespErr as Code, RDKafkaType};

use super::client::{Client, Topic};
use super::{NO_ERROR, copy_string, last_error_text};
use crate::kafka::config::Settings;
use crate::kafka::rdkafka::interceptor::Interceptor;
use crate::model::error::Result;
use crate::model::{BrokerId, TopicPartition};

/// A consumer client, which any number of queues can share.
pub struct Consumer(Arc<Client>);

impl Consumer {
    pub fn new(config: NativeClientConfig, settings: &Settings) -> Result<Self> {
        Client::new(RDKafkaType::RD_KAFKA_CONSUMER, config, settings).map(Self)
    }

    pub fn new_queue(&self) -> Queue {
        // SAFETY: the client is alive.
        let raw = unsafe { c::rd_kafka_queue_new(self.0.raw()) };
        Queue { raw, client: self.0.clone() }
    }
}

/// Where the messages of one lane's partitions arrive.
pub struct Queue {
    raw: *mut c::rd_kafka_queue_t,
    client: Arc<Client>,
}

// SAFETY: a queue may be used and destroyed on any thread, and `Client` is `Send` and `Sync`.
unsafe impl Send for Queue {}

impl Queue {
    /// The client's interceptor, which all its queues share.
    pub fn interceptor(&self) -> &Interceptor {
        self.client.interceptor()
    }

    /// Passes the client's queued errors and throttle times to the interceptor.
    pub fn poll_events(&self) {
        self.client.poll_events();
    }

    /// Fetches a partition into this queue until the returned guard is dropped.
    pub fn start(&self, id: &TopicPartition, offset: i64) -> Result<FetchGuard<'_>, String> {
        let topic = self.client.topic(&id.topic)?;
        // SAFETY: the topic and the queue belong to the same live consumer. librdkafka takes its
        // own reference to the queue, so a forgotten guard leaves no dangling pointer.
        match unsafe {
            c::rd_kafka_consume_start_queue(topic.raw(), id.partition, offset, self.raw)
        } {
            0 => Ok(FetchGuard { topic, partition: id.partition, queue: PhantomData }),
            _ => Err(last_error_text()),
        }
    }

    /// Waits up to `timeout` for messages, then visits all that the queue holds.
    pub fn drain<F: FnMut(Message)>(&self, timeout: Duration, mut visit: F) {
        unsafe extern "C" fn call<F: FnMut(Message)>(
            raw: *mut c::rd_kafka_message_t,
            visit: *mut c_void,
        ) {
            // SAFETY: `visit` points to the `F` that `drain` owns and does not touch meanwhile.
            let visit = unsafe { &mut *visit.cast::<F>() };
            // `F` accepts any lifetime, so it cannot keep the message beyond this call.
            visit(Message { raw, lifetime: PhantomData });
        }
        let timeout_ms = c_int::try_from(timeout.as_millis()).unwrap_or(c_int::MAX);
        let visit = (&raw mut visit).cast();
        // SAFETY: the queue is alive, and the callback runs only on this thread, before the return.
        unsafe { c::rd_kafka_consume_callback_queue(self.raw, timeout_ms, Some(call::<F>), visit) };
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: this is the only owner of the queue, and `client` is dropped after it.
        unsafe { c::rd_kafka_queue_destroy(self.raw) }
    }
}

/// Tells the partitions of one client apart, more cheaply than by name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SourceId {
    /// The address of the topic handle, which is only compared.
    topic: usize,
    partition: i32,
}

/// A partition that is being fetched. Dropping it stops the fetching.
pub struct FetchGuard<'a> {
    topic: Topic,
    partition: i32,
    queue: PhantomData<&'a Queue>,
}

impl FetchGuard<'_> {
    /// Equals [`Message::source`] for this partition's messages.
    pub fn source(&self) -> SourceId {
        SourceId { topic: self.topic.raw().addr(), partition: self.partition }
    }
}

impl Drop for FetchGuard<'_> {
    fn drop(&mut self) {
        // SAFETY: the topic keeps itself and its client alive.
        unsafe { c::rd_kafka_consume_stop(self.topic.raw(), self.partition) };
    }
}

/// A record, an error or the end of a partition, borrowed for one visit of [`Queue::drain`].
pub struct Message<'a> {
    /// Not a reference: librdkafka reads private fields that lie beyond the public struct.
    raw: *const c::rd_kafka_message_t,
    lifetime: PhantomData<&'a c::rd_kafka_message_t>,
}

impl Message<'_> {
    fn fields(&self) -> &c::rd_kafka_message_t {
        // SAFETY: librdkafka neither frees nor changes the message during the visit.
        unsafe { &*self.raw }
    }

    pub fn source(&self) -> SourceId {
        SourceId { topic: self.fields().rkt.addr(), partition: self.fields().partition }
    }

    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    /// The size of the key plus that of the value.
    pub fn payload_bytes(&self) -> u64 {
        (self.fields().key_len + self.fields().len) as u64
    }

    pub fn error(&self) -> Option<Code> {
        // SAFETY: the message is alive.
        Some(unsafe { super::error_of(self.raw) }).filter(|&code| code != NO_ERROR)
    }

    /// Empty unless the message is an error.
    pub fn error_text(&self) -> String {
        // SAFETY: the message is alive and is a consumer's, so its error text is null or
        // NUL-terminated. (For a producer's message, this call would return the payload.)
        unsafe { copy_string(c::rd_kafka_message_errstr(self.raw)) }
    }

    /// The broker that served this record.
    pub fn broker(&self) -> BrokerId {
        // SAFETY: the message is alive, and the pointer is the one that librdkafka gave us.
        BrokerId(unsafe { c::rd_kafka_message_broker_id(self.raw) })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use rdkafka::ClientConfig;

    use super::*;
    use crate::kafka::rdkafka::embedded::{DemoCluster, TOPIC};

    #[test]
    fn a_queue_outlives_its_consumer_and_tells_partitions_apart() {
        let cluster = DemoCluster::start(None, false).unwrap();
        let config =
            ClientConfig::new().set("bootstrap.servers", cluster.address()).create_native_config();
        let queue = Consumer::new(config.unwrap(), &Settings::plaintext("127.0.0.1:1").unwrap())
            .unwrap()
            .new_queue();
        let guards = [0, 1].map(|p| queue.start(&TopicPartition::new(TOPIC, p), 0).unwrap());
        let mut brokers = [None; 2];
        let deadline = Instant::now() + Duration::from_secs(30);
        while brokers.contains(&None) && Instant::now() < deadline {
            queue.drain(Duration::from_millis(50), |message| {
                if let Some(at) = guards.iter().position(|g| g.source() == message.source()) {
                    brokers[at] = Some(message.broker());
                }
            });
        }
        assert_eq!(brokers, [Some(BrokerId(1)), Some(BrokerId(2))]);

        let client = Arc::downgrade(&queue.client);
        drop(guards);
        drop(queue);
        assert!(client.upgrade().is_none());
    }
}
