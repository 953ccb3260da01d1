//! Some of the broker's fetches take far longer than the rest, while its median may be normal.
//!
//! A stall takes three times and 50 ms beyond the quickest replica in `diagnose`, or the peers' p99 in `perf`.
//! Both fire from five stalls, if the peers have under a third as many. `perf` holds back unless they are
//! spread over the run and over the broker's partitions.

use super::{Rule, Test};
use crate::analysis::baselines::{Leaders, Replicas};
use crate::analysis::estimates::{Fetches, Leader, ProbedBroker};
use crate::analysis::guards::OF_READS;
use crate::analysis::outcome::{
    ExcessThreshold, FALSE_ALARM, MIN_OCCASIONS, Rarity, RateBaseline, excess, fifths, recurring,
};
use crate::analysis::stats::chance_of_at_least;
use crate::analysis::thresholds::{MIN_STALL_RATE, MIN_STALLS, MIN_TIMEOUTS, STALL_MARGIN};
use crate::model::{
    Cause, Check, Doubt, Excess, Figure, Latency, LongWaits, Millis, Outcome, RuledOut, Untested,
};

pub static RULE: Rule = Rule {
    check: Check::Stalls,
    cause: Cause::UNKNOWN,
    tests: &[
        Test::Diagnose(timeouts, &[]),
        Test::Diagnose(stalled_reads, OF_READS),
        Test::Perf(perf, &[]),
    ],
};

/// In `perf` and `compare` the baseline's own stalls are few and counted, so a short run can
/// reach no smaller chance than 2%. Stalls must also cost enough time to matter.
const STALL_RATE: ExcessThreshold = ExcessThreshold {
    ratio: 3.0,
    min_share: 0.05,
    doubt: Rarity { events: 3, chance: 1.0 },
    fault: Rarity { events: MIN_STALLS, chance: 0.02 },
};
/// In `diagnose` every stalled read counts, however little time it takes.
const STALLED_READS: ExcessThreshold = ExcessThreshold {
    ratio: 3.0,
    min_share: 0.0,
    doubt: Rarity { events: 3, chance: 0.15 },
    fault: Rarity { events: MIN_STALLS, chance: FALSE_ALARM },
};

const EVENT: &str = "stall";

fn timeouts(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let timeouts = probed.row.waits.unanswered_fetches;
    if timeouts == 0 {
        return Outcome::NOT_PROBED;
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
        .doubt_if((timeouts as usize) < MIN_TIMEOUTS || expected != Some(0.0), Doubt::TooFewEvents)
        .supported_by([Figure::NoResponse(probed.pings.problem.clone())])
}

fn stalled_reads(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let reads = |of: &ProbedBroker| {
        2 * of.rounds.iter().filter(|(round, _)| round.replica_times.len() > 1).count() as u64
    };
    let rate = |of: &ProbedBroker| {
        (reads(of) > 0).then(|| of.stalled_reads().iter().sum::<u64>() as f64 / reads(of) as f64)
    };
    let Some(rate) = measured.among_peers(probed, rate).filter(|_| reads(probed) > 0) else {
        return measured.untested(probed, Untested::NoOtherReplica);
    };
    let baseline = RateBaseline::doubled(rate, MIN_STALL_RATE, measured.probed_brokers.len());
    let [first, cached] = probed.stalled_reads();
    let outcome = excess(baseline.compare(EVENT, first + cached, reads(probed)), STALLED_READS);
    outcome.supported_by([Figure::Count {
        name: "stalls on a first read",
        count: first as usize,
        total: (first + cached) as usize,
    }])
}

fn perf(measured: &Leaders, leader: &Leader) -> Outcome {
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
        vec![own.times]
    } else {
        partitions
            .filter(|fetches| fetches.quantile(0.25) <= limit)
            .map(|fetches| fetches.times)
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
        .doubt_if(with_stalls < counted.len().min(MIN_OCCASIONS), Doubt::SomePartitionsOnly)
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
    let fifths = fifths(stalled_windows.map(|(i, _)| i as f64 / own.windows.len() as f64));
    recurring(stalls, fifths, STALL_RATE).doubt_if(own.may_be_remote, Doubt::MayBeRemote)
}
