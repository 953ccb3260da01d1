//! Reads a group's offsets and members from its coordinator. It never joins, and creates nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, DescribeShareGroupOffsetsRequest,
    FindCoordinatorRequest, GroupId, ListGroupsRequest, OffsetFetchRequest,
    ShareGroupDescribeRequest,
};

use super::{Cluster, acl_message};
use crate::kafka::clock::Instant;
use crate::kafka::protocol::responses::{
    ClassicGroups, CommittedOffsets, ConsumerGroups, Coordinator, DescribedGroup, ListedGroups,
    ShareGroups, ShareOffsets, StreamsGroups,
};
use crate::kafka::protocol::{Connection, ProtocolError, error_name, string};
use crate::model::error::Result;
use crate::model::{ProblemKind, TopicPartition};

const RETRY_BACKOFF: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Member {
    pub id: String,
    pub client_id: String,
    pub host: String,
}

#[derive(Debug, Clone, Default)]
pub struct Group {
    pub state: String,
    pub members: Vec<Member>,
    /// Each assigned partition's place in `members`.
    owners: BTreeMap<TopicPartition, usize>,
    pub committed: BTreeMap<TopicPartition, i64>,
    /// The partitions for whose commit the coordinator gave this error code instead.
    pub commit_errors: BTreeMap<TopicPartition, i16>,
    /// For a share group, the lag as the broker reports it. Offsets cannot give it, since records
    /// are acknowledged out of order.
    pub share_lag: Option<BTreeMap<TopicPartition, u64>>,
}

impl Group {
    /// Stands in for a consumer that keeps its offsets outside Kafka.
    pub fn external() -> Self {
        Self { state: "External".into(), ..Self::default() }
    }

    pub fn owner(&self, id: &TopicPartition) -> Option<&Member> {
        self.owners.get(id).map(|&index| &self.members[index])
    }

    pub fn assigned(&self) -> impl Iterator<Item = &TopicPartition> {
        self.owners.keys()
    }

    fn describe(&mut self, described: DescribedGroup) {
        self.state = described.state;
        for member in described.members {
            self.owners.extend(member.assigned.into_iter().map(|id| (id, self.members.len())));
            let host = member.host.trim_start_matches('/').into();
            self.members.push(Member { id: member.id, client_id: member.client_id, host });
        }
    }

    fn add_commit(&mut self, id: TopicPartition, error: i16, offset: i64) {
        if error != 0 {
            self.commit_errors.insert(id, error);
        } else if offset >= 0 {
            self.committed.insert(id, offset);
        }
    }

    fn is_empty(&self) -> bool {
        self.members.is_empty() && self.committed.is_empty() && self.commit_errors.is_empty()
    }
}

/// Why a coordinator that responded did not describe a group.
enum Refusal {
    Code(i16),
    NoSuchGroup,
    /// No consumer group has this name, and the broker cannot tell the lag of share groups.
    NoSuchConsumerGroup,
    NoShareGroups,
}

/// An error of the connection, or else the coordinator's response.
type Described = Result<Result<Group, Refusal>, ProtocolError>;

impl Cluster {
    /// The group, or why it cannot be shown. `share` says that the user expects a share group.
    pub fn group(&mut self, name: &str, share: bool) -> Result<Result<Group, String>> {
        if !self.may_have_groups()? {
            return Ok(Err(format!(
                "group '{name}' does not exist, or this user is {}",
                acl_message("Describe", "group", name)
            )));
        }
        // A new coordinator takes some seconds to be known and to load its groups.
        let deadline = Instant::now() + Duration::from_secs(6);
        let request = FindCoordinatorRequest::default().with_key(string(name));
        loop {
            let found: Coordinator =
                self.request_any(async |connection| connection.call(&request).await)?;
            if found.error == 0 && !self.topology.brokers.contains_key(&found.broker) {
                self.refresh(Some(&[]))?;
            }
            let describe =
                async |connection: &mut Connection, _: &()| describe(connection, name, share).await;
            let described = match found.error {
                0 => self.request_each([(found.broker, ())], describe)?.remove(0).1,
                code => Ok(Err(Refusal::Code(code))),
            };
            let (why, may_pass) = match described {
                Ok(Ok(group)) => return Ok(Ok(group)),
                Ok(Err(refusal)) => (refusal.message(name), refusal.is_retriable()),
                Err(problem) => (
                    format!("group '{name}' cannot be read from its coordinator, {problem}"),
                    problem.kind == ProblemKind::NoResponse,
                ),
            };
            if !may_pass || Instant::now() >= deadline {
                return Ok(Err(why));
            }
            self.stop.sleep(RETRY_BACKOFF)?;
        }
    }

    /// Asking for a coordinator creates `__consumer_offsets` on a cluster that has never had a
    /// group, and before Kafka 2.8 so does asking for that topic. So we first look for any group.
    fn may_have_groups(&mut self) -> Result<bool> {
        let lists_none = async |connection: &mut Connection| {
            if !connection.offers::<ListedGroups>() {
                return Ok(false);
            }
            let listed: ListedGroups = connection.call(&ListGroupsRequest::default()).await?;
            Ok(listed.error == 0 && listed.names.is_empty())
        };
        if self.has_groups || !self.request_any(lists_none)? {
            self.has_groups = true;
            return Ok(true);
        }
        let brokers: Vec<_> = self.topology.brokers.keys().map(|&id| (id, ())).collect();
        let listed =
            self.request_each(brokers, async |connection, ()| lists_none(connection).await)?;
        self.has_groups = listed.into_iter().any(|(_, lists_none)| lists_none != Ok(true));
        Ok(self.has_groups)
    }
}

impl Refusal {
    fn is_retriable(&self) -> bool {
        let Self::Code(code) = self else { return false };
        ResponseError::try_from_code(*code).is_some_and(|error| error.is_retriable())
    }

    fn message(&self, name: &str) -> String {
        const MISSING: &str = "does not exist, or its offsets have expired; check its spelling";
        const TOO_OLD: &str = "the lag of a share group needs Kafka 4.2 or newer";
        match *self {
            Self::Code(code) if code == ResponseError::GroupAuthorizationFailed.code() => {
                acl_message("Describe", "group", name)
            }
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

async fn describe(connection: &mut Connection, name: &str, share: bool) -> Described {
    let id = GroupId(string(name));
    if !share {
        match consumer_group(connection, &id).await? {
            Ok(group) if group.is_empty() => {}
            described => return Ok(described),
        }
    }
    match (connection.offers::<ShareOffsets>(), share) {
        (true, _) => share_group(connection, &id).await,
        (false, true) => Ok(Err(Refusal::NoShareGroups)),
        (false, false) => Ok(Err(Refusal::NoSuchConsumerGroup)),
    }
}

async fn consumer_group(connection: &mut Connection, id: &GroupId) -> Described {
    let mut group = Group::default();
    let request = OffsetFetchRequest::default().with_group_id(id.clone()).with_topics(None);
    let offsets: CommittedOffsets = connection.call(&request).await?;
    match ResponseError::try_from_code(offsets.error) {
        None => {}
        Some(ResponseError::GroupIdNotFound) => return Ok(Ok(group)),
        Some(_) => return Ok(Err(Refusal::Code(offsets.error))),
    }
    for (id, (error, offset)) in offsets.partitions {
        group.add_commit(id, error, offset);
    }
    let described = members(connection, id).await?;
    if described.error != 0 {
        return Ok(Err(Refusal::Code(described.error)));
    }
    group.describe(described);
    Ok(Ok(group))
}

/// Each protocol has its own request. DescribeGroups reports a group of a newer one as dead.
async fn members(
    connection: &mut Connection,
    id: &GroupId,
) -> Result<DescribedGroup, ProtocolError> {
    let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![id.clone()]);
    if connection.offers::<ConsumerGroups>() {
        let ConsumerGroups(described) = connection.call(&request).await?;
        if is_of_this_kind(&described) {
            return Ok(described);
        }
    }
    let classic = DescribeGroupsRequest::default().with_groups(vec![id.clone()]);
    let ClassicGroups(classic) = connection.call(&classic).await?;
    if classic.state == "Dead" && connection.offers::<StreamsGroups>() {
        let StreamsGroups(described) = connection.call(&request).await?;
        if is_of_this_kind(&described) {
            return Ok(described);
        }
    }
    Ok(classic)
}

fn is_of_this_kind(described: &DescribedGroup) -> bool {
    !matches!(
        ResponseError::try_from_code(described.error),
        Some(ResponseError::GroupIdNotFound | ResponseError::UnsupportedVersion)
    )
}

async fn share_group(connection: &mut Connection, id: &GroupId) -> Described {
    let request = ShareGroupDescribeRequest::default().with_group_ids(vec![id.clone()]);
    let ShareGroups(described) = connection.call(&request).await?;
    if !is_of_this_kind(&described) {
        return Ok(Err(Refusal::NoSuchGroup));
    } else if described.error != 0 {
        return Ok(Err(Refusal::Code(described.error)));
    }
    let wanted = DescribeShareGroupOffsetsRequestGroup::default()
        .with_group_id(id.clone())
        .with_topics(None);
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
