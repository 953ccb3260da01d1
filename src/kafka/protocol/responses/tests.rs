//! Holds the parsers against `kafka-protocol`'s encoders, in every version that we speak.

use kafka_protocol::messages::{self as encoded, GroupId};
use kafka_protocol::protocol::Encodable;

use super::*;
use crate::kafka::protocol::{string, topic_name};
use crate::model::{BrokerId, TopicPartition};

/// Each version's parsed form of `response`. A copy that is cut short must be refused.
fn parsed<R: Response, E: Encodable>(response: E) -> impl Iterator<Item = (i16, R)> {
    R::API.versions.map(move |version| {
        let mut body = Vec::new();
        response.encode(&mut body, version).unwrap();
        assert!(R::parse(&body[..body.len() / 3], version).is_err(), "version {version}");
        (version, R::parse(&body, version).unwrap_or_else(|e| panic!("version {version}: {e}")))
    })
}

fn t(partition: i32) -> TopicPartition {
    TopicPartition::new("t", partition)
}

#[test]
fn metadata() {
    use encoded::metadata_response::*;
    let broker = MetadataResponseBroker::default()
        .with_node_id(2.into())
        .with_host(string("h"))
        .with_port(9092);
    let partition = |index: i32| {
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_leader_id((index + 2).into())
            .with_leader_epoch(7)
            .with_replica_nodes(vec![2.into(), 3.into()])
            .with_isr_nodes(vec![3.into()])
            .with_offline_replicas(vec![2.into(), 3.into()])
    };
    let topic = |name| {
        MetadataResponseTopic::default()
            .with_name(Some(topic_name(name)))
            .with_topic_id(format!("{:032x}", 5).parse().unwrap())
            .with_partitions(vec![partition(0), partition(1)])
    };
    let response = MetadataResponse::default()
        .with_brokers(vec![broker])
        .with_topics(vec![topic("s"), topic("t")]);
    for (version, Metadata(topology)) in parsed(response) {
        assert_eq!(topology.brokers[&BrokerId(2)].address.to_string(), "h:9092");
        assert_eq!([topology.leader(&t(0)), topology.leader(&t(1))], [Some(BrokerId(2)), None]);
        assert_eq!(topology.leader_epoch(&t(1)), if version >= 7 { 7 } else { -1 });
        let partition = topology.partition(&t(0)).unwrap();
        assert_eq!(partition.out_of_sync, [BrokerId(2)]);
        // Broker 3 is down, which says nothing about its disks.
        assert_eq!(partition.offline, Vec::from_iter((version >= 5).then_some(BrokerId(2))));
        assert_eq!(topology.topics["t"].id, (version >= 10).then_some(5));
    }
}

#[test]
fn listed_offsets() {
    use encoded::list_offsets_response::*;
    let partition = |index| {
        ListOffsetsPartitionResponse::default()
            .with_partition_index(index)
            .with_error_code(6)
            .with_offset(40)
            .with_timestamp(7)
    };
    let topic = ListOffsetsTopicResponse::default()
        .with_name(topic_name("t"))
        .with_partitions(vec![partition(0), partition(1)]);
    let response = ListOffsetsResponse::default().with_topics(vec![topic]);
    for (_, ListedOffsets(offsets)) in parsed(response) {
        assert_eq!(offsets[&t(1)], (6, ListedOffset { offset: 40, timestamp: 7 }));
    }
}

#[test]
fn committed_offsets() {
    use encoded::offset_fetch_response::*;
    let partition = |index| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(index)
            .with_committed_offset(40)
    };
    let topic = OffsetFetchResponseTopic::default()
        .with_name(topic_name("t"))
        .with_partitions(vec![partition(0), partition(1)]);
    let response = OffsetFetchResponse::default().with_topics(vec![topic]).with_error_code(14);
    for (_, offsets) in parsed::<CommittedOffsets, _>(response) {
        assert_eq!((offsets.partitions[&t(1)], offsets.error), ((0, 40), 14));
    }
}

#[test]
fn classic_groups() {
    use encoded::describe_groups_response as described;
    let assignment = b"\0\0\0\0\0\x01\0\x01t\0\0\0\x01\0\0\0\x05";
    let member = described::DescribedGroupMember::default()
        .with_client_id(string("c"))
        .with_member_assignment(assignment[..].into());
    let group = described::DescribedGroup::default()
        .with_protocol_type(string("consumer"))
        .with_members(vec![member; 2]);
    let response = encoded::DescribeGroupsResponse::default().with_groups(vec![group]);
    for (_, ClassicGroups(groups)) in parsed(response) {
        let group = &groups[""];
        assert_eq!(
            (&group.members[1].client_id[..], &group.members[1].assigned[..]),
            ("c", &[t(5)][..])
        );
    }
}

#[test]
fn consumer_groups() {
    use encoded::consumer_group_describe_response as described;
    let partitions = described::TopicPartitions::default()
        .with_topic_name(topic_name("t"))
        .with_partitions(vec![5]);
    let assignment = described::Assignment::default().with_topic_partitions(vec![partitions]);
    let member =
        described::Member::default().with_client_host(string("h")).with_assignment(assignment);
    let group = described::DescribedGroup::default()
        .with_group_id(GroupId(string("g")))
        .with_members(vec![member; 2]);
    let response = encoded::ConsumerGroupDescribeResponse::default().with_groups(vec![group]);
    for (_, ConsumerGroups(groups)) in parsed(response) {
        let group = &groups["g"];
        assert_eq!(
            (&group.members[1].host[..], &group.members[1].assigned[..]),
            ("h", &[t(5)][..])
        );
    }
}

#[test]
fn api_versions() {
    let api = encoded::api_versions_response::ApiVersion::default()
        .with_api_key(1)
        .with_min_version(4)
        .with_max_version(9);
    let response =
        encoded::ApiVersionsResponse::default().with_api_keys(vec![api]).with_throttle_time_ms(30);
    for (version, supported) in parsed::<ApiVersions, _>(response) {
        assert_eq!(
            (&supported.versions[&1], supported.throttle_ms),
            (&(4..=9), if version > 0 { 30 } else { 0 })
        );
    }
}

#[test]
fn log_dirs() {
    use encoded::describe_log_dirs_response::*;
    let partition = |index| {
        DescribeLogDirsPartition::default()
            .with_partition_index(index)
            .with_partition_size(7)
            .with_is_future_key(index == 0)
    };
    let topic = DescribeLogDirsTopic::default()
        .with_name(topic_name("t"))
        .with_partitions(vec![partition(0), partition(1)]);
    let dir = DescribeLogDirsResult::default()
        .with_error_code(56)
        .with_log_dir(string("/a"))
        .with_topics(vec![topic])
        .with_total_bytes(8)
        .with_usable_bytes(2);
    for (version, LogDirs(dirs)) in
        parsed(DescribeLogDirsResponse::default().with_results(vec![dir; 2]))
    {
        let DescribedLogDir { error, path, partitions, used_share, total_bytes } = &dirs[1];
        assert_eq!(*total_bytes, (version >= 4).then_some(8));
        assert_eq!((*error, path.as_str(), partitions), (56, "/a", &[(t(1), 7)].into()));
        assert_eq!(*used_share, (version >= 4).then_some(0.75));
    }
}

#[test]
fn reassignments() {
    use encoded::list_partition_reassignments_response::*;
    let partition = |index| {
        OngoingPartitionReassignment::default()
            .with_partition_index(index)
            .with_adding_replicas(vec![3.into()])
    };
    let topic = OngoingTopicReassignment::default()
        .with_name(topic_name("t"))
        .with_partitions(vec![partition(0), partition(4)]);
    for (_, listed) in parsed::<Reassignments, _>(
        ListPartitionReassignmentsResponse::default().with_topics(vec![topic]),
    ) {
        assert_eq!(listed.partitions, [t(0), t(4)].into());
    }
}

#[test]
fn producers() {
    use encoded::describe_producers_response::*;
    let partition = |index| {
        PartitionResponse::default()
            .with_partition_index(index)
            .with_active_producers(vec![ProducerState::default(); 3])
    };
    let topic = TopicResponse::default()
        .with_name(topic_name("t"))
        .with_partitions(vec![partition(0), partition(1)]);
    for (_, producers) in
        parsed::<Producers, _>(DescribeProducersResponse::default().with_topics(vec![topic]))
    {
        assert_eq!(producers.partitions[&t(1)], (0, 3));
    }
}

#[test]
fn produced() {
    use encoded::produce_response::*;
    let partition =
        PartitionProduceResponse::default().with_index(1).with_error_code(7).with_base_offset(40);
    let topic = TopicProduceResponse::default()
        .with_name(topic_name("t"))
        .with_partition_responses(vec![partition]);
    for (_, produced) in parsed::<Produced, _>(
        ProduceResponse::default().with_responses(vec![topic]).with_throttle_time_ms(5),
    ) {
        assert_eq!((produced.partitions[&t(1)], produced.throttle_ms), ((7, 40), 5));
    }
}
