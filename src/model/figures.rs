//! The figures that a check's outcome rests on.

use jiff::Timestamp;

use super::{BrokerId, ClusterDoubt, Direction, Identity, MibPerSec, Millis, Problem, Seconds};

#[derive(Debug, Clone, PartialEq)]
pub enum Figure {
    Shift(Shift),
    Rate(Rate),
    Excess(Excess),
    /// `count` of `total` of the things that `name` names.
    Count {
        name: &'static str,
        count: usize,
        total: usize,
    },
    /// The moment that `name` names.
    Date {
        name: &'static str,
        at: Timestamp,
    },
    /// The packets that arrive out of order in one of its better reads.
    ReorderedPackets {
        ours: f64,
        baseline: f64,
    },
    /// It did not respond; with the last error, if there was one.
    NoResponse(Option<String>),
    /// No request got through for this reason, which is not that it was silent.
    Unusable(Problem),
    /// What it responded with in place of records.
    FetchError(String),
    /// It should hold replicas, and the cluster does not list it as live.
    NotLive,
    /// It is live, and lacks the listener that we use.
    LacksListener,
    /// Who responds at its address in its place.
    WrongAddress(Identity),
    Throttled(Seconds),
    /// A quota left too little to test the broker with. It is in bytes a second, if the cluster tells.
    Quota(Option<u64>),
    Loss(Loss),
    BlackHole(BlackHole),
    BadFlows(BadFlows),
    LateShare(LateShare),
    /// The bytes of a transfer that were under way at a time.
    BytesPerRoundTrip(u64),
    /// The records that are written to it in a second.
    Writes {
        ours: f64,
        baseline: f64,
    },
    Setting {
        key: &'static str,
        ours: i64,
        baseline: i64,
    },
    /// What one client has with most brokers.
    OnMostBrokers(ClusterDoubt),
    FailedLogDirs(Vec<String>),
    OfflineReplicas(usize),
    /// The share of a disk that is used.
    DiskUse(f64),
    WriteWaits(WriteWaits),
    OutOfSync(OutOfSync),
    SlowReplication(SlowReplication),
}

impl Figure {
    /// The ports that the fault follows, if it does.
    pub fn source_ports(&self) -> Option<&Vec<u16>> {
        match self {
            Self::Loss(loss) if let LossPattern::SourcePorts(ports) = &loss.pattern => Some(ports),
            Self::BadFlows(bad) => bad.source_ports.as_ref(),
            _ => None,
        }
    }
}

/// A typical time against its baseline.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shift {
    /// The name of what was timed, such as `ping`.
    pub metric: &'static str,
    pub ours: Millis,
    pub baseline: Millis,
    /// The typical peer's own median, where `baseline` is derived from differences within rounds and
    /// that peer served just the same rounds.
    pub peer_median: Option<Millis>,
    /// The p10 of the times whose median is `ours`, where it is known.
    pub low_quantile: Option<Millis>,
    /// Where the true ratio lies with 95% confidence, if the samples can tell.
    pub interval: Option<[f64; 2]>,
    pub persistence: Option<Persistence>,
    /// The probability that any subject of a healthy cluster is slow so often, if it can be computed.
    pub chance: Option<f64>,
    /// The size of a typical response, where the time is that of a transfer.
    pub bytes: Option<u64>,
}

impl Shift {
    pub const KERNEL_RTT: &str = "kernel round trip";
    /// The same, against the broker's own in an earlier run.
    pub const KERNEL_RTT_SINCE: &str = "kernel round trip, now against before,";

    pub fn new(metric: &'static str, ours: Millis, baseline: Millis) -> Self {
        Self {
            metric,
            ours,
            baseline,
            peer_median: None,
            low_quantile: None,
            interval: None,
            persistence: None,
            chance: None,
            bytes: None,
        }
    }

    /// With the baseline that a reader finds in the table of medians, if one is comparable.
    pub fn as_shown(self) -> Self {
        Self { baseline: self.peer_median.unwrap_or(self.baseline), ..self }
    }

    pub fn extra_time(&self) -> Millis {
        self.ours - self.baseline
    }

    pub fn ratio(&self) -> f64 {
        self.ours / self.baseline
    }
}

/// The speed of a broker's disk or of its link.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rate {
    pub of: Device,
    pub ours: MibPerSec,
    pub baseline: MibPerSec,
    /// Otherwise the baseline is the least that any healthy one delivers.
    pub is_against_peers: bool,
    pub persistence: Persistence,
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Device {
    Disk,
    Link,
}

/// In how many parts of the run a subject was slow.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Persistence {
    pub slow: usize,
    pub total: usize,
    /// The name of one part, such as `round`.
    pub part: &'static str,
}

/// How often a rare event happened, against its baseline.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Excess {
    /// The name of one event, such as `stall`.
    pub event: &'static str,
    pub count: u64,
    /// The requests in which it could have happened.
    pub requests: u64,
    /// The count that the baseline's rate would give.
    pub expected: f64,
    /// The probability that any subject of a healthy cluster has so many.
    pub chance: f64,
    /// Where events are long waits.
    pub waits: Option<LongWaits>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LongWaits {
    pub longer_than: Millis,
    pub mean: Millis,
    /// The share of the subject's time that they took.
    pub time_share: f64,
    /// The baseline's p99, where a wait is a slow request.
    pub baseline: Option<Millis>,
}

impl From<Shift> for Figure {
    fn from(shift: Shift) -> Self {
        Self::Shift(shift)
    }
}

impl From<Excess> for Figure {
    fn from(excess: Excess) -> Self {
        Self::Excess(excess)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Loss {
    pub direction: Direction,
    /// The share of the packets that were lost, in the transfers that `pattern` picks out.
    pub rate: f64,
    /// Where it lies with 95% confidence.
    pub interval: [f64; 2],
    /// The peers' rate.
    pub baseline: f64,
    pub pattern: LossPattern,
}

#[derive(Debug, Clone, PartialEq)]
pub enum LossPattern {
    Steady,
    /// Only these many `transfers` lost packets, and they lost many.
    Bursts {
        transfers: u64,
        of: u64,
    },
    SourcePorts(Vec<u16>),
}

/// Sizes are those of IP packets, in bytes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BlackHole {
    /// `None` if it is both, or if a TLS handshake stalled before they could be told apart.
    pub direction: Option<Direction>,
    pub largest_passed: u32,
    pub smallest_stalled: u32,
    /// The transfers with larger packets, all of which stalled.
    pub stalls: usize,
}

impl BlackHole {
    /// `None` if the run ended before the search did.
    pub fn exact_size(self) -> Option<u32> {
        (self.smallest_stalled - self.largest_passed == 1).then_some(self.largest_passed)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FlowTrouble {
    Failed,
    SlowHandshake,
    /// Even its fastest ping.
    Late,
    SlowTransfer,
}

/// The fresh connections to one broker that had one kind of trouble.
#[derive(Debug, Clone, PartialEq)]
pub struct BadFlows {
    pub trouble: FlowTrouble,
    pub count: u64,
    pub total: u64,
    /// The median, against the broker's better connections.
    pub extra_time: Option<Millis>,
    /// When each began.
    pub at_s: Vec<Seconds>,
    /// If the trouble follows the port.
    pub source_ports: Option<Vec<u16>>,
    /// Whether some port was tried again, and had it every time.
    pub is_always_on_a_port: bool,
}

impl BadFlows {
    pub fn share(&self) -> Option<f64> {
        (self.total > 0).then(|| self.count as f64 / self.total as f64)
    }
}

/// The small requests that took far longer than the broker's typical one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LateShare {
    pub count: u64,
    pub requests: u64,
    /// The median.
    pub by: Millis,
    /// The peers' share.
    pub baseline: f64,
}

impl LateShare {
    pub fn share(self) -> f64 {
        self.count as f64 / self.requests.max(1) as f64
    }
}

/// The requests that waited for the lock which an append holds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct WriteWaits {
    pub count: u64,
    pub requests: u64,
    /// The p90 of the waits. Each may span several appends.
    pub time: Millis,
    /// How often the ping beside a request was the one that waited.
    pub of_pings: u64,
}

/// The other ends of a subject's replication links.
#[derive(Debug, Clone, PartialEq)]
pub enum Partners {
    /// The subject follows these.
    Leaders(Vec<BrokerId>),
    /// The subject leads these.
    Followers(Vec<BrokerId>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct OutOfSync {
    pub partners: Partners,
    pub partitions: usize,
    /// The offsets by which the followers were behind, at first and at last.
    pub behind: Option<[u64; 2]>,
}

/// How long followers take to reach their leader's offsets.
#[derive(Debug, Clone, PartialEq)]
pub struct SlowReplication {
    pub partners: Partners,
    pub median: Millis,
    pub p90: Millis,
    /// The median of the quicker links between other brokers.
    pub baseline: Millis,
}
