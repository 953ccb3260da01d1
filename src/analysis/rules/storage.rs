//! The broker's disk reads slowly. A page cache is no baseline, so cold reads are held only against cold reads.
//!
//! It fires when the slowest of its disks is beyond [`HALF_RATE`] against the peers' disks, in large reads or in short ones;
//! or, where no peer read from one, when it is slower than any healthy disk. It also fires when a few first reads stall. It holds back where
//! lost packets, other stalls or a busy broker's noise would explain it.

use super::{Rule, Test};
use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::{Disk, FirstRead, ProbedBroker};
use crate::analysis::guards::Confounder;
use crate::analysis::outcome::{
    ExcessThreshold, FALSE_ALARM, Margin, Rarity, RateBaseline, excess, shift,
};
use crate::analysis::stats::{chance_of_at_least, upper_median};
use crate::analysis::thresholds::{
    FAR_BEHIND, HALF_RATE, MIN_NOISE_RATE, ONE_DIRECTORY_CHANCE, RARE_STALL_RATE, SLOWEST_DISK,
};
use crate::model::{
    Cause, Check, Device, Doubt, Evidence, Figure, LogDir, MIB, MibPerSec, Millis, Outcome,
    Persistence, Rate, ReplicaTimes, RuledOut, Shift, Untested, quantile,
};

pub static RULE: Rule = Rule {
    check: Check::Storage,
    cause: Cause::STORAGE,
    tests: &[
        Test::Diagnose(
            cold_reads,
            &[
                Confounder::Retransmissions.always(),
                Confounder::BrokerBusy.unless(is_against_peers),
            ],
        ),
        Test::Diagnose(
            stalled_reads,
            &[Confounder::Retransmissions.always(), Confounder::OtherStalls.always()],
        ),
    ],
};

/// Three stalls must be proof, since a disk gets no more reads once three have held up a network thread.
const DISK_STALLS: ExcessThreshold = ExcessThreshold {
    ratio: 3.0,
    min_share: 0.0,
    doubt: Rarity { events: 2, chance: 0.01 },
    fault: Rarity { events: 3, chance: FALSE_ALARM },
};
/// A first read is slow from this much beyond the cached one, where it is asked which directory is at fault.
const SLOW_READ: Margin = Margin::new(2.0, 7.0);
/// Another directory is spared if this many times as many of its first reads were quick as were slow.
const SPARED_DIRECTORY_RATIO: usize = 8;

/// On a busy broker, a thread that has waited for its disk also waits for a core.
fn is_against_peers(evidence: &Evidence) -> bool {
    matches!(evidence.main, Figure::Rate(rate) if rate.is_against_peers)
}

fn cold_reads(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    if probed.disks.is_empty() {
        return measured.untested(probed, Untested::NoLargeReads);
    }
    let mut disks = Vec::from_iter(probed.disks.iter().filter_map(|it| Some((it, it.rate()?))));
    disks.sort_by(|a, b| a.1.total_cmp(&b.1));
    let of_disk = |&(disk, _): &(&Disk, _)| {
        disk.sizes()
            .filter_map(|bytes| judge(measured, probed, disk, bytes))
            .reduce(Outcome::most_severe)
    };
    let outcomes = Vec::from_iter(disks.iter().filter_map(of_disk));
    let Some(worst) = outcomes.iter().cloned().reduce(Outcome::most_severe) else {
        return Outcome::Untested(Untested::NoColdReads);
    };
    // Only one directory is at fault if the others' disks were tested too.
    let is_only_one = outcomes.len() > 1 && outcomes[1..].iter().all(|it| it.evidence().is_none());
    let log_dir = disks[0].0.log_dir.filter(|_| is_only_one).map(String::from);
    worst.in_log_dir(log_dir.or_else(|| slow_dir(measured, probed)))
}

/// The most that a `peer`'s disk takes for so many `bytes`: a longer transfer than that of `own` may hide as
/// much more of its time.
fn with_hidden(peer: &Disk, own: &Disk, bytes: u64) -> Option<Millis> {
    let transfer = |of: &Disk| of.time_for(bytes, 0.25, |read| read.transfer);
    let longer = transfer(peer)? - transfer(own)?;
    Some(peer.time_for(bytes, 0.25, |read| read.most)? + longer.max(Millis::ZERO))
}

/// Whether one of its disks is far slower than those of the fastest broker, however many others are too.
pub fn is_behind_fastest(measured: &Replicas, probed: &ProbedBroker) -> bool {
    let is_behind = |own: &Disk, bytes| {
        let slowest = |peer: &ProbedBroker| {
            peer.disks.iter().filter_map(|it| with_hidden(it, own, bytes)).reduce(Millis::max)
        };
        let fastest = measured.peers(probed).filter_map(slowest).reduce(Millis::min);
        own.sure_time(bytes).zip(fastest).is_some_and(|(ours, it)| FAR_BEHIND.is_reached(ours, it))
    };
    read_peers(measured, probed).all(ProbedBroker::has_cold_reads)
        && probed.disks.iter().any(|own| own.sizes().any(|bytes| is_behind(own, bytes)))
}

/// A page cache that lacks only a few pages of each read looks like a fast disk. One peer may have such a cache.
fn have_most_peers_read_from_disk(measured: &Replicas, probed: &ProbedBroker) -> bool {
    let cold = read_peers(measured, probed).filter(|peer| peer.has_cold_reads()).count();
    2 * cold > read_peers(measured, probed).count()
}

fn read_peers<'a, 'b>(
    measured: &'b Replicas<'a>,
    probed: &'b ProbedBroker,
) -> impl Iterator<Item = &'b ProbedBroker<'a>> {
    measured.peers(probed).filter(|peer| !peer.disks.is_empty())
}

/// By its reads of about that many `bytes`.
fn judge(measured: &Replicas, probed: &ProbedBroker, disk: &Disk, bytes: u64) -> Option<Outcome> {
    let rate = disk.rate()?;
    // A broker may have disks of several kinds, so each peer's slowest counts.
    let of_peers = |time: &dyn Fn(&Disk) -> Option<Millis>| {
        let slowest = |peer: &ProbedBroker| peer.disks.iter().filter_map(time).reduce(Millis::max);
        upper_median(measured.peers(probed).filter_map(slowest))
    };
    let seen = disk.time_for(bytes, 0.25, |read| read.extra)?;
    let (ours, baseline) = match of_peers(&|peer| with_hidden(peer, disk, bytes)) {
        Some(theirs) => (seen, theirs),
        None => {
            (disk.sure_time(bytes)?, Disk::slowest_healthy(bytes) * (1.0 / HALF_RATE.fault.ratio))
        }
    };
    // A read is slow if it shows half of the excess.
    let slow_from = (ours + baseline) * (0.5 * MIB / bytes as f64);
    let is_slow = |read: &&FirstRead| read.extra >= slow_from;
    let cold = || disk.cold_reads.iter().filter(|read| read.is_like(bytes) || is_slow(read));
    let slow = cold().filter(is_slow).count();
    let persistence = Persistence { slow, total: cold().count(), part: "cold read" };
    let others = disk.reads.iter().filter(|read| read.is_like(bytes) && !is_slow(read)).count();
    let time = Shift {
        persistence: Some(persistence),
        chance: Some(chance_of_at_least(slow as u64, others as u64, MIN_NOISE_RATE)),
        ..Shift::new("disk", ours, baseline)
    };
    let as_rate = |time: Millis| MibPerSec::of(bytes, time.seconds());
    // The error of a quartile is up to half the spread of the cached reads.
    let limit = HALF_RATE.fault.limit(baseline) + disk.noise(bytes)? * 0.5;
    let may_be_hidden = disk.time_for(bytes, 0.25, |read| read.transfer)?;
    let below = as_rate(limit + may_be_hidden).min(rate);
    let theirs = of_peers(&|it| Some(it.rate()?.time_for(bytes))).map(as_rate);
    let may_be_cache = !have_most_peers_read_from_disk(measured, probed) && !disk.is_too_slow();
    let outcome = shift(time, HALF_RATE).doubt_if(ours < limit, Doubt::BusyBroker);
    let figure = Figure::Rate(Rate {
        of: Device::Disk,
        ours: rate,
        baseline: theirs.unwrap_or(SLOWEST_DISK),
        is_against_peers: theirs.is_some(),
        persistence,
    });
    let is_behind = |margin: Margin| {
        theirs.map(|theirs| margin.is_reached(rate.time_for(bytes), theirs.time_for(bytes)))
    };
    // The rates hold reads of both sizes. One size alone may stand out since a peer had it in memory.
    let outcome = match theirs.is_some_and(|theirs| rate >= theirs) {
        true => HALF_RATE.clear(time),
        false => outcome
            .doubt_if(is_behind(HALF_RATE.doubt) == Some(false), Doubt::TooSmall)
            .doubt_if(may_be_cache, Doubt::MayBeColdCache),
    };
    // What a peer's transfer may hide is an upper bound. It keeps a disk from being named, and does not clear it.
    let is_far_behind = is_behind(FAR_BEHIND) == Some(true);
    Some(match outcome {
        Outcome::Clear(_) if disk.may_be_too_slow() => {
            Outcome::Doubtful(Doubt::BusyBroker, figure.into())
        }
        Outcome::Clear(_) if is_far_behind => Outcome::Doubtful(Doubt::MayBeHidden, figure.into()),
        Outcome::Clear(_) => {
            Outcome::Clear(RuledOut::Rate { below, measured: rate, of: Device::Disk })
        }
        outcome => outcome.shown_as(figure),
    })
}

/// A few stalls are enough where little else stalls on the broker: first reads take a small share of
/// the run, so a pause or a lost packet would not hit only those.
fn stalled_reads(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let was_spared = probed.was_spared_after_stall();
    // The other replicas may have been spared that read, or have stalled too.
    let stalled = probed.stalled_reads()[0].max(was_spared.into());
    let of_peers = |count: fn(&ProbedBroker) -> u64| measured.peers(probed).map(count).sum::<u64>();
    let their_reads = of_peers(|peer| peer.reads().count() as u64);
    if stalled == 0 || their_reads == 0 {
        return Outcome::NOT_PROBED;
    }
    let rate = of_peers(|peer| peer.stalled_reads().iter().sum()) as f64 / their_reads as f64;
    let first_reads = probed.rounds.iter().filter(|(round, _)| round.fresh).count() as u64;
    let baseline = RateBaseline::doubled(rate, RARE_STALL_RATE, measured.probed_brokers.len());
    let stalls = baseline.compare("stall", stalled, first_reads.max(stalled));
    match excess(stalls, DISK_STALLS) {
        // Nothing shows that it was chance.
        Outcome::Clear(_) if was_spared => Outcome::Doubtful(Doubt::TooFewEvents, stalls.into()),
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
        fresh
            .partition::<Vec<_>, _>(|set| SLOW_READ.is_reached(set.first_reads(), set.cached.total))
    };
    let own = dirs.filter(|dir| dir.broker == probed.id() && !dir.partitions.is_empty());
    let mut own = Vec::from_iter(own.map(|dir| (dir, reads_of(dir))));
    own.sort_by_key(|(_, (slow, _))| slow.len());
    let (worst, (slow, quick)) = own.pop()?;
    let size = quantile(slow.iter().map(|set| set.first.bytes as f64), 0.5)?;
    let as_large = |reads: &[&ReplicaTimes]| {
        reads.iter().filter(|set| set.first.bytes as f64 >= 0.8 * size).count()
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
