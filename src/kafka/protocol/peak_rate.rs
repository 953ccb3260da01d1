//! Finds the highest rate at which a part of a response arrived.
//!
//! A whole response takes as many round trips as its window needs, whatever the link. But the packets of
//! one window are sent together, and arrive as fast as the slowest link on their way lets them.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

/// Less would be timed by the interrupts of this host's interface, and more would not fit a window.
const SPAN_BYTES: u64 = 48 << 10;

/// It never overstates: a span lasts from before its first count was taken until after its last.
pub struct PeakRate {
    /// The newest last. Only the first may lie a whole span back.
    counts: VecDeque<(Duration, u64)>,
    bytes_per_s: Option<f64>,
}

impl PeakRate {
    /// The kernel had received `bytes` by the `earliest` time at which the response could begin.
    pub fn new(earliest: Duration, bytes: u64) -> Self {
        Self { counts: VecDeque::from([(earliest, bytes)]), bytes_per_s: None }
    }

    /// Notes that it had received `bytes` at some moment `during` these times, in packets of `segment`.
    pub fn note(&mut self, during: Range<Duration>, bytes: u64, segment: u32) {
        // The first packet may have been nearly there when the span began.
        let gain =
            |&(_, before): &(Duration, u64)| bytes.saturating_sub(before + u64::from(segment));
        while self.counts.get(1).is_some_and(|count| gain(count) >= SPAN_BYTES) {
            self.counts.pop_front();
        }
        let first = self.counts[0];
        if gain(&first) >= SPAN_BYTES && during.end > first.0 {
            let rate = gain(&first) as f64 / (during.end - first.0).as_secs_f64();
            self.bytes_per_s = Some(self.bytes_per_s.map_or(rate, |peak| peak.max(rate)));
        }
        self.counts.push_back((during.start, bytes));
    }

    /// `None` if the response was too small.
    pub fn bytes_per_s(&self) -> Option<f64> {
        self.bytes_per_s
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each count is taken within `slack` microseconds of its time.
    fn peak(counts: impl IntoIterator<Item = (u64, u64)>, slack: u64) -> Option<f64> {
        let mut peak = PeakRate::new(Duration::ZERO, 0);
        for (at, bytes) in counts {
            peak.note(Duration::from_micros(at)..Duration::from_micros(at + slack), bytes, 1000);
        }
        peak.bytes_per_s().map(|rate| (rate / 1e6).round())
    }

    #[test]
    fn the_waits_between_windows_do_not_lower_it() {
        // Five windows of 100 packets, 25 ms apart, on a link of 100 MB/s.
        let packets = (1..=500).map(|i| (25_000 * (1 + i / 100) + 10 * (i % 100), 1000 * i));
        assert_eq!(peak(packets, 0), Some(98.0));
    }

    #[test]
    fn a_reader_that_was_held_up_sees_no_faster_link() {
        assert_eq!(peak([(10, 1000), (5010, 501_000), (5020, 502_000)], 0), Some(100.0));
        assert_eq!(peak([(10, 500_000), (5010, 1_000_000)], 5000), Some(100.0));
        assert_eq!(peak([(10, 1000), (20, 40_000)], 0), None);
    }
}
