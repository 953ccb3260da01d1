//! Stays far below a quota, which is shared with every client of the same user or client id.

use std::collections::VecDeque;
use std::time::Duration;

use crate::kafka::clock::Instant;
use crate::model::ClientLimit;

/// The share of a quota that we take.
const SHARE: f64 = 0.2;
/// Kafka holds a client's average over this time against its quota.
const WINDOW: Duration = Duration::from_secs(11);
/// Bytes a second. Less would leave no round in a diagnosis.
const MIN_RATE: f64 = 16384.0;

#[derive(Debug, Default)]
pub struct Quota {
    /// Bytes a second, where the cluster tells.
    pub stated: Option<f64>,
    pub limits_requests: bool,
    /// What was left of it for us at the last throttle, in bytes a second, and when that was.
    met: Option<(f64, Instant)>,
    reads: VecDeque<(Instant, u64)>,
}

impl Quota {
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
        let was_met = self.met.is_some() || self.limits_requests;
        stated.into_iter().chain(was_met.then_some(ClientLimit::Throttle))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_throttle_sets_a_fifth_of_what_the_quota_let_through() {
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
        assert_eq!(quota.read_rate(), Some(MIN_RATE));
    }
}
