//! An HDR histogram that takes memory by its values while they are few.
//!
//! A full one takes some KiB even for one value, which adds up over 100,000 partitions.

use std::borrow::Cow;

use hdrhistogram::Histogram;

const MAX_FEW: usize = 128;

#[derive(Debug, Clone)]
pub enum CompactHistogram {
    Few { digits: u8, values: Vec<u64> },
    Full(Box<Histogram<u32>>),
}

impl CompactHistogram {
    /// It tells values apart to so many decimal digits, from 1 to 5.
    pub fn new(digits: u8) -> Self {
        Self::Few { digits, values: Vec::new() }
    }

    pub fn record(&mut self, value: u64, count: u32) {
        match self {
            Self::Few { values, .. } if count == 1 && values.len() < MAX_FEW => values.push(value),
            _ => self.make_full().record_n(value, count).expect("the histogram resizes itself"),
        }
    }

    pub fn add(&mut self, other: &Self) {
        match other {
            Self::Few { digits, values } if *digits == self.digits() => {
                values.iter().for_each(|&value| self.record(value, 1));
            }
            _ => self.make_full().add(&*other.full()).expect("the histogram resizes itself"),
        }
    }

    pub fn count(&self) -> u64 {
        match self {
            Self::Few { values, .. } => values.len() as u64,
            Self::Full(histogram) => histogram.len(),
        }
    }

    pub fn full(&self) -> Cow<'_, Histogram<u32>> {
        match self {
            Self::Full(histogram) => Cow::Borrowed(histogram),
            Self::Few { digits, values } => {
                let mut histogram = Histogram::new(*digits).expect("the digits are valid");
                for &value in values {
                    histogram.record(value).expect("the histogram resizes itself");
                }
                Cow::Owned(histogram)
            }
        }
    }

    fn digits(&self) -> u8 {
        match self {
            Self::Few { digits, .. } => *digits,
            Self::Full(histogram) => histogram.sigfig(),
        }
    }

    fn make_full(&mut self) -> &mut Histogram<u32> {
        if let Self::Few { .. } = self {
            *self = Self::Full(Box::new(self.full().into_owned()));
        }
        let Self::Full(histogram) = self else { unreachable!("it was just made full") };
        histogram
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn it_holds_what_a_full_histogram_would(
            parts in prop::collection::vec((1u8..3, prop::collection::vec(1u64..5000, 0..MAX_FEW + 20)), 1..4),
        ) {
            let mut ours = CompactHistogram::new(2);
            let mut expected = Histogram::<u32>::new(2).unwrap();
            for (digits, values) in parts {
                let mut part = CompactHistogram::new(digits);
                let mut full_part = Histogram::<u32>::new(digits).unwrap();
                for value in values {
                    part.record(value, 1);
                    full_part.record(value).unwrap();
                }
                ours.add(&part);
                expected.add(&full_part).unwrap();
            }
            prop_assert_eq!(ours.count(), expected.len());
            for q in [0.0, 0.3, 0.5, 0.99, 1.0] {
                prop_assert_eq!(ours.full().value_at_quantile(q), expected.value_at_quantile(q));
            }
        }
    }
}
