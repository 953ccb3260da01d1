//! The brokers and the partitions on them, as plain data.

use std::collections::BTreeMap;

use kafka_protocol::messages::MetadataResponse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::types::{Address, BrokerId, TopicPartition};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Broker {
    pub id: BrokerId,
    #[serde(flatten)]
    pub address: Address,
    pub rack: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Partition {
    pub leader: Option<BrokerId>,
    /// -1 from brokers that do not tell.
    pub leader_epoch: i32,
    pub replicas: Vec<BrokerId>,
}

#[derive(Debug, Clone, Default)]
pub struct Topic {
    /// The broker's error code for this topic; 0 when it is described.
    pub error: i16,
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
    pub fn partition(&self, id: &TopicPartition) -> Option<&Partition> {
        self.topics.get(&id.topic)?.partitions.get(&id.partition)
    }

    pub fn leader(&self, id: &TopicPartition) -> Option<BrokerId> {
        self.partition(id)?.leader
    }

    pub fn leader_epoch(&self, id: &TopicPartition) -> i32 {
        self.partition(id).map_or(-1, |partition| partition.leader_epoch)
    }

    /// Takes in a newer answer. Brokers that have left stay known, since results name them.
    pub fn update(&mut self, answer: MetadataResponse) {
        self.cluster_id = answer.cluster_id.map(|id| id.to_string());
        let live: Vec<i32> = answer.brokers.iter().map(|broker| broker.node_id.0).collect();
        self.controller =
            live.contains(&answer.controller_id.0).then_some(BrokerId(answer.controller_id.0));
        for broker in answer.brokers {
            let id = BrokerId(broker.node_id.0);
            let address = Address { host: broker.host.to_string(), port: broker.port as u16 };
            let rack = broker.rack.map(|rack| rack.to_string()).filter(|rack| !rack.is_empty());
            self.brokers.insert(id, Broker { id, address, rack });
        }
        for topic in answer.topics {
            let ids = |nodes: &[kafka_protocol::messages::BrokerId]| {
                nodes.iter().map(|node| BrokerId(node.0)).collect()
            };
            let partitions = topic.partitions.iter().map(|p| {
                let leader = live.contains(&p.leader_id.0).then_some(BrokerId(p.leader_id.0));
                let replicas = ids(&p.replica_nodes);
                (p.partition_index, Partition { leader, leader_epoch: p.leader_epoch, replicas })
            });
            let described = Topic {
                error: topic.error_code,
                internal: topic.is_internal,
                partitions: partitions.collect(),
            };
            self.topics.insert(topic.name.map(|n| n.to_string()).unwrap_or_default(), described);
        }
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
            (p, Partition { leader: Some(replicas[0]), leader_epoch: 0, replicas })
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
