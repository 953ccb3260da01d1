//! The broker enforces a quota on this client. That is a finding, but no fault of the broker's.

use super::{Rule, Test};
use crate::analysis::baselines::{Leaders, Replicas};
use crate::analysis::estimates::{Leader, ProbedBroker};
use crate::analysis::thresholds::WITHHELD_SHARE;
use crate::model::{Cause, Check, ClientLimit, Figure, Outcome, RuledOut, Seconds};

pub static RULE: Rule = Rule {
    check: Check::Throttled,
    cause: Cause::THROTTLED,
    tests: &[Test::Diagnose(diagnose, &[]), Test::Perf(perf, &[])],
};

/// A quota of so many reads a second is enough: our fifth of it pays for three rounds of three reads.
const QUOTA_IN_READS: u64 = 45;

fn diagnose(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let throttled = probed.row.waits.throttled_s;
    let quota = probed.pings.limits.iter().find_map(|limit| match limit {
        ClientLimit::ReadQuota { bytes_per_s } => Some(Some(*bytes_per_s)),
        ClientLimit::Throttle => Some(None),
        _ => None,
    });
    // A short run or a long path leaves few rounds too, however large the quota.
    let is_small = |&rate: &u64| rate < probed.bytes.unwrap_or(0).max(16 << 10) * QUOTA_IN_READS;
    match quota {
        // The load fell at the first throttle, so its time says nothing of the quota's size.
        Some(_) if throttled > Seconds::ZERO => {
            Outcome::Proven(Figure::Throttled(throttled).into())
        }
        Some(rate) if measured.has_too_few_rounds(probed) && rate.as_ref().is_none_or(is_small) => {
            Outcome::Proven(Figure::Quota(rate).into())
        }
        _ => judge(throttled, measured.probes.elapsed_s),
    }
}

fn perf(measured: &Leaders, leader: &Leader) -> Outcome {
    // Each lane's throttle time is added up, and so is each partition's time in a lane.
    let in_lanes = match measured.run.settings.options.single_consumer {
        true => leader.row.active_s,
        false => leader.partition_rows.iter().map(|row| row.active_s).sum(),
    };
    judge(leader.row.waits.throttled_s, in_lanes)
}

fn judge(throttled: Seconds, spent: Seconds) -> Outcome {
    if throttled > Seconds::ZERO && throttled >= spent * WITHHELD_SHARE {
        Outcome::Proven(Figure::Throttled(throttled).into())
    } else {
        Outcome::Clear(RuledOut::Absent)
    }
}
