//! Reads a group's offsets and members from its coordinator. It never joins, and creates nothing.

mod all;
mod describe;
mod ownership;
mod progress;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kafka_protocol::messages::{FindCoordinatorRequest, ListGroupsRequest};

use super::{Cluster, acl_message};
use crate::kafka::protocol::responses::{Coordinator, DescribedGroup, GroupKind, ListedGroups};
use crate::kafka::protocol::{Connection, string};
use crate::model::error::Result;
use crate::model::{Library, ProblemKind, TopicPartition, text};
use crate::system::clock::Instant;
use describe::{Refusal, Wanted, describe};
pub use ownership::ForeignUse;
pub use progress::Absence;

const RETRY_BACKOFF: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Member {
    pub id: String,
    pub client_id: String,
    pub host: String,
    /// The one that it seems to use.
    pub library: Option<Library>,
}

#[derive(Debug, Clone, Default)]
pub struct Group {
    pub state: String,
    pub kind: GroupKind,
    pub members: Vec<Member>,
    /// The topics that its members ask for, by name and by regular expression.
    pub subscribed: BTreeSet<String>,
    pub patterns: BTreeSet<String>,
    /// Whether its members' topics are not known, as during a classic group's rebalance.
    pub hides_topics: bool,
    /// Each assigned partition's place in `members`.
    owners: BTreeMap<TopicPartition, usize>,
    pub committed: BTreeMap<TopicPartition, i64>,
    /// The text beside each commit that has one.
    pub commit_metadata: BTreeMap<TopicPartition, String>,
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

    /// Nothing tells the topics of a group that is rebalancing and has never committed.
    pub fn may_read_any_topic(&self) -> bool {
        self.hides_topics && self.committed.is_empty()
    }

    pub fn owner(&self, id: &TopicPartition) -> Option<&Member> {
        self.owners.get(id).map(|&index| &self.members[index])
    }

    pub fn assigned(&self) -> impl Iterator<Item = &TopicPartition> {
        self.owners.keys()
    }

    fn describe(&mut self, described: DescribedGroup) {
        self.state = described.state;
        self.kind = described.kind;
        for member in described.members {
            self.hides_topics |= self.kind == GroupKind::Classic
                && member.subscribed.is_empty()
                && member.assigned.is_empty()
                && self.state != "Stable";
            self.subscribed.extend(member.subscribed);
            self.patterns.extend(Some(member.pattern).filter(|pattern| !pattern.is_empty()));
            self.owners.extend(member.assigned.into_iter().map(|id| (id, self.members.len())));
            let host = member.host.trim_start_matches('/').into();
            // These are the libraries' default client ids.
            let library = match &*member.client_id {
                id if id == "rdkafka" || member.has_empty_user_data => Some(Library::Librdkafka),
                id => id.starts_with("consumer-").then_some(Library::Java),
            };
            self.members.push(Member { id: member.id, client_id: member.client_id, host, library });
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

impl Cluster {
    /// The group, or why it cannot be shown. `share` says that the user expects a share group.
    pub fn group(&mut self, name: &str, share: bool) -> Result<Result<Group, String>> {
        if !self.may_have_groups()? {
            return Ok(Err(format!(
                "group '{name}' does not exist, or this user is {}",
                acl_message("Describe", "group", name)
            )));
        }
        let wanted = if share { Wanted::Share } else { Wanted::InUse };
        // A new coordinator takes some seconds to be known and to load its groups.
        self.ask_coordinator(name, wanted, Duration::from_secs(6))
    }

    /// The group before we join it or commit to it. One that does not exist is empty. Like a join,
    /// this has the cluster create the topic in which groups keep their offsets.
    pub fn group_to_use(&mut self, name: &str) -> Result<Result<Group, String>> {
        self.ask_coordinator(name, Wanted::ToUse, Duration::from_secs(30))
    }

    fn ask_coordinator(
        &mut self,
        name: &str,
        wanted: Wanted,
        patience: Duration,
    ) -> Result<Result<Group, String>> {
        let deadline = Instant::now() + patience;
        let request = FindCoordinatorRequest::default().with_key(string(name));
        loop {
            let found: Coordinator =
                self.request_any(async |connection| connection.call(&request).await)?;
            if found.error == 0 && !self.topology.brokers.contains_key(&found.broker) {
                self.refresh(Some(&[]))?;
            }
            let describe = async |connection: &mut Connection, _: &()| {
                describe(connection, name, wanted).await
            };
            let described = match found.error {
                0 => self.request_each([(found.broker, ())], describe)?.remove(0).1,
                code => Ok(Err(Refusal::Code(code))),
            };
            let (why, may_pass) = match described {
                Ok(Ok(group)) => return Ok(Ok(group)),
                Ok(Err(refusal @ (Refusal::NoSuchGroup | Refusal::NoSuchConsumerGroup))) => {
                    let listed = self.list_groups()?;
                    let near = text::nearest(name, listed.names().filter(|other| *other != name));
                    let suggestion = near.map(|near| {
                        format!("group '{name}' does not exist; did you mean '{near}'?")
                    });
                    (suggestion.unwrap_or_else(|| refusal.message(name)), false)
                }
                // Read is what it takes, and it includes Describe.
                Ok(Err(refusal)) if wanted == Wanted::ToUse && refusal.is_for_the_group() => {
                    (acl_message("Read", "group", name), false)
                }
                Ok(Err(refusal)) => (refusal.message(name), refusal.is_retriable()),
                Err(problem) => (
                    format!("group '{name}' cannot be read from its coordinator, {problem}"),
                    matches!(problem.kind, ProblemKind::NoResponse | ProblemKind::Unresolved),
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
