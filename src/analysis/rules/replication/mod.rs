//! The broker is out of sync, or slow to replicate, on most of the links that it leads or follows.
//!
//! Each link is judged first. One bad link says nothing about which of its ends is at fault, so it gets a
//! result of its own.
//!
//! Either check fires when at least two such links are bad, and they are most of those that the broker leads,
//! or of those that it follows. It holds back where slow appends, a reassignment or a restart would
//! explain them.

mod blame;
mod slow_links;

use std::collections::{BTreeMap, BTreeSet};

use blame::Line;

use super::{Rule, Test};
use crate::analysis::baselines::{Replicas, Writes};
use crate::analysis::estimates::Lagging;
use crate::model::{
    BrokerId, Cause, Check, CheckResult, Doubt, Figure, Outcome, ReplicationLink, RuledOut,
    Subject, Untested,
};

pub static OUT_OF_SYNC: Rule = Rule {
    check: Check::OutOfSync,
    cause: Cause::REPLICATION,
    tests: &[Test::Links(|links, probed| links.out_of_sync(probed.id()))],
};

pub static SLOW_LINKS: Rule = Rule {
    check: Check::Replication,
    cause: Cause::REPLICATION,
    tests: &[Test::Links(|links, probed| links.replication(probed.id()))],
};

pub struct Links<'a> {
    pub measured: &'a Replicas<'a>,
    writes: &'a Writes<'a>,
    /// The outcomes of the links whose follower is out of sync and not gaining.
    stuck: BTreeMap<ReplicationLink, Outcome>,
    timed: BTreeMap<ReplicationLink, Outcome>,
    /// The rows and columns of the matrix that explain its bad links.
    lines: Vec<Line>,
}

/// A follower that is out of the ISR for the whole run, and does not gain on its leader.
fn stuck(lagging: &Lagging, is_being_copied: bool) -> Outcome {
    Outcome::Proven(Figure::OutOfSync(lagging.figure.clone()).into())
        .doubt_if(lagging.may_be_reassigned, Doubt::MayBeReassigned)
        .doubt_if(is_being_copied, Doubt::CopyingReplicas)
        .doubt_if(!lagging.has_clear_trend, Doubt::MayBeCatchingUp)
}

/// Holds a slow link back where slow appends or a copying of replicas at one of its `ends` explain it.
fn unless_explained(
    outcome: Outcome,
    ends: [BrokerId; 2],
    writes: &Writes,
    of_appends: &BTreeMap<BrokerId, Outcome>,
) -> Outcome {
    let Some(evidence) = outcome.evidence() else { return outcome };
    let at_an_end =
        |is_it: fn(&Outcome) -> bool| ends.iter().filter_map(|id| of_appends.get(id)).any(is_it);
    let is_shared = ends.iter().any(|&id| writes.appends.is_like_slow_peers(id));
    let fits_shared_time = matches!(&evidence.main, Figure::SlowReplication(slow) if writes.appends.shared_time_explains(slow.p90));
    if at_an_end(Outcome::is_proven) || is_shared && fits_shared_time {
        return Outcome::Untested(Untested::BehindSlowWrites);
    }
    outcome
        .doubt_if(ends.iter().any(|&id| writes.followers.is_copying(id)), Doubt::CopyingReplicas)
        .doubt_if(
            is_shared || fits_shared_time || at_an_end(Outcome::is_open),
            Doubt::MayBeSlowWrites,
        )
}

impl<'a> Links<'a> {
    /// `of_appends` is what the checks of its appends say of each broker.
    pub fn new(
        measured: &'a Replicas<'a>,
        writes: &'a Writes<'a>,
        of_appends: &BTreeMap<BrokerId, Outcome>,
    ) -> Self {
        let followers = &writes.followers;
        let stuck =
            BTreeMap::from_iter(followers.stuck.iter().map(|(link, lagging)| {
                (*link, stuck(lagging, followers.reassigned.contains(link)))
            }));
        let timed = slow_links::judge(writes);
        let timed = BTreeMap::from_iter(timed.into_iter().map(|(link, outcome)| {
            (link, unless_explained(outcome, link.ends(), writes, of_appends))
        }));
        let judged = timed
            .iter()
            .chain(&stuck)
            .filter(|(_, outcome)| !matches!(outcome, Outcome::Untested(_)));
        let lines = blame::lines(
            &judged.map(|(&link, outcome)| (link, outcome.evidence().is_some())).collect(),
        );
        Self { measured, writes, stuck, timed, lines }
    }

    fn out_of_sync(&self, id: BrokerId) -> Outcome {
        let is_observer =
            self.writes.followers.observers.contains(&id).then_some(Untested::MayBeObserver);
        let untested = self.writes.why_hidden(id).or(is_observer);
        self.of_lines(id, &self.stuck)
            .unwrap_or(untested.map_or(Outcome::Clear(RuledOut::Absent), Outcome::Untested))
    }

    fn replication(&self, id: BrokerId) -> Outcome {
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
            if let Some(why) = self.writes.why_hidden(id) {
                why
            } else if self.writes.appends.has_writes(id) {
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

    pub fn has_bad_one(&self) -> bool {
        self.timed
            .values()
            .chain(self.stuck.values())
            .any(|outcome| !matches!(outcome, Outcome::Clear(_) | Outcome::Untested(_)))
    }

    pub fn blames(&self, id: BrokerId) -> bool {
        self.lines.iter().any(|line| line.broker == id)
    }

    /// If most links are slow, none stands out, and yet replication is not well.
    pub fn are_most_slow(&self) -> bool {
        slow_links::are_most_slow(&self.writes.catch_ups)
    }

    /// The results of the links themselves, but for the bad ones of a broker that is `accused` or blamed.
    pub fn results(&self, accused: &BTreeSet<BrokerId>) -> Vec<CheckResult> {
        let is_explained = |id: &BrokerId| accused.contains(id) || self.blames(*id);
        let in_sync = Outcome::Clear(RuledOut::Absent);
        let timed_in_sync = self.timed.keys().filter(|link| !self.stuck.contains_key(link));
        let states = self.stuck.iter().chain(timed_in_sync.map(|link| (link, &in_sync)));
        let outcomes = states
            .map(|state| (Check::OutOfSync, state))
            .chain(self.timed.iter().map(|timed| (Check::Replication, timed)));
        let open = outcomes.filter(|(_, (link, outcome))| {
            outcome.evidence().is_none() || !link.ends().iter().any(is_explained)
        });
        let results = open.map(|(check, (&link, outcome))| {
            CheckResult::new(Subject::Link(link), check, Cause::REPLICATION, outcome.clone())
        });
        results.collect()
    }
}
