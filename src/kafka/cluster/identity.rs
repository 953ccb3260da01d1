//! Proves which broker responds at each advertised address.
//!
//! Every broker gives the same metadata, and any replica serves a fetch, so a wrong port forward or a
//! load balancer goes unnoticed. But a broker describes only its own settings, and only a leader
//! tells a consumer where its log ends.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{DescribeConfigsRequest, MetadataRequest};

use super::Cluster;
use super::offsets::led_here;
use crate::kafka::protocol::responses::{Metadata, ResourceConfig};
use crate::kafka::protocol::{Connection, ProtocolError, string};
use crate::model::error::Result;
use crate::model::{BrokerId, Identity, TopicPartition};

/// What the address of one broker told.
#[derive(Debug, Clone, Default)]
pub struct Introduction {
    pub identity: Identity,
    /// The broker's settings; none without DescribeConfigs on the cluster.
    pub settings: BTreeMap<String, String>,
    /// The newest version of each request that it offers, by the request's key.
    pub versions: BTreeMap<i16, i16>,
    /// The time of one ping.
    pub ping: Option<Duration>,
}

/// A partition for each broker that leads one.
type Led = BTreeMap<BrokerId, TopicPartition>;

impl Cluster {
    /// Brokers that do not respond are left out.
    pub fn identify(
        &mut self,
        brokers: impl IntoIterator<Item = BrokerId>,
    ) -> Result<BTreeMap<BrokerId, Introduction>> {
        let led: Led =
            self.topology.partitions().filter_map(|(id, p)| Some((p.leader?, id))).collect();
        let cluster_id = self.topology.cluster_id.clone();
        let replicas =
            BTreeSet::from_iter(self.topology.partitions().flat_map(|(_, p)| p.replicas.clone()));
        let ask = async |connection: &mut Connection, &id: &BrokerId| {
            introduce(connection, id, cluster_id.as_deref(), &led, replicas.contains(&id)).await
        };
        let responses = self.request_each(brokers.into_iter().map(|id| (id, id)), ask)?;
        let mut told: BTreeMap<_, _> =
            responses.into_iter().filter_map(|(id, told)| Some((id, told.ok()?))).collect();
        if told.values().any(|(it, by_leader)| *by_leader && it.identity.is_wrong()) {
            // A leader that has just moved looks the same as a wrong address.
            let topics = BTreeSet::from_iter(led.values().map(|id| id.topic.clone()));
            let is_fresh = self.refresh(Some(&Vec::from_iter(topics))).is_ok();
            let has_moved = |broker| {
                !is_fresh
                    || led.get(&broker).is_some_and(|id| self.topology.leader(id) != Some(broker))
            };
            for (&id, (it, _)) in told.iter_mut().filter(|(_, (_, by_leader))| *by_leader) {
                if has_moved(id)
                    || matches!(it.identity, Identity::OtherBroker(other) if has_moved(other))
                {
                    it.identity = Identity::Unproven;
                }
            }
        }
        Ok(told.into_iter().map(|(id, (introduction, _))| (id, introduction)).collect())
    }
}

/// Also returns whether the identity rests on who leads a partition.
async fn introduce(
    connection: &mut Connection,
    id: BrokerId,
    cluster_id: Option<&str>,
    led: &Led,
    is_replica: bool,
) -> Result<(Introduction, bool), ProtocolError> {
    const BROKER: i8 = 4;
    let only = |identity| Introduction { identity, ..Introduction::default() };
    let no_topics = MetadataRequest::default().with_topics(Some(Vec::new()));
    let Metadata(theirs) = connection.call(&no_topics).await?;
    if theirs.cluster_id.as_deref().zip(cluster_id).is_some_and(|(theirs, ours)| theirs != ours) {
        return Ok((only(Identity::OtherCluster), false));
    }
    let mut settings = BTreeMap::new();
    if connection.offers::<ResourceConfig>() {
        let own = DescribeConfigsResource::default()
            .with_resource_type(BROKER)
            .with_resource_name(string(&id.to_string()))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default().with_resources(vec![own]);
        let config: ResourceConfig = connection.call(&request).await?;
        if let Some(other) = own_id(&config).filter(|&own| own != id) {
            return Ok((only(Identity::OtherBroker(other)), false));
        }
        settings = config.settings;
    }
    let ping = Some(connection.ping().await?.total);
    let versions = connection.newest_versions().collect();
    let is_own = |key| settings.get(key) == Some(&id.to_string());
    if is_own("node.id") || is_own("broker.id") {
        return Ok((Introduction { identity: Identity::Proven, settings, versions, ping }, false));
    }
    let identity = by_leadership(connection, id, led, is_replica).await?;
    Ok((Introduction { identity, settings, versions, ping }, true))
}

/// The id that a broker gives as its own when it refuses to describe another.
fn own_id(config: &ResourceConfig) -> Option<BrokerId> {
    let refusal = Some(&config.error_message)
        .filter(|_| config.error == ResponseError::InvalidRequest.code())?;
    // Kafka and Redpanda word it differently, but both write the id after this.
    let (_, rest) = refusal.split_once(" expected ")?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok().map(BrokerId)
}

async fn by_leadership(
    connection: &mut Connection,
    id: BrokerId,
    led: &Led,
    is_replica: bool,
) -> Result<Identity, ProtocolError> {
    let mut leads_for = async |leaders: Vec<BrokerId>| {
        let here = led_here(connection, leaders.iter().map(|leader| &led[leader])).await?;
        Ok::<_, ProtocolError>(Vec::from_iter(
            leaders.into_iter().filter(|leader| here.contains(&led[leader])),
        ))
    };
    let others = || led.keys().copied().filter(|&leader| leader != id);
    // One other partition shows a service in which every broker serves all of them.
    if led.contains_key(&id) {
        match leads_for([id].into_iter().chain(others().take(1)).collect()).await?[..] {
            [only] if only == id => return Ok(Identity::Proven),
            [_, _] => return Ok(Identity::Unproven),
            _ => {}
        }
    }
    Ok(match leads_for(others().collect()).await?[..] {
        // Such a service has no followers.
        [other] if led.len() > 1 || is_replica => Identity::OtherBroker(other),
        _ => Identity::Unproven,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_tells_the_id_in_the_words_of_kafka_and_of_redpanda() {
        for (error, message, expected) in [
            (42, "Unexpected broker id, expected 11 or empty string, but received 2", Some(11)),
            (42, "Unexpected broker id 2 expected 11", Some(11)),
            (42, "Broker id must be an integer, but it is: x", None),
            (31, "Cluster authorization failed, expected 11", None),
        ] {
            let config =
                ResourceConfig { error, error_message: message.into(), settings: BTreeMap::new() };
            assert_eq!(own_id(&config), expected.map(BrokerId), "{message}");
        }
    }
}
