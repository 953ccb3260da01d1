//! Why a group is slow: the limits that the analysis finds, and the reasons as they are saved.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    BrokerId, Finding, MibPerSec, Millis, OpenTransaction, ReadQuota, Seconds, TopicPartition,
    Tuning,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reason {
    pub reason: ReasonKind,
    pub detail: String,
    /// Other settings for the consumer, with what each would allow.
    #[serde(default)]
    pub advice: Vec<Advice>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReasonKind {
    FetchSize,
    SocketBuffer,
    FetchWait,
    Application,
    HotPartition,
    SmallBatches,
    Quota,
    Rebalances,
    Coordinator,
    Broker,
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Advice {
    /// Each as `key=value`.
    pub settings: Vec<String>,
    /// For the whole group, if its application keeps pace.
    pub records_per_s: f64,
}

/// In records a second, which count offsets as a backlog does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rates {
    /// What is written to its partitions.
    pub needs_per_s: f64,
    /// By its commits; `null` if too few were seen.
    pub takes_per_s: Option<f64>,
    /// What its settings would get from the brokers on this host, with the backlogs that it has; if it
    /// keeps up, with one in every partition.
    pub allowed_per_s: Option<f64>,
    /// Whether it has a backlog that it will not clear within seconds.
    pub is_behind: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MemberRates {
    pub client_id: String,
    pub host: String,
    pub partitions: u64,
    #[serde(flatten)]
    pub rates: Rates,
}

pub struct Explanation {
    pub rates: Rates,
    pub members: Vec<MemberRates>,
    /// The weightiest first.
    pub limits: Vec<Bottleneck>,
}

/// Every rate in it is in records a second. `allows` is what the whole group would take under that limit alone.
#[derive(Debug, Clone, PartialEq)]
pub enum Bottleneck {
    /// One of the consumer's settings. `gains` are what changes of them would allow, where that was measured.
    Setting {
        tuning: Tuning,
        fetch: TypicalFetch,
        allows: f64,
        gains: Vec<(Vec<Tuning>, f64)>,
    },
    /// The brokers' send buffer, with its size if they tell it.
    SendBuffer {
        fetch: TypicalFetch,
        allows: f64,
        bytes: Option<u32>,
    },
    /// New records are held back.
    Delay {
        broker: BrokerId,
        ms: Millis,
        is_follower: bool,
    },
    SmallBatches {
        records_per_batch: f64,
        bytes_per_record: f64,
        header_share: f64,
        would: f64,
    },
    /// `quota` is `None` if only its throttling was seen. Consumers that are no members have no known ids.
    Quota {
        client_ids: Vec<String>,
        quota: Option<ReadQuota>,
        allows: Option<f64>,
    },
    Findings {
        findings: Vec<Finding>,
        allows: Option<f64>,
    },
    /// Disks that are no slower than their peers.
    Disks {
        brokers: Vec<BrokerId>,
        slowest: MibPerSec,
        allows: f64,
    },
    Hot {
        id: TopicPartition,
        /// Of the writes to its topic.
        share: f64,
        needs: f64,
        member_takes: f64,
    },
    Application(Application),
    /// It has no members. They left after that time, or else no commit moved.
    Idle {
        left_after: Option<Seconds>,
    },
    Rebalances {
        count: u32,
        lost: Seconds,
    },
    /// `waits_for_followers` is the part of `commit` that passes in replication.
    SlowCoordinator {
        commit: Millis,
        waits_for_followers: Millis,
        others: Millis,
    },
    AbsentCoordinator {
        lost: Seconds,
    },
    Unknown(Unexplained),
}

/// One broker's response to one member.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TypicalFetch {
    pub bytes: f64,
    pub time: Millis,
    pub round_trip: Millis,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Application {
    /// What the brokers would deliver.
    pub delivered: f64,
    /// The members that take much less than the others, with what each of those takes.
    pub slow_members: Option<(Vec<MemberRates>, f64)>,
    /// How many consumers at this pace the writes need.
    pub consumers: Option<u64>,
    /// Where this host is not the consumer's: the round trip from there that would explain its rate too.
    pub round_trip: Option<Millis>,
    /// Where the size of its fetches was assumed: the bytes of a fetch that would explain its rate too.
    pub fetch_bytes: Option<f64>,
}

/// Why no reason can be named.
#[derive(Debug, Clone, PartialEq)]
pub enum Unexplained {
    TooFewCommits,
    OpenTransaction(TopicPartition, OpenTransaction),
    TieredStorage,
    Untested(Option<BrokerId>, String),
    /// The group takes more than its settings allow on this host.
    OtherSettings {
        allows: f64,
    },
    /// No setting and no fault explains what the network allows.
    Path {
        fetch: TypicalFetch,
        allows: f64,
    },
    /// A consumer with that round trip, on another host of the region, would be as slow.
    OtherHost {
        delivered: f64,
        round_trip: Millis,
    },
    /// Its commits come in bursts, as under a quota, and quotas cannot be seen.
    HiddenQuota {
        delivered: f64,
    },
}

impl Bottleneck {
    pub fn kind(&self) -> ReasonKind {
        match self {
            Self::Setting { tuning: Tuning::LargerFetches, .. } => ReasonKind::FetchSize,
            Self::Setting { tuning: Tuning::TunedBuffer, .. } | Self::SendBuffer { .. } => {
                ReasonKind::SocketBuffer
            }
            Self::Setting { tuning: Tuning::NoMinimum, .. } | Self::Delay { .. } => {
                ReasonKind::FetchWait
            }
            Self::SmallBatches { .. } => ReasonKind::SmallBatches,
            Self::Quota { .. } => ReasonKind::Quota,
            Self::Findings { .. } | Self::Disks { .. } => ReasonKind::Broker,
            Self::Hot { .. } => ReasonKind::HotPartition,
            Self::Application(_) | Self::Idle { .. } => ReasonKind::Application,
            Self::Rebalances { .. } => ReasonKind::Rebalances,
            Self::SlowCoordinator { .. } | Self::AbsentCoordinator { .. } => {
                ReasonKind::Coordinator
            }
            Self::Unknown(_) => ReasonKind::Unknown,
        }
    }
}

impl TypicalFetch {
    pub fn round_trips(self) -> f64 {
        (self.time / self.round_trip).max(1.0)
    }

    /// The bytes in each round trip.
    pub fn window(self) -> f64 {
        self.bytes / self.round_trips()
    }
}
