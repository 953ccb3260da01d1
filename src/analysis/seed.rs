//! The verdict of `seed`: the rules of the write path under its load, and its own produce times.

use super::diagnose::Measurements;
use super::outcome::shift;
use super::rules::{OF_WRITES, Rule};
use super::stats::upper_median;
use super::thresholds::{LATE_UNDER_LOAD, MIN_FETCHES, SLOW_LEADER};
use crate::model::{
    Assessment, BrokerId, Cause, CheckResult, ClusterDoubt, Doubt, Millis, Outcome, Run,
    SeedResult, Shift, Subject, Untested,
};

/// `watched` holds what the probes saw while `seeded` was written.
pub fn assess(seeded: &SeedResult, watched: &Run) -> Assessment {
    let mut assessment = Assessment::default();
    let Some(probes) = &watched.probes else { return assessment };
    let measured = Measurements::new(watched, probes);
    for probed in &measured.probed_brokers {
        let subject = || Subject::Broker(probed.id());
        let result = |rule: &&Rule| {
            CheckResult::new(
                subject(),
                rule.check,
                rule.cause.clone(),
                (rule.diagnose)(&measured, probed),
            )
        };
        assessment.results.extend(OF_WRITES.iter().map(result));
        assessment.results.push(CheckResult::new(
            subject(),
            "slow_acks",
            Cause::LATENCY,
            slow_acks(seeded, probed.id()),
        ));
    }
    if assessment
        .results
        .iter()
        .any(|result| result.outcome == Outcome::Untested(Untested::NoWrites))
    {
        assessment.doubts.push(ClusterDoubt::TooFewWrites);
    }
    assessment.doubts.extend(watched.is_incomplete().then_some(ClusterDoubt::Incomplete));
    if let Some(writes) = &measured.writes {
        writes.complete(&mut assessment);
    }
    assessment
}

/// A write waits for the followers too, so it names its leader only if that is late with pings as well.
fn slow_acks(seeded: &SeedResult, id: BrokerId) -> Outcome {
    let against_peers = |metric, times: Vec<(BrokerId, Millis)>| {
        let of = |is_own| {
            upper_median(times.iter().filter(|time| (time.0 == id) == is_own).map(|time| time.1))
        };
        Some(Shift::new(metric, of(true)?, of(false)?))
    };
    let leaders = seeded.brokers.iter().filter(|row| row.produce_ms.count() >= MIN_FETCHES);
    let Some(writes) = against_peers(
        "write",
        leaders.filter_map(|row| Some((row.broker.id, row.produce_ms.median()?))).collect(),
    ) else {
        return Outcome::Untested(Untested::NoOwnWrites);
    };
    let locks = seeded
        .write_path
        .iter()
        .flat_map(|path| &path.log_locks)
        .filter(|locks| locks.ping_ms.count() >= MIN_FETCHES);
    let ping = against_peers(
        "ping",
        locks.filter_map(|locks| Some((locks.broker, locks.ping_ms.median()?))).collect(),
    );
    let late_ping = ping.filter(|ping| LATE_UNDER_LOAD.is_reached(ping.ours, ping.baseline));
    shift(writes, SLOW_LEADER)
        .doubt_if(late_ping.is_none(), Doubt::LeaderOrFollowers)
        .supported_by(late_ping.map(Into::into))
}
