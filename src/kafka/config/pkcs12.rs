//! Finds all keys of a PKCS#12 store. OpenSSL's own parser gives only the first.

use super::der::elements;

/// The object identifier of unencrypted content, in which `keytool` keeps the encrypted keys.
const DATA: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
/// The object identifier of a `pkcs8ShroudedKeyBag`.
const ENCRYPTED_KEY: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x02";

/// Each key in encrypted PKCS#8.
pub fn encrypted_keys(file: &[u8]) -> Vec<&[u8]> {
    let safe = elements(file).next().and_then(|store| elements(store).nth(1));
    let bags = safe.into_iter().flat_map(items).flat_map(items);
    bags.filter_map(|bag| value_of(bag, ENCRYPTED_KEY)).collect()
}

/// The value in a pair of an object identifier and a value, if it is of this kind.
fn value_of<'a>(pair: &'a [u8], kind: &[u8]) -> Option<&'a [u8]> {
    let mut fields = elements(pair);
    fields.next().filter(|found| *found == kind).and(fields.next())
}

/// The items of the list in an unencrypted `ContentInfo`.
fn items(content_info: &[u8]) -> impl Iterator<Item = &[u8]> {
    value_of(content_info, DATA)
        .into_iter()
        .flat_map(elements)
        .flat_map(elements)
        .flat_map(elements)
}
