//! Which offsets of a partition have been read, and where to read next.

use std::ops::Range;

#[derive(Debug)]
pub struct Places {
    offsets: Range<i64>,
    /// Each read goes on where the last one ended. Otherwise places are random, which defeats read-ahead.
    in_order: bool,
    read: Vec<Range<i64>>,
    /// The most that a read has covered.
    offsets_per_byte: f64,
}

impl Places {
    pub fn new(offsets: Range<i64>, in_order: bool) -> Self {
        Self { offsets, in_order, read: Vec::new(), offsets_per_byte: 0.0 }
    }

    pub fn is_unread(&self) -> bool {
        self.read.is_empty()
    }

    /// For a first read, which cannot know how many offsets it will cover: a place in the first quarter, or
    /// beside a read at `planned` one in the last. The very start is often in the page cache, and the kernel
    /// reads less ahead there, so a cap on the disk would not show. Returns as [`Self::next`].
    pub fn first(&self, planned: Option<i64>, random: &mut fastrand::Rng) -> (i64, bool) {
        let Range { start, end } = self.offsets;
        let inwards = if self.in_order { 0 } else { random.i64(0..=(end - start) / 4) };
        let at = if planned.is_none() { start + inwards } else { end - 1 - inwards };
        (at, planned != Some(at))
    }

    /// An offset, and whether `bytes` there are yet unread, also by the read at `planned`.
    pub fn next(
        &self,
        bytes: u32,
        planned: Option<i64>,
        random: &mut fastrand::Rng,
    ) -> (i64, bool) {
        let Range { start, end } = self.offsets;
        let span =
            ((self.offsets_per_byte * f64::from(bytes)).round() as i64).clamp(1, end - start);
        let fresh = |at: i64| {
            self.read.iter().all(|r| r.end <= at || at + span <= r.start)
                && planned.is_none_or(|other| (at - other).abs() >= span)
        };
        if self.in_order {
            let after_last = self.read.last().map(|last| last.end);
            let at = after_last.filter(|at| at + span / 2 < end).unwrap_or(start);
            return (at, fresh(at));
        }
        let mut draw = || random.i64(start..=(end - span).clamp(start, end - 1));
        let at = (0..16).map(|_| draw()).find(|&at| fresh(at)).unwrap_or_else(draw);
        (at, fresh(at))
    }

    /// Notes that the broker has touched the batch at that `offset`.
    pub fn avoid(&mut self, offset: i64) {
        self.read.push(offset..offset + 1);
    }

    /// Notes a read of those `offsets` in so many `bytes`.
    pub fn mark_read(&mut self, offsets: Range<i64>, bytes: u64) {
        let density = (offsets.end - offsets.start) as f64 / bytes as f64;
        self.offsets_per_byte = self.offsets_per_byte.max(density);
        self.read.push(offsets);
    }
}
