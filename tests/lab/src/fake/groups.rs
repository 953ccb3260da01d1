//! The fake cluster's consumer groups.

use std::collections::BTreeMap;

use bytes::BufMut;
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponsePartition, OffsetFetchResponseTopic,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Encodable;

use super::{FakeCluster, State};
use crate::admin::text;

#[derive(Default)]
pub(super) struct Group {
    /// By topic, and then by partition.
    committed: BTreeMap<String, Vec<i64>>,
    /// The partitions of `orders` that each member is assigned.
    members: Vec<Vec<i32>>,
}

impl FakeCluster {
    /// Commits `offsets[p]` in partition `p` of `orders`.
    pub fn commit(&self, group: &str, offsets: &[i64]) {
        self.commit_in(group, Self::TOPIC, offsets);
    }

    pub fn commit_in(&self, group: &str, topic: &str, offsets: &[i64]) {
        self.state()
            .groups
            .entry(group.into())
            .or_default()
            .committed
            .insert(topic.into(), offsets.into());
    }

    /// Adds a member that is assigned these partitions of `orders`.
    pub fn join(&self, group: &str, partitions: &[i32]) {
        self.state().groups.entry(group.into()).or_default().members.push(partitions.into());
    }
}

pub(super) fn list(state: &State) -> ListGroupsResponse {
    let listed = |name: &String| ListedGroup::default().with_group_id(GroupId(text(name)));
    ListGroupsResponse::default().with_groups(state.groups.keys().map(listed).collect())
}

pub(super) fn offsets(state: &State, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let topic = |(name, offsets): (&String, &Vec<i64>)| {
        let partitions = offsets.iter().zip(0..).map(|(&offset, index)| {
            OffsetFetchResponsePartition::default()
                .with_partition_index(index)
                .with_committed_offset(offset)
        });
        OffsetFetchResponseTopic::default()
            .with_name(TopicName(text(name)))
            .with_partitions(partitions.collect())
    };
    let committed =
        state.groups.get(request.group_id.as_str()).into_iter().flat_map(|group| &group.committed);
    OffsetFetchResponse::default().with_topics(committed.map(topic).collect())
}

pub(super) fn describe(state: &State, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let describe = |id: GroupId| {
        let group = state.groups.get(id.as_str());
        let members: Vec<_> =
            group.iter().flat_map(|group| &group.members).zip(1..).map(member).collect();
        let group_state = match group {
            None => "Dead",
            Some(_) if members.is_empty() => "Empty",
            Some(_) => "Stable",
        };
        DescribedGroup::default()
            .with_group_id(id)
            .with_group_state(text(group_state))
            .with_protocol_type(text("consumer"))
            .with_members(members)
    };
    DescribeGroupsResponse::default()
        .with_groups(request.groups.into_iter().map(describe).collect())
}

fn member((partitions, number): (&Vec<i32>, u32)) -> DescribedGroupMember {
    let assigned = TopicPartition::default()
        .with_topic(TopicName(text(FakeCluster::TOPIC)))
        .with_partitions(partitions.clone());
    let mut assignment = Vec::new();
    assignment.put_i16(0);
    let assigned = ConsumerProtocolAssignment::default().with_assigned_partitions(vec![assigned]);
    assigned.encode(&mut assignment, 0).unwrap();
    DescribedGroupMember::default()
        .with_member_id(text(&format!("member-{number}")))
        .with_client_id(text(&format!("worker-{number}")))
        .with_member_assignment(assignment.into())
}
