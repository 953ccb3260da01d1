//! Safe wrappers for the librdkafka calls that the `rdkafka` crate does not offer: request
//! interceptors, and consuming from a queue without a consumer group.
//!
//! Every topic, queue and running fetch holds an `Arc` of its client. The client is therefore
//! destroyed last, whatever the order of drops, and `mem::forget` can only leak it.
//!
//! A panic in a callback cannot unwind into C: `extern "C"` aborts the process instead.

#![allow(unsafe_code)]
#![deny(clippy::undocumented_unsafe_blocks)]

mod callbacks;
mod client;
mod consumer;
mod producer;
mod resolver;
mod token;

use std::ffi::{CStr, c_char};

use rdkafka::types::RDKafkaRespErr as Code;

pub use consumer::{Consumer, Message, Queue};
pub use producer::TopicProducer;
pub use token::TokenFeed;

const NO_ERROR: Code = Code::RD_KAFKA_RESP_ERR_NO_ERROR;

/// The error of this thread's last call into librdkafka.
fn last_error() -> Code {
    // SAFETY: it only reads a thread-local variable.
    unsafe { rdkafka::bindings::rd_kafka_last_error() }
}

fn last_error_text() -> String {
    // SAFETY: the text is NUL-terminated, and is static or lasts until this thread's next call.
    unsafe { copy_string(rdkafka::bindings::rd_kafka_err2str(last_error())) }
}

/// # Safety
/// `message` is valid for the call.
unsafe fn error_of(message: *const rdkafka::bindings::rd_kafka_message_t) -> Code {
    // SAFETY: the caller guarantees `message`. A broker may send a code that the enum lacks, so the
    // field is read as the integer that it is in C.
    let code = unsafe { (&raw const (*message).err).cast::<i32>().read() };
    Code::try_from(code).unwrap_or(Code::RD_KAFKA_RESP_ERR_UNKNOWN)
}

/// # Safety
/// `pointer` is null or points to a NUL-terminated string.
unsafe fn copy_string(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: it is not null, and the caller guarantees the rest.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}
