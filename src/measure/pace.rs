//! Keeps a sender or a reader under a rate, without making up for time that it lost.

use std::time::Duration;

use crate::system::clock::Instant;

/// It may be this far ahead or behind, since timers are no finer.
const SLACK: Duration = Duration::from_millis(5);

pub struct Pace {
    bytes_per_s: f64,
    free_at: Instant,
}

impl Pace {
    pub fn new(bytes_per_s: u64) -> Self {
        Self { bytes_per_s: bytes_per_s.max(1) as f64, free_at: Instant::now() }
    }

    /// How long to wait for so many bytes, if at all.
    pub fn take(&mut self, bytes: usize) -> Option<Duration> {
        let time = Duration::from_secs_f64(bytes as f64 / self.bytes_per_s);
        self.free_at = self.free_at.max(Instant::now() - SLACK) + time;
        Some(self.free_at.remaining()).filter(|&wait| wait > SLACK)
    }

    /// The same for bytes that have just taken `time` to move.
    pub fn took(&mut self, bytes: u64, time: Duration) -> Duration {
        let began = Instant::now() - time - SLACK;
        self.free_at =
            self.free_at.max(began) + Duration::from_secs_f64(bytes as f64 / self.bytes_per_s);
        self.free_at.remaining()
    }
}
