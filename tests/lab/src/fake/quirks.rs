//! The ways in which a fake broker can differ from a healthy Apache Kafka.

use std::time::Duration;

use bytes::BufMut;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{ApiKey, FetchRequest, FetchResponse};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Quirk {
    /// Only its Fetch responses are late.
    SlowFetches(Duration),
    FetchError(ResponseError),
    /// A bit of each response's first batch is flipped.
    CorruptBatches,
    /// Each response's first batch claims 2^31-1 bytes.
    HugeBatches,
    /// Its Fetch responses name no topic, and state no throttle time.
    NoTopics,
    /// Its Fetch responses name each partition, without records or an error.
    NoRecords,
    /// It serves this one partition in the message format of Kafka 0.10.
    OldFormat(i32),
    /// The first array in this response claims 2^31-1 elements.
    HugeCount(ApiKey),
    /// Its address leads to this other broker.
    AnsweredBy(i32),
    /// As in Redpanda, a follower does not tell where its log ends.
    FollowersHideOffsets,
    /// As in Redpanda, a follower serves only a fetch with a rack id.
    FollowersNeedRack,
    /// As in Redpanda, a response has both records and this throttle time, and the connection's next
    /// request waits for what is left of it.
    ThrottlesNextRequest(Duration),
}

impl Quirk {
    pub(super) fn fetch_delay(self) -> Duration {
        if let Self::SlowFetches(delay) = self { delay } else { Duration::ZERO }
    }

    pub(super) fn throttle(self) -> Duration {
        if let Self::ThrottlesNextRequest(time) = self { time } else { Duration::ZERO }
    }

    pub(super) fn change_fetch(self, response: &mut FetchResponse) {
        response.throttle_time_ms = self.throttle().as_millis() as i32;
        if self == Self::NoTopics {
            response.responses.clear();
        }
    }

    pub(super) fn change_partition(
        self,
        part: &mut PartitionData,
        request: &FetchRequest,
        is_leader: bool,
    ) {
        const MAGIC_AT: usize = 16;
        const IN_FIRST_VALUE: usize = 100;
        let mut records = part.records.take().unwrap_or_default().to_vec();
        match self {
            Self::FetchError(error) => part.error_code = error.code(),
            Self::FollowersNeedRack if !is_leader && request.rack_id.is_empty() => {
                part.error_code = ResponseError::NotLeaderOrFollower.code();
            }
            Self::CorruptBatches if !records.is_empty() => records[IN_FIRST_VALUE] ^= 1,
            Self::OldFormat(partition)
                if partition == part.partition_index && !records.is_empty() =>
            {
                records[MAGIC_AT] = 1;
            }
            Self::HugeBatches if !records.is_empty() => {
                records[8..12].copy_from_slice(&i32::MAX.to_be_bytes())
            }
            Self::NoRecords => records.clear(),
            _ => {}
        }
        part.records = Some(if part.error_code == 0 { records.into() } else { Default::default() });
    }
}

/// The body of a response of `api` whose first array claims 2^31-1 elements.
pub(super) fn huge_count(api: ApiKey, version: i16) -> Vec<u8> {
    // An error code or a throttle time comes first.
    let mut body = vec![0; if api == ApiKey::ApiVersions { 2 } else { 4 }];
    if api.request_header_version(version) >= 2 {
        body.extend([0x80, 0x80, 0x80, 0x80, 0x08]);
    } else {
        body.put_i32(i32::MAX);
    }
    body.resize(64, 0);
    body
}
