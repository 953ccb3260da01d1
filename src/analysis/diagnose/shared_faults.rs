//! Trouble that most brokers share. No broker stands out then, and this host is the first suspect.

use std::collections::BTreeSet;

use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::{Disk, ProbedBroker, most_round_trips};
use crate::analysis::rules::{bandwidth, connections, pauses, storage};
use crate::analysis::thresholds::{
    BEYOND_ANY_DISTANCE, FAR_BEHIND, LATE_REQUEST, LOW_QUANTILE, MIN_DELAY, MIN_LOSS, SLOWEST_DISK,
};
use crate::model::{Assessment, ClusterDoubt, Direction, MibPerSec, Note, quantile};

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
        most_lose_packets(measured),
        slow_disks(measured, assessment),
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
        times.is_some_and(|(ping, rtt)| ping - rtt >= MIN_DELAY)
    };
    let reorders =
        |probed: &&ProbedBroker| probed.loss(Direction::FromBroker).all.rate() >= MIN_LOSS;
    let reordering: Vec<_> = all.iter().filter(reorders).map(ProbedBroker::id).collect();
    let pace = |probed: &ProbedBroker| {
        probed.best_link().filter(|link| link.may_be_paced).map(|link| (probed.id(), link.rate))
    };
    let (paced, paces): (Vec<_>, Vec<_>) = all.iter().filter_map(pace).unzip();
    let first_read_rate = |probed: &ProbedBroker| {
        let fresh = probed.rounds.iter().filter(|(round, _)| round.fresh);
        let bytes = fresh.map(|(_, set)| set.first.bytes).fold(0, u64::saturating_add);
        probed.has_cold_reads().then(|| MibPerSec::of(bytes, measured.probes.elapsed_s))
    };
    [
        (share_address || all.iter().all(ends_early)).then_some(Note::MayBeProxied),
        (!reordering.is_empty()).then_some(Note::Reordering(reordering)),
        paces.into_iter().reduce(MibPerSec::min).map(|rate| Note::Paced(paced, rate)),
        all.iter().filter_map(first_read_rate).reduce(MibPerSec::min).map(Note::FirstReadRate),
    ]
    .into_iter()
    .flatten()
}

fn all_slow(measured: &Replicas) -> Option<ClusterDoubt> {
    let ping = measured.ping.fastest?;
    // Distance lengthens every ping alike, and a queue does not.
    if ping >= BEYOND_ANY_DISTANCE || ping - measured.distances.nearest >= LATE_REQUEST {
        return Some(ClusterDoubt::AllRespondSlowly(ping));
    }
    let rate = |probed: &ProbedBroker| {
        let bytes = probed.bytes?;
        let time = quantile(probed.full_rounds().map(|set| set.cached.total), 0.5)?;
        // A short read has a low rate on any link, and so has one that waits for round trips.
        let is_slow = time - ping * (2.0 * most_round_trips(bytes))
            >= SLOWEST_DISK.time_for(bytes.max(256 << 10));
        Some((is_slow, MibPerSec::of(bytes, time.seconds())))
    };
    let rates = Vec::from_iter(measured.probed_brokers.iter().filter_map(rate));
    let best = rates.iter().map(|&(_, rate)| rate).reduce(MibPerSec::max)?;
    rates.iter().all(|&(is_slow, _)| is_slow).then_some(ClusterDoubt::AllSendSlowly(best))
}

fn most_lose_packets(measured: &Replicas) -> Option<ClusterDoubt> {
    let rate = |probed: &ProbedBroker| {
        let rates = Direction::BOTH.map(|way| probed.loss(way).affected.rate());
        probed.is_lossy().then_some(rates[0].max(rates[1]))
    };
    let rates = Vec::from_iter(measured.probed_brokers.iter().filter_map(rate));
    let rate = quantile(rates.iter().copied(), 0.5)?;
    (2 * rates.len() > measured.probed_brokers.len()).then_some(ClusterDoubt::MostLosePackets(rate))
}

/// Disks that are slow alike are each other's baseline, so no rule names them.
fn slow_disks(measured: &Replicas, assessment: &Assessment) -> Option<ClusterDoubt> {
    let accused = assessment.accused();
    let others = measured.probed_brokers.iter().filter(|probed| !accused.contains(&probed.id()));
    let (ids, rates): (Vec<_>, Vec<_>) = others
        .filter_map(|probed| {
            let steady = probed.disks.iter().filter(|it| it.is_too_slow()).filter_map(Disk::rate);
            // A few first reads that stall may have waited for a core.
            let capped = probed.capped_disk_rate().filter(|_| !probed.is_busy());
            let rate = steady.chain(capped).reduce(MibPerSec::min)?;
            (rate < SLOWEST_DISK).then_some((probed.id(), rate))
        })
        .unzip();
    let rate = quantile(rates, 0.5).filter(|_| ids.len() > 1)?;
    Some(ClusterDoubt::SlowDisks(ids, rate))
}

/// Two slow brokers of three are each other's baseline, so only the fastest shows them up.
fn behind_fastest(measured: &Replicas, assessment: &Assessment) -> Option<ClusterDoubt> {
    let sends_slowly = |probed: &&ProbedBroker| {
        let read = measured.cached_read.shift(probed.id()).zip(probed.bytes);
        read.filter(|_| !measured.compares_leaders).is_some_and(|(read, bytes)| {
            let distance = measured.distances.of(probed.id()).beyond_nearest;
            let behind = measured.cached_read.behind_fastest(probed.id())
                - distance * most_round_trips(bytes);
            FAR_BEHIND.is_reached(read.ours, read.ours - behind)
        })
    };
    let mut behind = BTreeSet::from_iter(measured.round_trips.beyond_zones());
    let is_busy = |id| measured.probed_brokers.iter().any(|it| it.id() == id && it.is_busy());
    behind.extend(measured.beyond_kernel.beyond_zones().filter(|&id| !is_busy(id)));
    let is_slow = |probed: &&ProbedBroker| {
        sends_slowly(probed)
            || bandwidth::is_behind_fastest(measured, probed)
            || storage::is_behind_fastest(measured, probed)
    };
    behind.extend(measured.probed_brokers.iter().filter(is_slow).map(ProbedBroker::id));
    for finding in assessment.findings() {
        behind.retain(|&id| finding.subject.broker() != Some(id));
    }
    let brokers = Vec::from_iter(behind);
    (!brokers.is_empty())
        .then_some(ClusterDoubt::BehindFastest { brokers, for_larger_responses: false })
}
