//! The state of the replicas, as it is saved.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BrokerId, TopicPartition};

/// A partition that lacks a leader, or has a replica that is offline or out of sync.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AffectedPartition {
    #[serde(flatten)]
    pub id: TopicPartition,
    pub leader: Option<BrokerId>,
    pub replicas: Vec<BrokerId>,
    pub out_of_sync: Vec<BrokerId>,
    /// Live brokers whose replica is on a failed disk.
    pub offline: Vec<BrokerId>,
    /// The topic's `min.insync.replicas`, if we may see it.
    pub min_in_sync: Option<u32>,
    /// `null` if we may not list reassignments.
    pub is_reassigning: Option<bool>,
}

impl AffectedPartition {
    pub fn in_sync(&self) -> usize {
        self.replicas.len().saturating_sub(self.out_of_sync.len())
    }

    pub fn is_under_min_isr(&self) -> bool {
        self.leader.is_some() && self.min_in_sync.is_some_and(|min| self.in_sync() < min as usize)
    }

    /// Whether `broker` is out of sync for no reason that the cluster gives.
    pub fn lags_on(&self, broker: BrokerId) -> bool {
        self.leader.is_some()
            && self.is_reassigning != Some(true)
            && self.out_of_sync.contains(&broker)
            && !self.offline.contains(&broker)
    }
}

/// The way from a leader to one of its followers.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct ReplicationLink {
    pub leader: BrokerId,
    pub follower: BrokerId,
}

impl ReplicationLink {
    pub fn ends(self) -> [BrokerId; 2] {
        [self.leader, self.follower]
    }
}

/// How to take the leadership away from the brokers that a verdict names. fetchscope never does it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct LeaderMove {
    pub brokers: Vec<BrokerId>,
    /// In the form that `kafka-reassign-partitions` takes: the same replicas, with one that is in
    /// sync first.
    pub partitions: Vec<ReplicaOrder>,
    /// Those that have no other replica in sync, have one on a broker that is down, or are or may be
    /// being reassigned.
    pub staying: Vec<TopicPartition>,
    pub commands: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaOrder {
    #[serde(flatten)]
    pub id: TopicPartition,
    pub replicas: Vec<BrokerId>,
}
