//! Which offsets of a partition have been read, and where to read next.

use std::ops::Range;

#[derive(Debug)]
pub struct Places {
    offsets: Range<i64>,
    /// Where the last read ended, if each goes on from there. Otherwise places are random, which defeats read-ahead.
    in_order_at: Option<i64>,
    read: Vec<Range<i64>>,
    /// The most that a read has covered.
    offsets_per_byte: f64,
}

impl Places {
    pub fn new(offsets: Range<i64>, in_order: bool) -> Self {
        Self {
            in_order_at: in_order.then_some(offsets.start),
            offsets,
            read: Vec::new(),
            offsets_per_byte: 0.0,
        }
    }

    pub fn is_unread(&self) -> bool {
        self.read.is_empty()
    }

    pub fn was_read(&self, offset: i64) -> bool {
        self.read.iter().any(|read| read.contains(&offset))
    }

    /// For a first read, which cannot know how many offsets it will cover: a place in the first quarter, or
    /// beside a read at `planned` one in the last. The very start is often in the page cache, and the kernel
    /// reads less ahead there, so a cap on the disk would not show. Returns as [`Self::next`].
    pub fn first(&self, planned: Option<i64>, random: &mut fastrand::Rng) -> (i64, bool) {
        let Range { start, end } = self.offsets;
        let inwards =
            if self.in_order_at.is_some() { 0 } else { random.i64(0..=(end - start) / 4) };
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
        if let Some(after_last) = self.in_order_at {
            let at = if after_last + span / 2 < end { after_last } else { start };
            return (at, fresh(at));
        }
        let mut draw = || random.i64(start..=(end - span).clamp(start, end - 1));
        let at = (0..16).map(|_| draw()).find(|&at| fresh(at)).unwrap_or_else(draw);
        (at, fresh(at))
    }

    /// Notes that the broker has touched those `offsets`, apart from the reads in order.
    pub fn avoid(&mut self, offsets: Range<i64>) {
        self.read.push(offsets);
    }

    /// Notes a read of those `offsets` in so many `bytes`.
    pub fn mark_read(&mut self, offsets: Range<i64>, bytes: u64) {
        let density = (offsets.end - offsets.start) as f64 / bytes as f64;
        self.offsets_per_byte = self.offsets_per_byte.max(density);
        self.in_order_at = self.in_order_at.and(Some(offsets.end));
        self.read.push(offsets);
    }
}
