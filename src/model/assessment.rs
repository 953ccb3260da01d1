//! All that `analysis` concludes from one run. `report` turns it into a [`Verdict`](super::Verdict).

use std::collections::BTreeSet;

use super::{
    BrokerId, Cause, Check, ClientLimit, MibPerSec, Millis, NetworkPath, Outcome, ReplicationLink,
    Status, TopicPartition, WarningCode,
};

#[derive(Debug, Clone, Default)]
pub struct Assessment {
    /// Every broker's outcome of every check, in the order of the rules. Then those of partitions,
    /// paths and links.
    pub results: Vec<CheckResult>,
    /// What keeps the cluster from being called healthy, although no one subject is to blame.
    pub doubts: Vec<ClusterDoubt>,
    pub notes: Vec<Note>,
    /// The faults that are near, each as its check would prove it.
    pub warnings: Vec<(WarningCode, CheckResult)>,
}

#[derive(Debug, Clone)]
pub struct CheckResult {
    pub subject: Subject,
    pub check: Check,
    /// The cause to name if the outcome is proven.
    pub cause: Cause,
    pub outcome: Outcome,
}

impl CheckResult {
    /// `cause` is the rule's own, which the evidence may overrule.
    pub fn new(subject: Subject, check: Check, cause: Cause, outcome: Outcome) -> Self {
        let cause = outcome.evidence().and_then(|evidence| evidence.cause.clone()).unwrap_or(cause);
        Self { subject, check, cause, outcome }
    }
}

/// What a check is about.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Broker(BrokerId),
    Partition(TopicPartition),
    Path(NetworkPath),
    Link(ReplicationLink),
}

impl Subject {
    pub fn broker(&self) -> Option<BrokerId> {
        match self {
            Self::Broker(id) => Some(*id),
            Self::Partition(_) | Self::Path(_) | Self::Link(_) => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum ClusterDoubt {
    NoRecords,
    NoBrokerResponds,
    /// Some partitions could not be read to their end.
    Incomplete,
    /// Requests failed for this reason, which points to no one broker.
    FailedRequests(String),
    /// No partition holds enough bytes to time a transfer.
    SmallPartitions,
    /// Even the fastest broker takes this long to respond.
    AllRespondSlowly(Millis),
    /// Even the fastest broker sends no faster than this.
    AllSendSlowly(MibPerSec),
    /// With the median rate of those that do.
    MostLosePackets(f64),
    /// The disks of these brokers are too slow for any kind of disk, and read at about this rate.
    SlowDisks(Vec<BrokerId>, MibPerSec),
    /// In `perf`, which cannot tell that from loss.
    MostReorder,
    MostDropLargePackets,
    MostHaveBadConnections,
    MostPause,
    MostReplicateSlowly,
    /// These would take no further connection, and state no limit that explains it.
    RefusedConnections(Vec<BrokerId>),
    /// So many partitions have no leader, or too few replicas in sync for `acks=all`.
    Unwritable(usize),
    /// The light probes logged so many events while it ran.
    Events(usize),
    /// The writes of `seed` were over before the probes had seen enough of them.
    TooFewWrites,
    /// These are well behind the fastest broker, but not behind the majority.
    BehindFastest {
        brokers: Vec<BrokerId>,
        for_larger_responses: bool,
    },
    /// One client reads slowly from one broker, and no other cell tells which is the cause.
    ClientOrBroker {
        client: String,
        broker: BrokerId,
    },
    /// A CPU limit stopped this process so often that long fetches could not be timed.
    OwnCpuLimit,
    /// A connection to each of these went silent, and a new one worked.
    DeadConnections(Vec<BrokerId>),
    NoTelemetry,
    /// Clients report, but no producer gives its latency to a broker.
    NoProducerLatency,
    /// The telemetry is of several clusters, whose brokers share ids.
    SeveralClusters(Vec<String>),
    /// Producers wait this long even for the fastest broker.
    AllProducersWait(Millis),
    /// Their producers no longer report a latency to them, or they did not respond to us.
    SilentBrokers(Vec<BrokerId>),
}

impl ClusterDoubt {
    /// The kind of fault, if it is one that most brokers show and so points to this host.
    pub fn cause(&self) -> Option<Cause> {
        Some(match self {
            Self::NoBrokerResponds => Cause::UNREACHABLE,
            Self::AllRespondSlowly(_) => Cause::LATENCY,
            Self::AllSendSlowly(_) => Cause::BANDWIDTH,
            Self::MostLosePackets(_) => Cause::LOSS,
            Self::MostDropLargePackets => Cause::MTU,
            Self::MostHaveBadConnections => Cause::CONNECTIONS,
            Self::MostPause => Cause::UNKNOWN,
            _ => return None,
        })
    }
}

/// What a reader should know beside the outcome.
#[derive(Debug, Clone, PartialEq)]
pub enum Note {
    /// The brokers' round trips, the nearest first, where they are long or differ.
    Distances(Vec<(BrokerId, Millis)>),
    /// These read from their disks what their peers had in their page caches.
    ColderCaches(Vec<BrokerId>),
    /// After `perf`, a diagnosis was made to settle its doubts.
    Diagnosed,
    /// All suspects stand in this rack, beside the `spared` brokers.
    SuspectsShareRack { rack: String, spared: Vec<BrokerId> },
    /// Brokers were compared on different data, since each partition was read from one replica.
    LeadersOnly,
    /// All brokers were screened, and only so many examined closely.
    Screened { examined: usize },
    /// A proxy or a load balancer may end this host's TCP connections.
    MayBeProxied,
    /// Packets from these brokers come out of order, which hides small loss that way.
    Reordering(Vec<BrokerId>),
    /// These brokers may space out their packets, at no less than this rate. A link that is faster cannot show.
    Paced(Vec<BrokerId>, MibPerSec),
    /// The lowest rate at which a broker was asked for unread bytes. A disk may be capped above it.
    FirstReadRate(MibPerSec),
    /// The client of a slow path read only one partition from that broker, which may be the cause.
    OnePartitionOnPath(NetworkPath),
    /// These brokers got less load, for that limit.
    Yielded(ClientLimit, Vec<BrokerId>),
    /// Requests for the logs' locks wait for up to this long on most brokers.
    AllWriteSlowly(Millis),
    /// So many partitions are being reassigned.
    Reassigning(usize),
    /// These were out of sync, and are gaining on their leaders or have caught up.
    CatchingUp(Vec<BrokerId>),
}

impl Note {
    /// Whether it only limits what `healthy` means, and so has no place beside a finding.
    pub fn qualifies_healthy(&self) -> bool {
        matches!(
            self,
            Self::Distances(_)
                | Self::ColderCaches(_)
                | Self::MayBeProxied
                | Self::Reordering(_)
                | Self::FirstReadRate(_)
        )
    }
}

impl Assessment {
    /// Each subject's first proven fault, which names its cause; then those that are only slower for their
    /// load or their settings, and the quotas. Those are no faults, and hide none.
    pub fn findings(&self) -> Vec<&CheckResult> {
        let mut all = Vec::from_iter(self.results.iter().filter(|it| it.outcome.is_proven()));
        let is_quota = |result: &CheckResult| result.cause == Cause::THROTTLED;
        all.sort_by_key(|result| (!result.cause.is_fault(), is_quota(result)));
        let mut named = BTreeSet::new();
        all.retain(|result| is_quota(result) || named.insert(&result.subject));
        all
    }

    /// The brokers that a finding blames.
    pub fn accused(&self) -> BTreeSet<BrokerId> {
        let faults = self.findings().into_iter().filter(|result| result.cause.is_fault());
        faults.filter_map(|result| result.subject.broker()).collect()
    }

    pub fn has_doubts(&self) -> bool {
        !self.doubts.is_empty() || self.results.iter().any(|result| result.outcome.is_open())
    }

    /// `healthy` needs every check that ran to be clear.
    pub fn status(&self) -> Status {
        if self.results.iter().any(|result| result.outcome.is_proven()) {
            Status::Suspect
        } else if self.has_doubts() {
            Status::Inconclusive
        } else {
            Status::Healthy
        }
    }
}
