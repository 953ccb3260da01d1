//! Faults that a median misses: loss and pauses.

use super::{CHANCE, Fault, ROUNDS, Sign};
use crate::analysis::diagnose::rungs::Rungs;
use crate::analysis::stats::{chance_of_at_least, upper_median};
use crate::model::text::{self, figure};
use crate::model::{Cause, LatePing, PingStats, ProbeResults, Run, quantile};

/// Where the path keeps packets in order, loss shows in this share of a broker's large reads.
const DISORDER: f64 = 0.3;
/// How many times its peers' disorder a broker must have.
const DISORDER_RATIO: f64 = 2.5;
/// A shorter silence is an ordinary garbage collection.
const PAUSE_MS: f64 = 100.0;
const PAUSES: usize = 3;
/// The share of the run that pauses must take in order to matter.
const TIME_SHARE: f64 = 0.05;
/// A read stalls when it takes this much longer than on the quickest replica.
const STALL_MS: f64 = 150.0;
const STALLS: u64 = 5;

/// The rare events of one broker.
pub struct Tail<'a> {
    pub pings: &'a PingStats,
    reads: u64,
    /// The packets out of order in each large read that the kernel told of.
    disorder: Vec<f64>,
    /// Stalls in mid-transfer, as they last until TCP's timer resends a packet.
    gaps: Vec<f64>,
    stalled_first: u64,
    stalled_again: u64,
    unanswered: u32,
    /// The silences in which neither of its connections answered.
    stops: Vec<&'a LatePing>,
}

impl<'a> Tail<'a> {
    fn new(run: &Run, probes: &ProbeResults, pings: &'a PingStats) -> Self {
        let reads = || {
            probes
                .probe_sets(pings.broker)
                .flat_map(|probe_set| [probe_set.first, probe_set.cached])
        };
        let stalled = |time: fn(&crate::model::ProbeSet) -> f64| {
            let stalls = probes.rounds.iter().filter(|round| {
                let Some(ours) = round.probe_sets.iter().find(|c| c.broker == pings.broker) else {
                    return false;
                };
                round.probe_sets.iter().any(|other| time(ours) - time(other) >= STALL_MS)
            });
            stalls.count() as u64
        };
        let usual = pings.ping_ms.median().unwrap_or(0.0);
        Self {
            pings,
            reads: reads().count() as u64,
            disorder: reads().filter_map(|read| read.out_of_order).map(f64::from).collect(),
            gaps: reads().map(|read| read.longest_gap).filter(|&ms| ms >= STALL_MS).collect(),
            stalled_first: stalled(|probe_set| probe_set.first.total),
            stalled_again: stalled(|probe_set| probe_set.cached.total),
            unanswered: run.broker(pings.broker).map_or(0, |row| row.waits.unanswered_fetches),
            stops: pings
                .late_pings
                .iter()
                .filter(|s| !s.control_responded && s.ms - usual >= PAUSE_MS)
                .collect(),
        }
    }

    /// The mean over its reads of some measure of their disorder.
    fn mean(&self, measure: fn(f64) -> f64) -> Option<f64> {
        let sum: f64 = self.disorder.iter().map(|&packets| measure(packets)).sum();
        (!self.disorder.is_empty()).then(|| sum / self.disorder.len() as f64)
    }

    fn disorder_share(&self) -> Option<f64> {
        self.mean(|packets| packets.min(1.0))
    }

    /// The disorder that even its better reads have.
    fn least_disorder(&self) -> Option<f64> {
        quantile(self.disorder.iter().copied(), 0.25)
    }
}

pub struct Tails<'a> {
    pub brokers: Vec<Tail<'a>>,
    elapsed_s: f64,
}

impl<'a> Tails<'a> {
    pub fn new(run: &Run, probes: &'a ProbeResults) -> Self {
        let brokers = probes.ping_stats.iter().map(|pings| Tail::new(run, probes, pings)).collect();
        Self { brokers, elapsed_s: probes.elapsed_s }
    }

    fn peers(&self, of: &Tail) -> impl Iterator<Item = &Tail<'a>> {
        let id = of.pings.broker;
        self.brokers
            .iter()
            .filter(move |peer| peer.pings.broker != id && peer.pings.last_response_s.is_some())
    }

    fn usual(&self, beside: &Tail, figure: impl Fn(&Tail<'a>) -> Option<f64>) -> Option<f64> {
        upper_median(self.peers(beside).filter_map(figure))
    }

    fn is_unlikely(&self, events: u64, tries: u64, share: f64) -> bool {
        chance_of_at_least(events, tries - events, share) * self.brokers.len() as f64 <= CHANCE
    }

    fn time_share(&self, late_pings: &[&LatePing]) -> f64 {
        late_pings.iter().map(|late_ping| late_ping.ms).sum::<f64>() / 1000.0 / self.elapsed_s
    }

    pub fn loss(&self, tail: &Tail, rungs: &Rungs) -> Sign {
        let Some((share, their_share)) =
            tail.disorder_share().zip(self.usual(tail, Tail::disorder_share))
        else {
            return Sign::None;
        };
        let (some, all) =
            (tail.disorder.iter().filter(|&&packets| packets > 0.0).count(), tail.disorder.len());
        let often = share >= DISORDER.max(DISORDER_RATIO * their_share)
            && self.is_unlikely(some as u64, all as u64, their_share.max(0.05));
        // Some healthy paths reorder in most reads. Loss then shows in that no read is spared.
        let least = tail.least_disorder().zip(self.usual(tail, Tail::least_disorder));
        let excess = least.map_or(0.0, |(ours, theirs)| ours / (theirs + 2.0));
        let always = share >= 0.95 && excess >= DISORDER_RATIO && all >= 2 * ROUNDS;
        if !often && !always {
            return Sign::None;
        }
        let described = format!(
            "{:.1} packets out of order in each large read, against {:.1} on its peers",
            tail.mean(|packets| packets).unwrap_or(0.0),
            self.usual(tail, |peer| peer.mean(|packets| packets)).unwrap_or(0.0),
        );
        let lone_beat =
            tail.pings.late_pings.iter().any(|s| s.control_responded && s.ms >= STALL_MS);
        let plain = often && share >= 0.5 || excess >= 2.0 * DISORDER_RATIO;
        if tail.gaps.is_empty() && !lone_beat && !plain {
            return Sign::Doubt(format!("may lose packets, but nothing stalled ({described})"));
        }
        let mut evidence = vec![format!(
            "{some} of {all} large reads had packets out of order, against {:.0}% on its peers",
            100.0 * their_share
        )];
        evidence.extend(quantile(tail.gaps.iter().copied(), 1.0).map(|longest| {
            let stalls = text::counted(tail.gaps.len() as u64, "stall");
            format!("{stalls} in mid-transfer, of up to {} ms", figure(longest))
        }));
        evidence
            .extend(rungs.cached_read(tail.pings.broker).map(|read| read.against("a cached read")));
        let does = format!("loses packets on the way to this host ({described})");
        Sign::Fault(Fault { cause: Cause::Loss, does, ratio: None, evidence })
    }

    pub fn pauses(&self, tail: &Tail) -> Sign {
        // When most brokers fall silent at once, it is this host or its path that stopped.
        let shared = |late_ping: &LatePing| {
            let silent = self
                .peers(tail)
                .filter(|p| p.pings.late_pings.iter().any(|s| overlap(late_ping, s)));
            2 * silent.count() > self.peers(tail).count()
        };
        let own: Vec<_> =
            tail.stops.iter().copied().filter(|late_ping| !shared(late_ping)).collect();
        let theirs = self.usual(tail, |peer| Some(peer.stops.len() as f64));
        let (Some(theirs), Some(first), Some(last)) = (theirs, own.first(), own.last()) else {
            return Sign::None;
        };
        let share = self.time_share(&own);
        if share < TIME_SHARE || (own.len() as f64) < 2.0 * theirs {
            return Sign::None;
        }
        let described = format!(
            "{} of about {} ms, which took {:.0}% of the time, against {theirs} on its peers",
            text::counted(own.len() as u64, "pause"),
            figure(quantile(own.iter().map(|late_ping| late_ping.ms), 0.5).unwrap_or(0.0)),
            100.0 * share,
        );
        if own.len() < PAUSES + 3 * theirs as usize || last.at_s - first.at_s < self.elapsed_s / 3.0
        {
            return Sign::Doubt(format!("stopped, but too seldom to be sure ({described})"));
        }
        let connected = own.iter().filter(|late_ping| late_ping.connect_succeeded).count();
        let (cause, does) = match 2 * connected > own.len() {
            true => (Cause::Pauses, "stops now and then while the network still answers"),
            false => (Cause::Unknown, "falls silent now and then, and so does the network to it"),
        };
        let evidence = vec![
            format!("two connections fell silent together in each of the {} pauses", own.len()),
            format!("a TCP connect was answered during {connected} of them"),
        ];
        Sign::Fault(Fault { cause, does: format!("{does} ({described})"), ratio: None, evidence })
    }

    /// Reads that stall or never end, for no reason that the other tests know.
    pub fn unexplained(&self, tail: &Tail) -> Sign {
        let evidence = tail.pings.problem.iter().cloned().collect();
        let fault = |cause, does| Sign::Fault(Fault { cause, does, ratio: None, evidence });
        if tail.unanswered >= 2
            && self.usual(tail, |peer| Some(peer.unanswered.into())) == Some(0.0)
        {
            return fault(
                Cause::Unknown,
                "answers trivial requests, but its large reads do not end".into(),
            );
        }
        let stalls = |tail: &Tail| tail.stalled_first + tail.stalled_again;
        let theirs = self
            .usual(tail, |peer| (peer.reads > 0).then(|| stalls(peer) as f64 / peer.reads as f64));
        let Some(share) = theirs.map(|theirs| (2.0 * theirs).max(0.005)) else { return Sign::None };
        let (stalled, reads) = (stalls(tail), tail.reads);
        let described = format!(
            "{stalled} of {reads} large reads took {STALL_MS} ms longer than on another replica"
        );
        if stalled >= STALLS && self.is_unlikely(stalled, reads, share) {
            // Whatever else stalls a read hits first and second reads alike.
            match chance_of_at_least(tail.stalled_first, tail.stalled_again, 0.5) <= 0.04 {
                true => fault(
                    Cause::Storage,
                    format!("stalls on first reads, from its disk or a cold cache ({described})"),
                ),
                false => fault(Cause::Unknown, format!("stalls now and then ({described})")),
            }
        } else if stalled >= 3 && chance_of_at_least(stalled, reads - stalled, share) <= 0.05
            || tail.unanswered > 0
        {
            Sign::Doubt(format!("stalled, but too seldom to be sure ({described})"))
        } else {
            Sign::None
        }
    }

    /// Loss or pauses that most brokers show.
    pub fn shared(&self) -> Option<String> {
        let most = |has: &dyn Fn(&Tail) -> bool| {
            2 * self.brokers.iter().filter(|tail| has(tail)).count() > self.brokers.len()
        };
        if most(&|tail| tail.disorder_share() >= Some(DISORDER) && tail.gaps.len() >= 2) {
            Some("packets from most brokers are lost".into())
        } else if most(&|tail| {
            tail.stops.len() >= PAUSES && self.time_share(&tail.stops) >= TIME_SHARE
        }) {
            Some("most brokers fall silent now and then".into())
        } else {
            None
        }
    }
}

fn overlap(a: &LatePing, b: &LatePing) -> bool {
    let end = |s: &LatePing| s.at_s + s.ms / 1000.0;
    end(a).min(end(b)) - a.at_s.max(b.at_s) >= a.ms / 2000.0
}
