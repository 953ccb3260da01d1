//! The broker is slow on the first read of some bytes and not on the second, which its page cache
//! serves. So its disk is slow, or its cache is colder than its peers'.
//!
//! It fires when the typical first read is beyond [`STORAGE`] against the peers', in the whole broker or in
//! one of its directories, or when a few first reads stall. It holds back where the cached reads are slow
//! too, and where lost packets or other stalls would explain it.

use super::{Rule, Test};
use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::ProbedBroker;
use crate::analysis::guards::Confounder;
use crate::analysis::outcome::{
    ExcessThreshold, FALSE_ALARM, Margin, Rarity, RateBaseline, ShiftThreshold, excess, shift,
};
use crate::analysis::stats::chance_of_at_least;
use crate::analysis::thresholds::{FULL_READ, ONE_DIRECTORY_CHANCE};
use crate::model::{
    Cause, Check, Figure, LogDir, Outcome, ReplicaTimes, Shift, Untested, quantile,
};

pub static RULE: Rule = Rule {
    check: Check::Storage,
    cause: Cause::STORAGE,
    tests: &[
        Test::Diagnose(typical_reads, &[Confounder::Retransmissions.always()]),
        Test::Diagnose(
            stalled_reads,
            &[Confounder::Retransmissions.always(), Confounder::OtherStalls.always()],
        ),
    ],
};

/// Only 55% of the rounds must be slow, since read-ahead and a disk's own bursts spare some first reads.
pub const STORAGE: ShiftThreshold = ShiftThreshold::with_doubt(Margin::new(2.5, 10.0), 0.55);
/// Three stalls must be proof, since a disk gets no more reads once three have held up a network thread.
const DISK_STALLS: ExcessThreshold = ExcessThreshold {
    ratio: 3.0,
    min_share: 0.0,
    doubt: Rarity { events: 2, chance: 0.01 },
    fault: Rarity { events: 3, chance: FALSE_ALARM },
};
/// With more of the extra time in the cached read too, the disk is not the cause.
const MAX_CACHED_SHARE: f64 = 0.25;

/// Another directory is spared if this many times as many of its first reads were quick as were slow.
const SPARED_DIRECTORY_RATIO: usize = 8;

/// Where nothing else stalls on the broker, a healthy disk is taken to stall at least this often.
const MIN_DISK_STALL_RATE: f64 = 0.001;

fn typical_reads(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let Some(first) = measured.read_shift(&measured.first_read, probed) else {
        return measured.untested(probed, Untested::NoLargeReads);
    };
    let judge = |first: Shift| {
        let in_cached_read = measured.cached_read.extra_time(probed.id());
        match in_cached_read > first.extra_time() * MAX_CACHED_SHARE {
            true => STORAGE.clear(first),
            false => shift(first, STORAGE),
        }
    };
    let in_dirs = measured.first_reads_by_dir(probed).into_iter().map(judge);
    let slow_dirs = in_dirs.filter(|outcome| outcome.evidence().is_some());
    match slow_dirs.fold(judge(first), Outcome::most_severe) {
        Outcome::Clear(_) if !probed.has_cold_reads() => Outcome::Untested(Untested::NoColdReads),
        outcome => outcome
            .supported_by(measured.cached_read.shift(probed.id()).map(Figure::from))
            .in_log_dir(slow_dir(measured, probed)),
    }
}

/// A few stalls are enough where little else stalls on the broker: first reads take a small share of
/// the run, so a pause or a lost packet would not hit only those.
fn stalled_reads(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let [stalled, _] = probed.stalled_reads();
    let of_peers = |count: fn(&ProbedBroker) -> u64| measured.peers(probed).map(count).sum::<u64>();
    let their_reads = of_peers(|peer| peer.reads().count() as u64);
    if stalled == 0 || their_reads == 0 {
        return Outcome::NOT_PROBED;
    }
    let rate = of_peers(|peer| peer.stalled_reads().iter().sum()) as f64 / their_reads as f64;
    let first_reads = probed.rounds.iter().filter(|(round, _)| round.fresh).count() as u64;
    let baseline = RateBaseline::doubled(rate, MIN_DISK_STALL_RATE, measured.probed_brokers.len());
    match excess(baseline.compare("stall", stalled, first_reads.max(stalled)), DISK_STALLS) {
        // That they did not stall says nothing of whether they came from the disk.
        Outcome::Clear(_) => Outcome::NOT_PROBED,
        outcome => outcome.in_log_dir(slow_dir(measured, probed)),
    }
}

/// The directory of nearly all slow first reads, if the broker's others served as large ones quickly.
fn slow_dir(measured: &Replicas, probed: &ProbedBroker) -> Option<String> {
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
    let (worst, (slow, quick)) = own.pop()?;
    let size = quantile(slow.iter().map(|set| set.first.bytes as f64), 0.5)?;
    let as_large = |reads: &[&ReplicaTimes]| {
        reads.iter().filter(|set| set.first.bytes as f64 >= FULL_READ * size).count()
    };
    // A cap on the whole broker hits only some reads, which may all be in one directory by chance.
    let is_spared = |(_, (their_slow, their_quick)): &(_, (Vec<_>, Vec<_>))| {
        let [ours, theirs] =
            [slow.len() + as_large(&quick), their_slow.len() + as_large(their_quick)];
        let share = ours as f64 / (ours + theirs) as f64;
        chance_of_at_least(slow.len() as u64, their_slow.len() as u64, share)
            <= ONE_DIRECTORY_CHANCE
            && their_slow.len() * SPARED_DIRECTORY_RATIO <= as_large(their_quick)
    };
    (!own.is_empty() && own.iter().all(is_spared)).then(|| worst.path.clone())
}
