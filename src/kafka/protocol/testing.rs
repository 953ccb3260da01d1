//! Builds the record batches that only a broker's cleaner or coordinator would write.

use std::io::Write;

use bytes::BufMut;

/// Each record has a key of 3 bytes and a value of 7.
#[derive(Debug, Clone)]
pub struct TestBatch {
    pub base: i64,
    pub span: i64,
    /// The offset deltas that still hold a record.
    pub kept: Vec<i64>,
    pub codec: u8,
    pub producer: Option<i64>,
    pub control: bool,
}

fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut raw = (value << 1 ^ value >> 63) as u64;
    while raw >= 0x80 {
        out.push(raw as u8 | 0x80);
        raw >>= 7;
    }
    out.push(raw as u8);
}

impl TestBatch {
    pub fn dense(base: i64, span: i64) -> Self {
        Self { base, span, kept: (0..span).collect(), codec: 0, producer: None, control: false }
    }

    pub fn encode(&self) -> Vec<u8> {
        let flags = u8::from(self.producer.is_some()) << 4 | u8::from(self.control) << 5;
        let mut checksummed = vec![0, self.codec | flags];
        checksummed.put_i32(self.span as i32 - 1);
        checksummed.put_bytes(0, 16);
        checksummed.put_i64(self.producer.unwrap_or(-1));
        checksummed.put_bytes(0, 6);
        checksummed.put_i32(self.kept.len() as i32);
        checksummed.extend(self.body());

        let mut out = Vec::new();
        out.put_i64(self.base);
        out.put_i32(checksummed.len() as i32 + 9);
        out.extend([0, 0, 0, 0, 2]);
        out.put_u32(crc_fast::crc32_iscsi(&checksummed));
        out.extend(checksummed);
        out
    }

    fn body(&self) -> Vec<u8> {
        let mut body = Vec::new();
        for &delta in &self.kept {
            let mut record = vec![0];
            put_varint(&mut record, delta * 100_000);
            put_varint(&mut record, delta);
            record.extend(b"\x06key\x0epayload\x00");
            put_varint(&mut body, record.len() as i64);
            body.extend(record);
        }
        match self.codec {
            0 => body,
            1 => {
                let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                gzip.write_all(&body).unwrap();
                gzip.finish().unwrap()
            }
            2 => snap::raw::Encoder::new().compress_vec(&body).unwrap(),
            3 => {
                let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
                lz4.write_all(&body).unwrap();
                lz4.finish().unwrap()
            }
            _ => zstd::encode_all(&body[..], 1).unwrap(),
        }
    }
}
