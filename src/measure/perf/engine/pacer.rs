//! Open-loop pacing: fetches fall due at a fixed rate of bytes, whether the broker keeps up or not.

use std::time::Duration;

use crate::system::clock::Instant;

/// The schedule of one broker, which its lanes share.
#[derive(Debug)]
pub struct Pacer {
    bytes_per_s: f64,
    next: Option<Instant>,
    is_first: bool,
    completed: u64,
}

impl Pacer {
    pub fn new(bytes_per_s: u64) -> Self {
        Self { bytes_per_s: bytes_per_s as f64, next: None, is_first: true, completed: 0 }
    }

    fn cost(&self, bytes: u64) -> Duration {
        Duration::from_secs_f64(bytes as f64 / self.bytes_per_s)
    }

    /// When a fetch of about `bytes` is due: after the time that those bytes take at the set rate.
    /// The very first is due at once, so that even a run that is shorter than that reads something.
    pub fn reserve(&mut self, bytes: u64, now: Instant) -> Instant {
        let due = self.next.unwrap_or(now) + self.cost(bytes);
        self.next = Some(due);
        if std::mem::take(&mut self.is_first) { now } else { due }
    }

    /// Whether the only fetch so far is the first, which came ahead of its time.
    pub fn has_only_first_fetch(&self) -> bool {
        self.completed == 1
    }

    /// Corrects a reservation by the bytes that the fetch really brought.
    pub fn correct(&mut self, reserved: u64, bytes: u64) {
        self.completed += 1;
        self.next = self.next.map(|next| next + self.cost(bytes) - self.cost(reserved));
    }

    /// Forgets the fetches that fell due while a quota or a lack of records held the reading up.
    pub fn restart(&mut self) {
        self.next = None;
    }
}

/// Models one lane as a server with a queue, on a clock that leaves out this tool's own pauses.
#[derive(Debug, Default)]
pub struct VirtualQueue {
    free_at: Option<Instant>,
}

impl VirtualQueue {
    /// How long a fetch that was due at `due` and took `time` waited for the ones before it.
    pub fn wait_time(&mut self, due: Instant, time: Duration) -> Duration {
        let start = self.free_at.map_or(due, |free_at| free_at.max(due));
        self.free_at = Some(start + time);
        start - due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_delays_every_fetch_that_fell_due_during_it() {
        let mut pacer = Pacer::new(100_000);
        let mut queue = VirtualQueue::default();
        let start = Instant::now();
        let ms = Duration::from_millis;
        let waits: Vec<_> = (0..200)
            .map(|i| {
                queue.wait_time(pacer.reserve(1000, start), if i == 50 { ms(1000) } else { ms(1) })
            })
            .collect();
        assert_eq!([waits[50], waits[51], waits[52], waits[199]], [ms(0), ms(990), ms(981), ms(0)]);
        assert_eq!(waits.iter().filter(|wait| !wait.is_zero()).count(), 110);
    }

    #[test]
    fn the_rate_is_of_the_bytes_that_came() {
        let mut pacer = Pacer::new(1000);
        let start = Instant::now();
        pacer.reserve(1000, start);
        pacer.correct(1000, 250);
        assert_eq!(pacer.reserve(250, start) - start, Duration::from_millis(500));
    }
}
