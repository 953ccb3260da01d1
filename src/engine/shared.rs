//! Reads as one member of a group: what is assigned, from one rebalance to the next.

use std::time::{Duration, Instant};

use super::Session;
use super::group::{Change, Member};
use crate::cluster;
use crate::error::{Result, failed};
use crate::plan::{Budget, Ending, Limits, Range};
use crate::run::{Outcome, Recorder};

/// A rebalance waits for the slowest member, for which Java's consumer allows five minutes.
const JOIN_PATIENCE: Duration = Duration::from_secs(330);

#[derive(Clone, Copy)]
pub struct Group<'a> {
    pub name: &'a str,
    /// Whether the group decides which partitions are ours.
    pub joins: bool,
    pub commits: bool,
}

/// Returns an ending for each of `ranges`, and how the last commit went. A partition that was
/// never assigned to us has no broker.
pub fn read(
    session: &mut Session,
    group: Group,
    ranges: &[Range],
    limits: Limits,
    recorder: &Recorder,
) -> Result<(Vec<Ending>, Result<()>)> {
    let member =
        Member::new(session.cluster.settings(), group.name, limits.timeout.max(cluster::PATIENCE))?;
    let commit = |endings: &[Ending]| {
        let moved = endings.iter().filter(|ending| group.commits && ending.next > ending.start);
        member.commit(moved.filter_map(|ending| Some((&ending.id, ending.next?))))
    };
    if !group.joins {
        let endings = session.read(ranges, limits, recorder)?;
        let committed = commit(&endings);
        return Ok((endings, committed));
    }
    member.join(&ranges.iter().map(|range| range.id.topic.as_str()).collect())?;
    let unread = |range: &Range| Ending {
        id: range.id.clone(),
        broker: None,
        start: None,
        next: None,
        end: None,
        outcome: Outcome::Complete,
        problem: None,
    };
    let (mut endings, stop): (Vec<_>, _) =
        (ranges.iter().map(unread).collect(), session.cluster.stop().clone());
    let mut began = None;
    loop {
        let asked = Instant::now();
        let owned = loop {
            member.poll(Duration::from_millis(5))?;
            match member.take_change() {
                Some(Change::Assigned(owned)) => break owned,
                Some(Change::Revoked) => member.release(),
                None if stop.is_raised() => return Ok((endings, Ok(()))),
                None if asked.elapsed() >= JOIN_PATIENCE => {
                    return Err(failed!("the group's rebalance does not end"));
                }
                None => {}
            }
        };
        recorder.rebalanced(asked.elapsed());
        let committed = member.committed(&owned)?;
        let share = |(range, ending): (&Range, &Ending)| {
            let offsets = range.offsets.clone().and_then(|offsets| {
                let start =
                    ending.next.max(committed.get(&range.id).copied()).unwrap_or(offsets.start);
                owned
                    .contains(&range.id)
                    .then(|| start..offsets.end.max(start))
                    .ok_or(String::new())
            });
            Range { offsets, ..range.clone() }
        };
        let shares: Vec<_> = ranges.iter().zip(&endings).map(share).collect();
        let read: u64 = recorder.peek(|tally| tally.volume().records).iter().map(|(_, n)| n).sum();
        let spent = began.get_or_insert_with(Instant::now).elapsed();
        let left = Limits {
            budget: if let Budget::Total(all) = limits.budget {
                Budget::Total(all - read)
            } else {
                limits.budget
            },
            duration: limits.duration.map(|all| all.saturating_sub(spent)),
            yields: true,
            ..limits
        };
        let changes = || member.poll(Duration::ZERO).unwrap_or(true);
        let (ended, yielded) = session.read_until(&shares, left, recorder, &changes)?;
        let committed = commit(&ended);
        for (ending, now) in
            endings.iter_mut().zip(ended).filter(|(_, now)| owned.contains(&now.id))
        {
            *ending = Ending { start: ending.start.or(now.start), ..now };
        }
        if !yielded || committed.is_err() {
            return Ok((endings, committed));
        }
    }
}
