//! How many round trips a response takes, since only a window of it can be under way at a time.

use std::ops::RangeInclusive;

/// What Kafka's default send buffer of 100 KiB lets through in a round trip. The kernel doubles the
/// buffer, and keeps its own records there too, more of them for smaller packets.
pub const DEFAULT_WINDOW: RangeInclusive<u64> = (140 << 10)..=(200 << 10);

/// What any connection moves in a round trip with such a buffer, be it to the broker or from it.
pub const LEAST_WINDOW: f64 = 64.0 * 1024.0;

/// With its request's, on a connection that is past its slow start.
pub fn most_round_trips(bytes: u64) -> f64 {
    1.0 + bytes as f64 / *DEFAULT_WINDOW.start() as f64
}

/// The same where the window is as large as that buffer allows.
pub fn usual_round_trips(bytes: u64) -> f64 {
    (0.5 + bytes as f64 / *DEFAULT_WINDOW.end() as f64).max(1.0)
}
