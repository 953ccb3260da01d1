//! Explains why a group is slow. Each rule names a limit, and says how much of the shortfall it explains.
//!
//! A limit that the group runs at comes before one that it would meet next. The application cannot be
//! measured, so it gets only what all other limits leave.

mod application;
mod backlog;
mod connections;
mod coordination;
mod faults;
mod path;
mod quota;
mod readers;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use crate::model::{
    Bottleneck, Explanation, GroupProgress, GroupSamples, MemberRates, Millis, OffsetsFrom, Rates,
    ReasonKind, SampledPartition, Tuning, Unexplained, name,
};
use backlog::{Backlog, Candidate, Set, contains, shortfall};
use connections::{Connection, connections, together};
use readers::{Flow, Reader};

/// Twice the libraries' default wait.
const LONG_DELAY: Millis = Millis(1000.0);
/// Beside other reasons, one that leaves less of the shortfall to itself is within the error.
const MIN_SHARE: f64 = 0.2;

pub fn explain(samples: &GroupSamples) -> Explanation {
    let readers = readers::readers(samples);
    let behind = readers.iter().filter(|reader| reader.is_behind());
    let lagging =
        Vec::from_iter(behind.flat_map(|it| connections(samples, it, |flow| flow.backlog > 0.0)));
    let backlog = Backlog { samples, readers: &readers, connections: lagging.iter().collect() };
    let mut candidates = if lagging.is_empty() { Vec::new() } else { candidates(&backlog) };
    candidates.sort_by(|a, b| {
        let by_weight = b.explains.total_cmp(&a.explains).then(b.gain.total_cmp(&a.gain));
        b.is_reached.cmp(&a.is_reached).then(by_weight)
    });
    let mut limits = Vec::from_iter(faults::silent_leader(samples));
    limits.extend(candidates.into_iter().map(|candidate| candidate.limit));
    limits.extend(delay(samples, &readers));
    limits.extend(samples.progress.partitions.iter().find_map(|it| {
        Some(Bottleneck::Unknown(Unexplained::OpenTransaction(it.id.clone(), it.open_transaction?)))
    }));
    let mut kinds = BTreeSet::new();
    limits.retain(|limit| kinds.insert(name(limit.kind())));
    let mut rates = rates(samples, &readers);
    let is_blocked =
        |it: &SampledPartition| it.open_transaction.is_some() || samples.progress.is_silent(it);
    rates.is_behind |= samples.progress.partitions.iter().any(is_blocked);
    Explanation {
        rates,
        members: readers.iter().filter_map(|reader| member_rates(samples, reader)).collect(),
        limits,
    }
}

fn without<'a>(set: &Set<'a>, taken: &Set) -> Vec<&'a Connection<'a>> {
    set.iter().copied().filter(|it| !contains(taken, it)).collect()
}

fn candidates<'a>(backlog: &Backlog<'a>) -> Vec<Candidate> {
    let (quota, throttled) = quota::judge(backlog);
    let free = without(&backlog.connections, &throttled);
    let at_limit = path::reached(backlog, &free);
    let (fault, faulty) = faults::judge(backlog, &free, &at_limit);
    let slower = without(&without(&free, &at_limit), &faulty);
    let is_too_slow = |it: &&Connection| path::rate(it).is_some_and(|rate| rate < it.needs());
    let too_slow =
        Vec::from_iter(without(&backlog.connections, &at_limit).into_iter().filter(is_too_slow));

    let mut all = path::judge(backlog, &at_limit, true);
    if fault.is_some() {
        all.retain(|it| it.limit.kind() != ReasonKind::Unknown);
    }
    all.extend(quota.into_iter().chain(fault));
    all.extend(path::judge(backlog, &too_slow, false));
    let unexplained = if slower.is_empty() { &backlog.connections } else { &slower };
    let mut others = Vec::from_iter(coordination::absent_coordinator(backlog, unexplained));
    others.extend(coordination::members_left(backlog));
    if !slower.is_empty() {
        let rebalances = coordination::rebalances(backlog, &slower);
        others.extend(rebalances.filter(|it| it.explains >= MIN_SHARE * shortfall(&slower)));
        others.extend(coordination::slow_coordinator(backlog, &slower));
    }
    if others.is_empty() {
        others.extend(application::hot_partition(backlog, &without(&free, &faulty)));
    }
    let left = shortfall(&slower) - others.iter().map(|it| it.explains).sum::<f64>();
    all.extend(others);
    if !slower.is_empty() && (all.is_empty() || left >= MIN_SHARE * shortfall(&backlog.connections))
    {
        let limit = application::judge(backlog, &slower);
        // A doubt comes after all that is known.
        let is_reached = limit.kind() != ReasonKind::Unknown;
        all.push(Candidate {
            is_reached,
            ..Candidate::reached(limit, if is_reached { left } else { 0.0 })
        });
    }
    all
}

/// It makes records late even where the group keeps up.
fn delay(samples: &GroupSamples, readers: &[Reader]) -> Option<Bottleneck> {
    let has_caught_up = |reader: &Reader| {
        let waiting = connections(samples, reader, |flow| flow.backlog == 0.0 && flow.needs > 0.0);
        Vec::from_iter(waiting.iter().filter_map(|it| it.broker))
    };
    let brokers = BTreeSet::from_iter(readers.iter().flat_map(has_caught_up));
    let delays =
        samples.reads.delays_ms.iter().filter(|(id, ms)| *ms >= LONG_DELAY && brokers.contains(id));
    let &(broker, ms) = delays.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let is_follower = samples.reads.followers.iter().any(|(_, follower)| *follower == broker);
    Some(Bottleneck::Delay { broker, ms, is_follower })
}

fn rates<'a>(
    samples: &GroupSamples,
    readers: impl IntoIterator<Item = &'a Reader<'a>> + Copy,
) -> Rates {
    let each = || readers.into_iter();
    let is_behind = each().any(Reader::is_behind);
    let is_full = |flow: &Flow| flow.backlog > 0.0 || !is_behind && flow.needs > 0.0;
    let full = Vec::from_iter(each().flat_map(|reader| connections(samples, reader, is_full)));
    let others = each().flat_map(|reader| &reader.flows).filter(|flow| !is_full(flow));
    let others: f64 = others.map(|flow| flow.takes).sum();
    // A short log holds a fetch back that a backlog would fill.
    let allowed =
        |it: &Connection| it.rate(&[Tuning::NoMinimum]).filter(|_| !is_behind).or(it.rate(&[]));
    let allowed = full.iter().map(|it| Some((it, allowed(it)?))).collect::<Option<Vec<_>>>();
    let is_known = samples.progress.offsets_from != OffsetsFrom::Text
        && (each().all(|it| it.commits.is_empty()) || each().any(|it| it.commits.len() >= 2));
    Rates {
        needs_per_s: each().map(Reader::needs).sum::<f64>().max(0.0),
        takes_per_s: is_known.then(|| each().map(Reader::takes).sum::<f64>().max(0.0)),
        allowed_per_s: allowed.map(|all| together(all) + others).filter(|&rate| rate > 0.0),
        is_behind,
    }
}

fn member_rates(samples: &GroupSamples, reader: &Reader) -> Option<MemberRates> {
    let member = reader.member?;
    Some(MemberRates {
        client_id: member.client_id.clone(),
        host: member.host.clone(),
        partitions: reader.flows.len() as u64,
        rates: rates(samples, [reader]),
    })
}

/// Whether a longer look may show a rate: something is unread, and no consumer has committed twice, or one is
/// just doing so.
pub fn awaits_commits(progress: &GroupProgress) -> bool {
    let commits = Vec::from_iter(
        progress.by_member().into_iter().map(|(_, of)| GroupProgress::commit_times(of)),
    );
    let has_unread = progress.partitions.iter().any(|it| {
        let markers = if it.is_stuck() { 1 } else { 2 };
        it.open_transaction.is_none()
            && it.ends.last().map(|it| it.1) > it.commits.last().map(|it| it.1 + markers)
    });
    let is_disturbed = progress.looks.iter().any(|look| look.has_changed || look.ms.is_none());
    let may_commit = match progress.offsets_from {
        OffsetsFrom::Group => !progress.members.is_empty(),
        OffsetsFrom::Checkpoint => true,
        OffsetsFrom::Text => false,
    };
    match commits.iter().map(Vec::len).max() {
        Some(0) => has_unread && may_commit && !is_disturbed,
        Some(1) => has_unread && !is_disturbed,
        _ => commits.iter().any(|times| readers::is_in_burst(times, progress.observed_s.0)),
    }
}
