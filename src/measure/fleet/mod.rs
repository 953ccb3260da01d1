//! Gathers client telemetry (KIP-714) from Prometheus or from OTLP pushes. Both fill one [`Store`].

mod coverage;
mod names;
mod otlp;
mod otlp_json;
mod prometheus;
mod receiver;
mod samples;
mod store;

use std::collections::{BTreeMap, BTreeSet};

pub use prometheus::Prometheus;
pub use receiver::Receiver;
pub use store::{MAX_CLIENTS, MAX_SERIES, Store};

use crate::kafka::cluster::Cluster;
use crate::model::{ClientRole, Fleet};

/// The topics that each share group has assigned now, as far as the cluster tells.
pub fn share_topics(cluster: &mut Cluster, fleet: &Fleet) -> BTreeMap<String, BTreeSet<String>> {
    const MAX_GROUPS: usize = 50;
    let members = fleet.with_role(ClientRole::ShareConsumer);
    let names = BTreeSet::from_iter(members.flat_map(|client| &client.groups));
    let mut topics = BTreeMap::new();
    for name in names.into_iter().take(MAX_GROUPS) {
        let Ok(described) = cluster.group(name, true) else { break };
        let assigned = described.iter().flat_map(|group| group.assigned());
        let assigned = BTreeSet::from_iter(assigned.map(|id| id.topic.clone()));
        if !assigned.is_empty() {
            topics.insert(name.clone(), assigned);
        }
    }
    topics
}
