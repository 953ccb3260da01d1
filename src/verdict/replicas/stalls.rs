//! Faults that a median misses: loss and pauses.

use super::rungs::Rungs;
use super::{CHANCE, Fault, Sign};
use crate::run::{Cause, Ladder, Pulse, Read, Run, Silence};
use crate::text::{self, figure};
use crate::types::BrokerId;
use crate::verdict::stats::{chance_of_at_least, quantile, upper_median};

/// The share of a broker's large reads that must have packets out of order, and the number of
/// times its peers' share that this must be.
const DISORDER: f64 = 0.3;
const DISORDER_RATIO: f64 = 3.0;
/// A shorter silence is an ordinary garbage collection.
const PAUSE_MS: f64 = 100.0;
const PAUSES: usize = 3;
/// The share of the run that pauses must take in order to matter.
const TIME_SHARE: f64 = 0.05;
/// A read stalls when it takes this much longer than on the quickest replica.
const STALL_MS: f64 = 150.0;
const STALLS: u64 = 5;

fn peers<'a>(ladder: &'a Ladder, of: &Pulse) -> impl Iterator<Item = &'a Pulse> + use<'a> {
    let id = of.broker;
    ladder.pulses.iter().filter(move |peer| peer.broker != id && peer.beat_ms.count() > 0)
}

fn reads(ladder: &Ladder, id: BrokerId) -> impl Iterator<Item = Read> {
    ladder.climbs(id).flat_map(|climb| [climb.first, climb.again])
}

fn disorder_share(ladder: &Ladder, id: BrokerId) -> Option<f64> {
    ladder.disorder(id).map(|(some, all)| some as f64 / all as f64)
}

pub fn loss(ladder: &Ladder, rungs: &Rungs, pulse: &Pulse) -> Sign {
    let id = pulse.broker;
    let theirs =
        upper_median(peers(ladder, pulse).filter_map(|peer| disorder_share(ladder, peer.broker)));
    let Some(((some, all), theirs)) = ladder.disorder(id).zip(theirs) else { return Sign::None };
    let share = some as f64 / all as f64;
    if share < DISORDER || share < DISORDER_RATIO * theirs {
        return Sign::None;
    }
    let packets =
        |id| reads(ladder, id).filter_map(|read| read.out_of_order).map(f64::from).sum::<f64>();
    let described = format!(
        "{some} of {all} large reads had packets out of order, against {:.0}% on its peers",
        100.0 * theirs
    );
    if chance_of_at_least(some, all - some, theirs.max(0.05)) * ladder.pulses.len() as f64 > CHANCE
    {
        return Sign::Doubt(format!("may lose packets, but the evidence is thin ({described})"));
    }
    let gaps = || reads(ladder, id).map(|read| read.longest_gap);
    let transfer = rungs.transfer(id);
    let their_packets = quantile(peers(ladder, pulse).map(|peer| packets(peer.broker)), 0.5);
    Sign::Fault(Fault {
        cause: Cause::Loss,
        does: format!("loses packets on the way to this host ({described})"),
        ratio: None,
        evidence: [
            their_packets
                .map(|theirs| format!("{} packets out of order against {theirs}", packets(id))),
            quantile(gaps(), 1.0).map(|longest| {
                let stalls = gaps().filter(|&ms| ms >= STALL_MS).count() as u64;
                let stalls = text::counted(stalls, "stall");
                format!("{stalls} in mid-transfer; the longest silence was {} ms", figure(longest))
            }),
            transfer.map(|t| {
                format!(
                    "a cached read takes {} ms against {} ms",
                    figure(t.own),
                    figure(t.expected())
                )
            }),
        ]
        .into_iter()
        .flatten()
        .collect(),
    })
}

fn overlap(a: &Silence, b: &Silence) -> bool {
    let end = |s: &Silence| s.at_s + s.ms / 1000.0;
    end(a).min(end(b)) - a.at_s.max(b.at_s) >= a.ms / 2000.0
}

/// The silences in which neither of a broker's connections answered.
fn stops(pulse: &Pulse) -> impl Iterator<Item = &Silence> {
    let usual = pulse.beat_ms.median().unwrap_or(0.0);
    pulse.silences.iter().filter(move |s| !s.witness_answered && s.ms - usual >= PAUSE_MS)
}

fn time_share<'a>(ladder: &Ladder, silences: impl IntoIterator<Item = &'a Silence>) -> f64 {
    silences.into_iter().map(|silence| silence.ms).sum::<f64>() / 1000.0 / ladder.elapsed_s
}

pub fn pauses(ladder: &Ladder, pulse: &Pulse) -> Sign {
    // When most brokers fall silent at once, it is this host or its path that stopped.
    let shared = |silence: &&Silence| {
        let silent =
            peers(ladder, pulse).filter(|p| p.silences.iter().any(|s| overlap(silence, s)));
        2 * silent.count() > peers(ladder, pulse).count()
    };
    let own: Vec<_> = stops(pulse).filter(|silence| !shared(silence)).collect();
    let theirs = upper_median(peers(ladder, pulse).map(|peer| stops(peer).count() as f64));
    let (Some(theirs), [first, .., last] | [first @ last]) = (theirs, &own[..]) else {
        return Sign::None;
    };
    let share = time_share(ladder, own.iter().copied());
    if share < TIME_SHARE || (own.len() as f64) < 2.0 * theirs {
        return Sign::None;
    }
    let typical = quantile(own.iter().map(|silence| silence.ms), 0.5).unwrap_or(0.0);
    let described = format!(
        "{} of about {} ms, which took {:.0}% of the time, against {theirs} on its peers",
        text::counted(own.len() as u64, "pause"),
        figure(typical),
        100.0 * share,
    );
    let spread = last.at_s - first.at_s >= ladder.elapsed_s / 3.0;
    if own.len() < PAUSES + 3 * theirs as usize || !spread {
        return Sign::Doubt(format!("stopped, but too seldom to be sure ({described})"));
    }
    let connected = own.iter().filter(|silence| silence.network_answered).count();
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

/// A broker's stalled first reads, its stalled second reads, and its rounds.
fn stalls(ladder: &Ladder, id: BrokerId) -> (u64, u64, u64) {
    let mut counts = (0, 0, 0);
    for round in &ladder.rounds {
        let quickest_first =
            round.climbs.iter().map(|c| c.first.total).fold(f64::INFINITY, f64::min);
        for climb in round.climbs.iter().filter(|climb| climb.broker == id) {
            counts.0 += u64::from(climb.first.total - quickest_first >= STALL_MS);
            counts.1 +=
                u64::from(round.quickest().is_some_and(|ms| climb.again.total - ms >= STALL_MS));
            counts.2 += 1;
        }
    }
    counts
}

/// Reads that stall or never end, for no reason that the other tests know.
pub fn unexplained(run: &Run, ladder: &Ladder, pulse: &Pulse) -> Sign {
    let fault = |cause, does| {
        Sign::Fault(Fault {
            cause,
            does,
            ratio: None,
            evidence: pulse.problem.iter().cloned().collect(),
        })
    };
    let unanswered = |id| run.broker(id).map_or(0, |row| row.waits.unanswered_fetches);
    let their_unanswered = upper_median(peers(ladder, pulse).map(|p| unanswered(p.broker).into()));
    if unanswered(pulse.broker) >= 2 && their_unanswered == Some(0.0) {
        return fault(
            Cause::Unknown,
            "answers trivial requests, but its large reads do not end".into(),
        );
    }
    let (first, again, rounds) = stalls(ladder, pulse.broker);
    let rate = |peer: &Pulse| {
        let (first, again, rounds) = stalls(ladder, peer.broker);
        (rounds > 0).then(|| (first + again) as f64 / (2 * rounds) as f64)
    };
    let Some(theirs) = upper_median(peers(ladder, pulse).filter_map(rate)) else {
        return Sign::None;
    };
    let stalled = first + again;
    let chance = chance_of_at_least(stalled, 2 * rounds - stalled, (2.0 * theirs).max(0.005));
    let described = format!(
        "{stalled} of {} large reads took {STALL_MS} ms longer than on another replica",
        2 * rounds
    );
    if stalled >= STALLS && chance * ladder.pulses.len() as f64 <= CHANCE {
        match again * 8 <= first {
            true => fault(
                Cause::Storage,
                format!("stalls on first reads, from its disk or a cold cache ({described})"),
            ),
            false => fault(Cause::Unknown, format!("stalls now and then ({described})")),
        }
    } else if stalled >= 3 && chance <= 0.05 || unanswered(pulse.broker) > 0 {
        Sign::Doubt(format!("stalled, but too seldom to be sure ({described})"))
    } else {
        Sign::None
    }
}

/// Loss or pauses that most brokers show.
pub fn shared(ladder: &Ladder) -> Option<String> {
    let most = |has: &dyn Fn(&Pulse) -> bool| {
        2 * ladder.pulses.iter().filter(|pulse| has(pulse)).count() > ladder.pulses.len()
    };
    let what =
        if most(&|pulse| disorder_share(ladder, pulse.broker).is_some_and(|share| share >= 0.8)) {
            "packets from most brokers arrive out of order"
        } else if most(&|pulse| {
            stops(pulse).count() >= PAUSES && time_share(ladder, stops(pulse)) >= TIME_SHARE
        }) {
            "most brokers fall silent now and then"
        } else {
            return None;
        };
    Some(format!("{what}, which points to this host or its path; run it again from another host"))
}
