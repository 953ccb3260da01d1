//! What one check can conclude. `report` puts it into words.

use super::{Cause, Device, Figure, MibPerSec, Millis};

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Untested(Untested),
    Clear(RuledOut),
    /// Too much to call healthy, and too little to call a fault.
    Doubtful(Doubt, Evidence),
    Proven(Evidence),
}

impl Outcome {
    pub const NOT_PROBED: Self = Self::Untested(Untested::NotProbed);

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

    pub fn in_log_dir(self, log_dir: Option<String>) -> Self {
        self.edit_evidence(|evidence| evidence.log_dir = log_dir)
    }

    /// The more severe of two outcomes, or the first if they are of one kind.
    pub fn most_severe(self, other: Self) -> Self {
        if other.severity() > self.severity() { other } else { self }
    }

    pub fn severity(&self) -> u8 {
        match self {
            Self::Untested(_) => 0,
            Self::Clear(_) => 1,
            Self::Doubtful(..) => 2,
            Self::Proven(_) => 3,
        }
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
    /// The connections make no use of what it tests, so no verdict lists it.
    NotApplicable,
    /// The probe that the check needs did not run, or gave too few times.
    NotProbed,
    /// No chosen partition with readable records has a replica on the broker.
    NoReadablePartition,
    /// The kernel does not give the figures of a TCP connection.
    NoKernelCounters,
    /// The broker, or a proxy, takes no padded requests.
    NoUploads,
    /// Connections to its peers lack TCP's window scaling too.
    NoWindowScaling,
    NoOtherReplica,
    /// Its responses were too small to time a transfer, or all its bytes had been read before.
    NoLargeReads,
    /// Its first reads were no slower than those from its page cache.
    NoColdReads,
    /// It differs from its peers by less than a fault would, and its load or its settings explain that.
    Explained,
    /// Its limits on clients left no room for the connections or requests that the check needs.
    Limited,
    /// Another check has found a fault of this kind.
    FoundOtherwise,
    NotResponding,
    /// No address that we have leads to it.
    NotReached,
    /// It leads no partition that we may see, and we may not read its settings.
    NoProofOfIdentity,
    /// Too few writes to the chosen partitions were seen on the broker.
    NoWrites,
    NotAskedToWrite,
    /// It leads no partition of `--write-topic`, or the writes failed.
    NoOwnWrites,
    NoDescribeProducers,
    NoFollowerOffsets,
    /// Redpanda lists every replica as in sync, and tells nothing of its appends.
    Redpanda,
    /// Replicas on it are outside the ISR, and lack no record.
    MayBeObserver,
    /// It has writes, but too few on partitions that it shares with another examined broker.
    NoTimedLinks,
    NoLogDirs,
    NoDiskSizes,
    /// Writes are as slow on its peers.
    PeersWriteSlowly,
    /// Slow writes at one end hold up all of its links.
    BehindSlowWrites,
    /// In a large cluster, it was not among the brokers that were examined closely.
    OnlyScreened,
    /// No producer reports its latency to the broker.
    NoClientReports,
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
    /// Whether the run fell short of a broker. Then no verdict is `healthy`; the other reasons are
    /// limits of the command, the cluster or this host, which a verdict only lists.
    pub fn is_lack_of_evidence(self) -> bool {
        matches!(
            self,
            Self::TooFewFetches { .. }
                | Self::TooFewRounds { .. }
                | Self::Limited
                | Self::NoPeer
                | Self::NoReadablePartition
                | Self::SmallerResponses
        )
    }
}

/// What a clear check has ruled out.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum RuledOut {
    /// The condition either holds or does not, and it did not.
    Absent,
    /// A typical time more than `excess` above the baseline. That of `metric` was `measured`, for so
    /// many `bytes` if it is a transfer's.
    Time { excess: Millis, metric: &'static str, measured: Millis, bytes: Option<u64> },
    /// A disk or a link that is slower than `below`. The broker's own was `measured`.
    Rate { below: MibPerSec, measured: MibPerSec, of: Device },
    /// Events of `longer_than` that take this share of the time.
    TimeShare { longer_than: Millis, share: f64 },
    /// Events in this share of the requests.
    RequestShare(f64),
    /// Requests that are late `by` this much, in this share.
    LateShare { by: Millis, share: f64 },
    /// Trouble on this share of the connections.
    ConnectionShare(f64),
    /// Dropped packets of up to this many bytes.
    PacketSize(u32),
    /// Loss of this share of the packets.
    Loss(f64),
    /// This many times the baseline's packets out of order.
    Reordering(f64),
    /// Loss so heavy that it makes TCP wait for its retransmission timer.
    Timeouts,
    /// Appends that take this long, but for so many log directories that saw too few.
    Writes { idle_dirs: usize, longer_than: Millis },
    /// Appends that stall for this long.
    WriteStalls(Millis),
    /// Followers that take this much longer than those of other links.
    Replication(Millis),
    /// A disk of which this share is used.
    DiskUse(f64),
}

impl RuledOut {
    /// A bound that holds wherever either does.
    pub fn weaker(self, other: Self) -> Self {
        match (self, other) {
            (
                Self::TimeShare { longer_than: a, share: x },
                Self::TimeShare { longer_than: b, share: y },
            ) => Self::TimeShare { longer_than: a.max(b), share: x.max(y) },
            (
                Self::Writes { idle_dirs: a, longer_than: x },
                Self::Writes { idle_dirs: b, longer_than: y },
            ) => Self::Writes { idle_dirs: a + b, longer_than: x.max(y) },
            (Self::Rate { .. }, Self::Rate { .. }) if other < self => other,
            (Self::Rate { .. }, Self::Rate { .. }) => self,
            (Self::PacketSize(a), Self::PacketSize(b)) => Self::PacketSize(a.min(b)),
            _ if other > self => other,
            _ => self,
        }
    }

    /// Whether a check with this bound would have seen a fault with that figure.
    pub fn covers(self, figure: &Figure) -> bool {
        match (self, figure) {
            (Self::TimeShare { longer_than, .. }, Figure::Excess(events)) => {
                events.waits.is_none_or(|waits| waits.mean >= longer_than)
            }
            (Self::Time { excess, .. }, Figure::Shift(shift)) => shift.extra_time() >= excess,
            (Self::Rate { below, measured, .. }, Figure::Rate(rate)) => {
                below >= rate.ours || measured >= rate.ours * 1.5
            }
            (Self::ConnectionShare(bound), Figure::BadFlows(bad)) => bad.share() >= Some(bound),
            (Self::Loss(bound), Figure::Loss(loss)) => loss.rate >= bound,
            (Self::Reordering(_) | Self::Timeouts, Figure::Loss(_)) => false,
            (Self::PacketSize(passed), Figure::BlackHole(hole)) => passed >= hole.smallest_stalled,
            (Self::LateShare { share, .. }, Figure::LateShare(late)) => late.share() >= share,
            (Self::Writes { idle_dirs, longer_than }, Figure::WriteWaits(waits)) => {
                idle_dirs == 0 && waits.time >= longer_than
            }
            (Self::Replication(excess), Figure::SlowReplication(slow)) => {
                slow.p90 - slow.baseline >= excess
            }
            _ => true,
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
    /// Many of its pings waited, as they do when its threads or this host's wait for a core.
    BusyBroker,
    /// It takes no longer than a healthy disk would add, and its peers may have read from their caches.
    MayBeColdCache,
    /// It takes no longer than Kafka's default buffer needs from so far, and its peers may have larger ones.
    MayBeBuffer,
    /// Its peers' longer transfers may hide as much of their disks' time.
    MayBeHidden,
    /// It has no peers to show whether this host's own route has changed.
    MayBeThisHost,
    /// Its rate fits the pace of BBR, which its peers may not use.
    MayBePaced,
    /// Its rate varies as that of a cipher does, or most of a peer's reads are no faster.
    MayBeProcessor,
    /// It is slow only beside what its peers would take from as near as it is.
    SlowForItsDistance,
    /// In a watch, the diagnosis before it did not find it.
    NotConfirmed,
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
    /// Most of its peers show it too.
    SharedByPeers,
    /// It showed on the connection of the rounds, and not on most fresh ones.
    OneConnection,
    /// Its TLS is slow too, as in a JVM that has just started.
    WarmingUp,
    /// Requests pile up during a long pause, and then compete with each other.
    AfterPause,
    /// Its peers had too few writes to show the same.
    IdlePeers,
    /// Requests that take no lock were late too.
    OtherRequestsToo,
    /// A leader holds a log's lock for more than the write.
    OnlyAsLeader,
    /// A request that is sent again is as late as one that waited.
    MayBeRetransmitted,
    MayBeCatchingUp,
    /// Replicas are being copied to or from it, in a reassignment or after a restart.
    CopyingReplicas,
    /// Appends may be slow at one end of the link.
    MayBeSlowWrites,
    /// Only one of its links is surely slow.
    OneLink,
    /// It has as many replicas in sync as is usual, and we may not list reassignments.
    MayBeReassigned,
    /// A write with `acks=all` waits for both.
    LeaderOrFollowers,
    /// Too few producers use the broker to tell it from a producer or a path.
    FewClients,
    /// Other producers see no such delay.
    SomeClientsOnly,
    /// A producer's acks setting or its batches may explain it.
    MayBeSettings,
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
                | Self::BusyBroker
                | Self::MayBeColdCache
                | Self::NotConfirmed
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
    /// Set where only one of the broker's directories shows it.
    pub log_dir: Option<String>,
}

impl Evidence {
    /// With each time as [`super::Shift::as_shown`] gives it.
    pub fn as_shown(&self) -> Self {
        let mut shown = self.clone();
        for figure in std::iter::once(&mut shown.main).chain(&mut shown.supporting) {
            if let Figure::Shift(shift) = figure {
                *shift = shift.as_shown();
            }
        }
        shown
    }
}

impl<F: Into<Figure>> From<F> for Evidence {
    fn from(main: F) -> Self {
        Self { main: main.into(), supporting: Vec::new(), cause: None, log_dir: None }
    }
}
