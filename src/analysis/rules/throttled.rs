//! The broker enforces a quota on this client. That is a finding, but no fault of the broker's.

use super::Rule;
use crate::analysis::thresholds::THROTTLED_SHARE;
use crate::analysis::{diagnose, perf};
use crate::model::{Cause, Figure, Outcome, RuledOut, Seconds};

pub static RULE: Rule =
    Rule { check: "throttled", cause: Cause::THROTTLED, diagnose, perf: Some(perf) };

fn diagnose(measured: &diagnose::Measurements, probed: &diagnose::ProbedBroker) -> Outcome {
    judge(probed.row.waits.throttled_s, measured.probes.elapsed_s)
}

fn perf(measured: &perf::Measurements, leader: &perf::Leader) -> Outcome {
    let lanes = f64::from(measured.run.settings.options.concurrency.max(1));
    judge(leader.row.waits.throttled_s, leader.row.active_s * lanes)
}

fn judge(throttled: Seconds, spent: Seconds) -> Outcome {
    if throttled > Seconds::ZERO && throttled >= spent * THROTTLED_SHARE {
        Outcome::Proven(Figure::Throttled(throttled).into())
    } else {
        Outcome::Clear(RuledOut::Absent)
    }
}
