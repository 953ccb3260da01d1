//! Reads Kafka's primitive types from a slice, trusting no length.

/// No log comes near it, and below it sums of offsets cannot overflow.
pub const MAX_OFFSET: i64 = i64::MAX / 4;

/// Bytes that do not follow the Kafka protocol.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

impl From<&str> for Malformed {
    fn from(why: &str) -> Self {
        Self(why.to_owned())
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

#[cold]
fn truncated() -> Malformed {
    "it ends too early".into()
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn take(&mut self, n: usize) -> Result<&'a [u8], Malformed> {
        let (head, rest) = self.0.split_at_checked(n).ok_or_else(truncated)?;
        self.0 = rest;
        Ok(head)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (head, rest) = self.0.split_first_chunk().ok_or_else(truncated)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn i16(&mut self) -> Result<i16, Malformed> {
        self.array().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, Malformed> {
        self.array().map(i64::from_be_bytes)
    }

    pub fn uuid(&mut self) -> Result<u128, Malformed> {
        self.array().map(u128::from_be_bytes)
    }

    /// The number of elements in an array; a null array has none.
    pub fn count(&mut self) -> Result<usize, Malformed> {
        let count = usize::try_from(self.i32()?).unwrap_or(0);
        self.fitting(count)
    }

    /// Every element takes at least a byte.
    fn fitting(&self, count: usize) -> Result<usize, Malformed> {
        match self.0.len() {
            left if count <= left => Ok(count),
            left => Err(Malformed(format!("it claims a length of {count} with {left} bytes left"))),
        }
    }

    /// Bytes behind a 32-bit length; null is empty.
    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.count()?;
        self.take(length)
    }

    /// Text behind a 16-bit length; null is empty.
    pub fn string(&mut self) -> Result<&'a str, Malformed> {
        let length = usize::try_from(self.i16()?).unwrap_or(0);
        str::from_utf8(self.take(length)?).map_err(|_| "a name is not UTF-8".into())
    }

    /// The length of an array or a string in the flexible versions; null is empty.
    pub fn compact_count(&mut self) -> Result<usize, Malformed> {
        let count = self.unsigned_varint()?.saturating_sub(1);
        self.fitting(count)
    }

    pub fn compact_string(&mut self) -> Result<&'a str, Malformed> {
        let length = self.compact_count()?;
        str::from_utf8(self.take(length)?).map_err(|_| "a name is not UTF-8".into())
    }

    pub fn skip_tags(&mut self) -> Result<(), Malformed> {
        for _ in 0..self.unsigned_varint()? {
            let _tag = self.unsigned_varint()?;
            let size = self.unsigned_varint()?;
            self.take(size)?;
        }
        Ok(())
    }

    fn unsigned_varint(&mut self) -> Result<usize, Malformed> {
        let raw;
        (raw, self.0) = long_varint(self.0)?;
        Ok(raw as usize)
    }

    /// A zigzag varint or varlong. Nearly all of those in a record take one or two bytes.
    #[inline(always)]
    pub fn varint(&mut self) -> Result<i64, Malformed> {
        let raw = match *self.0 {
            [a, ref rest @ ..] if a < 0x80 => {
                self.0 = rest;
                u64::from(a)
            }
            [a, b, ref rest @ ..] if b < 0x80 => {
                self.0 = rest;
                u64::from(a & 0x7f) | u64::from(b) << 7
            }
            _ => {
                let (raw, rest) = long_varint(self.0)?;
                self.0 = rest;
                raw
            }
        };
        Ok((raw >> 1) as i64 ^ -((raw & 1) as i64))
    }

    /// Bytes behind a varint length; null is empty.
    #[inline(always)]
    pub fn varint_bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.varint()?;
        self.take(usize::try_from(length).unwrap_or(0))
    }
}

fn long_varint(bytes: &[u8]) -> Result<(u64, &[u8]), Malformed> {
    let mut raw = 0;
    for (i, &byte) in bytes.iter().take(10).enumerate() {
        raw |= u64::from(byte & 0x7f) << (7 * i);
        if byte < 0x80 {
            return Ok((raw, &bytes[i + 1..]));
        }
    }
    Err("a varint has no end".into())
}
