//! The pace for a large response that may come from a slow disk.
//!
//! A batch comes whole, and a broker's network thread waits for the disk while it sends one. Once the
//! socket buffers are full, it serves its other clients until we read on. On a new connection they are small.

use std::time::Duration;

/// The buffers take in this much whatever we do.
const BUFFERED: usize = 320 << 10;
const STEP: usize = 64 << 10;
/// A disk that is slower holds up every read.
const BYTES_PER_S: f64 = 4e6;
/// A response of any size must end well before its timeout.
const LONGEST: Duration = Duration::from_millis(300);

/// When to read on in a response of `size`, from the request on, and up to which byte. `None` if it is small.
pub fn next_step(filled: usize, size: usize) -> Option<(Duration, usize)> {
    let whole = Duration::from_secs_f64(size as f64 / BYTES_PER_S).min(LONGEST);
    (size > BUFFERED).then(|| (whole.mul_f64(filled as f64 / size as f64), filled + STEP))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_large_response_is_paced_and_never_for_long() {
        let half_way = |size| next_step(size / 2, size).map(|(due, _)| due.as_millis());
        assert_eq!([256 << 10, 1_000_000, 50_000_000].map(half_way), [None, Some(125), Some(150)]);
    }
}
