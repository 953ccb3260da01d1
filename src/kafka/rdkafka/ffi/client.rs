//! Owns a librdkafka client, its topic handles and the interceptor that its callbacks write to.

use std::collections::HashMap;
use std::ffi::{CString, c_char};
use std::sync::{Arc, Mutex};

use rdkafka::bindings as c;
use rdkafka::config::NativeClientConfig;
use rdkafka::types::{RDKafkaRespErr as Code, RDKafkaType};

use super::{TokenFeed, callbacks, copy_string, last_error, last_error_text, resolver};
use crate::kafka::config::Settings;
use crate::kafka::rdkafka::interceptor::Interceptor;
use crate::model::error::{Result, usage};
use crate::model::lock;
use crate::system::limits::Exhausted;

/// A librdkafka client whose requests are reported to its [`Interceptor`].
pub(super) struct Client {
    raw: *mut c::rd_kafka_t,
    /// Each handle is created once, and destroyed only with the client.
    topics: Mutex<HashMap<String, *mut c::rd_kafka_topic_t>>,
    polling: Mutex<()>,
    tokens: TokenFeed,
    /// librdkafka's threads hold its address until `drop` has destroyed the client. Moving a `Box`
    /// would claim unique access to it; moving an `Arc` does not.
    interceptor: Arc<Interceptor>,
}

// SAFETY: librdkafka's client and topic handles may be used and destroyed on any application
// thread, and `callbacks` asserts that `Interceptor` is `Send` and `Sync`.
unsafe impl Send for Client {}
// SAFETY: as for `Send`, and librdkafka does its own locking for concurrent calls.
unsafe impl Sync for Client {}

impl Client {
    pub fn new(
        kind: RDKafkaType,
        config: NativeClientConfig,
        settings: &Settings,
    ) -> Result<Arc<Self>> {
        let interceptor = Arc::new(Interceptor::new(settings));
        // SAFETY: `config` makes only the client below, which keeps `interceptor` until it has
        // been destroyed. If creating it fails, no callback follows.
        unsafe { callbacks::register(&config, kind, Arc::as_ptr(&interceptor)) };
        resolver::register(&config);
        let mut error = [0 as c_char; 512];
        // SAFETY: `config` is valid, and `error` has the stated length.
        let raw = unsafe { c::rd_kafka_new(kind, config.ptr(), error.as_mut_ptr(), error.len()) };
        if raw.is_null() {
            if last_error() == Code::RD_KAFKA_RESP_ERR__CRIT_SYS_RESOURCE {
                return Err(Exhausted::Threads.into());
            }
            // SAFETY: the buffer started as zeros, and librdkafka terminates what it writes.
            return Err(usage!("librdkafka cannot start: {}", unsafe {
                copy_string(error.as_ptr())
            }));
        }
        // On success, librdkafka owns the configuration.
        std::mem::forget(config);
        let client = Self {
            raw,
            topics: Mutex::default(),
            polling: Mutex::default(),
            tokens: TokenFeed::new(settings),
            interceptor,
        };
        // With OAUTHBEARER, it connects only after a poll has given it its first token.
        client.poll_events();
        Ok(Arc::new(client))
    }

    /// Valid for as long as `self` lives.
    pub fn raw(&self) -> *mut c::rd_kafka_t {
        self.raw
    }

    pub fn interceptor(&self) -> &Interceptor {
        &self.interceptor
    }

    pub fn topic(self: &Arc<Self>, name: &str) -> Result<Topic, String> {
        let mut topics = lock(&self.topics);
        if let Some(&raw) = topics.get(name) {
            return Ok(Topic { raw, client: self.clone() });
        }
        let c_name = CString::new(name).map_err(|e| e.to_string())?;
        // SAFETY: the client is alive, the name is copied, and a null configuration is allowed.
        let raw = unsafe { c::rd_kafka_topic_new(self.raw, c_name.as_ptr(), std::ptr::null_mut()) };
        if raw.is_null() {
            return Err(last_error_text());
        }
        topics.insert(name.to_owned(), raw);
        Ok(Topic { raw, client: self.clone() })
    }

    /// Runs the callbacks for queued errors, throttle times and failed deliveries, and passes on a
    /// new token.
    pub fn poll_events(&self) {
        // One thread at a time. Otherwise a caller could return while another thread is still
        // delivering the event that it polled for.
        let _polling = lock(&self.polling);
        // SAFETY: the client is alive, and so is the interceptor that the callbacks use.
        unsafe {
            self.tokens.update_raw(self.raw);
            c::rd_kafka_poll(self.raw, 0);
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        for &topic in lock(&self.topics).values() {
            // SAFETY: each handle is in the map once, and no `Topic` is left, since each holds
            // an `Arc` of this client.
            unsafe { c::rd_kafka_topic_destroy(topic) };
        }
        // SAFETY: every queue and fetch held an `Arc` too, so all are destroyed or stopped. The
        // call joins librdkafka's threads, so no callback runs once `interceptor` is dropped.
        unsafe { c::rd_kafka_destroy(self.raw) };
    }
}

/// A topic handle, which keeps its client alive.
pub(super) struct Topic {
    raw: *mut c::rd_kafka_topic_t,
    client: Arc<Client>,
}

// SAFETY: a topic handle may be used on any thread, and `Client` is `Send` and `Sync`.
unsafe impl Send for Topic {}

impl Topic {
    /// Valid for as long as `self` lives.
    pub fn raw(&self) -> *mut c::rd_kafka_topic_t {
        self.raw
    }

    pub fn client(&self) -> &Client {
        &self.client
    }
}
