//! A Kafka connection: framing, versions, TLS, SASL, fetches and record batches.

mod attempts;
pub mod batch;
pub mod batch_builder;
mod body_filter;
mod bulk_socket;
mod codec;
mod connection;
mod error;
pub mod fetch;
mod filtered_read;
mod joint_read;
#[cfg(feature = "kerberos")]
mod kerberos;
mod login;
mod opening;
mod opening_log;
pub mod pace;
mod packet_order;
mod peak_rate;
mod ping;
mod pipeline;
pub mod records;
pub mod responses;
mod stream;
mod tcp_info;
#[cfg(any(test, feature = "internals"))]
pub mod testing;
mod timed_read;
mod versions;
pub mod write_path;

pub use attempts::connect;
pub use connection::Connection;
pub use error::{ProtocolError, error_name, error_problem};
pub use joint_read::read_jointly;
pub use opening::Opening;
pub use pipeline::Pipeline;
pub use stream::{SocketOptions, source_addresses};
pub use tcp_info::TcpInfo;
pub use timed_read::{MAX_RESPONSE, Timing};

use std::collections::BTreeMap;

use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;

use crate::model::TopicPartition;

pub fn string(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(string(name))
}

/// Each topic once, with the numbers of its partitions.
pub fn by_topic<'a>(
    ids: impl IntoIterator<Item = &'a TopicPartition>,
) -> impl Iterator<Item = (TopicName, Vec<i32>)> {
    let mut topics = BTreeMap::<&str, Vec<_>>::new();
    for id in ids {
        topics.entry(&id.topic).or_default().push(id.partition);
    }
    topics.into_iter().map(|(name, numbers)| (topic_name(name), numbers))
}
