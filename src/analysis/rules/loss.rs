//! Packets from the broker are lost on their way to this host.
//!
//! A receiver sees no retransmissions. It sees the packets behind a lost one arrive out of order,
//! and a long gap when the sender has to wait for its retransmission timer.

use super::Rule;
use crate::analysis::diagnose::{Measurements, Replica};
use crate::analysis::outcome::{RateBaseline, excess};
use crate::analysis::thresholds::{
    GROSS_REORDERED_SHARE, MIN_NOISE_RATE, MIN_ROUNDS_TO_CLEAR, NEARLY_ALL_READS,
    REORDERED_PACKETS_SLACK, REORDERED_READS, RETRANSMISSION_GAP, RETRANSMISSIONS,
    SHARED_LOSS_GAPS,
};
use crate::model::{
    Bound, Cause, Doubt, Figure, Outcome, Read, Untested, quantile, reordered_reads,
};

pub static RULE: Rule =
    Rule { check: "loss_from_broker", cause: Cause::LOSS, diagnose, perf: None };

fn diagnose(measured: &Measurements, replica: &Replica) -> Outcome {
    let Some((reordered, reads)) = reordered_reads(replica.reads()) else {
        return measured.untested(replica, Untested::NoKernelCounters);
    };
    let Some(rate) = measured.among_peers(replica, reordered_share) else {
        return measured.untested(replica, Untested::NoPeer);
    };
    let baseline = RateBaseline {
        rate,
        healthy_rate: rate.max(MIN_NOISE_RATE),
        subjects: measured.replicas.len(),
    };
    let reordering = baseline.compare("reordered read", reordered, reads);
    let share = reordered as f64 / reads as f64;
    let has_timed_out = replica.reads().any(has_gap)
        || replica
            .pings
            .late_pings
            .iter()
            .any(|late| late.control_responded && late.ms >= RETRANSMISSION_GAP);

    // On a path that keeps packets in order: more reads have some out of order.
    let more_often = match excess(reordering, REORDERED_READS) {
        // The peers reorder so often that no share of reads could stand out.
        Outcome::Clear(Bound::RequestShare(1.0)) => {
            Outcome::Clear(Bound::Reordering(REORDERED_READS.ratio))
        }
        outcome => {
            outcome.doubt_if(share < GROSS_REORDERED_SHARE && !has_timed_out, Doubt::OnlyReordering)
        }
    };
    // On a path that reorders anyway: no read is spared, and each has more.
    let (ours, theirs) = packets_in_better_reads(replica)
        .zip(measured.among_peers(replica, packets_in_better_reads))
        .unwrap_or_default();
    let ratio = ours / (theirs + REORDERED_PACKETS_SLACK);
    let mut outcome = more_often;
    if share >= NEARLY_ALL_READS
        && ratio >= REORDERED_READS.ratio
        && reads >= 2 * MIN_ROUNDS_TO_CLEAR as u64
    {
        let is_gross = ratio >= 2.0 * REORDERED_READS.ratio;
        outcome = outcome.or_graver(
            Outcome::Proven(Figure::ReorderedPackets { ours, baseline: theirs }.into())
                .doubt_if(!is_gross && !has_timed_out, Doubt::OnlyReordering),
        );
    }
    let gaps = replica.reads().filter(|&read| has_gap(read)).count();
    let gaps = (gaps > 0).then_some(Figure::Count {
        name: "reads with a retransmission timeout",
        count: gaps,
        total: reads as usize,
    });
    outcome
        .supported_by(gaps)
        .or_graver(timeouts(measured, replica))
        .supported_by(measured.read_shift(&measured.cached_read, replica).map(Figure::from))
}

/// Under heavy loss: many reads wait for the timer. Only cached reads count, since a slow disk
/// leaves gaps in first reads; and only reordered ones, since a paused broker leaves gaps too.
fn timeouts(measured: &Measurements, replica: &Replica) -> Outcome {
    let count = |of: &Replica| {
        of.rounds
            .iter()
            .filter(|(_, set)| has_gap(set.cached) && set.cached.out_of_order > Some(0))
            .count() as u64
    };
    let rate =
        |of: &Replica| (!of.rounds.is_empty()).then(|| count(of) as f64 / of.rounds.len() as f64);
    let rate = measured.among_peers(replica, rate).unwrap_or(1.0);
    let baseline = RateBaseline {
        rate,
        healthy_rate: rate.max(MIN_NOISE_RATE),
        subjects: measured.replicas.len(),
    };
    excess(
        baseline.compare("retransmission timeout", count(replica), replica.rounds.len() as u64),
        RETRANSMISSIONS,
    )
}

/// Whether the broker shows loss, whatever its peers show.
pub fn is_lossy(replica: &Replica) -> bool {
    reordered_share(replica) >= Some(REORDERED_READS.min_share)
        && replica.reads().filter(|&read| has_gap(read)).count() >= SHARED_LOSS_GAPS
}

fn has_gap(read: Read) -> bool {
    read.longest_gap >= RETRANSMISSION_GAP
}

fn reordered_share(replica: &Replica) -> Option<f64> {
    reordered_reads(replica.reads()).map(|(reordered, reads)| reordered as f64 / reads as f64)
}

/// The lower quartile of the packets out of order in a read.
fn packets_in_better_reads(replica: &Replica) -> Option<f64> {
    quantile(replica.reads().filter_map(|read| read.out_of_order).map(f64::from), 0.25)
}
