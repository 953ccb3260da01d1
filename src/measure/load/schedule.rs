//! When each record of a trial is due, and when the records arrived.

use std::sync::OnceLock;
use std::time::Duration;

use crate::model::{Latency, LoadWindow, MibPerSec, Precision};
use crate::system::clock::Instant;

/// However long a trial is.
const MAX_WINDOWS: u32 = 240;

/// All lanes of a trial share it, and its clock.
pub struct Schedule {
    pub start: Instant,
    duration: Duration,
    /// Between two records of one producer.
    interval_s: f64,
    /// How long after the end a record may still be sent.
    grace: Duration,
    cut_at: OnceLock<Instant>,
}

impl Schedule {
    pub fn new(duration: Duration, records_per_s: f64, budget: Duration) -> Self {
        /// In which the threads start.
        const LEAD: Duration = Duration::from_millis(20);
        let grace = budget.max(Duration::from_secs(1));
        let start = Instant::now() + LEAD;
        Self { start, duration, interval_s: 1.0 / records_per_s, grace, cut_at: OnceLock::new() }
    }

    /// Ends the trial now.
    pub fn cut(&self) {
        let _ = self.cut_at.set(Instant::now());
    }

    /// A backlog that is this late proves enough, and would only burden the broker.
    pub fn cut_if_hopeless(&self, lateness: Duration) {
        if lateness > 10 * self.grace {
            self.cut();
        }
    }

    pub fn end(&self) -> Instant {
        let planned = self.start + self.duration;
        self.cut_at.get().map_or(planned, |&at| at.min(planned))
    }

    pub fn is_over(&self) -> bool {
        self.end().remaining().is_zero()
    }

    pub fn may_send(&self, now: Instant) -> bool {
        self.cut_at.get().is_none() && now < self.end() + self.grace
    }

    /// `phase`, from 0 to 1, keeps the producers out of step.
    pub fn due(&self, record: u64, phase: f64) -> Instant {
        let after = Duration::try_from_secs_f64((record as f64 + phase) * self.interval_s);
        self.start + after.unwrap_or(self.duration).min(self.duration)
    }

    /// How many of one producer's records are due by then.
    pub fn count(&self, by: Instant, phase: f64) -> u64 {
        ((by.min(self.end()) - self.start).as_secs_f64() / self.interval_s - phase).ceil() as u64
    }

    pub fn window(&self) -> Duration {
        (self.duration / MAX_WINDOWS).max(Duration::from_secs(1))
    }
}

/// Records that were acknowledged, or read.
#[derive(Clone)]
pub struct Arrivals {
    pub times: Latency,
    pub records: u64,
    /// The shortest of the times.
    least: Duration,
    /// Since the start.
    last: Duration,
    /// The records of each, and their longest time.
    windows: Vec<(u64, Duration)>,
}

impl Default for Arrivals {
    fn default() -> Self {
        Self {
            times: Latency::new(Precision::Fine),
            records: 0,
            least: Duration::MAX,
            last: Duration::ZERO,
            windows: Vec::new(),
        }
    }
}

impl Arrivals {
    /// Notes records that arrived together, by when they were due.
    pub fn note(&mut self, schedule: &Schedule, now: Instant, due: impl Iterator<Item = Instant>) {
        let (mut records, mut longest) = (0, Duration::ZERO);
        for time in due.map(|due| now - due) {
            self.times.record(time);
            self.least = self.least.min(time);
            longest = longest.max(time);
            records += 1;
        }
        if records > 0 {
            self.records += records;
            self.last = now - schedule.start;
            self.add_to_window(
                self.last.div_duration_f64(schedule.window()) as usize,
                records,
                longest,
            );
            schedule.cut_if_hopeless(longest);
        }
    }

    fn add_to_window(&mut self, index: usize, records: u64, longest: Duration) {
        self.windows.resize(self.windows.len().max(index + 1), Default::default());
        let window = &mut self.windows[index];
        *window = (window.0 + records, window.1.max(longest));
    }

    pub fn add(&mut self, other: &Self) {
        self.times.add(&other.times);
        self.records += other.records;
        self.least = self.least.min(other.least);
        self.last = self.last.max(other.last);
        for (index, &(records, longest)) in other.windows.iter().enumerate() {
            self.add_to_window(index, records, longest);
        }
    }

    /// Time that every record takes is no loss of rate.
    pub fn rate(&self, schedule: &Schedule, record_bytes: u32) -> MibPerSec {
        let time = (schedule.end() - schedule.start).max(self.last.saturating_sub(self.least));
        MibPerSec::of(
            self.records * u64::from(record_bytes),
            time.max(Duration::from_millis(1)).into(),
        )
    }

    /// Those that lie wholly before the end.
    pub fn windows(&self, schedule: &Schedule, record_bytes: u32) -> Vec<LoadWindow> {
        let whole = (schedule.end() - schedule.start).div_duration_f64(schedule.window()) as usize;
        let window = |index: usize| {
            let (records, longest) = self.windows.get(index).copied().unwrap_or_default();
            LoadWindow {
                mib_per_s: MibPerSec::of(
                    records * u64::from(record_bytes),
                    schedule.window().into(),
                ),
                max_ms: (records > 0).then(|| longest.into()),
            }
        };
        (0..whole).map(window).collect()
    }
}
