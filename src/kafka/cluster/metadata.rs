//! Keeps a [`Topology`] up to date.

use kafka_protocol::ResponseError;

use crate::model::{Topic, Topology};

/// Applies a newer response. Brokers that have left are kept, since results name them.
pub fn update(topology: &mut Topology, newer: Topology) {
    topology.cluster_id = newer.cluster_id;
    topology.controller = newer.controller;
    topology.brokers.extend(newer.brokers);
    for (name, mut topic) in newer.topics {
        if let Some(known) = topology.topics.get(&name) {
            topic.was_recreated = known.was_recreated || is_another(known, &topic);
            topic.id = topic.id.or(known.id);
        }
        topology.topics.insert(name, topic);
    }
}

/// Without ids, only a topic that was seen to be missing is known to be another.
fn is_another(known: &Topic, newer: &Topic) -> bool {
    match known.id.zip(newer.id) {
        Some((old, new)) => old != new,
        None => known.error == ResponseError::UnknownTopicOrPartition.code() && newer.error == 0,
    }
}
