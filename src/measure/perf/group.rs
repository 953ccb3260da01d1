//! Reads as one member of a group: what is assigned, from one rebalance to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Session;
use crate::kafka::cluster::{self, Cluster};
use crate::kafka::rdkafka::member::{Change, Member};
use crate::measure::ownership::require_own_group;
use crate::measure::perf::plan::{Budget, Limits};
use crate::measure::{PartitionEnd, Range, Recorder};
use crate::model::error::{Error, Result, failed};
use crate::model::{PartitionOutcome, ProblemKind, TopicPartition};
use crate::system::clock::Instant;
use crate::system::stop::Stop;

/// A rebalance waits for the slowest member, for which Java's consumer allows five minutes.
const JOIN_TIMEOUT: Duration = Duration::from_secs(330);

#[derive(Clone, Copy)]
pub struct Group<'a> {
    pub name: &'a str,
    /// Whether the group decides which partitions are ours.
    pub joins: bool,
    pub commits: bool,
}

/// Returns an ending for each of `ranges`, and any failure of the group after the reading began. A
/// partition that was never assigned to us has no broker.
pub fn read(
    session: &mut Session,
    group: Group,
    ranges: &[Range],
    limits: Limits,
    recorder: &Recorder,
) -> Result<(Vec<PartitionEnd>, Result<()>)> {
    require_own_group(session.cluster, group.name)?;
    let member =
        Member::new(session.cluster, group.name, limits.timeout.max(cluster::REQUEST_TIMEOUT))?;
    // An application may start at any time, so each commit and each assignment needs a new look.
    let commit = |endings: &[PartitionEnd], cluster: &mut Cluster| {
        if group.commits {
            require_still_ours(cluster, group.name)?;
        }
        let topology = cluster.topology();
        let moved = endings.iter().filter(|ending| {
            group.commits && ending.next > ending.start && !topology.was_recreated(&ending.id.topic)
        });
        member.commit(moved.filter_map(|ending| Some((&ending.id, ending.next?))))
    };
    if !group.joins {
        let endings = session.read(ranges, limits, recorder)?;
        let committed = commit(&endings, session.cluster);
        return Ok((endings, committed));
    }
    member.join(&ranges.iter().map(|range| range.id.topic.as_str()).collect())?;
    let unread = |range: &Range| PartitionEnd {
        id: range.id.clone(),
        broker: None,
        start: None,
        next: None,
        end: None,
        outcome: PartitionOutcome::Complete,
        problem: None,
    };
    let mut endings: Vec<_> = ranges.iter().map(unread).collect();
    let mut began = None;
    loop {
        let assigned = await_assignment(&member, session.cluster, group.name, recorder);
        let (owned, committed) = match assigned {
            Ok(assigned) => assigned,
            Err(Error::Interrupted) => return Ok((endings, Ok(()))),
            Err(error) if began.is_some() => return Ok((endings, Err(error))),
            Err(error) => return Err(error),
        };
        let assigned_range = |(range, ending): (&Range, &PartitionEnd)| {
            let offsets = range.offsets.clone().and_then(|offsets| {
                let start =
                    ending.next.max(committed.get(&range.id).copied()).unwrap_or(offsets.start);
                owned
                    .contains(&range.id)
                    .then(|| start..offsets.end.max(start))
                    .ok_or(ProblemKind::Other.because("it is another member's"))
            });
            Range { offsets, ..range.clone() }
        };
        let assigned: Vec<_> = ranges.iter().zip(&endings).map(assigned_range).collect();
        let read: u64 =
            recorder.snapshot(|stats| stats.volume().records).iter().map(|(_, n)| n).sum();
        let spent = began.get_or_insert_with(Instant::now).elapsed();
        let left = Limits {
            budget: if let Budget::Total(all) = limits.budget {
                Budget::Total(all - read)
            } else {
                limits.budget
            },
            duration: limits.duration.map(|all| all.saturating_sub(spent)),
            preemptible: true,
            ..limits
        };
        let rebalance_pending = || member.poll(Duration::ZERO).unwrap_or(true);
        let (ended, yielded) = session.read_until(&assigned, left, recorder, &rebalance_pending)?;
        let committed = commit(&ended, session.cluster);
        for (ending, latest) in
            endings.iter_mut().zip(ended).filter(|(_, latest)| owned.contains(&latest.id))
        {
            *ending = PartitionEnd { start: ending.start.or(latest.start), ..latest };
        }
        if !yielded || committed.is_err() {
            return Ok((endings, committed));
        }
    }
}

/// What was read until a signal is committed too, so the look must outlast the signal.
fn require_still_ours(cluster: &mut Cluster, name: &str) -> Result<()> {
    match require_own_group(cluster, name) {
        Err(Error::Interrupted) => {
            require_own_group(&mut Cluster::connect(cluster.settings(), &Stop::default())?, name)
        }
        checked => checked,
    }
}

/// Waits for the partitions that are ours, and looks up the group's offsets in them. It fails once
/// the group has an application in it.
fn await_assignment(
    member: &Member,
    cluster: &mut Cluster,
    name: &str,
    recorder: &Recorder,
) -> Result<(BTreeSet<TopicPartition>, BTreeMap<TopicPartition, i64>)> {
    let started = Instant::now();
    while started.elapsed() < JOIN_TIMEOUT {
        cluster.stop().sleep(Duration::ZERO)?;
        member.poll(Duration::from_millis(5))?;
        match member.take_change() {
            Some(Change::Assigned(owned)) => {
                require_own_group(cluster, name)?;
                recorder.rebalanced(started.elapsed());
                return member.committed(&owned).map(|committed| (owned, committed));
            }
            Some(Change::Revoked) => {
                require_own_group(cluster, name)?;
                member.release();
            }
            None => {}
        }
    }
    Err(failed!("the group's rebalance does not end; see whether one of its members hangs"))
}
