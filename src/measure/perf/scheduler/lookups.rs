//! What the board needs from the cluster, what it does with the answers, and how it ends.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::{Scheduler, Slot, State};
use crate::kafka::cluster::Lookup;
use crate::measure::Ending;
use crate::measure::perf::plan::{AtEnd, Budget};
use crate::model::{PartitionOutcome, TopicPartition, Topology};

/// A partition whose trouble began this shortly before the run's end was cut off by the clock.
const GRACE: Duration = Duration::from_secs(1);

/// What the board needs in order to go on.
#[derive(Debug, Default, PartialEq)]
pub struct Need {
    /// The leaders in these topics.
    pub leaders: Vec<String>,
    /// The end offsets of these partitions.
    pub ends: Vec<TopicPartition>,
}

impl Scheduler {
    /// `None` once the run is over.
    pub fn need(&self, now: Instant) -> Option<Need> {
        if self.deadline.is_some_and(|deadline| now >= deadline) {
            return (self.leases_out > 0).then(Need::default);
        }
        let astray = self.slots.iter().filter(|slot| matches!(slot.state, State::Lost(_)));
        let leaders = Vec::from_iter(
            astray.map(|slot| &slot.id.topic).collect::<BTreeSet<_>>().into_iter().cloned(),
        );
        let hungry =
            self.slots.iter().filter(|slot| slot.state == State::Parked && self.wants_more(slot));
        let ends: Vec<_> = hungry.map(|slot| slot.id.clone()).collect();
        let busy = self.leases_out > 0 || self.waiting().next().is_some() || !leaders.is_empty();
        let timed = self.limits.budget == Budget::Unlimited && self.deadline.is_some();
        let gave_up = !timed && now.duration_since(self.last_record) >= self.limits.timeout;
        // A member of a group that has no partitions may be given some.
        let hopes = !ends.is_empty() || self.limits.yields && self.pool > 0;
        (busy || hopes && !gave_up).then_some(Need { leaders, ends })
    }

    fn wants_more(&self, slot: &Slot) -> bool {
        self.limits.at_end == AtEnd::Follow && (self.pool > 0 || slot.read < slot.granted)
    }

    /// Answers [`Need::leaders`].
    pub fn relocate(&mut self, topology: &Topology, now: Instant) {
        for index in 0..self.slots.len() {
            let slot = &mut self.slots[index];
            let deleted = topology.topics.get(&slot.id.topic).is_some_and(|topic| topic.error == 3);
            if deleted && (slot.unseen.is_some() || matches!(slot.state, State::Lost(_))) {
                slot.state = State::Ended(PartitionOutcome::Failed, "the topic was deleted".into());
            }
            let State::Lost(why) = &slot.state else { continue };
            if now.duration_since(*slot.failing_since.get_or_insert(now)) >= self.limits.timeout {
                slot.state = State::Ended(PartitionOutcome::Stalled, why.clone());
            } else if let Some(leader) = topology.leader(&slot.id) {
                (slot.broker, slot.leader_epoch) = (Some(leader), topology.leader_epoch(&slot.id));
                self.enter(index, State::Parked, now);
            }
        }
    }

    /// Answers [`Need::ends`].
    pub fn extend(&mut self, ends: &Lookup<i64>, now: Instant) {
        for slot in self.slots.iter_mut().filter(|slot| slot.state == State::Parked) {
            match ends.get(&slot.id) {
                Some(Ok(end)) => {
                    slot.end = slot.end.max(*end);
                    (slot.failing_since, slot.unseen) = (None, None);
                }
                Some(Err(why)) => {
                    slot.unseen = Some(why.clone());
                    let since = *slot.failing_since.get_or_insert(now);
                    if now.duration_since(since) >= self.limits.timeout {
                        slot.state = State::Ended(PartitionOutcome::Stalled, why.clone());
                    }
                }
                None => {}
            }
        }
        self.share_out();
    }

    /// How each partition ended, in the plan's order.
    pub fn endings(&self, interrupted: bool, now: Instant) -> Vec<Ending> {
        let ending = |slot: &Slot| {
            let lasting =
                slot.failing_since.is_some_and(|since| now.duration_since(since) >= GRACE);
            let (outcome, problem) = match (&slot.state, &slot.unseen) {
                (State::Ended(outcome, why), _) => (*outcome, Some(why.clone())),
                (State::Parked, _) if !self.wants_more(slot) => (PartitionOutcome::Complete, None),
                _ if interrupted => (PartitionOutcome::Interrupted, None),
                (State::Lost(why), _) | (_, Some(why)) if lasting || slot.unseen.is_some() => {
                    (PartitionOutcome::Stalled, Some(why.clone()))
                }
                _ => (PartitionOutcome::Complete, None),
            };
            let started_over = slot.read_before_pass > 0;
            Ending {
                id: slot.id.clone(),
                broker: slot.broker,
                start: slot.start,
                next: slot.start.map(|start| {
                    if started_over && slot.position == start { slot.end } else { slot.position }
                }),
                end: slot.start.map(|_| slot.end),
                outcome,
                problem,
            }
        };
        self.slots.iter().map(ending).collect()
    }
}
