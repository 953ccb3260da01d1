//! Changes the cluster through its own protocol, which is quicker than starting a Java tool.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{
    AlterClientQuotasRequest, AlterPartitionReassignmentsRequest, CreateTopicsRequest,
    DeleteRecordsRequest, DeleteTopicsRequest, ElectLeadersRequest, FindCoordinatorRequest,
    GroupId, IncrementalAlterConfigsRequest, JoinGroupRequest, MetadataRequest, MetadataResponse,
    OffsetCommitRequest, RequestHeader, ResponseHeader, TopicName,
    alter_client_quotas_request as quotas, alter_partition_reassignments_request as moves,
    create_topics_request as create, delete_records_request as records,
    incremental_alter_configs_request as configs, join_group_request::JoinGroupRequestProtocol,
    metadata_request::MetadataRequestTopic, offset_commit_request as commits,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};

use crate::{Fault, Lab, Listener, wait_until};

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

fn name(topic: &str) -> TopicName {
    TopicName(text(topic))
}

/// Reads one request or response, without its size.
pub fn read_frame(stream: &mut impl Read) -> std::io::Result<Bytes> {
    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let mut frame = Vec::new();
    stream.take(u32::from_be_bytes(size).into()).read_to_end(&mut frame)?;
    Ok(frame.into())
}

pub fn write_frame(stream: &mut impl Write, frame: &[u8]) -> std::io::Result<()> {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
}

impl Lab {
    fn try_call<R: Request>(&self, broker: i32, request: &R, version: i16) -> Option<R::Response> {
        let mut stream = TcpStream::connect(self.address(Listener::Internal, broker)).ok()?;
        stream.set_read_timeout(Some(Duration::from_secs(60))).ok()?;
        let header =
            RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        let mut frame = Vec::new();
        header.encode(&mut frame, R::header_version(version)).unwrap();
        request.encode(&mut frame, version).unwrap();
        write_frame(&mut stream, &frame).ok()?;
        let mut response = read_frame(&mut stream).ok()?;
        ResponseHeader::decode(&mut response, R::Response::header_version(version)).unwrap();
        Some(R::Response::decode(&mut response, version).unwrap())
    }

    pub(crate) fn call<R: Request>(&self, broker: i32, request: &R, version: i16) -> R::Response {
        self.try_call(broker, request, version).expect("the broker responds")
    }

    fn metadata(&self, broker: i32, topics: &[&str]) -> Option<MetadataResponse> {
        let topics =
            topics.iter().map(|t| MetadataRequestTopic::default().with_name(Some(name(t))));
        let request = MetadataRequest::default().with_allow_auto_topic_creation(false);
        self.try_call(broker, &request.with_topics(Some(topics.collect())), 4)
    }

    pub(crate) fn brokers_known_to(&self, broker: i32) -> usize {
        self.metadata(broker, &[]).map_or(0, |response| response.brokers.len())
    }

    /// Each partition's leader and its replicas in sync, as one broker sees them.
    pub fn leaders(&self, broker: i32, topic: &str) -> Vec<(i32, Vec<i32>)> {
        let mut partitions = self.metadata(broker, &[topic]).unwrap().topics.remove(0).partitions;
        partitions.sort_by_key(|p| p.partition_index);
        partitions
            .iter()
            .map(|p| (p.leader_id.0, p.isr_nodes.iter().map(|n| n.0).collect()))
            .collect()
    }

    /// Creates a topic whose partition `p` is led by broker `p % brokers + 1`.
    pub fn topic(&self, topic: &str, partitions: i32, replicas: i32) {
        let on = |p| (0..replicas).map(|r| (p + r) % self.options.brokers + 1).collect();
        self.topic_on(topic, &(0..partitions).map(on).collect::<Vec<_>>(), &[]);
    }

    /// Creates a topic with these replicas for each partition, the leader first.
    pub fn topic_on(&self, topic: &str, replicas: &[Vec<i32>], configs: &[(&str, &str)]) {
        let assignment = |(brokers, partition): (&Vec<i32>, i32)| {
            create::CreatableReplicaAssignment::default()
                .with_partition_index(partition)
                .with_broker_ids(brokers.iter().map(|&id| id.into()).collect())
        };
        let config = |(key, value): &(&str, &str)| {
            create::CreatableTopicConfig::default()
                .with_name(text(key))
                .with_value(Some(text(value)))
        };
        let creatable = create::CreatableTopic::default()
            .with_name(name(topic))
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_assignments(replicas.iter().zip(0..).map(assignment).collect())
            .with_configs(configs.iter().map(config).collect());
        let request = CreateTopicsRequest::default().with_topics(vec![creatable]);
        let controller = self.metadata(1, &[]).unwrap().controller_id.0.max(1);
        let response = self.call(controller, &request.with_timeout_ms(60_000), 2);
        assert_eq!(response.topics[0].error_code, 0, "{response:?}");
        self.wait_for_leaders(topic, replicas.iter().map(|brokers| brokers[0]).zip(0..));
    }

    fn wait_for_leaders(&self, topic: &str, wanted: impl Iterator<Item = (i32, usize)> + Clone) {
        wait_until("all brokers know the leaders", || {
            self.ids().map(|id| self.leaders(id, topic)).all(|known| {
                wanted.clone().all(|(leader, p)| known.get(p).is_some_and(|p| p.0 == leader))
            })
        });
    }

    pub fn delete_topic(&self, topic: &str) {
        let request = DeleteTopicsRequest::default().with_topic_names(vec![name(topic)]);
        assert_eq!(self.call(1, &request.with_timeout_ms(60_000), 1).responses[0].error_code, 0);
    }

    /// Commits an offset for each partition in turn to each of `groups`, which need no consumer.
    pub fn commit_to_each(&self, groups: &[String], topic: &str, offsets: &[i64]) {
        let partition = |(&offset, index): (&i64, i32)| {
            commits::OffsetCommitRequestPartition::default()
                .with_partition_index(index)
                .with_committed_offset(offset)
        };
        let committed = commits::OffsetCommitRequestTopic::default()
            .with_name(name(topic))
            .with_partitions(offsets.iter().zip(0..).map(partition).collect());
        // This one makes the topic in which groups keep their offsets.
        self.commit(&groups[0], topic, offsets);
        let commit = |group: &String| {
            let request = OffsetCommitRequest::default()
                .with_group_id(GroupId(text(group)))
                .with_topics(vec![committed.clone()]);
            // Only its coordinator takes it.
            wait_until("the commit is taken", || {
                self.ids()
                    .any(|id| self.call(id, &request, 5).topics[0].partitions[0].error_code == 0)
            });
        };
        std::thread::scope(|scope| {
            for some in groups.chunks(250) {
                scope.spawn(|| some.iter().for_each(commit));
            }
        });
    }

    /// That of a group, once any has committed.
    pub fn coordinator(&self, group: &str) -> i32 {
        self.call(1, &FindCoordinatorRequest::default().with_key(text(group)), 2).node_id.0
    }

    /// Adds a member to a group of Connect's workers, which stays for a minute.
    pub fn join_as_worker(&self, group: &str) {
        let protocol = JoinGroupRequestProtocol::default().with_name(text("sessioned"));
        let request = JoinGroupRequest::default()
            .with_group_id(GroupId(text(group)))
            .with_session_timeout_ms(60_000)
            .with_rebalance_timeout_ms(60_000)
            .with_protocol_type(text("connect"))
            .with_protocols(vec![protocol]);
        // Only its coordinator takes it.
        wait_until("the worker has joined", || {
            self.ids().any(|id| self.call(id, &request, 2).error_code == 0)
        });
    }

    /// Removes the records before `offset`, as retention does.
    pub fn delete_records(&self, topic: &str, partition: i32, offset: i64) {
        let part = records::DeleteRecordsPartition::default().with_partition_index(partition);
        let cut = records::DeleteRecordsTopic::default().with_name(name(topic));
        let request = DeleteRecordsRequest::default()
            .with_topics(vec![cut.with_partitions(vec![part.with_offset(offset)])]);
        let leader = self.leaders(1, topic)[partition as usize].0;
        let response = self.call(leader, &request.with_timeout_ms(60_000), 0);
        assert_eq!(response.topics[0].partitions[0].error_code, 0);
    }

    /// Moves a partition to these replicas, and makes the first its leader.
    pub fn reassign(&self, topic: &str, partition: i32, replicas: &[i32]) {
        self.start_reassignment(topic, partition, replicas);
        wait_until("the new leader leads", || {
            self.elect_preferred_leaders();
            self.leaders(1, topic)[partition as usize].0 == replicas[0]
        });
    }

    /// Adds a replica on the last of `replicas` to partition 0, which copies at this rate until the fault ends.
    pub fn slow_reassignment<'a>(
        &'a self,
        topic: &'a str,
        replicas: &'a [i32],
        bytes_per_s: u64,
    ) -> Fault<'a> {
        const TOPIC: i8 = 2;
        const BROKER: i8 = 4;
        self.set_configs(TOPIC, topic, &[("leader.replication.throttled.replicas", Some("*"))]);
        self.set_configs(
            BROKER,
            "",
            &[("leader.replication.throttled.rate", Some(&bytes_per_s.to_string()))],
        );
        self.start_reassignment(topic, 0, replicas);
        Fault::until(move || self.reassign(topic, 0, &replicas[..replicas.len() - 1]))
    }

    /// Waits until each partition of the topics has all replicas in sync, and its first one leads.
    pub fn wait_until_in_sync(&self, topics: &[&str]) {
        wait_until("all replicas are in sync", || {
            self.elect_preferred_leaders();
            let topics = self.ids().flat_map(|id| self.metadata(id, topics).unwrap().topics);
            topics.flat_map(|topic| topic.partitions).all(|p| {
                p.isr_nodes.len() == p.replica_nodes.len() && p.leader_id == p.replica_nodes[0]
            })
        });
    }

    fn start_reassignment(&self, topic: &str, partition: i32, replicas: &[i32]) {
        let part = moves::ReassignablePartition::default()
            .with_partition_index(partition)
            .with_replicas(Some(replicas.iter().map(|&id| id.into()).collect()));
        let moved = moves::ReassignableTopic::default().with_name(name(topic));
        let request = AlterPartitionReassignmentsRequest::default()
            .with_topics(vec![moved.with_partitions(vec![part])]);
        assert_eq!(self.call(1, &request, 0).responses[0].partitions[0].error_code, 0);
    }

    /// Waits until all brokers are back, and a topic made by [`Lab::topic`] is as it was.
    pub fn recover(&self, topic: &str) {
        self.revive();
        wait_until("the leaders are back", || {
            self.elect_preferred_leaders();
            let leads =
                |(p, leader): (i32, &(i32, Vec<i32>))| leader.0 == p % self.options.brokers + 1;
            self.ids().all(|id| (0..).zip(&self.leaders(id, topic)).all(leads))
        });
    }

    pub fn elect_preferred_leaders(&self) {
        self.call(1, &ElectLeadersRequest::default().with_topic_partitions(None), 1);
    }

    /// Asks the clients that match for all their metrics, until the result is dropped.
    pub fn subscribe_to_telemetry(&self, matching: &str, interval_ms: u32) -> Fault<'_> {
        const CLIENT_METRICS: i8 = 16;
        let interval_ms = interval_ms.to_string();
        let values = [("metrics", "*"), ("interval.ms", &interval_ms), ("match", matching)];
        self.set_configs(CLIENT_METRICS, "lab", &values.map(|(key, value)| (key, Some(value))));
        let removed = ["metrics", "interval.ms", "match"].map(|key| (key, None));
        Fault::until(move || self.set_configs(CLIENT_METRICS, "lab", &removed))
    }

    /// `None` removes a setting.
    pub(crate) fn set_configs(
        &self,
        resource_type: i8,
        name: &str,
        values: &[(&str, Option<&str>)],
    ) {
        const SET: i8 = 0;
        const DELETE: i8 = 1;
        let config = |&(key, value): &(&str, Option<&str>)| {
            configs::AlterableConfig::default()
                .with_name(text(key))
                .with_config_operation(if value.is_some() { SET } else { DELETE })
                .with_value(value.map(text))
        };
        let resource = configs::AlterConfigsResource::default()
            .with_resource_type(resource_type)
            .with_resource_name(text(name))
            .with_configs(values.iter().map(config).collect());
        let response = self.call(
            1,
            &IncrementalAlterConfigsRequest::default().with_resources(vec![resource]),
            1,
        );
        assert_eq!(response.responses[0].error_code, 0, "{response:?}");
        std::thread::sleep(Duration::from_secs(1));
    }

    /// Limits what a client id may read from each broker.
    pub fn quota(&self, client_id: &str, bytes_per_s: Option<f64>) {
        self.set_quota(client_id, "consumer_byte_rate", bytes_per_s);
    }

    /// Limits what all clients without a login may read from each broker together.
    pub fn quota_of_anonymous(&self, bytes_per_s: f64) -> Fault<'_> {
        let set = |value| self.set_quota_of("user", "ANONYMOUS", "consumer_byte_rate", value);
        set(Some(bytes_per_s));
        Fault::until(move || set(None))
    }

    /// `None` removes it.
    pub fn set_quota(&self, client_id: &str, key: &str, value: Option<f64>) {
        self.set_quota_of("client-id", client_id, key, value);
    }

    fn set_quota_of(&self, kind: &str, name: &str, key: &str, value: Option<f64>) {
        let entity = quotas::EntityData::default().with_entity_type(text(kind));
        let change = quotas::OpData::default().with_key(text(key));
        let entry = quotas::EntryData::default()
            .with_entity(vec![entity.with_entity_name(Some(text(name)))])
            .with_ops(vec![change.with_value(value.unwrap_or(0.0)).with_remove(value.is_none())]);
        let response =
            self.call(1, &AlterClientQuotasRequest::default().with_entries(vec![entry]), 0);
        assert_eq!(response.entries[0].error_code, 0);
        // Brokers learn of it from the controller's log, and tell nobody when.
        std::thread::sleep(Duration::from_secs(1));
    }
}
