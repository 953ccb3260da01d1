//! Finds the events of a watch in its samples and its diagnoses again, and scores them.

use lab::trial::Injected;

use super::{Replayed, parsed};
use crate::analysis::watch::{Detector, EventLog, Past};
use crate::cli::judge::judged_after;
use crate::model::{Event, Seconds, Seen, WatchSample, name, unix_time};
use crate::report::events;

/// How far an event's start and end may be from the fault's.
const TOLERANCE_S: f64 = 1.0;

pub fn replay(faults: &[Injected], (diagnoses, samples): (&[String], &[String])) -> Replayed {
    let mut past = Past::default();
    let judge = |line: &String| judged_after(&mut past, parsed(line));
    let runs = Vec::from_iter(diagnoses.iter().map(judge));
    let mut later_runs = runs.iter().filter_map(|run| Some((run, run.probed_during()?))).peekable();
    let (mut detector, mut log, mut now) =
        (Detector::default(), EventLog::default(), Seconds::ZERO);
    for line in samples {
        let sample: WatchSample = serde_json::from_str(line).unwrap();
        let took = match sample.seen {
            Seen::Ping { time, .. } | Seen::Waiting(time) => time.seconds(),
            _ => Seconds::ZERO,
        };
        now = now.max(sample.at + took);
        detector.add(&sample);
        let incidents = detector.incidents(now);
        let [finished, current] = [incidents.finished, incidents.current]
            .map(|all| all.iter().map(events::event).collect());
        log.update(finished, current);
        if let Some((run, during)) = later_runs.next_if(|(_, (_, end))| unix_time(*end) <= now) {
            log.add_findings(&run.verdict.findings, during);
        }
    }

    let mut others = log.events();
    let mut scores = Vec::from_iter(
        faults.iter().map(|fault| (format!("watch, {}", fault.cause), score(fault, &mut others))),
    );
    let rest = others.iter().map(|event| format!("FALSE {}", event.cause));
    let rest = rest.chain(others.is_empty().then(|| "no other event".into()));
    scores.extend(rest.map(|score| ("watch, none".into(), score)));
    let statuses = || runs.iter().map(|run| name(run.verdict.status));
    let told = Vec::from_iter(scores.iter().map(|(_, score)| score.clone()).chain(statuses()));
    if faults.is_empty() {
        scores
            .extend(statuses().map(|status| ("watch, a diagnosis without a fault".into(), status)));
    }
    Replayed { scores, line: told.join("; "), figures: Vec::new() }
}

/// Takes the fault's event out of `events`.
fn score(fault: &Injected, events: &mut Vec<Event>) -> String {
    let [start, end] = fault.during.unwrap();
    let times = |event: &Event| [event.start, event.end].map(|time| unix_time(time).0);
    let is_its = |event: &Event| {
        let [from, to] = times(event);
        event.broker.is_some_and(|id| id.0 == fault.broker) && from < end && start < to
    };
    let Some(place) = events.iter().position(is_its) else { return "MISSED".into() };
    let event = events.remove(place);
    let [from, to] = times(&event);
    if (from - start).abs().max((to - end).abs()) > TOLERANCE_S {
        "too far off".into()
    } else if event.cause.to_string() != fault.cause {
        format!("wrongly {}", event.cause)
    } else {
        "right".into()
    }
}
