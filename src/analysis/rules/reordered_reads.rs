//! A weaker test for loss from the broker, by whole reads with packets out of order and by waits for
//! the retransmission timer. It serves on paths that reorder, and for results without `in_order`.

use crate::analysis::diagnose::packet_loss::{count_timeouts, has_timeout};
use crate::analysis::diagnose::{Measurements, ProbedBroker};
use crate::analysis::outcome::{RateBaseline, excess};
use crate::analysis::thresholds::{
    GROSS_REORDERED_SHARE, MIN_NOISE_RATE, MIN_ROUNDS_TO_CLEAR, NEARLY_ALL_READS,
    REORDERED_PACKETS_SLACK, REORDERED_READS, RETRANSMISSIONS, SHARED_LOSS_GAPS,
};
use crate::model::{Doubt, Figure, Outcome, RuledOut, Untested, quantile, reordered_reads};

pub fn judge(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let Some((reordered, reads)) = reordered_reads(probed.reads()) else {
        return measured.untested(probed, Untested::NoKernelCounters);
    };
    let Some(rate) = measured.among_peers(probed, reordered_share) else {
        return measured.untested(probed, Untested::NoPeer);
    };
    let baseline = RateBaseline {
        rate,
        healthy_rate: rate.max(MIN_NOISE_RATE),
        subjects: measured.probed_brokers.len(),
    };
    let reordering = baseline.compare("reordered read", reordered, reads);
    let share = reordered as f64 / reads as f64;
    let has_timed_out = count_timeouts(probed.reads(), &probed.pings.late_pings) > 0;

    // On a path that keeps packets in order: more reads have some out of order.
    let more_often = match excess(reordering, REORDERED_READS) {
        // The peers reorder so often that no share of reads could stand out.
        Outcome::Clear(RuledOut::RequestShare(1.0)) => {
            Outcome::Clear(RuledOut::Reordering(REORDERED_READS.ratio))
        }
        outcome => {
            outcome.doubt_if(share < GROSS_REORDERED_SHARE && !has_timed_out, Doubt::OnlyReordering)
        }
    };
    // On a path that reorders anyway: no read is spared, and each has more.
    let (ours, theirs) = reordered_packets_p25(probed)
        .zip(measured.among_peers(probed, reordered_packets_p25))
        .unwrap_or_default();
    let ratio = ours / (theirs + REORDERED_PACKETS_SLACK);
    let mut outcome = more_often;
    if share >= NEARLY_ALL_READS
        && ratio >= REORDERED_READS.ratio
        && reads >= 2 * MIN_ROUNDS_TO_CLEAR as u64
    {
        let is_gross = ratio >= 2.0 * REORDERED_READS.ratio;
        outcome = outcome.most_severe(
            Outcome::Proven(Figure::ReorderedPackets { ours, baseline: theirs }.into())
                .doubt_if(!is_gross && !has_timed_out, Doubt::OnlyReordering),
        );
    }
    let gaps = probed.reads().filter(|&read| has_timeout(read)).count();
    let gaps = (gaps > 0).then_some(Figure::Count {
        name: "reads with a retransmission timeout",
        count: gaps,
        total: reads as usize,
    });
    outcome
        .supported_by(gaps)
        .most_severe(retransmission_timeouts(measured, probed))
        .supported_by(measured.read_shift(&measured.cached_read, probed).map(Figure::from))
}

/// Under heavy loss: many reads wait for the timer. Only cached reads count, since a slow disk
/// leaves gaps in first reads; and only reordered ones, since a paused broker leaves gaps too.
fn retransmission_timeouts(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let count = |of: &ProbedBroker| {
        of.rounds
            .iter()
            .filter(|(_, set)| has_timeout(set.cached) && set.cached.out_of_order > Some(0))
            .count() as u64
    };
    let rate = |of: &ProbedBroker| {
        (!of.rounds.is_empty()).then(|| count(of) as f64 / of.rounds.len() as f64)
    };
    let rate = measured.among_peers(probed, rate).unwrap_or(1.0);
    let baseline = RateBaseline {
        rate,
        healthy_rate: rate.max(MIN_NOISE_RATE),
        subjects: measured.probed_brokers.len(),
    };
    excess(
        baseline.compare("retransmission timeout", count(probed), probed.rounds.len() as u64),
        RETRANSMISSIONS,
    )
}

/// Whether the broker shows loss, whatever its peers show.
pub fn is_lossy(probed: &ProbedBroker) -> bool {
    reordered_share(probed) >= Some(REORDERED_READS.min_share)
        && probed.reads().filter(|&read| has_timeout(read)).count() >= SHARED_LOSS_GAPS
}

fn reordered_share(probed: &ProbedBroker) -> Option<f64> {
    reordered_reads(probed.reads()).map(|(reordered, reads)| reordered as f64 / reads as f64)
}

/// The lower quartile of the packets out of order in a read.
fn reordered_packets_p25(probed: &ProbedBroker) -> Option<f64> {
    quantile(probed.reads().filter_map(|read| read.out_of_order).map(f64::from), 0.25)
}
