//! What became of each fault: fixed, remains, moved, new or unknown.
//!
//! Both results are judged afresh, so those of any release are held to the same rules. A finding
//! that a result was saved with counts as well.

use std::collections::BTreeMap;
use std::mem::discriminant;

use crate::analysis::{assess, breakdowns};
use crate::model::{
    Assessment, Cause, ChangeReason, ChangeStatus, Check, CheckResult, ClusterDoubt, Fate,
    FaultChange, Figure, Millis, Outcome, RowChange, RuledOut, Run, Subject, Uncertainty,
};

/// A fault remains while this share of its extra time does, even if its peers have become as slow.
const REMAINING_SHARE: f64 = 0.8;

/// A fault in one of the two results.
#[derive(Clone)]
struct Fault {
    cause: Cause,
    /// The check that named it and that check's figure; `None` if only a saved finding tells of it.
    found_by: Option<(Check, Figure)>,
    in_diagnose: bool,
}

/// All runs of one of the two results.
struct Side {
    /// With whether each is from a run of `diagnose`.
    results: BTreeMap<Subject, Vec<(CheckResult, bool)>>,
    doubts: Vec<ClusterDoubt>,
    faults: BTreeMap<Subject, Fault>,
}

/// Each fault's fate, and whether the second result has doubts beside them. `brokers` are the
/// rows of the comparison.
pub fn classify(
    before: &[&Run],
    after: &[&Run],
    brokers: &[RowChange],
) -> (Vec<FaultChange>, bool) {
    let mut old = Side::of(before, after);
    let mut new = Side::of(after, before);
    let [old_settled, new_settled] = [
        old.settled_by(&new, brokers, ChangeStatus::Better, ChangeStatus::Worse),
        new.settled_by(&old, brokers, ChangeStatus::Worse, ChangeStatus::Better),
    ];
    old.faults.extend(old_settled);
    new.faults.extend(new_settled);

    let mut changes = Vec::new();
    let mut later_faults = new.faults.clone();
    for (subject, fault) in &old.faults {
        let mut change = fate_of_earlier_fault(subject, fault, &old, &new);
        // A gross fault leaves its run too few samples to clear the other brokers. So a broker that
        // has become faster counts as left by a fault that has appeared elsewhere.
        let has_left = change.fate == Fate::Fixed
            || change.uncertainty == Some(Uncertainty::NotTestedAfter)
                && seems(brokers, subject, ChangeStatus::Better);
        if change.fate == Fate::Remains {
            later_faults.remove(subject);
        } else if has_left {
            let is_destination = |(to, later): &(&Subject, &Fault)| {
                discriminant(*to) == discriminant(subject)
                    && !old.faults.contains_key(to)
                    && fault.may_be(later)
                    && fate_of_later_fault(to, later, &old, brokers).fate == Fate::New
            };
            if let Some(to) = later_faults.iter().find(is_destination).map(|(to, _)| to.clone()) {
                change.after = later_faults.remove(&to).and_then(|later| later.figure());
                change.fate = Fate::Moved;
                change.moved_to = Some(to);
                change.is_present = true;
                change.uncertainty = None;
            } else if let Some(to) = new.newly_doubtful(fault, &old) {
                change.fate = Fate::Unknown;
                change.uncertainty = Some(Uncertainty::MayHaveMoved(to.clone()));
            }
        }
        changes.push(change);
    }
    changes.extend(
        later_faults
            .iter()
            .map(|(subject, fault)| fate_of_later_fault(subject, fault, &old, brokers)),
    );

    let has_open_fate = |subject: &Subject| {
        changes.iter().any(|change| change.subject == *subject && change.fate != Fate::Fixed)
            || new.faults.contains_key(subject)
    };
    let has_doubts = !new.doubts.is_empty()
        || new.results.keys().any(|subject| {
            !has_open_fate(subject)
                && new.of_subject(subject).any(|result| result.outcome.is_open())
        });
    (changes, has_doubts)
}

/// The fate of a fault of the first result, as far as its own subject tells.
fn fate_of_earlier_fault(subject: &Subject, fault: &Fault, old: &Side, new: &Side) -> FaultChange {
    let now = new.faults.get(subject);
    let is_clear = new.clears(subject, fault);
    let (fate, uncertainty) = match now {
        // Another cause is another fault only once the first is ruled out.
        Some(now) if fault.may_be(now) || !is_clear && now.cause != Cause::UNREACHABLE => {
            (Fate::Remains, None)
        }
        _ if new.is_as_slow(subject, fault) => (Fate::Remains, None),
        None if new
            .of_subject(subject)
            .any(|result| matches!(result.outcome, Outcome::Doubtful(..))) =>
        {
            (Fate::Unknown, Some(Uncertainty::DoubtfulAfter))
        }
        _ if !is_clear => (Fate::Unknown, Some(Uncertainty::NotTestedAfter)),
        _ if new.has_new_shared_fault(subject, old) => {
            (Fate::Unknown, Some(Uncertainty::PeersSlowToo))
        }
        _ => (Fate::Fixed, None),
    };
    let now = now.filter(|_| fate == Fate::Remains);
    let named_now = now.filter(|_| fault.cause == Cause::UNKNOWN);
    FaultChange {
        subject: subject.clone(),
        cause: named_now.unwrap_or(fault).cause.clone(),
        fate,
        moved_to: None,
        uncertainty,
        before: fault.figure(),
        after: now.and_then(Fault::figure),
        is_present: fate == Fate::Remains,
    }
}

/// The fate of a fault that only the second result shows. It is new if the first ruled it out, or
/// if its broker has become slower. It remains if the first hid it among peers that were as slow.
fn fate_of_later_fault(
    subject: &Subject,
    fault: &Fault,
    old: &Side,
    brokers: &[RowChange],
) -> FaultChange {
    let fate = if seems(brokers, subject, ChangeStatus::Worse) {
        Fate::New
    } else if old.is_as_slow(subject, fault) {
        Fate::Remains
    } else if old.clears(subject, fault) {
        Fate::New
    } else {
        Fate::Unknown
    };
    FaultChange {
        subject: subject.clone(),
        cause: fault.cause.clone(),
        fate,
        moved_to: None,
        uncertainty: (fate == Fate::Unknown).then_some(Uncertainty::NotTestedBefore),
        before: None,
        after: fault.figure(),
        is_present: true,
    }
}

fn has_row(brokers: &[RowChange], subject: &Subject, status: ChangeStatus) -> bool {
    subject.broker().is_some_and(|id| {
        brokers.iter().any(|row| row.change.broker == Some(id) && row.change.status == status)
    })
}

/// Like [`has_row`], but a median that has moved that way without proof counts too.
fn seems(brokers: &[RowChange], subject: &Subject, status: ChangeStatus) -> bool {
    let has_moved = |row: &RowChange| {
        row.reason == Some(ChangeReason::Unproven)
            && row.change.broker == subject.broker()
            && row
                .change
                .ratio
                .is_some_and(|ratio| (ratio > 1.0) == (status == ChangeStatus::Worse))
    };
    has_row(brokers, subject, status) || brokers.iter().any(has_moved)
}

impl Fault {
    fn of(result: &CheckResult, in_diagnose: bool) -> Self {
        let found_by =
            result.outcome.evidence().map(|evidence| (result.check, evidence.main.clone()));
        Self { cause: result.cause.clone(), found_by, in_diagnose }
    }

    fn figure(&self) -> Option<Figure> {
        self.found_by.as_ref().map(|(_, figure)| figure.clone())
    }

    /// Whether a clear check with this bound would have seen it.
    fn is_beyond(&self, bound: RuledOut) -> bool {
        match (&self.found_by, bound) {
            // That a broker responds and has no quota says nothing about a saved finding of slowness.
            (None, RuledOut::Absent) => false,
            // A time that remains among peers that are now as slow is found by `is_as_slow`.
            (None, _) | (_, RuledOut::Time { .. }) => true,
            (Some((_, figure)), _) => bound.covers(figure),
        }
    }

    /// Whether the two causes agree, as far as they are known.
    fn may_be(&self, other: &Fault) -> bool {
        let is_vague =
            |a: &Fault, b: &Fault| a.cause == Cause::UNKNOWN && b.cause != Cause::UNREACHABLE;
        self.cause == other.cause || is_vague(self, other) || is_vague(other, self)
    }

    /// Of several accounts of one fault, the one that ranks highest is kept.
    fn rank(&self) -> impl Ord + use<> {
        (self.found_by.is_some(), self.cause != Cause::UNKNOWN, self.in_diagnose)
    }
}

/// `run` with each broker's shortest round trip in those `others` that the same host measured.
fn with_round_trips_of(others: &[&Run], run: &Run) -> Run {
    let host = run.host.description();
    let of_host = others.iter().filter(|it| host.is_some() && it.host.description() == host);
    let known =
        Vec::from_iter(of_host.flat_map(|it| it.brokers.iter().zip(breakdowns::of_run(it))));
    let mut run = run.clone();
    run.set_earlier_round_trips(|broker| {
        let same = known.iter().filter(|(other, _)| other.broker == *broker);
        same.filter_map(|(_, it)| it.round_trip_ms).reduce(Millis::min)
    });
    run
}

impl Side {
    fn of(runs: &[&Run], others: &[&Run]) -> Self {
        let mut side =
            Self { results: BTreeMap::new(), doubts: Vec::new(), faults: BTreeMap::new() };
        for run in runs {
            let in_diagnose = run.is_diagnosis();
            let assessment = assess(&with_round_trips_of(others, run));
            for found in assessment.findings() {
                // The other result may lack the diagnosis that followed this reading.
                let is_of_reading = |it: &&CheckResult| {
                    run.close_look.is_some()
                        && !in_diagnose
                        && it.subject == found.subject
                        && [Check::SlowFetches, Check::Stalls].contains(&it.check)
                        && it.outcome.is_proven()
                };
                let shown_by = assessment.results.iter().find(is_of_reading).unwrap_or(found);
                let fault =
                    Fault { cause: found.cause.clone(), ..Fault::of(shown_by, in_diagnose) };
                side.add_fault(found.subject.clone(), fault);
            }
            for saved in &run.verdict.findings {
                if let Some(subject) = saved.subject() {
                    side.add_fault(
                        subject,
                        Fault { cause: saved.cause.clone(), found_by: None, in_diagnose },
                    );
                }
            }
            let Assessment { results, doubts, .. } = assessment;
            side.doubts.extend(doubts);
            for result in results {
                side.results.entry(result.subject.clone()).or_default().push((result, in_diagnose));
            }
        }
        side
    }

    fn add_fault(&mut self, subject: Subject, fault: Fault) {
        let is_better_account =
            self.faults.get(&subject).is_none_or(|known| fault.rank() > known.rank());
        if fault.cause != Cause::THROTTLED && is_better_account {
            self.faults.insert(subject, fault);
        }
    }

    fn of_subject(&self, subject: &Subject) -> impl Iterator<Item = &CheckResult> {
        self.results.get(subject).into_iter().flatten().map(|(result, _)| result)
    }

    /// The doubts of this result that the other one settles. A doubt of a fault's size that lacks
    /// only evidence is a fault if the broker's own time agrees (its row is `slower_here`), or if
    /// the other result proves such a fault there and the broker is not `faster_here`.
    fn settled_by(
        &self,
        other: &Side,
        brokers: &[RowChange],
        slower_here: ChangeStatus,
        faster_here: ChangeStatus,
    ) -> Vec<(Subject, Fault)> {
        let settled = self.results.iter().filter_map(|(subject, results)| {
            let (doubt, in_diagnose) = results.iter().find(|(result, _)| {
                matches!(result.outcome, Outcome::Doubtful(doubt, _) if doubt.needs_only_more_evidence())
            })?;
            let fault = Fault::of(doubt, *in_diagnose);
            let is_proven_there = other.faults.get(subject).is_some_and(|known| known.may_be(&fault));
            let is_confirmed = has_row(brokers, subject, slower_here)
                || is_proven_there && !has_row(brokers, subject, faster_here);
            (is_confirmed && !self.faults.contains_key(subject)).then(|| (subject.clone(), fault))
        });
        settled.collect()
    }

    /// The outcomes here of the check that found `fault`, or of all checks for a saved finding.
    /// They must come from the same command, except that any command sees an outage.
    fn outcomes(&self, subject: &Subject, fault: &Fault) -> impl Iterator<Item = &Outcome> {
        let applies = move |(result, in_diagnose): &&(CheckResult, bool)| {
            (*in_diagnose == fault.in_diagnose || fault.cause == Cause::UNREACHABLE)
                && fault.found_by.as_ref().is_none_or(|(check, _)| result.check == *check)
        };
        self.results
            .get(subject)
            .into_iter()
            .flatten()
            .filter(applies)
            .map(|(result, _)| &result.outcome)
    }

    /// Whether this result rules `fault` out on `subject`: in some run, and against none.
    fn clears(&self, subject: &Subject, fault: &Fault) -> bool {
        let speaks_against = |outcome: &Outcome| outcome.is_open() || outcome.is_proven();
        let speaks_for =
            |outcome: &Outcome| matches!(outcome, Outcome::Clear(bound) if fault.is_beyond(*bound));
        self.outcomes(subject, fault).any(speaks_for)
            && !self.outcomes(subject, fault).any(speaks_against)
    }

    /// Whether the time that shows `fault` in the other result is as long here, among slow peers.
    fn is_as_slow(&self, subject: &Subject, fault: &Fault) -> bool {
        let Some((_, was)) = &fault.found_by else { return false };
        self.outcomes(subject, fault).any(|outcome| match (outcome, was) {
            (
                &Outcome::Clear(RuledOut::Time { metric, measured, bytes, .. }),
                Figure::Shift(was),
            ) => {
                // The reads of a diagnosis grow once a slow disk is repaired.
                let share =
                    was.bytes.zip(bytes).map_or(1.0, |(then, now)| then as f64 / now as f64);
                let extra = measured * share.min(1.0) - was.baseline;
                metric == was.metric && extra >= was.extra_time() * REMAINING_SHARE
            }
            (&Outcome::Clear(RuledOut::Rate { measured, .. }), Figure::Rate(was)) => {
                measured * REMAINING_SHARE <= was.ours
            }
            _ => false,
        })
    }

    /// Whether most brokers have become faulty since `old`, which hides a fault on `subject`.
    fn has_new_shared_fault(&self, subject: &Subject, old: &Side) -> bool {
        let hides = |doubt: &&ClusterDoubt| match doubt {
            ClusterDoubt::BehindFastest { brokers, .. } => {
                subject.broker().is_some_and(|id| brokers.contains(&id))
            }
            ClusterDoubt::AllRespondSlowly(_)
            | ClusterDoubt::AllSendSlowly(_)
            | ClusterDoubt::MostLosePackets(_)
            | ClusterDoubt::SlowDisks(..)
            | ClusterDoubt::MostDropLargePackets
            | ClusterDoubt::MostHaveBadConnections
            | ClusterDoubt::MostReplicateSlowly
            | ClusterDoubt::MostPause => {
                old.doubts.iter().all(|known| discriminant(known) != discriminant(*doubt))
            }
            _ => false,
        };
        self.doubts.iter().any(|doubt| hides(&doubt))
    }

    /// A subject that was clear of `fault` in `old`, and is now doubtful or has too little data.
    fn newly_doubtful(&self, fault: &Fault, old: &Side) -> Option<&Subject> {
        self.results.keys().find(|subject| {
            !self.faults.contains_key(subject)
                && old.clears(subject, fault)
                && self.outcomes(subject, fault).any(Outcome::is_open)
        })
    }
}
