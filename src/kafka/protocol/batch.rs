//! Record batch headers (message format 2).

use std::ops::Range;

use crate::kafka::reader::{MAX_OFFSET, Malformed, Reader};
use crate::model::{Problem, ProblemKind};
use crate::system::limits::Exhausted;

/// The size of the base offset and length fields, which a batch's length leaves out.
const LOG_OVERHEAD: usize = 12;
const MAGIC_AT: usize = 16;
const LENGTH_AT: usize = 8;
/// All that comes before a batch's records.
pub const HEADER_BYTES: usize = 61;

/// Why a batch cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum BatchError {
    #[error("a batch is corrupt: {0}")]
    Corrupt(#[from] Malformed),
    #[error(
        "offset {offset} is in message format {magic}, from before Kafka 0.11, which only `perf --engine client` reads"
    )]
    OldFormat { offset: i64, magic: u8 },
    #[error("a batch exceeds {} MiB after decompression", .0 >> 20)]
    TooLarge(usize),
    #[error("{0}")]
    Exhausted(#[from] Exhausted),
}

impl BatchError {
    pub fn problem(&self) -> Problem {
        let kind = match self {
            Self::Corrupt(_) => ProblemKind::BadResponse,
            Self::OldFormat { .. } | Self::TooLarge(_) | Self::Exhausted(_) => ProblemKind::Other,
        };
        kind.because(self.to_string())
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Batch<'a> {
    pub base_offset: i64,
    /// The offset after this batch. Compaction may have removed the records just before it.
    pub next_offset: i64,
    pub count: u32,
    pub producer_id: i64,
    first_timestamp: i64,
    max_timestamp: i64,
    attributes: i16,
    crc: u32,
    checksummed: &'a [u8],
    /// The records, still compressed.
    pub body: &'a [u8],
}

impl Batch<'_> {
    /// With its header.
    pub fn bytes(&self) -> usize {
        HEADER_BYTES + self.body.len()
    }

    pub fn codec(&self) -> u8 {
        (self.attributes & 0x07) as u8
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & 0x10 != 0
    }

    /// A transaction marker, which takes an offset and is no record.
    pub fn is_control(&self) -> bool {
        self.attributes & 0x20 != 0
    }

    /// The time of a record with this delta. With LogAppendTime, all records have the batch's time.
    pub fn timestamp(&self, delta: i64) -> i64 {
        if self.attributes & 0x08 != 0 {
            self.max_timestamp
        } else {
            self.first_timestamp.saturating_add(delta)
        }
    }

    /// Whether every offset in the batch still holds a record.
    pub fn is_dense(&self) -> bool {
        self.next_offset - self.base_offset == i64::from(self.count)
    }

    pub fn verify(&self) -> Result<(), Malformed> {
        if crc_fast::crc32_iscsi(self.checksummed) == self.crc {
            return Ok(());
        }
        Err(Malformed(format!("the one at offset {} fails its CRC check", self.base_offset)))
    }
}

/// A transaction whose records a `read_committed` reader must drop.
#[derive(Debug, Clone, Copy)]
pub struct Aborted {
    pub producer_id: i64,
    pub first_offset: i64,
}

/// The whole batches in one partition of a Fetch response. A truncated last batch is left out.
pub struct Batches<'a>(pub &'a [u8]);

impl<'a> Iterator for Batches<'a> {
    type Item = Result<Batch<'a>, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut input = Reader(self.0);
        let base_offset = input.i64().ok()?;
        let length = input.i32().ok()?;
        let frame = input.take(usize::try_from(length).unwrap_or(0)).ok()?;
        let batch = parse(base_offset, frame);
        self.0 = if batch.is_ok() { input.0 } else { &[] };
        Some(batch)
    }
}

/// The size of the body that follows a sound header, and whether the batch [is dense](Batch::is_dense).
pub fn body_after(header: &[u8; HEADER_BYTES]) -> Option<(usize, bool)> {
    let (batch, length) = parse_header(header)?;
    Some((length.checked_sub(HEADER_BYTES - LOG_OVERHEAD)?, batch.is_dense()))
}

/// The offsets of the batch that `records` begin with, and its latest timestamp. Its header is enough.
pub fn span(records: &[u8]) -> Option<(Range<i64>, i64)> {
    let (batch, _) = parse_header(records.first_chunk()?)?;
    Some((batch.base_offset..batch.next_offset, batch.max_timestamp))
}

/// A batch without its body, and the length that it declares.
fn parse_header(header: &[u8; HEADER_BYTES]) -> Option<(Batch<'_>, usize)> {
    let mut input = Reader(header);
    let base_offset = input.i64().ok()?;
    let length = usize::try_from(input.i32().ok()?).ok()?;
    Some((parse(base_offset, input.0).ok()?, length))
}

/// Makes a header say that no body follows it.
pub fn declare_empty(header: &mut [u8; HEADER_BYTES]) {
    let length = (HEADER_BYTES - LOG_OVERHEAD) as i32;
    header[LENGTH_AT..LOG_OVERHEAD].copy_from_slice(&length.to_be_bytes());
}

fn parse(base_offset: i64, frame: &[u8]) -> Result<Batch<'_>, BatchError> {
    if let Some(&magic @ (0 | 1)) = frame.get(MAGIC_AT - LOG_OVERHEAD) {
        return Err(BatchError::OldFormat { offset: base_offset, magic });
    }
    let mut input = Reader(frame);
    let _leader_epoch = input.i32()?;
    let magic = input.u8()?;
    let crc = input.i32()? as u32;
    let checksummed = input.0;
    let attributes = input.i16()?;
    let last_offset_delta = input.i32()?;
    let first_timestamp = input.i64()?;
    let max_timestamp = input.i64()?;
    let producer_id = input.i64()?;
    let _epoch = input.i16()?;
    let _sequence = input.i32()?;
    let span = i64::from(last_offset_delta) + 1;
    match (u32::try_from(input.i32()?), base_offset.checked_add(span)) {
        (Ok(count), Some(next_offset))
            if magic == 2
                && (0..=MAX_OFFSET).contains(&base_offset)
                && span > 0
                && i64::from(count) <= span =>
        {
            let body = input.0;
            Ok(Batch {
                base_offset,
                next_offset,
                count,
                producer_id,
                first_timestamp,
                max_timestamp,
                attributes,
                crc,
                checksummed,
                body,
            })
        }
        _ => {
            Err(Malformed(format!("the one at offset {base_offset} has an impossible header"))
                .into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::protocol::testing::TestBatch;

    #[test]
    fn a_batchs_span_needs_its_header_and_no_more() {
        let batch = TestBatch::dense(40, 10).encode();
        let offsets = |bytes| span(&batch[..bytes]).map(|(offsets, _)| offsets);
        assert_eq!([HEADER_BYTES - 1, HEADER_BYTES].map(offsets), [None, Some(40..50)]);
    }
}
