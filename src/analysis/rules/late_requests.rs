//! A share of the broker's small requests is late, while its typical one is on time. If a second
//! connection is silent meanwhile, the whole process stops; if not, single requests wait.
//!
//! A request is late from 15 ms beyond the broker's typical one. Either check fires when such requests are
//! far more frequent than on the peers, and spread over the run.

use super::{Rule, Test};
use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::{Connects, ProbedBroker};
use crate::analysis::guards::Confounder;
use crate::analysis::outcome::{
    ExcessThreshold, FALSE_ALARM, Rarity, RateBaseline, fifths, recurring,
};
use crate::analysis::thresholds::{BUSY_SHARE, LATE_REQUEST, MIN_STALL_RATE, RETRANSMITTED_SHARE};
use crate::model::{
    Cause, Check, Doubt, Evidence, Figure, LateShare, Outcome, RuledOut, Untested, quantile,
};

pub static SHORT_PAUSES: Rule = Rule {
    check: Check::ShortPauses,
    cause: Cause::PAUSES,
    tests: &[Test::Diagnose(
        short_pauses,
        &[
            Confounder::JvmWarmingUp.unless(is_frequent),
            Confounder::BrokerBusy.unless(is_frequent),
            Confounder::BadLink.always(),
        ],
    )],
};

pub static OVERLOAD: Rule = Rule {
    check: Check::Overload,
    cause: Cause::OVERLOAD,
    tests: &[Test::Diagnose(
        overload,
        &[Confounder::JvmWarmingUp.always(), Confounder::BrokerBusyWithTls.always()],
    )],
};

/// Late requests, against the peers' share of them. Below [`MIN_TAIL_SHARE`] they are only a doubt.
const LATE_REQUESTS: ExcessThreshold = ExcessThreshold {
    ratio: 4.0,
    min_share: 0.02,
    doubt: Rarity { events: 5, chance: 0.02 },
    fault: Rarity { events: 10, chance: FALSE_ALARM },
};
/// A tail is a fault from this share of the requests on.
const MIN_TAIL_SHARE: f64 = 0.03;

/// In a busy broker or a cold JVM, each garbage collection takes several times as long.
fn is_frequent(evidence: &Evidence) -> bool {
    matches!(&evidence.main, Figure::LateShare(late) if late.share() >= BUSY_SHARE)
}

fn short_pauses(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let connects = Connects::during(probed.late.silences());
    judge(measured, probed, stops_whole(probed))
        .cause_if(!connects.have_mostly_succeeded(), Cause::UNKNOWN)
        .supported_by([connects.figure()])
}

fn overload(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let pings = &probed.late.pings;
    let retransmitted = pings.iter().filter(|late| late.retransmitted).count();
    let controls = Figure::Count {
        name: "late pings during which a second connection got its response",
        count: pings.iter().filter(|late| late.control_responded).count(),
        total: pings.len(),
    };
    judge(measured, probed, !stops_whole(probed))
        .cause_if(retransmitted as f64 > RETRANSMITTED_SHARE * pings.len() as f64, Cause::LOSS)
        .supported_by([controls])
}

fn stops_whole(probed: &ProbedBroker) -> bool {
    2 * probed.late.silences().count() > probed.late.pings.len()
}

/// `is_of_kind` says whether the late requests are of the kind that the check looks for.
fn judge(measured: &Replicas, probed: &ProbedBroker, is_of_kind: bool) -> Outcome {
    // Only new connections show the slow TLS that the guards look for.
    if measured.probes.flows.is_empty() {
        return Outcome::NOT_PROBED;
    }
    let Some(rate) = measured.among_peers(probed, |peer| peer.late.share()) else {
        return Outcome::Untested(Untested::NoPeer);
    };
    let own = &probed.late;
    let baseline = RateBaseline::doubled(rate, MIN_STALL_RATE, measured.probed_brokers.len());
    let count = if is_of_kind { own.late.len() as u64 } else { 0 };
    let fifths = fifths(own.late.iter().map(|&(at, _)| at / measured.probes.elapsed_s));
    let by = quantile(own.late.iter().map(|&(_, extra)| extra), 0.5).unwrap_or_default();
    match recurring(baseline.compare("late request", count, own.requests), fifths, LATE_REQUESTS) {
        Outcome::Clear(RuledOut::RequestShare(share)) => Outcome::Clear(RuledOut::LateShare {
            by: LATE_REQUEST,
            share: share.max(MIN_TAIL_SHARE),
        }),
        outcome => outcome
            .shown_as(Figure::LateShare(LateShare {
                count,
                requests: own.requests,
                by,
                baseline: rate,
            }))
            .doubt_if(own.share() < Some(MIN_TAIL_SHARE), Doubt::TooSmall),
    }
}
