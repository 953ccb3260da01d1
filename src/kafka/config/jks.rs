//! Java key stores in the JKS format. No length in the file is trusted.

use openssl::sha::Sha1;

use super::der::element;
use crate::kafka::reader::{Malformed, Reader};

pub const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
/// JCEKS stores certificates as JKS does, but encrypts keys differently.
pub const JCEKS_MAGIC: [u8; 4] = [0xce; 4];
const DIGEST: usize = 20;
const PRIVATE_KEY_ENTRY: i32 = 1;
const CERTIFICATE_ENTRY: i32 = 2;

/// The entries of a store, all in DER.
#[derive(Default)]
pub struct Store<'a> {
    pub trusted: Vec<&'a [u8]>,
    /// Each key, still encrypted, with its certificate chain.
    pub keys: Vec<(&'a [u8], Vec<&'a [u8]>)>,
}

/// As in Java, a store can be read without its password, which only guards against tampering.
pub fn parse<'a>(file: &'a [u8], password: Option<&str>) -> Result<Store<'a>, &'static str> {
    const DAMAGED: &str = "it is damaged or cut short";
    let (body, digest) = file.split_last_chunk::<DIGEST>().ok_or(DAMAGED)?;
    let store = entries(Reader(body)).map_err(|_| DAMAGED)?;
    match password.map(|password| sha1(password, &[b"Mighty Aphrodite", body])) {
        Some(ours) if ours != *digest => Err("its password is wrong, or it was altered"),
        _ => Ok(store),
    }
}

fn entries(mut input: Reader<'_>) -> Result<Store<'_>, Malformed> {
    let _magic = input.i32()?;
    let version = input.i32()?;
    let mut store = Store::default();
    let skip_name = |input: &mut Reader| {
        let length = input.i16()? as u16;
        input.take(length.into()).map(drop)
    };
    for _ in 0..input.count()? {
        let kind = input.i32()?;
        skip_name(&mut input)?;
        let _created = input.i64()?;
        let (key, certificates) = match kind {
            PRIVATE_KEY_ENTRY => (Some(input.bytes()?), input.count()?),
            CERTIFICATE_ENTRY => (None, 1),
            _ => return Err("an entry is neither a key nor a certificate".into()),
        };
        let mut chain = Vec::new();
        for _ in 0..certificates {
            if version >= 2 {
                skip_name(&mut input)?;
            }
            chain.push(input.bytes()?);
        }
        match key {
            Some(key) => store.keys.push((key, chain)),
            None => store.trusted.extend(chain),
        }
    }
    Ok(store)
}

fn sha1(password: &str, parts: &[&[u8]]) -> [u8; DIGEST] {
    let mut hash = Sha1::new();
    password.encode_utf16().for_each(|unit| hash.update(&unit.to_be_bytes()));
    parts.iter().for_each(|part| hash.update(part));
    hash.finish()
}

/// Decrypts a key to PKCS#8. `None` if the password is wrong.
pub fn recover(protected: &[u8], password: &str) -> Option<Vec<u8>> {
    let (_algorithm, rest) = element(element(protected)?.0)?;
    let (salt, rest) = element(rest)?.0.split_first_chunk::<DIGEST>()?;
    let (cipher, check) = rest.split_last_chunk::<DIGEST>()?;
    let blocks = std::iter::successors(Some(*salt), |block| Some(sha1(password, &[block])));
    let key: Vec<u8> = cipher.iter().zip(blocks.skip(1).flatten()).map(|(a, b)| a ^ b).collect();
    (sha1(password, &[&key]) == *check).then_some(key)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_bytes_parse_within_their_own_size(
            body in prop::collection::vec(prop_oneof![6 => Just(0u8), 3 => 1u8..3, 1 => any::<u8>()], 0..200),
        ) {
            if let Ok(store) = parse(&body, None) {
                prop_assert!((store.trusted.len() + store.keys.len()) * 18 <= body.len());
            }
            prop_assert!(parse(&body, Some("pässword")).is_err() && recover(&body, "x").is_none());
        }
    }
}
