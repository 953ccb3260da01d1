//! Some of the broker's fetches take far longer than the rest, while its median may be normal.

use std::collections::BTreeSet;

use super::Rule;
use crate::analysis::fetches::Fetches;
use crate::analysis::outcome::{RateBaseline, excess};
use crate::analysis::stats::chance_of_at_least;
use crate::analysis::thresholds::{
    FALSE_ALARM, FIRST_READ_CHANCE, MIN_STALL_RATE, STALL_MARGIN, STALL_RATE, STALL_SPREAD,
    STALLED_READS, TIMED_OUT_READS,
};
use crate::analysis::{diagnose, perf};
use crate::model::{
    Cause, Doubt, Excess, Figure, Latency, LongWaits, Millis, Outcome, ReplicaTimes, RuledOut,
    Untested,
};

pub static RULE: Rule = Rule { check: "stalls", cause: Cause::UNKNOWN, diagnose, perf: Some(perf) };

const EVENT: &str = "stall";

fn diagnose(measured: &diagnose::Measurements, probed: &diagnose::ProbedBroker) -> Outcome {
    let timeouts = probed.row.waits.unanswered_fetches;
    if timeouts == 0 {
        return stalled_reads(measured, probed);
    }
    let expected =
        measured.among_peers(probed, |peer| Some(peer.row.waits.unanswered_fetches.into()));
    let timed_out = Excess {
        event: "timed-out read",
        count: timeouts.into(),
        requests: probed.reads().count() as u64 + u64::from(timeouts),
        expected: expected.unwrap_or(0.0),
        chance: 1.0,
        waits: None,
    };
    Outcome::Proven(timed_out.into())
        .doubt_if(timeouts < TIMED_OUT_READS || expected != Some(0.0), Doubt::TooFewEvents)
        .supported_by([Figure::NoResponse(probed.pings.problem.clone())])
        .most_severe(stalled_reads(measured, probed))
}

/// How many of its first and of its cached reads stalled, against the same from the fastest replica.
pub fn counts(of: &diagnose::ProbedBroker) -> [u64; 2] {
    let times: [fn(&ReplicaTimes) -> Millis; 2] =
        [ReplicaTimes::first_reads, |set| set.cached.total];
    times.map(|time| {
        let stalled = of.rounds.iter().filter(|(round, own)| {
            round.replica_times.iter().any(|other| STALL_MARGIN.is_reached(time(own), time(other)))
        });
        stalled.count() as u64
    })
}

fn stalled_reads(measured: &diagnose::Measurements, probed: &diagnose::ProbedBroker) -> Outcome {
    let reads = |of: &diagnose::ProbedBroker| {
        2 * of.rounds.iter().filter(|(round, _)| round.replica_times.len() > 1).count() as u64
    };
    let rate = |of: &diagnose::ProbedBroker| {
        (reads(of) > 0).then(|| counts(of).iter().sum::<u64>() as f64 / reads(of) as f64)
    };
    let Some(rate) = measured.among_peers(probed, rate).filter(|_| reads(probed) > 0) else {
        return measured.untested(probed, Untested::NoOtherReplica);
    };
    let baseline = RateBaseline::doubled(rate, MIN_STALL_RATE, measured.probed_brokers.len());
    let [first, cached] = counts(probed);
    let outcome = excess(baseline.compare(EVENT, first + cached, reads(probed)), STALLED_READS);
    // Whatever else stalls a read hits first and cached reads alike. A cold JVM does so often, so
    // there it takes more to rule out chance.
    let accepted = if measured.is_cold(probed) { FALSE_ALARM } else { FIRST_READ_CHANCE };
    let is_disk =
        chance_of_at_least(first, cached, 0.5) <= accepted && !probed.waits_for_lost_packets();
    let outcome = match is_disk {
        true => outcome,
        false => measured
            .unless_cold(probed, outcome)
            .doubt_if(measured.is_on_slow_connection(probed), Doubt::OneConnection),
    };
    outcome.cause_if(is_disk, Cause::STORAGE).supported_by([Figure::Count {
        name: "stalls on a first read",
        count: first as usize,
        total: (first + cached) as usize,
    }])
}

fn perf(measured: &perf::Measurements, leader: &perf::Leader) -> Outcome {
    let own = match leader.judgeable() {
        Ok(own) => own,
        Err(why) => return Outcome::Untested(why),
    };
    let Some((_, p99)) = measured.baseline(leader, own.bytes, |theirs| theirs.quantile(0.99))
    else {
        return Outcome::Untested(Untested::NoPeer);
    };
    let limit = STALL_MARGIN.limit(p99);
    // A partition that is nearly always slow has its own finding, and says nothing about the broker.
    let partitions = leader.partitions.iter().map(|(_, fetches)| fetches);
    let counted: Vec<&Latency> = if leader.partitions.is_empty() {
        vec![&own.times]
    } else {
        partitions
            .filter(|fetches| fetches.quantile(0.25) <= limit)
            .map(|fetches| &*fetches.times)
            .collect()
    };
    // The worst peers may be faulty too, so the better half stands for a healthy broker.
    let stall_rate = |of: &Fetches| match of.times.above(limit).0 {
        0 => 0.0,
        stalls => stalls as f64 / of.times.total().0,
    };
    let mut peers: Vec<_> =
        measured.peers(leader).map(|(_, theirs)| (stall_rate(theirs), theirs)).collect();
    peers.sort_by(|a, b| a.0.total_cmp(&b.0));
    let peers: Vec<_> = peers.iter().take(peers.len() / 2 + 1).map(|(_, theirs)| *theirs).collect();
    let with_stalls = counted.iter().filter(|times| times.max() > Some(limit)).count();
    let outcome = against(
        own,
        &counted,
        &Baseline { fetches: &peers, p99, subjects: measured.leaders.len() },
    );
    narrowed(outcome, own)
        .doubt_if(with_stalls < counted.len().min(STALL_SPREAD), Doubt::SomePartitionsOnly)
}

/// A peer that stalls raises the limit, so that a clear outcome rules out little. The broker's own
/// times may rule out more: all stalls that are far above its own median.
fn narrowed(outcome: Outcome, own: &Fetches) -> Outcome {
    let own_limit = STALL_MARGIN.limit(own.median);
    let is_rare = own.times.above(own_limit).1 / own.times.total() < STALL_RATE.min_share;
    match outcome {
        Outcome::Clear(RuledOut::TimeShare { longer_than, share }) if is_rare => {
            Outcome::Clear(RuledOut::TimeShare { longer_than: longer_than.min(own_limit), share })
        }
        other => other,
    }
}

/// What a broker's stalls are held against: its peers, or its earlier self.
pub struct Baseline<'a> {
    pub fetches: &'a [&'a Fetches<'a>],
    pub p99: Millis,
    /// The number of brokers that are tested, each of which could be unlucky.
    pub subjects: usize,
}

/// Judges the stalls among `counted`, which are all or some of the fetches in `own`.
pub fn against(own: &Fetches, counted: &[&Latency], baseline: &Baseline) -> Outcome {
    let limit = STALL_MARGIN.limit(baseline.p99);
    let count: u64 = counted.iter().map(|times| times.above(limit).0).sum();
    let time: Millis = counted.iter().map(|times| times.above(limit).1).sum();
    let theirs: u64 = baseline.fetches.iter().map(|of| of.times.above(limit).0).sum();
    // Stalls may come by the request or by the second, so the larger of the two shares counts.
    let share_of = |exposure: fn(&Fetches) -> f64| {
        exposure(own)
            / (exposure(own) + baseline.fetches.iter().map(|of| exposure(of)).sum::<f64>())
    };
    let share = share_of(|of| of.times.count() as f64).max(share_of(|of| of.active.0));
    let stalls = Excess {
        event: EVENT,
        count,
        requests: own.times.count(),
        expected: theirs as f64 * share / (1.0 - share),
        chance: (chance_of_at_least(count, theirs, share) * baseline.subjects as f64).min(1.0),
        waits: Some(LongWaits {
            longer_than: limit,
            mean: time * (1.0 / count.max(1) as f64),
            time_share: time / own.times.total(),
            baseline: Some(baseline.p99),
        }),
    };
    let stalled_windows =
        own.windows.iter().enumerate().filter(|(_, window)| window.max() > Some(limit));
    let fifths: BTreeSet<_> = stalled_windows.map(|(i, _)| i * 5 / own.windows.len()).collect();
    excess(stalls, STALL_RATE)
        .doubt_if(own.may_be_remote, Doubt::MayBeRemote)
        .doubt_if(fifths.len() < STALL_SPREAD, Doubt::NotPersistent)
}
