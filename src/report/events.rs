//! The words, the table and the chart of a watch's events.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::opening;
use super::page::{Axis, Block, Chart, Colour, Detail, Line, Mark, Page, Shown};
use super::verdict::advice;
use crate::model::error::Error;
use crate::model::{
    BrokerHistory, Cause, Event, Incident, Run, Seconds, Status, Symptom, WatchHistory, name, text,
    timestamp, unix_time,
};

/// Every clock time is in UTC.
pub fn clock(time: Timestamp) -> String {
    time.strftime("%H:%M:%S").to_string()
}

pub fn event(incident: &Incident) -> Event {
    let Incident { ref brokers, start, end, ongoing, ref symptom } = *incident;
    let message = symptom_words(symptom, end - start);
    let (broker, message) = match brokers[..] {
        [only] => (Some(only), message),
        _ => {
            let all = text::named("broker", brokers);
            (None, format!("{all} at once, so look at this host and its path first: {message}"))
        }
    };
    let (start, end) = (timestamp(start), timestamp(end));
    Event { broker, start, end, ongoing, cause: symptom.cause(), message, diagnosis: None }
}

const NETWORK_ON_TIME: &str = ", network on time";

fn symptom_words(symptom: &Symptom, length: Seconds) -> String {
    let network = |on_time: Option<bool>, otherwise| match on_time {
        Some(true) => NETWORK_ON_TIME,
        Some(false) => otherwise,
        None => "",
    };
    match *symptom {
        Symptom::Down(ref why) => format!("unreachable: {why}"),
        Symptom::Loss { from_broker, to_broker, transfers } => {
            let way = match (from_broker, to_broker) {
                (_, 0) => "from it",
                (0, _) => "to it",
                _ => "both ways",
            };
            format!("packets lost {way}, in {} of {transfers} transfers", from_broker + to_broker)
        }
        Symptom::Silent { network_on_time } => {
            format!(
                "no response for {}{}",
                text::seconds(length),
                network(network_on_time, ", network down too")
            )
        }
        Symptom::Late { by, worst, network_on_time } => {
            let peak = if worst > by * 3.0 {
                format!(" (at worst {})", text::seconds(worst.seconds()))
            } else {
                String::new()
            };
            let network = network(network_on_time, ", network late too");
            format!("requests {} late{peak}{network}", text::seconds(by.seconds()))
        }
        Symptom::Stalls { hit, lossy, requests, worst } => {
            let what = if lossy > 0 { "stalled or lost packets" } else { "stalled" };
            format!(
                "{hit} of {requests} requests {what}, the slowest took {}",
                text::seconds(worst.seconds())
            )
        }
        Symptom::Joined { again: true } => "is back in the cluster".into(),
        Symptom::Joined { again: false } => "joined the cluster".into(),
        Symptom::Left => "left the cluster".into(),
        Symptom::Forgotten => "has not come back, and is no longer probed".into(),
    }
}

/// `11:50:01 to 11:50:07, broker 3, requests 400 ms late`. A time on another day than `today` has
/// its date.
pub fn line(event: &Event, today: Timestamp) -> String {
    let date = |time: Timestamp| time.strftime("%F").to_string();
    let shown = |time, beside| match date(time) {
        day if day == date(beside) => clock(time),
        day => format!("{day} {}", clock(time)),
    };
    let start = shown(event.start, today);
    let when = match () {
        () if event.ongoing => format!("since {start}"),
        () if event.start == event.end => start,
        () => format!("{start} to {}", shown(event.end, event.start)),
    };
    // A finding names its broker itself.
    let broker = event
        .broker
        .filter(|id| !event.message.to_lowercase().starts_with(&format!("broker {id} ")));
    format!(
        "{when}, {}{}",
        broker.map_or(String::new(), |id| format!("broker {id}, ")),
        event.message
    )
}

/// The line, and what a diagnosis found meanwhile.
pub fn with_diagnosis(event: &Event, today: Timestamp) -> String {
    let found = event.diagnosis.as_ref().map(|found| format!("; the diagnosis: {found}"));
    line(event, today) + &found.unwrap_or_default()
}

/// Adds the events of `run`, if the light probes ran.
pub fn show(page: &mut Page, run: &Run) {
    let Some(history) = &run.history else { return };
    page.overview.insert(0, Block::Chart(chart(history, &run.events)));
    page.actions.extend(actions(run));
    page.consequences.push(overview(history, &run.events));
    let length = |event: &&Event| (event.ongoing, event.start.duration_until(event.end));
    let mut shown = Shown::worst(&run.events, length);
    shown.rows.sort_by_key(|event| event.start);
    let rest = if shown.is_cut() { "; --format json lists all" } else { "" };
    if !shown.rows.is_empty() {
        page.findings.push(Detail {
            lead: shown.title("events"),
            message: format!("Times are in UTC, on {}{rest}:", history.end.strftime("%F")),
            evidence: shown.rows.iter().map(|event| with_diagnosis(event, history.end)).collect(),
        });
    }
}

/// What to check for the first few kinds of event that no finding covers.
fn actions(run: &Run) -> Vec<String> {
    const MAX_KINDS: usize = 3;
    let mut actions = Vec::new();
    for event in &run.events {
        let findings = &run.verdict.findings;
        let is_covered =
            findings.iter().any(|it| it.accused() == event.broker && it.cause == event.cause);
        let Some(what) = advice::for_cause(&event.cause).filter(|_| !is_covered) else { continue };
        let is_in_broker = event.cause == Cause::LATENCY && event.message.contains(NETWORK_ON_TIME);
        let what = if is_in_broker { advice::DELAY_IN_BROKER } else { what };
        let action = match event.broker {
            Some(id) => {
                let row = run.broker(id);
                let address = row.map_or(String::new(), |row| format!(" ({})", row.broker.address));
                opening::check(&format!("broker {id}{address}, for its events"), what)
            }
            // A diagnosis finds these in a link, a partition, a quota, a load or a setting, which are no broker's fault.
            None if !event.cause.is_fault()
                || [Cause::REPLICATION, Cause::PARTITION].contains(&event.cause) =>
            {
                opening::check(&format!("for the events with the cause {}", event.cause), what)
            }
            None => {
                opening::check("this host, for the events on most brokers", "its link and its CPU")
            }
        };
        if actions.len() < MAX_KINDS && !actions.contains(&action) {
            actions.push(action);
        }
    }
    actions
}

fn overview(history: &WatchHistory, events: &[Event]) -> String {
    let counted = history.event_counts.iter().fold(0u64, |sum, it| sum.saturating_add(it.count));
    let events = match counted.max(events.len() as u64) {
        0 => "no event".into(),
        count => text::counted(count, "event"),
    };
    let diagnoses = match history.diagnoses {
        ..2 => String::new(),
        all => format!(
            " Of {all} diagnoses, {} found a fault; the verdict and the checks are those of the last one.",
            history.suspect_diagnoses
        ),
    };
    let length = text::roughly(unix_time(history.end) - unix_time(history.start));
    format!("Watched for {length}, until {} UTC: {events}.{diagnoses}", clock(history.end))
}

/// Says so in the verdict if the light probes know the cause of a finding better.
pub fn qualify_verdict(run: &mut Run) {
    let Some(during) = run.probed_during() else { return };
    let corrects =
        |event: &&Event| run.verdict.findings.iter().any(|it| event.corrects(it, during));
    if let Some(event) = run.events.iter().find(corrects) {
        run.verdict.summary += &format!(
            " The likelier cause is {} in a part of the run: {}.",
            event.cause,
            line(event, during.1)
        );
    }
}

/// Keeps the last result of a watch from passing for the present one, once a later diagnosis has failed.
pub fn mark_outdated(run: &mut Run, failure: &Error) {
    let verdict = &mut run.verdict;
    verdict.summary = outdated_summary(
        "diagnoses",
        failure,
        run.started_at,
        &name(verdict.status),
        &verdict.summary,
    );
    if verdict.status == Status::Healthy {
        verdict.status = Status::Inconclusive;
    }
}

/// Says that the `attempts` since a result have failed, and what that result was.
pub fn outdated_summary(
    attempts: &str,
    failure: &Error,
    at: Timestamp,
    status: &str,
    summary: &str,
) -> String {
    format!(
        "Later {attempts} have failed ({failure}). At {} UTC it was {status}: {summary}",
        clock(at)
    )
}

/// The page without its tables of probes, for the end of a live view.
pub fn summary(run: &Run) -> Page {
    let mut page = super::Report::page(run);
    page.blocks.retain(|block| matches!(block, Block::Script(..)));
    Page { overview: Vec::new(), is_brief: true, ..page }
}

fn chart(history: &WatchHistory, events: &[Event]) -> Chart {
    let worst = |row: &&BrokerHistory| {
        row.windows.iter().flatten().map(|it| it.max_ms.0).fold(0.0, f64::max)
    };
    let rows = Shown::worst(&history.brokers, worst).rows;
    let with_events = BTreeSet::from_iter(events.iter().filter_map(|event| event.broker));
    let line = |(place, row): (usize, &&BrokerHistory)| {
        let points = row.windows.iter().zip(0..).filter_map(|(window, place)| {
            let middle = unix_time(history.start) + history.window_s * (f64::from(place) + 0.5);
            Some((middle.0, window.as_ref()?.max_ms.0))
        });
        Line {
            name: format!("broker {}", row.broker),
            colour: Colour::of_broker(row.broker, place, &with_events),
            dashed: false,
            points: points.collect(),
        }
    };
    let mark = |event: &Event| Mark {
        from: unix_time(event.start).0,
        to: unix_time(event.end).0,
        colour: event.broker.map_or(Colour::Guide, |id| Colour::of_broker(id, 0, &with_events)),
        text: self::line(event, history.end),
    };
    Chart::Timeline {
        title: format!(
            "Latency over time: the slowest ping in each {}, with the events shaded",
            text::roughly(history.window_s)
        ),
        y: Axis::Logarithmic("ping (ms)"),
        lines: rows.iter().enumerate().map(line).collect(),
        marks: events.iter().map(mark).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{BrokerId, Millis};

    #[test]
    fn a_line_has_clock_times_the_broker_and_a_date_only_on_another_day() {
        let start: Timestamp = "2026-03-01T11:50:01Z".parse().unwrap();
        let late =
            Symptom::Late { by: Millis(400.0), worst: Millis(410.0), network_on_time: Some(true) };
        let incident = Incident {
            brokers: vec![BrokerId(3)],
            start: unix_time(start),
            end: unix_time(start) + Seconds(6.0),
            ongoing: false,
            symptom: late,
        };
        assert_eq!(
            line(&event(&incident), start),
            "11:50:01 to 11:50:07, broker 3, requests 400 ms late, network on time"
        );
        let shared =
            Incident { brokers: vec![BrokerId(1), BrokerId(3)], ongoing: true, ..incident };
        let tomorrow = "2026-03-02T00:00:00Z".parse().unwrap();
        assert!(
            line(&event(&shared), tomorrow)
                .starts_with("since 2026-03-01 11:50:01, brokers 1 and 3 at once")
        );
    }
}
