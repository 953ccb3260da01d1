//! Trouble that most brokers share. No broker stands out then, and this host is the first suspect.

use super::{Measurements, Replica};
use crate::analysis::rules::{loss, pauses};
use crate::analysis::thresholds::{
    LATENCY, ROUND_TRIPS_PER_READ, SLOW_PING, SLOW_TRANSFER, TRANSFER_BEHIND_FASTEST,
};
use crate::model::{Assessment, ClusterDoubt, MibPerSec};

pub fn doubts(measured: &Measurements, assessment: &Assessment) -> Vec<ClusterDoubt> {
    if measured.are_all_unreachable() {
        return vec![ClusterDoubt::NoBrokerResponds];
    } else if !measured.replicas.iter().any(|replica| measured.is_covered(replica)) {
        return vec![ClusterDoubt::NoRecords];
    }
    let most = |has: &dyn Fn(&Replica) -> bool| {
        2 * measured.replicas.iter().filter(|replica| has(replica)).count()
            > measured.replicas.len()
    };
    let has_only_small_reads =
        measured.ping.fastest.is_some() && measured.cached_read.fastest.is_none();
    let doubts = [
        all_slow(measured),
        most(&loss::is_lossy).then_some(ClusterDoubt::MostLosePackets),
        most(&|replica| pauses::pauses_often(measured, replica)).then_some(ClusterDoubt::MostPause),
        has_only_small_reads.then_some(ClusterDoubt::SmallPartitions),
        behind_fastest(measured, assessment),
    ];
    doubts.into_iter().flatten().collect()
}

fn all_slow(measured: &Measurements) -> Option<ClusterDoubt> {
    if let Some(ping) = measured.ping.fastest.filter(|&ping| ping >= SLOW_PING) {
        return Some(ClusterDoubt::AllRespondSlowly(ping));
    }
    // A short read has a low rate on any link.
    measured.cached_read.fastest.filter(|&read| read >= SLOW_PING)?;
    let rates = measured.replicas.iter().filter_map(|replica| {
        Some(MibPerSec::of(
            replica.bytes?,
            measured.cached_read.shift(replica.id())?.ours.seconds(),
        ))
    });
    rates
        .reduce(MibPerSec::max)
        .filter(|&best| best < SLOW_TRANSFER)
        .map(ClusterDoubt::AllSendSlowly)
}

/// Two slow brokers of three are each other's baseline, so only the fastest shows them up.
fn behind_fastest(measured: &Measurements, assessment: &Assessment) -> Option<ClusterDoubt> {
    let accused = assessment.accused();
    let is_behind = |replica: &&Replica| {
        let distance = measured.distances.of(replica.id()).beyond_nearest;
        let is_late =
            distance >= LATENCY.fault.floor && !measured.distances.is_in_far_zone(replica.broker);
        let sends_slowly = measured.cached_read.shift(replica.id()).is_some_and(|read| {
            let behind =
                measured.cached_read.behind_fastest(replica.id()) - distance * ROUND_TRIPS_PER_READ;
            TRANSFER_BEHIND_FASTEST.is_reached(read.ours, read.ours - behind)
        });
        !accused.contains(&replica.id()) && (is_late || sends_slowly && !measured.compares_leaders)
    };
    let brokers: Vec<_> = measured.replicas.iter().filter(is_behind).map(Replica::id).collect();
    (!brokers.is_empty())
        .then_some(ClusterDoubt::BehindFastest { brokers, for_larger_responses: false })
}
