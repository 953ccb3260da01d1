//! What a result concludes, as it is saved.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::BrokerId;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub status: Status,
    /// The conclusion in one sentence.
    pub summary: String,
    pub findings: Vec<Finding>,
    /// The command to run next, if one would tell more.
    pub next: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Healthy,
    Suspect,
    #[default]
    Inconclusive,
}

/// Without a partition it blames the broker; with one it blames only that partition.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub broker: Option<BrokerId>,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    /// In place of a broker, when several clients show that the fault is on one side or path.
    pub path: Option<NetworkPath>,
    pub cause: Cause,
    pub message: String,
    /// How many times slower than its peers, where that is the evidence.
    pub ratio: Option<f64>,
    pub evidence: Vec<String>,
    /// What to look at.
    pub check: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NetworkPath {
    pub client: String,
    /// `null` for that client's paths to all brokers.
    pub broker: Option<BrokerId>,
}

impl Finding {
    pub fn broker(broker: BrokerId, cause: Cause, message: String) -> Self {
        Self {
            broker: Some(broker),
            topic: None,
            partition: None,
            path: None,
            cause,
            message,
            ratio: None,
            evidence: Vec::new(),
            check: None,
        }
    }

    /// The broker that this finding blames, as against one that serves a slow partition or
    /// enforces a quota.
    pub fn accused(&self) -> Option<BrokerId> {
        self.broker.filter(|_| self.partition.is_none() && self.cause != Cause::Throttled)
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Latency,
    Bandwidth,
    Loss,
    Pauses,
    Storage,
    Throttled,
    Unreachable,
    Partition,
    Unknown,
}
