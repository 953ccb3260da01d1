//! Reads a large response, which may come from a slow disk, in two parts: its start at once, the rest later.
//!
//! A batch comes whole, and a broker's network thread waits for the disk while it sends one. Once the
//! socket buffers are full, it serves its other clients until we read on. On a new connection they are small.

use std::time::Duration;

/// Our receive buffer, where it must stay small. A broker that is far needs twice that, as Kafka's consumer has.
pub const RECEIVE_BUFFER: u32 = 32 << 10;
/// The larger one and a broker's default send buffer take in this much whatever we do.
pub const BUFFERED: usize = 320 << 10;
/// It holds the header of the first batch.
const START: usize = 4 << 10;
pub(super) const STEP: usize = 64 << 10;
/// A disk that is slower holds up every read.
const BYTES_PER_S: f64 = 2e6;
/// The start may have used up a cap on the disk, which is kept over periods of this length.
pub const CAP_PERIOD: Duration = Duration::from_millis(100);
/// A read that follows another within two periods of a cap may find it used up, and then waits on the
/// network thread.
pub const CAP_PERIODS: Duration = CAP_PERIOD.saturating_mul(2);
/// A response of any size must end well before its timeout.
pub const LONGEST_REST: Duration = Duration::from_millis(800);

/// Of a response that is larger than `above`, only the start is read at once, and timed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cut {
    pub above: usize,
}

impl Cut {
    /// For a read whose time is not wanted.
    pub const BEYOND_BUFFERS: Self = Self { above: BUFFERED };

    pub(super) fn end(self, size: usize) -> usize {
        if size > self.above { START } else { size }
    }
}

/// The time between two steps in the rest of a response of `size`.
pub(super) fn interval(size: usize) -> Duration {
    let whole = Duration::from_secs_f64(size as f64 / BYTES_PER_S).min(LONGEST_REST - CAP_PERIODS);
    whole.mul_f64(STEP as f64 / size as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_large_response_is_cut() {
        assert_eq!(
            [262_200, 1_000_000].map(|size| Cut::BEYOND_BUFFERS.end(size)),
            [262_200, START]
        );
    }

    #[test]
    fn the_rest_never_takes_long() {
        let whole = |steps: usize| (interval(steps * STEP) * steps as u32).as_secs_f64();
        assert_eq!(
            [8, 16, 800].map(|steps| (whole(steps) * 1000.0).round()),
            [262.0, 524.0, 600.0]
        );
    }
}
