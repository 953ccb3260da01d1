//! The time that a group loses to rebalances and to its coordinator.

use super::backlog::{Backlog, Candidate, Set, by_reader, shortfall, takes};
use crate::model::{Bottleneck, GroupProgress, GroupSamples, Look, Millis, Seconds, quantile};

/// A group that loses this share of its time has no steady rate to judge anything else by.
const MUCH: f64 = 0.2;
/// Changes of the members that are closer together belong to one rebalance.
const ONE_REBALANCE: Seconds = Seconds(1.0);
/// A coordinator is slow if a commit takes this much longer than a request to another broker, and twice as long.
const SLOW: Millis = Millis(20.0);

/// The time for which the looks found something, each weighted by `share`.
fn time_with(progress: &GroupProgress, share: impl Fn(&Look) -> f64) -> Seconds {
    let ends = progress.looks.iter().skip(1).map(|look| look.at_s).chain([progress.observed_s]);
    progress.looks.iter().zip(ends).map(|(look, end)| (end - look.at_s) * share(look)).sum()
}

/// When its last member was seen, if it had members and has none at the end.
fn left_after(progress: &GroupProgress) -> Option<Seconds> {
    let mut served = progress.looks.iter().rev().filter(|look| look.ms.is_some());
    served.next().filter(|last| !last.has_members)?;
    Some(served.find(|look| look.has_members)?.at_s)
}

pub fn members_left(backlog: &Backlog) -> Option<Candidate> {
    let limit = Bottleneck::Idle { left_after: Some(left_after(&backlog.samples.progress)?) };
    Some(Candidate {
        gain: f64::INFINITY,
        ..Candidate::reached(limit, shortfall(&backlog.connections))
    })
}

pub fn rebalances(backlog: &Backlog, set: &Set) -> Option<Candidate> {
    let progress = &backlog.samples.progress;
    if left_after(progress).is_some() {
        return None;
    }
    // Some partitions may never have a member, as where consumers assign them to themselves.
    let seen = progress.looks.iter().filter(|look| look.ms.is_some());
    let mut always = seen.map(|look| look.unassigned).fold(1.0, f64::min);
    if always == 1.0 && !progress.members.is_empty() {
        always = 0.0;
    }
    let lost = time_with(progress, |look| (look.unassigned - always).max(0.0));
    let mut count = 0;
    let mut last = None;
    for look in progress.looks.iter().filter(|look| look.has_changed || look.unassigned > always) {
        count += u32::from(last.is_none_or(|(at, was_open): (Seconds, bool)| {
            !was_open && look.at_s - at > ONE_REBALANCE
        }));
        last = Some((look.at_s, look.unassigned > always));
    }
    let share = lost / progress.observed_s;
    let explains = match takes(set) {
        _ if count == 0 => return None,
        takes if share >= MUCH || takes == 0.0 => shortfall(set),
        takes => (takes * share / (1.0 - share)).min(shortfall(set)),
    };
    Some(Candidate::reached(Bottleneck::Rebalances { count, lost }, explains))
}

pub fn absent_coordinator(backlog: &Backlog, set: &Set) -> Option<Candidate> {
    let progress = &backlog.samples.progress;
    let lost = time_with(progress, |look| if look.ms.is_none() { 1.0 } else { 0.0 });
    let candidate = Candidate::reached(Bottleneck::AbsentCoordinator { lost }, shortfall(set));
    (lost / progress.observed_s >= MUCH).then_some(Candidate { gain: f64::INFINITY, ..candidate })
}

/// The time in which a commit waits for the followers, if commits wait for much of the time.
fn replication(samples: &GroupSamples) -> Millis {
    let all = &samples.progress.replication_waits_ms;
    let waits = Vec::from_iter(all.iter().copied().filter(|&wait| wait > Millis::ZERO));
    // A look finds a wait half over, on average.
    let whole = waits.iter().copied().sum::<Millis>() * (2.0 / waits.len().max(1) as f64);
    if 3 * waits.len() >= all.len() { whole } else { Millis::ZERO }
}

/// It slows only the members that commit all the time, and so may wait for each commit.
pub fn slow_coordinator(backlog: &Backlog, set: &Set) -> Option<Candidate> {
    let GroupSamples { progress, reads, .. } = backlog.samples;
    let waits_for_followers = replication(backlog.samples);
    let commit =
        quantile(progress.looks.iter().filter_map(|look| look.ms), 0.5)? + waits_for_followers;
    let pings = |is_other: bool| {
        let reads = reads
            .test_reads
            .iter()
            .filter(move |it| (Some(it.broker) != progress.coordinator) == is_other);
        quantile(reads.map(|read| read.ping_ms), 0.5)
    };
    let others = pings(true).or(pings(false))?;
    let commits_all_the_time = |set: &&Set| {
        let reader = set[0].reader;
        reader.commits.len() as f64 >= 0.6 * progress.looks.len() as f64
            || reader.commit_interval().is_some_and(|interval| interval <= 2.0 * commit.seconds().0)
    };
    let waiting = Vec::from_iter(by_reader(set).filter(commits_all_the_time).flatten().copied());
    (commit >= (others + SLOW).max(others * 2.0) && !waiting.is_empty()).then(|| {
        let limit = Bottleneck::SlowCoordinator { commit, waits_for_followers, others };
        Candidate::reached(limit, shortfall(&waiting))
    })
}
