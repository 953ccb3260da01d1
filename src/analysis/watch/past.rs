//! What a watch remembers from one diagnosis to the next.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::model::{
    Assessment, Broker, BrokerId, Cause, Check, CheckResult, Doubt, Event, Millis, Run, Subject,
};

#[derive(Default)]
pub struct Past {
    /// The shortest that two diagnoses in a row have had, and the last, with where the broker was then.
    round_trips: BTreeMap<BrokerId, (Broker, Option<Millis>, Millis)>,
    /// What the last diagnosis proved or doubted.
    seen: Vec<CheckResult>,
    awaits_confirmation: bool,
    last_started: Option<Timestamp>,
}

impl Past {
    /// Gives each broker of a new `run` its earlier round trip, unless it has moved since.
    pub fn recall(&self, run: &mut Run) {
        run.set_earlier_round_trips(|broker| {
            let (was, usual, _) = self.round_trips.get(&broker.id)?;
            usual.filter(|_| was == broker)
        });
    }

    /// Takes in a `run` that has been judged.
    pub fn remember(&mut self, run: &Run) {
        // A broker that was away may have come back on another machine, under the same name.
        let since = self.last_started.replace(run.started_at);
        let was_away = |event: &&Event| {
            [Cause::UNREACHABLE, Cause::JOINED].contains(&event.cause) && Some(event.end) >= since
        };
        for id in run.events.iter().filter(was_away).filter_map(|event| event.broker) {
            self.round_trips.remove(&id);
        }
        for row in &run.brokers {
            let Some(now) = row.breakdown.round_trip_ms else { continue };
            let known = self.round_trips.get(&row.broker.id).filter(|(was, ..)| *was == row.broker);
            let usual = known
                .map(|&(_, usual, last)| usual.map_or(last.max(now), |it| it.min(last.max(now))));
            self.round_trips.insert(row.broker.id, (row.broker.clone(), usual, now));
        }
    }

    /// Lowers each fault to a doubt that neither the diagnosis before it nor the light probes have seen.
    /// One wrong diagnosis in a hundred would otherwise raise a fault every other hour.
    pub fn confirm(&mut self, run: &Run, mut assessment: Assessment) -> Assessment {
        let seen = assessment.results.iter().filter(|result| result.outcome.evidence().is_some());
        let before = std::mem::replace(&mut self.seen, seen.cloned().collect());
        let is_confirmed = |result: &CheckResult| {
            let has_event = run.events.iter().any(|event| {
                event.is_fault()
                    && event.broker.is_some_and(|id| result.subject == Subject::Broker(id))
                    && run.probed_during().is_some_and(|time| event.overlaps(time))
            });
            // One fault may get another cause from one diagnosis to the next.
            let agrees = |earlier: &CheckResult| {
                earlier.subject == result.subject
                    && (earlier.cause == result.cause
                        || earlier.outcome.is_proven() && earlier.cause.is_fault())
            };
            is_state(result.check) || has_event || before.iter().any(agrees)
        };
        self.awaits_confirmation = false;
        for result in assessment.results.iter_mut().filter(|result| result.outcome.is_proven()) {
            let is_new = !is_confirmed(result);
            result.outcome = result.outcome.clone().doubt_if(is_new, Doubt::NotConfirmed);
            self.awaits_confirmation |= is_new;
        }
        assessment
    }

    pub fn awaits_confirmation(&self) -> bool {
        self.awaits_confirmation
    }
}

/// Whether the check reads a state, in which chance has no part.
fn is_state(check: Check) -> bool {
    check <= Check::FailedDisk || [Check::FullDisk, Check::Throttled].contains(&check)
}
