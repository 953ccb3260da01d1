//! The saved result of a scenario, which the command `run` makes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Acceptance, BrokerId, DiskReads, LoadCapacity, MibPerSec, Millis, Run, Seconds, Shard, Warning,
};

/// The result of a scenario.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ScenarioResult {
    pub format_version: u32,
    pub tool_version: String,
    pub command: String,
    pub scenario: String,
    pub description: Option<String>,
    #[serde(default)]
    pub label: Option<String>,
    #[serde(default)]
    pub shard: Option<Shard>,
    #[serde(default)]
    pub cluster_id: Option<String>,
    /// Who measured what, and when.
    #[serde(default)]
    pub setup: Option<String>,
    /// Whether every step ran to its end.
    pub complete: bool,
    /// Whether every expectation was met; `null` if that is not known.
    pub passed: Option<bool>,
    pub summary: String,
    /// One for each point of a sweep and each repeat.
    pub steps: Vec<Step>,
    #[serde(default)]
    pub sweeps: Vec<Sweep>,
    #[serde(default)]
    pub rereads: Vec<Reread>,
    pub warnings: Vec<Warning>,
}

impl ScenarioResult {
    /// That of a scenario which ran whole, and is nothing but the test of one broker.
    pub fn acceptance(&self) -> Option<&Acceptance> {
        let [step] = &self.steps[..] else { return None };
        step.acceptance.as_ref().filter(|_| self.complete && step.expectations.len() == 1)
    }
}

/// Unpaced steps in a row that differ in one setting.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sweep {
    pub setting: SweptSetting,
    /// By rising value.
    pub points: Vec<SweepPoint>,
    /// The lowest value that comes near the best rate.
    pub knee: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SweptSetting {
    FetchSize,
    Concurrency,
}

/// Of all brokers together. The rate is the median of the repeats.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SweepPoint {
    pub value: u32,
    pub mib_per_s: MibPerSec,
    pub p50_ms: Millis,
    pub p99_ms: Millis,
}

/// Two steps in a row that read the same offsets once each, in the same way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reread {
    pub first: String,
    pub second: String,
    /// The time of the first step's fetches over that of the second's, for the same bytes.
    pub ratio: f64,
    /// The broker on which that is highest, with its own.
    pub worst_broker: BrokerId,
    pub worst_ratio: f64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// With its point in a sweep.
    pub name: String,
    /// From 1.
    pub repeat: u32,
    /// Of a `perf` or a `diagnose` step, or the diagnosis of an `accept` step.
    pub run: Option<Run>,
    pub capacity: Vec<Capacity>,
    #[serde(default)]
    pub load: Vec<LoadCapacity>,
    #[serde(default)]
    pub disk_reads: Vec<DiskReads>,
    #[serde(default)]
    pub acceptance: Option<Acceptance>,
    pub expectations: Vec<Expectation>,
}

impl Step {
    pub fn is_empty(&self) -> bool {
        self.run.is_none()
            && self.capacity.is_empty()
            && self.load.is_empty()
            && self.disk_reads.is_empty()
            && self.acceptance.is_none()
    }

    pub fn title(&self) -> String {
        if self.repeat > 1 { format!("{} #{}", self.name, self.repeat) } else { self.name.clone() }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Expectation {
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
    pub budget_ms: Millis,
    /// `null` if no rate kept the budget.
    pub mib_per_s: Option<MibPerSec>,
    pub p99_ms: Option<Millis>,
    /// With fetches back to back, whatever their latency.
    pub unpaced_mib_per_s: Option<MibPerSec>,
    pub limit: Limit,
    pub why: String,
    /// Its peers' rate under full load, if its own is far below that.
    #[serde(default)]
    pub peers_mib_per_s: Option<MibPerSec>,
    #[serde(rename = "probes")]
    pub trials: Vec<CapacityTrial>,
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

impl Limit {
    /// Whether the broker may deliver more than the test let it.
    pub fn is_of_test(self) -> bool {
        matches!(self, Self::Client | Self::Quota | Self::MaxRate)
    }
}

/// What was seen that points to a [`Limit`]. The times are medians under full load.
#[derive(Debug, Clone, Copy)]
pub enum LimitReason {
    MaxRate,
    NothingRead,
    Quota,
    ClientExhausted,
    /// The p99 left the budget far below the unpaced rate.
    SlowTail {
        unpaced: MibPerSec,
    },
    SlowTransfer {
        first_byte: Millis,
        transfer: Millis,
    },
    /// From a light load to a full one.
    FirstByteGrew {
        light: Millis,
        full: Millis,
    },
    SingleFetchOverBudget {
        first_byte: Millis,
        transfer: Millis,
    },
    RoundTrips {
        first_byte: Millis,
        transfer: Millis,
    },
    /// The same lanes get far more from its peers, whose responses start sooner.
    LateResponses {
        first_byte: Millis,
        peers: Millis,
    },
}

impl LimitReason {
    pub fn limit(self) -> Limit {
        match self {
            Self::MaxRate => Limit::MaxRate,
            Self::NothingRead | Self::SlowTail { .. } | Self::LateResponses { .. } => {
                Limit::Unknown
            }
            Self::Quota => Limit::Quota,
            Self::ClientExhausted | Self::RoundTrips { .. } => Limit::Client,
            Self::SlowTransfer { .. } | Self::SingleFetchOverBudget { .. } => Limit::Path,
            Self::FirstByteGrew { .. } => Limit::Broker,
        }
    }
}

/// One trial of a capacity search.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct CapacityTrial {
    /// `null` for the unpaced trial.
    pub target_mib_per_s: Option<MibPerSec>,
    pub mib_per_s: Option<MibPerSec>,
    pub p50_ms: Option<Millis>,
    pub p99_ms: Option<Millis>,
    pub first_byte_p50_ms: Option<Millis>,
    pub transfer_p50_ms: Option<Millis>,
    /// The median size of a response.
    #[serde(default)]
    pub response_bytes: Option<u64>,
    pub throttled: bool,
    /// Whether this tool's CPU or this host's link was exhausted.
    pub client_busy: bool,
}

/// What a scenario would do.
#[derive(Serialize)]
pub struct Forecast {
    pub scenario: String,
    pub steps: Vec<StepForecast>,
}

#[derive(Serialize)]
pub struct StepForecast {
    pub name: String,
    pub repeats: u32,
    /// Of one repeat; `null` if the data decides.
    pub seconds: Option<Seconds>,
    /// Of one repeat; `null` if the brokers' speed decides.
    pub bytes: Option<u64>,
    /// The most that one repeat writes to any broker's disks.
    pub written_bytes: Option<u64>,
}
