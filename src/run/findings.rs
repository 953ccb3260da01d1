//! What a result concludes and warns of, as it is saved.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::types::BrokerId;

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
    pub path: Option<Path>,
    pub cause: Cause,
    pub message: String,
    /// How many times slower than its peers, where that is the evidence.
    pub ratio: Option<f64>,
    pub evidence: Vec<String>,
    /// What to look at.
    pub check: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Path {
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub code: Code,
    /// The cause and the remedy.
    pub message: String,
}

impl Warning {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// Fewer records exist than were asked for.
    ShortRead,
    NoData,
    /// The data ran out before the duration did.
    EndedEarly,
    /// Some partitions could not be read to their end, or a commit failed.
    Incomplete,
    Interrupted,
    LeaderMoved,
    Reconnected,
    Throttled,
    /// This tool's CPU limited the rates.
    ClientCpu,
    /// Something that all lanes share limited the rates.
    SharedLimit,
    /// One fetch covered several partitions, so only brokers have fetch times.
    PerBrokerOnly,
    /// This host had to wait for its cores.
    BusyHost,
    /// `diagnose` could not read from some brokers.
    Uncovered,
    /// `diagnose` could not read the same bytes from several brokers.
    WeakerEvidence,
    /// Batches were too large for `diagnose` to keep under its cap.
    OverCap,
    /// A broker did not deliver the rate that was asked for.
    BehindRate,
    /// The run began after `--start-at`.
    LateStart,
    NotComparable,
    MissingShards,
    /// Merged runs were not made at the same time.
    NoOverlap,
    /// `seed` did not fill the partitions equally.
    Uneven,
    LagUnknown,
    /// Records were deleted before a group had read them.
    Expired,
    CommitBeyondEnd,
}

/// The name under which a unit variant is saved, which is also how reports spell it.
pub fn name(variant: impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        _ => unreachable!("only unit variants are named"),
    }
}
