//! A clock that stands still while this process does.
//!
//! A process can be stopped, swapped out, or left without a core by its hypervisor. On the system's
//! clock, the brokers would seem silent for that time. So everything that times a broker, or waits
//! for one, uses this clock. A thread reads it at short intervals, and a long gap between any two
//! readings is a pause.

use std::ops::{Add, AddAssign, Sub};
use std::pin::pin;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::{cpu_limit, limits};
use crate::model::error::Result;

const TICK: Duration = Duration::from_millis(20);
/// How often the CPU limits are looked up.
const TICKS_PER_LOOK_UP: u32 = 25;
/// A shorter gap is an ordinary wait for a core.
const MIN_PAUSE: Duration = Duration::from_millis(100);

static ORIGIN: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
static CLOCK: Clock = Clock::new();

/// All times are in nanoseconds. It takes no lock, so that no thread delays another's reading.
struct Clock {
    paused: AtomicU64,
    /// The highest reading so far.
    latest: AtomicU64,
    min_pause: AtomicU64,
}

impl Clock {
    /// It sees no pauses until `min_pause` is set.
    const fn new() -> Self {
        Self {
            paused: AtomicU64::new(0),
            latest: AtomicU64::new(0),
            min_pause: AtomicU64::new(u64::MAX),
        }
    }

    /// Whichever thread reads first after a pause takes it out.
    fn read(&self, system_time: impl Fn() -> u64) -> u64 {
        loop {
            let paused = self.paused.load(SeqCst);
            let now = system_time() - paused;
            let gap = now.saturating_sub(self.latest.load(SeqCst));
            if gap >= self.min_pause.load(SeqCst) {
                let _ = self.paused.compare_exchange(paused, paused + gap, SeqCst, SeqCst);
            } else if self.paused.load(SeqCst) == paused {
                return self.latest.fetch_max(now, SeqCst).max(now);
            }
        }
    }
}

/// Starts the thread without which no pause is noticed.
pub fn start() -> Result<()> {
    cpu_limit::look_up();
    limits::spawn("clock", || {
        Instant::now();
        CLOCK.min_pause.store(MIN_PAUSE.as_nanos() as u64, SeqCst);
        loop {
            for _ in 0..TICKS_PER_LOOK_UP {
                std::thread::sleep(TICK);
                Instant::now();
            }
            cpu_limit::look_up();
        }
    })
}

/// How much this process had stood still when a request left.
#[derive(Debug, Clone, Copy, Default)]
pub struct Mark {
    paused: Duration,
    throttling: cpu_limit::Throttling,
}

impl Mark {
    pub fn now() -> Self {
        Instant::now();
        let paused = Duration::from_nanos(CLOCK.paused.load(SeqCst));
        Self { paused, throttling: cpu_limit::throttling() }
    }

    /// Whether this process has stood still since, also for a CPU limit. The clock runs on under that,
    /// or a run of 10 s on a tenth of a core would take 100 s.
    pub fn has_stood_still(self) -> bool {
        let now = Self::now();
        now.paused > self.paused || now.throttling.events > self.throttling.events
    }

    /// What the clock has left out since `earlier`.
    pub fn paused_since(self, earlier: Self) -> Duration {
        self.paused - earlier.paused
    }

    /// Whether a `time` that was taken since `earlier` is of no use. A CPU limit spoils only a time of
    /// which it may be a good part, or a broker's longest stalls would all be left out.
    pub fn spoils(self, earlier: Self, time: Duration) -> bool {
        let (now, before) = (self.throttling, earlier.throttling);
        let stopped = (now.periods - before.periods).max(MIN_PAUSE);
        self.paused > earlier.paused || now.events > before.events && time < 4 * stopped
    }
}

/// A reading of this clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(std::time::Instant);

impl Instant {
    pub fn now() -> Self {
        Self(*ORIGIN + Duration::from_nanos(CLOCK.read(|| ORIGIN.elapsed().as_nanos() as u64)))
    }

    pub fn elapsed(self) -> Duration {
        Self::now() - self
    }

    /// The time from now until this moment; zero if it has passed.
    pub fn remaining(self) -> Duration {
        self - Self::now()
    }
}

/// Zero if `earlier` is later.
impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_duration_since(earlier.0)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0 + time)
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, time: Duration) {
        self.0 += time;
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    fn sub(self, time: Duration) -> Self {
        Self(self.0 - time)
    }
}

pub async fn sleep_until(at: Instant) {
    while !at.remaining().is_zero() {
        tokio::time::sleep(at.remaining()).await;
    }
}

pub async fn sleep(time: Duration) {
    sleep_until(Instant::now() + time).await;
}

/// `None` if `work` is not done by `deadline`.
pub async fn timeout_at<T>(deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    loop {
        match tokio::time::timeout(deadline.remaining(), &mut work).await {
            Err(_) if !deadline.remaining().is_zero() => {}
            done => return done.ok(),
        }
    }
}

pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    timeout_at(Instant::now() + limit, work).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cpu_limit_spoils_a_short_time_and_a_pause_any() {
        let throttling = cpu_limit::Throttling { events: 1, periods: MIN_PAUSE, cores: 0.5 };
        let before = Mark::default();
        let spoils =
            |mark: Mark| [50, 2000].map(|ms| mark.spoils(before, Duration::from_millis(ms)));
        assert_eq!(spoils(before), [false, false]);
        assert_eq!(spoils(Mark { throttling, ..before }), [true, false]);
        assert_eq!(spoils(Mark { paused: MIN_PAUSE, ..before }), [true, true]);
    }

    #[test]
    fn a_long_gap_is_left_out_once_and_short_ones_count() {
        let clock = Clock::new();
        assert_eq!(clock.read(|| 500), 500);
        clock.min_pause.store(100, SeqCst);
        let readings = [520, 619, 12_619, 12_619, 12_640].map(|time| clock.read(|| time));
        assert_eq!(readings, [520, 619, 619, 619, 640]);
        assert_eq!(clock.paused.load(SeqCst), 12_000);
    }
}
