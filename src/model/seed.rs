//! The saved result of `seed`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Broker, Latency, Seconds, Verdict, Warning, WritePath};

/// The result of `seed`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SeedResult {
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
    pub elapsed_s: Seconds,
    pub brokers: Vec<SeededBroker>,
    #[serde(default)]
    pub write_path: Option<WritePath>,
    /// On disks and replication under these writes.
    #[serde(default)]
    pub verdict: Option<Verdict>,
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
    /// Produce requests, from written to acknowledged.
    pub produce_ms: Latency,
}
