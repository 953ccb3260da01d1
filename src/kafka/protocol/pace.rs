//! Reads a large response, which may come from a slow disk, in two parts: the first at once, the rest slowly.
//!
//! A batch comes whole, and a broker's network thread waits for the disk while it sends one. Once the
//! socket buffers are full, it serves its other clients until we read on. On a new connection they are small.

use std::time::Duration;

/// Our receive buffer, where it must stay small. That of Kafka's consumer is the same.
pub const RECEIVE_BUFFER: u32 = 64 << 10;
/// That and a broker's default send buffer take in this much whatever we do.
pub const BUFFERED: usize = 320 << 10;
pub(super) const STEP: usize = 64 << 10;
/// For a disk that has read a step at once and quickly. One that has yet to show that gets twice the time.
const BYTES_PER_S: f64 = 4e6;
/// The first part may have used up a cap on the disk, which is kept over periods of this length.
pub const CAP_PERIOD: Duration = Duration::from_millis(100);
/// A response of any size must end well before its timeout.
const LONGEST: Duration = Duration::from_millis(300);

/// Of a response that is larger than `above`, only the bytes up to `at` are read at once, and timed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cut {
    pub above: usize,
    pub at: usize,
}

impl Cut {
    /// For a read whose time is not wanted.
    pub const AT_START: Self = Self { above: BUFFERED, at: 0 };

    pub(super) fn end(self, size: usize) -> usize {
        if size > self.above { self.at.min(size) } else { size }
    }
}

/// How the rest of a response is read.
pub(super) struct Pace {
    /// From the request to the first step.
    pub pause: Duration,
    /// Between two steps.
    pub interval: Duration,
}

impl Pace {
    /// After the `timed` part of a response of `size`.
    pub fn after(timed: usize, size: usize) -> Self {
        let slowdown = if timed < STEP { 2 } else { 1 };
        let whole = Duration::from_secs_f64(size as f64 / BYTES_PER_S).min(LONGEST) * slowdown;
        Self { pause: CAP_PERIOD * slowdown, interval: whole.mul_f64(STEP as f64 / size as f64) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_large_response_is_cut() {
        let cut = Cut { above: BUFFERED, at: 65_536 };
        assert_eq!([262_200, 1_000_000].map(|size| cut.end(size)), [262_200, 65_536]);
    }

    #[test]
    fn the_rest_never_takes_long() {
        let whole = |timed, steps: usize| {
            let interval = Pace::after(timed, steps * STEP).interval;
            (interval.as_secs_f64() * steps as f64 * 1000.0).round()
        };
        assert_eq!([8, 16, 800].map(|steps| whole(STEP, steps)), [131.0, 262.0, 300.0]);
        assert_eq!([16, 800].map(|steps| whole(0, steps)), [524.0, 600.0]);
    }
}
