//! What one check can conclude, and the figures that it rests on. `report` puts them into words.

use super::{Cause, Millis, Seconds};

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Untested(Untested),
    Clear(RuledOut),
    /// Too much to call healthy, and too little to call a fault.
    Doubtful(Doubt, Evidence),
    Proven(Evidence),
}

impl Outcome {
    pub fn is_proven(&self) -> bool {
        matches!(self, Self::Proven(_))
    }

    /// Whether it stands in the way of `healthy` without being a finding.
    pub fn is_open(&self) -> bool {
        match self {
            Self::Doubtful(..) => true,
            Self::Untested(why) => why.is_lack_of_evidence(),
            Self::Clear(_) | Self::Proven(_) => false,
        }
    }

    pub fn evidence(&self) -> Option<&Evidence> {
        match self {
            Self::Doubtful(_, evidence) | Self::Proven(evidence) => Some(evidence),
            Self::Untested(_) | Self::Clear(_) => None,
        }
    }

    /// Lowers a proven outcome to a doubt when `applies`.
    pub fn doubt_if(self, applies: bool, doubt: Doubt) -> Self {
        match self {
            Self::Proven(evidence) if applies => Self::Doubtful(doubt, evidence),
            other => other,
        }
    }

    /// Adds figures that help a reader to believe the outcome. They decide nothing.
    pub fn supported_by(self, figures: impl IntoIterator<Item = Figure>) -> Self {
        self.edit_evidence(|evidence| evidence.supporting.extend(figures))
    }

    /// Shows `figure` in place of the one that decided, where that held an allowance.
    pub fn shown_as(self, figure: Figure) -> Self {
        self.edit_evidence(|evidence| evidence.main = figure)
    }

    /// Names another cause than the rule's own when `applies`.
    pub fn cause_if(self, applies: bool, cause: Cause) -> Self {
        self.edit_evidence(|evidence| {
            if applies {
                evidence.cause = Some(cause);
            }
        })
    }

    /// The more severe of two outcomes, or the first if they are of one kind.
    pub fn most_severe(self, other: Self) -> Self {
        let severity = |outcome: &Self| match outcome {
            Self::Untested(_) => 0,
            Self::Clear(_) => 1,
            Self::Doubtful(..) => 2,
            Self::Proven(_) => 3,
        };
        if severity(&other) > severity(&self) { other } else { self }
    }

    fn edit_evidence(mut self, edit: impl FnOnce(&mut Evidence)) -> Self {
        if let Self::Doubtful(_, evidence) | Self::Proven(evidence) = &mut self {
            edit(evidence);
        }
        self
    }
}

/// Why a check could not be made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Untested {
    NeedsDiagnose,
    /// The probe that the check needs gave too few times: it does not apply to this cluster, or the
    /// release that saved the result did not have it.
    NotProbed,
    /// No chosen partition with readable records has a replica on the broker.
    NoReadablePartition,
    /// The kernel does not count packets that arrive out of order.
    NoKernelCounters,
    NoOtherReplica,
    /// Its responses were too small to time a transfer, or all its bytes had been read before.
    NoLargeReads,
    NotResponding,
    TooFewFetches {
        needed: u64,
    },
    TooFewRounds {
        needed: usize,
    },
    NoPeer,
    /// Its responses were much smaller than its peers', which could hide a fault.
    SmallerResponses,
}

impl Untested {
    /// Whether the run itself fell short. Then no verdict is `healthy`; the other reasons are
    /// limits of the command, the cluster or this host, which a verdict only lists.
    pub fn is_lack_of_evidence(self) -> bool {
        matches!(
            self,
            Self::TooFewFetches { .. }
                | Self::TooFewRounds { .. }
                | Self::NoPeer
                | Self::SmallerResponses
        )
    }
}

/// What a clear check has ruled out.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum RuledOut {
    /// The condition either holds or does not, and it did not.
    Absent,
    /// A typical time more than `excess` above the baseline. That of `metric` was `measured`.
    Time { excess: Millis, metric: &'static str, measured: Millis },
    /// Events of `longer_than` that take this share of the time.
    TimeShare { longer_than: Millis, share: f64 },
    /// Events in this share of the requests.
    RequestShare(f64),
    /// This many times the baseline's packets out of order.
    Reordering(f64),
}

impl RuledOut {
    /// A bound that holds wherever either does.
    pub fn weaker(self, other: Self) -> Self {
        match (self, other) {
            (
                Self::TimeShare { longer_than: a, share: x },
                Self::TimeShare { longer_than: b, share: y },
            ) => Self::TimeShare { longer_than: a.max(b), share: x.max(y) },
            _ if other > self => other,
            _ => self,
        }
    }
}

/// Why evidence falls short of proof.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    TooSmall,
    TooFewEvents,
    CouldBeChance,
    /// It showed in only part of the run.
    NotPersistent,
    RunTooShort,
    /// This host waited for its cores, which lengthens whatever it times.
    BusyHost,
    /// Packets came out of order, which some healthy paths do too, and nothing else points to loss.
    OnlyReordering,
    SomePartitionsOnly,
    /// At a set rate its fetches queued, although each was not much slower.
    FellBehindRate,
    /// It failed at some point, but not for long enough to be called unreachable.
    BriefFailure,
    /// The figures include those of a client whose path is slow.
    SlowPath,
    /// The partition is slow, but its broker may be faulty.
    SlowBroker,
    /// Most of its peers served nothing or failed too, so the cause may be the data or this host.
    NoHealthyPeers,
    /// Its times may hold reads from tiered storage.
    MayBeRemote,
}

impl Doubt {
    /// Whether the effect is as large as a fault's, so that a second run can settle it.
    pub fn needs_only_more_evidence(self) -> bool {
        matches!(
            self,
            Self::TooFewEvents
                | Self::CouldBeChance
                | Self::NotPersistent
                | Self::RunTooShort
                | Self::BusyHost
                | Self::OnlyReordering
        )
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Evidence {
    /// The figure that decided.
    pub main: Figure,
    pub supporting: Vec<Figure>,
    /// Set where the figures point to another cause than the rule's own.
    pub cause: Option<Cause>,
}

impl<F: Into<Figure>> From<F> for Evidence {
    fn from(main: F) -> Self {
        Self { main: main.into(), supporting: Vec::new(), cause: None }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Figure {
    Shift(Shift),
    Excess(Excess),
    /// `count` of `total` of the things that `name` names.
    Count {
        name: &'static str,
        count: usize,
        total: usize,
    },
    /// The packets that arrive out of order in one of its better reads.
    ReorderedPackets {
        ours: f64,
        baseline: f64,
    },
    /// It did not respond; with the last error, if there was one.
    NoResponse(Option<String>),
    /// What it responded with in place of records.
    FetchError(String),
    /// It should hold replicas, and the cluster does not list it as live.
    NotLive,
    Throttled(Seconds),
}

/// A typical time against its baseline.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shift {
    /// The name of what was timed, such as `ping`.
    pub metric: &'static str,
    pub ours: Millis,
    pub baseline: Millis,
    /// Where the true ratio lies with 95% confidence, if the samples can tell.
    pub interval: Option<[f64; 2]>,
    pub persistence: Option<Persistence>,
    /// The probability that any subject of a healthy cluster is slow so often, if it can be computed.
    pub chance: Option<f64>,
    /// The size of a typical response, where the time is that of a transfer.
    pub bytes: Option<u64>,
}

impl Shift {
    pub fn new(metric: &'static str, ours: Millis, baseline: Millis) -> Self {
        Self {
            metric,
            ours,
            baseline,
            interval: None,
            persistence: None,
            chance: None,
            bytes: None,
        }
    }

    pub fn extra_time(&self) -> Millis {
        self.ours - self.baseline
    }

    pub fn ratio(&self) -> f64 {
        self.ours / self.baseline
    }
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
