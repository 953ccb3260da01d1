//! The Fetch request, and its response parsed without copying.
//!
//! The response is parsed here and not by `kafka-protocol`, so that records stay in the
//! connection's buffer and no claimed length allocates memory.

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};

use super::{Connection, ProtocolError, Timing, topic_name};
use crate::kafka::protocol::batch::Aborted;
use crate::kafka::reader::{Malformed, Reader};
use crate::model::{Isolation, TopicPartition};

/// The first version with which any consumer may read from a follower.
const FOLLOWER_FETCH_VERSION: i16 = 11;
/// The first version in which a broker sends a throttled response at once and then mutes the
/// connection (KIP-219). Older versions delay the response itself.
const CLIENT_THROTTLE_VERSION: i16 = 8;
/// The replica id with which older brokers serve a consumer from a follower.
const DEBUGGING_CONSUMER: i32 = -2;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// The most bytes for one partition. The first batch comes whole all the same.
    pub partition_bytes: u32,
    pub response_bytes: u32,
    pub isolation: Isolation,
    /// Fetch even from a broker that does not lead the partition.
    pub any_replica: bool,
}

impl Options {
    pub fn any_replica(bytes: u32) -> Self {
        let isolation = Isolation::ReadUncommitted;
        Self { partition_bytes: bytes, response_bytes: bytes, isolation, any_replica: true }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Position<'a> {
    pub id: &'a TopicPartition,
    pub offset: i64,
    /// -1 leaves the broker's view of the leadership unchecked.
    pub leader_epoch: i32,
}

#[derive(Debug)]
pub struct Response<'a> {
    pub throttle_ms: u32,
    /// Whether the throttle time is yet to come. Otherwise it was part of this response's time.
    pub throttles_afterwards: bool,
    pub error: i16,
    pub partitions: Vec<Partition<'a>>,
}

#[derive(Debug)]
pub struct Partition<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub error: i16,
    pub aborted: Vec<Aborted>,
    pub records: &'a [u8],
}

impl Connection {
    /// Fetches from each offset. The broker is told not to wait, so no sample includes a long poll.
    pub async fn fetch<'p>(
        &mut self,
        from: impl IntoIterator<Item = Position<'p>>,
        options: Options,
    ) -> Result<(Timing, Response<'_>), ProtocolError> {
        let version = self.version::<FetchRequest>()?;
        let mut request = FetchRequest::default()
            .with_max_wait_ms(0)
            .with_min_bytes(0)
            .with_max_bytes(options.response_bytes as i32)
            .with_isolation_level(options.isolation as i8);
        if options.any_replica && version < FOLLOWER_FETCH_VERSION {
            request.replica_id = DEBUGGING_CONSUMER.into();
        }
        for Position { id, offset, leader_epoch } in from {
            if request.topics.last().is_none_or(|last| *last.topic.0 != *id.topic) {
                request.topics.push(FetchTopic::default().with_topic(topic_name(&id.topic)));
            }
            let partition = FetchPartition::default()
                .with_partition(id.partition)
                .with_current_leader_epoch(leader_epoch)
                .with_fetch_offset(offset)
                .with_partition_max_bytes(options.partition_bytes as i32);
            request.topics.last_mut().expect("pushed above").partitions.push(partition);
        }
        let (timing, body) = self.exchange(&request, version).await?;
        Ok((timing, parse(body, version)?))
    }
}

/// Parses versions 4 to 11.
pub fn parse(body: &[u8], version: i16) -> Result<Response<'_>, Malformed> {
    let mut input = Reader(body);
    let mut response = Response {
        throttle_ms: input.i32()?.max(0) as u32,
        throttles_afterwards: version >= CLIENT_THROTTLE_VERSION,
        error: 0,
        partitions: Vec::new(),
    };
    if version >= 7 {
        response.error = input.i16()?;
        let _session_id = input.i32()?;
    }
    for _ in 0..input.count()? {
        let topic = input.string()?;
        for _ in 0..input.count()? {
            let partition = input.i32()?;
            let error = input.i16()?;
            let _high_watermark = input.i64()?;
            let _last_stable_offset = input.i64()?;
            if version >= 5 {
                let _log_start_offset = input.i64()?;
            }
            let mut aborted = Vec::new();
            for _ in 0..input.count()? {
                aborted.push(Aborted { producer_id: input.i64()?, first_offset: input.i64()? });
            }
            if version >= 11 {
                let _preferred_replica = input.i32()?;
            }
            let records = input.bytes()?;
            response.partitions.push(Partition { topic, partition, error, aborted, records });
        }
    }
    Ok(response)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::testing::seeded;

    #[test]
    fn a_huge_claimed_count_is_an_error_not_an_allocation() {
        let body = [[0; 4], i32::MAX.to_be_bytes()].concat();
        assert!(parse(&body, 4).is_err());
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_bytes_parse_within_their_own_size(
            body in prop::collection::vec(prop_oneof![4 => Just(0u8), 2 => 0u8..3, 1 => any::<u8>()], 0..200),
            version in 4i16..=11,
        ) {
            if let Ok(response) = parse(&body, version) {
                let held: usize = response.partitions.iter().map(|p| 30 + p.records.len()).sum();
                prop_assert!(held <= body.len());
            }
        }
    }
}
