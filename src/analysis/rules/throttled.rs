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
    // Each lane's throttle time is added up, and so is each partition's time in a lane.
    let in_lanes = match measured.run.settings.options.single_consumer {
        true => leader.row.active_s,
        false => leader.partition_rows.iter().map(|row| row.active_s).sum(),
    };
    judge(leader.row.waits.throttled_s, in_lanes)
}

fn judge(throttled: Seconds, spent: Seconds) -> Outcome {
    if throttled > Seconds::ZERO && throttled >= spent * THROTTLED_SHARE {
        Outcome::Proven(Figure::Throttled(throttled).into())
    } else {
        Outcome::Clear(RuledOut::Absent)
    }
}
