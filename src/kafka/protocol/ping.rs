//! Requests that make a broker do no work.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::ApiVersionsRequest;

use super::responses::{ApiVersions, Response};
use super::{Connection, ProtocolError, Timing, string};
use crate::system::clock::Instant;

/// The first version of ApiVersions with tagged fields, from Kafka 2.4 on.
pub(super) const TAGGED_VERSION: i16 = 3;
/// Far above the tags that Kafka has given out. A broker skips a field whose tag it does not know.
const PADDING_TAG: i32 = 10_000;
/// Redpanda takes a field in one allocation, and logs a warning for any over 128 KiB.
const MAX_FIELD_BYTES: usize = 64 << 10;

/// The request with which a client names itself.
pub(super) fn introduction() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(string(env!("CARGO_PKG_NAME")))
        .with_client_software_version(string(env!("CARGO_PKG_VERSION")))
}

impl Connection {
    /// Sends the smallest request that goes through a broker's request handlers.
    pub async fn ping(&mut self) -> Result<Timing, ProtocolError> {
        // Version 0 has no throttle time, and version 3 has the broker list its features.
        let version = self.version(&ApiVersions::API).unwrap_or(0).min(2);
        self.send_ping(&ApiVersionsRequest::default(), version).await
    }

    pub fn can_pad(&self) -> bool {
        self.version(&ApiVersions::API).is_ok_and(|version| version >= TAGGED_VERSION)
    }

    /// Sends a ping with `bytes` of zeros, if [`Self::can_pad`].
    pub async fn padded_ping(&mut self, bytes: u32) -> Result<Timing, ProtocolError> {
        let padding = vec![0; bytes as usize];
        let fields =
            (PADDING_TAG..).zip(padding.chunks(MAX_FIELD_BYTES).map(Bytes::copy_from_slice));
        let request = introduction().with_unknown_tagged_fields(fields.collect());
        self.send_ping(&request, TAGGED_VERSION).await
    }

    async fn send_ping(
        &mut self,
        request: &ApiVersionsRequest,
        version: i16,
    ) -> Result<Timing, ProtocolError> {
        self.renew_login().await?;
        let (timing, body) = self.exchange(&ApiVersions::API, request, version).await?;
        let throttle_ms = ApiVersions::parse(body, version)?.throttle_ms;
        self.note_throttle(throttle_ms);
        Ok(timing)
    }

    pub(super) fn note_throttle(&mut self, ms: i32) {
        let time = u64::try_from(ms).ok().filter(|&ms| ms > 0).map(Duration::from_millis);
        self.throttled_until = time.map(|time| Instant::now() + time);
    }
}
