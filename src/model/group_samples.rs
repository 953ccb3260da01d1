//! All that `lag --why` measures of one group, as it is saved.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Breakdown, BrokerId, ConsumerSettings, Finding, Millis, OpenTransaction, Seconds,
    TopicPartition, Tuning,
};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GroupSamples {
    pub consumer: ConsumerSettings,
    #[serde(flatten)]
    pub progress: GroupProgress,
    /// Whether the quotas of the members could be seen.
    pub knows_quotas: bool,
    #[serde(flatten)]
    pub reads: TestReads,
    /// Those of a diagnosis on the group's partitions.
    pub findings: Vec<Finding>,
    /// What that diagnosis measured of each broker.
    pub brokers: Vec<DiagnosedBroker>,
}

/// How the commits and the logs moved. All its times count from the first look.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct GroupProgress {
    pub offsets_from: OffsetsFrom,
    pub observed_s: Seconds,
    /// As they were when the group was last stable.
    pub members: Vec<SampledMember>,
    /// Of consumers that are no members, such as Spark's.
    pub user: Throttling,
    pub partitions: Vec<SampledPartition>,
    pub coordinator: Option<BrokerId>,
    pub looks: Vec<Look>,
    /// Why the last look failed that did.
    pub coordinator_problem: Option<String>,
    /// Once a second: how much longer the coordinator's log waited for its followers.
    pub replication_waits_ms: Vec<Millis>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OffsetsFrom {
    #[default]
    Group,
    /// Spark's checkpoint.
    Checkpoint,
    /// The command line, so they never move.
    Text,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SampledMember {
    pub client_id: String,
    pub host: String,
    /// Whether the brokers see it at this host's address.
    pub is_on_this_host: bool,
    #[serde(flatten)]
    pub throttling: Throttling,
}

/// What is known of a client's quotas.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Throttling {
    pub quota: Option<ReadQuota>,
    /// How often a broker throttled an empty fetch in its name; `null` if none was sent.
    pub throttles: Option<u32>,
}

/// A `consumer_byte_rate`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReadQuota {
    /// From each broker.
    pub bytes_per_s: f64,
    /// `null` if it is not set for a user.
    pub user: Option<QuotaEntity>,
    /// `null` if all clients of the user share it.
    pub client_id: Option<QuotaEntity>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum QuotaEntity {
    Named,
    Default,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SampledPartition {
    #[serde(flatten)]
    pub id: TopicPartition,
    pub leader: Option<BrokerId>,
    /// Its owner's place in `members`.
    pub member: Option<usize>,
    /// Before the first look, without the markers of transactions.
    pub backlog: Option<u64>,
    /// The first commit that was seen, and each that differed from the one before, with their times.
    pub commits: Vec<(Seconds, i64)>,
    /// The end of the log, about once a second.
    pub ends: Vec<(Seconds, i64)>,
    /// One that the group stood before at the start and at the end.
    pub open_transaction: Option<OpenTransaction>,
    /// Of one batch at the commit.
    pub bytes_per_offset: Option<f64>,
}

/// One request for the group's commits and its members.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Look {
    pub at_s: Seconds,
    /// The time for the commits of no partition; `null` if the coordinator did not serve the group.
    pub ms: Option<Millis>,
    /// The share of the partitions that no member had; 1 during the rebalance of a classic group.
    pub unassigned: f64,
    /// Whether the members or their partitions differed from those of the look before.
    pub has_changed: bool,
    pub has_members: bool,
}

/// The fetches that were made as the consumer makes them.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct TestReads {
    pub test_reads: Vec<TestRead>,
    /// The brokers on which they could not be made, each with the reason.
    pub untested: Vec<(BrokerId, String)>,
    /// The partitions whose leader sends the consumer to this follower.
    pub followers: Vec<(TopicPartition, BrokerId)>,
    /// Those whose commit lies in tiered storage, which was not read.
    pub remote: Vec<TopicPartition>,
    pub batches: Vec<(TopicPartition, BatchSizes)>,
    /// How long each broker holds a new record back from the consumer.
    pub delays_ms: Vec<(BrokerId, Millis)>,
}

/// The median of a few equal fetches from the page cache.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestRead {
    pub broker: BrokerId,
    /// How its settings differed from the consumer's.
    pub tunings: Vec<Tuning>,
    pub bytes: u64,
    /// With the consumer's whole wait, if the broker held it back for `fetch.min.bytes`.
    pub first_byte_ms: Millis,
    pub total_ms: Millis,
    pub was_held_back: bool,
    pub ping_ms: Millis,
}

/// The sums over some whole batches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BatchSizes {
    pub batches: u64,
    pub records: u64,
    pub offsets: u64,
    pub bytes: u64,
}

impl std::iter::Sum for BatchSizes {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, one| Self {
            batches: sum.batches + one.batches,
            records: sum.records + one.records,
            offsets: sum.offsets + one.offsets,
            bytes: sum.bytes + one.bytes,
        })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct DiagnosedBroker {
    pub id: BrokerId,
    #[serde(flatten)]
    pub breakdown: Breakdown,
    /// Its `socket.send.buffer.bytes`, if it tells.
    pub send_buffer: Option<u32>,
}

impl SampledPartition {
    /// Whether records were unread all the time. One may be that of a consumer which commits the last offset
    /// that it has read, and not the next.
    pub fn is_stuck(&self) -> bool {
        self.commits.len() == 1 && self.backlog > Some(1)
    }
}

impl GroupProgress {
    /// Whether its leader did not tell the end of its log all through the later half of the time.
    pub fn is_silent(&self, partition: &SampledPartition) -> bool {
        partition.ends.last().is_none_or(|&(at, _)| at < self.observed_s * 0.5)
    }

    /// The moments at which a commit of these partitions was seen to move, in order.
    pub fn commit_times<'a>(
        partitions: impl IntoIterator<Item = &'a SampledPartition>,
    ) -> Vec<f64> {
        let changes = partitions.into_iter().flat_map(|it| it.commits.iter().skip(1));
        let mut times = Vec::from_iter(changes.map(|(at, _)| at.0));
        times.sort_by(f64::total_cmp);
        times.dedup();
        times
    }

    /// The partitions of each member, and last those of none.
    pub fn by_member(&self) -> Vec<(Option<&SampledMember>, Vec<&SampledPartition>)> {
        let owners = self.members.iter().map(Some).chain([None]);
        let mut all = Vec::from_iter(owners.map(|owner| (owner, Vec::new())));
        for partition in &self.partitions {
            all[partition.member.unwrap_or(usize::MAX).min(self.members.len())].1.push(partition);
        }
        all.retain(|(_, partitions)| !partitions.is_empty());
        all
    }
}
