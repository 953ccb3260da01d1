//! No request gets through to the broker.

use super::{Rule, Test};
use crate::analysis::baselines::{Leaders, Replicas};
use crate::analysis::estimates::{Leader, ProbedBroker};
use crate::model::{
    Cause, Check, Doubt, Figure, Outcome, ProblemKind, RuledOut, Seconds, Untested,
};

pub static RULE: Rule = Rule {
    check: Check::Unreachable,
    cause: Cause::UNREACHABLE,
    tests: &[Test::Diagnose(diagnose, &[]), Test::Perf(perf, &[])],
};

/// One that has not for this long, beyond two of its round trips, is no longer called healthy.
const QUIET_AFTER: Seconds = Seconds(0.5);

fn diagnose(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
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

fn perf(measured: &Leaders, leader: &Leader) -> Outcome {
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
