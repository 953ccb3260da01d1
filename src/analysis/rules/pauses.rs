//! The broker's process stops now and then: two connections fall silent together, while its kernel
//! still accepts a third.
//!
//! It fires on stops of 100 ms that are frequent and spread over the run, or on one of 2 s. It leaves out
//! those that most brokers share, and holds back where our own TLS handshakes would explain them.

use super::{Rule, Test};
use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::{Connects, ProbedBroker};
use crate::analysis::guards::Confounder;
use crate::analysis::outcome::{ExcessThreshold, Rarity, fifths, recurring};
use crate::analysis::thresholds::MIN_PAUSE;
use crate::model::{
    Cause, Check, Doubt, Excess, LatePing, LongWaits, Millis, Outcome, Seconds, Untested,
};

pub static RULE: Rule = Rule {
    check: Check::Pauses,
    cause: Cause::PAUSES,
    tests: &[
        Test::Diagnose(frequent, &[Confounder::BrokerBusyWithHandshakes.always()]),
        Test::Diagnose(one_long, &[]),
    ],
};

/// A run holds too few pauses for a test of chance; their spread over the run stands in for it.
const PAUSE_RATE: ExcessThreshold = ExcessThreshold {
    ratio: 2.0,
    min_share: 0.05,
    doubt: Rarity { events: 1, chance: 1.0 },
    fault: Rarity { events: 3, chance: 1.0 },
};

fn frequent(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let own = own_pauses(measured, probed);
    let Some(counted) = count(measured, probed, &own) else {
        return Outcome::Untested(Untested::NoPeer);
    };
    // Each pause of a typical peer asks for as many again.
    let needed = PAUSE_RATE.fault.events as f64 * (1.0 + counted.expected);
    let watched = probed.pings.watched(measured.probes.elapsed_s);
    let outcome = recurring(counted, fifths(own.iter().map(|it| it.at_s / watched)), PAUSE_RATE)
        .doubt_if((counted.count as f64) < needed, Doubt::TooFewEvents);
    with_connects(outcome, &own)
}

/// One pause of seconds is a finding by itself, unless most peers had one too.
fn one_long(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let has_one = |of: &ProbedBroker| Some(of.late.long_pauses().next().is_some().into());
    let is_alone = probed.late.long_pauses().any(|pause| !is_shared(measured, probed, pause))
        && measured.among_peers(probed, has_one) == Some(0.0);
    let own = own_pauses(measured, probed);
    let counted = count(measured, probed, &own).filter(|_| is_alone);
    counted.map_or(Outcome::NOT_PROBED, |it| with_connects(Outcome::Proven(it.into()), &own))
}

fn with_connects(outcome: Outcome, pauses: &[&LatePing]) -> Outcome {
    let connects = Connects::during(pauses.iter().copied());
    outcome
        .cause_if(!connects.have_mostly_succeeded(), Cause::UNKNOWN)
        .supported_by([connects.figure()])
}

fn own_pauses<'a>(measured: &Replicas, probed: &'a ProbedBroker) -> Vec<&'a LatePing> {
    probed.late.pauses().filter(|pause| !is_shared(measured, probed, pause)).collect()
}

/// When most brokers fall silent at once, it is this host or its path that stopped.
fn is_shared(measured: &Replicas, probed: &ProbedBroker, pause: &LatePing) -> bool {
    let is_late_too =
        |peer: &&ProbedBroker| peer.pings.late_pings.iter().any(|late| overlaps(pause, late));
    2 * measured.peers(probed).filter(is_late_too).count() > measured.peers(probed).count()
}

/// Its `own` pauses against a typical peer's; `None` without a peer.
fn count(measured: &Replicas, probed: &ProbedBroker, own: &[&LatePing]) -> Option<Excess> {
    let interval = measured.probes.ping_interval_s.millis();
    let total: Millis = own.iter().map(|pause| pause.ms).sum();
    let waits = LongWaits {
        // Where pings are rare, a short pause may fall between two of them.
        longer_than: interval.max(MIN_PAUSE).min(MIN_PAUSE * 2.0),
        mean: total * (1.0 / own.len().max(1) as f64),
        time_share: time_share(measured, probed, own.iter().copied()),
        baseline: None,
    };
    Some(Excess {
        event: "pause",
        count: own.len() as u64,
        requests: probed.pings.ping_ms.count(),
        expected: measured.among_peers(probed, |peer| Some(peer.late.pauses().count() as f64))?,
        chance: 1.0,
        waits: Some(waits),
    })
}

/// Whether the broker pauses as often as a faulty one, whatever its peers do.
pub fn pauses_often(measured: &Replicas, probed: &ProbedBroker) -> bool {
    probed.late.pauses().count() as u64 >= PAUSE_RATE.fault.events
        && time_share(measured, probed, probed.late.pauses()) >= PAUSE_RATE.min_share
}

/// A pause that is shorter than the interval of the pings stands for those that fell between two.
fn time_share<'a>(
    measured: &Replicas,
    probed: &ProbedBroker,
    pauses: impl Iterator<Item = &'a LatePing>,
) -> f64 {
    let time: Seconds =
        pauses.map(|pause| pause.ms.seconds().max(measured.probes.ping_interval_s)).sum();
    (time / probed.pings.watched(measured.probes.elapsed_s)).min(1.0)
}

/// Whether `other` covers at least half of `pause`.
fn overlaps(pause: &LatePing, other: &LatePing) -> bool {
    let end = |late: &LatePing| late.at_s + late.ms.seconds();
    end(pause).min(end(other)) - pause.at_s.max(other.at_s) >= pause.ms.seconds() * 0.5
}
