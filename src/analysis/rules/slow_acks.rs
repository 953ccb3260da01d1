//! The broker is slow to respond to our own writes, with `--write-topic`.

use super::{Links, Rule, Test};
use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::ProbedBroker;
use crate::analysis::guards::Confounder;
use crate::analysis::outcome::{Margin, ShiftThreshold, shift, shift_beyond};
use crate::analysis::thresholds::PERSISTENCE;
use crate::model::{Cause, Check, Doubt, Millis, Observation, Outcome, Untested};

pub static RULE: Rule = Rule {
    check: Check::SlowAcks,
    cause: Cause::STORAGE,
    tests: &[Test::Diagnose(by_leader, &[Confounder::BrokerBusy.always()]), Test::Links(by_all)],
};

/// With `--write-topic`: a write with `acks=1`, beyond the delay of a ping, and one with `acks=all`.
const SLOW_ACKS_1: ShiftThreshold = ShiftThreshold::with_doubt(Margin::new(2.5, 5.0), PERSISTENCE);
const SLOW_ACKS_ALL: ShiftThreshold = ShiftThreshold::without_doubt(Margin::new(3.0, 15.0));

/// With `acks=1`.
fn by_leader(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    if measured.writes.as_ref().is_none_or(|writes| writes.path.written.is_none()) {
        return Outcome::Untested(Untested::NotAskedToWrite);
    }
    let delay = measured.ping.extra_time(probed.id()).max(Millis::ZERO);
    match measured.observed(Observation::ACKS_1, probed) {
        Ok(writes) => shift_beyond(writes, delay, SLOW_ACKS_1),
        Err(_) => Outcome::Untested(Untested::NoOwnWrites),
    }
}

/// With `acks=all`, which waits for the followers too and so proves nothing.
fn by_all(links: &Links, probed: &ProbedBroker) -> Outcome {
    let times = |probe| links.measured.observed(probe, probed);
    match times(Observation::ACKS_1).and(times(Observation::ACKS_ALL)) {
        // A slow link says more than the writes that wait for it.
        Ok(writes) if !links.has_bad_one() => {
            shift(writes, SLOW_ACKS_ALL).doubt_if(true, Doubt::LeaderOrFollowers)
        }
        _ => Outcome::NOT_PROBED,
    }
}
