//! What the cluster says of its replicas and disks before an experiment.

use std::collections::{BTreeMap, BTreeSet};

use crate::kafka::cluster::Cluster;
use crate::model::error::Result;
use crate::model::{BrokerId, LogDir, Partition, TopicPartition, Topology};

/// The most logs on one broker that are surveyed for writes.
const MAX_SURVEYED: usize = 1000;

#[derive(Debug, Clone, Default)]
pub struct State {
    /// The partitions whose log ends are surveyed, each with only those replicas that are examined.
    pub surveyed: BTreeMap<TopicPartition, Partition>,
    pub log_dirs: Vec<LogDir>,
    pub is_redpanda: bool,
    /// For each replica, its place in `log_dirs`.
    places: BTreeMap<BrokerId, BTreeMap<TopicPartition, usize>>,
}

impl State {
    /// Earlier `ids` are surveyed first. The `silent` brokers have just failed a request, and get no other.
    pub fn look_up(
        cluster: &mut Cluster,
        ids: &[&TopicPartition],
        brokers: &BTreeSet<BrokerId>,
        silent: &BTreeSet<BrokerId>,
    ) -> Result<Self> {
        let mut held: BTreeMap<_, _> =
            brokers.difference(silent).map(|&id| (id, Vec::new())).collect();
        for id in BTreeSet::from_iter(ids.iter().copied()) {
            for replica in cluster.topology().partition(id).iter().flat_map(|p| &p.replicas) {
                held.entry(*replica).and_modify(|ids| ids.push(id));
            }
        }
        let log_dirs = cluster.log_dirs(held)?;
        Ok(Self::new(cluster.topology(), ids, brokers, log_dirs))
    }

    pub fn new(
        topology: &Topology,
        ids: &[&TopicPartition],
        brokers: &BTreeSet<BrokerId>,
        log_dirs: Vec<LogDir>,
    ) -> Self {
        let mut partitions: Vec<_> =
            ids.iter().filter_map(|&id| Some((id, topology.partition(id)?.clone()))).collect();
        partitions.sort_by_key(|(_, partition)| partition.out_of_sync.is_empty());
        let mut state = Self { log_dirs, is_redpanda: topology.is_redpanda(), ..Self::default() };
        let mut counts = BTreeMap::<_, usize>::new();
        for (id, mut partition) in partitions {
            partition.replicas.retain(|id| brokers.contains(id) && !partition.offline.contains(id));
            let has_room = partition.replicas.iter().all(|id| counts.get(id) < Some(&MAX_SURVEYED));
            if has_room && partition.leader.is_some() && !state.surveyed.contains_key(id) {
                for &replica in &partition.replicas {
                    *counts.entry(replica).or_default() += 1;
                }
                state.surveyed.insert(id.clone(), partition);
            }
        }
        for (place, dir) in state.log_dirs.iter().enumerate() {
            state
                .places
                .entry(dir.broker)
                .or_default()
                .extend(dir.partitions.iter().map(|id| (id.clone(), place)));
        }
        state
    }

    /// The directory of a broker's replica, if it has told.
    pub fn log_dir(&self, broker: BrokerId, id: &TopicPartition) -> Option<&str> {
        Some(&self.log_dirs[*self.places.get(&broker)?.get(id)?].path)
    }
}
