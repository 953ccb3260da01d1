//! The live view of `diagnose --watch`: a row for each broker.

use jiff::Timestamp;

use super::{Row, Screen, bar};
use crate::model::{Broker, BrokerStatus, CheckOutcome, Event, Millis, Verdict, name};
use crate::report::events::{clock, line, with_diagnosis};
use crate::report::opening::tone;
use crate::report::page::{Conclusion, Grid, MISSING, optional, or_missing};

/// More than any terminal has lines for.
const MAX_EVENTS: usize = 100;

/// What the full diagnoses have to show.
#[derive(Default)]
pub struct Diagnoses {
    pub brokers: Vec<Broker>,
    /// The last verdict, and when its run began.
    pub last: Option<(Timestamp, Verdict)>,
    pub is_running: bool,
}

pub fn screen(
    statuses: &[BrokerStatus],
    events: &[Event],
    diagnoses: &Diagnoses,
    now: Timestamp,
) -> Screen {
    let of = |status: &BrokerStatus| {
        let broker = Some(status.broker);
        events.iter().rev().filter(move |event| event.broker == broker)
    };
    let ongoing = |status: &BrokerStatus| of(status).find(|event| event.ongoing);
    let mut ranked: Vec<_> = statuses.iter().collect();
    // Rows of healthy brokers keep their places, whichever is a little slower at the moment.
    ranked.sort_by_cached_key(|status| {
        let last_fault = of(status).filter(|event| event.is_fault()).map(|event| event.start).max();
        let median = status.median.map_or(0, |ms| ms.0.max(4.0).log2() as u32);
        std::cmp::Reverse((ongoing(status).is_some(), last_fault, median))
    });
    let times = || statuses.iter().flat_map(|status| status.seconds.iter().flatten().copied());
    let lowest = times().reduce(Millis::min).unwrap_or_default().max(Millis(1.0));
    let highest = times().fold(lowest * 100.0, Millis::max);
    let height = |time: Millis| bar((time / lowest).ln() / (highest / lowest).ln());

    // As wide as any cause, so that the columns stay where they are.
    let header =
        ["broker", "host", "rack", "state      ", "last", "median", "worst", "loss", "events"];
    let mut grid = Grid::new(&header, 0..4).dropping(&["rack", "events", "host"]);
    let mut rows = Vec::new();
    for status in ranked {
        let broker = diagnoses.brokers.iter().find(|broker| broker.id == status.broker);
        let address = or_missing(broker.map(|broker| &broker.address));
        let state = ongoing(status).map_or(MISSING.into(), |event| event.cause.to_string());
        let names = [
            status.broker.to_string(),
            address.clone(),
            or_missing(broker.and_then(|it| it.rack.as_ref())),
            state,
        ];
        let times =
            [status.last, status.median, status.worst].map(|time| format!("{:>5}", optional(time)));
        let loss = or_missing(status.loss.map(|share| format!("{:.1}%", 100.0 * share)));
        let cells = names.into_iter().chain(times).chain([loss, of(status).count().to_string()]);
        grid.row(ongoing(status).is_some(), cells);
        let mut details =
            diagnoses.last.as_ref().map_or(Vec::new(), |(_, verdict)| diagnosed(status, verdict));
        details.extend(of(status).take(MAX_EVENTS).map(|event| with_diagnosis(event, now)));
        rows.push(Row {
            name: format!("broker {} ({address})", status.broker),
            sparkline: status.seconds.iter().map(|time| time.map_or('x', height)).collect(),
            details,
        });
    }
    let doing = if diagnoses.is_running { ", diagnosing" } else { "" };
    let verdict = diagnoses.last.as_ref().map(|(at, verdict)| Conclusion {
        tone: tone(verdict.status),
        word: format!("Diagnosis at {}, {}", clock(*at), name(verdict.status)),
        summary: verdict.summary.clone(),
    });
    Screen {
        title: format!("fetchscope diagnose, {} UTC, pings in ms{doing}", clock(now)),
        verdict,
        grid,
        rows,
        sparkline_title: "each second",
        events: events
            .iter()
            .rev()
            .take(MAX_EVENTS)
            .map(|event| (event.ongoing, line(event, now)))
            .collect(),
    }
}

/// What the last diagnosis says of one broker.
fn diagnosed(status: &BrokerStatus, verdict: &Verdict) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in verdict.findings.iter().filter(|finding| finding.broker == Some(status.broker)) {
        lines.push(format!("{}: {}", finding.cause, finding.message));
        lines.extend(finding.evidence.iter().map(|line| format!("- {line}")));
        lines.extend(finding.advice.iter().map(|advice| format!("- Check {advice}.")));
    }
    let with = |outcome| {
        verdict
            .checks
            .iter()
            .filter(move |check| check.broker == status.broker && check.outcome == outcome)
    };
    lines.extend(
        with(CheckOutcome::Doubtful)
            .map(|check| format!("Doubtful, {}: {}", check.check, check.detail)),
    );
    let [clear, untested] =
        [CheckOutcome::Clear, CheckOutcome::Untested].map(|outcome| with(outcome).count());
    lines.push(format!("Checks of the last diagnosis: {clear} clear, {untested} untested."));
    lines
}
