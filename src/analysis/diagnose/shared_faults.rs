//! Trouble that most brokers share. No broker stands out then, and this host is the first suspect.

use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::ProbedBroker;
use crate::analysis::outcome::Margin;
use crate::analysis::rules::{connections, pauses};
use crate::analysis::thresholds::{LOW_QUANTILE, MIN_DELAY, MIN_LOSS, ROUND_TRIPS_PER_READ};
use crate::model::{Assessment, ClusterDoubt, Direction, MibPerSec, Millis, Note};

/// When even the fastest broker is slower than one of these, the trouble is not in one broker.
const SLOW_PING: Millis = Millis(10.0);
const SLOW_TRANSFER: MibPerSec = MibPerSec(20.0);
/// When every broker's fastest pings take this much longer than the kernel's round trip, a proxy may
/// end the TCP connections.
const PROXY_DELAY: Millis = Millis(1.0);
/// How far behind the fastest broker's a transfer may be in a healthy cluster.
const TRANSFER_BEHIND_FASTEST: Margin = Margin::new(2.0, 2.0);

pub fn doubts(measured: &Replicas, assessment: &Assessment) -> Vec<ClusterDoubt> {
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
        most(&|probed| probed.is_lossy()).then_some(ClusterDoubt::MostLosePackets),
        most(&|probed| probed.black_hole.is_some()).then_some(ClusterDoubt::MostDropLargePackets),
        most(&connections::has_bad_ports).then_some(ClusterDoubt::MostHaveBadConnections),
        most(&|probed| pauses::pauses_often(measured, probed)).then_some(ClusterDoubt::MostPause),
        has_only_small_reads.then_some(ClusterDoubt::SmallPartitions),
        behind_fastest(measured, assessment),
    ];
    doubts.into_iter().flatten().collect()
}

/// What makes the checks weaker on this path, or at this rate.
pub fn weaker_checks(measured: &Replicas) -> impl Iterator<Item = Note> {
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

fn all_slow(measured: &Replicas) -> Option<ClusterDoubt> {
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
fn behind_fastest(measured: &Replicas, assessment: &Assessment) -> Option<ClusterDoubt> {
    let accused = assessment.accused();
    let is_behind = |probed: &&ProbedBroker| {
        let distance = measured.distances.of(probed.id()).beyond_nearest;
        let is_late = distance >= MIN_DELAY && !measured.distances.is_in_far_zone(probed.broker);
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
