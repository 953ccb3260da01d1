//! Turns a Metadata response into a [`Topology`].

use kafka_protocol::messages::MetadataResponse;

use crate::model::{Address, Broker, BrokerId, Partition, Topic, Topology};

/// Applies a newer response. Brokers that have left are kept, since results name them.
pub fn update(topology: &mut Topology, response: MetadataResponse) {
    topology.cluster_id = response.cluster_id.map(|id| id.to_string());
    let live: Vec<i32> = response.brokers.iter().map(|broker| broker.node_id.0).collect();
    topology.controller =
        live.contains(&response.controller_id.0).then_some(BrokerId(response.controller_id.0));
    for broker in response.brokers {
        let id = BrokerId(broker.node_id.0);
        let address = Address { host: broker.host.to_string(), port: broker.port as u16 };
        let rack = broker.rack.map(|rack| rack.to_string()).filter(|rack| !rack.is_empty());
        topology.brokers.insert(id, Broker { id, address, rack });
    }
    for topic in response.topics {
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
        topology.topics.insert(topic.name.map(|n| n.to_string()).unwrap_or_default(), described);
    }
}
