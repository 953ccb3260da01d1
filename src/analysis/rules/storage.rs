//! The broker is slow on the first read of some bytes and not on the second, which its page cache
//! serves. So its disk is slow, or its cache is colder than its peers'.

use super::{Rule, loss, stalls};
use crate::analysis::diagnose::{Measurements, ProbedBroker};
use crate::analysis::outcome::{RateBaseline, excess, shift};
use crate::analysis::thresholds::{
    DISK_STALLS, FULL_READ, MAX_CACHED_SHARE, MIN_ROUNDS, STALL_MARGIN, STORAGE,
};
use crate::model::{
    Cause, Doubt, Figure, LogDir, Outcome, ReplicaTimes, Shift, Untested, quantile,
};

/// Another directory is spared if this many times as many of its first reads were quick as were slow.
const SPARED_DIRECTORY_RATIO: usize = 8;

/// Where nothing else stalls on the broker, a healthy disk is taken to stall at least this often.
const MIN_DISK_STALL_RATE: f64 = 0.001;

pub static RULE: Rule = Rule { check: "storage", cause: Cause::STORAGE, diagnose, perf: None };

fn diagnose(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let typical = match typical_reads(measured, probed) {
        Outcome::Clear(_) if !probed.has_cold_reads() => Outcome::Untested(Untested::NoColdReads),
        outcome => outcome,
    };
    let outcome = stalled_reads(measured, probed).into_iter().fold(typical, Outcome::most_severe);
    outcome.in_log_dir(slow_dir(measured, probed))
}

/// The directory of nearly all slow first reads, if the broker's others served as large ones quickly.
fn slow_dir(measured: &Measurements, probed: &ProbedBroker) -> Option<String> {
    let dirs = measured.probes.write_path.iter().flat_map(|path| &path.log_dirs);
    let reads_of = |dir: &LogDir| {
        let own = probed.rounds.iter().filter(|(round, _)| dir.partitions.contains(&round.id));
        let fresh = own.filter(|(round, _)| round.fresh).map(|&(_, set)| set);
        fresh.partition::<Vec<_>, _>(|set| {
            STORAGE.doubt.is_reached(set.first_reads(), set.cached.total)
        })
    };
    let own = dirs.filter(|dir| dir.broker == probed.id() && !dir.partitions.is_empty());
    let mut own = Vec::from_iter(own.map(|dir| (dir, reads_of(dir))));
    own.sort_by_key(|(_, (slow, _))| slow.len());
    let (worst, (slow, _)) = own.pop()?;
    let size = quantile(slow.iter().map(|set| set.first.bytes as f64), 0.5)?;
    let is_spared = |(_, (theirs, quick)): &(_, (Vec<_>, Vec<&ReplicaTimes>))| {
        let as_large = quick.iter().filter(|set| set.first.bytes as f64 >= FULL_READ * size);
        as_large.count() >= MIN_ROUNDS.max(SPARED_DIRECTORY_RATIO * theirs.len())
    };
    (!own.is_empty() && own.iter().all(is_spared)).then(|| worst.path.clone())
}

/// A few stalls are enough where little else stalls on the broker: first reads take a small share of
/// the run, so a pause or a lost packet would not hit only those.
fn stalled_reads(measured: &Measurements, probed: &ProbedBroker) -> Option<Outcome> {
    let [first, cached] = Some(stalls::counts(probed)).filter(|[first, _]| *first > 0)?;
    let of_peers = |count: fn(&ProbedBroker) -> u64| measured.peers(probed).map(count).sum::<u64>();
    let their_reads = Some(of_peers(|peer| peer.reads().count() as u64)).filter(|&all| all > 0)?;
    let rate = of_peers(|peer| stalls::counts(peer).iter().sum()) as f64 / their_reads as f64;
    let has_lost = probed.waits_for_lost_packets() || loss::is_lossy(probed);
    let late_pings = probed.late.pings.iter().filter(|late| late.ms >= STALL_MARGIN.floor);
    let other_stalls = cached + late_pings.count() as u64;
    let requests =
        (probed.rounds.iter().filter(|(round, _)| round.fresh).count() as u64).max(first);
    let baseline = RateBaseline::doubled(rate, MIN_DISK_STALL_RATE, measured.probed_brokers.len());
    Some(excess(baseline.compare("stall", first, requests), DISK_STALLS))
        .filter(|outcome| outcome.evidence().is_some())
        .map(|outcome| outcome.doubt_if(has_lost, Doubt::MayBeRetransmitted))
        .map(|outcome| outcome.doubt_if(2 * other_stalls >= first, Doubt::CouldBeChance))
}

fn typical_reads(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let Some(first) = measured.read_shift(&measured.first_read, probed) else {
        return measured.untested(probed, Untested::NoLargeReads);
    };
    let judge = |first: Shift| judge(measured, probed, first);
    let in_dirs = measured.first_reads_by_dir(probed).into_iter().map(judge);
    in_dirs.filter(|outcome| outcome.evidence().is_some()).fold(judge(first), Outcome::most_severe)
}

fn judge(measured: &Measurements, probed: &ProbedBroker, first: Shift) -> Outcome {
    if measured.cached_read.extra_time(probed.id()) > first.extra_time() * MAX_CACHED_SHARE {
        return STORAGE.clear(first);
    }
    shift(first, STORAGE)
        .doubt_if(probed.waits_for_lost_packets(), Doubt::MayBeRetransmitted)
        .supported_by(measured.cached_read.shift(probed.id()).map(Figure::from))
}
