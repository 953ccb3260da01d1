//! The saved result of `lag`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    BrokerId, GroupSamples, MemberRates, Rates, ReadQuota, Reason, Seconds, TopicPartition, Warning,
};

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
    /// Whether groups were looked for, and not only named.
    #[serde(default)]
    pub all_groups: bool,
    /// Whether some may be missing, as when a broker does not list its groups.
    #[serde(default)]
    pub groups_missing: bool,
    /// The broker on which the backlog of several groups sits.
    pub on_broker: Option<BrokerId>,
    /// Those groups, the worst first.
    #[serde(default)]
    pub affected_groups: Vec<AffectedGroup>,
    pub groups: Vec<GroupLag>,
    pub partitions: Vec<PartitionLag>,
    pub warnings: Vec<Warning>,
}

/// A group whose backlog sits on a suspect broker.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AffectedGroup {
    pub group: String,
    /// On the partitions that the broker leads.
    pub backlog: u64,
    pub members: u64,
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
    /// Whether it was not named, has no members, and has read nothing for three days. Then it
    /// reaches at most `warn`.
    #[serde(default)]
    pub abandoned: bool,
    /// Whether no threshold was set, so that `ok` says nothing of the size of its backlog.
    #[serde(default)]
    pub no_threshold: bool,
    pub status: Level,
    #[serde(flatten)]
    pub total: Total,
    pub topics: Vec<TopicTotal>,
    pub brokers: Vec<BrokerTotal>,
    /// The broker that leads the partitions with nearly all of the backlog.
    pub on_broker: Option<BrokerId>,
    /// The client id of the member that owns them.
    pub on_member: Option<String>,
    /// In the place of those two, where more writes explain why the backlog sits there.
    pub hot_partition: Option<TopicPartition>,
    /// The members' quota on reads. It is looked up only when their commits stand still.
    pub quota: Option<ReadQuota>,
    /// The command to run next.
    pub next: Option<String>,
    /// `null` unless it was watched over time.
    #[serde(rename = "course")]
    pub trend: Option<Trend>,
    /// With `--why`: the reasons for which it is slow, the weightiest first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<Vec<Reason>>,
    /// With `--why`, unless the group could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rates: Option<Rates>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub member_rates: Vec<MemberRates>,
    /// What those rest on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub samples: Option<Box<GroupSamples>>,
}

impl GroupLag {
    /// Kafka does not tell when a group was left, so the ages of its oldest unread records stand for it.
    pub const ABANDONED_AFTER_DAYS: u32 = 3;

    pub fn is_falling_behind(&self) -> bool {
        self.trend.as_ref().is_some_and(|trend| trend.kind == TrendKind::Growing)
    }

    /// Whether its backlog is worth asking `--why` about.
    pub fn seems_slow(&self) -> bool {
        /// Longer than between two commits.
        const LATE: Seconds = Seconds(30.0);
        let is_large =
            self.status != Level::Ok || self.no_threshold && self.total.age_s >= Some(LATE);
        self.total.backlog > Some(0)
            && match self.trend.as_ref().map(|trend| trend.kind) {
                Some(TrendKind::CaughtUp | TrendKind::Draining | TrendKind::Rewind) => false,
                Some(TrendKind::Steady) | None => is_large,
                Some(_) => true,
            }
    }

    /// Whether it has a backlog that neither a threshold nor its course over time has judged.
    pub fn is_unjudged(&self) -> bool {
        let was_watched = self.trend.is_some() || self.why.is_some();
        self.no_threshold && !was_watched && self.total.backlog > Some(0)
    }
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
    /// Set if it is not known where the consumer will go on: the most that `backlog` may be.
    pub backlog_at_most: Option<u64>,
    /// Whether compaction has left fewer records than offsets, which makes `backlog` an upper bound.
    #[serde(default)]
    pub compacted: bool,
    /// Whether the group is live, and none of its members is assigned this topic.
    #[serde(default)]
    pub unassigned: bool,
    pub open_transaction: Option<OpenTransaction>,
    /// Offsets that were deleted unread.
    pub expired: Option<u64>,
    /// Of the oldest unread record.
    pub age_s: Option<Seconds>,
    /// How near the oldest unread record is to the topic's retention by time or by size; from 1 on,
    /// it may be deleted at any moment.
    pub retention_used: Option<f64>,
    /// The offsets that were written from a minute before the group's oldest unread record on. They are
    /// looked up only when the backlog sits on one broker or member.
    pub written: Option<u64>,
    /// Why the age is missing.
    pub age_problem: Option<String>,
    pub member_id: Option<String>,
    pub client_id: Option<String>,
    pub host: Option<String>,
    pub status: Level,
    /// Why a figure is missing or odd.
    pub problem: Option<String>,
}

/// The oldest transaction that is still open. A `read_committed` consumer gets nothing from its
/// first offset on, whoever wrote it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OpenTransaction {
    pub first_offset: i64,
    pub high_watermark: i64,
    /// Of its first record. It is read only if the group waits for the transaction.
    pub age_s: Option<Seconds>,
}

impl PartitionLag {
    /// Whether retention is about to delete records that the group has not read.
    pub fn is_near_retention(&self) -> bool {
        const NEAR: f64 = 0.8;
        self.retention_used >= Some(NEAR)
    }

    pub fn has_unread(&self) -> bool {
        self.backlog > Some(0) || self.awaited_transaction().is_some()
    }

    /// The open transaction, if it may block the group and holds most of what is unread.
    pub fn awaited_transaction(&self) -> Option<OpenTransaction> {
        let open = self.open_transaction?;
        let committed = self.committed?;
        // A group that is past it reads uncommitted records, unless it is known not to.
        let is_blocked =
            committed <= open.first_offset || self.end_offset == Some(open.first_offset);
        let held_back = self.behind(open);
        (is_blocked && held_back > 0 && open.first_offset - committed <= held_back as i64)
            .then_some(open)
    }

    /// The unread offsets from the start of the transaction on.
    pub fn behind(&self, open: OpenTransaction) -> u64 {
        (open.high_watermark - open.first_offset.max(self.committed.unwrap_or(0))).max(0) as u64
    }

    /// The part of the backlog that a faster broker or consumer could take away; `None` for a
    /// topic that no member reads.
    pub fn consumable_backlog(&self) -> Option<u64> {
        let open = self.open_transaction.filter(|open| self.committed <= Some(open.first_offset));
        let held_back =
            open.zip(self.end_offset).map_or(0, |(open, end)| (end - open.first_offset).max(0));
        self.backlog
            .filter(|_| !self.unassigned)
            .map(|backlog| backlog.saturating_sub(held_back as u64))
    }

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
    /// Whether the user named it.
    pub is_named: bool,
    pub is_share_group: bool,
    pub state: String,
    /// `None` for offsets that are kept outside Kafka.
    pub members: Option<usize>,
    pub rows: Vec<PartitionLag>,
    /// Why there are no rows.
    pub problem: Option<String>,
}

impl GroupSnapshot {
    /// Whether nothing shows that anyone consumes. Consumers that assign partitions to themselves
    /// are no members, and show only in commits that move.
    pub fn is_idle(&self, trend: Option<&Trend>) -> bool {
        self.members == Some(0) && trend.is_none_or(|trend| trend.consumed_per_s <= Some(0.0))
    }
}
