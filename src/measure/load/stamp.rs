//! What each record of a load begins with, and the count of those that a reader missed or saw twice.

use std::ops::Range;
use std::time::Duration;

#[derive(Debug, Clone, Copy)]
pub struct Stamp {
    /// How many records we had sent to its partition before it.
    pub sequence: u64,
    /// Since the trial's start.
    pub due: Duration,
}

impl Stamp {
    pub const BYTES: usize = 16;

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        (u128::from(self.sequence) << 64 | self.due.as_micros()).to_be_bytes()
    }

    pub fn of(value: &[u8]) -> Option<Self> {
        let both = u128::from_be_bytes(*value.first_chunk()?);
        Some(Self { sequence: (both >> 64) as u64, due: Duration::from_micros(both as u64) })
    }
}

/// The sequence numbers that one reader has seen.
#[derive(Default)]
pub struct Tally {
    first: u64,
    next: u64,
    gaps: Vec<Range<u64>>,
    pub repeated: u64,
}

impl Tally {
    pub fn starting_at(first: u64) -> Self {
        Self { first, next: first, ..Self::default() }
    }

    pub fn note(&mut self, sequence: u64) {
        if sequence >= self.next {
            self.gaps.extend((sequence > self.next).then_some(self.next..sequence));
            self.next = sequence.saturating_add(1);
        } else if let Some(place) = self.gaps.iter().position(|gap| gap.contains(&sequence)) {
            let gap = self.gaps.swap_remove(place);
            let rest = [gap.start..sequence, sequence + 1..gap.end];
            self.gaps.extend(rest.into_iter().filter(|gap| !gap.is_empty()));
        } else {
            self.repeated += 1;
        }
    }

    /// How many of the first so many it has not seen.
    pub fn missing(&self, acknowledged: u64) -> u64 {
        let end = self.first + acknowledged;
        let within = |gap: &Range<u64>| gap.end.min(end).saturating_sub(gap.start);
        self.gaps.iter().map(within).sum::<u64>() + end.saturating_sub(self.next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_acknowledged_records_can_be_lost_and_a_late_one_is_not() {
        let mut tally = Tally::starting_at(100);
        [0, 1, 1, 5, 3, 3, 9].into_iter().for_each(|place| tally.note(100 + place));
        assert_eq!(tally.repeated, 2);
        assert_eq!([2, 6, 7, 12].map(|acknowledged| tally.missing(acknowledged)), [0, 2, 3, 7]);
    }
}
