//! The responses that we read, other than Fetch.
//!
//! `kafka-protocol` encodes our requests. Its decoders reserve memory for whatever length a response
//! claims, so responses are parsed here, where memory follows the bytes that arrived.

mod cluster;
mod fields;
mod groups;
mod login;
mod streams;
mod telemetry;
#[cfg(test)]
mod tests;
mod write_path;

use std::ops::RangeInclusive;

use kafka_protocol::protocol::{Encodable, HeaderVersion, Message};

pub use cluster::{
    ClientQuota, ClientQuotas, CreatedTopics, DeletedTopics, ListedOffset, ListedOffsets, Metadata,
    ResourceConfig, ResourceConfigs,
};
pub use fields::Fields;
pub use groups::{
    ClassicGroups, CommittedOffsets, ConsumerGroups, Coordinator, DescribedAcls, DescribedGroup,
    DescribedGroups, GroupKind, ListedGroups, Member, NO_GROUP, OffsetsOfGroups, ShareGroups,
    ShareOffsets,
};
pub use login::{ApiVersions, SaslAuthenticated, SaslMechanisms};
pub use streams::StreamsGroups;
pub use telemetry::{GET_TELEMETRY_SUBSCRIPTIONS, SubscriptionNames};
pub use write_path::{DescribedLogDir, LogDirs, Produced, Producers, Reassignments};

use crate::kafka::reader::Malformed;

/// One kind of request, with the versions of it that we speak.
#[derive(Debug)]
pub struct Api {
    pub name: &'static str,
    pub key: i16,
    pub versions: RangeInclusive<i16>,
    /// The Kafka release that brought the oldest of them.
    pub since: &'static str,
}

pub trait Response: Sized {
    const API: Api;
    type Request: Encodable + HeaderVersion + Message;

    fn read(fields: &mut Fields) -> Result<Self, Malformed>;

    /// Parses the bytes after the response's header.
    fn parse(body: &[u8], version: i16) -> Result<Self, Malformed> {
        Self::read(&mut Fields::new(body, version, is_flexible::<Self::Request>(version)))
    }
}

/// Whether this version has compact lengths and tagged fields (KIP-482).
pub fn is_flexible<R: HeaderVersion>(version: i16) -> bool {
    R::header_version(version) >= 2
}
