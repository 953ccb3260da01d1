//! What a result concludes, as it is saved.

use std::borrow::Cow;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BrokerId, Check, Direction, ReplicationLink, Subject, TopicPartition};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub status: Status,
    /// The conclusion. For `healthy`, also what was ruled out and what was not tested.
    pub summary: String,
    pub findings: Vec<Finding>,
    /// All that speaks against `healthy` without being a finding.
    #[serde(default)]
    pub doubts: Vec<String>,
    /// Every broker's outcome of every check.
    #[serde(default)]
    pub checks: Vec<SavedCheck>,
    /// For each check that was clear on some broker: the smallest fault that it would have shown.
    #[serde(default)]
    pub ruled_out: Vec<String>,
    /// The checks that could not be made, each with its reason.
    #[serde(default)]
    pub not_tested: Vec<String>,
    /// The command to run next, if one would tell more.
    pub next: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Healthy,
    Suspect,
    #[default]
    Inconclusive,
}

/// It blames its `partition`, `path` or `link` if it has one. Otherwise it blames the broker, unless the
/// cause is `throttled`, `load` or `config`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub broker: Option<BrokerId>,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    /// In place of a broker, when several clients show that the fault is on one side or path.
    pub path: Option<NetworkPath>,
    /// In place of a broker, when replication is slow between only these two.
    pub link: Option<ReplicationLink>,
    pub cause: Cause,
    pub message: String,
    /// How many times slower than its peers, where that is the evidence.
    pub ratio: Option<f64>,
    /// Of the packets that are lost, dropped or slow.
    pub direction: Option<Direction>,
    /// The share of the packets that are lost: on the `source_ports` if there are any, and during
    /// the bursts if the loss comes in bursts.
    pub loss_rate: Option<f64>,
    /// This host's ports whose connections showed the fault again and again, while others did not.
    pub source_ports: Option<Vec<u16>>,
    /// For `mtu`: the largest IP packet that passes, in bytes, if the search for it ended in time.
    pub largest_packet: Option<u32>,
    /// The broker's directory, when the fault shows in only that one.
    pub log_dir: Option<String>,
    pub evidence: Vec<String>,
    /// The figures of the evidence as numbers, the deciding one first.
    #[serde(default)]
    pub figures: Vec<Contrast>,
    /// What to look at.
    #[serde(rename = "check")]
    pub advice: Option<String>,
}

/// A figure of a finding, and what it is held against.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Contrast {
    /// What was measured, such as `ping`.
    pub metric: String,
    /// Such as `ms` or `%`; empty for a count.
    pub unit: String,
    /// Whose the two values are, such as `broker 2` and `its peers`.
    pub names: [String; 2],
    pub values: [f64; 2],
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct NetworkPath {
    pub client: String,
    /// `null` for that client's paths to all brokers.
    pub broker: Option<BrokerId>,
}

impl Finding {
    /// The broker that this finding blames, as against one that serves a slow partition, enforces a
    /// quota, or is slower for its load or its settings.
    pub fn accused(&self) -> Option<BrokerId> {
        self.broker.filter(|_| self.partition.is_none() && self.cause.is_fault())
    }

    pub fn topic_partition(&self) -> Option<TopicPartition> {
        Some(TopicPartition::new(self.topic.as_ref()?, self.partition?))
    }

    pub fn subject(&self) -> Option<Subject> {
        let partition = self.topic_partition().map(Subject::Partition);
        partition
            .or(self.path.clone().map(Subject::Path))
            .or(self.link.map(Subject::Link))
            .or(self.broker.map(Subject::Broker))
    }
}

/// Such as `latency`, `bandwidth`, `loss`, `mtu`, `connections`, `pauses`, `overload`, `storage`,
/// `replication`, `throttled`, `unreachable`, `address`, `load`, `config`, `partition` or `unknown`.
/// Later releases add causes within the same format version.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Cause(Cow<'static, str>);

impl Cause {
    pub const LATENCY: Self = Self::new("latency");
    pub const BANDWIDTH: Self = Self::new("bandwidth");
    pub const LOSS: Self = Self::new("loss");
    pub const PAUSES: Self = Self::new("pauses");
    pub const STORAGE: Self = Self::new("storage");
    pub const THROTTLED: Self = Self::new("throttled");
    pub const UNREACHABLE: Self = Self::new("unreachable");
    pub const PARTITION: Self = Self::new("partition");
    pub const MTU: Self = Self::new("mtu");
    pub const CONNECTIONS: Self = Self::new("connections");
    pub const OVERLOAD: Self = Self::new("overload");
    pub const REPLICATION: Self = Self::new("replication");
    pub const ADDRESS: Self = Self::new("address");
    pub const LOAD: Self = Self::new("load");
    pub const CONFIG: Self = Self::new("config");
    pub const UNKNOWN: Self = Self::new("unknown");
    /// These two are only of events.
    pub const JOINED: Self = Self::new("joined");
    pub const LEFT: Self = Self::new("left");

    pub const fn new(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    /// A broker that is slower for a quota, its load or its settings is not broken.
    pub fn is_fault(&self) -> bool {
        ![Self::THROTTLED, Self::LOAD, Self::CONFIG].contains(self)
    }

    /// The checks that look for this cause, where `check` has named it and looks for something else.
    pub fn checks_in_place_of(&self, check: Check) -> &'static [Check] {
        match check {
            Check::Stalls if *self == Self::STORAGE => &[Check::Storage],
            Check::FetchErrors if *self == Self::STORAGE => &[Check::FailedDisk, Check::Storage],
            Check::Overload if *self == Self::LOSS => &Check::OF_LOSS,
            _ => &[],
        }
    }

    /// Whether a fault anywhere between a client and the broker can be the reason.
    pub fn may_be_on_path(&self) -> bool {
        [
            Self::LATENCY,
            Self::BANDWIDTH,
            Self::LOSS,
            Self::MTU,
            Self::CONNECTIONS,
            Self::UNREACHABLE,
            Self::ADDRESS,
        ]
        .contains(self)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The outcome of one check on one broker.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Check")]
pub struct SavedCheck {
    pub broker: BrokerId,
    /// The name of the check, such as `latency`.
    pub check: String,
    pub outcome: CheckOutcome,
    /// `load` or `config`, where it is proven and that explains it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explained_by: Option<Cause>,
    /// The evidence, what was ruled out, or why it was not tested.
    pub detail: String,
}

impl SavedCheck {
    /// `None` for a check of a later release.
    pub fn known(&self) -> Option<Check> {
        self.check.parse().ok()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckOutcome {
    Clear,
    Doubtful,
    Proven,
    Untested,
}
