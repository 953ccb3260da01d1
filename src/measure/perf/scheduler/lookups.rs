//! The lookups that the scheduler needs from the cluster, how it applies their results, and how
//! each partition ended.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_protocol::ResponseError;

use super::{PartitionState, Scheduler, Status, pieces};
use crate::kafka::cluster::Lookup;
use crate::measure::PartitionEnd;
use crate::measure::perf::plan::{AtEnd, Budget};
use crate::model::{PartitionOutcome, ProblemKind, TopicPartition, Topology};
use crate::system::clock::Instant;

/// A partition that began to fail this shortly before the run's end had no time to recover, and
/// does not count as stalled.
const GRACE: Duration = Duration::from_secs(1);

/// What the scheduler needs from the cluster in order to continue.
#[derive(Debug, Default, PartialEq)]
pub struct PendingLookups {
    /// The leaders in these topics.
    pub leaders: Vec<String>,
    /// The end offsets of these partitions.
    pub ends: Vec<TopicPartition>,
}

impl Scheduler {
    /// `None` once the run is over.
    pub fn pending_lookups(&self, now: Instant) -> Option<PendingLookups> {
        if self.deadline.is_some_and(|deadline| now >= deadline) {
            return (self.leases_out > 0).then(PendingLookups::default);
        }
        let leaderless = self
            .partitions
            .iter()
            .filter(|partition| matches!(partition.status, Status::NeedsLeader(_)));
        let leaders = Vec::from_iter(
            leaderless
                .map(|partition| &partition.id.topic)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .cloned(),
        );
        let at_end = self
            .partitions
            .iter()
            .filter(|partition| partition.status == Status::Idle && self.wants_more(partition));
        let ends: Vec<_> = at_end.map(|partition| partition.id.clone()).collect();
        let busy = self.leases_out > 0 || self.waiting().next().is_some() || !leaders.is_empty();
        let timed = self.limits.budget == Budget::Unlimited && self.deadline.is_some();
        let gave_up = !timed && now - self.last_record >= self.limits.timeout;
        // A member of a group that has no partitions may be given some.
        let expects_more = !ends.is_empty() || self.limits.preemptible && self.unallocated > 0;
        (busy || expects_more && !gave_up).then_some(PendingLookups { leaders, ends })
    }

    fn wants_more(&self, partition: &PartitionState) -> bool {
        self.limits.at_end == AtEnd::Follow
            && partition.pieces_after == 0
            && (self.unallocated > 0 || partition.read < partition.granted)
    }

    /// Applies the result of looking up [`PendingLookups::leaders`].
    pub fn update_leaders(&mut self, topology: &Topology, now: Instant) {
        for index in 0..self.partitions.len() {
            let partition = &mut self.partitions[index];
            let deleted = topology
                .topics
                .get(&partition.id.topic)
                .is_some_and(|topic| topic.error == ResponseError::UnknownTopicOrPartition.code());
            let is_gone = deleted || topology.was_recreated(&partition.id.topic);
            if is_gone
                && (partition.lookup_error.is_some()
                    || matches!(partition.status, Status::NeedsLeader(_)))
            {
                partition.status = Status::Ended(
                    PartitionOutcome::Failed,
                    ProblemKind::Other.because("the topic was deleted"),
                );
            }
            let Status::NeedsLeader(why) = &partition.status else { continue };
            if now - *partition.failing_since.get_or_insert(now) >= self.limits.timeout {
                partition.status = Status::Ended(PartitionOutcome::Stalled, why.clone());
            } else if let Some(leader) = topology.leader(&partition.id) {
                partition.move_to(leader);
                partition.leader_epoch = topology.leader_epoch(&partition.id);
                self.set_status(index, Status::Idle, now);
            }
        }
    }

    /// Applies the result of looking up [`PendingLookups::ends`].
    pub fn update_ends(&mut self, ends: &Lookup<i64>, now: Instant) {
        let is_at_end =
            |it: &&mut PartitionState| it.status == Status::Idle && it.pieces_after == 0;
        for partition in self.partitions.iter_mut().filter(is_at_end) {
            match ends.get(&partition.id) {
                Some(Ok(end)) if *end < partition.position => {
                    let why = "its log now ends before what was read from it: it was truncated, or \
                               the topic was deleted and made again";
                    partition.status =
                        Status::Ended(PartitionOutcome::Failed, ProblemKind::Other.because(why));
                }
                Some(Ok(end)) => {
                    partition.end = partition.end.max(*end);
                    partition.failing_since = None;
                    partition.lookup_error = None;
                }
                Some(Err(why)) => {
                    partition.lookup_error = Some(why.clone());
                    let since = *partition.failing_since.get_or_insert(now);
                    if now - since >= self.limits.timeout {
                        partition.status = Status::Ended(PartitionOutcome::Stalled, why.clone());
                    }
                }
                None => {}
            }
        }
        self.distribute();
    }

    /// How each partition ended, in the plan's order.
    pub fn endings(&self, interrupted: bool, now: Instant) -> Vec<PartitionEnd> {
        let ending = |partition: &PartitionState| {
            let lasting = partition.failing_since.is_some_and(|since| now - since >= GRACE);
            let has_served_since = partition.broker.and_then(|id| self.served_at.get(&id))
                > partition.failing_since.as_ref();
            let (outcome, problem) = match (&partition.status, &partition.lookup_error) {
                (Status::Ended(outcome, why), _) => (*outcome, Some(why.clone())),
                (Status::Idle, _) if !self.wants_more(partition) => {
                    (PartitionOutcome::Complete, None)
                }
                _ if interrupted => (PartitionOutcome::Interrupted, None),
                (Status::NeedsLeader(why), _) | (_, Some(why))
                    if lasting || partition.lookup_error.is_some() =>
                {
                    (PartitionOutcome::Stalled, Some(why.clone()))
                }
                // The run ended between two tries.
                _ if let Some((count, why)) = &partition.bad_responses
                    && (*count >= 2 || lasting && !has_served_since) =>
                {
                    (PartitionOutcome::Stalled, Some(why.clone()))
                }
                _ => (PartitionOutcome::Complete, None),
            };
            let started_over = partition.read_before_pass > 0;
            PartitionEnd {
                id: partition.id.clone(),
                broker: partition.broker,
                start: partition.start,
                next: partition.start.map(|start| {
                    if started_over && partition.position == start {
                        partition.end
                    } else {
                        partition.position
                    }
                }),
                end: partition.start.map(|_| partition.end),
                outcome,
                problem,
            }
        };
        let of_pieces = |all: &[PartitionState]| {
            let latest = (0..all.len()).max_by_key(|&at| all[at].delivered_at).unwrap_or(0);
            pieces::join(all.iter().map(ending).collect(), latest)
        };
        self.partitions.chunk_by(|a, b| a.index == b.index).map(of_pieces).collect()
    }
}
