//! The fake cluster's response to each kind of request.

use std::io;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, Request};

use super::{FakeCluster, Quirk, State, batch, groups, quirks};
use crate::admin::text;

/// The oldest and newest version offered of each request.
const APIS: [(ApiKey, i16, i16); 12] = [
    // librdkafka reads current batches only from a broker that also offers to write them.
    (ApiKey::Produce, 3, 3),
    (ApiKey::Fetch, 4, 11),
    (ApiKey::ListOffsets, 1, 5),
    (ApiKey::Metadata, 4, 10),
    (ApiKey::OffsetFetch, 2, 5),
    (ApiKey::FindCoordinator, 0, 2),
    (ApiKey::DescribeGroups, 0, 4),
    (ApiKey::ListGroups, 0, 2),
    (ApiKey::ApiVersions, 0, 3),
    (ApiKey::DescribeProducers, 0, 0),
    (ApiKey::SaslHandshake, 1, 1),
    (ApiKey::SaslAuthenticate, 0, 1),
];

/// The whole response of broker `id`, without its size.
pub fn respond(
    state: &mut State,
    id: i32,
    header: &RequestHeader,
    body: Bytes,
) -> io::Result<Vec<u8>> {
    let api = ApiKey::try_from(header.request_api_key).map_err(|()| io::ErrorKind::Unsupported)?;
    let version = header.request_api_version;
    let quirk = state.brokers.get(&id).and_then(|broker| broker.quirk);
    let id = if let Some(Quirk::AnsweredBy(other)) = quirk { other } else { id };
    let body = match api {
        _ if quirk == Some(Quirk::HugeCount(api)) => Ok(quirks::huge_count(api, version)),
        ApiKey::ApiVersions => handle(body, version, |_: ApiVersionsRequest| api_versions()),
        ApiKey::Metadata => handle(body, version, |request| metadata(state, request)),
        ApiKey::ListOffsets => {
            handle(body, version, |request| list_offsets(state, id, quirk, request))
        }
        ApiKey::DescribeProducers => handle(body, version, |request| producers(state, request)),
        ApiKey::SaslHandshake if state.refused_logins.is_some() => {
            handle(body, version, |_: SaslHandshakeRequest| SaslHandshakeResponse::default())
        }
        ApiKey::SaslAuthenticate => {
            handle(body, version, |_: SaslAuthenticateRequest| log_in(state))
        }
        ApiKey::Fetch => handle(body, version, |request| fetch(state, id, quirk, request)),
        ApiKey::FindCoordinator => {
            handle(body, version, |_: FindCoordinatorRequest| find_coordinator(state))
        }
        ApiKey::ListGroups => handle(body, version, |_: ListGroupsRequest| groups::list(state)),
        ApiKey::OffsetFetch => handle(body, version, |request| groups::offsets(state, request)),
        ApiKey::DescribeGroups => handle(body, version, |request| groups::describe(state, request)),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }?;
    let mut frame = Vec::new();
    let header = ResponseHeader::default().with_correlation_id(header.correlation_id);
    header.encode(&mut frame, api.response_header_version(version)).unwrap();
    frame.extend(body);
    Ok(frame)
}

fn handle<R: Request>(
    mut body: Bytes,
    version: i16,
    serve: impl FnOnce(R) -> R::Response,
) -> io::Result<Vec<u8>> {
    let request = R::decode(&mut body, version).map_err(io::Error::other)?;
    let mut response = Vec::new();
    serve(request)
        .encode(&mut response, version)
        .expect("responses hold only fields of the offered versions");
    Ok(response)
}

fn api_versions() -> ApiVersionsResponse {
    let api = |(key, min, max)| {
        ApiVersion::default().with_api_key(key as i16).with_min_version(min).with_max_version(max)
    };
    ApiVersionsResponse::default().with_api_keys(APIS.map(api).into())
}

fn metadata(state: &State, request: MetadataRequest) -> MetadataResponse {
    let broker = |(&port, id): (&u16, i32)| {
        MetadataResponseBroker::default()
            .with_node_id(id.into())
            .with_host(text("127.0.0.1"))
            .with_port(port.into())
    };
    let partition = |index: i32| {
        let replicas: Vec<_> = state.replicas(index).into_iter().map(BrokerId).collect();
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_leader_id(if state.leaderless == Some(index) {
                BrokerId(-1)
            } else {
                replicas[0]
            })
            .with_isr_nodes(replicas.clone())
            .with_replica_nodes(replicas)
    };
    let topic = |name: TopicName| {
        let topic = MetadataResponseTopic::default().with_name(Some(name.clone()));
        if let Some(known) = state.topics.get(name.as_str()) {
            let id = format!("{:032x}", known.id).parse().unwrap();
            topic.with_topic_id(id).with_partitions((0..known.partitions).map(partition).collect())
        } else {
            topic.with_error_code(ResponseError::UnknownTopicOrPartition.code())
        }
    };
    let names: Vec<_> = match request.topics {
        Some(topics) => topics.into_iter().filter_map(|topic| topic.name).collect(),
        None => state.topics.keys().map(|name| TopicName(text(name))).collect(),
    };
    MetadataResponse::default()
        .with_cluster_id(Some(text(state.cluster_id.unwrap_or("fake"))))
        .with_controller_id(1.into())
        .with_brokers(state.ports.iter().zip(1..).map(broker).collect())
        .with_topics(names.into_iter().map(topic).collect())
}

fn list_offsets(
    state: &State,
    id: i32,
    quirk: Option<Quirk>,
    request: ListOffsetsRequest,
) -> ListOffsetsResponse {
    const LATEST: i64 = -1;
    const CONSUMER: i32 = -1;
    let as_follower = request.replica_id != CONSUMER && quirk != Some(Quirk::FollowersHideOffsets);
    let tells = |partition| as_follower || state.replicas(partition)[0] == id;
    let written = state.writes.map_or(0, |(since, _)| since.elapsed().as_millis() as i64 / 10);
    // What consumers can read stays the same.
    let end = FakeCluster::RECORDS + if request.replica_id == CONSUMER { 0 } else { written };
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            let refusal = ResponseError::NotLeaderOrFollower.code();
            ListOffsetsPartitionResponse::default()
                .with_error_code(if tells(partition.partition_index) { 0 } else { refusal })
                .with_partition_index(partition.partition_index)
                .with_offset(if partition.timestamp == LATEST { end } else { 0 })
        });
        ListOffsetsTopicResponse::default()
            .with_name(topic.name)
            .with_partitions(partitions.collect())
    });
    ListOffsetsResponse::default().with_topics(topics.collect())
}

fn producers(state: &mut State, request: DescribeProducersRequest) -> DescribeProducersResponse {
    let producers = vec![ProducerState::default(); state.writes.map_or(0, |(_, count)| count)];
    let topics = request.topics.into_iter().map(|topic| {
        state.listed_logs += topic.partition_indexes.len() as u64;
        let partitions = topic.partition_indexes.iter().map(|&index| {
            PartitionResponse::default()
                .with_partition_index(index)
                .with_active_producers(producers.clone())
        });
        TopicResponse::default().with_name(topic.name).with_partitions(partitions.collect())
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}

fn log_in(state: &mut State) -> SaslAuthenticateResponse {
    let Some(left @ 1..) = &mut state.refused_logins else { return Default::default() };
    *left -= 1;
    SaslAuthenticateResponse::default()
        .with_error_code(ResponseError::SaslAuthenticationFailed.code())
        .with_error_message(Some(text("[0a1b]: Too many connects")))
}

fn fetch(state: &State, id: i32, quirk: Option<Quirk>, request: FetchRequest) -> FetchResponse {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            let records =
                batch::read(partition.fetch_offset, partition.partition_max_bytes as usize);
            let mut part = PartitionData::default()
                .with_partition_index(partition.partition)
                .with_high_watermark(FakeCluster::RECORDS)
                .with_last_stable_offset(FakeCluster::RECORDS)
                .with_records(Some(records));
            if let Some(quirk) = quirk {
                quirk.change_partition(
                    &mut part,
                    &request,
                    state.replicas(partition.partition)[0] == id,
                );
            }
            part
        });
        FetchableTopicResponse::default()
            .with_topic(topic.topic.clone())
            .with_partitions(partitions.collect())
    });
    let mut response = FetchResponse::default().with_responses(topics.collect());
    if let Some(quirk) = quirk {
        quirk.change_fetch(&mut response);
    }
    response
}

fn find_coordinator(state: &State) -> FindCoordinatorResponse {
    FindCoordinatorResponse::default()
        .with_node_id(1.into())
        .with_host(text("127.0.0.1"))
        .with_port(state.ports[0].into())
}
