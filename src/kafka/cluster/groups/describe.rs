//! The requests with which one coordinator is asked about its groups.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, DescribeShareGroupOffsetsRequest, GroupId,
    ListGroupsRequest, OffsetFetchRequest, ShareGroupDescribeRequest,
};

use super::Group;
use crate::kafka::cluster::acl_message;
use crate::kafka::protocol::responses::{
    ClassicGroups, CommittedOffsets, ConsumerGroups, DescribedGroup, DescribedGroups, ListedGroups,
    NO_GROUP, OffsetsOfGroups, ShareGroups, ShareOffsets, StreamsGroups,
};
use crate::kafka::protocol::{Connection, ProtocolError, error_name, string};
use crate::kafka::reader::Malformed;
use crate::system::clock::Instant;

/// Why a coordinator that responded did not describe a group.
pub enum Refusal {
    Code(i16),
    NoSuchGroup,
    /// No consumer group has this name, and the broker cannot tell the lag of share groups.
    NoSuchConsumerGroup,
    NoShareGroups,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// A group of any kind that has members or offsets.
    InUse,
    Share,
    /// Whatever has the name, even if that is nothing.
    ToUse,
}

/// An error of the connection, or else the coordinator's response.
type Described = Result<Result<Group, Refusal>, ProtocolError>;

impl Refusal {
    pub fn is_for_rights(&self) -> bool {
        let denials =
            [ResponseError::GroupAuthorizationFailed, ResponseError::TopicAuthorizationFailed];
        matches!(self, Self::Code(code) if denials.iter().any(|denial| denial.code() == *code))
    }

    pub fn is_for_the_group(&self) -> bool {
        matches!(self, Self::Code(code) if *code == ResponseError::GroupAuthorizationFailed.code())
    }

    pub fn is_retriable(&self) -> bool {
        let Self::Code(code) = self else { return false };
        ResponseError::try_from_code(*code).is_some_and(|error| error.is_retriable())
    }

    pub fn message(&self, name: &str) -> String {
        const MISSING: &str = "does not exist, or its offsets have expired; check its spelling";
        const TOO_OLD: &str = "the lag of a share group needs Kafka 4.2 or newer";
        match *self {
            _ if self.is_for_the_group() => acl_message("Describe", "group", name),
            Self::Code(code) if code == ResponseError::TopicAuthorizationFailed.code() => format!(
                "group '{name}' reads a topic that this user may not Describe, so its lag is not known"
            ),
            Self::Code(code) => {
                format!("group '{name}': its coordinator responded with {}", error_name(code))
            }
            Self::NoSuchGroup => format!("group '{name}' {MISSING}"),
            Self::NoSuchConsumerGroup => format!("group '{name}' {MISSING} ({TOO_OLD})"),
            Self::NoShareGroups => format!("group '{name}' cannot be read: {TOO_OLD}"),
        }
    }
}

fn id(name: &str) -> GroupId {
    GroupId(string(name))
}

fn take<T>(response: &mut BTreeMap<String, T>, name: &str) -> Result<T, ProtocolError> {
    response.remove(name).ok_or(Malformed::from(NO_GROUP).into())
}

pub async fn describe(connection: &mut Connection, name: &str, wanted: Wanted) -> Described {
    let tells_share_lag = connection.offers::<ShareOffsets>();
    if wanted == Wanted::Share {
        return match tells_share_lag {
            true => share_group(connection, name).await,
            false => Ok(Err(Refusal::NoShareGroups)),
        };
    }
    if wanted == Wanted::ToUse && is_new(connection, name).await? {
        return Ok(Ok(Group::default()));
    }
    Ok(match describe_each(connection, &[name]).await?.remove(0) {
        Ok(group) if wanted == Wanted::InUse && group.is_empty() && group.share_lag.is_none() => {
            Err(if tells_share_lag { Refusal::NoSuchGroup } else { Refusal::NoSuchConsumerGroup })
        }
        group => group,
    })
}

/// Whether the coordinator lets us describe the group, and does not list it. That takes none of the
/// newest requests, which a proxy may not know.
async fn is_new(connection: &mut Connection, name: &str) -> Result<bool, ProtocolError> {
    let offsets = take(&mut offsets(connection, &[name]).await?, name)?;
    let has_none = [0, ResponseError::GroupIdNotFound.code()].contains(&offsets.error)
        && offsets.partitions.is_empty();
    if !has_none || !connection.offers::<ListedGroups>() {
        return Ok(false);
    }
    let listed: ListedGroups = connection.call(&ListGroupsRequest::default()).await?;
    Ok(listed.error == 0 && listed.names.iter().all(|other| other != name))
}

/// A result for each of `names`, whatever its kind. One that does not exist is empty.
pub async fn describe_each(
    connection: &mut Connection,
    names: &[&str],
) -> Result<Vec<Result<Group, Refusal>>, ProtocolError> {
    let mut offsets = offsets(connection, names).await?;
    let known =
        names.iter().copied().filter(|name| offsets.get(*name).is_some_and(|it| it.error == 0));
    let mut members = members(connection, known.collect()).await?;
    let mut groups = Vec::new();
    for name in names {
        let group = consumer_group(take(&mut offsets, name)?, members.remove(*name));
        groups.push(match group {
            Ok(group) if group.is_empty() && connection.offers::<ShareGroups>() => {
                match share_group(connection, name).await? {
                    Err(Refusal::NoSuchGroup) => Ok(group),
                    share_group => share_group,
                }
            }
            group => group,
        });
    }
    Ok(groups)
}

/// A consumer group, with the time of a request that takes its coordinator no work, however large the group.
pub async fn describe_timed(
    connection: &mut Connection,
    name: &str,
) -> Result<(Duration, Result<Group, Refusal>), ProtocolError> {
    let of_none =
        OffsetFetchRequest::default().with_group_id(id(name)).with_topics(Some(Vec::new()));
    let start = Instant::now();
    connection.call::<CommittedOffsets>(&of_none).await?;
    let time = start.elapsed();
    let offsets = take(&mut offsets(connection, &[name]).await?, name)?;
    let known = Vec::from_iter((offsets.error == 0).then_some(name));
    Ok((time, consumer_group(offsets, members(connection, known).await?.remove(name))))
}

/// How many groups to ask a coordinator about at once. Before Kafka 3.0, each takes a request.
pub fn batch_size(connection: &Connection) -> usize {
    if connection.offers::<OffsetsOfGroups>() { 250 } else { 10 }
}

fn consumer_group(
    offsets: CommittedOffsets,
    members: Option<DescribedGroup>,
) -> Result<Group, Refusal> {
    let mut group = Group::default();
    match members {
        _ if offsets.error == ResponseError::GroupIdNotFound.code() => return Ok(group),
        None => return Err(Refusal::Code(offsets.error)),
        Some(described) if described.error != 0 => return Err(Refusal::Code(described.error)),
        Some(described) => group.describe(described),
    }
    for (id, (error, offset)) in offsets.partitions {
        group.add_commit(id, error, offset);
    }
    group.commit_metadata = offsets.metadata;
    Ok(group)
}

async fn offsets(
    connection: &mut Connection,
    names: &[&str],
) -> Result<BTreeMap<String, CommittedOffsets>, ProtocolError> {
    if names.len() > 1 && connection.offers::<OffsetsOfGroups>() {
        let group = |name: &&str| {
            OffsetFetchRequestGroup::default().with_group_id(id(name)).with_topics(None)
        };
        let request = OffsetFetchRequest::default().with_groups(names.iter().map(group).collect());
        return Ok(connection.call::<OffsetsOfGroups>(&request).await?.0);
    }
    let mut offsets = BTreeMap::new();
    for &name in names {
        let request = OffsetFetchRequest::default().with_group_id(id(name)).with_topics(None);
        offsets.insert(name.to_owned(), connection.call(&request).await?);
    }
    Ok(offsets)
}

/// Each protocol has its own request. DescribeGroups reports a group of a newer one as dead.
async fn members(
    connection: &mut Connection,
    mut names: Vec<&str>,
) -> Result<DescribedGroups, ProtocolError> {
    let ids = |names: &[&str]| Vec::from_iter(names.iter().copied().map(id));
    let newer = |names: &[&str]| ConsumerGroupDescribeRequest::default().with_group_ids(ids(names));
    let mut found = DescribedGroups::new();
    if !names.is_empty() && connection.offers::<ConsumerGroups>() {
        let ConsumerGroups(described) = connection.call(&newer(&names)).await?;
        found.extend(described.into_iter().filter(|(_, group)| is_of_this_kind(group)));
        names.retain(|name| !found.contains_key(*name));
    }
    if !names.is_empty() {
        let request = DescribeGroupsRequest::default().with_groups(ids(&names));
        let ClassicGroups(mut described) = connection.call(&request).await?;
        for &name in &names {
            found.insert(name.to_owned(), take(&mut described, name)?);
        }
        names.retain(|name| found[*name].state == "Dead");
    }
    if !names.is_empty() && connection.offers::<StreamsGroups>() {
        let StreamsGroups(described) = connection.call(&newer(&names)).await?;
        found.extend(described.into_iter().filter(|(_, group)| is_of_this_kind(group)));
    }
    Ok(found)
}

fn is_of_this_kind(described: &DescribedGroup) -> bool {
    !matches!(
        ResponseError::try_from_code(described.error),
        Some(ResponseError::GroupIdNotFound | ResponseError::UnsupportedVersion)
    )
}

async fn share_group(connection: &mut Connection, name: &str) -> Described {
    let request = ShareGroupDescribeRequest::default().with_group_ids(vec![id(name)]);
    let ShareGroups(mut described) = connection.call(&request).await?;
    let described = take(&mut described, name)?;
    if !is_of_this_kind(&described) {
        return Ok(Err(Refusal::NoSuchGroup));
    } else if described.error != 0 {
        return Ok(Err(Refusal::Code(described.error)));
    } else if !connection.offers::<ShareOffsets>() {
        return Ok(Err(Refusal::NoShareGroups));
    }
    let wanted =
        DescribeShareGroupOffsetsRequestGroup::default().with_group_id(id(name)).with_topics(None);
    let request = DescribeShareGroupOffsetsRequest::default().with_groups(vec![wanted]);
    let offsets: ShareOffsets = connection.call(&request).await?;
    if offsets.error != 0 {
        return Ok(Err(Refusal::Code(offsets.error)));
    }
    let mut group = Group::default();
    group.describe(described);
    let mut lags = BTreeMap::new();
    for (id, (error, start, lag)) in offsets.partitions {
        lags.extend(u64::try_from(lag).ok().map(|lag| (id.clone(), lag)));
        group.add_commit(id, error, start);
    }
    Ok(Ok(Group { share_lag: Some(lags), ..group }))
}
