//! Counts one broker's lost packets in one direction, whatever its peers show.

use super::source_ports;
use crate::analysis::stats::poisson_interval;
use crate::analysis::thresholds::{
    MIN_LOSS, MIN_LOSSY_TRANSFERS, PACKETS_BEHIND_LOSS, RETRANSMISSION_GAP,
};
use crate::model::{
    Direction, Flow, LatePing, Loss, LossPattern, Millis, Read, SentPackets, Upload,
};

/// Loss comes in bursts if it hit several transfers and at most this share of them, and
/// either hit reads within this share of their packets, or took so many packets of each upload.
const BURST_MAX_SHARE: f64 = 0.6;
const BURST_EARLY_SHARE: f64 = 0.3;
const BURST_LOST_PER_UPLOAD: u64 = 3;
/// A path reorders if the kernel saw that in this share of the uploads.
const REORDERING_UPLOADS: f64 = 0.2;
/// From this rate on, real loss also makes some request wait for the retransmission timer.
const LOSS_WITH_TIMEOUTS: f64 = 0.025;
/// Where a smaller share of the retransmissions was needed, the rest may be lost reports of duplicates.
const MIN_LOST_SHARE: f64 = 0.1;

/// The sum over some transfers.
#[derive(Debug, Clone, Copy, Default)]
pub struct Count {
    pub transfers: u64,
    /// Those that lost any packet. Packets are often lost together, so these are what chance counts.
    pub lossy_transfers: u64,
    pub lost: u64,
    /// The packets whose fate is known. In a read, that is up to the first lost one.
    pub watched: u64,
    packets: u64,
}

impl Count {
    fn of(lost: u32, watched: u32, packets: u32) -> Self {
        let (lost, packets) = (u64::from(lost), u64::from(packets));
        Self {
            transfers: 1,
            lossy_transfers: lost.min(1),
            lost,
            watched: u64::from(watched).max(lost),
            packets,
        }
    }

    /// A packet counts as lost where others arrived behind its gap.
    pub fn of_read(read: Read) -> Option<Self> {
        let lost = u32::from(read.hole.is_some());
        Some(Self::of(lost, read.in_order?.saturating_add(lost), read.packets?))
    }

    /// A packet counts as lost where it was sent again, and did not arrive twice.
    pub fn of_upload(upload: Upload) -> Option<Self> {
        upload.packets.map(|sent| Self::of(sent.lost(), sent.sent, sent.sent))
    }

    /// One for each transfer of the flow.
    fn of_flow(flow: &Flow, direction: Direction) -> impl Iterator<Item = Self> {
        flow.transfers().filter_map(move |transfers| match direction {
            Direction::FromBroker => Self::of_read(transfers.read?),
            Direction::ToBroker => Self::of_upload(transfers.upload?),
        })
    }

    pub fn sum(counts: impl Iterator<Item = Self>) -> Self {
        counts.fold(Self::default(), |a, b| Self {
            transfers: a.transfers + b.transfers,
            lossy_transfers: a.lossy_transfers + b.lossy_transfers,
            lost: a.lost + b.lost,
            watched: a.watched + b.watched,
            packets: a.packets + b.packets,
        })
    }

    pub fn rate(self) -> f64 {
        self.lost as f64 / self.watched.max(1) as f64
    }

    /// Lossy transfers for each packet.
    pub fn event_rate(self) -> Option<f64> {
        (self.watched > 0).then(|| self.lossy_transfers as f64 / self.watched as f64)
    }

    /// Where the rate lies with 95% confidence.
    pub fn interval(self) -> [f64; 2] {
        let per_event = (self.lost as f64 / self.lossy_transfers.max(1) as f64).max(1.0);
        poisson_interval(self.lossy_transfers)
            .map(|events| (events * per_event / self.watched.max(1) as f64).min(1.0))
    }
}

pub struct PacketLoss {
    direction: Direction,
    pub all: Count,
    /// Without the rounds, which all take one path.
    pub on_flows: Count,
    pub pattern: LossPattern,
    /// The transfers that the pattern picks out.
    pub affected: Count,
    /// Whether what was counted may be packets that were only late.
    pub may_be_reordering: bool,
    /// Whether few holes had as many packets behind them as a lost packet has.
    pub has_only_small_holes: bool,
    /// The uploads in which the kernel saw reordering, for each packet sent.
    pub reordering_rate: Option<f64>,
    /// See [`count_timeouts`].
    pub timeouts: usize,
}

impl PacketLoss {
    /// `reads` are those of the rounds, and `rtt` is the kernel's shortest round trip.
    pub fn new(
        direction: Direction,
        flows: &[&Flow],
        reads: impl Iterator<Item = Read>,
        late_pings: &[LatePing],
        rtt: Option<Millis>,
    ) -> Self {
        let is_lossy =
            |flow: &Flow| Count::of_flow(flow, direction).map(|count| count.lost > 0).max();
        let in_rounds: Vec<_> = reads.filter(|_| direction == Direction::FromBroker).collect();
        let of_flows = || flows.iter().flat_map(|flow| Count::of_flow(flow, direction));
        let transfers = || of_flows().chain(in_rounds.iter().copied().filter_map(Count::of_read));
        let all = Count::sum(transfers());
        let on_flows = Count::sum(of_flows());
        let lossy = Count::sum(transfers().filter(|transfer| transfer.lost > 0));
        let (pattern, affected) = match source_ports::of_trouble(flows, is_lossy) {
            Some(ports) => {
                let on_ports = flows.iter().filter(|flow| ports.contains(&flow.source_port));
                let affected =
                    Count::sum(on_ports.flat_map(|flow| Count::of_flow(flow, direction)));
                (LossPattern::SourcePorts(ports), affected)
            }
            None if is_bursty(direction, all, lossy) => {
                (LossPattern::Bursts { transfers: lossy.transfers, of: all.transfers }, lossy)
            }
            // The rounds all take one path, which may be a sound link of a bundle.
            None if lossy.transfers == on_flows.lossy_transfers && all.rate() < MIN_LOSS => {
                (LossPattern::Steady, on_flows)
            }
            None => (LossPattern::Steady, all),
        };
        let reads = || in_rounds.iter().copied().chain(flows.iter().flat_map(|flow| flow.reads()));
        let timeouts = count_timeouts(reads(), late_pings);
        let may_be_reordering = match direction {
            Direction::FromBroker => {
                reorders_uploads(flows)
                    || has_short_holes(reads(), rtt)
                    || pattern == LossPattern::Steady
                        && all.rate() >= LOSS_WITH_TIMEOUTS
                        && timeouts == 0
            }
            Direction::ToBroker => {
                let retransmitted = uploads(flows).map(|sent| f64::from(sent.retransmitted));
                (all.lost as f64) < MIN_LOST_SHARE * retransmitted.sum::<f64>()
                    || all.lost < reordered_uploads(flows)
            }
        };
        let sent: u64 = uploads(flows).map(|packets| u64::from(packets.sent)).sum();
        Self {
            direction,
            all,
            on_flows,
            pattern,
            affected,
            may_be_reordering,
            has_only_small_holes: direction == Direction::FromBroker
                && has_only_small_holes(reads()),
            reordering_rate: (sent > 0).then(|| reordered_uploads(flows) as f64 / sent as f64),
            timeouts,
        }
    }

    /// Whether so many transfers lost packets that it is no rare accident, and no reordering.
    pub fn is_frequent(&self) -> bool {
        !self.may_be_reordering && self.all.lossy_transfers >= MIN_LOSSY_TRANSFERS
    }

    pub fn figure(&self, baseline: f64) -> Loss {
        Loss {
            direction: self.direction,
            rate: self.affected.rate(),
            interval: self.affected.interval(),
            baseline,
            pattern: self.pattern.clone(),
        }
    }
}

/// Whether a read waited for a retransmission. A paused broker leaves a gap too, but no packets out
/// of order. It says nothing of a first read, in which a slow disk leaves gaps.
pub fn has_waited_for_packet(cached: Read) -> bool {
    has_timeout(cached) && cached.out_of_order > Some(0)
}

/// The reads and pings that waited as long as a retransmission timer does.
pub fn count_timeouts(reads: impl Iterator<Item = Read>, late_pings: &[LatePing]) -> usize {
    let has_waited = |late: &&LatePing| late.control_responded && late.ms >= RETRANSMISSION_GAP;
    reads.filter(|&read| has_timeout(read)).count() + late_pings.iter().filter(has_waited).count()
}

pub fn has_timeout(read: Read) -> bool {
    read.longest_gap >= RETRANSMISSION_GAP
}

/// Whether few transfers lost packets, but those lost far more than a steady rate would take.
fn is_bursty(direction: Direction, all: Count, lossy: Count) -> bool {
    let is_heavy = match direction {
        Direction::FromBroker => {
            // Light loss is as likely at any place of a read, so the mean place is near the middle.
            let deviation = (12.0 * lossy.transfers as f64).sqrt().recip();
            let early = BURST_EARLY_SHARE.min(0.5 - 2.5 * deviation);
            lossy.watched as f64 <= early * lossy.packets as f64
        }
        Direction::ToBroker => lossy.lost >= BURST_LOST_PER_UPLOAD * lossy.transfers,
    };
    is_heavy
        && lossy.transfers >= MIN_LOSSY_TRANSFERS
        && lossy.transfers as f64 <= BURST_MAX_SHARE * all.transfers as f64
}

fn uploads(flows: &[&Flow]) -> impl Iterator<Item = SentPackets> {
    flows.iter().flat_map(|flow| flow.sent_packets())
}

fn reordered_uploads(flows: &[&Flow]) -> u64 {
    uploads(flows).filter(|sent| sent.reorderings > 0).count() as u64
}

/// A sender can tell reordering from loss, and a path that reorders one way likely does both ways.
fn reorders_uploads(flows: &[&Flow]) -> bool {
    let reordered = reordered_uploads(flows);
    reordered > 1 && reordered as f64 >= REORDERING_UPLOADS * uploads(flows).count() as f64
}

/// Where a round trip is too short to tell by time, the packets that overtook the missing one do.
fn has_only_small_holes(reads: impl Iterator<Item = Read>) -> bool {
    let (large, small): (Vec<_>, Vec<_>) = reads
        .filter_map(|read| read.hole.and(read.out_of_order))
        .partition(|&behind| behind >= PACKETS_BEHIND_LOSS);
    large.len() <= small.len() && (large.len() as u64) < MIN_LOSSY_TRANSFERS
}

/// A hole that is filled within this share of a round trip was a late packet, and no lost one.
const MIN_HOLE: f64 = 0.7;

/// Whether a gap was filled within a round trip, which no retransmission can do.
pub fn was_only_late(hole: Millis, rtt: Option<Millis>) -> bool {
    Some(hole) < rtt.map(|rtt| rtt * MIN_HOLE)
}

fn has_short_holes(reads: impl Iterator<Item = Read>, rtt: Option<Millis>) -> bool {
    let (short, long): (Vec<_>, Vec<_>) =
        reads.filter_map(|read| read.hole).partition(|&hole| was_only_late(hole, rtt));
    2 * short.len() > long.len()
}
