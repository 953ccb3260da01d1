//! The broker's process stops now and then: two connections fall silent together, while its kernel
//! still accepts a third.

use super::Rule;
use crate::analysis::diagnose::late_requests::typical_ping;
use crate::analysis::diagnose::{Measurements, ProbedBroker};
use crate::analysis::outcome::excess;
use crate::analysis::thresholds::{
    LONG_PAUSE, MIN_PAUSE, PAUSE_RATE, PAUSE_SPREAD, PAUSES_PER_PEER_PAUSE,
};
use crate::model::{
    Cause, Doubt, Excess, Figure, LatePing, LongWaits, Millis, Outcome, RuledOut, Seconds, Untested,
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
    let watched = probed.pings.watched(measured.probes.elapsed_s);
    let interval = measured.probes.ping_interval_s.millis();
    let total: Millis = own.iter().map(|pause| pause.ms).sum();
    let waits = LongWaits {
        // Rare pings hit a short pause too seldom while enough of it is left.
        longer_than: interval.max(MIN_PAUSE).min(MIN_PAUSE * 2.0),
        mean: total * (1.0 / own.len().max(1) as f64),
        time_share: time_share(measured, probed, own.iter().copied()),
        baseline: None,
    };
    let count = own.len() as u64;
    let requests = probed.pings.ping_ms.count();
    let spread =
        own.first().zip(own.last()).map_or(Seconds::ZERO, |(first, last)| last.at_s - first.at_s);
    let counted =
        Excess { event: "pause", count, requests, expected, chance: 1.0, waits: Some(waits) };
    let peers_too = measured.among_peers(probed, |peer| Some(has_long_pause(peer).into()));
    let stopped_alone = own.iter().any(|pause| is_long(pause)) && peers_too == Some(0.0);
    let outcome = excess(counted, PAUSE_RATE)
        .doubt_if(
            (count as f64) < PAUSE_RATE.fault.events as f64 + PAUSES_PER_PEER_PAUSE * expected,
            Doubt::TooFewEvents,
        )
        .doubt_if(spread < watched * PAUSE_SPREAD, Doubt::NotPersistent)
        .doubt_if(measured.is_host_busy && probed.handshakes_explain(waits.mean), Doubt::BusyHost)
        .most_severe(if stopped_alone {
            Outcome::Proven(counted.into())
        } else {
            Outcome::Clear(RuledOut::Absent)
        });
    with_handshakes(outcome, &own)
}

fn is_long(pause: &LatePing) -> bool {
    pause.ms >= LONG_PAUSE && pause.connect_succeeded
}

pub fn has_long_pause(probed: &ProbedBroker) -> bool {
    pauses(probed).any(is_long)
}

/// Adds what TCP connects showed during `pauses`. If the broker's kernel is silent too, it may as
/// well be the link.
pub fn with_handshakes(outcome: Outcome, pauses: &[&LatePing]) -> Outcome {
    let count = pauses.iter().filter(|pause| pause.connect_succeeded).count();
    let total = pauses.iter().filter(|pause| !pause.connect_skipped).count();
    outcome.cause_if(2 * count <= total, Cause::UNKNOWN).supported_by([Figure::Count {
        name: "TCP connects during a pause that succeeded",
        count,
        total,
    }])
}

/// Whether the broker pauses as often as a faulty one, whatever its peers do.
pub fn pauses_often(measured: &Measurements, probed: &ProbedBroker) -> bool {
    pauses(probed).count() as u64 >= PAUSE_RATE.fault.events
        && time_share(measured, probed, pauses(probed)) >= PAUSE_RATE.min_share
}

/// A pause that is shorter than the interval of the pings stands for those that fell between two.
fn time_share<'a>(
    measured: &Measurements,
    probed: &ProbedBroker,
    pauses: impl Iterator<Item = &'a LatePing>,
) -> f64 {
    let time: Seconds =
        pauses.map(|pause| pause.ms.seconds().max(measured.probes.ping_interval_s)).sum();
    (time / probed.pings.watched(measured.probes.elapsed_s)).min(1.0)
}

/// The late pings during which the control connection was silent too.
fn pauses<'a>(probed: &'a ProbedBroker) -> impl Iterator<Item = &'a LatePing> {
    let typical = typical_ping(probed.pings);
    probed
        .late
        .pings
        .iter()
        .filter(move |late| !late.control_responded && late.ms - typical >= MIN_PAUSE)
}

/// Whether `other` covers at least half of `pause`.
fn overlaps(pause: &LatePing, other: &LatePing) -> bool {
    let end = |late: &LatePing| late.at_s + late.ms.seconds();
    end(pause).min(end(other)) - pause.at_s.max(other.at_s) >= pause.ms.seconds() * 0.5
}
