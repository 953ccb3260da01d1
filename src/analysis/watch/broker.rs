//! Holds one broker's samples against its own past.

use std::collections::VecDeque;

use super::bursts::{Burst, Bursts, Trouble};
use super::late_pings::LatePings;
use crate::analysis::estimates::{Count, was_only_late};
use crate::analysis::outcome::MIN_OCCASIONS;
use crate::analysis::thresholds::{
    LATE_REQUEST, MIN_STALLS, RETRANSMISSION_GAP, WATCH_MIN_EVENT, WATCH_MIN_LATE_PINGS, WATCH_PAST,
};
use crate::model::{BrokerId, Direction, Incident, Millis, Read, Seconds, Seen, Symptom, quantile};

/// A broker's usual time is known after so many samples.
const WATCH_MIN_PAST_TIMES: usize = 4;
/// A ping is late at this many times its usual time.
const WATCH_LATE_RATIO: f64 = 2.0;
/// An event of loss or stalls ends with so many sound transfers in a row, or twice as many requests.
const WATCH_SOUND_IN_A_ROW: u64 = 6;

/// A symptom with its start and its end.
pub type Span = (Seconds, Seconds, Symptom);

/// `None` unless it is a transfer whose packets were counted.
pub fn packets_lost(seen: &Seen) -> Option<Count> {
    match *seen {
        Seen::Read(read, rtt) => {
            let hole = read.hole.filter(|&hole| !was_only_late(hole, rtt));
            Count::of_read(Read { hole, ..read })
        }
        Seen::Upload(upload) => Count::of_upload(upload),
        _ => None,
    }
}

/// The latest times of one kind of request.
#[derive(Default)]
struct Times(VecDeque<Millis>);

impl Times {
    fn usual(&self) -> Option<Millis> {
        quantile(self.0.iter().copied(), 0.5).filter(|_| self.0.len() >= WATCH_MIN_PAST_TIMES)
    }

    fn add(&mut self, time: Millis) {
        self.0.push_front(time);
        self.0.truncate(WATCH_PAST);
    }
}

fn is_slow(time: Millis, usual: Millis, floor: Millis) -> bool {
    time >= (usual * WATCH_LATE_RATIO).max(usual + floor)
}

pub struct BrokerDetector {
    broker: BrokerId,
    /// Without the late ones, so that a long event does not become the usual.
    pings: Times,
    reads: Times,
    uploads: Times,
    late: Option<LatePings>,
    /// Latency that has lasted so long that the pings are now held against it.
    standing: Option<LatePings>,
    /// The pings in a row that were faster than that.
    recovered: u64,
    down: Option<Span>,
    /// Whether it is more than one lost connection, as when a proxy closes it.
    is_surely_down: bool,
    loss: Bursts,
    stalls: Bursts,
}

impl BrokerDetector {
    pub fn new(broker: BrokerId) -> Self {
        Self {
            broker,
            pings: Times::default(),
            reads: Times::default(),
            uploads: Times::default(),
            late: None,
            standing: None,
            recovered: 0,
            down: None,
            is_surely_down: false,
            loss: Bursts::new(MIN_OCCASIONS as u64, WATCH_SOUND_IN_A_ROW),
            stalls: Bursts::new(MIN_STALLS, 2 * WATCH_SOUND_IN_A_ROW),
        }
    }

    /// Returns the incidents that this sample ends.
    pub fn add(&mut self, at: Seconds, seen: &Seen) -> Vec<Incident> {
        let ended = match *seen {
            Seen::Ping { time, retransmitted } => self.ping(at, time, retransmitted),
            Seen::Waiting(time) => {
                let usual = self.pings.usual().unwrap_or(Millis::ZERO);
                if self.pings.usual().is_some() && is_slow(time, usual, LATE_REQUEST) {
                    self.late.get_or_insert_with(|| LatePings::new(at, usual)).wait(at, time);
                }
                Vec::new()
            }
            Seen::Handshake(time) => {
                if let Some(late) = &mut self.late {
                    late.add_handshake(at, time);
                }
                Vec::new()
            }
            Seen::Read(read, _) => self.transfer(at, read.total, Direction::FromBroker, seen),
            Seen::Upload(upload) => self.transfer(at, upload.total, Direction::ToBroker, seen),
            Seen::Failed(ref why) => self.failure(at, why),
            Seen::Joined | Seen::Left | Seen::Forgotten => Vec::new(),
        };
        ended.into_iter().map(|span| self.incident(span, false)).collect()
    }

    pub fn ongoing(&self) -> Vec<Incident> {
        let spans = [
            self.down.clone().filter(is_long),
            self.late.as_ref().and_then(LatePings::span),
            self.standing.as_ref().and_then(LatePings::span),
            self.loss.ongoing().map(loss),
            self.stalls.ongoing().map(stalls).filter(is_long),
        ];
        spans.into_iter().flatten().map(|span| self.incident(span, true)).collect()
    }

    fn incident(&self, (start, end, symptom): Span, ongoing: bool) -> Incident {
        Incident { brokers: vec![self.broker], start, end, ongoing, symptom }
    }

    fn ping(&mut self, at: Seconds, time: Millis, retransmitted: bool) -> Vec<Span> {
        let outage = self.down.take().map(|(start, _, symptom)| (start, at, symptom));
        if let Some(outage) = outage.filter(|outage| self.is_surely_down && is_long(outage)) {
            // A broker that has restarted or moved has other times than before.
            *self = Self::new(self.broker);
            return vec![outage];
        }
        let standing = self.follow_standing(at, time);
        let Some(usual) = self.pings.usual() else {
            self.pings.add(time);
            return Vec::from_iter(standing);
        };
        let ended = self.late.take_if(|late| !late.goes_on_with(time));
        let ended = ended.and_then(|late| late.without_waiting().span());
        if self.late.is_some() || is_slow(time, usual, LATE_REQUEST) {
            self.late.get_or_insert_with(|| LatePings::new(at, usual)).add(at, time, retransmitted);
        } else {
            self.pings.add(time);
        }
        if self.standing.is_none() && self.late.as_ref().is_some_and(LatePings::is_standing) {
            self.standing = self.late.take();
            self.pings = Times::default();
        }
        let stall =
            is_slow(time, usual, RETRANSMISSION_GAP).then_some(Trouble { time, loss: None });
        ended.into_iter().chain(self.stalls.add(at, stall).map(stalls).filter(is_long)).collect()
    }

    /// Returns the standing latency if this ping ends it.
    fn follow_standing(&mut self, at: Seconds, time: Millis) -> Option<Span> {
        let standing = self.standing.as_mut()?;
        if standing.goes_on_with(time) {
            standing.add(at, time, false);
            self.recovered = 0;
            return None;
        }
        self.recovered += 1;
        let ended = self.standing.take_if(|_| self.recovered >= WATCH_MIN_LATE_PINGS)?;
        self.pings = Times::default();
        ended.span()
    }

    fn transfer(&mut self, at: Seconds, time: Millis, way: Direction, seen: &Seen) -> Vec<Span> {
        let times = if way == Direction::FromBroker { &mut self.reads } else { &mut self.uploads };
        let has_stalled =
            times.usual().is_some_and(|usual| is_slow(time, usual, RETRANSMISSION_GAP));
        times.add(time);
        let is_lossy = packets_lost(seen).is_some_and(|count| count.lost > 0);
        let trouble = Trouble { time, loss: is_lossy.then_some(way) };
        let lossy = self.loss.add(at, is_lossy.then_some(trouble));
        let stalled = self.stalls.add(at, (is_lossy || has_stalled).then_some(trouble));
        lossy.map(loss).into_iter().chain(stalled.map(stalls).filter(is_long)).collect()
    }

    fn failure(&mut self, at: Seconds, why: &str) -> Vec<Span> {
        // The wait for the ping that failed is part of the outage.
        let waited = self.late.as_ref().map_or(Seconds::ZERO, LatePings::waited);
        self.is_surely_down = self.down.is_some() || waited >= WATCH_MIN_EVENT;
        let start = self.down.as_ref().map_or(at, |(start, ..)| *start);
        self.down = Some((start, at + waited, Symptom::Down(why.into())));
        let standing = self.standing.take_if(|_| self.is_surely_down).and_then(|late| late.span());
        let late = self.late.take().and_then(|late| late.without_waiting().span());
        let bursts = [self.loss.end().map(loss), self.stalls.end().map(stalls).filter(is_long)];
        bursts.into_iter().flatten().chain(late).chain(standing).collect()
    }
}

fn is_long((start, end, _): &Span) -> bool {
    *end - *start >= WATCH_MIN_EVENT
}

fn loss(burst: Burst) -> Span {
    let Burst { from_broker, to_broker, requests, .. } = burst;
    (burst.start, burst.end, Symptom::Loss { from_broker, to_broker, transfers: requests })
}

fn stalls(burst: Burst) -> Span {
    let Burst { hit, requests, worst, .. } = burst;
    let lossy = burst.from_broker + burst.to_broker;
    (burst.start, burst.end, Symptom::Stalls { hit, lossy, requests, worst })
}
