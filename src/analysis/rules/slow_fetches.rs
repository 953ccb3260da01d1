//! The broker's typical fetch is slow, whatever the cause.

use super::Rule;
use crate::analysis::fetches::Fetches;
use crate::analysis::outcome::shift;
use crate::analysis::thresholds::{
    FIRST_BYTE_SHARE_OF_LATENCY, MIN_DURATION, MUCH_SMALLER_SIZE, PERSISTENCE, SLOW_LEADER,
    SLOW_REPLICA,
};
use crate::analysis::{diagnose, host, perf};
use crate::model::{Cause, Doubt, Figure, Millis, Outcome, Persistence, Shift, Untested, quantile};

pub static RULE: Rule =
    Rule { check: "slow_fetches", cause: Cause::UNKNOWN, diagnose, perf: Some(perf) };

pub const METRIC: &str = "median fetch";

fn diagnose(measured: &diagnose::Measurements, probed: &diagnose::ProbedBroker) -> Outcome {
    let large =
        measured.transfer(probed).map(|read| measured.judge_transfer(probed, read, SLOW_REPLICA));
    let is_far = measured.distances.is_in_far_zone(probed.broker);
    // A small fetch is one whole batch, and different leaders' batches differ in size. Their first
    // bytes do not.
    let small = if large.is_some() && measured.compares_leaders {
        &measured.first_byte
    } else {
        &measured.small_fetch
    };
    let small = small.shift(probed.id());
    let small = small.map(|fetch| {
        if is_far {
            SLOW_REPLICA.clear(fetch)
        } else {
            measured.unless_cold(probed, shift(fetch, SLOW_REPLICA))
        }
    });
    match small.into_iter().chain(large).reduce(Outcome::most_severe) {
        Some(outcome) => outcome
            .doubt_if(measured.is_on_slow_connection(probed), Doubt::OneConnection)
            .supported_by(measured.ping.shift(probed.id()).map(Figure::from)),
        None => measured.untested(probed, Untested::NoPeer),
    }
}

fn perf(measured: &perf::Measurements, leader: &perf::Leader) -> Outcome {
    let own = match leader.judgeable() {
        Ok(own) => own,
        Err(why) => return Outcome::Untested(why),
    };
    let Some((peer, baseline)) = measured.baseline(leader, own.bytes, |theirs| theirs.median)
    else {
        return Outcome::Untested(Untested::NoPeer);
    };
    let medians: Vec<_> = own.windows.iter().filter_map(|window| window.median()).collect();
    let slow =
        medians.iter().filter(|&&median| median >= baseline * SLOW_LEADER.doubt.ratio).count();
    let fetch = Shift {
        interval: own.interval(peer, own.median / baseline),
        persistence: Some(Persistence { slow, total: medians.len(), part: "time window" }),
        ..Shift::new(METRIC, own.median, baseline)
    };
    let low_quantile_is_slow = SLOW_LEADER.doubt.is_reached(own.low_quantile(), baseline);
    match shift(fetch, SLOW_LEADER) {
        Outcome::Clear(_) if fell_behind_alone(measured, leader, own) => {
            Outcome::Doubtful(Doubt::FellBehindRate, fetch.into())
        }
        Outcome::Clear(_) if has_much_smaller_responses(measured, leader, own) => {
            Outcome::Untested(Untested::SmallerResponses)
        }
        Outcome::Proven(evidence) | Outcome::Doubtful(_, evidence)
            if !is_slow_on_most_partitions(measured, leader) =>
        {
            Outcome::Doubtful(Doubt::SomePartitionsOnly, evidence)
        }
        outcome => outcome
            .doubt_if(own.may_be_remote, Doubt::MayBeRemote)
            .doubt_if(own.active < MIN_DURATION, Doubt::RunTooShort)
            .doubt_if(
                host::is_contended(&measured.run.host) && !low_quantile_is_slow,
                Doubt::BusyHost,
            )
            // A slow transfer may be the link or the disk, which only `diagnose` tells apart.
            .cause_if(
                first_byte_excess(measured, leader)
                    >= Some(fetch.extra_time() * FIRST_BYTE_SHARE_OF_LATENCY),
                Cause::LATENCY,
            ),
    }
}

fn is_slow_on_most_partitions(measured: &perf::Measurements, leader: &perf::Leader) -> bool {
    let is_slow = |own: &Fetches| {
        let baseline = measured.baseline(leader, own.bytes, |theirs| theirs.median);
        baseline.is_some_and(|(_, baseline)| SLOW_LEADER.doubt.is_reached(own.median, baseline))
    };
    let slow = leader.partitions.iter().filter(|(_, own)| is_slow(own)).count();
    slow as f64 >= PERSISTENCE * leader.partitions.len() as f64
}

/// Whether its fetches queued at a rate that most of its peers kept.
fn fell_behind_alone(measured: &perf::Measurements, leader: &perf::Leader, own: &Fetches) -> bool {
    let with_queue = |of: &perf::Leader| of.row.fetch_ms.median();
    let theirs = quantile(measured.peers(leader).filter_map(|(peer, _)| with_queue(peer)), 0.5);
    own.has_queued(leader.row)
        && with_queue(leader)
            .zip(theirs)
            .is_some_and(|(ours, theirs)| SLOW_LEADER.doubt.is_reached(ours, theirs))
}

fn has_much_smaller_responses(
    measured: &perf::Measurements,
    leader: &perf::Leader,
    own: &Fetches,
) -> bool {
    let theirs = quantile(measured.peers(leader).map(|(_, theirs)| theirs.bytes as f64), 0.5);
    theirs.is_some_and(|theirs| (own.bytes as f64) < MUCH_SMALLER_SIZE * theirs)
}

/// `None` on the client engine, which does not time the first byte.
fn first_byte_excess(measured: &perf::Measurements, leader: &perf::Leader) -> Option<Millis> {
    let first_byte = |of: &perf::Leader| of.row.first_byte_ms.as_ref()?.median();
    Some(
        first_byte(leader)?
            - quantile(measured.peers(leader).filter_map(|(peer, _)| first_byte(peer)), 0.5)?,
    )
}
