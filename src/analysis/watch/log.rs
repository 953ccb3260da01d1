//! The events of the light probes and the findings of the full diagnoses, in one bounded log.

use jiff::Timestamp;

use crate::model::{BrokerId, Event, EventCount, Finding};

const MAX_EVENTS: usize = 1000;

#[derive(Default)]
pub struct EventLog {
    ended: Vec<Event>,
    counts: Vec<EventCount>,
    /// Of the light probes; they may still change.
    current: Vec<Event>,
    /// What the last diagnosis found, and the light probes did not.
    diagnosed: Vec<Event>,
}

impl EventLog {
    /// Takes the events of the light probes, and returns those that have just begun or ended.
    pub fn update(&mut self, mut finished: Vec<Event>, mut current: Vec<Event>) -> Vec<Event> {
        let mut is_announced = vec![false; finished.len() + current.len()];
        for known in &self.current {
            // An event's start may be corrected, and a broker may have a second event during a long one.
            let events = finished.iter_mut().chain(&mut current).zip(&mut is_announced);
            let same = events
                .filter(|(it, _)| it.broker == known.broker && known.overlaps((it.start, it.end)))
                .min_by_key(|(it, _)| it.start.duration_until(known.start).abs());
            if let Some((event, is_announced)) = same {
                event.diagnosis = event.diagnosis.take().or(known.diagnosis.clone());
                *is_announced |= known.ongoing;
            }
        }
        let begun = current.iter().zip(&is_announced[finished.len()..]);
        let begun = begun.filter(|(it, is_announced)| it.ongoing && !**is_announced);
        let news = finished.iter().chain(begun.map(|(event, _)| event)).cloned().collect();
        self.current = current;
        for event in finished {
            self.finish(event);
        }
        news
    }

    /// Takes the findings of a diagnosis that ran `during` these times, and returns the events that
    /// have begun or ended by it.
    pub fn add_findings(
        &mut self,
        findings: &[Finding],
        during: (Timestamp, Timestamp),
    ) -> Vec<Event> {
        let (start, end) = during;
        let mut earlier = std::mem::take(&mut self.diagnosed);
        let mut news = Vec::new();
        for finding in findings {
            let broker = finding.accused();
            let message = finding.message.clone();
            let is_same = |event: &Event| event.broker == broker && event.cause == finding.cause;
            let is_misnamed =
                self.current.iter().chain(&self.ended).any(|event| event.corrects(finding, during));
            let mut probed = self.current.iter_mut().chain(self.ended.iter_mut().rev());
            if is_misnamed || self.diagnosed.iter().any(is_same) {
                continue;
            } else if let Some(place) = earlier.iter().position(is_same) {
                self.diagnosed.push(Event { end, message, ..earlier.remove(place) });
            } else if let Some(event) = probed.find(|event| {
                broker.is_some()
                    && event.broker == broker
                    && event.is_fault()
                    && event.overlaps(during)
                    && (event.diagnosis.is_none() || event.cause == finding.cause)
            }) {
                event.diagnosis = Some(message);
            } else {
                let cause = finding.cause.clone();
                let event =
                    Event { broker, start, end, ongoing: true, cause, message, diagnosis: None };
                news.push(event.clone());
                self.diagnosed.push(event);
            }
        }
        for event in earlier {
            let event = Event { ongoing: false, ..event };
            news.push(event.clone());
            self.finish(event);
        }
        news
    }

    fn finish(&mut self, event: Event) {
        let (broker, cause) = (event.broker, event.cause.clone());
        match self.counts.iter_mut().find(|known| known.broker == broker && known.cause == cause) {
            Some(known) => known.count += 1,
            None => self.counts.push(EventCount { broker, cause, count: 1 }),
        }
        self.ended.push(event);
        if self.ended.len() > MAX_EVENTS {
            let length =
                |&place: &usize| self.ended[place].start.duration_until(self.ended[place].end);
            let shortest = (0..MAX_EVENTS / 2).min_by_key(length).unwrap_or(0);
            self.ended.remove(shortest);
        }
    }

    /// The events that have ended but may still change, and so have not been returned as news.
    pub fn just_ended(&self) -> Vec<Event> {
        self.current.iter().filter(|event| !event.ongoing).cloned().collect()
    }

    /// Whether the light probes see a fault that began after `time`.
    pub fn has_fault_since(&self, time: Timestamp) -> bool {
        self.current.iter().any(|event| event.is_fault() && event.start > time)
    }

    /// The brokers of the faults that were last seen after `time`, the latest first.
    pub fn faulty_since(&self, time: Timestamp) -> Vec<BrokerId> {
        let recent = self.events().into_iter().rev().filter(|e| e.is_fault() && e.end > time);
        recent.filter_map(|event| event.broker).collect()
    }

    pub fn counts(&self) -> &[EventCount] {
        &self.counts
    }

    /// In the order of their starts.
    pub fn events(&self) -> Vec<Event> {
        let mut events = [&self.ended[..], &self.current, &self.diagnosed].concat();
        events.sort_by_key(|event| event.start);
        events
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Cause;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn event(start: i64, end: i64, ongoing: bool) -> Event {
        Event {
            broker: Some(BrokerId(2)),
            start: at(start),
            end: at(end),
            ongoing,
            cause: Cause::LATENCY,
            message: "late".into(),
            diagnosis: None,
        }
    }

    fn found(cause: &str) -> [Finding; 1] {
        let finding =
            serde_json::json!({"broker": 2, "cause": cause, "message": "found", "evidence": []});
        [serde_json::from_value(finding).unwrap()]
    }

    #[test]
    fn an_event_is_announced_at_its_start_and_its_end_and_keeps_its_diagnosis() {
        let mut log = EventLog::default();
        assert_eq!(log.update(Vec::new(), vec![event(10, 12, true)]).len(), 1);
        assert!(log.has_fault_since(at(5)) && !log.has_fault_since(at(11)));
        assert_eq!(log.add_findings(&found("latency"), (at(11), at(17))), []);
        assert_eq!(log.update(Vec::new(), vec![event(10, 18, true)]), []);
        let ended = [Event { diagnosis: Some("found".into()), ..event(10, 20, false) }];
        assert_eq!(log.update(vec![event(10, 20, false)], Vec::new()), ended);
        assert_eq!(log.events(), ended);
    }

    #[test]
    fn a_second_event_during_a_long_one_is_announced_without_its_diagnosis() {
        let mut log = EventLog::default();
        log.update(Vec::new(), vec![event(10, 100, true)]);
        log.add_findings(&found("latency"), (at(11), at(17)));
        let second = Event { cause: Cause::LOSS, ..event(99, 102, true) };
        let both = || vec![event(10, 102, true), second.clone()];
        assert_eq!(log.update(Vec::new(), both()), std::slice::from_ref(&second));
        assert_eq!(log.update(Vec::new(), both()), []);
    }

    #[test]
    fn latency_in_a_part_of_a_diagnosis_is_not_logged_as_pauses() {
        let mut log = EventLog::default();
        log.update(vec![event(10, 14, false)], Vec::new());
        log.add_findings(&found("pauses"), (at(11), at(21)));
        assert_eq!(log.events(), [event(10, 14, false)]);
    }

    #[test]
    fn a_finding_lasts_until_a_diagnosis_lacks_it_and_then_stays_in_the_log() {
        let mut log = EventLog::default();
        let news = [(0, &found("storage")[..]), (60, &found("storage")), (120, &[]), (180, &[])]
            .map(|(start, findings)| log.add_findings(findings, (at(start), at(start + 6))).len());
        assert_eq!(news, [1, 0, 1, 0]);
        let kept = Event { cause: Cause::STORAGE, message: "found".into(), ..event(0, 66, false) };
        assert_eq!(log.events(), [kept]);
    }

    #[test]
    fn a_full_log_keeps_long_and_new_events_and_counts_all() {
        let mut log = EventLog::default();
        log.update(vec![event(0, 90, false)], Vec::new());
        log.update((1..3000).map(|n| event(100 * n, 100 * n + 2, false)).collect(), Vec::new());
        let events = log.events();
        assert_eq!((events.len(), log.counts()[0].count), (MAX_EVENTS, 3000));
        assert_eq!((events[0].end, events[999].start), (at(90), at(299_900)));
    }
}
