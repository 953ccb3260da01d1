//! Finds the times in which a rare trouble hits many more requests than in the past.

use std::collections::VecDeque;

use crate::analysis::stats::chance_of_at_least;
use crate::analysis::thresholds::WATCH_PAST;
use crate::model::{Direction, Millis, Seconds};

/// A broker's usual share of troubled requests is known after so many.
const WATCH_MIN_PAST_SHARE: usize = 20;
/// They must be this many times as frequent as in the broker's past, and this unlikely by chance.
/// The chance is small since every request is a new occasion.
const WATCH_BURST_RATIO: f64 = 3.0;
const WATCH_BURST_CHANCE: f64 = 1e-5;

/// Trouble that has not stood out within so many requests is part of the past.
const MAX_UNPROVEN_REQUESTS: u64 = 40;

/// A request that stalled or lost packets.
#[derive(Clone, Copy)]
pub struct Trouble {
    pub time: Millis,
    pub loss: Option<Direction>,
}

/// From one troubled request to another.
#[derive(Clone, Copy, Default)]
pub struct Burst {
    pub start: Seconds,
    pub end: Seconds,
    pub requests: u64,
    pub hit: u64,
    /// Those of them that lost packets.
    pub from_broker: u64,
    pub to_broker: u64,
    pub worst: Millis,
    /// The share of the requests that was hit before it began.
    usual_share: f64,
    is_proven: bool,
}

pub struct Bursts {
    min_hit: u64,
    /// So many sound requests in a row end a burst.
    ends_after: u64,
    /// Whether each of the latest requests was hit, outside of proven bursts.
    past: VecDeque<bool>,
    open: Option<Burst>,
    sound_in_a_row: u64,
}

impl Bursts {
    pub fn new(min_hit: u64, ends_after: u64) -> Self {
        Self { min_hit, ends_after, past: VecDeque::new(), open: None, sound_in_a_row: 0 }
    }

    /// Returns the burst that this request ends.
    pub fn add(&mut self, at: Seconds, trouble: Option<Trouble>) -> Option<Burst> {
        match trouble {
            Some(trouble) => self.extend(at, trouble),
            None => self.sound_in_a_row += 1,
        }
        if self.ongoing().is_none() {
            self.past.push_front(trouble.is_some());
            self.past.truncate(WATCH_PAST);
        }
        if self.sound_in_a_row >= self.ends_after { self.end() } else { None }
    }

    pub fn ongoing(&self) -> Option<Burst> {
        self.open.filter(|burst| burst.is_proven)
    }

    pub fn end(&mut self) -> Option<Burst> {
        self.open.take().filter(|burst| burst.is_proven)
    }

    fn extend(&mut self, at: Seconds, Trouble { time, loss }: Trouble) {
        let sound = std::mem::take(&mut self.sound_in_a_row);
        let earlier = self.open.filter(|it| it.is_proven || it.requests < MAX_UNPROVEN_REQUESTS);
        let mut burst = match earlier {
            Some(burst) => Burst { requests: burst.requests + sound, ..burst },
            None => Burst { start: at, usual_share: self.usual_share(), ..Burst::default() },
        };
        burst.requests += 1;
        burst.hit += 1;
        burst.from_broker += u64::from(loss == Some(Direction::FromBroker));
        burst.to_broker += u64::from(loss == Some(Direction::ToBroker));
        burst.worst = burst.worst.max(time);
        // The trouble may have ended at any time while the request waited.
        burst.end = burst.end.max(at + time.seconds() * 0.5);
        let Burst { hit, requests, usual_share, .. } = burst;
        if !burst.is_proven
            && hit >= self.min_hit
            && hit as f64 >= WATCH_BURST_RATIO * usual_share * requests as f64
            && chance_of_at_least(hit, requests - hit, usual_share) <= WATCH_BURST_CHANCE
        {
            burst.is_proven = true;
            self.past.drain(..self.past.len().min(requests as usize - 1));
        }
        self.open = Some(burst);
    }

    /// It errs on the high side, the more so the shorter the past is.
    fn usual_share(&self) -> f64 {
        let hit = self.past.iter().filter(|&&hit| hit).count() as f64;
        match self.past.len() {
            ..WATCH_MIN_PAST_SHARE => 1.0,
            requests => (hit + 2.0 * hit.sqrt() + 1.0) / requests as f64,
        }
    }
}
