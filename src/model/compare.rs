//! The saved result of `compare`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BrokerId, Latency, Warning};

/// The result of `compare`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub format_version: u32,
    pub tool_version: String,
    pub command: String,
    pub before: String,
    pub after: String,
    pub brokers: Vec<Change>,
    pub partitions: Vec<Change>,
    pub verdict: CompareVerdict,
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct CompareVerdict {
    pub status: ChangeStatus,
    pub summary: String,
}

/// In the order in which one outweighs another.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum ChangeStatus {
    Unknown,
    Same,
    Better,
    Worse,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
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
    /// Where that ratio lies with 95% confidence.
    pub interval: Option<[f64; 2]>,
    pub status: ChangeStatus,
    /// What decided the status, unless it is `same` for want of a difference.
    pub why: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Side {
    pub fetch_ms: Latency,
    pub mib_per_s: Option<f64>,
}
