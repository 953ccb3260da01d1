//! Reads the user's files, within a limit for each kind.

use std::io::Read;
use std::path::Path;

use crate::model::error::{Result, usage};

/// The largest properties file, key store, token, scenario or offsets file.
pub const MAX_SETTINGS_BYTES: u64 = 16 << 20;

pub fn bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    match read {
        Ok(size) if size as u64 <= limit => Ok(bytes),
        Ok(_) => Err(usage!(
            "{} is larger than {} MiB; is it the right file?",
            path.display(),
            limit >> 20
        )),
        Err(e) => Err(usage!("cannot read {}: {e}", path.display())),
    }
}

pub fn text(path: &Path, limit: u64) -> Result<String> {
    to_text(bytes(path, limit)?, path)
}

/// The path in a `file:` URL, as Java's programs take it.
pub fn path_in(url: &str) -> Option<&str> {
    url.strip_prefix("file:").map(|path| path.strip_prefix("//").unwrap_or(path))
}

/// The text in `bytes`, which were read from `path`.
pub fn to_text(bytes: Vec<u8>, path: &Path) -> Result<String> {
    let text = decode(bytes);
    if text.contains('\0') {
        return Err(usage!("{} is not text; is it the right file?", path.display()));
    }
    Ok(text)
}

/// UTF-8, UTF-16 as Windows writes it, or else Latin-1 as Java does.
fn decode(bytes: Vec<u8>) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(
            &bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>(),
        )
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes)
            .unwrap_or_else(|e| e.as_bytes().iter().map(|&b| char::from(b)).collect()),
    };
    if text.starts_with('\u{feff}') { text.trim_start_matches('\u{feff}').into() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_encoding_gives_the_same_text() {
        for bytes in [
            &b"a=\xc3\xa9"[..],
            b"\xef\xbb\xbfa=\xc3\xa9",
            b"a=\xe9",
            b"\xff\xfea\0=\0\xe9\0",
            b"\xfe\xff\0a\0=\0\xe9",
        ] {
            assert_eq!(decode(bytes.to_vec()), "a=é");
        }
    }

    #[test]
    fn an_endless_file_is_refused() {
        assert!(
            bytes(Path::new("/dev/zero"), 1 << 20)
                .unwrap_err()
                .to_string()
                .contains("larger than 1 MiB")
        );
    }
}
