//! The 95% interval of a ratio of two medians.
//!
//! Neighbouring fetches are alike, so their number says little about how certain a median is. The
//! run is cut into a few long sections instead, which are nearly independent, and the scatter of
//! their medians gives the error. The method is known as sectioning. It works on logarithms, and
//! assumes nothing about the tail.

use crate::model::Latency;

/// More sections would be shorter, and so more alike.
const SECTIONS: usize = 5;
const MIN_SAMPLES_PER_SECTION: u64 = 4;
/// Student's t at 97.5%, from `SECTIONS - 1` degrees of freedom to twice as many.
const T_QUANTILES: [f64; SECTIONS] = [2.776, 2.571, 2.447, 2.365, 2.306];
/// The histograms of time windows round to 1%, which their scatter does not show.
const ROUNDING_ERROR: f64 = 0.005;

/// The interval around `ratio`, from the time windows of its numerator and its denominator.
/// `None` if either run is too short to be cut into sections.
pub fn of_ratio(ratio: f64, numerator: &[&Latency], denominator: &[&Latency]) -> Option<[f64; 2]> {
    let a = variance_of_log_median(numerator)?;
    let b = variance_of_log_median(denominator)?;
    // Welch's degrees of freedom, rounded down.
    let freedom = (SECTIONS - 1) as f64 * (a + b).powi(2) / (a * a + b * b);
    let t = T_QUANTILES[(freedom as usize).saturating_sub(SECTIONS - 1).min(SECTIONS - 1)];
    let factor = (t * (a + b).sqrt()).exp();
    Some([ratio / factor, ratio * factor])
}

fn variance_of_log_median(windows: &[&Latency]) -> Option<f64> {
    let all: Latency = windows.iter().copied().sum();
    let median = all.median()?;
    let mut sections: [Latency; SECTIONS] = Default::default();
    let mut before = 0;
    for window in windows {
        let middle = (before as f64 + window.count() as f64 / 2.0) / all.count() as f64;
        sections[((middle * SECTIONS as f64) as usize).min(SECTIONS - 1)].add(window);
        before += window.count();
    }
    let mut squares = 0.0;
    for section in &sections {
        let own = section.median().filter(|_| section.count() >= MIN_SAMPLES_PER_SECTION)?;
        squares += (own / median).ln().powi(2);
    }
    Some(squares / (SECTIONS * (SECTIONS - 1)) as f64 + ROUNDING_ERROR.powi(2))
}

#[cfg(test)]
mod tests {
    use crate::analysis::estimates::Fetches;
    use crate::model::testing::{Shape, run_of_times};

    /// Fetch times whose true median is `median`. Their logarithm follows a first-order
    /// autoregressive process, divided by a random scale that gives it Student's heavy tails.
    fn times(random: &mut fastrand::Rng, median: f64, count: usize, likeness: f64) -> Vec<f64> {
        let mut normal = || {
            (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
        };
        let mut level = normal();
        let mut next = || {
            level = likeness * level + (1.0 - likeness * likeness).sqrt() * normal();
            let scale = ((0..3).map(|_| normal().powi(2)).sum::<f64>() / 3.0).sqrt();
            median * (0.3 * level / scale).clamp(-4.0, 4.0).exp()
        };
        (0..count).map(|_| next()).collect()
    }

    #[test]
    fn the_interval_covers_the_true_ratio_about_95_times_in_100() {
        const RUNS: usize = 400;
        // The fetches of each run, and the correlation between neighbours.
        for (counts, likeness) in [([300, 300], 0.0), ([600, 600], 0.9), ([150, 1200], 0.8)] {
            let mut random = fastrand::Rng::with_seed(95);
            let covers = |_: &usize| {
                let runs = [(30.0, counts[0]), (3.0, counts[1])].map(|(median, count)| {
                    run_of_times(&[(
                        Shape::steady(median),
                        times(&mut random, median, count, likeness),
                    )])
                });
                let [slow, fast] =
                    runs.each_ref().map(|run| Fetches::of_broker(run, &run.brokers[0]).unwrap());
                let [low, high] = slow.interval(&fast, slow.median / fast.median).unwrap();
                (low..=high).contains(&10.0)
            };
            let coverage = (0..RUNS).filter(covers).count() as f64 / RUNS as f64;
            assert!((0.92..=0.98).contains(&coverage), "{counts:?}, {likeness}: {coverage}");
        }
    }
}
