//! The calls into librdkafka that the `rdkafka` crate does not offer: request interceptors, and
//! consuming from a queue without a consumer group.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::bindings as c;
use rdkafka::config::NativeClientConfig;
use rdkafka::types::{RDKafkaRespErr as Code, RDKafkaType};

use crate::kafka::config::TokenSource;
use crate::kafka::rdkafka::interceptor::Interceptor;
use crate::model::{BrokerId, TopicPartition, lock};

const PRODUCE: i16 = 0;
const FETCH: i16 = 1;
const NAME: &CStr = c"fetchscope";
const FINE: Code = Code::RD_KAFKA_RESP_ERR_NO_ERROR;

/// A librdkafka client whose requests are reported to its [`Interceptor`].
pub struct Handle {
    client: *mut c::rd_kafka_t,
    topics: Mutex<HashMap<String, Topic>>,
    /// Boxed, since librdkafka holds its address until `drop` has destroyed the client.
    pub interceptor: Box<Interceptor>,
}

/// Names a topic of one [`Handle`], for as long as that lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Topic(*mut c::rd_kafka_topic_t);

/// Where the messages of one lane's partitions arrive.
pub struct Queue {
    queue: *mut c::rd_kafka_queue_t,
    pub handle: Arc<Handle>,
}

// SAFETY: librdkafka's handles, topics and queues may be used from any thread.
unsafe impl Send for Handle {}
unsafe impl Sync for Handle {}
unsafe impl Send for Topic {}
unsafe impl Send for Queue {}

impl Handle {
    pub fn new(
        kind: RDKafkaType,
        config: NativeClientConfig,
        tokens: Option<Arc<TokenSource>>,
    ) -> Result<Self, String> {
        let interceptor = Box::new(Interceptor::new(tokens));
        let opaque = std::ptr::from_ref::<Interceptor>(&interceptor).cast_mut().cast();
        let mut why = [0 as c_char; 512];
        // SAFETY: `config` is valid, and `interceptor` outlives the client that calls back with `opaque`.
        let client = unsafe {
            c::rd_kafka_conf_set_opaque(config.ptr(), opaque);
            c::rd_kafka_conf_set_log_cb(config.ptr(), Some(on_log));
            c::rd_kafka_conf_set_error_cb(config.ptr(), Some(on_error));
            c::rd_kafka_conf_set_oauthbearer_token_refresh_cb(config.ptr(), Some(on_token));
            c::rd_kafka_conf_set_dr_msg_cb(config.ptr(), Some(on_undelivered));
            c::rd_kafka_conf_set_throttle_cb(config.ptr(), Some(on_throttle));
            c::rd_kafka_conf_interceptor_add_on_new(
                config.ptr(),
                NAME.as_ptr(),
                Some(on_new),
                opaque,
            );
            c::rd_kafka_new(kind, config.ptr(), why.as_mut_ptr(), why.len())
        };
        if client.is_null() {
            // SAFETY: librdkafka has written a terminated string.
            return Err(unsafe { text(why.as_ptr()) });
        }
        // The client has taken the configuration over.
        std::mem::forget(config);
        let handle = Self { client, topics: Mutex::default(), interceptor };
        // It connects only once it has been given its first token.
        handle.serve();
        Ok(handle)
    }

    pub fn topic(&self, name: &str) -> Result<Topic, String> {
        let mut topics = lock(&self.topics);
        if let Some(&topic) = topics.get(name) {
            return Ok(topic);
        }
        let c_name = CString::new(name).map_err(|e| e.to_string())?;
        // SAFETY: the client is alive, and the name is copied.
        let topic =
            unsafe { c::rd_kafka_topic_new(self.client, c_name.as_ptr(), std::ptr::null_mut()) };
        if topic.is_null() {
            return Err(last_error());
        }
        Ok(*topics.entry(name.to_owned()).or_insert(Topic(topic)))
    }

    /// Queues a copy of `value`. `topic` must be one of this handle's.
    pub fn produce(&self, topic: Topic, partition: i32, value: &[u8]) -> Result<(), Code> {
        let (copy, null) = (c::RD_KAFKA_MSG_F_COPY, std::ptr::null_mut());
        // SAFETY: the topic is alive, and librdkafka only reads `value`, during this call.
        unsafe {
            match c::rd_kafka_produce(
                topic.0,
                partition,
                copy,
                value.as_ptr().cast_mut().cast(),
                value.len(),
                null,
                0,
                null,
            ) {
                0 => Ok(()),
                _ => Err(c::rd_kafka_last_error()),
            }
        }
    }

    pub fn unsent(&self) -> i32 {
        // SAFETY: the client is alive.
        unsafe { c::rd_kafka_outq_len(self.client) }
    }

    pub fn fatal_error(&self) -> Option<Code> {
        // SAFETY: the client is alive, and no text is asked for.
        Some(unsafe { c::rd_kafka_fatal_error(self.client, std::ptr::null_mut(), 0) })
            .filter(|&code| code != FINE)
    }

    /// Delivers the errors and throttle notices that wait to the tap.
    pub fn serve(&self) {
        // One thread at a time, so that a notice has arrived once any caller returns.
        let _serving = lock(&self.topics);
        // SAFETY: the client is alive.
        unsafe { c::rd_kafka_poll(self.client, 0) };
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: every queue holds an `Arc` to this handle, so none is left, and each has
        // stopped its partitions.
        unsafe {
            lock(&self.topics).values().for_each(|topic| c::rd_kafka_topic_destroy(topic.0));
            c::rd_kafka_destroy(self.client);
        }
    }
}

/// A record, an error or the end of a partition.
pub struct Message<'a>(&'a c::rd_kafka_message_t);

impl Message<'_> {
    pub fn source(&self) -> (Topic, i32) {
        (Topic(self.0.rkt), self.0.partition)
    }

    pub fn offset(&self) -> i64 {
        self.0.offset
    }

    pub fn payload_bytes(&self) -> u64 {
        (self.0.key_len + self.0.len) as u64
    }

    pub fn error(&self) -> Option<Code> {
        (self.0.err != FINE).then_some(self.0.err)
    }

    pub fn error_text(&self) -> String {
        // SAFETY: the message is alive, and so is the text that it lends.
        unsafe { text(c::rd_kafka_message_errstr(self.0)) }
    }

    /// The broker that served this record.
    pub fn broker(&self) -> BrokerId {
        // SAFETY: the message is alive.
        BrokerId(unsafe { c::rd_kafka_message_broker_id(self.0) })
    }
}

impl Queue {
    pub fn new(handle: Arc<Handle>) -> Self {
        // SAFETY: the client is alive, and stays so through `handle`.
        Self { queue: unsafe { c::rd_kafka_queue_new(handle.client) }, handle }
    }

    /// Starts to fetch a partition into this queue, until the returned guard is dropped.
    pub fn start(&self, id: &TopicPartition, offset: i64) -> Result<Started<'_>, String> {
        let topic = self.handle.topic(&id.topic)?;
        // SAFETY: the topic and the queue belong to the same living client.
        match unsafe { c::rd_kafka_consume_start_queue(topic.0, id.partition, offset, self.queue) }
        {
            0 => Ok(Started { topic, partition: id.partition, _queue: self }),
            _ => Err(last_error()),
        }
    }

    /// Waits up to `wait` for messages, then takes all that the queue holds in one batch.
    pub fn drain<F: FnMut(Message)>(&self, wait: Duration, mut visit: F) {
        unsafe extern "C" fn call<F: FnMut(Message)>(
            message: *mut c::rd_kafka_message_t,
            visit: *mut c_void,
        ) {
            // SAFETY: both pointers are valid during this call, and `visit` is the `F` below.
            unsafe { (*visit.cast::<F>())(Message(&*message)) }
        }
        let (wait, visit) = (wait.as_millis() as c_int, (&raw mut visit).cast());
        // SAFETY: the queue is alive, and the callback runs on this thread before the return.
        unsafe { c::rd_kafka_consume_callback_queue(self.queue, wait, Some(call::<F>), visit) };
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is alive, and no `Started` borrows it any more.
        unsafe { c::rd_kafka_queue_destroy(self.queue) }
    }
}

/// A partition that is being fetched.
pub struct Started<'a> {
    topic: Topic,
    partition: i32,
    _queue: &'a Queue,
}

impl Started<'_> {
    pub fn source(&self) -> (Topic, i32) {
        (self.topic, self.partition)
    }
}

impl Drop for Started<'_> {
    fn drop(&mut self) {
        // SAFETY: the borrowed queue keeps the client and its topics alive.
        unsafe { c::rd_kafka_consume_stop(self.topic.0, self.partition) };
    }
}

fn last_error() -> String {
    // SAFETY: the text is static.
    unsafe { text(c::rd_kafka_err2str(c::rd_kafka_last_error())) }
}

/// # Safety
/// `pointer` is null or points to a terminated string.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

// In every callback below, `opaque` is the address of the handle's `Interceptor`, and librdkafka's
// strings are terminated and valid for the call.

unsafe fn interceptor<'a>(opaque: *mut c_void) -> &'a Interceptor {
    unsafe { &*opaque.cast::<Interceptor>() }
}

unsafe extern "C" fn on_new(
    client: *mut c::rd_kafka_t,
    _: *const c::rd_kafka_conf_t,
    opaque: *mut c_void,
    _: *mut c_char,
    _: usize,
) -> Code {
    let name = NAME.as_ptr();
    unsafe {
        c::rd_kafka_interceptor_add_on_request_sent(client, name, Some(on_sent), opaque);
        c::rd_kafka_interceptor_add_on_broker_state_change(client, name, Some(on_state), opaque);
        c::rd_kafka_interceptor_add_on_response_received(client, name, Some(on_answer), opaque)
    }
}

unsafe extern "C" fn on_sent(
    _: *mut c::rd_kafka_t,
    _socket: c_int,
    _name: *const c_char,
    broker: i32,
    api: i16,
    _version: i16,
    _correlation_id: i32,
    size: usize,
    opaque: *mut c_void,
) -> Code {
    if api == FETCH {
        unsafe { interceptor(opaque) }.fetch_sent(BrokerId(broker), size);
    }
    FINE
}

unsafe extern "C" fn on_answer(
    _: *mut c::rd_kafka_t,
    _socket: c_int,
    _name: *const c_char,
    broker: i32,
    api: i16,
    version: i16,
    _correlation_id: i32,
    size: usize,
    rtt_us: i64,
    error: Code,
    opaque: *mut c_void,
) -> Code {
    let (interceptor, broker) = (unsafe { interceptor(opaque) }, BrokerId(broker));
    match (api, error, u64::try_from(rtt_us).map(Duration::from_micros)) {
        // librdkafka's size leaves out the size prefix and the correlation id.
        (FETCH, FINE, Ok(time)) => interceptor.fetch_answered(broker, version, size + 8, time),
        (PRODUCE, FINE, Ok(time)) => {
            lock(&interceptor.produced).entry(broker).or_default().record(time)
        }
        _ => {}
    }
    FINE
}

unsafe extern "C" fn on_undelivered(
    _: *mut c::rd_kafka_t,
    message: *const c::rd_kafka_message_t,
    opaque: *mut c_void,
) {
    lock(&unsafe { interceptor(opaque) }.undelivered).get_or_insert(unsafe { (*message).err });
}

unsafe extern "C" fn on_state(
    _: *mut c::rd_kafka_t,
    broker: i32,
    _protocol: *const c_char,
    _name: *const c_char,
    _port: c_int,
    state: *const c_char,
    opaque: *mut c_void,
) -> Code {
    unsafe {
        interceptor(opaque).state_changed(BrokerId(broker), CStr::from_ptr(state).to_bytes())
    };
    FINE
}

unsafe extern "C" fn on_throttle(
    _: *mut c::rd_kafka_t,
    _name: *const c_char,
    broker: i32,
    ms: c_int,
    opaque: *mut c_void,
) {
    unsafe { interceptor(opaque) }
        .throttled(BrokerId(broker), Duration::from_millis(ms.max(0) as u64));
}

unsafe extern "C" fn on_error(
    _: *mut c::rd_kafka_t,
    code: c_int,
    _why: *const c_char,
    opaque: *mut c_void,
) {
    // librdkafka's own text may repeat what the broker said of our credentials.
    let step = match code {
        _ if code == Code::RD_KAFKA_RESP_ERR__AUTHENTICATION as c_int => "authentication",
        _ if code == Code::RD_KAFKA_RESP_ERR__SSL as c_int => "TLS handshake",
        _ => return,
    };
    crate::kafka::protocol::count_login_failure();
    unsafe { interceptor(opaque) }
        .refused(format!("librdkafka's {step} failed; --engine wire says why"));
}

unsafe extern "C" fn on_token(client: *mut c::rd_kafka_t, _: *const c_char, opaque: *mut c_void) {
    let interceptor = unsafe { interceptor(opaque) };
    let Some(source) = &interceptor.tokens else { return };
    let c_text = |text: &str| CString::new(text).unwrap_or_default();
    let token = match source.token() {
        Ok(token) => token,
        Err(why) => {
            interceptor.refused(why);
            unsafe { c::rd_kafka_oauthbearer_set_token_failure(client, NAME.as_ptr()) };
            return;
        }
    };
    let pairs = source.extensions.iter().flat_map(|(key, value)| [c_text(key), c_text(&value.0)]);
    let (value, pairs) = (c_text(&token.value.0), pairs.collect::<Vec<_>>());
    let mut pointers: Vec<_> = pairs.iter().map(|text| text.as_ptr()).collect();
    let (list, count, mut why) = (pointers.as_mut_ptr(), pointers.len(), [0 as c_char; 256]);
    unsafe {
        c::rd_kafka_oauthbearer_set_token(
            client,
            value.as_ptr(),
            token.expires_ms,
            NAME.as_ptr(),
            list,
            count,
            why.as_mut_ptr(),
            why.len(),
        )
    };
}

/// librdkafka's log would go to stderr, where it could show settings; we report in our own words.
unsafe extern "C" fn on_log(_: *const c::rd_kafka_t, _: c_int, _: *const c_char, _: *const c_char) {
}
