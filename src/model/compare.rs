//! The saved result of `compare`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BrokerId, Cause, Latency, MibPerSec, NetworkPath, ReplicationLink, Warning};

/// The result of `compare`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub format_version: u32,
    pub tool_version: String,
    pub command: String,
    pub before: String,
    pub after: String,
    /// For the first result and the second: who measured what.
    #[serde(default)]
    pub setups: Option<[String; 2]>,
    /// What became of each fault that either result shows.
    #[serde(default)]
    pub faults: Vec<FaultFate>,
    pub brokers: Vec<Change>,
    pub partitions: Vec<Change>,
    pub verdict: CompareVerdict,
    pub warnings: Vec<Warning>,
}

/// A fault of a broker, or else of a partition, a path or a replication link.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FaultFate {
    /// For a fault that moved, the broker that had it first.
    pub broker: Option<BrokerId>,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub path: Option<NetworkPath>,
    pub link: Option<ReplicationLink>,
    pub cause: Cause,
    pub fate: Fate,
    /// The broker that has it now, if it moved to one.
    pub moved_to: Option<BrokerId>,
    pub message: String,
}

/// In the order in which a report tells them.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Remains,
    /// It is gone from where it was, and one like it has appeared elsewhere.
    Moved,
    New,
    /// One of the results could neither prove it nor rule it out.
    Unknown,
    Fixed,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct CompareVerdict {
    pub status: ChangeStatus,
    pub summary: String,
    /// Whether the second result has doubts of its own.
    #[serde(default)]
    pub has_doubts_after: bool,
}

/// In the order in which one outweighs another.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum ChangeStatus {
    #[default]
    Unknown,
    Same,
    Better,
    Worse,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// The scenario's step, if scenarios were compared.
    pub step: Option<String>,
    pub broker: Option<BrokerId>,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub before: Side,
    pub after: Side,
    /// The median fetch time after, over that before.
    pub ratio: Option<f64>,
    /// Where that ratio lies with 95% confidence; `null` for a partition or a very short run.
    pub interval: Option<[f64; 2]>,
    pub status: ChangeStatus,
    /// Whether its median moved only with the load on the measuring host. `status` is then `unknown`.
    #[serde(default)]
    pub shared_load: bool,
    /// What decided the status, unless it is `same`.
    pub why: Option<String>,
}

impl Change {
    /// How far the median moved, whichever way.
    pub fn size(&self) -> f64 {
        self.ratio.map_or(0.0, |ratio| ratio.ln().abs())
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Side {
    /// From written to fully read, without any wait in the queue of a set rate.
    #[serde(rename = "fetch_ms")]
    pub service_ms: Latency,
    /// At a set rate: from when each fetch was due.
    pub with_queue_ms: Option<Latency>,
    pub mib_per_s: Option<MibPerSec>,
}
