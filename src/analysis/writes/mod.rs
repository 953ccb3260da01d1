//! The baseline of the write path: each broker's appends against its peers', and each replication
//! link against the links between other brokers. `diagnose` and `seed` share it.

mod blame;
mod catch_ups;
mod locks;
mod out_of_sync;

use std::collections::{BTreeMap, BTreeSet};

use super::host;
use crate::model::{
    Assessment, BrokerId, Cause, CheckResult, ClusterDoubt, Doubt, Figure, Note, Outcome,
    ReplicationLink, RuledOut, Run, Subject, Untested, WritePath,
};
use blame::Line;
use locks::Locks;

pub const OUT_OF_SYNC: &str = "out_of_sync";
pub const REPLICATION: &str = "replication";

/// What the rules see of disks and replication.
pub struct Writes<'a> {
    pub run: &'a Run,
    pub path: &'a WritePath,
    locks: Locks<'a>,
    catching_up: BTreeSet<BrokerId>,
    /// Those with replicas outside the ISR that lack no record.
    observers: BTreeSet<BrokerId>,
    /// Both ends of the links on which replicas are being copied.
    copying: BTreeSet<BrokerId>,
    /// The outcomes of the links whose follower is out of sync and not gaining.
    stuck: BTreeMap<ReplicationLink, Outcome>,
    timed: BTreeMap<ReplicationLink, Outcome>,
    /// The rows and columns of the matrix that explain its bad links.
    lines: Vec<Line>,
}

/// Why neither the ISR nor the logs' locks can be trusted on that broker, if they cannot. Only Apache
/// Kafka is known to keep them as the checks need, and its followers tell where their logs end.
fn why_hidden(path: &WritePath, id: BrokerId) -> Option<Untested> {
    let refused = path.offsets_refused.contains(&id).then_some(Untested::NoFollowerOffsets);
    path.is_redpanda.then_some(Untested::Redpanda).or(refused)
}

impl<'a> Writes<'a> {
    pub fn new(run: &'a Run, path: &'a WritePath) -> Self {
        let is_host_busy = host::is_contended(&run.host);
        let locks = Locks::new(path, is_host_busy);
        let out_of_sync::Followers { stuck, gaining, reassigned, observers } =
            out_of_sync::followers(run, path);
        let copying: BTreeSet<_> =
            gaining.iter().chain(&reassigned).flat_map(|link| link.ends()).collect();
        let explains = |slow: &Figure| matches!(slow, Figure::SlowReplication(slow) if locks.shared_time_explains(slow.p90));
        let mut timed = catch_ups::judge(run, path, is_host_busy);
        for (link, outcome) in &mut timed {
            let of_locks = link.ends().map(|id| locks.steady(id).most_severe(locks.stalls(id)));
            let is_shared = link.ends().into_iter().any(|id| locks.is_like_slow_peers(id));
            let fits_shared_time =
                outcome.evidence().is_some_and(|evidence| explains(&evidence.main));
            if outcome.evidence().is_some()
                && (of_locks.iter().any(Outcome::is_proven) || is_shared && fits_shared_time)
            {
                *outcome = Outcome::Untested(Untested::BehindSlowWrites);
            }
            *outcome = outcome
                .clone()
                .doubt_if(link.ends().iter().any(|id| copying.contains(id)), Doubt::CopyingReplicas)
                .doubt_if(
                    is_shared || fits_shared_time || of_locks.iter().any(Outcome::is_open),
                    Doubt::MayBeSlowWrites,
                );
        }
        let judged = timed
            .iter()
            .chain(&stuck)
            .filter(|(_, outcome)| !matches!(outcome, Outcome::Untested(_)));
        let lines = blame::lines(
            &judged.map(|(&link, outcome)| (link, outcome.evidence().is_some())).collect(),
        );
        let catching_up = gaining.iter().map(|link| link.follower).collect();
        Self { run, path, locks, catching_up, observers, copying, stuck, timed, lines }
    }

    /// A leader also holds the lock while it decompresses a batch to check it. A follower only writes.
    fn waits_only_as_leader(&self, id: BrokerId) -> bool {
        self.locks.steady(id).evidence().is_some()
            && !self.locks.waits_as_follower(id)
            && self.slowest_link(id).is_none()
    }

    pub fn slow_writes(&self, id: BrokerId) -> Outcome {
        self.of_appends(id, self.locks.steady(id))
    }

    pub fn write_stalls(&self, id: BrokerId) -> Outcome {
        self.of_appends(id, self.locks.stalls(id))
    }

    fn of_appends(&self, id: BrokerId, outcome: Outcome) -> Outcome {
        if let Some(why) = why_hidden(self.path, id).filter(|_| outcome.evidence().is_none()) {
            return Outcome::Untested(why);
        }
        outcome
            .doubt_if(self.waits_only_as_leader(id), Doubt::OnlyAsLeader)
            .doubt_if(self.copying.contains(&id), Doubt::CopyingReplicas)
    }

    pub fn out_of_sync(&self, id: BrokerId) -> Outcome {
        let is_observer = self.observers.contains(&id).then_some(Untested::MayBeObserver);
        let untested = why_hidden(self.path, id).or(is_observer);
        self.of_lines(id, &self.stuck)
            .unwrap_or(untested.map_or(Outcome::Clear(RuledOut::Absent), Outcome::Untested))
    }

    pub fn replication(&self, id: BrokerId) -> Outcome {
        if let Some(outcome) = self.of_lines(id, &self.timed) {
            return outcome;
        }
        let own = self
            .timed
            .iter()
            .filter(|(link, outcome)| link.ends().contains(&id) && outcome.evidence().is_none());
        let joint = |a: Outcome, b: Outcome| match (a, b) {
            (Outcome::Clear(a), Outcome::Clear(b)) => Outcome::Clear(a.weaker(b)),
            (a, b) => a.most_severe(b),
        };
        own.map(|(_, outcome)| outcome.clone()).reduce(joint).unwrap_or(Outcome::Untested(
            if let Some(why) = why_hidden(self.path, id) {
                why
            } else if self.locks.has_writes(id) {
                Untested::NoTimedLinks
            } else {
                Untested::NoWrites
            },
        ))
    }

    /// What the `links` show in those rows and columns that blame the broker.
    fn of_lines(
        &self,
        id: BrokerId,
        links: &BTreeMap<ReplicationLink, Outcome>,
    ) -> Option<Outcome> {
        let of_line = |line: &Line| {
            let is_proven = |link| {
                [&self.stuck, &self.timed]
                    .iter()
                    .any(|links| links.get(link).is_some_and(Outcome::is_proven))
            };
            let is_firm =
                line.links.iter().filter(|link| is_proven(*link)).count() >= blame::MIN_LINKS;
            let outcomes = line.links.iter().filter_map(|link| Some((*link, links.get(link)?)));
            Some(line.outcome(outcomes.collect())?.doubt_if(!is_firm, Doubt::OneLink))
        };
        self.lines
            .iter()
            .filter(|line| line.broker == id)
            .filter_map(of_line)
            .reduce(Outcome::most_severe)
    }

    pub fn has_bad_links(&self) -> bool {
        self.timed
            .values()
            .chain(self.stuck.values())
            .any(|outcome| !matches!(outcome, Outcome::Clear(_) | Outcome::Untested(_)))
    }

    /// Whether a diagnosis should use all of its time: a rare stall needs it, and so does the trend
    /// of a follower that is out of sync.
    pub fn are_under_way(&self) -> bool {
        !self.path.log_locks.is_empty()
            || self.path.written.is_some()
            || !self.path.gaps.is_empty()
            || !self.stuck.is_empty()
    }

    /// Whether more time could change what is said of the broker.
    pub fn has_signs(&self, id: BrokerId) -> bool {
        self.locks.has_waits(id) || self.lines.iter().any(|line| line.broker == id)
    }

    /// Adds what concerns single links and the whole cluster, once the brokers have their results.
    pub fn complete(&self, assessment: &mut Assessment) {
        let mut explained = assessment.accused();
        explained.extend(self.lines.iter().map(|line| line.broker));
        let in_sync = Outcome::Clear(RuledOut::Absent);
        let timed_in_sync = self.timed.keys().filter(|link| !self.stuck.contains_key(link));
        let states = self.stuck.iter().chain(timed_in_sync.map(|link| (link, &in_sync)));
        let outcomes = states
            .map(|state| (OUT_OF_SYNC, state))
            .chain(self.timed.iter().map(|timed| (REPLICATION, timed)));
        for (check, (&link, outcome)) in outcomes {
            if outcome.evidence().is_none() || !link.ends().iter().any(|id| explained.contains(id))
            {
                assessment.results.push(CheckResult::new(
                    Subject::Link(link),
                    check,
                    Cause::REPLICATION,
                    outcome.clone(),
                ));
            }
        }

        let affected = &self.run.affected_partitions;
        let unwritable =
            affected.iter().filter(|p| p.leader.is_none() || p.is_under_min_isr()).count();
        let reassigning = affected.iter().filter(|p| p.is_reassigning == Some(true)).count();
        let is_unexplained = assessment.findings().is_empty();
        assessment.doubts.extend((unwritable > 0).then_some(ClusterDoubt::Unwritable(unwritable)));
        assessment.doubts.extend(
            (is_unexplained && catch_ups::are_most_slow(self.path))
                .then_some(ClusterDoubt::MostReplicateSlowly),
        );
        assessment.notes.extend(self.locks.shared_time().map(Note::AllWriteSlowly));
        assessment.notes.extend((reassigning > 0).then_some(Note::Reassigning(reassigning)));
        let catching_up =
            Vec::from_iter(self.catching_up.difference(&assessment.accused()).copied());
        assessment.notes.extend((!catching_up.is_empty()).then_some(Note::CatchingUp(catching_up)));
    }

    /// The slowest link on which the broker follows, which tells what its slow appends do to `acks=all`.
    pub fn slowest_link(&self, id: BrokerId) -> Option<Figure> {
        catch_ups::slowest_of(self.path, id)
    }
}
