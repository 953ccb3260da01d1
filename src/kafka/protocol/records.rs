//! Counts the records that a consumer would get from one partition of a Fetch response.

use std::collections::HashSet;

use crate::kafka::protocol::batch::{Aborted, Batch, BatchError, Batches};
use crate::kafka::protocol::codec::Decompressor;
use crate::kafka::reader::{Malformed, Reader};

/// The records to count: from `from` up to but without `end`, and no more than `max_records`.
#[derive(Debug, Clone, Copy)]
pub struct CountRange {
    pub from: i64,
    pub end: i64,
    pub max_records: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Counted {
    pub records: u64,
    /// Key plus value after decompression; known only when decoding.
    pub payload_bytes: Option<u64>,
    /// Where the next fetch starts.
    pub next_offset: i64,
}

/// What a short read found at the start of a range.
#[derive(Debug, Clone, Copy)]
pub struct FirstRecord {
    pub records: u64,
    pub next_offset: i64,
    /// Of the first record, if there was one.
    pub timestamp_ms: Option<i64>,
    /// Whether some offsets hold neither a record nor a marker, as after compaction.
    pub has_gaps: bool,
    pub bytes_per_offset: Option<f64>,
}

pub struct RecordCounter {
    decode: bool,
    decompressor: Decompressor,
}

impl RecordCounter {
    /// Without `decode`, batch headers do the counting, and a batch is only opened when the
    /// range cuts through it and compaction has left gaps in it.
    pub fn new(decode: bool) -> Self {
        Self { decode, decompressor: Decompressor::default() }
    }

    pub fn count(
        &mut self,
        data: &[u8],
        aborted: &[Aborted],
        wanted: CountRange,
    ) -> Result<Counted, BatchError> {
        let mut transactions = Transactions::new(aborted);
        let mut records = 0;
        let mut payload = 0;
        let mut next = wanted.from;
        for batch in Batches(data) {
            if records == wanted.max_records || next >= wanted.end {
                break;
            }
            let batch = batch?;
            if self.decode {
                batch.verify()?;
            }
            let end = batch.next_offset.min(wanted.end);
            let rest = CountRange {
                from: next.max(batch.base_offset),
                end,
                max_records: wanted.max_records - records,
            };
            if transactions.hides(&batch) || batch.count == 0 || rest.from >= end {
                next = next.max(end);
                continue;
            }
            let part = match self.count_by_header(&batch, rest) {
                Some(part) => part,
                None => count_decoded(
                    &batch,
                    self.decompressor.decompress(batch.codec(), batch.body)?,
                    rest,
                )?,
            };
            records += part.records;
            payload += part.payload_bytes.unwrap_or(0);
            next = part.next_offset;
        }
        Ok(Counted { records, payload_bytes: self.decode.then_some(payload), next_offset: next })
    }

    /// Counts the records of `range` that are in `data`, and reads the time of the first.
    pub fn first_record(
        &mut self,
        data: &[u8],
        aborted: &[Aborted],
        range: std::ops::Range<i64>,
    ) -> Result<FirstRecord, BatchError> {
        let all = CountRange { from: range.start, end: range.end, max_records: u64::MAX };
        let Counted { records, next_offset, .. } = self.count(data, aborted, all)?;
        let mut expected = range.start;
        let has_gaps = Batches(data).flatten().any(|batch| {
            batch.base_offset > std::mem::replace(&mut expected, batch.next_offset)
                || !batch.is_dense()
        });
        let mut first = FirstRecord {
            records,
            next_offset,
            timestamp_ms: None,
            has_gaps,
            bytes_per_offset: None,
        };
        let mut transactions = Transactions::new(aborted);
        for batch in Batches(data)
            .flatten()
            .filter(|batch| records > 0 && !transactions.hides(batch) && batch.count > 0)
        {
            let mut input = Reader(self.decompressor.decompress(batch.codec(), batch.body)?);
            for _ in 0..batch.count {
                let mut record = Reader(input.varint_bytes()?);
                let _attributes = record.u8()?;
                let timestamp_delta = record.varint()?;
                let delta = record.varint()?;
                if delta >= range.start - batch.base_offset {
                    first.timestamp_ms = Some(batch.timestamp(timestamp_delta));
                    first.bytes_per_offset = Some(
                        batch.body.len() as f64 / (batch.next_offset - batch.base_offset) as f64,
                    );
                    return Ok(first);
                }
            }
        }
        Ok(first)
    }

    /// Gives `each` the offset, the key and the value of every record in the batches from offset `from` on, after
    /// checking their CRC. Returns the offset after the last.
    pub fn visit(
        &mut self,
        data: &[u8],
        from: i64,
        mut each: impl FnMut(i64, &[u8], &[u8]),
    ) -> Result<i64, BatchError> {
        let mut next_offset = from;
        for batch in Batches(data) {
            let batch = batch?;
            batch.verify()?;
            let mut input = Reader(self.decompressor.decompress(batch.codec(), batch.body)?);
            for _ in 0..batch.count {
                let mut record = Reader(input.varint_bytes()?);
                let _attributes = record.u8()?;
                let (_timestamp_delta, offset_delta) = (record.varint()?, record.varint()?);
                if offset_delta >= from - batch.base_offset {
                    let offset = batch.base_offset.saturating_add(offset_delta);
                    each(offset, record.varint_bytes()?, record.varint_bytes()?);
                }
            }
            next_offset = next_offset.max(batch.next_offset);
        }
        Ok(next_offset)
    }

    /// `None` if the batch has to be decoded.
    fn count_by_header(&self, batch: &Batch, wanted: CountRange) -> Option<Counted> {
        let whole = wanted.from == batch.base_offset && wanted.end == batch.next_offset;
        let (records, next_offset) = if self.decode {
            return None;
        } else if batch.is_dense() {
            let records = ((wanted.end - wanted.from) as u64).min(wanted.max_records);
            (records, wanted.from + records as i64)
        } else if whole && u64::from(batch.count) < wanted.max_records {
            (batch.count.into(), batch.next_offset)
        } else {
            return None;
        };
        Some(Counted { records, payload_bytes: None, next_offset })
    }
}

/// Checks the CRC of every batch, and decompresses none.
pub fn verify(data: &[u8]) -> Result<(), BatchError> {
    Batches(data).try_for_each(|batch| Ok(batch?.verify()?))
}

/// Visits every record of one decompressed batch.
fn count_decoded(batch: &Batch, body: &[u8], wanted: CountRange) -> Result<Counted, Malformed> {
    let deltas = wanted.from - batch.base_offset..wanted.end - batch.base_offset;
    let mut input = Reader(body);
    let mut records = 0;
    let mut payload = 0;
    let mut next_offset = wanted.end;
    for _ in 0..batch.count {
        let mut record = Reader(input.varint_bytes()?);
        let _attributes = record.u8()?;
        let _timestamp_delta = record.varint()?;
        let delta = record.varint()?;
        let size = record.varint_bytes()?.len() + record.varint_bytes()?.len();
        if deltas.contains(&delta) {
            records += 1;
            payload += size as u64;
            if records == wanted.max_records {
                next_offset = batch.base_offset + delta + 1;
                break;
            }
        }
    }
    Ok(Counted { records, payload_bytes: Some(payload), next_offset })
}

/// Tracks which producers are inside an aborted transaction, batch by batch.
struct Transactions {
    /// Those not yet reached, the earliest last.
    ahead: Vec<Aborted>,
    open: HashSet<i64>,
}

impl Transactions {
    fn new(aborted: &[Aborted]) -> Self {
        let mut ahead = aborted.to_vec();
        ahead.sort_unstable_by_key(|a| std::cmp::Reverse(a.first_offset));
        Self { ahead, open: HashSet::new() }
    }

    /// Whether a consumer sees nothing of this batch.
    fn hides(&mut self, batch: &Batch) -> bool {
        while let Some(reached) = self.ahead.pop_if(|a| a.first_offset < batch.next_offset) {
            self.open.insert(reached.producer_id);
        }
        if batch.is_control() {
            // A producer has one transaction at a time, so any marker of its own ends it.
            self.open.remove(&batch.producer_id);
            return true;
        }
        batch.is_transactional() && self.open.contains(&batch.producer_id)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::kafka::protocol::testing::TestBatch;
    use crate::model::testing::seeded;

    const ALL: CountRange = CountRange { from: 0, end: i64::MAX, max_records: u64::MAX };

    /// Counts with and without decoding, which must agree. Each record holds 10 bytes.
    fn count(data: &[u8], aborted: &[Aborted], wanted: CountRange) -> (u64, i64) {
        let headers = RecordCounter::new(false).count(data, aborted, wanted).unwrap();
        let decoded = RecordCounter::new(true).count(data, aborted, wanted).unwrap();
        assert_eq!(decoded, Counted { payload_bytes: Some(headers.records * 10), ..headers });
        assert_eq!(headers.payload_bytes, None);
        (headers.records, headers.next_offset)
    }

    #[test]
    fn every_codec_counts_from_the_middle_of_a_batch() {
        for codec in 0..=4 {
            let data = TestBatch { codec, ..TestBatch::dense(100, 10) }.encode();
            assert_eq!(count(&data, &[], CountRange { from: 103, ..ALL }), (7, 110));
            assert_eq!(
                count(&data, &[], CountRange { from: 103, end: 108, max_records: 2 }),
                (2, 105)
            );
        }
    }

    #[test]
    fn compaction_survivors_count_once_and_an_empty_batch_is_passed() {
        let first = TestBatch { kept: vec![0, 1, 2, 3], ..TestBatch::dense(0, 10) }.encode();
        let empty = TestBatch { kept: vec![], ..TestBatch::dense(10, 5) }.encode();
        let more = TestBatch::dense(20, 3).encode();
        assert_eq!(count(&first, &[], ALL), (4, 10));
        assert_eq!(count(&first, &[], CountRange { from: 4, ..ALL }), (0, 10));
        assert_eq!(count(&empty, &[], CountRange { from: 10, ..ALL }), (0, 15));
        assert_eq!(
            count(&[first, empty, more].concat(), &[], CountRange { from: 2, ..ALL }),
            (5, 23)
        );
    }

    #[test]
    fn markers_and_aborted_records_are_not_counted() {
        let records = |base| TestBatch { producer: Some(7), ..TestBatch::dense(base, 5) }.encode();
        let marker = |base| {
            TestBatch { producer: Some(7), control: true, ..TestBatch::dense(base, 1) }.encode()
        };
        let data =
            [records(0), marker(5), records(6), marker(11), records(12), marker(17)].concat();
        assert_eq!(count(&data, &[], ALL), (15, 18));
        assert_eq!(count(&data, &[Aborted { producer_id: 7, first_offset: 6 }], ALL), (10, 18));
    }

    #[test]
    fn a_batch_cut_short_is_left_for_the_next_fetch() {
        let data = [TestBatch::dense(0, 5).encode(), TestBatch::dense(5, 5).encode()].concat();
        assert_eq!(count(&data[..data.len() - 1], &[], ALL), (5, 5));
    }

    #[test]
    fn decoding_finds_a_flipped_bit() {
        let mut data = TestBatch::dense(0, 5).encode();
        *data.last_mut().unwrap() ^= 1;
        assert!(
            RecordCounter::new(true)
                .count(&data, &[], ALL)
                .unwrap_err()
                .to_string()
                .contains("CRC")
        );
    }

    fn logs() -> impl Strategy<Value = Vec<TestBatch>> {
        let batch = (0i64..4, prop::collection::vec(prop::bool::weighted(0.8), 1..8), 0u8..=4);
        prop::collection::vec(batch, 1..6).prop_map(|batches| {
            let mut next = 0;
            let batch = |(gap, keep, codec): (i64, Vec<bool>, u8)| {
                let base = next + gap;
                let span = keep.len() as i64;
                next = base + span;
                let kept = (0..span).filter(|&delta| keep[delta as usize]).collect();
                TestBatch { kept, codec, ..TestBatch::dense(base, span) }
            };
            batches.into_iter().map(batch).collect()
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_range_counts_the_offsets_that_it_holds(
            log in logs(), from in 0i64..30, length in 1i64..30, max_records in 1u64..30,
        ) {
            let data: Vec<u8> = log.iter().flat_map(TestBatch::encode).collect();
            let held = |range: std::ops::Range<i64>| {
                let offsets = log.iter().flat_map(|b| b.kept.iter().map(|delta| b.base + delta));
                offsets.filter(|offset| range.contains(offset)).count() as u64
            };
            let (records, next) = count(&data, &[], CountRange { from, end: from + length, max_records });
            prop_assert_eq!(records, held(from..from + length).min(max_records));
            prop_assert_eq!(records, held(from..next));
        }

        #[test]
        fn damaged_batches_never_move_backwards_or_overrun(
            log in logs(),
            damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
        ) {
            let mut data: Vec<u8> = log.iter().flat_map(TestBatch::encode).collect();
            for (at, byte) in damage {
                *at.get_mut(&mut data) = byte;
            }
            for decode in [false, true] {
                let wanted = CountRange { from: 1, end: 40, max_records: 20 };
                if let Ok(counted) = RecordCounter::new(decode).count(&data, &[], wanted) {
                    prop_assert!((1..=40).contains(&counted.next_offset) && counted.records <= 20);
                }
            }
        }
    }
}
