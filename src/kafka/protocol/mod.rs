//! A Kafka connection: framing, versions, TLS, SASL, fetches and record batches.

pub mod batch;
mod codec;
mod connection;
mod error;
pub mod fetch;
#[cfg(feature = "kerberos")]
mod kerberos;
mod login;
mod packet_order;
mod ping;
pub mod records;
pub mod responses;
mod stream;
mod tcp_info;
#[cfg(any(test, feature = "internals"))]
pub mod testing;
mod versions;

pub use connection::{Connection, MAX_RESPONSE, Opening, Timing};
pub use error::{ProtocolError, error_name, error_problem};
pub use stream::SocketOptions;
pub use tcp_info::TcpInfo;

use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;

pub fn string(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(string(name))
}
