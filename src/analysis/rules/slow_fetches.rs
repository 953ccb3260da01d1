//! The broker's typical fetch is slow, whatever the cause.
//!
//! `diagnose` fires beyond [`SLOW_REPLICA`] against the peers on the same bytes. `perf` fires at twice and
//! 3 ms beyond what the peers would take from as far away. It holds back unless most of the broker's
//! partitions are slow, and where a healthy disk or Kafka's default buffer would explain it.

use super::{Rule, Test};
use crate::analysis::baselines::{Leaders, Replicas};
use crate::analysis::estimates::{Fetches, Leader, ProbedBroker, most_round_trips};
use crate::analysis::guards::{Confounder, OF_READS};
use crate::analysis::outcome::{Margin, ShiftThreshold, shift, shift_beyond};
use crate::analysis::thresholds::{PERSISTENCE, SLOW_LEADER, SLOWEST_DISK};
use crate::model::{
    Cause, Check, Doubt, Evidence, Figure, Millis, Outcome, Persistence, Shift, Untested, quantile,
};

pub static RULE: Rule = Rule {
    check: Check::SlowFetches,
    cause: Cause::UNKNOWN,
    tests: &[
        Test::Diagnose(small_fetches, OF_READS),
        Test::Diagnose(large_reads, OF_READS),
        Test::Perf(
            perf,
            &[
                Confounder::TieredStorage.always(),
                Confounder::ShortRun.always(),
                Confounder::ColdCache.unless(is_beyond_any_disk),
                Confounder::ClientBusy.unless(is_slow_at_its_best),
            ],
        ),
    ],
};

/// Below this share of its peers' size, a broker's quick responses say nothing good about it.
const MUCH_SMALLER_SIZE: f64 = 0.25;
/// For reads of `diagnose` that are slow in a way that fits no known cause.
const SLOW_REPLICA: ShiftThreshold = ShiftThreshold::with_doubt(Margin::new(3.0, 5.0), PERSISTENCE);
/// `perf` names latency when the first byte holds this share of a broker's extra time.
const FIRST_BYTE_SHARE_OF_LATENCY: f64 = 0.8;

fn small_fetches(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    // A small fetch is one whole batch, and different leaders' batches differ in size. Their first
    // bytes do not.
    let has_unlike_batches = measured.compares_leaders && measured.transfer(probed).is_some();
    let times = if has_unlike_batches { &measured.first_byte } else { &measured.small_fetch };
    let distance = measured.distances.of(probed.id()).path_beyond_peers;
    match times.shift(probed.id()) {
        None => measured.untested(probed, Untested::NoPeer),
        Some(fetch) => shift_beyond(fetch, distance, SLOW_REPLICA)
            .supported_by(measured.ping.shift(probed.id()).map(Figure::from)),
    }
}

fn large_reads(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let Some(read) = measured.transfer(probed) else { return Outcome::NOT_PROBED };
    shift(read, SLOW_REPLICA)
        .shown_as(measured.transfer_as_measured(probed).unwrap_or(read).into())
        .supported_by(measured.ping.shift(probed.id()).map(Figure::from))
}

/// Waiting for a core lengthens many fetches, but not the quickest tenth.
fn is_slow_at_its_best(evidence: &Evidence) -> bool {
    let Figure::Shift(fetch) = evidence.main else { return false };
    fetch.low_quantile.is_some_and(|time| SLOW_LEADER.doubt.is_reached(time, fetch.baseline))
}

/// A disk holds up the rest of a response, and not its first byte.
fn is_beyond_any_disk(evidence: &Evidence) -> bool {
    let Figure::Shift(fetch) = evidence.main else { return false };
    let bytes = fetch.bytes.unwrap_or(0).max(256 << 10);
    evidence.cause == Some(Cause::LATENCY) || fetch.extra_time() >= SLOWEST_DISK.time_for(bytes)
}

fn perf(measured: &Leaders, leader: &Leader) -> Outcome {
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
        low_quantile: Some(own.low_quantile()),
        bytes: Some(own.bytes),
        ..Shift::new(Fetches::METRIC, own.median, baseline)
    };
    let by_default_buffer = leader.row.tcp.map(|tcp| tcp.rtt_ms * most_round_trips(own.bytes));
    match shift(fetch, SLOW_LEADER) {
        Outcome::Clear(_) if fell_behind_alone(measured, leader, own) => {
            Outcome::Doubtful(Doubt::FellBehindRate, fetch.into())
        }
        // One fetch may take a round trip more than the next.
        Outcome::Clear(_) if measured.is_slow_for_its_distance(leader, SLOW_LEADER.doubt, 1.5) => {
            Outcome::Doubtful(Doubt::SlowForItsDistance, fetch.into())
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
            .doubt_if(Some(own.median) <= by_default_buffer, Doubt::MayBeBuffer)
            // A slow transfer may be the link or the disk, which only `diagnose` tells apart.
            .cause_if(
                first_byte_excess(measured, leader)
                    >= Some(fetch.extra_time() * FIRST_BYTE_SHARE_OF_LATENCY),
                Cause::LATENCY,
            ),
    }
}

fn is_slow_on_most_partitions(measured: &Leaders, leader: &Leader) -> bool {
    let is_slow = |own: &Fetches| {
        let baseline = measured.baseline(leader, own.bytes, |theirs| theirs.median);
        baseline.is_some_and(|(_, baseline)| SLOW_LEADER.doubt.is_reached(own.median, baseline))
    };
    let slow = leader.partitions.iter().filter(|(_, own)| is_slow(own)).count();
    slow as f64 >= PERSISTENCE * leader.partitions.len() as f64
}

/// Whether its fetches queued at a rate that most of its peers kept.
fn fell_behind_alone(measured: &Leaders, leader: &Leader, own: &Fetches) -> bool {
    let with_queue = |of: &Leader| of.row.fetch_ms.median();
    let theirs = quantile(measured.peers(leader).filter_map(|(peer, _)| with_queue(peer)), 0.5);
    own.has_queued(leader.row)
        && with_queue(leader)
            .zip(theirs)
            .is_some_and(|(ours, theirs)| SLOW_LEADER.doubt.is_reached(ours, theirs))
}

fn has_much_smaller_responses(measured: &Leaders, leader: &Leader, own: &Fetches) -> bool {
    let theirs = quantile(measured.peers(leader).map(|(_, theirs)| theirs.bytes as f64), 0.5);
    theirs.is_some_and(|theirs| (own.bytes as f64) < MUCH_SMALLER_SIZE * theirs)
}

/// `None` on the client engine, which does not time the first byte.
fn first_byte_excess(measured: &Leaders, leader: &Leader) -> Option<Millis> {
    let first_byte = |of: &Leader| of.row.first_byte_ms.as_ref()?.median();
    Some(
        first_byte(leader)?
            - quantile(measured.peers(leader).filter_map(|(peer, _)| first_byte(peer)), 0.5)?,
    )
}
