//! The little statistics that verdicts need. All of it works on ranks or counts, since fetch
//! times follow no handy distribution.

use crate::model::quantile;

/// The median, or the larger of the middle two.
pub fn upper_median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(values.into_iter().map(|value| -value), 0.5).map(|value| -value)
}

/// The two quantiles between which the true median of `n` samples lies, `z` standard
/// deviations out.
pub fn median_bounds(n: u64, z: f64) -> (f64, f64) {
    let reach = (z * 0.5 / (n.max(1) as f64).sqrt()).min(0.5);
    (0.5 - reach, 0.5 + reach)
}

/// The chance that `ours` or more of `ours + theirs` events fall on us, if each does so with
/// the chance `share`.
pub fn chance_of_at_least(ours: u64, theirs: u64, share: f64) -> f64 {
    let n = ours + theirs;
    if ours == 0 || share >= 1.0 {
        return 1.0;
    }
    // The terms are summed from k = n down, in logarithms, since they underflow for large n.
    let odds = ((1.0 - share) / share.max(f64::MIN_POSITIVE)).ln();
    let mut term = n as f64 * share.max(f64::MIN_POSITIVE).ln();
    let mut sum = 0.0;
    for k in (ours..=n).rev() {
        sum += term.exp();
        term += (k as f64 / (n - k + 1) as f64).ln() + odds;
    }
    sum.min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians_lean_as_stated() {
        assert_eq!(quantile([4.0, 1.0, 3.0, 2.0], 0.5), Some(2.0));
        assert_eq!(upper_median([4.0, 1.0, 3.0, 2.0]), Some(3.0));
        assert_eq!(upper_median([1.0, 9.0, 2.0]), Some(2.0));
        assert_eq!(quantile([], 0.5), None);
    }

    #[test]
    fn binomial_tails_match_known_values() {
        assert!((chance_of_at_least(6, 0, 1.0 / 3.0) - 1.0 / 729.0).abs() < 1e-12);
        assert!((chance_of_at_least(8, 2, 0.5) - 56.0 / 1024.0).abs() < 1e-12);
        assert!((chance_of_at_least(5001, 5000, 0.5) - 0.5).abs() < 1e-6);
    }
}
