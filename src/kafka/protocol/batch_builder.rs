//! Builds record batches (message format 2), with one copy of each record.

use std::io::Write;

use bytes::{BufMut, Bytes};

use super::batch::HEADER_BYTES;
use crate::model::Codec;

/// Its batches have no producer id, so that the broker keeps no state for them and the right to Write
/// is enough.
pub struct BatchBuilder {
    codec: Codec,
    /// Room for the header, and then the records.
    buffer: Vec<u8>,
    count: i32,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

fn zigzag(value: usize) -> usize {
    value << 1
}

fn varint_bytes(value: usize) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

fn put_varint(buffer: &mut Vec<u8>, value: usize) {
    prost::encoding::encode_varint(zigzag(value) as u64, buffer);
}

impl BatchBuilder {
    pub fn new(codec: Codec) -> Self {
        Self { codec, buffer: vec![0; HEADER_BYTES], count: 0, zstd: None }
    }

    /// The value comes in two parts.
    pub fn push(&mut self, key: &[u8], value: [&[u8]; 2]) {
        let delta = self.count as usize;
        let value_bytes = value[0].len() + value[1].len();
        let lengths = varint_bytes(delta) + varint_bytes(key.len()) + varint_bytes(value_bytes);
        let (no_attributes_or_time_delta, no_headers) = ([0, 0], 0);
        let buffer = &mut self.buffer;
        put_varint(buffer, 3 + lengths + key.len() + value_bytes);
        buffer.extend(no_attributes_or_time_delta);
        put_varint(buffer, delta);
        put_varint(buffer, key.len());
        buffer.extend_from_slice(key);
        put_varint(buffer, value_bytes);
        buffer.extend_from_slice(value[0]);
        buffer.extend_from_slice(value[1]);
        buffer.push(no_headers);
        self.count += 1;
    }

    /// The records since the last call, stamped with the present time.
    pub fn finish(&mut self) -> Bytes {
        const CRC: std::ops::Range<usize> = 17..21;
        const NONE: i64 = -1;
        let mut batch = self.compressed().expect("writing to memory cannot fail");
        self.buffer.clear();
        self.buffer.resize(HEADER_BYTES, 0);
        let count = std::mem::take(&mut self.count);
        let now = jiff::Timestamp::now().as_millisecond();
        let length = batch.len() - 12;
        let mut header = &mut batch[..HEADER_BYTES];
        let (base_offset, magic, crc) = (0, 2, 0);
        header.put_i64(base_offset);
        header.put_i32(length as i32);
        header.put_i32(NONE as i32); // The leader's epoch.
        header.put_u8(magic);
        header.put_u32(crc);
        header.put_i16(self.codec as i16);
        header.put_i32(count - 1);
        header.put_i64(now);
        header.put_i64(now);
        header.put_i64(NONE); // The producer's id, its epoch and its sequence.
        header.put_i16(NONE as i16);
        header.put_i32(NONE as i32);
        header.put_i32(count);
        let crc = crc_fast::crc32_iscsi(&batch[CRC.end..]);
        batch[CRC].copy_from_slice(&crc.to_be_bytes());
        batch.into()
    }

    /// With room for the header, and at the levels that Java's producer has by default.
    fn compressed(&mut self) -> std::io::Result<Vec<u8>> {
        let records = &self.buffer[HEADER_BYTES..];
        let mut batch = Vec::with_capacity(self.buffer.len());
        batch.resize(HEADER_BYTES, 0);
        match self.codec {
            Codec::None => std::mem::swap(&mut batch, &mut self.buffer),
            Codec::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(&mut batch, Default::default());
                encoder.write_all(records)?;
                encoder.finish()?;
            }
            Codec::Snappy => batch.extend(snap::raw::Encoder::new().compress_vec(records)?),
            Codec::Lz4 => {
                use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
                let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
                let mut encoder = FrameEncoder::with_frame_info(frame, &mut batch);
                encoder.write_all(records)?;
                encoder.finish()?;
            }
            Codec::Zstd => batch.extend(self.zstd.get_or_insert_default().compress(records)?),
        }
        Ok(batch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::protocol::records::RecordCounter;

    #[test]
    fn every_codec_gives_back_the_records_of_each_batch() {
        for codec in [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
            let mut builder = BatchBuilder::new(codec);
            for sizes in [0..200, 8190..8195] {
                let values = Vec::from_iter(sizes.map(|size| vec![7; size]));
                for value in &values {
                    let (first, second) = value.split_at(value.len() / 3);
                    builder.push(b"key", [first, second]);
                }
                let mut read = Vec::new();
                let next =
                    RecordCounter::new(true).visit(&builder.finish(), 0, |offset, key, value| {
                        assert_eq!((offset, key), (read.len() as i64, &b"key"[..]));
                        read.push(value.to_vec());
                    });
                assert_eq!((next.unwrap(), &read), (values.len() as i64, &values), "{codec:?}");
            }
        }
    }
}
