//! Reads the user's files, within a limit for each kind.

mod inputs;

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

pub use inputs::{claim_output, protect, protect_tree};

use crate::model::error::{Result, usage};

/// The largest properties file, key store, token, scenario or offsets file.
pub const MAX_SETTINGS_BYTES: u64 = 16 << 20;

/// A name that ends in one of these is that of a file, and no secret.
const EXTENSIONS: &str = "properties yaml yml json jsonl toml conf config cfg ini env txt log jaas \
    jwt token pem crt cer cert key der jks jceks p12 pfx keystore truststore keytab csv html md prom hlog";

pub fn bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    protect(path)?;
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    match read {
        Ok(size) if size as u64 <= limit => Ok(bytes),
        Ok(_) => Err(usage!(
            "{} is larger than {} MiB; is it the right file?",
            path.display(),
            limit >> 20
        )),
        Err(e) => Err(usage!("cannot read {}: {e}", shown(path))),
    }
}

/// As [`bytes`], but of a longer file it gives the lines that start within `limit` of its end.
pub fn last_lines(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let Some(skipped) = path.metadata().ok().and_then(|file| file.len().checked_sub(limit + 1))
    else {
        return bytes(path, limit);
    };
    protect(path)?;
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(skipped))?;
        let mut lines = BufReader::new(file.take(limit + 1));
        lines.skip_until(b'\n')?;
        lines.read_to_end(&mut bytes)
    });
    read.map(|_| bytes).map_err(|e| usage!("cannot read {}: {e}", path.display()))
}

pub fn text(path: &Path, limit: u64) -> Result<String> {
    to_text(bytes(path, limit)?, path)
}

/// The path in a `file:` URL, as Java's programs take it.
pub fn path_in(url: &str) -> Option<&str> {
    url.strip_prefix("file:").map(|path| path.strip_prefix("//").unwrap_or(path))
}

/// Whether this is surely a path. People also put a token, a key or a JAAS line where the path of
/// its file belongs.
pub fn may_show(path: &Path) -> bool {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-~ ".contains(c));
    let has_extension =
        path.extension().is_some_and(|end| EXTENSIONS.split(' ').any(|known| end == known));
    // Base64 may start with a slash, but hardly goes on without a capital or a digit.
    let is_random = |c: char| c.is_uppercase() || c.is_ascii_digit();
    let is_in_a_directory = path.parent().is_some_and(Path::is_dir)
        && path.file_name().is_some_and(|name| !name.to_string_lossy().contains(is_random));
    path.symlink_metadata().is_ok() || is_plain && (has_extension || is_in_a_directory)
}

/// A path for a message, which need not exist.
pub fn shown(path: &Path) -> String {
    match may_show(path) {
        true => path.display().to_string(),
        false => "[a path that is hidden, since it may be a secret]".into(),
    }
}

/// The text in `bytes`, which were read from `path`: UTF-8, or what a byte order mark says.
///
/// Any other byte becomes U+FFFD, which does no harm in a comment. A value that is used must pass
/// [`require_decoded`].
pub fn to_text(bytes: Vec<u8>, path: &Path) -> Result<String> {
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(usage!(
            "{} is not text in UTF-8; is it the right file? If so, save it as UTF-8",
            path.display()
        ));
    }
    Ok(text.into_owned())
}

/// The error goes after the name of the setting.
pub fn require_decoded(value: &str) -> Result<(), &'static str> {
    match value.contains(char::REPLACEMENT_CHARACTER) {
        true => Err("has a character that is not in UTF-8, perhaps in Latin-1; save it as UTF-8"),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_utf_8_unless_it_has_a_byte_order_mark() {
        let decode = |bytes: &[u8]| to_text(bytes.to_vec(), Path::new("file"));
        for bytes in [
            &b"a=\xc3\xa9"[..],
            b"\xef\xbb\xbfa=\xc3\xa9",
            b"\xff\xfea\0=\0\xe9\0",
            b"\xfe\xff\0a\0=\0\xe9",
        ] {
            assert_eq!(decode(bytes).unwrap(), "a=é");
        }
        assert!(require_decoded(&decode(b"a=\xe9").unwrap()).is_err());
        assert!(decode(b"a\0=\0").unwrap_err().to_string().contains("save it as UTF-8"));
    }

    #[test]
    fn a_missing_file_is_named_only_if_it_cannot_be_a_secret() {
        for path in ["client.properties", "/missing/My Stores/ca.pem", "/missing", "./token"] {
            assert!(may_show(Path::new(path)), "{path}");
        }
        for secret in [
            "hunter2",
            "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIn0.c2ln",
            "/u3+7QAAAAIAAAAB",
            "/u37QAAAAIAAAAB",
            "./9f86d081884c7d65",
            "a.PlainLoginModule required password=\"a\";",
            "sasl.password=a\nssl.ca.location=ca.pem",
            "https://me:hunter2@host/client.properties",
        ] {
            assert!(!may_show(Path::new(secret)), "{secret}");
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
