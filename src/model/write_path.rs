//! What was measured of disks, replication and writes, as it is saved.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BrokerId, Latency, Millis, ReplicationLink, Seconds, TopicPartition};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct WritePath {
    /// The mean time from one look at a broker's log ends to the next.
    pub poll_interval_ms: Millis,
    /// Of the brokers that tell, which takes Describe on the cluster.
    pub log_dirs: Vec<LogDir>,
    pub catch_ups: Vec<CatchUp>,
    pub gaps: Vec<ReplicaGap>,
    pub log_locks: Vec<LogLocks>,
    /// Brokers that do not tell where their followers' logs end.
    pub offsets_refused: Vec<BrokerId>,
    /// Brokers that lack DescribeProducers, or refuse it.
    pub locks_refused: Vec<BrokerId>,
    /// Redpanda lists every replica as in sync, and tells nothing of its appends.
    #[serde(default)]
    pub is_redpanda: bool,
    /// Whether the brokers' settings show that they are not Confluent's, whose observers stay outside
    /// the ISR on purpose.
    #[serde(default)]
    pub has_no_observers: bool,
    /// `null` without `--write-topic`.
    pub written: Option<Written>,
}

/// One of a broker's `log.dirs`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LogDir {
    pub broker: BrokerId,
    pub path: String,
    pub has_failed: bool,
    /// The share of its file system that Kafka can no longer use. Brokers tell from Kafka 3.3 on.
    pub used_share: Option<f64>,
    /// The size of its file system.
    #[serde(default)]
    pub total_bytes: Option<u64>,
    /// Those of the chosen partitions that lie in it.
    pub partitions: Vec<TopicPartition>,
}

/// How long a follower in sync took to reach offsets that had just been seen on its leader.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct CatchUp {
    #[serde(flatten)]
    pub link: ReplicationLink,
    /// One time may be off by a poll interval either way, which the median evens out. Times stop at 2 s.
    pub ms: Latency,
    /// The separate occasions on which it was surely 100 ms behind.
    pub stalls: u32,
}

impl CatchUp {
    pub const STALL: Millis = Millis(100.0);
    /// Polls cannot tell shorter times apart.
    pub const RESOLUTION: Millis = Millis(1.0);
}

/// How far a follower was behind on those partitions of one leader on which it was out of sync.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaGap {
    #[serde(flatten)]
    pub link: ReplicationLink,
    /// In offsets, once a second, for up to the last minute.
    pub behind: Vec<u64>,
}

/// Requests that need the lock which an append holds, each with a ping beside it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LogLocks {
    pub broker: BrokerId,
    /// `null` if the broker does not tell its directories.
    pub log_dir: Option<String>,
    /// How often one of these logs was seen to have grown.
    pub writes_seen: u64,
    /// From the first request to the last.
    pub span_s: Seconds,
    /// One for each request.
    pub ping_ms: Latency,
    /// By how much a request took longer than its ping, where that is 4 ms or more.
    pub wait_ms: Latency,
    /// The same where the ping took longer, which shows what chance does.
    pub ping_wait_ms: Latency,
    pub seconds_with_waits: u32,
    /// Some requests ask only for logs that the broker follows. These are their waits, less their pings'.
    pub net_waits_as_follower: i64,
}

impl LogLocks {
    pub const MIN_WAIT: Millis = Millis(4.0);

    pub fn new(broker: BrokerId, log_dir: Option<String>) -> Self {
        Self {
            broker,
            log_dir,
            writes_seen: 0,
            span_s: Seconds::ZERO,
            ping_ms: Latency::default(),
            wait_ms: Latency::default(),
            ping_wait_ms: Latency::default(),
            seconds_with_waits: 0,
            net_waits_as_follower: 0,
        }
    }
}

/// What `--write-topic` sent.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Written {
    pub topic: String,
    /// All but those that a broker refused.
    pub records: u64,
    /// Of their batches, on each replica.
    pub bytes: u64,
}
