//! Decompression for Kafka's four codecs, into one reused buffer.

use std::io::{self, Read};

use super::batch::BatchError;
use crate::kafka::reader::{Malformed, Reader};
use crate::system::limits;

/// The most that one batch may decompress to.
const MAX_DECOMPRESSED: usize = 256 << 20;

/// The start of Java's snappy stream. librdkafka writes one bare block instead.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER: usize = 16;
/// Three bytes of snappy give at most 64.
const MAX_SNAPPY_RATIO: usize = 22;

#[derive(Default)]
pub struct Decompressor {
    /// Only grows, so that steady reading neither allocates nor clears memory.
    buffer: Vec<u8>,
    zstd: Option<zstd::zstd_safe::DCtx<'static>>,
}

impl Decompressor {
    pub fn decompress<'a>(&'a mut self, codec: u8, body: &'a [u8]) -> Result<&'a [u8], BatchError> {
        let (name, size) = match codec {
            0 => return Ok(body),
            1 => ("gzip", drain(flate2::bufread::MultiGzDecoder::new(body), &mut self.buffer)),
            2 => ("snappy", snappy(body, &mut self.buffer)),
            3 => ("lz4", lz4(body, &mut self.buffer)),
            4 => ("zstd", self.zstd(body)),
            _ => return Err(Malformed(format!("its codec {codec} is unknown")).into()),
        };
        let size = size.map_err(|e| {
            e.downcast::<BatchError>().unwrap_or_else(|e| {
                Malformed(format!("its {name} does not decompress: {e}")).into()
            })
        })?;
        Ok(&self.buffer[..size])
    }

    fn zstd(&mut self, body: &[u8]) -> io::Result<usize> {
        let context = self.zstd.get_or_insert_with(Default::default);
        // One call skips the streaming window's copy, once the buffer has grown to fit.
        if let Ok(size) = context.decompress(&mut self.buffer[..], body) {
            return Ok(size);
        }
        drain(zstd::stream::read::Decoder::with_buffer(body)?, &mut self.buffer)
    }
}

fn grow(buffer: &mut Vec<u8>, size: usize) -> io::Result<()> {
    if size > MAX_DECOMPRESSED {
        return Err(io::Error::other(BatchError::TooLarge(MAX_DECOMPRESSED)));
    }
    limits::grow(buffer, size.next_power_of_two())
        .map_err(|e| io::Error::other(BatchError::from(e)))
}

fn drain(mut source: impl Read, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let mut filled = 0;
    loop {
        grow(buffer, (filled + 1).max(1 << 16))?;
        match source.read(&mut buffer[filled..])? {
            0 => return Ok(filled),
            read => filled += read,
        }
    }
}

fn snappy(body: &[u8], buffer: &mut Vec<u8>) -> io::Result<usize> {
    let mut block = |data: &[u8], at: usize| {
        let claimed = snap::raw::decompress_len(data)?;
        if claimed / MAX_SNAPPY_RATIO > data.len() {
            return Err(io::Error::other("it claims more bytes than it can hold"));
        }
        grow(buffer, at.saturating_add(claimed))?;
        Ok(at + snap::raw::Decoder::new().decompress(data, &mut buffer[at..])?)
    };
    if !body.starts_with(XERIAL_MAGIC) {
        return block(body, 0);
    }
    let mut blocks = Reader(body.get(XERIAL_HEADER..).unwrap_or_default());
    let mut filled = 0;
    while !blocks.0.is_empty() {
        filled = block(blocks.bytes().map_err(io::Error::other)?, filled)?;
    }
    Ok(filled)
}

/// Kafka's clients write LZ4 frames of independent blocks, which go straight into the buffer. The
/// frame's own checksums are skipped, since the batch's CRC covers the same bytes.
fn lz4(body: &[u8], buffer: &mut Vec<u8>) -> io::Result<usize> {
    const INDEPENDENT_V1: u8 = 0b0110_0000;
    const STORED: u32 = 1 << 31;
    let (flags, sizes) = match *body {
        [0x04, 0x22, 0x4d, 0x18, flags, sizes, ..] if flags & 0b1110_0001 == INDEPENDENT_V1 => {
            (flags, sizes)
        }
        _ => return drain(lz4_flex::frame::FrameDecoder::new(body), buffer),
    };
    let block_max = 1 << (8 + 2 * (sizes >> 4 & 0x07));
    let block_checksum = if flags & 0x10 != 0 { 4 } else { 0 };
    let content_size = if flags & 0x08 != 0 { 8 } else { 0 };
    let mut input = Reader(body);
    input.take(7 + content_size).map_err(io::Error::other)?;
    let mut filled = 0;
    loop {
        let word = (input.i32().map_err(io::Error::other)? as u32).swap_bytes();
        if word == 0 {
            return Ok(filled);
        }
        let data = input.take((word & !STORED) as usize).map_err(io::Error::other)?;
        input.take(block_checksum).map_err(io::Error::other)?;
        grow(buffer, filled + data.len().max(block_max))?;
        filled += if word & STORED != 0 {
            buffer[filled..][..data.len()].copy_from_slice(data);
            data.len()
        } else {
            lz4_flex::block::decompress_into(data, &mut buffer[filled..])
                .map_err(io::Error::other)?
        };
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use lz4_flex::frame::{BlockMode, FrameEncoder, FrameInfo};

    use super::*;

    fn sample() -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(1);
        let noise = std::iter::repeat_with(|| random.u8(..)).take(100_000);
        (0..200_000u32).map(|i| (i / 7) as u8).chain(noise).collect()
    }

    #[test]
    fn reads_javas_snappy_stream() {
        let data = sample();
        let mut stream = [XERIAL_MAGIC, &[0, 0, 0, 1, 0, 0, 0, 1]].concat();
        for chunk in data.chunks(32 << 10) {
            let block = snap::raw::Encoder::new().compress_vec(chunk).unwrap();
            stream.extend((block.len() as u32).to_be_bytes());
            stream.extend(block);
        }
        assert_eq!(Decompressor::default().decompress(2, &stream).unwrap(), data);
    }

    #[test]
    fn reads_every_kind_of_lz4_frame() {
        let data = sample();
        for info in [
            FrameInfo::new(),
            FrameInfo::new().block_mode(BlockMode::Linked),
            FrameInfo::new().block_checksums(true).content_checksum(true),
            FrameInfo::new().content_size(Some(data.len() as u64)),
        ] {
            let info = info.block_size(lz4_flex::frame::BlockSize::Max64KB);
            let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
            encoder.write_all(&data).unwrap();
            assert_eq!(
                Decompressor::default().decompress(3, &encoder.finish().unwrap()).unwrap(),
                data
            );
        }
    }

    #[test]
    fn a_claimed_size_that_cannot_be_true_is_refused() {
        let claims_a_gibibyte = [0x80, 0x80, 0x80, 0x80, 0x04, 0];
        let error = Decompressor::default().decompress(2, &claims_a_gibibyte).unwrap_err();
        assert!(error.to_string().contains("more bytes than it can hold"), "{error}");
    }
}
