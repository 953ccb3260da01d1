//! All that `diagnose` saw of one broker, before it is held against the others.

use super::handshakes::uses_tls;
use super::late_requests::LateRequests;
use super::{
    Disk, Link, PacketLoss, bad_flows, black_hole, has_timeout, has_waited_for_packet, is_busy,
};
use crate::analysis::thresholds::{
    MIN_LOSS, MIN_REORDERED_SHARE, MIN_ROUNDS, MIN_TIMEOUTS, STALL_MARGIN,
};
use crate::model::{
    BadFlows, BlackHole, Broker, BrokerId, BrokerProbeStats, BrokerRow, Direction, Flow,
    FlowTrouble, LossPattern, MibPerSec, Millis, MtuTrial, ParallelRead, ProbeResults, Read,
    ReplicaTimes, Round, Seconds, Untested, quantile, reordered_reads,
};

/// A broker that has not responded for this long at the end, beyond the interval of the pings, is unreachable.
const UNREACHABLE_AFTER: Seconds = Seconds(3.0);

pub struct ProbedBroker<'a> {
    pub broker: &'a Broker,
    pub row: &'a BrokerRow,
    pub pings: &'a BrokerProbeStats,
    /// Its part in each round that it took part in.
    pub rounds: Vec<(&'a Round, &'a ReplicaTimes)>,
    /// In the order in which they began.
    pub flows: Vec<&'a Flow>,
    pub mtu_trials: Vec<&'a MtuTrial>,
    /// The size of its median cached read, without the short rounds.
    pub bytes: Option<u64>,
    pub is_unreachable: bool,
    pub black_hole: Option<BlackHole>,
    pub bad_flows: Vec<BadFlows>,
    pub late: LateRequests,
    pub disks: Vec<Disk<'a>>,
    pub link: Option<Link>,
    /// The same by reads on several connections at once.
    pub parallel_link: Option<Link>,
    /// In the order of [`Direction::BOTH`].
    loss: [PacketLoss; 2],
}

/// One broker's share of a run's samples.
#[derive(Default)]
pub struct Samples<'a> {
    pub rounds: Vec<(&'a Round, &'a ReplicaTimes)>,
    pub flows: Vec<&'a Flow>,
    pub mtu_trials: Vec<&'a MtuTrial>,
    pub parallel_reads: Vec<&'a ParallelRead>,
}

impl<'a> ProbedBroker<'a> {
    pub fn new(
        row: &'a BrokerRow,
        pings: &'a BrokerProbeStats,
        samples: Samples<'a>,
        probes: &'a ProbeResults,
    ) -> Self {
        let Samples { rounds, mut flows, mtu_trials, parallel_reads } = samples;
        flows.sort_by(|a, b| a.at_s.total_cmp(&b.at_s));
        let sets: Vec<_> = rounds.iter().map(|&(_, set)| set).collect();
        let black_hole = black_hole::find(&mtu_trials);
        // The broker's kernel completes a TCP connect by itself, but not a TLS handshake.
        let has_response = |flow: &&&Flow| flow.ping.is_some() || flow.setup.tls.is_some();
        let last_flow = flows.iter().rfind(has_response).map(|flow| flow.at_s);
        let heard = [pings.last_response_s, sets.last().map(|set| set.at_s), last_flow];
        let is_silent = match heard.into_iter().flatten().reduce(|a, b| a.max(b)) {
            Some(last_heard) => {
                probes.elapsed_s - last_heard >= UNREACHABLE_AFTER + probes.ping_interval_s
            }
            None => pings.problem.is_some(),
        };
        let reads = || sets.iter().flat_map(|set| [set.first, set.cached]);
        let full = rounds.iter().filter(|(round, _)| !round.is_short);
        let bytes = quantile(full.map(|(_, set)| set.cached.bytes as f64), 0.5).map(|it| it as u64);
        let dirs = probes.write_path.iter().flat_map(|path| &path.log_dirs);
        Self {
            broker: &row.broker,
            disks: Disk::all(&rounds, dirs.filter(|dir| dir.broker == row.broker.id), pings.rtt),
            link: bytes.zip(pings.rtt).and_then(|(bytes, rtt)| {
                let cached = sets.iter().map(|set| set.cached);
                let of_flows = flows.iter().flat_map(|flow| flow.reads());
                Link::new(cached, of_flows, bytes, rtt, uses_tls(&flows))
            }),
            parallel_link: pings
                .rtt
                .and_then(|rtt| Link::of_parallel(&parallel_reads, rtt, uses_tls(&flows))),
            row,
            pings,
            bytes,
            // Behind a black hole, no TLS handshake may get through.
            is_unreachable: is_silent && black_hole.is_none() && !pings.got_no_connection(),
            black_hole,
            bad_flows: bad_flows::count(&flows, &pings.late_pings),
            late: LateRequests::new(pings, &sets, probes.elapsed_s),
            loss: Direction::BOTH
                .map(|way| PacketLoss::new(way, &flows, reads(), &pings.late_pings, pings.rtt)),
            rounds,
            flows,
            mtu_trials,
        }
    }

    pub fn id(&self) -> BrokerId {
        self.broker.id
    }

    /// The kernel's round trip of each of its fresh connections.
    pub fn round_trips(&self) -> impl Iterator<Item = Millis> {
        Flow::on_fresh_ports(self.flows.iter().copied()).filter_map(|flow| flow.rtt)
    }

    /// Their median; with few of them, that of its pings' connection if it is shorter.
    pub fn round_trip(&self) -> Option<Millis> {
        let of_pings = self.pings.rtt.filter(|_| self.round_trips().count() < MIN_ROUNDS);
        quantile(self.round_trips(), 0.5).into_iter().chain(of_pings).reduce(Millis::min)
    }

    /// By the reads that tested it furthest.
    pub fn best_link(&self) -> Option<&Link> {
        self.parallel_link.as_ref().or(self.link.as_ref())
    }

    pub fn is_busy(&self) -> bool {
        is_busy(&self.pings.ping_ms)
    }

    pub fn has_cold_reads(&self) -> bool {
        self.disks.iter().any(|disk| !disk.cold_reads.is_empty())
    }

    /// Its first and its cached reads.
    pub fn reads(&self) -> impl Iterator<Item = Read> {
        self.rounds.iter().flat_map(|(_, set)| [set.first, set.cached])
    }

    /// Its part in the rounds that were not short.
    pub fn full_rounds(&self) -> impl Iterator<Item = &ReplicaTimes> {
        self.rounds.iter().filter(|(round, _)| !round.is_short).map(|&(_, set)| set)
    }

    /// The first and the cached reads of those.
    pub fn full_reads(&self) -> impl Iterator<Item = Read> {
        self.full_rounds().flat_map(|set| [set.first, set.cached])
    }

    /// The reads on its fresh connections, which are smaller, and all of cached records.
    pub fn flow_reads(&self) -> impl Iterator<Item = Read> {
        self.flows.iter().flat_map(|flow| flow.reads())
    }

    /// Whether cached reads waited for retransmissions. Slow first reads then prove no slow disk,
    /// since most such waits may happen to hit those.
    pub fn waits_for_lost_packets(&self) -> bool {
        let cached = self.rounds.iter().map(|(_, set)| set.cached).chain(self.flow_reads());
        cached.filter(|&read| has_waited_for_packet(read)).count() >= MIN_TIMEOUTS
    }

    pub fn flows_with(&self, trouble: FlowTrouble) -> &BadFlows {
        self.bad_flows.iter().find(|bad| bad.trouble == trouble).expect("each kind is counted")
    }

    pub fn loss(&self, direction: Direction) -> &PacketLoss {
        &self.loss[direction as usize]
    }

    /// The share of its rounds' reads that had packets out of order.
    pub fn reordered_share(&self) -> Option<f64> {
        reordered_reads(self.full_reads()).map(|(reordered, reads)| reordered as f64 / reads as f64)
    }

    /// Whether many of those had, and some waited for the retransmission timer.
    pub fn has_heavy_loss(&self) -> bool {
        self.reordered_share() >= Some(MIN_REORDERED_SHARE)
            && self.reads().filter(|&read| has_timeout(read)).count() >= MIN_TIMEOUTS
    }

    /// Whether it surely loses packets.
    pub fn is_lossy(&self) -> bool {
        let shows_loss = |direction| {
            let own = self.loss(direction);
            let is_certain = direction == Direction::ToBroker
                || own.timeouts >= MIN_TIMEOUTS
                || matches!(own.pattern, LossPattern::SourcePorts(_));
            is_certain && own.is_frequent() && own.affected.rate() >= MIN_LOSS
        };
        Direction::BOTH.into_iter().any(shows_loss) || self.has_heavy_loss()
    }

    /// How many of its first and of its cached reads stalled, against the quickest read of those bytes.
    pub fn stalled_reads(&self) -> [u64; 2] {
        let times: [fn(&ReplicaTimes) -> Millis; 2] =
            [ReplicaTimes::first_reads, |set| set.cached.total];
        times.map(|time| {
            let stalled = self.rounds.iter().filter(|(round, own)| {
                let ours = time(own) - own.slow_start(self.pings.rtt);
                round.replica_times.iter().any(|other| STALL_MARGIN.is_reached(ours, time(other)))
            });
            stalled.count() as u64
        })
    }

    /// Whether a first read stalled on a path without loss, and its disk was then spared for good.
    /// The limiter cannot afford to wait for proof.
    pub fn was_spared_after_stall(&self) -> bool {
        let last_fresh = self.rounds.iter().rfind(|(round, _)| round.fresh);
        // Of a read that was cut, the part that stalled may not have been timed.
        last_fresh.is_some_and(|(round, set)| {
            set.is_disk_spared && (round.is_cut || self.is_first_held(set))
        }) && !self.is_lossy()
    }

    /// Whether its first read stalled, against the same from its own page cache.
    fn is_first_held(&self, set: &ReplicaTimes) -> bool {
        STALL_MARGIN
            .is_reached(set.first_reads() - set.slow_start(self.pings.rtt), set.cached.total)
    }

    /// The mean rate of its first reads, where only those stall, as under a cap on its disk.
    pub fn capped_disk_rate(&self) -> Option<MibPerSec> {
        let fresh =
            || self.rounds.iter().filter(|(round, _)| round.times_disks()).map(|&(_, set)| set);
        let time: Millis = fresh().map(|set| set.first_reads() - set.cached.total).sum();
        let bytes = fresh().map(|set| set.first.bytes).fold(0, u64::saturating_add);
        let count = |has: &dyn Fn(&ReplicaTimes) -> bool| fresh().filter(|set| has(set)).count();
        let first = count(&|set| self.is_first_held(set));
        let cached = count(&|set| STALL_MARGIN.is_reached(set.cached.total, set.first.total));
        (first >= MIN_ROUNDS * (cached + 1) && time > Millis::ZERO && !self.is_lossy())
            .then(|| MibPerSec::of(bytes, time.seconds()))
    }

    /// Why a check has too few of the kernel's figures.
    pub fn lacks_kernel_figure(&self) -> Untested {
        match self.pings.rtt.is_none() && self.pings.ping_ms.count() > 0 {
            true => Untested::NoKernelCounters,
            false => Untested::NotProbed,
        }
    }

    /// Why a check has too few uploads, or too few counts of their packets.
    pub fn lacks_uploads(&self) -> Untested {
        let mut connected = self.flows.iter().filter(|flow| flow.problem.is_none()).peekable();
        match connected.peek().is_some() && connected.all(|flow| flow.upload.is_none()) {
            true => Untested::NoUploads,
            false => self.lacks_kernel_figure(),
        }
    }
}
