//! Finds the groups of a cluster, and reads many of them with few requests.

use std::collections::BTreeMap;

use kafka_protocol::messages::ListGroupsRequest;

use super::Group;
use super::describe::{Refusal, batch_size, describe_each};
use crate::kafka::cluster::Cluster;
use crate::kafka::protocol::responses::ListedGroups;
use crate::kafka::protocol::{Connection, error_name};
use crate::model::BrokerId;
use crate::model::error::Result;

/// The groups that we may describe.
#[derive(Default)]
pub struct Listing {
    coordinators: BTreeMap<String, BrokerId>,
    /// Why the groups of some brokers are missing.
    pub failures: Vec<String>,
}

impl Listing {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.coordinators.keys().map(String::as_str)
    }
}

#[derive(Default)]
pub struct Groups {
    pub described: BTreeMap<String, Group>,
    /// Those for whose topics we lack a right.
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
                    // Before Kafka 2.1, listing needs Describe on the cluster.
                    let is_denied = listed.error
                        == kafka_protocol::ResponseError::ClusterAuthorizationFailed.code();
                    (listed.error != 0 && !is_denied)
                        .then(|| format!("it responded with {}", error_name(listed.error)))
                }
                Err(problem) => Some(problem.to_string()),
            };
            listing
                .failures
                .extend(why.map(|why| format!("the groups of broker {broker} are missing: {why}")));
        }
        Ok(listing)
    }

    /// Those of `listing` that are `chosen`. One that has gone meanwhile is left out.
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
            Err(refusal @ Refusal::Code(_)) => self.failures.push(refusal.message(name)),
            Err(_) => {}
        }
    }
}
