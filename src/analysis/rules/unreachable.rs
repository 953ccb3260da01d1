//! No request gets through to the broker.

use super::Rule;
use crate::analysis::thresholds::QUIET_AFTER;
use crate::analysis::{diagnose, perf};
use crate::model::{Cause, Doubt, Figure, Outcome, ProblemKind, RuledOut, Untested};

pub static RULE: Rule =
    Rule { check: "unreachable", cause: Cause::UNREACHABLE, diagnose, perf: Some(perf) };

fn diagnose(measured: &diagnose::Measurements, probed: &diagnose::ProbedBroker) -> Outcome {
    let pings = probed.pings;
    let round_trip = pings.ping_ms.median().unwrap_or_default().seconds();
    let is_quiet_at_end = pings.last_response_s.is_some_and(|at| {
        measured.probes.elapsed_s - at
            > QUIET_AFTER + round_trip * 2.0 + measured.probes.ping_interval_s
    });
    if measured.are_all_unreachable() {
        Outcome::Untested(Untested::NotResponding)
    } else if pings.got_no_connection() {
        Outcome::Untested(Untested::Limited)
    } else if probed.is_unreachable || is_quiet_at_end || pings.problem.is_some() {
        Outcome::Proven(figure(pings.problem_kind, &pings.problem).into())
            .doubt_if(!probed.is_unreachable, Doubt::BriefFailure)
    } else {
        Outcome::Clear(RuledOut::Absent)
    }
}

fn perf(measured: &perf::Measurements, leader: &perf::Leader) -> Outcome {
    match leader.unreachable_partition() {
        None => Outcome::Clear(RuledOut::Absent),
        Some(_) if measured.are_all_unreachable() => Outcome::Untested(Untested::NotResponding),
        Some(partition) => {
            Outcome::Proven(figure(partition.problem_kind, &partition.problem).into())
        }
    }
}

fn figure(kind: Option<ProblemKind>, problem: &Option<String>) -> Figure {
    match kind.zip(problem.as_ref()) {
        Some((ProblemKind::NoResponse, _)) | None => Figure::NoResponse(problem.clone()),
        Some((kind, message)) => Figure::Unusable(kind.because(message)),
    }
}
