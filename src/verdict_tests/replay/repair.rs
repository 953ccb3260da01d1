//! Scores `compare` on the five results of a repair.

use lab::trial::{Injected, Trial};

use super::{Replayed, judged_again};
use crate::analysis::compare::{self, DEFAULT_CHANGE_RATIO};
use crate::model::ChangeStatus::{Better, Same, Worse};
use crate::model::{BrokerId, Fate, Subject, name};

pub fn replay(trial: &Trial, [first, _]: &[Injected; 2], lines: &[String]) -> Replayed {
    let runs = Vec::from_iter(lines.iter().map(|line| judged_again(line)));
    let [healthy, faulty, still_faulty, moved, repaired] = &runs[..] else { panic!("{trial:?}") };
    let command = if healthy.settings.options.rate.is_some() { "paced" } else { &healthy.command };
    let (mut scores, mut told) = (Vec::new(), Vec::new());
    for (before, after, fate, statuses) in [
        (healthy, faulty, Some(Fate::New), &[Worse][..]),
        // With loss, the faulty broker's own median may double from one run to the next.
        (faulty, still_faulty, Some(Fate::Remains), &[Same, Worse]),
        (still_faulty, moved, Some(Fate::Moved), &[Worse]),
        (faulty, repaired, Some(Fate::Fixed), &[Better]),
        (healthy, repaired, None, &[Same]),
    ] {
        let changes = compare::runs(before, after, DEFAULT_CHANGE_RATIO);
        let fates = Vec::from_iter(changes.faults.iter().map(|it| (it.subject.clone(), it.fate)));
        let true_fate = fate.map(|fate| (Subject::Broker(BrokerId(first.broker)), fate));
        let is_right = fates == true_fate.as_slice() && statuses.contains(&changes.status);
        let score = if is_right { "right" } else { "WRONG" };
        let fault = if fate.is_some() { &trial.kind } else { "none" };
        scores.push((format!("repairs by {command}, {fault}"), score.into()));
        let fates = Vec::from_iter(fates.iter().map(|(_, fate)| name(fate)));
        told.push(format!("{score}: {} [{}]", name(changes.status), fates.join(" ")));
    }
    Replayed { scores, line: told.join("; "), figures: Vec::new() }
}
