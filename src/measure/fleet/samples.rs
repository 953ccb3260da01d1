//! The values of one series over time, in bounded memory.

use crate::model::quantile;

const MAX_KEPT: usize = 32;
/// How often a client pushes unless its subscription says otherwise.
const DEFAULT_INTERVAL_S: f64 = 300.0;

/// Times are seconds of Unix time. Of many samples it keeps every second, fourth and so on.
#[derive(Debug, Default)]
pub struct Samples {
    kept: Vec<(f64, f64)>,
    /// How often `kept` was halved.
    halvings: u32,
    count: u64,
    last_at: f64,
}

impl Samples {
    pub fn add(&mut self, at: f64, value: f64) {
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
        end - self.last_at > 2.5 * interval.max(1.0)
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
}
