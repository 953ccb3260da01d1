//! The fake cluster's response to each kind of request.

use std::io;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponsePartition, OffsetFetchResponseTopic,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request};

use super::{FakeCluster, State, batch};
use crate::admin::text;

/// The oldest and newest version offered of each request.
const APIS: [(ApiKey, i16, i16); 8] = [
    // librdkafka reads current batches only from a broker that also offers to write them.
    (ApiKey::Produce, 3, 3),
    (ApiKey::Fetch, 4, 11),
    (ApiKey::ListOffsets, 1, 5),
    (ApiKey::Metadata, 4, 8),
    (ApiKey::OffsetFetch, 2, 5),
    (ApiKey::FindCoordinator, 0, 2),
    (ApiKey::DescribeGroups, 0, 4),
    (ApiKey::ApiVersions, 0, 3),
];

/// The whole response, without its size.
pub fn respond(state: &State, header: &RequestHeader, body: Bytes) -> io::Result<Vec<u8>> {
    match ApiKey::try_from(header.request_api_key) {
        Ok(ApiKey::ApiVersions) => encode(state, header, body, api_versions),
        Ok(ApiKey::Metadata) => encode(state, header, body, metadata),
        Ok(ApiKey::ListOffsets) => encode(state, header, body, list_offsets),
        Ok(ApiKey::Fetch) => encode(state, header, body, fetch),
        Ok(ApiKey::FindCoordinator) => encode(state, header, body, find_coordinator),
        Ok(ApiKey::OffsetFetch) => encode(state, header, body, offset_fetch),
        Ok(ApiKey::DescribeGroups) => encode(state, header, body, describe_groups),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

fn encode<R: Request>(
    state: &State,
    header: &RequestHeader,
    mut body: Bytes,
    handle: fn(&State, R) -> R::Response,
) -> io::Result<Vec<u8>> {
    let version = header.request_api_version;
    let request = R::decode(&mut body, version).map_err(io::Error::other)?;
    let mut frame = Vec::new();
    ResponseHeader::default()
        .with_correlation_id(header.correlation_id)
        .encode(&mut frame, R::Response::header_version(version))
        .and_then(|()| handle(state, request).encode(&mut frame, version))
        .expect("responses hold only fields of the offered versions");
    Ok(frame)
}

fn api_versions(_: &State, _: ApiVersionsRequest) -> ApiVersionsResponse {
    let api = |(key, min, max)| {
        ApiVersion::default().with_api_key(key as i16).with_min_version(min).with_max_version(max)
    };
    ApiVersionsResponse::default().with_api_keys(APIS.map(api).into())
}

fn metadata(state: &State, request: MetadataRequest) -> MetadataResponse {
    let count = state.ports.len() as i32;
    let broker = |(&port, id): (&u16, i32)| {
        MetadataResponseBroker::default()
            .with_node_id(id.into())
            .with_host(text("127.0.0.1"))
            .with_port(port.into())
    };
    let partition = |index: i32| {
        let replicas: Vec<_> =
            (0..count.min(3)).map(|r| BrokerId((index + r) % count + 1)).collect();
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_leader_id(replicas[0])
            .with_isr_nodes(replicas.clone())
            .with_replica_nodes(replicas)
    };
    let topic = |name: TopicName| {
        let topic = MetadataResponseTopic::default().with_name(Some(name.clone()));
        if name.as_str() == FakeCluster::TOPIC {
            topic.with_partitions((0..count).map(partition).collect())
        } else {
            topic.with_error_code(ResponseError::UnknownTopicOrPartition.code())
        }
    };
    let names: Vec<_> = match request.topics {
        Some(topics) => topics.into_iter().filter_map(|topic| topic.name).collect(),
        None => vec![TopicName(text(FakeCluster::TOPIC))],
    };
    MetadataResponse::default()
        .with_cluster_id(Some(text("fake")))
        .with_controller_id(1.into())
        .with_brokers(state.ports.iter().zip(1..).map(broker).collect())
        .with_topics(names.into_iter().map(topic).collect())
}

fn list_offsets(_: &State, request: ListOffsetsRequest) -> ListOffsetsResponse {
    const LATEST: i64 = -1;
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            ListOffsetsPartitionResponse::default()
                .with_partition_index(partition.partition_index)
                .with_offset(if partition.timestamp == LATEST { FakeCluster::RECORDS } else { 0 })
        });
        ListOffsetsTopicResponse::default()
            .with_name(topic.name)
            .with_partitions(partitions.collect())
    });
    ListOffsetsResponse::default().with_topics(topics.collect())
}

fn fetch(_: &State, request: FetchRequest) -> FetchResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            let records =
                batch::read(partition.fetch_offset, partition.partition_max_bytes as usize);
            PartitionData::default()
                .with_partition_index(partition.partition)
                .with_high_watermark(FakeCluster::RECORDS)
                .with_last_stable_offset(FakeCluster::RECORDS)
                .with_records(Some(records))
        });
        FetchableTopicResponse::default()
            .with_topic(topic.topic)
            .with_partitions(partitions.collect())
    });
    FetchResponse::default().with_responses(topics.collect())
}

fn find_coordinator(state: &State, _: FindCoordinatorRequest) -> FindCoordinatorResponse {
    FindCoordinatorResponse::default()
        .with_node_id(1.into())
        .with_host(text("127.0.0.1"))
        .with_port(state.ports[0].into())
}

fn offset_fetch(state: &State, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let offsets = state.groups.get(request.group_id.as_str()).into_iter().flatten();
    let partitions = offsets.zip(0..).map(|(&offset, index)| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(index)
            .with_committed_offset(offset)
    });
    let topic = OffsetFetchResponseTopic::default()
        .with_name(TopicName(text(FakeCluster::TOPIC)))
        .with_partitions(partitions.collect());
    OffsetFetchResponse::default().with_topics(vec![topic])
}

fn describe_groups(state: &State, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let group = |id: GroupId| {
        let group_state = if state.groups.contains_key(id.as_str()) { "Empty" } else { "Dead" };
        DescribedGroup::default().with_group_id(id).with_group_state(text(group_state))
    };
    DescribeGroupsResponse::default().with_groups(request.groups.into_iter().map(group).collect())
}
