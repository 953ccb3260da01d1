//! Reads a group's offsets and members from its coordinator. It never joins.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, DescribeShareGroupOffsetsRequest,
    FindCoordinatorRequest, GroupId, OffsetFetchRequest, ShareGroupDescribeRequest,
};

use super::{Cluster, acl_message};
use crate::kafka::protocol::{Connection, ProtocolError, error_name, string};
use crate::kafka::reader::{Malformed, Reader};
use crate::model::error::Result;
use crate::model::{BrokerId, TopicPartition};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Member {
    pub id: String,
    pub client_id: String,
    pub host: String,
}

#[derive(Debug, Clone, Default)]
pub struct Group {
    pub state: String,
    pub members: usize,
    pub owners: BTreeMap<TopicPartition, Member>,
    pub committed: BTreeMap<TopicPartition, i64>,
    /// For a share group, the lag as the broker reports it. Offsets cannot give it, since records
    /// are acknowledged out of order.
    pub share_lag: Option<BTreeMap<TopicPartition, u64>>,
}

impl Group {
    /// `names` are the member id, the client id and the host.
    fn add_member<'a>(
        &mut self,
        names: [&str; 3],
        assigned: impl IntoIterator<Item = (&'a str, &'a Vec<i32>)>,
    ) {
        let [id, client_id, host] = names.map(String::from);
        let member = Member { id, client_id, host: host.trim_start_matches('/').into() };
        self.members += 1;
        for (topic, partitions) in assigned {
            self.owners.extend(
                partitions.iter().map(|&p| (TopicPartition::new(topic, p), member.clone())),
            );
        }
    }
}

/// Why the coordinator did not describe a group.
enum GroupError {
    Code(i16),
    Missing(&'static str),
    Protocol(ProtocolError),
}

impl<E: Into<ProtocolError>> From<E> for GroupError {
    fn from(error: E) -> Self {
        Self::Protocol(error.into())
    }
}

fn check(code: i16) -> Result<(), GroupError> {
    if code == 0 { Ok(()) } else { Err(GroupError::Code(code)) }
}

impl Cluster {
    /// The group, or why it cannot be shown. `share` says that the user expects a share group.
    pub fn group(&mut self, name: &str, share: bool) -> Result<Result<Group, String>> {
        // A new coordinator takes some seconds to be known and to load its groups.
        let deadline = Instant::now() + Duration::from_secs(6);
        let request = FindCoordinatorRequest::default().with_key(string(name));
        loop {
            let found = self.request_any(async |connection| connection.call(&request).await)?;
            let coordinator = BrokerId(found.node_id.0);
            if found.error_code == 0 && !self.topology.brokers.contains_key(&coordinator) {
                self.refresh(Some(&[]))?;
            }
            // A protocol error goes to the outer result, so that the connection is not reused.
            let describe =
                async |connection: &mut Connection, _: &()| match describe(connection, name, share)
                    .await
                {
                    Err(GroupError::Protocol(error)) => Err(error),
                    described => Ok(described),
                };
            let described = match check(found.error_code) {
                Ok(()) => self.request_each([(coordinator, ())], describe)?.remove(0).1,
                Err(error) => Ok(Err(error)),
            };
            let why = match described {
                Ok(Ok(group)) => return Ok(Ok(group)),
                Err(_) if Instant::now() < deadline => {
                    self.stop.sleep(RETRY_BACKOFF)?;
                    continue;
                }
                Err(why) => format!("the coordinator of group '{name}' does not respond: {why}"),
                Ok(Err(GroupError::Missing(why))) => format!("group '{name}' {why}"),
                Ok(Err(GroupError::Protocol(why))) => why.to_string(),
                Ok(Err(GroupError::Code(code))) => match ResponseError::try_from_code(code) {
                    Some(ResponseError::GroupAuthorizationFailed) => {
                        acl_message("Describe", "group", name)
                    }
                    Some(error) if error.is_retriable() && Instant::now() < deadline => {
                        self.stop.sleep(RETRY_BACKOFF)?;
                        continue;
                    }
                    _ => format!(
                        "group '{name}': its coordinator responded with {}",
                        error_name(code)
                    ),
                },
            };
            return Ok(Err(why));
        }
    }
}

const RETRY_BACKOFF: Duration = Duration::from_millis(200);
const NO_SUCH_GROUP: &str = "does not exist, or its offsets have expired; check its spelling";

async fn describe(
    connection: &mut Connection,
    name: &str,
    share: bool,
) -> Result<Group, GroupError> {
    let id = GroupId(string(name));
    let has_share_lag = connection.version::<DescribeShareGroupOffsetsRequest>().is_ok();
    if !share {
        let group = consumer_group(connection, &id).await?;
        if group.members > 0 || !group.committed.is_empty() {
            return Ok(group);
        }
    }
    match (has_share_lag, share) {
        (true, _) => share_group(connection, &id).await,
        (false, true) => Err(GroupError::Missing(
            "cannot be read as a share group: their lag needs Kafka 4.2 or newer",
        )),
        (false, false) => Err(GroupError::Missing(
            "does not exist, or its offsets have expired; check its spelling (the lag of a share group needs Kafka 4.2 or newer)",
        )),
    }
}

async fn consumer_group(connection: &mut Connection, id: &GroupId) -> Result<Group, GroupError> {
    let mut group = Group::default();
    let offsets = connection
        .call(&OffsetFetchRequest::default().with_group_id(id.clone()).with_topics(None))
        .await?;
    if offsets.error_code == ResponseError::GroupIdNotFound.code() {
        return Ok(group);
    }
    check(offsets.error_code)?;
    for topic in &offsets.topics {
        let committed =
            topic.partitions.iter().filter(|p| p.error_code == 0 && p.committed_offset >= 0);
        group.committed.extend(committed.map(|p| {
            (TopicPartition::new(topic.name.as_str(), p.partition_index), p.committed_offset)
        }));
    }
    // DescribeGroups reports a group that uses Kafka 4.0's consumer protocol as dead.
    if connection.version::<ConsumerGroupDescribeRequest>().is_ok() {
        let response = connection
            .call(&ConsumerGroupDescribeRequest::default().with_group_ids(vec![id.clone()]))
            .await?;
        if let Some(found) = response.groups.iter().find(|found| found.error_code == 0) {
            group.state = found.group_state.to_string();
            for member in &found.members {
                let assigned = member
                    .assignment
                    .topic_partitions
                    .iter()
                    .map(|t| (t.topic_name.as_str(), &t.partitions));
                group.add_member(
                    [&member.member_id, &member.client_id, &member.client_host],
                    assigned,
                );
            }
            return Ok(group);
        }
    }
    for found in connection
        .call(&DescribeGroupsRequest::default().with_groups(vec![id.clone()]))
        .await?
        .groups
    {
        check(found.error_code)?;
        group.state = found.group_state.to_string();
        for member in &found.members {
            // Other kinds of groups, such as Connect's, assign other things.
            let assigned = assignment(&member.member_assignment)
                .ok()
                .filter(|_| &*found.protocol_type == "consumer")
                .unwrap_or_default();
            group.add_member(
                [&member.member_id, &member.client_id, &member.client_host],
                assigned.iter().map(|(topic, partitions)| (*topic, partitions)),
            );
        }
    }
    Ok(group)
}

/// Parses a member's assignment in the classic consumer protocol.
fn assignment(bytes: &[u8]) -> Result<Vec<(&str, Vec<i32>)>, Malformed> {
    let mut input = Reader(bytes);
    let _version = input.i16()?;
    (0..input.count()?)
        .map(|_| {
            Ok((
                input.string()?,
                (0..input.count()?).map(|_| input.i32()).collect::<Result<_, _>>()?,
            ))
        })
        .collect()
}

async fn share_group(connection: &mut Connection, id: &GroupId) -> Result<Group, GroupError> {
    let response = connection
        .call(&ShareGroupDescribeRequest::default().with_group_ids(vec![id.clone()]))
        .await?;
    let absent = [ResponseError::GroupIdNotFound, ResponseError::UnsupportedVersion]
        .map(|error| error.code());
    let found = response
        .groups
        .iter()
        .find(|found| !absent.contains(&found.error_code))
        .ok_or(GroupError::Missing(NO_SUCH_GROUP))?;
    check(found.error_code)?;
    let mut group = Group { state: found.group_state.to_string(), ..Group::default() };
    for member in &found.members {
        let assigned = member
            .assignment
            .topic_partitions
            .iter()
            .map(|t| (t.topic_name.as_str(), &t.partitions));
        group.add_member([&member.member_id, &member.client_id, &member.client_host], assigned);
    }
    let wanted = DescribeShareGroupOffsetsRequestGroup::default()
        .with_group_id(id.clone())
        .with_topics(None);
    let (_, body) = connection
        .exchange(&DescribeShareGroupOffsetsRequest::default().with_groups(vec![wanted]), 1)
        .await?;
    check(share_offsets(Reader(body), &mut group)?)?;
    Ok(group)
}

/// Parses version 1 of the DescribeShareGroupOffsets response, which `kafka-protocol` lacks.
/// Returns the group's error code.
fn share_offsets(mut input: Reader, group: &mut Group) -> Result<i16, Malformed> {
    let lags = group.share_lag.insert(BTreeMap::new());
    let _throttle_ms = input.i32()?;
    let _group_count = input.compact_count()?;
    let _group_id = input.compact_string()?;
    for _ in 0..input.compact_count()? {
        let topic = input.compact_string()?;
        let _topic_id = input.take(16)?;
        for _ in 0..input.compact_count()? {
            let partition = input.i32()?;
            let start = input.i64()?;
            let _leader_epoch = input.i32()?;
            let lag = input.i64()?;
            let error = input.i16()?;
            let _error_message = input.compact_string()?;
            input.skip_tags()?;
            if error == 0 && start >= 0 {
                let id = TopicPartition::new(topic, partition);
                lags.extend(u64::try_from(lag).ok().map(|lag| (id.clone(), lag)));
                group.committed.insert(id, start);
            }
        }
        input.skip_tags()?;
    }
    input.i16()
}
