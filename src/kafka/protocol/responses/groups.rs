//! The responses about groups of every kind.

use std::collections::BTreeMap;

use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeAclsRequest, DescribeGroupsRequest,
    DescribeShareGroupOffsetsRequest, FindCoordinatorRequest, ListGroupsRequest,
    OffsetFetchRequest, ShareGroupDescribeRequest,
};

use super::{Api, Fields, Response};
use crate::kafka::reader::Malformed;
use crate::model::{BrokerId, TopicPartition};

pub struct Coordinator {
    pub error: i16,
    pub broker: BrokerId,
}

impl Response for Coordinator {
    const API: Api = Api { name: "FindCoordinator", key: 10, versions: 0..=2, since: "0.9" };
    type Request = FindCoordinatorRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let _throttle_ms = f.since(1, |f| f.i32())?;
        let error = f.i16()?;
        let _error_message = f.since(1, Fields::string)?;
        Ok(Self { error, broker: BrokerId(f.i32()?) })
    }
}

/// The groups that one broker coordinates, as far as we may describe them.
pub struct ListedGroups {
    pub error: i16,
    pub names: Vec<String>,
}

impl Response for ListedGroups {
    const API: Api = Api { name: "ListGroups", key: 16, versions: 0..=2, since: "0.9" };
    type Request = ListGroupsRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let _throttle_ms = f.since(1, |f| f.i32())?;
        let error = f.i16()?;
        let names = f.structs(|f| {
            let name = f.string()?;
            let _protocol_type = f.string()?;
            Ok(name)
        })?;
        Ok(Self { error, names })
    }
}

/// Only its error is read, which tells whether we may Describe the cluster, and so list every group.
pub struct DescribedAcls {
    pub error: i16,
}

impl Response for DescribedAcls {
    const API: Api = Api { name: "DescribeAcls", key: 29, versions: 1..=3, since: "2.0" };
    type Request = DescribeAclsRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let _throttle_ms = f.i32()?;
        Ok(Self { error: f.i16()? })
    }
}

pub struct CommittedOffsets {
    /// The text that was committed beside an offset, where there is any.
    pub metadata: BTreeMap<TopicPartition, String>,
    /// Each partition's error code, and its offset or -1.
    pub partitions: BTreeMap<TopicPartition, (i16, i64)>,
    pub error: i16,
}

impl Response for CommittedOffsets {
    /// Version 2 is the first that lists all of a group's offsets.
    const API: Api = Api { name: "OffsetFetch", key: 9, versions: 2..=5, since: "0.10.2" };
    type Request = OffsetFetchRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let _throttle_ms = f.since(3, |f| f.i32())?;
        Self::of_group(f)
    }
}

impl CommittedOffsets {
    fn of_group(f: &mut Fields) -> Result<Self, Malformed> {
        let commits = f.partitions(|f| {
            let offset = f.offset()?;
            let _leader_epoch = f.since(5, |f| f.i32())?;
            let metadata = f.string()?;
            Ok((f.i16()?, offset, metadata))
        })?;
        let mut offsets =
            Self { metadata: BTreeMap::new(), partitions: BTreeMap::new(), error: f.i16()? };
        for (id, (error, offset, metadata)) in commits {
            if !metadata.is_empty() {
                offsets.metadata.insert(id.clone(), metadata);
            }
            offsets.partitions.insert(id, (error, offset));
        }
        Ok(offsets)
    }
}

/// Those of several groups, by their names.
pub struct OffsetsOfGroups(pub BTreeMap<String, CommittedOffsets>);

impl Response for OffsetsOfGroups {
    const API: Api = Api { name: "OffsetFetch", key: 9, versions: 8..=8, since: "3.0" };
    type Request = OffsetFetchRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let _throttle_ms = f.i32()?;
        let groups = f.structs(|f| Ok((f.string()?, CommittedOffsets::of_group(f)?)))?;
        Ok(Self(BTreeMap::from_iter(groups)))
    }
}

pub struct ShareOffsets {
    /// Each partition's error code, its start offset or -1, and its lag or -1.
    pub partitions: BTreeMap<TopicPartition, (i16, i64, i64)>,
    pub error: i16,
}

impl Response for ShareOffsets {
    const API: Api =
        Api { name: "DescribeShareGroupOffsets", key: 90, versions: 1..=1, since: "4.2" };
    type Request = DescribeShareGroupOffsetsRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let _throttle_ms = f.i32()?;
        let mut groups = f.structs(|f| {
            let _group_id = f.string()?;
            let topics = f.structs(|f| {
                let topic = f.topic_name()?;
                let _topic_id = f.uuid()?;
                f.structs(|f| {
                    let id = TopicPartition::new(&topic, f.i32()?);
                    let (start, _leader_epoch, lag) = (f.offset()?, f.i32()?, f.offset()?);
                    let (error, _error_message) = (f.i16()?, f.string()?);
                    Ok((id, (error, start, lag)))
                })
            })?;
            let (error, _error_message) = (f.i16()?, f.string()?);
            Ok(Self { partitions: topics.into_iter().flatten().collect(), error })
        })?;
        groups.pop().ok_or(NO_GROUP.into())
    }
}

pub const NO_GROUP: &str = "it leaves the group out";

/// By their names.
pub type DescribedGroups = BTreeMap<String, DescribedGroup>;

#[derive(Debug)]
pub struct DescribedGroup {
    pub error: i16,
    pub state: String,
    pub kind: GroupKind,
    pub members: Vec<Member>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum GroupKind {
    /// Of consumers on the protocol from before Kafka 4.0, or of those that only commit.
    #[default]
    Classic,
    /// It assigns something other than partitions, as that of Connect's workers does.
    Workers,
    Consumer,
    Streams,
    Share,
}

#[derive(Debug, Default)]
pub struct Member {
    pub id: String,
    pub client_id: String,
    pub host: String,
    pub assigned: Vec<TopicPartition>,
    /// The topics that it asks for, which need not exist. A classic group tells none during a rebalance.
    pub subscribed: Vec<String>,
    /// A regular expression for more of them, or empty.
    pub pattern: String,
    /// In a classic subscription, where Java's assignors write null or data.
    pub has_empty_user_data: bool,
}

pub(super) fn of_topic(topic: &str, partitions: Vec<i32>) -> Vec<TopicPartition> {
    partitions.into_iter().map(|partition| TopicPartition::new(topic, partition)).collect()
}

/// Groups of the protocol from before Kafka 4.0.
pub struct ClassicGroups(pub DescribedGroups);

impl Response for ClassicGroups {
    const API: Api = Api { name: "DescribeGroups", key: 15, versions: 0..=4, since: "0.9" };
    type Request = DescribeGroupsRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let _throttle_ms = f.since(1, |f| f.i32())?;
        let groups = f.structs(|f| {
            let (error, name, state) = (f.i16()?, f.string()?, f.string()?);
            let kind = match &*f.string()? {
                "consumer" | "" => GroupKind::Classic,
                _ => GroupKind::Workers,
            };
            let _assignor = f.string()?;
            let members = f.structs(|f| {
                let id = f.string()?;
                let _instance_id = f.since(4, Fields::string)?;
                let (client_id, host) = (f.string()?, f.string()?);
                // Both are empty during a rebalance.
                let (subscription, assignment) = (f.bytes()?, f.bytes()?);
                let mut member = Member { id, client_id, host, ..Member::default() };
                if kind == GroupKind::Classic {
                    (member.subscribed, member.has_empty_user_data) =
                        classic_subscription(subscription).unwrap_or_default();
                    member.assigned = classic_assignment(assignment).unwrap_or_default();
                }
                Ok(member)
            })?;
            let _authorized_operations = f.since(3, |f| f.i32())?;
            Ok((name, DescribedGroup { error, state, kind, members }))
        })?;
        Ok(Self(BTreeMap::from_iter(groups)))
    }
}

/// Its topics, and whether its user data has the length 0.
fn classic_subscription(bytes: &[u8]) -> Result<(Vec<String>, bool), Malformed> {
    let mut f = Fields::new(bytes, 0, false);
    let _version = f.i16()?;
    Ok((f.strings()?, f.i32() == Ok(0)))
}

fn classic_assignment(bytes: &[u8]) -> Result<Vec<TopicPartition>, Malformed> {
    let mut f = Fields::new(bytes, 0, false);
    let _version = f.i16()?;
    Ok(f.structs(|f| Ok(of_topic(&f.topic_name()?, f.i32s()?)))?.concat())
}

/// The fields with which the description of each newer kind of group begins, and `members`.
pub(super) fn described(
    f: &mut Fields,
    kind: GroupKind,
    mut members: impl FnMut(&mut Fields) -> Result<Vec<Member>, Malformed>,
) -> Result<DescribedGroups, Malformed> {
    let _throttle_ms = f.i32()?;
    let groups = f.structs(|f| {
        let (error, _error_message) = (f.i16()?, f.string()?);
        let (name, state) = (f.string()?, f.string()?);
        let (_group_epoch, _assignment_epoch) = (f.i32()?, f.i32()?);
        let members = members(f)?;
        let _authorized_operations = f.i32()?;
        Ok((name, DescribedGroup { error, state, kind, members }))
    })?;
    Ok(BTreeMap::from_iter(groups))
}

fn assignment(f: &mut Fields) -> Result<Vec<TopicPartition>, Malformed> {
    let topics = f.one_struct(|f| {
        f.structs(|f| {
            let _topic_id = f.uuid()?;
            Ok(of_topic(&f.topic_name()?, f.i32s()?))
        })
    })?;
    Ok(topics.concat())
}

/// Groups on `group.protocol=consumer`.
pub struct ConsumerGroups(pub DescribedGroups);

impl Response for ConsumerGroups {
    const API: Api = Api { name: "ConsumerGroupDescribe", key: 69, versions: 0..=1, since: "3.7" };
    type Request = ConsumerGroupDescribeRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let member = |f: &mut Fields| {
            let (id, _instance_id, _rack, _epoch) =
                (f.string()?, f.string()?, f.string()?, f.i32()?);
            let (client_id, host) = (f.string()?, f.string()?);
            let (subscribed, pattern) = (f.strings()?, f.string()?);
            let (assigned, _target) = (assignment(f)?, assignment(f)?);
            let _member_type = f.since(1, |f| f.u8())?;
            Ok(Member { id, client_id, host, assigned, subscribed, pattern, ..Member::default() })
        };
        described(f, GroupKind::Consumer, |f| {
            let _assignor = f.string()?;
            f.structs(member)
        })
        .map(Self)
    }
}

pub struct ShareGroups(pub DescribedGroups);

impl Response for ShareGroups {
    const API: Api = Api { name: "ShareGroupDescribe", key: 77, versions: 1..=1, since: "4.1" };
    type Request = ShareGroupDescribeRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let member = |f: &mut Fields| {
            let (id, _rack, _epoch) = (f.string()?, f.string()?, f.i32()?);
            let (client_id, host, subscribed) = (f.string()?, f.string()?, f.strings()?);
            let assigned = assignment(f)?;
            Ok(Member { id, client_id, host, assigned, subscribed, ..Member::default() })
        };
        described(f, GroupKind::Share, |f| {
            let _assignor = f.string()?;
            f.structs(member)
        })
        .map(Self)
    }
}
