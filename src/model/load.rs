//! What a step of writes and reads measured, as it is saved.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BrokerId, Latency, MibPerSec, Millis, Seconds};

/// The producers and readers of one broker.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workload {
    /// Each has a partition and a connection of its own.
    pub producers: u32,
    /// Each reads every record, on one connection for each partition.
    pub readers: u32,
    pub replicas: u32,
    /// Key and value.
    pub record_bytes: u32,
    pub batch_bytes: u32,
    pub linger_ms: Millis,
    pub compressibility: f64,
    pub compression: Codec,
    pub acks: Acks,
}

impl Workload {
    /// Room for our key, a sequence number and a time.
    pub const MIN_RECORD_BYTES: u32 = 32;

    pub fn records_per_batch(&self) -> u64 {
        u64::from(self.batch_bytes / self.record_bytes).max(1)
    }
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            producers: 4,
            readers: 2,
            replicas: 3,
            record_bytes: 1000,
            batch_bytes: 256 << 10,
            // As in Java's producer from Kafka 4.0 on.
            linger_ms: Millis(5.0),
            compressibility: 0.0,
            compression: Codec::None,
            acks: Acks::All,
        }
    }
}

/// Each has its number in a batch's attributes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Acks {
    Leader = 1,
    All = -1,
}

/// One broker's highest write rate within a latency budget. Rates are of records before compression.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LoadCapacity {
    pub broker: BrokerId,
    pub workload: Workload,
    /// What a further reader replayed meanwhile.
    pub replay: Option<ReplaySource>,
    /// For the end-to-end p99; without readers, for that of producing.
    pub budget_ms: Millis,
    /// The place in `trials` of the highest rate that kept the budget.
    pub best_trial: Option<usize>,
    /// `null` if no rate kept the budget.
    pub mib_per_s: Option<MibPerSec>,
    pub limit: LoadLimit,
    /// The place of the trial in which that was seen.
    pub limit_trial: Option<usize>,
    /// Measured only if some rate was too high.
    pub network: Option<NetworkRates>,
    /// Measured before the load. No higher rate counts, and a search goes no higher.
    pub flush: Option<Flush>,
    pub drop: Option<RateDrop>,
    pub sizing: Option<Sizing>,
    pub trials: Vec<LoadTrial>,
}

impl LoadCapacity {
    pub fn new(broker: BrokerId, workload: Workload, budget_ms: Millis) -> Self {
        Self {
            broker,
            workload,
            replay: None,
            budget_ms,
            best_trial: None,
            mib_per_s: None,
            limit: LoadLimit::Unfinished,
            limit_trial: None,
            network: None,
            flush: None,
            drop: None,
            sizing: None,
            trials: Vec::new(),
        }
    }

    /// The name of its test in that step.
    pub fn test_in(&self, step: &str) -> String {
        format!("{step}{}", self.replay.map_or("", |_| " during a replay"))
    }

    /// What its disks take for good.
    pub fn disk_rate(&self) -> Option<MibPerSec> {
        self.flush?.rate()
    }

    pub fn best(&self) -> Option<&LoadTrial> {
        self.trials.get(self.best_trial?)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplaySource {
    /// The topics that the flags chose.
    Topic,
    Scratch,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LoadLimit {
    Disk,
    NetworkIn,
    NetworkOut,
    Replication,
    Broker,
    /// The tail broke the budget far below the rate at which it fell behind.
    Stalls,
    /// The producers' connections waited on round trips.
    Connections,
    Client,
    Quota,
    /// It kept the budget at the highest rate that was allowed.
    MaxRate,
    /// No more could be written.
    Space,
    /// The test failed or was interrupted.
    Unfinished,
    Unknown,
}

impl LoadLimit {
    /// Whether the test ran into a limit of its own, so that the broker may carry more.
    pub fn is_of_test(self) -> bool {
        matches!(
            self,
            Self::Connections
                | Self::Client
                | Self::Quota
                | Self::MaxRate
                | Self::Space
                | Self::Unfinished
        )
    }
}

/// What short bursts on many connections got through, with no disk or follower involved.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct NetworkRates {
    /// `null` before Kafka 2.4.
    pub to_broker_mib_per_s: Option<MibPerSec>,
    pub from_broker_mib_per_s: Option<MibPerSec>,
    pub connections: u32,
}

/// How long a broker's disks took for records that had waited in its page cache.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Flush {
    pub bytes: u64,
    /// The best of a few, less the time of a write without a flush.
    pub ms: Millis,
}

impl Flush {
    /// `None` if it took no time.
    pub fn rate(self) -> Option<MibPerSec> {
        (self.ms > Millis::ZERO).then(|| MibPerSec::of(self.bytes, self.ms.seconds()))
    }
}

/// A rate that was kept for a while, and then no longer.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RateDrop {
    pub after_s: Seconds,
    pub from_mib_per_s: MibPerSec,
    pub to_mib_per_s: MibPerSec,
}

/// How many such brokers a cluster needs, with one of them lost.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sizing {
    pub target_mib_per_s: MibPerSec,
    pub brokers: u32,
}

/// One rate for one span of time. Every time counts from when its record was due.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct LoadTrial {
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    pub duration_s: Seconds,
    /// Whether it confirms a rate, and is no short try of a search.
    pub is_hold: bool,
    pub target_mib_per_s: MibPerSec,
    /// What reached the slowest reader.
    pub mib_per_s: MibPerSec,
    /// Of each record, until it was acknowledged.
    pub produce_ms: Latency,
    /// Of each record and reader, until it was read.
    pub end_to_end_ms: Latency,
    /// Of each request, from when it was sent.
    pub request_ms: Latency,
    pub records: RecordCounts,
    /// The bytes of the batches over those of their records.
    pub wire_share: f64,
    pub waits: BrokerWaits,
    pub replay: Option<Replayed>,
    pub throttled: bool,
    pub out_of_space: bool,
    /// Whether a follower was out of sync afterwards.
    pub lost_follower: bool,
    /// Whether this host's CPU, or one of this tool's threads, was exhausted.
    pub client_busy: bool,
    pub window_s: Seconds,
    pub windows: Vec<LoadWindow>,
}

impl LoadTrial {
    /// The times that the budget is for.
    pub fn latency(&self) -> &Latency {
        if self.end_to_end_ms.count() > 0 { &self.end_to_end_ms } else { &self.produce_ms }
    }

    pub fn p99(&self) -> Option<Millis> {
        self.latency().quantile(0.99)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordCounts {
    pub acknowledged: u64,
    /// Due, and still waiting at the end. Their wait until then is among the times.
    pub unsent: u64,
    /// Acknowledged, and never read; `null` if they could not be counted.
    pub lost: Option<u64>,
    pub repeated: u64,
}

impl std::iter::Sum for RecordCounts {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self { lost: Some(0), ..Self::default() }, |a, b| Self {
            acknowledged: a.acknowledged.saturating_add(b.acknowledged),
            unsent: a.unsent.saturating_add(b.unsent),
            lost: a.lost.zip(b.lost).map(|(a, b)| a.saturating_add(b)),
            repeated: a.repeated.saturating_add(b.repeated),
        })
    }
}

/// What small requests beside the load saw of the broker.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct BrokerWaits {
    /// The median.
    pub ping_ms: Option<Millis>,
    /// The kernel's shortest round trip.
    pub rtt_ms: Option<Millis>,
    /// The share of the time in which a partition was held up in an append; `null` before Kafka 2.8, or if
    /// all requests were late.
    pub append_share: Option<f64>,
    /// The share of the time in which it waited for its followers.
    pub follower_share: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Replayed {
    pub mib_per_s: MibPerSec,
    /// The share of a fetch's time that a second fetch of the same bytes does not take.
    pub disk_share: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct LoadWindow {
    pub mib_per_s: MibPerSec,
    /// Of the records that arrived in it.
    pub max_ms: Option<Millis>,
}
