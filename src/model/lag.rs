//! The saved result of `lag`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BrokerId, Seconds, TopicPartition, Warning};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Lag {
    pub format_version: u32,
    pub tool_version: String,
    pub command: String,
    #[schemars(with = "String")]
    pub at: jiff::Timestamp,
    pub cluster_id: Option<String>,
    pub status: Level,
    pub summary: String,
    /// Of the partitions whose lag is known; `null` if there are none.
    pub total_lag: Option<u64>,
    pub total_backlog: Option<u64>,
    pub groups: Vec<GroupLag>,
    pub partitions: Vec<PartitionLag>,
    pub warnings: Vec<Warning>,
}

/// In the order in which one outweighs another.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    #[default]
    Ok,
    Warn,
    Unknown,
    Page,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GroupLag {
    pub group: String,
    /// As the coordinator names it.
    pub state: String,
    pub members: u64,
    pub status: Level,
    #[serde(flatten)]
    pub total: Total,
    pub topics: Vec<TopicTotal>,
    pub brokers: Vec<BrokerTotal>,
    /// The broker that leads the partitions with nearly all of the backlog.
    pub on_broker: Option<BrokerId>,
    /// The client id of the member that owns them.
    pub on_member: Option<String>,
    /// The command to run next.
    pub next: Option<String>,
    /// `null` unless it was watched over time.
    #[serde(rename = "course")]
    pub trend: Option<Trend>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Total {
    pub partitions: u64,
    pub lag: Option<u64>,
    pub backlog: Option<u64>,
    /// Of the oldest unread record.
    pub age_s: Option<Seconds>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TopicTotal {
    pub topic: String,
    #[serde(flatten)]
    pub total: Total,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct BrokerTotal {
    pub id: BrokerId,
    #[serde(flatten)]
    pub total: Total,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct PartitionLag {
    pub group: String,
    pub topic: String,
    pub partition: i32,
    pub leader: Option<BrokerId>,
    pub committed: Option<i64>,
    pub end_offset: Option<i64>,
    /// The end less the commit, as Kafka's tool prints it, but never negative.
    pub lag: Option<u64>,
    /// What is still there to read. The gate uses it.
    pub backlog: Option<u64>,
    /// Offsets that were deleted unread.
    pub expired: Option<u64>,
    /// Of the oldest unread record.
    pub age_s: Option<Seconds>,
    pub member_id: Option<String>,
    pub client_id: Option<String>,
    pub host: Option<String>,
    pub status: Level,
    /// Why a figure is missing or odd.
    pub problem: Option<String>,
}

impl PartitionLag {
    pub fn id(&self) -> TopicPartition {
        TopicPartition::new(&self.topic, self.partition)
    }
}

/// How a group's lag has moved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trend {
    #[serde(rename = "trend")]
    pub kind: TrendKind,
    pub window_s: Seconds,
    pub consumed_per_s: Option<f64>,
    pub produced_per_s: Option<f64>,
    /// While it drains: the time until it has caught up.
    pub catch_up_s: Option<Seconds>,
    /// Those that are stalled, or were rewound.
    pub partitions: Vec<TopicPartition>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TrendKind {
    CaughtUp,
    Steady,
    Draining,
    Growing,
    /// Some partitions stand still while others move.
    Stalled,
    /// No partition moves.
    Stopped,
    Rewind,
    /// Partitions keep changing hands.
    Churn,
}

impl Total {
    pub fn of<'a>(rows: impl IntoIterator<Item = &'a PartitionLag>) -> Self {
        let add =
            |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
        rows.into_iter().fold(Self::default(), |sum, row| Self {
            partitions: sum.partitions + 1,
            lag: add(sum.lag, row.lag),
            backlog: add(sum.backlog, row.backlog),
            age_s: sum.age_s.into_iter().chain(row.age_s).reduce(Seconds::max),
        })
    }
}

/// One group at one moment.
pub struct GroupSnapshot {
    pub name: String,
    pub state: String,
    pub members: usize,
    pub rows: Vec<PartitionLag>,
    /// Why there are no rows.
    pub problem: Option<String>,
}
