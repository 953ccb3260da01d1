//! What else can make a healthy broker look faulty. A rule names those that concern it as its guards.

use super::baselines::{Leaders, Replicas};
use super::estimates::{Leader, ProbedBroker, count_timeouts};
use super::host;

use super::thresholds::{
    FETCH_SHARE_OF_DELAY, MIN_DELAY, MIN_DURATION, MIN_FLOWS, MIN_TIMEOUTS, ROUND_TRIPS_PER_SETUP,
    STALL_MARGIN,
};
use crate::model::{Direction, Doubt, Evidence, Excess, Figure, Flow, Millis, quantile};

/// Where the better TLS handshakes take this much work, the others may outlast a flow's timeout.
const VERY_SLOW_TLS: Millis = Millis(250.0);
/// On a busy broker, a network thread may be held for this many times the better handshakes.
const HANDSHAKES_IN_A_ROW: f64 = 4.0;
/// With TLS on a busy broker, a time must be this many times its baseline to prove anything.
const BUSY_TLS_RATIO: f64 = 6.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Confounder {
    /// This host waited for its cores, which lengthens whatever it times.
    ClientBusy,
    /// A quarter of the broker's pings waited, as when its threads wait for a core.
    BrokerBusy,
    /// It was so busy, and also had to encrypt.
    BrokerBusyWithTls,
    /// It was so busy, the path reorders, and only late pings speak of retransmission timeouts.
    BrokerBusyWhileReordering,
    /// It was so busy, and its pauses are no longer than a few of our own TLS handshakes.
    BrokerBusyWithHandshakes,
    /// This host's link was full, and so drops the packets of whichever broker sends fastest.
    ClientLinkFull,
    /// The broker's TLS handshakes are slower than its peers', as in a JVM that has just started. Without
    /// TLS, nothing shows that.
    JvmWarmingUp,
    /// The same, beyond what the delay of its pings explains.
    JvmWarmingUpBeyondDelay,
    /// Even its better TLS handshakes are so slow that the others may simply run out of time.
    TlsTimeouts,
    /// The rounds happened to get a slow connection: their pings are late, and those of the better fresh
    /// connections are not.
    OneSlowConnection,
    /// Some trouble follows the source port, and both connections of the pings may be on that link.
    BadLink,
    /// Its cached reads waited for retransmissions, and more such waits may happen to hit other reads.
    Retransmissions,
    /// Several of its transfers lost packets, however few of all packets that is.
    LossyTransfers,
    /// Its cached reads and its pings stalled at least half as often as its first reads.
    OtherStalls,
    /// It stood still for seconds. Requests pile up meanwhile, and then compete with each other.
    AfterPause,
    /// Only the logs that it leads had waits. A leader also holds the lock while it checks a batch.
    OnlyAsLeader,
    /// Replicas are being copied to or from it, in a reassignment or after a restart.
    CopyingReplicas,
    /// Some of its fetches may have come from tiered storage.
    TieredStorage,
    /// It may have read from its disk, and its peers from their page caches.
    ColdCache,
    /// It was read for so short a time that one garbage collection may be all that was seen.
    ShortRun,
}

/// Lowers a proven outcome to a doubt where its confounder is present.
#[derive(Clone, Copy)]
pub struct Guard {
    pub by: Confounder,
    /// Whether the evidence is more than the confounder can explain.
    pub unless: fn(&Evidence) -> bool,
}

/// Those of every test that times the reads of the rounds.
pub const OF_READS: &[Guard] = &[
    Confounder::JvmWarmingUp.always(),
    Confounder::BrokerBusyWithTls.unless(is_gross),
    Confounder::OneSlowConnection.always(),
];

impl Confounder {
    pub const fn always(self) -> Guard {
        self.unless(|_| false)
    }

    pub const fn unless(self, unless: fn(&Evidence) -> bool) -> Guard {
        Guard { by: self, unless }
    }

    pub fn doubt(self) -> Doubt {
        match self {
            Self::ClientBusy | Self::ClientLinkFull => Doubt::BusyHost,
            Self::BrokerBusy
            | Self::BrokerBusyWithTls
            | Self::BrokerBusyWhileReordering
            | Self::BrokerBusyWithHandshakes => Doubt::BusyBroker,
            Self::ColdCache => Doubt::MayBeColdCache,
            Self::JvmWarmingUp | Self::JvmWarmingUpBeyondDelay | Self::TlsTimeouts => {
                Doubt::WarmingUp
            }
            Self::OneSlowConnection | Self::BadLink => Doubt::OneConnection,
            Self::Retransmissions | Self::LossyTransfers => Doubt::MayBeRetransmitted,
            Self::OtherStalls => Doubt::CouldBeChance,
            Self::AfterPause => Doubt::AfterPause,
            Self::OnlyAsLeader => Doubt::OnlyAsLeader,
            Self::CopyingReplicas => Doubt::CopyingReplicas,
            Self::TieredStorage => Doubt::MayBeRemote,
            Self::ShortRun => Doubt::RunTooShort,
        }
    }

    pub fn is_in_diagnosis(
        self,
        measured: &Replicas,
        probed: &ProbedBroker,
        found: &Evidence,
    ) -> bool {
        let (id, writes) = (probed.id(), measured.writes.as_ref());
        let is_busy = probed.is_busy() || writes.is_some_and(|writes| writes.appends.is_busy(id));
        match self {
            Self::BrokerBusy => is_busy,
            Self::BrokerBusyWithTls => is_busy && probed.uses_tls(),
            Self::BrokerBusyWhileReordering => {
                let loss = probed.loss(Direction::FromBroker);
                is_busy
                    && loss.all.transfers > 0
                    && loss.may_be_reordering
                    && count_timeouts(probed.reads(), &[]) < MIN_TIMEOUTS
            }
            Self::BrokerBusyWithHandshakes => is_busy && handshakes_explain(probed, found),
            Self::JvmWarmingUp => measured.has_slow_tls(probed, Millis::ZERO),
            Self::JvmWarmingUpBeyondDelay => {
                let delay = measured.distances.of(id).beyond_peers;
                measured.has_slow_tls(probed, delay * ROUND_TRIPS_PER_SETUP)
            }
            Self::TlsTimeouts => probed.handshake_work() >= Some(VERY_SLOW_TLS),
            Self::OneSlowConnection => is_on_slow_connection(measured, probed),
            Self::BadLink => probed.bad_flows.iter().any(|bad| bad.source_ports.is_some()),
            Self::Retransmissions => probed.waits_for_lost_packets(),
            Self::LossyTransfers => {
                Direction::BOTH.iter().any(|&way| probed.loss(way).is_frequent())
            }
            Self::OtherStalls => {
                let [first, cached] = probed.stalled_reads();
                let pings = probed.late.pings.iter().filter(|late| late.ms >= STALL_MARGIN.floor);
                2 * (cached + pings.count() as u64) >= first
            }
            Self::AfterPause => probed.late.long_pauses().next().is_some(),
            Self::OnlyAsLeader => writes.is_some_and(|writes| {
                writes.appends.waits_only_as_leader(id) && writes.catch_ups.slowest_of(id).is_none()
            }),
            Self::CopyingReplicas => writes.is_some_and(|writes| writes.followers.is_copying(id)),
            // A diagnosis keeps to a low rate and to local offsets, reads twice, and takes seconds.
            Self::ClientBusy
            | Self::ClientLinkFull
            | Self::TieredStorage
            | Self::ColdCache
            | Self::ShortRun => false,
        }
    }

    pub fn is_in_perf(self, measured: &Leaders, leader: &Leader) -> bool {
        let fetches = leader.fetches.as_ref();
        match self {
            Self::ClientBusy => host::is_contended(&measured.run.host),
            Self::ClientLinkFull => host::full_link(measured.run).is_some(),
            Self::TieredStorage => fetches.is_some_and(|own| own.may_be_remote),
            Self::ColdCache => leader.may_be_cold(measured.run),
            Self::ShortRun => fetches.is_some_and(|own| own.active < MIN_DURATION),
            // Only the probes of a diagnosis tell the others.
            _ => false,
        }
    }
}

/// Whether a time is so many times its baseline that a busy broker's encrypting does not explain it.
pub fn is_gross(evidence: &Evidence) -> bool {
    matches!(evidence.main, Figure::Shift(shift) if shift.ratio() >= BUSY_TLS_RATIO)
}

fn handshakes_explain(probed: &ProbedBroker, found: &Evidence) -> bool {
    let Figure::Excess(Excess { waits: Some(waits), .. }) = found.main else { return false };
    probed.handshake_work().is_some_and(|one| waits.mean <= one * HANDSHAKES_IN_A_ROW)
}

fn is_on_slow_connection(measured: &Replicas, probed: &ProbedBroker) -> bool {
    let delay = measured.ping.extra_time(probed.id());
    let better = |of: &ProbedBroker| {
        let fresh = Flow::on_fresh_ports(of.flows.iter().copied());
        quantile(fresh.filter_map(|flow| flow.ping), 0.25).map(f64::from)
    };
    delay >= MIN_DELAY
        && probed.flows.len() >= MIN_FLOWS
        && better(probed)
            .zip(measured.among_peers(probed, better))
            .is_some_and(|(ours, theirs)| Millis(ours - theirs) < delay * FETCH_SHARE_OF_DELAY)
}
