//! The broker's process stops now and then: two connections fall silent together, while its kernel
//! still accepts a third.

use super::Rule;
use crate::analysis::diagnose::{Measurements, ProbedBroker};
use crate::analysis::outcome::excess;
use crate::analysis::thresholds::{MIN_PAUSE, PAUSE_RATE, PAUSE_SPREAD, PAUSES_PER_PEER_PAUSE};
use crate::model::{
    Cause, Doubt, Excess, Figure, LatePing, LongWaits, Millis, Outcome, Seconds, Untested,
};

pub static RULE: Rule = Rule { check: "pauses", cause: Cause::PAUSES, diagnose, perf: None };

fn diagnose(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let Some(expected) = measured.among_peers(probed, |peer| Some(pauses(peer).count() as f64))
    else {
        return Outcome::Untested(Untested::NoPeer);
    };
    // When most brokers fall silent at once, it is this host or its path that stopped.
    let is_shared = |pause: &LatePing| {
        let also_late = measured
            .peers(probed)
            .filter(|peer| peer.pings.late_pings.iter().any(|late| overlaps(pause, late)));
        2 * also_late.count() > measured.peers(probed).count()
    };
    let own: Vec<_> = pauses(probed).filter(|pause| !is_shared(pause)).collect();
    let elapsed = measured.probes.elapsed_s;
    let total: Millis = own.iter().map(|pause| pause.ms).sum();
    let waits = LongWaits {
        longer_than: MIN_PAUSE,
        mean: total * (1.0 / own.len().max(1) as f64),
        time_share: total.seconds() / elapsed,
        baseline: None,
    };
    let count = own.len() as u64;
    let requests = probed.pings.ping_ms.count();
    let spread =
        own.first().zip(own.last()).map_or(Seconds::ZERO, |(first, last)| last.at_s - first.at_s);
    let connected = own.iter().filter(|pause| pause.connect_succeeded).count();
    excess(
        Excess { event: "pause", count, requests, expected, chance: 1.0, waits: Some(waits) },
        PAUSE_RATE,
    )
    .doubt_if(
        (count as f64) < PAUSE_RATE.fault.events as f64 + PAUSES_PER_PEER_PAUSE * expected,
        Doubt::TooFewEvents,
    )
    .doubt_if(spread < elapsed * PAUSE_SPREAD, Doubt::NotPersistent)
    // If its kernel is silent too, it may as well be the link.
    .cause_if(2 * connected <= own.len(), Cause::UNKNOWN)
    .supported_by([Figure::Count {
        name: "pauses during which a TCP connect succeeded",
        count: connected,
        total: own.len(),
    }])
}

/// Whether the broker pauses as often as a faulty one, whatever its peers do.
pub fn pauses_often(measured: &Measurements, probed: &ProbedBroker) -> bool {
    let total: Millis = pauses(probed).map(|pause| pause.ms).sum();
    pauses(probed).count() as u64 >= PAUSE_RATE.fault.events
        && total.seconds() / measured.probes.elapsed_s >= PAUSE_RATE.min_share
}

/// The late pings during which the control connection was silent too.
fn pauses<'a>(probed: &ProbedBroker<'a>) -> impl Iterator<Item = &'a LatePing> {
    let typical = probed.pings.ping_ms.median().unwrap_or_default();
    probed
        .pings
        .late_pings
        .iter()
        .filter(move |late| !late.control_responded && late.ms - typical >= MIN_PAUSE)
}

/// Whether `other` covers at least half of `pause`.
fn overlaps(pause: &LatePing, other: &LatePing) -> bool {
    let end = |late: &LatePing| late.at_s + late.ms.seconds();
    end(pause).min(end(other)) - pause.at_s.max(other.at_s) >= pause.ms.seconds() * 0.5
}
