//! Pings in a row that were all late: one long silence, or added latency.

use super::broker::Span;
use crate::analysis::thresholds::{
    LATE_REQUEST, WATCH_MIN_EVENT, WATCH_MIN_LATE_PINGS, WATCH_STANDING,
};
use crate::model::{Latency, Millis, Seconds, Symptom};

/// Late pings go on while each is at least this share as late as their median. So the load of the
/// diagnosis that an event sets off does not lengthen it.
const WATCH_STILL_LATE: f64 = 0.25;
/// One ping with this share of the lateness of all shows a stop, and no added latency.
const WATCH_SILENCE_SHARE: f64 = 0.75;

/// The first few tell enough.
const MAX_HANDSHAKES: usize = 8;

#[derive(Clone, Copy, Default)]
struct Ping {
    at: Seconds,
    /// Beyond the usual time.
    late_by: Millis,
    retransmitted: bool,
}

#[derive(Clone)]
pub struct LatePings {
    start: Seconds,
    usual: Millis,
    lateness: Latency,
    last: Ping,
    worst: Ping,
    /// When the ping without a response was sent, and how long it has waited.
    waiting: Option<(Seconds, Millis)>,
    handshakes: Vec<(Seconds, Option<Millis>)>,
}

impl LatePings {
    pub fn new(start: Seconds, usual: Millis) -> Self {
        Self {
            start,
            usual,
            lateness: Latency::default(),
            last: Ping::default(),
            worst: Ping::default(),
            waiting: None,
            handshakes: Vec::new(),
        }
    }

    /// Half of what begins an event keeps it going, so that it does not flicker.
    pub fn goes_on_with(&self, time: Millis) -> bool {
        let typical = self.lateness.median().unwrap_or_default();
        time - self.usual >= (typical * WATCH_STILL_LATE).max(self.usual.max(LATE_REQUEST) * 0.5)
    }

    pub fn add(&mut self, at: Seconds, time: Millis, retransmitted: bool) {
        self.waiting = None;
        self.last = Ping { at, late_by: (time - self.usual).max(Millis::ZERO), retransmitted };
        self.lateness.record(self.last.late_by.seconds().duration());
        if self.last.late_by > self.worst.late_by {
            self.worst = self.last;
        }
    }

    pub fn wait(&mut self, at: Seconds, time: Millis) {
        self.waiting = Some((at, time));
    }

    pub fn waited(&self) -> Seconds {
        self.waiting.map_or(Seconds::ZERO, |(_, time)| time.seconds())
    }

    pub fn is_standing(&self) -> bool {
        self.last.at - self.start >= WATCH_STANDING
    }

    pub fn without_waiting(self) -> Self {
        Self { waiting: None, ..self }
    }

    pub fn add_handshake(&mut self, at: Seconds, time: Option<Millis>) {
        if self.handshakes.len() < MAX_HANDSHAKES {
            self.handshakes.push((at, time));
        }
    }

    /// `None` if they are not yet an event.
    pub fn span(&self) -> Option<Span> {
        if let Some((at, time)) = self.waiting {
            let mut so_far = self.clone();
            so_far.add(at, time, false);
            return so_far.span();
        }
        let (worst, last, total) = (self.worst, self.last, self.lateness.total());
        if worst.late_by >= total * WATCH_SILENCE_SHARE && !self.is_standing() {
            let end = worst.at + (self.usual + worst.late_by).seconds();
            // A ping that was sent again may have been lost, however well a handshake went.
            let network_on_time = self
                .network_on_time(worst.at, end - Seconds(0.1), worst.late_by)
                .filter(|&on_time| !on_time || !worst.retransmitted);
            return (worst.late_by.seconds() >= WATCH_MIN_EVENT).then_some((
                worst.at,
                end,
                Symptom::Silent { network_on_time },
            ));
        }
        let by = self.lateness.median()?;
        let has_lasted = last.at + last.late_by.seconds() - self.start >= WATCH_MIN_EVENT;
        let is_enough =
            self.lateness.count() >= WATCH_MIN_LATE_PINGS || total.seconds() >= WATCH_MIN_EVENT;
        let network_on_time = self.network_on_time(self.start, last.at, by);
        // The latency may have ended at any time while the last ping waited.
        let end = last.at + last.late_by.seconds() * 0.5;
        (has_lasted && is_enough).then_some((
            self.start,
            end,
            Symptom::Late { by, worst: worst.late_by, network_on_time },
        ))
    }

    /// By the handshakes that began while the fault was surely there.
    fn network_on_time(&self, from: Seconds, to: Seconds, late_by: Millis) -> Option<bool> {
        let meanwhile = self.handshakes.iter().filter(|(at, _)| (from..=to).contains(at));
        let limit = self.usual + late_by * WATCH_STILL_LATE;
        let mut on_time = meanwhile.map(|(_, time)| time.is_some_and(|time| time < limit));
        let first = on_time.next()?;
        on_time.all(|other| other == first).then_some(first)
    }
}
