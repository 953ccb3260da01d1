//! The test of a new broker, as it is saved.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    BrokerId, Flush, LoadCapacity, LoadTrial, MibPerSec, Millis, NetworkRates, ReplicationLink,
};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Acceptance {
    pub fitness: Fitness,
    pub parts: Vec<PartResult>,
    /// The highest rate that any broker was to carry.
    pub max_mib_per_s: MibPerSec,
    pub own: BrokerFigures,
    pub peers: Vec<BrokerFigures>,
    /// Its links to and from each peer. They end at the first slow one, which the peer's link to
    /// another peer follows.
    pub links: Vec<LinkTrial>,
    /// The known good machine of `--against`.
    pub reference: Option<BrokerFigures>,
    /// Its log directories that got no partition of the test.
    pub unused_log_dirs: Vec<String>,
}

/// From the best to the worst.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Fitness {
    Fit,
    Untested,
    NotFit,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
pub enum BrokerPart {
    Network,
    Disk,
    Replication,
    /// The JVM and its CPU.
    Process,
    Capacity,
    Settings,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PartResult {
    pub part: BrokerPart,
    pub fitness: Fitness,
    pub detail: String,
}

/// Writes to partitions that have one follower.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LinkTrial {
    #[serde(flatten)]
    pub link: ReplicationLink,
    pub trial: LoadTrial,
}

/// What one broker did on partitions without followers.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct BrokerFigures {
    /// A small write, less a ping; both are medians.
    pub append_ms: Option<Millis>,
    pub rtt_ms: Option<Millis>,
    pub network: NetworkRates,
    pub capacity: LoadCapacity,
    /// Those that bear on speed; none without DescribeConfigs on the cluster.
    pub settings: BTreeMap<String, String>,
}

impl BrokerFigures {
    pub fn broker(&self) -> BrokerId {
        self.capacity.broker
    }
}

/// Why a part of a broker is fit, or is not.
#[derive(Debug, Clone, PartialEq)]
pub enum Ground {
    /// What the diagnosis found, doubted or could not test, in its words.
    Diagnosis(String),
    SlowAppends {
        own: Millis,
        others: Millis,
    },
    SlowFlush {
        own: Flush,
        others: Millis,
    },
    NoFlush,
    SlowNetwork {
        is_inbound: bool,
        own: MibPerSec,
        others: MibPerSec,
    },
    /// `between_peers` is the rate of the same peer with another one.
    SlowLink {
        link: ReplicationLink,
        own: MibPerSec,
        between_peers: Option<MibPerSec>,
    },
    UntestedLinks,
    /// Its search says why.
    LowCapacity {
        others: MibPerSec,
    },
    /// Neither it nor the others carried enough to tell.
    NoCapacity,
    NoPeer,
    UnusedLogDirs,
    /// Each with its value, and that of all the others. They are no fault by themselves.
    OtherSettings(Vec<[String; 3]>),
    HiddenSettings,
    Clear,
}
