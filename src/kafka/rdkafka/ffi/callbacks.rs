//! The functions that librdkafka calls, which pass its events on to an [`Interceptor`].
//!
//! Only librdkafka calls them. In each, `opaque` is the pointer that was given to [`register`],
//! and every other pointer is valid for the call.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use rdkafka::bindings as c;
use rdkafka::config::NativeClientConfig;
use rdkafka::types::{RDKafkaRespErr as Code, RDKafkaType};

use super::{NO_ERROR, copy_string};
use crate::kafka::rdkafka::interceptor::Interceptor;
use crate::kafka::rdkafka::log;
use crate::model::BrokerId;
use crate::system::limits::Exhausted;

const PRODUCE: i16 = ApiKey::Produce as i16;
const FETCH: i16 = ApiKey::Fetch as i16;
const NAME: &CStr = c"fetchscope";
/// The size prefix and the correlation id, which librdkafka leaves out of a response's size.
const RESPONSE_PREFIX: usize = 8;

// librdkafka's threads share the interceptor through a raw pointer, which the compiler cannot see.
const _: () = {
    const fn assert_thread_safe<T: Send + Sync>() {}
    assert_thread_safe::<Interceptor>();
};

/// Makes the client that is created from `config` report to `interceptor`.
///
/// # Safety
/// `interceptor` stays valid for shared access until that client has been destroyed.
pub(super) unsafe fn register(
    config: &NativeClientConfig,
    kind: RDKafkaType,
    interceptor: *const Interceptor,
) {
    let conf = config.ptr();
    let opaque = interceptor.cast_mut().cast();
    // SAFETY: `conf` is valid, and the caller guarantees that `opaque` outlives every callback.
    unsafe {
        c::rd_kafka_conf_set_opaque(conf, opaque);
        c::rd_kafka_conf_set_log_cb(conf, Some(on_log));
        c::rd_kafka_conf_set_error_cb(conf, Some(on_error));
        c::rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf, Some(on_token_refresh));
        if kind == RDKafkaType::RD_KAFKA_PRODUCER {
            c::rd_kafka_conf_set_dr_msg_cb(conf, Some(on_delivery_failure));
        }
        c::rd_kafka_conf_set_throttle_cb(conf, Some(on_throttle));
        c::rd_kafka_conf_interceptor_add_on_new(conf, NAME.as_ptr(), Some(on_new), opaque);
    }
}

/// # Safety
/// `opaque` is the argument of a running callback, and the result does not outlive that callback.
unsafe fn interceptor<'a>(opaque: *mut c_void) -> &'a Interceptor {
    // SAFETY: the caller of `register` keeps it valid for as long as callbacks can run.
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
    // SAFETY: `on_new` is where librdkafka allows these calls, and `opaque` outlives `client`.
    unsafe {
        c::rd_kafka_interceptor_add_on_request_sent(client, name, Some(on_request), opaque);
        c::rd_kafka_interceptor_add_on_broker_state_change(client, name, Some(on_state), opaque);
        c::rd_kafka_interceptor_add_on_response_received(client, name, Some(on_response), opaque)
    }
}

unsafe extern "C" fn on_request(
    _: *mut c::rd_kafka_t,
    socket: c_int,
    _name: *const c_char,
    broker: i32,
    api: i16,
    _version: i16,
    _correlation_id: i32,
    size: usize,
    opaque: *mut c_void,
) -> Code {
    // SAFETY: `opaque` is this callback's argument.
    let interceptor = unsafe { interceptor(opaque) };
    match api {
        FETCH => interceptor.fetch_sent(BrokerId(broker), size, socket),
        PRODUCE => interceptor.produce_sent(BrokerId(broker)),
        _ => {}
    }
    NO_ERROR
}

unsafe extern "C" fn on_response(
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
    // SAFETY: `opaque` is this callback's argument.
    let interceptor = unsafe { interceptor(opaque) };
    let broker = BrokerId(broker);
    match (api, error, u64::try_from(rtt_us).map(Duration::from_micros)) {
        (FETCH, NO_ERROR, Ok(time)) => {
            interceptor.fetch_completed(broker, version, size + RESPONSE_PREFIX, time)
        }
        (PRODUCE, NO_ERROR, Ok(time)) => interceptor.produce_completed(broker, time),
        _ => {}
    }
    NO_ERROR
}

/// The producer sets `delivery.report.only.error`, so every delivery report is a failure.
unsafe extern "C" fn on_delivery_failure(
    _: *mut c::rd_kafka_t,
    message: *const c::rd_kafka_message_t,
    opaque: *mut c_void,
) {
    // SAFETY: `opaque` is this callback's argument, and `message` is valid for the call.
    unsafe { interceptor(opaque).delivery_failed(super::error_of(message)) };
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
    // SAFETY: `state` is one of librdkafka's static names for a broker's state.
    let state = unsafe { CStr::from_ptr(state) };
    // SAFETY: `opaque` is this callback's argument.
    unsafe { interceptor(opaque) }.state_changed(BrokerId(broker), state.to_bytes());
    NO_ERROR
}

unsafe extern "C" fn on_throttle(
    _: *mut c::rd_kafka_t,
    _name: *const c_char,
    broker: i32,
    ms: c_int,
    opaque: *mut c_void,
) {
    let time = Duration::from_millis(ms.max(0) as u64);
    // SAFETY: `opaque` is this callback's argument.
    unsafe { interceptor(opaque) }.throttled(BrokerId(broker), time);
}

unsafe extern "C" fn on_error(
    _: *mut c::rd_kafka_t,
    code: c_int,
    _reason: *const c_char,
    opaque: *mut c_void,
) {
    // SAFETY: `opaque` is this callback's argument.
    let interceptor = unsafe { interceptor(opaque) };
    // librdkafka's own text is not used: it may repeat what the broker said of our credentials.
    let step = match code {
        _ if code == Code::RD_KAFKA_RESP_ERR__AUTHENTICATION as c_int => "authentication",
        _ if code == Code::RD_KAFKA_RESP_ERR__SSL as c_int => "TLS handshake",
        // It could not start a broker's thread.
        _ if code == Code::RD_KAFKA_RESP_ERR__CRIT_SYS_RESOURCE as c_int => {
            return interceptor.ran_out(Exhausted::Threads);
        }
        _ => return,
    };
    interceptor.login_failures().add_one();
    interceptor.login_failed(format!("librdkafka's {step} failed; --engine wire says why"));
}

/// A [`TokenFeed`](super::TokenFeed) gives the tokens without being asked.
extern "C" fn on_token_refresh(_: *mut c::rd_kafka_t, _: *const c_char, _: *mut c_void) {}

unsafe extern "C" fn on_log(
    _: *const c::rd_kafka_t,
    level: c_int,
    facility: *const c_char,
    message: *const c_char,
) {
    // SAFETY: both are NUL-terminated, and valid for the call.
    let (facility, message) = unsafe { (copy_string(facility), copy_string(message)) };
    log::write(level, &facility, &message);
}
