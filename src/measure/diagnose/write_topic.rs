//! Makes sure that `--write-topic` can harm no application, and chooses the partitions to write to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::state::State;
use crate::kafka::cluster::Cluster;
use crate::kafka::config::Settings;
use crate::measure::ownership::{self, ReaderWatch};
use crate::model::error::{Result, failed, usage};
use crate::model::{BrokerId, Isolation, TopicPartition};

/// By this key a later run knows our records.
pub const KEY: &[u8] = b"fetchscope";
/// On each leader, however long the run.
pub const MAX_RECORDS: u32 = 100;
const MAX_PARTITIONS_PER_LEADER: usize = 4;

/// The topic that the user has given us to write to.
#[derive(Debug, Clone)]
pub struct WriteTopic {
    name: String,
    /// The topic's id, and where its logs ended when they were last read through.
    checked: (Option<u128>, BTreeMap<TopicPartition, i64>),
    /// Those of the cluster in which it was checked.
    settings: Option<Settings>,
}

/// What an experiment writes to.
#[derive(Debug, Clone)]
pub struct Writes {
    pub topic: String,
    pub by_leader: BTreeMap<BrokerId, Vec<TopicPartition>>,
    /// Asked before each record.
    pub readers: Arc<ReaderWatch>,
}

impl WriteTopic {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), checked: Default::default(), settings: None }
    }

    /// Its partitions, once it is certain that it exists, holds only our records, and is read by no group.
    pub fn check(&mut self, cluster: &mut Cluster) -> Result<Vec<TopicPartition>> {
        let name = &self.name;
        if name.starts_with("__") {
            return Err(usage!(
                "names that start with __ are for Kafka's own topics; give --write-topic another"
            ));
        } else if !cluster.has_topic(name)? {
            return Err(usage!(
                "topic '{name}' does not exist, and --write-topic never creates one; create it with a partition led by each broker"
            ));
        }
        let cannot_check = |why: String| {
            failed!(
                "--write-topic takes only a topic without records of others, and those of '{name}' cannot be checked: {why}"
            )
        };
        let topic = &cluster.topology().topics[name];
        let ids: Vec<_> =
            topic.partitions.keys().map(|&number| TopicPartition::new(name, number)).collect();
        if topic.id != self.checked.0 {
            self.checked = (topic.id, BTreeMap::new());
        }
        let mut ranges = Vec::new();
        for (id, bounds) in cluster.bounds(&ids, Isolation::ReadUncommitted)? {
            let bounds = bounds.map_err(|why| cannot_check(format!("for {id}, {why}")))?;
            let checked = self
                .checked
                .1
                .get(&id)
                .copied()
                .filter(|at| (bounds.start..=bounds.end).contains(at));
            ranges.push((id, checked.unwrap_or(bounds.start)..bounds.end));
        }
        let is_emptied = ranges.iter().all(|(_, offsets)| offsets.is_empty())
            && ranges.iter().any(|(_, offsets)| offsets.end > 0);
        if is_emptied && self.checked.1.is_empty() {
            return Err(usage!(
                "the records of topic '{name}' have expired, so it may be an application's; give --write-topic a newly created topic"
            ));
        }
        if !cluster.all_records(ranges.clone(), |_, key, _| key == KEY)?.map_err(cannot_check)? {
            return Err(usage!(
                "topic '{name}' holds records that --write-topic did not write, and a stray record can stop the application that reads them; give it an empty topic of its own"
            ));
        }
        ownership::require_unread_topic(cluster, name)?;
        self.settings = Some(cluster.settings().clone());
        self.checked.1 = ranges.into_iter().map(|(id, offsets)| (id, offsets.end)).collect();
        Ok(ids)
    }

    /// On each leader, a few partitions that differ in their followers or directories.
    pub(super) fn choose(&self, state: &State) -> Result<Writes> {
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        let mut covered = BTreeSet::new();
        for (id, partition) in state.surveyed.iter().filter(|(id, _)| id.topic == self.name) {
            let Some(leader) = partition.leader.filter(|id| partition.replicas.contains(id)) else {
                continue;
            };
            let chosen = by_leader.entry(leader).or_default();
            let known = covered.len();
            covered.extend(
                partition
                    .replicas
                    .iter()
                    .map(|&replica| (leader, replica, state.log_dir(replica, id))),
            );
            if covered.len() > known && chosen.len() < MAX_PARTITIONS_PER_LEADER {
                chosen.push(id.clone());
            }
        }
        if by_leader.is_empty() {
            return Err(usage!(
                "none of the chosen brokers leads a partition of '{}'; give --write-topic a topic with more partitions",
                self.name
            ));
        }
        let settings = self.settings.as_ref().expect("it is checked before it is written to");
        let readers = Arc::new(ReaderWatch::new(settings, &self.name));
        Ok(Writes { topic: self.name.clone(), by_leader, readers })
    }
}
