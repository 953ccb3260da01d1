//! All use of librdkafka's clients: the consumer, the producer, group membership and the embedded
//! cluster of `demo`.

mod addresses;
pub mod consumer_config;
pub mod embedded;
pub mod ffi;
pub mod interceptor;
mod log;
pub mod member;
mod producer;

pub use addresses::with_servers;
pub use producer::{ProduceError, Producer};
