//! The values of one series over time, in bounded memory.

use crate::model::quantile;

const MAX_KEPT: usize = 32;
/// How often a client pushes unless a subscription asks for more. Kafka allows no longer interval.
pub const DEFAULT_INTERVAL_S: f64 = 300.0;
/// So many intervals without a sample are no chance.
const OVERDUE: f64 = 2.5;
/// An average of a few whole milliseconds can come out the same for a while.
const MIN_FROZEN_S: f64 = 90.0;
/// Scrapes of the default five minutes span a little less than that.
const MAX_FROZEN_S: f64 = 0.9 * DEFAULT_INTERVAL_S;

/// Times are seconds of Unix time. Of many samples it keeps every second, fourth and so on.
#[derive(Debug, Default)]
pub struct Samples {
    kept: Vec<(f64, f64)>,
    /// How often `kept` was halved.
    halvings: u32,
    count: u64,
    last_at: f64,
    last_value: Option<f64>,
    /// The samples that differ from the one before. A collector serves a push again at each scrape.
    changes: u64,
    changed_at: f64,
}

impl Samples {
    pub fn add(&mut self, at: f64, value: f64) {
        if self.last_value.replace(value) != Some(value) {
            self.changes += 1;
            self.changed_at = self.changed_at.max(at);
        }
        if self.count.is_multiple_of(1 << self.halvings) {
            if self.kept.len() == MAX_KEPT {
                self.kept = self.kept.iter().copied().step_by(2).collect();
                self.halvings += 1;
            }
            // In Prometheus, a client has a series for each broker that has forwarded its pushes.
            self.kept.insert(self.kept.partition_point(|&(known, _)| known <= at), (at, value));
        }
        self.count += 1;
        self.last_at = self.last_at.max(at);
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn quantile(&self, q: f64) -> Option<f64> {
        quantile(self.kept.iter().map(|&(_, value)| value), q)
    }

    /// The median of the last quarter.
    pub fn recent(&self) -> Option<f64> {
        let last = self.kept.iter().rev().take(self.kept.len().div_ceil(4));
        quantile(last.map(|&(_, value)| value), 0.5)
    }

    pub fn last_at(&self) -> f64 {
        self.last_at
    }

    /// Whether several samples in a row are overdue at `end`, as when the client has stopped.
    pub fn has_ended(&self, end: f64) -> bool {
        let Some((first_at, _)) = self.kept.first() else { return false };
        let interval = match self.count {
            1 => DEFAULT_INTERVAL_S,
            count => (self.last_at - first_at) / (count - 1) as f64,
        };
        // A collector delivers many samples in the same moment.
        end - self.last_at > OVERDUE * interval.clamp(1.0, DEFAULT_INTERVAL_S)
    }

    /// Whether the last value was repeated for longer than its client takes to push a new one.
    pub fn is_frozen(&self) -> bool {
        let Some((first_at, _)) = self.kept.first() else { return false };
        let limit = match self.changes {
            1 if self.count > 1 => {
                MAX_FROZEN_S - (self.last_at - first_at) / (self.count - 1) as f64
            }
            1 => MAX_FROZEN_S,
            changes => OVERDUE * (self.changed_at - first_at) / (changes - 1) as f64,
        };
        // Scrapes may begin just before a push, so two values tell no interval.
        let least = if self.changes == 2 { DEFAULT_INTERVAL_S } else { MIN_FROZEN_S };
        self.last_at - self.changed_at > limit.clamp(least, 1.5 * DEFAULT_INTERVAL_S)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_samples_keep_their_quantiles_and_their_end() {
        let mut samples = Samples::default();
        (0..10_000).for_each(|i| samples.add(f64::from(i), f64::from(i)));
        assert!(samples.kept.len() <= MAX_KEPT);
        assert!((4400.0..5600.0).contains(&samples.quantile(0.5).unwrap()));
        assert!((8100.0..9400.0).contains(&samples.recent().unwrap()));
        assert!(!samples.has_ended(10_001.0) && samples.has_ended(10_003.0));
    }

    #[test]
    fn scrapes_between_two_pushes_are_no_frozen_value() {
        // Scrapes every 15 s, of a client that pushes at an interval until some time.
        let is_frozen = |scraped_s: u32, interval_s: u32, until_s: u32| {
            let mut samples = Samples::default();
            for at in (0..scraped_s).step_by(15) {
                samples.add(at.into(), ((at.min(until_s) + 280) / interval_s).into());
            }
            samples.is_frozen()
        };
        assert!(!is_frozen(3600, 300, 3600) && !is_frozen(300, 300, 300) && !is_frozen(60, 300, 0));
        assert!(is_frozen(3600, 300, 2400) && is_frozen(300, 30, 100) && is_frozen(300, 30, 0));
        let mut by_the_minute = Samples::default();
        (0..5).for_each(|minute| by_the_minute.add(f64::from(minute * 60), 4.0));
        assert!(by_the_minute.is_frozen());
    }
}
