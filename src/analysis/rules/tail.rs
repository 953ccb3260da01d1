//! A share of the broker's small requests is late, while its typical one is on time. If a second
//! connection is silent meanwhile, the whole process stops; if not, single requests wait.

use std::collections::BTreeSet;

use super::{Rule, pauses};
use crate::analysis::diagnose::{Measurements, ProbedBroker};
use crate::analysis::outcome::{RateBaseline, excess};
use crate::analysis::thresholds::{
    BUSY_PAUSE_SHARE, LATE_REQUEST, LATE_REQUESTS, MIN_LATE_RATE, MIN_TAIL_SHARE,
    RETRANSMITTED_SHARE, STALL_SPREAD,
};
use crate::model::{Cause, Doubt, Figure, LateShare, Outcome, RuledOut, Untested, quantile};

pub static SHORT_PAUSES: Rule =
    Rule { check: "short_pauses", cause: Cause::PAUSES, diagnose: short_pauses, perf: None };
pub static OVERLOAD: Rule =
    Rule { check: "overload", cause: Cause::OVERLOAD, diagnose: overload, perf: None };

fn short_pauses(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let silent: Vec<_> = probed.late.pings.iter().filter(|late| !late.control_responded).collect();
    let is_small = probed.late.share() < Some(BUSY_PAUSE_SHARE);
    // Both connections may be on one bad link of a bundle.
    let has_bad_link = probed.bad_flows.iter().any(|bad| bad.source_ports.is_some());
    pauses::with_handshakes(judge(measured, probed, stops_whole(probed)), &silent)
        .doubt_if(measured.is_cold(probed) && is_small, Doubt::WarmingUp)
        .doubt_if(measured.is_host_busy && is_small, Doubt::BusyHost)
        .doubt_if(has_bad_link, Doubt::OneConnection)
}

fn overload(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let pings = &probed.late.pings;
    let retransmitted = pings.iter().filter(|late| late.retransmitted).count();
    let controls = Figure::Count {
        name: "late pings during which a second connection got its response",
        count: pings.iter().filter(|late| late.control_responded).count(),
        total: pings.len(),
    };
    measured
        .unless_cold(probed, judge(measured, probed, !stops_whole(probed)))
        .cause_if(retransmitted as f64 > RETRANSMITTED_SHARE * pings.len() as f64, Cause::LOSS)
        .supported_by([controls])
}

fn stops_whole(probed: &ProbedBroker) -> bool {
    2 * probed.late.pings.iter().filter(|late| !late.control_responded).count()
        > probed.late.pings.len()
}

/// `is_of_kind` says whether the late requests are of the kind that the check looks for.
fn judge(measured: &Measurements, probed: &ProbedBroker, is_of_kind: bool) -> Outcome {
    // A result without flows was measured without looking into pings that were so little late.
    if measured.probes.flows.is_empty() {
        return Outcome::Untested(Untested::NotProbed);
    }
    let Some(rate) = measured.among_peers(probed, |peer| peer.late.share()) else {
        return Outcome::Untested(Untested::NoPeer);
    };
    let own = &probed.late;
    let baseline = RateBaseline::doubled(rate, MIN_LATE_RATE, measured.probed_brokers.len());
    let count = if is_of_kind { own.late.len() as u64 } else { 0 };
    let fifths: BTreeSet<_> =
        own.late.iter().map(|&(at, _)| (5.0 * (at / measured.probes.elapsed_s)) as u8).collect();
    let by = quantile(own.late.iter().map(|&(_, extra)| extra), 0.5).unwrap_or_default();
    match excess(baseline.compare("late request", count, own.requests), LATE_REQUESTS) {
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
            .doubt_if(own.share() < Some(MIN_TAIL_SHARE), Doubt::TooSmall)
            .doubt_if(fifths.len() < STALL_SPREAD, Doubt::NotPersistent),
    }
}
