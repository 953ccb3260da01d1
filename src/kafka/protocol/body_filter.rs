//! Drops the bodies of a Fetch response's batches while it arrives, where their headers alone give
//! the count of records. No I/O.
//!
//! What is left is a valid response of the same batches with empty bodies. A response that is not
//! of one partition, or that is damaged, is kept as it is for the parser to judge.

use super::batch::{self, HEADER_BYTES};
use super::fetch;
use super::timed_read::PREFIX;

#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    /// The fields before the first batch.
    Start,
    /// So many bytes of a batch's header are missing.
    Header(usize),
    /// So many bytes of a body are to come.
    Keep(usize),
    Drop(usize),
}

#[derive(Debug)]
pub struct BodyFilter {
    version: i16,
    keeps_next_body: bool,
    state: State,
    /// Where the batches start, once that is known.
    records_at: Option<usize>,
    /// The bytes of the batches that have not yet been assigned to a header or a body.
    records_left: usize,
    last_body: usize,
}

impl BodyFilter {
    pub fn new(version: i16, keeps_first_body: bool) -> Self {
        Self {
            version,
            keeps_next_body: keeps_first_body,
            state: State::Start,
            records_at: None,
            records_left: 0,
            last_body: 0,
        }
    }

    /// How many of the next bytes need not be seen. [`Self::skip`] passes over them.
    pub fn skippable(&self) -> usize {
        if let State::Drop(left) = self.state { left } else { 0 }
    }

    /// The bytes up to the end of the next header, if the last body had at least `large` bytes.
    pub fn until_large_body(&self, large: usize) -> Option<usize> {
        let bytes = match self.state {
            State::Start => return None,
            State::Header(missing) => missing,
            State::Keep(left) | State::Drop(left) => left.saturating_add(HEADER_BYTES),
        };
        (self.last_body >= large).then_some(bytes)
    }

    pub fn skip(&mut self, bytes: usize) {
        self.state = match self.skippable() - bytes {
            0 => State::Header(HEADER_BYTES),
            left => State::Drop(left),
        };
    }

    /// Takes the next bytes of the response, and adds those that are kept to `kept`.
    pub fn feed(&mut self, mut bytes: &[u8], kept: &mut Vec<u8>) {
        while !bytes.is_empty() {
            let wanted = match self.state {
                State::Start => bytes.len(),
                State::Header(left) | State::Keep(left) | State::Drop(left) => left,
            };
            let (part, rest) = bytes.split_at(wanted.min(bytes.len()));
            bytes = rest;
            if let State::Drop(_) = self.state {
                self.skip(part.len());
                continue;
            }
            kept.extend_from_slice(part);
            match (self.state, wanted - part.len()) {
                (State::Start, _) => self.find_batches(kept),
                (State::Header(_), 0) => self.state = self.after_header(kept),
                (State::Header(_), missing) => self.state = State::Header(missing),
                (_, 0) => self.state = State::Header(HEADER_BYTES),
                (_, left) => self.state = State::Keep(left),
            }
        }
    }

    /// Corrects the length of the records, once the whole response has been fed.
    pub fn finish(self, kept: &mut [u8]) {
        if let Some(at) = self.records_at {
            let length = (kept.len() - at) as i32;
            kept[at - 4..at].copy_from_slice(&length.to_be_bytes());
        }
    }

    fn find_batches(&mut self, kept: &mut Vec<u8>) {
        /// Far more than any list of aborted transactions takes.
        const MAX_START_BYTES: usize = 1 << 20;
        let Some((size, _)) = kept.split_first_chunk().filter(|_| kept.len() >= PREFIX) else {
            return;
        };
        let size = u32::from_be_bytes(*size) as usize + 4;
        match fetch::records_position(&kept[PREFIX..], self.version) {
            Ok((at, length)) if PREFIX + at + length == size => {
                self.records_at = Some(PREFIX + at);
                self.records_left = length;
                self.state = State::Header(HEADER_BYTES);
                let batches = kept.split_off(PREFIX + at);
                self.feed(&batches, kept);
            }
            Err(_) if kept.len() < MAX_START_BYTES => {}
            _ => self.state = State::Keep(usize::MAX),
        }
    }

    fn after_header(&mut self, kept: &mut [u8]) -> State {
        let header = kept.last_chunk_mut().expect("a whole header was kept");
        let Some((body, is_dense)) = batch::body_after(header) else {
            return State::Keep(usize::MAX);
        };
        let left = self.records_left.checked_sub(HEADER_BYTES + body);
        self.records_left = left.unwrap_or(0);
        self.last_body = body;
        let is_needed = std::mem::take(&mut self.keeps_next_body) || !is_dense;
        match left {
            _ if body == 0 => State::Header(HEADER_BYTES),
            // The last batch is cut short, and stays so by its length.
            None => State::Drop(body),
            Some(_) if is_needed => State::Keep(body),
            Some(_) => {
                batch::declare_empty(header);
                State::Drop(body)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use bytes::BufMut;
    use proptest::prelude::*;

    use super::*;
    use crate::kafka::protocol::batch::Batches;
    use crate::kafka::protocol::records::{CountRange, RecordCounter};
    use crate::kafka::protocol::testing::TestBatch;
    use crate::model::testing::seeded;

    /// A response in version 4 with these records for each partition of one topic.
    fn response(partitions: &[&[u8]]) -> Vec<u8> {
        let mut out = vec![0; PREFIX + 4];
        out.put_i32(1);
        out.extend(b"\0\x01t");
        out.put_i32(partitions.len() as i32);
        for records in partitions {
            out.put_bytes(0, 4 + 2 + 8 + 8 + 4);
            out.put_i32(records.len() as i32);
            out.extend(*records);
        }
        let size = out.len() as u32 - 4;
        out[..4].copy_from_slice(&size.to_be_bytes());
        out
    }

    /// Passes `whole` through a filter in reads of `step` bytes, and skips in every other one.
    fn filtered(mut whole: &[u8], step: usize, keeps_first_body: bool) -> Vec<u8> {
        let mut filter = BodyFilter::new(4, keeps_first_body);
        let mut kept = Vec::new();
        while !whole.is_empty() {
            let skipped = filter.skippable().min(step).min(whole.len());
            if skipped > 0 {
                filter.skip(skipped);
            }
            let (read, rest) = whole[skipped..].split_at(step.min(whole.len() - skipped));
            filter.feed(read, &mut kept);
            whole = rest;
        }
        filter.finish(&mut kept);
        kept
    }

    fn records(response: &[u8]) -> &[u8] {
        fetch::parse(&response[PREFIX..], 4).unwrap().partitions[0].records
    }

    #[test]
    fn only_the_first_body_is_kept_and_several_partitions_are_left_alone() {
        let batches = [0, 100, 200].map(|base| TestBatch::dense(base, 100).encode());
        let kept = filtered(&response(&[&batches.concat()]), 500, true);
        assert_eq!(records(&kept).len(), batches[0].len() + 2 * HEADER_BYTES);
        assert!(Batches(records(&kept)).next().unwrap().unwrap().verify().is_ok());
        let two = response(&[&batches[0], &batches[1]]);
        assert_eq!(filtered(&two, 500, false), two);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_count_is_the_same_without_the_bodies_even_if_a_byte_is_wrong(
            shapes in prop::collection::vec((1i64..12, any::<bool>(), 0u8..5), 0..6),
            cut in 0usize..120,
            damage in prop::option::weighted(0.3, any::<(usize, u8)>()),
            step in 1usize..300,
            from in 0i64..20,
            length in 0i64..80,
            max_records in 1u64..80,
        ) {
            let mut base = 0;
            let mut log = Vec::new();
            for (span, has_gaps, codec) in shapes {
                let kept = (0..span).filter(|delta| !has_gaps || delta % 2 == 0).collect();
                log.extend(TestBatch { kept, codec, ..TestBatch::dense(base, span) }.encode());
                base += span;
            }
            log.truncate(log.len().saturating_sub(cut));
            if let Some((at, byte)) = damage.filter(|_| !log.is_empty()) {
                let at = at % log.len();
                log[at] = byte;
            }
            let count = |data: &[u8]| {
                let wanted = CountRange { from, end: from + length, max_records };
                RecordCounter::new(false).count(data, &[], wanted).map_err(|why| why.to_string())
            };
            prop_assert_eq!(count(records(&filtered(&response(&[&log]), step, false))), count(&log));
        }
    }
}
