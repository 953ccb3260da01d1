//! Packets are lost between the broker and this host, one way or the other.
//!
//! It fires when at least six transfers lost packets, eight times as often as the peers' did, and that is
//! 0.03% of the packets or more. It holds back where the packets may only have been reordered, and where
//! new connections to the peers lose some too.

mod reordered_reads;

use super::{Rule, Test};
use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::{Count, PacketLoss, ProbedBroker, count_timeouts};
use crate::analysis::guards::Confounder;
use crate::analysis::outcome::{ExcessThreshold, FALSE_ALARM, Rarity, RateBaseline, excess};
use crate::analysis::stats::poisson_interval;
use crate::analysis::thresholds::{
    BAD_FLOWS, MIN_LOSS, MIN_LOSSY_TRANSFERS, MIN_TIMEOUTS, RARE_STALL_RATE, RETRANSMITTED_SHARE,
};
use crate::model::{
    Cause, Check, Direction, Doubt, Figure, Loss, LossPattern, Outcome, RuledOut, Untested,
};

pub static FROM_BROKER: Rule = Rule {
    check: Check::LossFromBroker,
    cause: Cause::LOSS,
    tests: &[
        Test::Diagnose(of_reads, &[Confounder::BrokerBusyWhileReordering.always()]),
        Test::Diagnose(
            |measured, probed| of_pings(measured, probed).unwrap_or(Outcome::NOT_PROBED),
            &[],
        ),
        Test::Perf(reordered_reads::perf, &[Confounder::ClientLinkFull.always()]),
    ],
};

pub static TO_BROKER: Rule = Rule {
    check: Check::LossToBroker,
    cause: Cause::LOSS,
    tests: &[Test::Diagnose(to_broker, &[])],
};

/// A healthy path is taken to lose twice as much as the peers', and at least this share of packets.
const HEALTHY_LOSS: f64 = 0.00005;
/// Transfers that lost packets, against the peers' number for as many packets.
const LOSSY_TRANSFERS: ExcessThreshold = ExcessThreshold {
    ratio: 8.0,
    min_share: 0.0,
    doubt: Rarity { events: 3, chance: 0.1 },
    fault: Rarity { events: MIN_LOSSY_TRANSFERS, chance: FALSE_ALARM },
};

fn of_reads(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let own = probed.loss(Direction::FromBroker);
    if !measured.is_covered(probed) {
        return Outcome::Untested(Untested::NoReadablePartition);
    } else if own.all.transfers == 0 {
        return reordered_reads::judge(measured, probed);
    }
    // Where packets come out of order anyway, only a wait for the retransmission timer shows loss.
    let by_timeouts = match own.timeouts >= MIN_TIMEOUTS {
        true => reordered_reads::judge(measured, probed),
        false => Outcome::Clear(RuledOut::Timeouts),
    };
    match counted(measured, probed, Direction::FromBroker) {
        _ if own.may_be_reordering => by_timeouts,
        // The peers reorder so much that no rate could stand out.
        Outcome::Clear(RuledOut::Loss(bound)) if bound >= 1.0 => by_timeouts,
        shared @ Outcome::Doubtful(Doubt::SharedByPeers, _) => shared,
        outcome => {
            let other_way = to_broker(measured, probed);
            let other_way = other_way.evidence().filter(|_| other_way.is_proven());
            outcome
                .most_severe(by_timeouts)
                .supported_by(other_way.map(|evidence| evidence.main.clone()))
        }
    }
}

/// For a broker without records to read. A ping's response is one packet, and if that is lost, both ends
/// wait for their retransmission timers. `None` where the pings cannot tell, or there is no peer.
fn of_pings(measured: &Replicas, probed: &ProbedBroker) -> Option<Outcome> {
    let lost = |of: &ProbedBroker| count_timeouts(std::iter::empty(), &of.late.pings) as u64;
    let rate = |of: &ProbedBroker| lost(of) as f64 / of.pings.ping_ms.count().max(1) as f64;
    let (count, pings) = (lost(probed), probed.pings.ping_ms.count());
    let retransmitted = probed.late.pings.iter().filter(|late| late.retransmitted).count();
    let do_pings_arrive = matches!(to_broker(measured, probed), Outcome::Clear(_));
    // Many late pings that our kernel did not send again have waited inside the broker.
    let fits_loss = count < LOSSY_TRANSFERS.doubt.events
        || retransmitted as f64 >= RETRANSMITTED_SHARE * count as f64;
    let was_watched = !probed.pings.lacks_control && count <= pings;
    let is_told = !measured.is_covered(probed) && was_watched && do_pings_arrive && fits_loss;
    let baseline = measured.among_peers(probed, |peer| Some(rate(peer))).filter(|_| is_told)?;
    let interval = poisson_interval(count).map(|events| (events / pings.max(1) as f64).min(1.0));
    let healthy = RateBaseline::doubled(baseline, RARE_STALL_RATE, measured.probed_brokers.len());
    Some(match excess(healthy.compare("lost response", count, pings), LOSSY_TRANSFERS) {
        Outcome::Clear(_) => Outcome::Clear(RuledOut::Loss(interval[1])),
        outcome => outcome.shown_as(Figure::Loss(Loss {
            direction: Direction::FromBroker,
            rate: rate(probed),
            interval,
            baseline,
            pattern: LossPattern::Steady,
        })),
    })
}

fn to_broker(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    match probed.loss(Direction::ToBroker).all.transfers {
        0 => Outcome::Untested(probed.lacks_uploads()),
        _ => counted(measured, probed, Direction::ToBroker),
    }
}

fn counted(measured: &Replicas, probed: &ProbedBroker, direction: Direction) -> Outcome {
    let own = probed.loss(direction);
    let of_peers = |figure: fn(&PacketLoss) -> Option<f64>| {
        measured.among_peers(probed, |peer| figure(peer.loss(direction)))
    };
    let Some(their_rate) = of_peers(|peer| peer.all.event_rate().map(|_| peer.all.rate())) else {
        return measured.untested(probed, Untested::NoPeer);
    };
    let test = |count: Count, rate: Option<f64>| {
        let rate = rate.unwrap_or(their_rate);
        let baseline = RateBaseline::doubled(rate, HEALTHY_LOSS, measured.probed_brokers.len());
        excess(
            baseline.compare("lossy transfer", count.lossy_transfers, count.watched),
            LOSSY_TRANSFERS,
        )
    };
    let on_their_flows = of_peers(|peer| peer.on_flows.event_rate());
    let outcome = test(own.all, of_peers(|peer| peer.all.event_rate()))
        .most_severe(test(own.on_flows, on_their_flows));
    if outcome.evidence().is_none() || own.affected.rate() < MIN_LOSS || own.may_be_reordering {
        let bound =
            own.all.interval()[1].max(LOSSY_TRANSFERS.ratio * their_rate).clamp(MIN_LOSS, 1.0);
        return Outcome::Clear(RuledOut::Loss(bound));
    }
    // A bad link in this host's own bundle may happen to carry the rounds of one broker only.
    let is_shared = of_peers(|peer| Some(peer.on_flows.lossy_transfers as f64))
        >= Some(LOSSY_TRANSFERS.doubt.events as f64)
        && own.on_flows.event_rate() < on_their_flows.map(|rate| rate * BAD_FLOWS.ratio);
    // Reordering that is too rare to show in the peers' reads may still show in anyone's uploads.
    let reordering = of_peers(|peer| peer.reordering_rate).into_iter().chain(own.reordering_rate);
    let is_as_rare_as_reordering = direction == Direction::FromBroker
        && [own.all, own.on_flows].iter().all(|count| {
            reordering.clone().any(|rate| count.event_rate() < Some(LOSSY_TRANSFERS.ratio * rate))
        });
    outcome
        .shown_as(Figure::Loss(own.figure(their_rate)))
        .doubt_if(is_shared, Doubt::SharedByPeers)
        .doubt_if(own.has_only_small_holes || is_as_rare_as_reordering, Doubt::OnlyReordering)
}
