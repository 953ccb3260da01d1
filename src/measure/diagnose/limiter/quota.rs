//! Stays far below a quota, which is shared with every client of the same user or client id.

use std::collections::VecDeque;
use std::time::Duration;

use super::REMEMBER;
use crate::model::ClientLimit;
use crate::system::clock::Instant;

/// The share of a quota that we take.
const SHARE: f64 = 0.2;
/// Kafka holds a client's average over this time against its quota.
const WINDOW: Duration = Duration::from_secs(11);
/// Bytes a second. Less would leave no round in a diagnosis.
const MIN_RATE: f64 = 16384.0;

#[derive(Debug, Default)]
pub struct Quota {
    /// Bytes a second, where the cluster tells.
    stated: Option<f64>,
    throttled_ping: Option<Instant>,
    /// What was left of it for us at the last throttle, in bytes a second, and when that was.
    met: Option<(f64, Instant)>,
    reads: VecDeque<(Instant, u64)>,
}

impl Quota {
    pub fn begin(&mut self, stated: Option<f64>, now: Instant) {
        self.stated = stated;
        self.met.take_if(|(_, at)| now - *at > REMEMBER);
        self.throttled_ping.take_if(|at| now - *at > REMEMBER);
    }

    pub fn note_throttled_ping(&mut self, now: Instant) {
        self.throttled_ping = Some(now);
    }

    /// Whether a quota on the broker's time was met.
    pub fn limits_requests(&self) -> bool {
        self.throttled_ping.is_some()
    }

    pub fn read_rate(&self) -> Option<f64> {
        let known = self.stated.into_iter().chain(self.met.map(|(rate, _)| rate));
        known.reduce(f64::min).map(|quota| (quota * SHARE).max(MIN_RATE))
    }

    pub fn note_read(&mut self, bytes: u64, is_throttled: bool, now: Instant) {
        self.reads.push_back((now, bytes));
        while self.reads.pop_front_if(|(at, _)| now - *at > WINDOW).is_some() {}
        // Until the window has passed, a throttle may still be for what was read before the first.
        if is_throttled && self.met.is_none_or(|(_, at)| now - at > WINDOW) {
            let read: u64 = self.reads.iter().map(|(_, bytes)| bytes).sum();
            self.met = Some((read as f64 / WINDOW.as_secs_f64(), now));
        }
    }

    pub fn limits(&self, max_rate: u64) -> impl Iterator<Item = ClientLimit> + use<> {
        let stated = self.stated.filter(|quota| quota * SHARE <= max_rate as f64 + 1.0);
        let stated = stated.map(|quota| ClientLimit::ReadQuota { bytes_per_s: quota as u64 });
        let was_met = self.met.is_some() || self.limits_requests();
        stated.into_iter().chain(was_met.then_some(ClientLimit::Throttle))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_throttle_sets_a_fifth_of_what_the_quota_let_through_for_ten_minutes() {
        let (mut quota, start) = (Quota::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        quota.note_read(99_000_000, false, at(0));
        quota.note_read(11_000_000, false, at(20));
        assert_eq!(quota.read_rate(), None);
        quota.note_read(0, true, at(21));
        assert_eq!(quota.read_rate(), Some(200_000.0));
        quota.note_read(0, true, at(32));
        assert_eq!(quota.read_rate(), Some(200_000.0));
        quota.note_read(0, true, at(33));
        quota.note_throttled_ping(at(33));
        quota.begin(None, at(60));
        assert!(quota.read_rate() == Some(MIN_RATE) && quota.limits_requests());
        quota.begin(None, at(700));
        assert!(quota.read_rate().is_none() && !quota.limits_requests());
    }
}
