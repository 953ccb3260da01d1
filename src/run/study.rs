//! The saved results of `run`, `compare` and `seed`. Times are in milliseconds unless named otherwise.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Latency, Run, Warning};
use crate::cluster::Broker;
use crate::types::BrokerId;

/// The result of a scenario.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Study {
    pub format_version: u32,
    pub tool_version: String,
    pub command: String,
    pub scenario: String,
    pub description: Option<String>,
    /// Whether every step ran to its end.
    pub complete: bool,
    /// Whether every expectation was met; `null` if that is not known.
    pub passed: Option<bool>,
    pub summary: String,
    /// One for each point of a sweep and each repeat.
    pub steps: Vec<Step>,
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// With its point in a sweep.
    pub name: String,
    /// From 1.
    pub repeat: u32,
    /// `null` for a capacity step.
    pub run: Option<Run>,
    pub capacity: Vec<Capacity>,
    pub expectations: Vec<Check>,
}

impl Step {
    pub fn title(&self) -> String {
        if self.repeat > 1 { format!("{} #{}", self.name, self.repeat) } else { self.name.clone() }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub expected: String,
    /// On the broker that came off worst.
    pub measured: String,
    /// `null` if a broker lacks the figure.
    pub met: Option<bool>,
}

/// One broker's highest rate within a latency budget.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Capacity {
    pub broker: BrokerId,
    /// For the p99 of a fetch.
    pub budget_ms: f64,
    /// `null` if no rate kept the budget.
    pub mib_per_s: Option<f64>,
    pub p99_ms: Option<f64>,
    /// With fetches back to back, whatever their latency.
    pub unpaced_mib_per_s: Option<f64>,
    pub limit: Limit,
    pub why: String,
    pub probes: Vec<Probe>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Broker,
    Path,
    Client,
    Quota,
    /// The scenario's own `max_rate`.
    MaxRate,
    Unknown,
}

/// One try of a capacity search.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    /// `null` for the unpaced try.
    pub target_mib_per_s: Option<f64>,
    pub mib_per_s: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub first_byte_p50_ms: Option<f64>,
    pub transfer_p50_ms: Option<f64>,
    pub throttled: bool,
    /// Whether this tool's CPU or this host's link was exhausted.
    pub client_busy: bool,
}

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
    pub verdict: Outlook,
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Outlook {
    pub status: Trend,
    pub summary: String,
}

/// In the order in which one outweighs another.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Trend {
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
    pub status: Trend,
    /// What decided the status, unless it is `same` for want of a difference.
    pub why: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Side {
    pub fetch_ms: Latency,
    pub mib_per_s: Option<f64>,
}

/// The result of `seed`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Seeded {
    pub format_version: u32,
    pub tool_version: String,
    pub command: String,
    pub topic: String,
    /// Whether the topic is new.
    pub created: bool,
    pub seed: u64,
    /// By how much the logs grew; `null` if that could not be looked up.
    pub records: Option<u64>,
    /// Of the records that were handed to the producer.
    pub payload_bytes: u64,
    pub elapsed_s: f64,
    pub brokers: Vec<SeededBroker>,
    pub summary: String,
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SeededBroker {
    #[serde(flatten)]
    pub broker: Broker,
    /// Those that it leads.
    pub partitions: u64,
    pub records: u64,
    /// Produce requests, from written to answered.
    pub produce_ms: Latency,
}
