//! Reads a group's offsets and members from its coordinator. It never joins.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, DescribeShareGroupOffsetsRequest,
    FindCoordinatorRequest, GroupId, OffsetFetchRequest, ShareGroupDescribeRequest,
};

use super::{Cluster, denied};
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
    /// For a share group, the broker's own figures, since records are acknowledged out of order.
    pub share_lag: Option<BTreeMap<TopicPartition, u64>>,
}

impl Group {
    fn own<'a>(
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

/// What the coordinator said in place of an answer.
enum Refusal {
    Code(i16),
    Missing(&'static str),
    Broken(ProtocolError),
}

impl<E: Into<ProtocolError>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Broken(error.into())
    }
}

fn check(code: i16) -> Result<(), Refusal> {
    if code == 0 { Ok(()) } else { Err(Refusal::Code(code)) }
}

impl Cluster {
    /// The group, or why it cannot be shown. `share` says that the user expects a share group.
    pub fn group(&mut self, name: &str, share: bool) -> Result<Result<Group, String>> {
        // A new coordinator takes some seconds to be known and to load its groups.
        let deadline = Instant::now() + Duration::from_secs(6);
        let request = FindCoordinatorRequest::default().with_key(string(name));
        loop {
            let found = self.ask_any(async |connection| connection.call(&request).await)?;
            let coordinator = BrokerId(found.node_id.0);
            if found.error_code == 0 && !self.topology.brokers.contains_key(&coordinator) {
                self.refresh(Some(&[]))?;
            }
            let describe =
                async |connection: &mut Connection, _: &()| match describe(connection, name, share)
                    .await
                {
                    Err(Refusal::Broken(error)) => Err(error),
                    described => Ok(described),
                };
            let described = match check(found.error_code) {
                Ok(()) => self.ask_each([(coordinator, ())], describe)?.remove(0).1,
                Err(refusal) => Ok(Err(refusal)),
            };
            let why = match described {
                Ok(Ok(group)) => return Ok(Ok(group)),
                Err(_) if Instant::now() < deadline => {
                    self.stop.sleep(RETRY)?;
                    continue;
                }
                Err(why) => format!("the coordinator of group '{name}' does not answer: {why}"),
                Ok(Err(Refusal::Missing(why))) => format!("group '{name}' {why}"),
                Ok(Err(Refusal::Broken(why))) => why.to_string(),
                Ok(Err(Refusal::Code(code))) => match ResponseError::try_from_code(code) {
                    Some(ResponseError::GroupAuthorizationFailed) => {
                        denied("Describe", "group", name)
                    }
                    Some(error) if error.is_retriable() && Instant::now() < deadline => {
                        self.stop.sleep(RETRY)?;
                        continue;
                    }
                    _ => format!("group '{name}': its coordinator answered {}", error_name(code)),
                },
            };
            return Ok(Err(why));
        }
    }
}

const RETRY: Duration = Duration::from_millis(200);
const NO_SUCH_GROUP: &str = "does not exist, or its offsets have expired; check its spelling";

async fn describe(connection: &mut Connection, name: &str, share: bool) -> Result<Group, Refusal> {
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
        (false, true) => Err(Refusal::Missing(
            "cannot be read as a share group: their lag needs Kafka 4.2 or newer",
        )),
        (false, false) => Err(Refusal::Missing(
            "does not exist, or its offsets have expired; check its spelling (the lag of a share group needs Kafka 4.2 or newer)",
        )),
    }
}

async fn consumer_group(connection: &mut Connection, id: &GroupId) -> Result<Group, Refusal> {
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
    // A group of the protocol of Kafka 4.0 looks dead to the older request.
    if connection.version::<ConsumerGroupDescribeRequest>().is_ok() {
        let answer = connection
            .call(&ConsumerGroupDescribeRequest::default().with_group_ids(vec![id.clone()]))
            .await?;
        if let Some(found) = answer.groups.iter().find(|found| found.error_code == 0) {
            group.state = found.group_state.to_string();
            for m in &found.members {
                let assigned = m
                    .assignment
                    .topic_partitions
                    .iter()
                    .map(|t| (t.topic_name.as_str(), &t.partitions));
                group.own([&m.member_id, &m.client_id, &m.client_host], assigned);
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
        for m in &found.members {
            // Other kinds of groups, such as Connect's, assign other things.
            let assigned = assignment(&m.member_assignment)
                .ok()
                .filter(|_| &*found.protocol_type == "consumer")
                .unwrap_or_default();
            group.own(
                [&m.member_id, &m.client_id, &m.client_host],
                assigned.iter().map(|(topic, partitions)| (*topic, partitions)),
            );
        }
    }
    Ok(group)
}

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

async fn share_group(connection: &mut Connection, id: &GroupId) -> Result<Group, Refusal> {
    let answer = connection
        .call(&ShareGroupDescribeRequest::default().with_group_ids(vec![id.clone()]))
        .await?;
    let absent = [ResponseError::GroupIdNotFound, ResponseError::UnsupportedVersion]
        .map(|error| error.code());
    let found = answer
        .groups
        .iter()
        .find(|found| !absent.contains(&found.error_code))
        .ok_or(Refusal::Missing(NO_SUCH_GROUP))?;
    check(found.error_code)?;
    let mut group = Group { state: found.group_state.to_string(), ..Group::default() };
    for m in &found.members {
        let assigned =
            m.assignment.topic_partitions.iter().map(|t| (t.topic_name.as_str(), &t.partitions));
        group.own([&m.member_id, &m.client_id, &m.client_host], assigned);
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

/// Version 1 of the answer, which `kafka-protocol` lacks. Returns the group's error code.
fn share_offsets(mut input: Reader, group: &mut Group) -> Result<i16, Malformed> {
    let lags = group.share_lag.insert(BTreeMap::new());
    let (_throttle, _groups, _id) = (input.i32()?, input.compact_count()?, input.compact_string()?);
    for _ in 0..input.compact_count()? {
        let (topic, _id) = (input.compact_string()?, input.take(16)?);
        for _ in 0..input.compact_count()? {
            let (partition, start, _epoch, lag) =
                (input.i32()?, input.i64()?, input.i32()?, input.i64()?);
            let (error, _message, ()) = (input.i16()?, input.compact_string()?, input.skip_tags()?);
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
