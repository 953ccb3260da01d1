//! The timed requests that test a broker's writes.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{DescribeProducersRequest, ProduceRequest};

use super::batch_builder::BatchBuilder;
use super::responses::{Produced, Producers};
use super::{Connection, ProtocolError, Timing, by_topic, topic_name};
use crate::kafka::reader::Malformed;
use crate::model::{Acks, Codec, TopicPartition};

pub fn single_record(key: &[u8], value: &[u8]) -> Bytes {
    let mut batch = BatchBuilder::new(Codec::None);
    batch.push(key, [value, &[]]);
    batch.finish()
}

pub(super) fn produce_request(
    id: &TopicPartition,
    batch: Bytes,
    acks: Acks,
    timeout: Duration,
) -> ProduceRequest {
    let partition =
        PartitionProduceData::default().with_index(id.partition).with_records(Some(batch));
    let topic = TopicProduceData::default()
        .with_name(topic_name(&id.topic))
        .with_partition_data(vec![partition]);
    ProduceRequest::default()
        .with_acks(acks as i16)
        .with_timeout_ms(timeout.as_millis() as i32)
        .with_topic_data(vec![topic])
}

impl Connection {
    /// Returns the error code, and the offset that the batch got. The broker waits for its followers
    /// for up to `timeout`.
    pub async fn produce(
        &mut self,
        id: &TopicPartition,
        batch: Bytes,
        acks: Acks,
        timeout: Duration,
    ) -> Result<(Timing, i16, i64), ProtocolError> {
        let request = produce_request(id, batch, acks, timeout);
        let (timing, response) = self.timed_call::<Produced>(&request).await?;
        self.note_throttle(response.throttle_ms);
        let &(error, offset) =
            response.partitions.get(id).ok_or(Malformed::from("it leaves the partition out"))?;
        Ok((timing, error, offset))
    }

    /// The broker lists each log's producers under the lock that an append holds. So this takes as
    /// long as the appends that are under way, and writes nothing.
    pub async fn describe_producers(
        &mut self,
        ids: &[&TopicPartition],
    ) -> Result<(Timing, Producers), ProtocolError> {
        let topics = by_topic(ids.iter().copied()).map(|(name, numbers)| {
            TopicRequest::default().with_name(name).with_partition_indexes(numbers)
        });
        let request = DescribeProducersRequest::default().with_topics(topics.collect());
        let (timing, response) = self.timed_call::<Producers>(&request).await?;
        self.note_throttle(response.throttle_ms);
        Ok((timing, response))
    }
}
