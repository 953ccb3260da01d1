//! Finds the groups of a cluster, and reads many of them with few requests.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{DescribeAclsRequest, ListGroupsRequest};

use super::Group;
use super::describe::{Refusal, batch_size, describe_each};
use crate::kafka::cluster::Cluster;
use crate::kafka::protocol::responses::{DescribedAcls, ListedGroups, Producers};
use crate::kafka::protocol::{Connection, error_name, string};
use crate::model::error::Result;
use crate::model::{BrokerId, text};

/// The leader of each of its partitions coordinates some of the groups.
const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// The groups that we may describe.
#[derive(Default)]
pub struct Listing {
    coordinators: BTreeMap<String, BrokerId>,
    /// Why the groups of some brokers are missing.
    pub failures: Vec<String>,
    /// Whether a broker refused to list any. Before Kafka 2.1, that needs Describe on the cluster.
    pub is_denied: bool,
}

impl Listing {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.coordinators.keys().map(String::as_str)
    }
}

#[derive(Default)]
pub struct Groups {
    pub described: BTreeMap<String, Group>,
    /// Those that we may not describe, or whose topics we may not.
    pub denied: Vec<String>,
    /// Why others are missing.
    pub failures: Vec<String>,
}

impl Cluster {
    /// Each broker lists the groups that it coordinates.
    pub fn list_groups(&mut self) -> Result<Listing> {
        let list = async |connection: &mut Connection, _: &BrokerId| {
            connection.call::<ListedGroups>(&ListGroupsRequest::default()).await
        };
        let brokers = Vec::from_iter(self.live.iter().map(|&id| (id, id)));
        let mut listing = Listing::default();
        for (broker, listed) in self.request_each(brokers, list)? {
            let why = match listed {
                Ok(listed) => {
                    listing
                        .coordinators
                        .extend(listed.names.into_iter().map(|name| (name, broker)));
                    let is_denied =
                        listed.error == ResponseError::ClusterAuthorizationFailed.code();
                    listing.is_denied |= is_denied;
                    (listed.error != 0 && !is_denied)
                        .then(|| format!("it responded with {}", error_name(listed.error)))
                }
                Err(problem) => Some(problem.to_string()),
            };
            listing
                .failures
                .extend(why.map(|why| format!("the groups of broker {broker} are missing: {why}")));
        }
        let orphaned = self.leaderless_offset_partitions(&listing)?;
        listing.failures.extend((!orphaned.is_empty()).then(|| {
            let partitions = text::named("partition", orphaned);
            format!("groups are missing: no broker leads {partitions} of {OFFSETS_TOPIC}")
        }));
        Ok(listing)
    }

    /// No broker lists the groups of these.
    fn leaderless_offset_partitions(&mut self, listing: &Listing) -> Result<Vec<i32>> {
        // Before Kafka 2.8, which brought DescribeProducers, asking for the topic creates it.
        let is_harmless = listing.names().next().is_some()
            || self.connections.values().any(Connection::offers::<Producers>);
        // A broker logs every refusal.
        let denied = ResponseError::TopicAuthorizationFailed.code();
        let was_denied =
            self.topology.topics.get(OFFSETS_TOPIC).is_some_and(|it| it.error == denied);
        if is_harmless && !was_denied {
            self.refresh(Some(&[OFFSETS_TOPIC.into()]))?;
        }
        let partitions =
            self.topology.topics.get(OFFSETS_TOPIC).into_iter().flat_map(|it| &it.partitions);
        Ok(partitions.filter(|(_, it)| it.leader.is_none()).map(|(&number, _)| number).collect())
    }

    /// Whether the server has a request for it. librdkafka's mock cluster has none.
    pub fn can_list_groups(&mut self) -> Result<bool> {
        self.request_any(async |connection| Ok(connection.offers::<ListedGroups>()))
    }

    /// Whether a listing may lack groups for a missing right. Without Describe on the cluster, a
    /// broker lists only those that we may describe, and does not say so.
    pub fn may_hide_groups(&mut self) -> Result<bool> {
        const ANY: i8 = 1;
        const CLUSTER: i8 = 4;
        const LITERAL: i8 = 3;
        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(CLUSTER)
            .with_resource_name_filter(Some(string("kafka-cluster")))
            .with_pattern_type_filter(LITERAL)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(ANY)
            .with_permission_type(ANY);
        let is_denied = async |connection: &mut Connection| {
            let denied = ResponseError::ClusterAuthorizationFailed.code();
            Ok(connection.offers::<DescribedAcls>()
                && connection.call::<DescribedAcls>(&request).await?.error == denied)
        };
        self.request_any(is_denied)
    }

    /// Those of `listing` that are `chosen`. One that has gone meanwhile is empty.
    pub fn groups(&mut self, listing: &Listing, chosen: impl Fn(&str) -> bool) -> Result<Groups> {
        let mut pending = BTreeMap::<_, Vec<_>>::new();
        for (name, &broker) in listing.coordinators.iter().filter(|(name, _)| chosen(name)) {
            pending.entry(broker).or_default().push(name.as_str());
        }
        let next_batch = async |connection: &mut Connection, (_, names): &(BrokerId, Vec<&str>)| {
            let count = batch_size(connection).min(names.len());
            describe_each(connection, &names[..count]).await
        };
        let mut groups = Groups { failures: listing.failures.clone(), ..Groups::default() };
        while !pending.is_empty() {
            let requests =
                std::mem::take(&mut pending).into_iter().map(|request| (request.0, request));
            // These brokers have responded before, and a batch takes several requests.
            let batches = self.with_timeout(4 * self.timeout, |cluster| {
                cluster.request_each(requests, next_batch)
            })?;
            for ((broker, mut names), batch) in batches {
                match batch {
                    Ok(batch) => {
                        for (name, group) in names.drain(..batch.len()).zip(batch) {
                            groups.add(name, group);
                        }
                        pending.extend((!names.is_empty()).then_some((broker, names)));
                    }
                    Err(why) => groups
                        .failures
                        .push(format!("groups of broker {broker} are missing: {why}")),
                }
            }
        }
        Ok(groups)
    }
}

impl Groups {
    fn add(&mut self, name: &str, group: Result<Group, Refusal>) {
        match group {
            Ok(group) => drop(self.described.insert(name.into(), group)),
            Err(refusal) if refusal.is_for_rights() => self.denied.push(name.into()),
            Err(refusal) => self.failures.push(refusal.message(name)),
        }
    }
}
