//! The timed requests that test a broker's writes.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{DescribeProducersRequest, ProduceRequest};
use kafka_protocol::records::{
    Compression, NO_PARTITION_LEADER_EPOCH, NO_PRODUCER_EPOCH, NO_PRODUCER_ID, NO_SEQUENCE, Record,
    RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};

use super::responses::{Produced, Producers};
use super::{Connection, ProtocolError, Timing, by_topic, topic_name};
use crate::kafka::reader::Malformed;
use crate::model::TopicPartition;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Acks {
    Leader = 1,
    All = -1,
}

/// A batch of one record, stamped with the present time. It has no producer id, so that the broker
/// keeps no state for it and the right to Write is enough.
pub fn single_record(key: &'static [u8], value: &'static [u8]) -> Bytes {
    let record = Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: NO_PARTITION_LEADER_EPOCH,
        producer_id: NO_PRODUCER_ID,
        producer_epoch: NO_PRODUCER_EPOCH,
        timestamp_type: TimestampType::Creation,
        offset: 0,
        sequence: NO_SEQUENCE,
        timestamp: jiff::Timestamp::now().as_millisecond(),
        key: Some(key.into()),
        value: Some(value.into()),
        headers: Default::default(),
    };
    let options = RecordEncodeOptions { version: 2, compression: Compression::None };
    let mut batch = bytes::BytesMut::new();
    RecordBatchEncoder::encode(&mut batch, [&record], &options).expect("the record is small");
    batch.freeze()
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
        let partition =
            PartitionProduceData::default().with_index(id.partition).with_records(Some(batch));
        let topic = TopicProduceData::default()
            .with_name(topic_name(&id.topic))
            .with_partition_data(vec![partition]);
        let request = ProduceRequest::default()
            .with_acks(acks as i16)
            .with_timeout_ms(timeout.as_millis() as i32)
            .with_topic_data(vec![topic]);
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
