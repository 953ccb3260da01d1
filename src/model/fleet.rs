//! The saved result of `fleet`: what applications reported about themselves (KIP-714).

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Broker, BrokerId, Millis, Verdict, Warning};

/// The software name of Kafka's own Java clients.
pub const JAVA_CLIENT: &str = "apache-kafka-java";

/// The result of `fleet`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Fleet {
    pub format_version: u32,
    pub tool_version: String,
    pub command: String,
    pub source: TelemetrySource,
    /// The time that the telemetry covers.
    #[schemars(with = "String")]
    pub from: Timestamp,
    #[schemars(with = "String")]
    pub to: Timestamp,
    pub intake: Intake,
    pub clients: Vec<FleetClient>,
    /// The clients by software and version.
    pub inventory: Vec<SoftwareVersion>,
    pub share_groups: Vec<ShareGroupRates>,
    /// `null` unless a cluster was named and responded.
    pub cluster: Option<TelemetrySetup>,
    /// `null` without `--min-version`.
    pub version_gate: Option<VersionGate>,
    /// From the producers' latencies.
    pub verdict: Verdict,
    pub summary: String,
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct TelemetrySource {
    pub kind: SourceKind,
    /// The host and port of Prometheus, or where this tool listened.
    pub address: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    #[default]
    Prometheus,
    Otlp,
}

/// What arrived, and what of it could not be used.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Intake {
    /// OTLP requests that were taken.
    pub pushes: u64,
    /// The others, by the reason that they were given.
    pub refused: BTreeMap<String, u64>,
    /// Those of them that may have held metrics, and are not sent again.
    pub lost_pushes: u64,
    /// Whether a producer's or consumer's metrics came without a label that names the client.
    pub has_unnamed_clients: bool,
    /// Whether there were more clients or series than the limits allow.
    pub is_over_limit: bool,
    /// What Prometheus warned of, such as a store that did not respond.
    pub source_warnings: BTreeSet<String>,
    /// The first few values of a label that names the cluster.
    pub clusters: BTreeSet<String>,
    /// Those that a series names, and to which no producer has a latency for a long part of the time.
    #[serde(default)]
    pub uncovered_brokers: BTreeSet<BrokerId>,
}

/// Telemetry that is missing, and without which nothing is called healthy.
#[derive(Debug, Clone, PartialEq)]
pub enum TelemetryGap {
    /// Some was refused, left out or not delivered.
    Lost,
    /// No producer has a latency to these, or none for a long part of the time.
    Uncovered(BTreeSet<BrokerId>),
    /// All latencies to these end early, or only repeat an old value.
    Stale(BTreeSet<BrokerId>),
}

impl Intake {
    /// Whether telemetry that exists is known to be missing.
    pub fn is_incomplete(&self) -> bool {
        self.is_over_limit || !self.source_warnings.is_empty() || self.lost_pushes > self.pushes
    }
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum ClientRole {
    Producer,
    Consumer,
    ShareConsumer,
    /// Such as an admin client.
    #[default]
    Other,
}

/// One client instance. Where the plugin gives no instance id, all that share the other names.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FleetClient {
    /// The client id: quoted unless it is one plain word, and with more where several have the same. A finding's `path` uses it.
    pub name: String,
    pub client_id: String,
    pub instance_id: Option<String>,
    pub software: Option<String>,
    pub version: Option<String>,
    pub role: ClientRole,
    pub groups: BTreeSet<String>,
    /// A producer's average time of a produce request, over all brokers.
    pub latency_ms: Option<Millis>,
    /// A producer's latency to each broker. A consumer's holds its long polls, and is left out.
    pub brokers: Vec<BrokerLatency>,
    /// Whether a quota held the producer back, which keeps it out of the verdict.
    pub is_throttled: bool,
    /// A consumer's lag on its worst partition, in records, as last reported.
    pub max_lag: Option<u64>,
    /// Sent by a producer, or read by a share consumer, at the end of the time.
    pub records_per_s: Option<f64>,
    /// Whether its rates stopped before the end of the time.
    pub has_ended: bool,
    /// What a producer sent to each topic. Dots in the names are underscores.
    pub topic_records_per_s: BTreeMap<String, f64>,
}

/// A client reports an average with each push. These figures are taken over those averages.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BrokerLatency {
    pub broker: BrokerId,
    /// Their median.
    pub avg_ms: Millis,
    /// Their lower and upper quartiles.
    pub low_ms: Millis,
    pub high_ms: Millis,
    /// The median of their last quarter.
    pub recent_ms: Millis,
    /// The slowest single request.
    pub max_ms: Option<Millis>,
    /// The pushes or scrapes that had an average.
    pub samples: u64,
    /// Whether they stopped, while those of the client's other brokers went on.
    pub has_ended: bool,
    /// Whether they stopped before the end of the time, or only repeat an old value by then.
    #[serde(default)]
    pub is_stale: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SoftwareVersion {
    pub software: Option<String>,
    pub version: Option<String>,
    pub clients: u64,
    pub client_ids: BTreeSet<String>,
    pub groups: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ShareGroupRates {
    /// `null` for share consumers that name no group.
    pub group: Option<String>,
    /// Those that had not stopped by the end of the time.
    pub members: u64,
    pub consumed_per_s: Option<f64>,
    /// By the producers that report a rate: to `topics`, or if those are unknown, to all.
    pub produced_per_s: Option<f64>,
    /// Telemetry does not tell them; the cluster does.
    pub topics: Option<BTreeSet<String>>,
}

/// How a cluster is set up for client telemetry.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct TelemetrySetup {
    pub brokers: Vec<TelemetryBroker>,
    /// `null` if the cluster does not tell.
    pub subscriptions: Option<Vec<Subscription>>,
    /// The flags that reach the cluster, without any secret.
    pub connection_flags: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TelemetryBroker {
    #[serde(flatten)]
    pub broker: Broker,
    /// Whether it has a plugin for it; `null` if it did not respond.
    pub takes_telemetry: Option<bool>,
}

/// Which metrics the brokers ask of which clients.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Subscription {
    pub name: String,
    /// Prefixes of names, separated by commas, or `*`.
    pub metrics: String,
    pub interval_ms: Option<u32>,
    /// Empty for all clients.
    #[serde(rename = "match")]
    pub matching: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VersionGate {
    pub status: VersionStatus,
    /// The oldest version that passes, by software.
    pub minimums: BTreeMap<String, String>,
    pub passed: u64,
    /// The names of clients.
    pub too_old: Vec<String>,
    /// The names of clients without a software name or a version that can be read.
    pub unknown: Vec<String>,
    /// Software for which no minimum was given.
    pub unchecked: BTreeSet<String>,
    /// Software with a minimum that no client reports.
    pub unmatched: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum VersionStatus {
    Passed,
    Failed,
    #[default]
    Unknown,
}

impl Fleet {
    pub fn with_role(&self, role: ClientRole) -> impl Iterator<Item = &FleetClient> {
        self.clients.iter().filter(move |client| client.role == role)
    }

    pub fn broker(&self, id: BrokerId) -> Option<&Broker> {
        let brokers = self.cluster.iter().flat_map(|cluster| &cluster.brokers);
        brokers.map(|row| &row.broker).find(|broker| broker.id == id)
    }
}

impl FleetClient {
    pub fn latency_to(&self, broker: BrokerId) -> Option<&BrokerLatency> {
        self.brokers.iter().find(|latency| latency.broker == broker)
    }
}

/// A topic's name as Java's metrics spell it.
pub fn topic_label(topic: &str) -> String {
    topic.replace('.', "_")
}
