//! The metrics of a watch's events.

use std::collections::BTreeMap;

use super::labels::{BROKER, CAUSE, Labels, with};
use super::{Family, Kind, indicator};
use crate::model::{BrokerId, Cause, Run, unix_time};

/// Each broker and cause has its series from its first event on.
pub fn of_events(run: &Run, labels: &Labels) -> Vec<Family> {
    let Some(history) = &run.history else { return Vec::new() };
    let labels = |broker: Option<BrokerId>, cause: &Cause| {
        let broker = broker.map_or(String::new(), |id| id.to_string());
        with(labels, [(BROKER, broker), (CAUSE, cause.to_string())])
    };
    let counts =
        history.event_counts.iter().map(|it| (labels(it.broker, &it.cause), it.count as f64));
    let mut latest = BTreeMap::<Labels, (bool, f64)>::new();
    for event in &run.events {
        let (ongoing, end) = latest.entry(labels(event.broker, &event.cause)).or_default();
        *ongoing |= event.ongoing;
        *end = end.max(unix_time(event.end).0);
    }
    let ongoing = latest.iter().map(|(labels, (ongoing, _))| (labels.clone(), indicator(*ongoing)));
    let ends = latest.iter().map(|(labels, (_, end))| (labels.clone(), *end));
    vec![
        Family::new(Kind::Counter, "events", "{event}", "Events that have ended.", counts),
        Family::new(Kind::Gauge, "event.ongoing", "", "1 while an event lasts.", ongoing),
        Family::new(
            Kind::Gauge,
            "event.timestamp",
            "s",
            "When an event was last seen, in Unix time.",
            ends,
        ),
    ]
}
