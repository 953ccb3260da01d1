//! Trouble that most brokers share. No broker stands out then, and this host is the first suspect.

use super::{Measurements, ProbedBroker};
use crate::analysis::rules::{connections, loss, pauses};
use crate::analysis::thresholds::{
    LATENCY, LOW_QUANTILE, MIN_LOSS, PROXY_DELAY, ROUND_TRIPS_PER_READ, SLOW_PING, SLOW_TRANSFER,
    TRANSFER_BEHIND_FASTEST,
};
use crate::model::{Assessment, ClusterDoubt, Direction, MibPerSec, Note};

pub fn doubts(measured: &Measurements, assessment: &Assessment) -> Vec<ClusterDoubt> {
    if measured.are_all_unreachable() {
        return vec![ClusterDoubt::NoBrokerResponds];
    } else if !measured.probed_brokers.iter().any(|probed| measured.is_covered(probed)) {
        return vec![ClusterDoubt::NoRecords];
    }
    let most = |has: &dyn Fn(&ProbedBroker) -> bool| {
        2 * measured.probed_brokers.iter().filter(|probed| has(probed)).count()
            > measured.probed_brokers.len()
    };
    let has_only_small_reads =
        measured.ping.fastest.is_some() && measured.cached_read.fastest.is_none();
    let doubts = [
        all_slow(measured),
        most(&loss::is_lossy).then_some(ClusterDoubt::MostLosePackets),
        most(&|probed| probed.black_hole.is_some()).then_some(ClusterDoubt::MostDropLargePackets),
        most(&connections::has_bad_ports).then_some(ClusterDoubt::MostHaveBadConnections),
        most(&|probed| pauses::pauses_often(measured, probed)).then_some(ClusterDoubt::MostPause),
        has_only_small_reads.then_some(ClusterDoubt::SmallPartitions),
        behind_fastest(measured, assessment),
    ];
    doubts.into_iter().flatten().collect()
}

/// What makes the checks weaker on this path, or at this rate.
pub fn weaker_checks(measured: &Measurements) -> impl Iterator<Item = Note> {
    let all = &measured.probed_brokers;
    let share_address = all.len() > 1
        && all.iter().all(|probed| probed.broker.address.host == all[0].broker.address.host);
    let ends_early = |probed: &ProbedBroker| {
        let times = probed.pings.ping_ms.quantile(LOW_QUANTILE).zip(probed.pings.rtt);
        times.is_some_and(|(ping, rtt)| ping - rtt >= PROXY_DELAY)
    };
    let reorders =
        |probed: &&ProbedBroker| probed.loss(Direction::FromBroker).all.rate() >= MIN_LOSS;
    let reordering: Vec<_> = all.iter().filter(reorders).map(ProbedBroker::id).collect();
    let first_read_rate = |probed: &ProbedBroker| {
        let fresh = probed.rounds.iter().filter(|(round, _)| round.fresh);
        let bytes = fresh.map(|(_, set)| set.first.bytes).fold(0, u64::saturating_add);
        measured.first_read.shift(probed.id()).filter(|_| probed.has_cold_reads())?;
        Some(MibPerSec::of(bytes, measured.probes.elapsed_s))
    };
    [
        (share_address || all.iter().all(ends_early)).then_some(Note::MayBeProxied),
        (!reordering.is_empty()).then_some(Note::Reordering(reordering)),
        all.iter().filter_map(first_read_rate).reduce(MibPerSec::min).map(Note::FirstReadRate),
    ]
    .into_iter()
    .flatten()
}

fn all_slow(measured: &Measurements) -> Option<ClusterDoubt> {
    if let Some(ping) = measured.ping.fastest.filter(|&ping| ping >= SLOW_PING) {
        return Some(ClusterDoubt::AllRespondSlowly(ping));
    }
    // A short read has a low rate on any link.
    measured.cached_read.fastest.filter(|&read| read >= SLOW_PING)?;
    let rates = measured.probed_brokers.iter().filter_map(|probed| {
        Some(MibPerSec::of(probed.bytes?, measured.cached_read.shift(probed.id())?.ours.seconds()))
    });
    rates
        .reduce(MibPerSec::max)
        .filter(|&best| best < SLOW_TRANSFER)
        .map(ClusterDoubt::AllSendSlowly)
}

/// Two slow brokers of three are each other's baseline, so only the fastest shows them up.
fn behind_fastest(measured: &Measurements, assessment: &Assessment) -> Option<ClusterDoubt> {
    let accused = assessment.accused();
    let is_behind = |probed: &&ProbedBroker| {
        let distance = measured.distances.of(probed.id()).beyond_nearest;
        let is_late =
            distance >= LATENCY.fault.floor && !measured.distances.is_in_far_zone(probed.broker);
        let sends_slowly = measured.cached_read.shift(probed.id()).is_some_and(|read| {
            let behind =
                measured.cached_read.behind_fastest(probed.id()) - distance * ROUND_TRIPS_PER_READ;
            TRANSFER_BEHIND_FASTEST.is_reached(read.ours, read.ours - behind)
        });
        !accused.contains(&probed.id()) && (is_late || sends_slowly && !measured.compares_leaders)
    };
    let brokers: Vec<_> =
        measured.probed_brokers.iter().filter(is_behind).map(ProbedBroker::id).collect();
    (!brokers.is_empty())
        .then_some(ClusterDoubt::BehindFastest { brokers, for_larger_responses: false })
}
