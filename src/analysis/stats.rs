//! The little statistics that verdicts need. All of it works on ranks or counts, since fetch
//! times follow no handy distribution.

/// The median, or the larger of the middle two.
pub fn upper_median<T: Copy + Into<f64>>(values: impl IntoIterator<Item = T>) -> Option<T> {
    upper_median_by(values.into_iter().collect(), |&value| value.into())
}

pub fn upper_median_by<T>(mut items: Vec<T>, key: impl Fn(&T) -> f64) -> Option<T> {
    let middle = items.len() / 2;
    items.get(middle)?;
    items.select_nth_unstable_by(middle, |a, b| key(a).total_cmp(&key(b)));
    Some(items.swap_remove(middle))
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

/// Where the mean of a rare event's count lies with 95% confidence, to within a few percent.
pub fn poisson_interval(count: u64) -> [f64; 2] {
    // The square root of such a count is about normal, with a deviation of one half.
    const REACH: f64 = 1.96 / 2.0;
    [
        ((count as f64).sqrt() - REACH).max(0.0).powi(2),
        ((count as f64 + 1.0).sqrt() + REACH).powi(2),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::quantile;

    #[test]
    fn medians_lean_as_stated() {
        assert_eq!(quantile([4.0, 1.0, 3.0, 2.0], 0.5), Some(2.0));
        assert_eq!(upper_median([4.0, 1.0, 3.0, 2.0]), Some(3.0));
        assert_eq!(upper_median([1.0, 9.0, 2.0]), Some(2.0));
        assert_eq!(quantile([0.0; 0], 0.5), None);
    }

    #[test]
    fn poisson_intervals_are_near_the_exact_ones() {
        for (count, exact) in [(0, [0.0, 3.69]), (10, [4.80, 18.39]), (100, [81.36, 121.63])] {
            for (ours, exact) in poisson_interval(count).into_iter().zip(exact) {
                assert!((ours - exact).abs() < 0.25, "{count}: {ours}");
            }
        }
    }

    #[test]
    fn binomial_tails_match_known_values() {
        assert!((chance_of_at_least(6, 0, 1.0 / 3.0) - 1.0 / 729.0).abs() < 1e-12);
        assert!((chance_of_at_least(8, 2, 0.5) - 56.0 / 1024.0).abs() < 1e-12);
        assert!((chance_of_at_least(5001, 5000, 0.5) - 0.5).abs() < 1e-6);
    }
}
