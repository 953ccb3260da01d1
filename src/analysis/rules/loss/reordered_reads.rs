//! A weaker test for loss from the broker, by whole reads with packets out of order and by waits for
//! the retransmission timer. It serves `perf`, paths that reorder, and reads whose first gap is not known.

use crate::analysis::baselines::{Leaders, Replicas};
use crate::analysis::estimates::{
    Leader, ProbedBroker, count_timeouts, has_timeout, has_waited_for_packet,
};
use crate::analysis::outcome::{ExcessThreshold, FALSE_ALARM, Rarity, RateBaseline, excess};
use crate::analysis::stats::chance_of_at_least;
use crate::analysis::thresholds::{
    MIN_NOISE_RATE, MIN_REORDERED_SHARE, MIN_ROUNDS_TO_CLEAR, PACKETS_BEHIND_LOSS,
};
use crate::model::{
    Doubt, Excess, Figure, Outcome, RuledOut, TcpFigures, Untested, quantile, reordered_reads,
};

/// Such reads, against the peers' share.
const REORDERED_READS: ExcessThreshold = ExcessThreshold {
    ratio: 2.5,
    min_share: MIN_REORDERED_SHARE,
    doubt: Rarity { events: 1, chance: FALSE_ALARM },
    fault: Rarity { events: 1, chance: FALSE_ALARM },
};
/// From this share of reordered reads on, no stall is needed as proof.
const GROSS_REORDERED_SHARE: f64 = 0.5;
/// Some healthy paths reorder in most reads. Loss then shows in that hardly any read is spared,
/// and that even the better reads have more packets out of order than the peers', plus this slack.
const NEARLY_ALL_READS: f64 = 0.95;
const REORDERED_PACKETS_SLACK: f64 = 2.0;
/// Heavy loss leaves few rounds, but puts such a gap into this share of the cached reads.
const RETRANSMISSIONS: ExcessThreshold = ExcessThreshold {
    min_share: 0.25,
    ratio: 3.0,
    doubt: Rarity { events: 3, chance: 0.15 },
    fault: Rarity { events: 3, chance: FALSE_ALARM },
};

const EVENT: &str = "reordered read";

pub fn judge(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let Some((reordered, reads)) = reordered_reads(probed.full_reads()) else {
        return measured.untested(probed, Untested::NoKernelCounters);
    };
    let has_timed_out = count_timeouts(probed.reads(), &probed.pings.late_pings) > 0;
    let test = |count| more_often(measured, probed, count, has_timed_out);
    let Some(mut outcome) = test(|of| reordered_reads(of.full_reads())) else {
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
    let gaps = probed.full_reads().filter(|&read| has_timeout(read)).count();
    let gaps = (gaps > 0).then_some(Figure::Count {
        name: "reads with a retransmission timeout",
        count: gaps,
        total: reads as usize,
    });
    outcome
        .supported_by(gaps)
        .most_severe(retransmission_timeouts(measured, probed))
        .supported_by(measured.transfer_as_measured(probed).map(Figure::from))
}

/// `perf` sends no uploads, which tell reordering from loss. So it is sure only where the peers' packets
/// arrive in order.
pub fn perf(measured: &Leaders, leader: &Leader) -> Outcome {
    let share = |of: &TcpFigures| of.reordered_fetches as f64 / of.fetches as f64;
    let mut peers = Vec::from_iter(measured.peers(leader).filter_map(|(peer, _)| peer.row.tcp));
    peers.sort_by(|a, b| share(a).total_cmp(&share(b)));
    // The worst peers may be faulty too.
    peers.truncate(peers.len() / 2 + 1);
    let in_order = peers.iter().all(|peer| share(peer) <= MIN_NOISE_RATE);
    let theirs = peers.into_iter().reduce(TcpFigures::plus);
    let theirs = theirs.filter(|_| in_order || leader.has_many_gaps());
    // Heavy loss on a long path leaves few fetches.
    let is_told = leader.judgeable().is_ok() || leader.has_many_gaps();
    let own = leader.row.tcp.filter(|_| is_told && leader.unreachable_partition().is_none());
    let Some((own, theirs)) = own.zip(theirs) else {
        return Outcome::Untested(Untested::NeedsDiagnose);
    };
    // A larger response is likelier to be hit, so the larger of the two shares counts.
    let part = |of: fn(TcpFigures) -> u64| of(own) as f64 / of(own.plus(theirs)) as f64;
    let part = part(|it| it.fetches).max(part(|it| it.packets));
    // The chance is summed term by term, and more events than this change nothing.
    let scale = theirs.reordered_fetches / 1000 + 1;
    let chance =
        chance_of_at_least(own.reordered_fetches / scale, theirs.reordered_fetches / scale, part);
    let are_gaps_small = own.out_of_order < own.reordered_fetches * u64::from(PACKETS_BEHIND_LOSS);
    let reordered = Excess {
        event: EVENT,
        count: own.reordered_fetches,
        requests: own.fetches,
        expected: theirs.reordered_fetches as f64 * part / (1.0 - part),
        chance: (chance * measured.leaders.len() as f64).min(1.0),
        waits: None,
    };
    let threshold = ExcessThreshold {
        doubt: Rarity { events: 2, chance: 0.15 },
        fault: RETRANSMISSIONS.fault,
        ..REORDERED_READS
    };
    let is_sure = in_order && share(&own) >= GROSS_REORDERED_SHARE && !are_gaps_small;
    match excess(reordered, threshold) {
        Outcome::Clear(_) if !in_order => Outcome::Untested(Untested::NeedsDiagnose),
        outcome => outcome.doubt_if(!is_sure, Doubt::OnlyReordering),
    }
}

/// Whether more of its reads have packets out of order than the peers'. `count` gives those, and all.
fn more_often(
    measured: &Replicas,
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
    Some(match excess(baseline.compare(EVENT, reordered, reads), REORDERED_READS) {
        // The peers reorder so often that no share of reads could stand out.
        Outcome::Clear(RuledOut::RequestShare(1.0)) => {
            Outcome::Clear(RuledOut::Reordering(REORDERED_READS.ratio))
        }
        outcome => outcome
            .doubt_if(share(own) < GROSS_REORDERED_SHARE && !has_timed_out, Doubt::OnlyReordering),
    })
}

/// Under heavy loss: many cached reads wait for the timer.
fn retransmission_timeouts(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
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

/// The lower quartile of the packets out of order in a read.
fn reordered_packets_p25(probed: &ProbedBroker) -> Option<f64> {
    quantile(probed.full_reads().filter_map(|read| read.out_of_order).map(f64::from), 0.25)
}
