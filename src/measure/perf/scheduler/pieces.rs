//! Splits the ranges of a broker that has fewer partitions than lanes, and joins their endings.
//!
//! Under a limit on records, the pieces before the last cover only the offsets that the limit
//! reaches. So what is read is one unbroken range, as it is without splitting.

use std::collections::BTreeMap;

use super::{PartitionState, Scheduler, Status};
use crate::measure::PartitionEnd;
use crate::measure::perf::plan::AtEnd;
use crate::model::PartitionOutcome;

impl PartitionState {
    fn has_records_to_read(&self) -> bool {
        self.status == Status::Idle && self.position < self.end && self.granted > 0
    }

    fn into_pieces(self, wanted: u64, at_end: AtEnd) -> Vec<Self> {
        let offsets = (self.end - self.position).max(0) as u64;
        let count = wanted.min(offsets).min(self.granted);
        if count < 2 || !self.has_records_to_read() {
            return vec![self];
        }
        let loops = at_end == AtEnd::StartOver && self.granted > offsets;
        let reach = if loops { offsets } else { offsets.min(self.granted) };
        let piece = |number: u64| {
            // The part of `all` that lies before the piece of this number.
            let before = |number: u64, all: u64| {
                (u128::from(all) * u128::from(number) / u128::from(count)) as u64
            };
            let is_last = number + 1 == count;
            let shared = if loops { self.granted } else { reach };
            let granted_by_end = if is_last { self.granted } else { before(number + 1, shared) };
            let start = self.position + before(number, reach) as i64;
            Self {
                start: Some(start),
                position: start,
                end: if is_last {
                    self.end
                } else {
                    self.position + before(number + 1, reach) as i64
                },
                granted: granted_by_end - before(number, shared),
                is_piece: true,
                pieces_after: (count - 1 - number) as usize,
                ..self.clone()
            }
        };
        (0..count).map(piece).collect()
    }
}

impl Scheduler {
    /// Gives the records that the piece at `slot` lacks, for its gaps, to one that has room. The last
    /// piece may get room as the log grows.
    pub(super) fn pass_on(&mut self, slot: usize, surplus: u64) {
        let last = slot + self.partitions[slot].pieces_after;
        let index = self.partitions[slot].index;
        let mut siblings = (0..=last).rev().take_while(|&at| self.partitions[at].index == index);
        let has_room = |&at: &usize| {
            self.partitions[at].capacity(self.limits.at_end) > self.partitions[at].granted
        };
        let taker = siblings.find(has_room).unwrap_or(last);
        self.partitions[slot].granted -= surplus;
        self.partitions[taker].granted += surplus;
        self.queue_if_ready(taker);
    }

    pub(super) fn split_ranges(&mut self) {
        let mut counts = BTreeMap::<_, u64>::new();
        for partition in self.partitions.iter().filter(|partition| partition.has_records_to_read())
        {
            *counts.entry(partition.broker).or_default() += 1;
        }
        let lanes = u64::from(self.limits.lanes_to_fill);
        let pieces = |partition: PartitionState| {
            let wanted = counts.get(&partition.broker).map_or(1, |&count| lanes.div_ceil(count));
            partition.into_pieces(wanted, self.limits.at_end)
        };
        self.partitions =
            std::mem::take(&mut self.partitions).into_iter().flat_map(pieces).collect();
    }
}

/// The ending of a partition from those of its pieces, of which the one at `latest` delivered last.
/// Its `next` is the first offset left unread.
pub fn join(mut pieces: Vec<PartitionEnd>, latest: usize) -> PartitionEnd {
    let last = pieces.len() - 1;
    let start = pieces[0].start;
    let end = pieces[last].end;
    let next = pieces.iter().find(|piece| piece.next < piece.end).unwrap_or(&pieces[last]).next;
    let worst = pieces.iter().position(|piece| piece.problem.is_some());
    let worst =
        worst.or(pieces.iter().position(|piece| piece.outcome != PartitionOutcome::Complete));
    PartitionEnd { start, next, end, ..pieces.swap_remove(worst.unwrap_or(latest)) }
}
