//! A weaker test for loss from the broker, by whole reads with packets out of order and by waits for
//! the retransmission timer. It serves on paths that reorder, and for results without `in_order`.

use crate::analysis::diagnose::packet_loss::{count_timeouts, has_timeout, has_waited_for_packet};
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
    let has_timed_out = count_timeouts(probed.reads(), &probed.pings.late_pings) > 0;
    let test = |count| more_often(measured, probed, count, has_timed_out);
    let Some(mut outcome) = test(|of| reordered_reads(of.reads())) else {
        return measured.untested(probed, Untested::NoPeer);
    };
    // Where the peers' large reads are all reordered too, most of their smaller ones are not.
    if let Some(on_flows) = test(|of| reordered_reads(of.flow_reads())) {
        outcome = outcome.most_severe(on_flows);
    }
    let share = reordered as f64 / reads as f64;
    // On a path that reorders anyway: no read is spared, and each has more.
    let (ours, theirs) = reordered_packets_p25(probed)
        .zip(measured.among_peers(probed, reordered_packets_p25))
        .unwrap_or_default();
    let ratio = ours / (theirs + REORDERED_PACKETS_SLACK);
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

/// Whether more of its reads have packets out of order than the peers'. `count` gives those, and all.
fn more_often(
    measured: &Measurements,
    probed: &ProbedBroker,
    count: fn(&ProbedBroker) -> Option<(u64, u64)>,
    has_timed_out: bool,
) -> Option<Outcome> {
    let share = |(reordered, reads): (u64, u64)| reordered as f64 / reads as f64;
    let own @ (reordered, reads) = count(probed)?;
    let rate = measured.among_peers(probed, |peer| count(peer).map(share))?;
    let baseline = RateBaseline {
        rate,
        healthy_rate: rate.max(MIN_NOISE_RATE),
        subjects: measured.probed_brokers.len(),
    };
    Some(match excess(baseline.compare("reordered read", reordered, reads), REORDERED_READS) {
        // The peers reorder so often that no share of reads could stand out.
        Outcome::Clear(RuledOut::RequestShare(1.0)) => {
            Outcome::Clear(RuledOut::Reordering(REORDERED_READS.ratio))
        }
        outcome => outcome
            .doubt_if(share(own) < GROSS_REORDERED_SHARE && !has_timed_out, Doubt::OnlyReordering),
    })
}

/// Under heavy loss: many cached reads wait for the timer.
fn retransmission_timeouts(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let count = |of: &ProbedBroker| {
        of.rounds.iter().filter(|(_, set)| has_waited_for_packet(set.cached)).count() as u64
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
