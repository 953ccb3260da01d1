//! The verdict of `seed`: the rules of the write path under its load, and its own produce times.

use super::baselines::Replicas;
use super::diagnose::write_path;
use super::outcome::shift;
use super::rules::{self, OF_WRITES};
use super::stats::upper_median;
use super::thresholds::{BEYOND_NOISE, MIN_FETCHES, SLOW_LEADER};
use crate::model::{
    Assessment, BrokerId, Cause, Check, CheckResult, ClusterDoubt, Doubt, Millis, Outcome, Run,
    SeedResult, Shift, Subject, Untested,
};

/// `watched` holds what the probes saw while `seeded` was written.
pub fn assess(seeded: &SeedResult, watched: &Run) -> Assessment {
    let mut assessment = Assessment::default();
    let Some(probes) = &watched.probes else { return assessment };
    let measured = Replicas::new(watched, probes);
    let links = rules::links(&measured);
    for probed in &measured.probed_brokers {
        let id = probed.id();
        for rule in rules::all().filter(|rule| OF_WRITES.contains(&rule.check)) {
            let outcome = rule.diagnose(&measured, links.as_ref(), probed);
            assessment.results.push(rule.result(id, outcome));
        }
        let (subject, outcome) = (Subject::Broker(id), slow_acks(seeded, id));
        assessment.results.push(CheckResult::new(
            subject,
            Check::SlowAcks,
            Cause::LATENCY,
            outcome,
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
    write_path::complete(&measured, links.as_ref(), &mut assessment);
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
    let late_ping = ping.filter(|ping| BEYOND_NOISE.is_reached(ping.ours, ping.baseline));
    shift(writes, SLOW_LEADER)
        .doubt_if(late_ping.is_none(), Doubt::LeaderOrFollowers)
        .supported_by(late_ping.map(Into::into))
}
