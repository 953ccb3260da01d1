//! The brokers and the partitions on them, as plain data.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::{Result, usage};
use super::{Address, AffectedPartition, BrokerId, TopicPartition, text};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Broker {
    pub id: BrokerId,
    #[serde(flatten)]
    pub address: Address,
    pub rack: Option<String>,
}

/// Who responds at a broker's address.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Identity {
    /// That broker.
    Proven,
    #[default]
    Unproven,
    OtherBroker(BrokerId),
    OtherCluster,
}

impl Identity {
    pub fn is_wrong(self) -> bool {
        self.reached().is_some()
    }

    /// Whom a wrong address reaches.
    pub fn reached(self) -> Option<String> {
        match self {
            Self::Proven | Self::Unproven => None,
            Self::OtherBroker(id) => Some(format!("broker {id}")),
            Self::OtherCluster => Some("another cluster".into()),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Partition {
    pub leader: Option<BrokerId>,
    /// -1 from brokers that do not tell.
    pub leader_epoch: i32,
    pub replicas: Vec<BrokerId>,
    pub out_of_sync: Vec<BrokerId>,
    /// Live brokers whose replica is on a failed disk.
    pub offline: Vec<BrokerId>,
    /// Whether it has a live leader, which is not told since it lacks the listener that we use.
    pub leader_lacks_listener: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Topic {
    /// The broker's error code for this topic; 0 when it is described.
    pub error: i16,
    /// Brokers tell it from Kafka 2.8 on.
    pub id: Option<u128>,
    /// Whether it was deleted and made again since we first saw it.
    pub was_recreated: bool,
    pub internal: bool,
    pub partitions: BTreeMap<i32, Partition>,
}

#[derive(Debug, Clone, Default)]
pub struct Topology {
    pub cluster_id: Option<String>,
    pub controller: Option<BrokerId>,
    pub brokers: BTreeMap<BrokerId, Broker>,
    pub topics: BTreeMap<String, Topic>,
}

impl Topology {
    /// Fails unless it has all the brokers that the user named.
    pub fn require_brokers<'a>(&self, ids: impl IntoIterator<Item = &'a BrokerId>) -> Result<()> {
        match ids.into_iter().find(|id| !self.brokers.contains_key(id)) {
            None => Ok(()),
            Some(unknown) => Err(usage!(
                "the cluster has no live broker {unknown}; its brokers are {}",
                text::ranges(self.brokers.keys().map(|id| id.0))
            )),
        }
    }

    pub fn partition(&self, id: &TopicPartition) -> Option<&Partition> {
        self.topics.get(&id.topic)?.partitions.get(&id.partition)
    }

    pub fn partitions(&self) -> impl Iterator<Item = (TopicPartition, &Partition)> {
        self.topics.iter().flat_map(|(name, topic)| {
            topic
                .partitions
                .iter()
                .map(move |(&number, partition)| (TopicPartition::new(name, number), partition))
        })
    }

    /// `None` if all is well with the partition. What only other requests can tell is left open.
    pub fn affected(&self, id: &TopicPartition) -> Option<AffectedPartition> {
        let Partition { leader, replicas, out_of_sync, offline, .. } =
            self.partition(id).filter(|partition| !partition.leader_lacks_listener)?;
        (leader.is_none() || !out_of_sync.is_empty() || !offline.is_empty()).then(|| {
            AffectedPartition {
                id: id.clone(),
                leader: *leader,
                replicas: replicas.clone(),
                out_of_sync: out_of_sync.clone(),
                offline: offline.clone(),
                min_in_sync: None,
                is_reassigning: None,
            }
        })
    }

    /// Redpanda begins its cluster's id with its name.
    pub fn is_redpanda(&self) -> bool {
        self.cluster_id.as_ref().is_some_and(|id| id.starts_with("redpanda."))
    }

    /// The brokers that are live, and yet not listed, since they lack the listener that we use. A
    /// dead broker leaves the ISR of every partition that still has a leader, except in Redpanda.
    pub fn without_listener(&self) -> BTreeSet<BrokerId> {
        let led = self.topics.values().flat_map(|topic| topic.partitions.values());
        led.filter(|p| (p.leader.is_some() || p.leader_lacks_listener) && !self.is_redpanda())
            .flat_map(|p| p.replicas.iter().filter(|id| !p.out_of_sync.contains(id)))
            .filter(|id| !self.brokers.contains_key(id))
            .copied()
            .collect()
    }

    pub fn was_recreated(&self, topic: &str) -> bool {
        self.topics.get(topic).is_some_and(|topic| topic.was_recreated)
    }

    pub fn leader(&self, id: &TopicPartition) -> Option<BrokerId> {
        self.partition(id)?.leader
    }

    pub fn why_no_leader(&self, id: &TopicPartition) -> &'static str {
        match self.partition(id).is_some_and(|partition| partition.leader_lacks_listener) {
            true => {
                "its leader lacks the listener that this host uses; check that broker's \
                 advertised.listeners"
            }
            false => "it has no leader",
        }
    }

    pub fn leader_epoch(&self, id: &TopicPartition) -> i32 {
        self.partition(id).map_or(-1, |partition| partition.leader_epoch)
    }
}

#[cfg(test)]
impl Topology {
    /// Topic `t` on brokers 1 to `brokers`, with leaders dealt in turn.
    pub fn example(brokers: i32, partitions: i32, replicas: i32) -> Self {
        let broker = |id| {
            let address = Address { host: format!("kafka-{id}"), port: 9092 };
            (BrokerId(id), Broker { id: BrokerId(id), address, rack: None })
        };
        let partition = |p: i32| {
            let replicas: Vec<_> = (0..replicas).map(|r| BrokerId((p + r) % brokers + 1)).collect();
            (p, Partition { leader: Some(replicas[0]), replicas, ..Partition::default() })
        };
        let topic =
            Topic { partitions: (0..partitions).map(partition).collect(), ..Topic::default() };
        Self {
            cluster_id: None,
            controller: None,
            brokers: (1..=brokers).map(broker).collect(),
            topics: [("t".to_owned(), topic)].into(),
        }
    }
}
