//! Chooses the brokers for the close look. That only decides what is sampled, and accuses nobody.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::baselines::{Replicas, SETUP, UPLOAD};
use crate::analysis::diagnose::{self, write_path};
use crate::analysis::estimates::ProbedBroker;
use crate::analysis::outcome::ShiftThreshold;
use crate::analysis::rules::bandwidth::UPLOAD_BANDWIDTH;
use crate::analysis::rules::connection_setup::SLOW_SETUP;
use crate::analysis::rules::latency::LATENCY;
use crate::analysis::rules::{self, Links};
use crate::analysis::stats::upper_median;
use crate::analysis::thresholds::{HALF_RATE, SLOWEST_DISK};
use crate::model::{BrokerId, Check, Direction, Run, Shift, quantile};

/// In a screening, a broker stands out from this share of a fault's size on. Its few samples may
/// well understate one.
const WORTH_A_CLOSE_LOOK: f64 = 0.5;

/// How far one broker stands out in one check.
struct Sign {
    broker: BrokerId,
    is_proven: bool,
    has_evidence: bool,
    /// 1 is a time of a fault's size, or one event more than most brokers had.
    size: f64,
}

/// The brokers that stand out in a screening, the most urgent first: those with a proven fault, then
/// the worst of each check, the second worst of each, and so on.
pub fn standing_out(run: &Run) -> Vec<BrokerId> {
    let Some(probes) = &run.probes else { return Vec::new() };
    let measured = Replicas::new(run, probes);
    let sizes = sizes(&measured);
    let mut by_check = BTreeMap::<_, Vec<Sign>>::new();
    for result in diagnose::judge(run, &measured).results {
        let Some(broker) = result.subject.broker().filter(|id| !probes.absent.contains(id)) else {
            continue;
        };
        let sign = Sign {
            broker,
            is_proven: result.outcome.is_proven(),
            has_evidence: result.outcome.evidence().is_some(),
            size: sizes.get(&(result.check, broker)).copied().unwrap_or_default(),
        };
        if sign.has_evidence || sign.size >= WORTH_A_CLOSE_LOOK {
            by_check.entry(result.check).or_default().push(sign);
        }
    }
    let worst_first = |a: &Sign, b: &Sign| {
        (b.is_proven, b.has_evidence)
            .cmp(&(a.is_proven, a.has_evidence))
            .then(b.size.total_cmp(&a.size))
    };
    let mut placed = Vec::new();
    for mut signs in by_check.into_values() {
        signs.sort_by(worst_first);
        placed.extend(signs.into_iter().enumerate());
    }
    placed.sort_by(|(a_place, a), (b_place, b)| {
        (!a.is_proven, a_place).cmp(&(!b.is_proven, b_place)).then(worst_first(a, b))
    });
    let mut seen = BTreeSet::new();
    placed.into_iter().map(|(_, sign)| sign.broker).filter(|&id| seen.insert(id)).collect()
}

/// By check and broker. These need fewer samples than the rules do.
fn sizes(measured: &Replicas) -> BTreeMap<(Check, BrokerId), f64> {
    let all = &measured.probed_brokers;
    let mut sizes = BTreeMap::new();
    for probed in all {
        sizes.extend(times(measured, probed).map(|(check, size)| ((check, probed.id()), size)));
    }
    let links = rules::links(measured);
    let counts: Vec<_> =
        all.iter().map(|probed| events(measured, links.as_ref(), probed)).collect();
    for (probed, own) in all.iter().zip(&counts) {
        sizes.extend(own.map(|(check, count)| ((check, probed.id()), count as f64)));
    }
    for (place, &(check, _)) in counts.first().into_iter().flatten().enumerate() {
        let typical =
            upper_median(counts.iter().map(|own| own[place].1 as f64)).unwrap_or_default();
        for probed in all {
            sizes.entry((check, probed.id())).and_modify(|count| *count -= typical);
        }
    }
    sizes
}

/// Each extra time, as a share of what a fault needs.
fn times(measured: &Replicas, probed: &ProbedBroker) -> impl Iterator<Item = (Check, f64)> {
    let share = |shift: Option<Shift>, threshold: ShiftThreshold| {
        shift.map_or(0.0, |shift| {
            shift.extra_time() / (threshold.fault.limit(shift.baseline) - shift.baseline)
        })
    };
    let observed = |probe| measured.observed(probe, probed).ok();
    // The steady pings also reach a broker that has had no round.
    let late_pings = measured.distances.of(probed.id()).beyond_peers / LATENCY.fault.floor;
    let round_trip = measured.round_trips.of(probed.id());
    let round_trip = round_trip.map(|it| it.shift.extra_time() / (it.limit - it.shift.baseline));
    // Too few reads tell whether they were cold, so each counts against the slowest healthy disk.
    let first_reads = probed.rounds.iter().filter(|(round, _)| round.fresh).map(|(_, set)| {
        (set.first_reads() - set.cached.total) / SLOWEST_DISK.time_for(set.first.bytes.max(1))
    });
    [
        (Check::Latency, late_pings),
        (Check::NetworkDelay, round_trip.unwrap_or_default()),
        (Check::Bandwidth, share(measured.transfer(probed), HALF_RATE)),
        (Check::BandwidthToBroker, share(observed(UPLOAD), UPLOAD_BANDWIDTH)),
        (Check::Storage, quantile(first_reads, 0.5).unwrap_or_default()),
        (Check::ConnectionSetup, share(observed(SETUP), SLOW_SETUP)),
    ]
    .into_iter()
}

fn events(measured: &Replicas, links: Option<&Links>, probed: &ProbedBroker) -> [(Check, u64); 6] {
    let lossy = |direction| probed.loss(direction).all.lossy_transfers;
    let has_slow_writes = write_path::has_signs(measured, links, probed.id());
    let errors = probed.pings.fetch_errors.as_ref().map_or(0, |errors| errors.count.into());
    [
        (Check::LossFromBroker, lossy(Direction::FromBroker)),
        (Check::LossToBroker, lossy(Direction::ToBroker)),
        (Check::Connections, probed.bad_flows.iter().map(|bad| bad.count).sum()),
        (Check::Overload, probed.late.late.len() as u64),
        (Check::SlowWrites, has_slow_writes.into()),
        (Check::FetchErrors, errors),
    ]
}
