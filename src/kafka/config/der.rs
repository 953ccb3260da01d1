//! Steps through DER, the encoding of keys and key stores. No length in it is trusted.

/// The content of the first element, and what follows it.
pub fn element(der: &[u8]) -> Option<(&[u8], &[u8])> {
    match *der {
        [_, length @ ..=0x7f, ref rest @ ..] => rest.split_at_checked(length.into()),
        [_, form @ 0x81..=0x83, ref rest @ ..] => {
            let (length, rest) = rest.split_at_checked((form & 0x7f).into())?;
            rest.split_at_checked(length.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
        }
        _ => None,
    }
}

/// The content of each element in a row of them.
pub fn elements(der: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(element(der), |(_, rest)| element(rest)).map(|(content, _)| content)
}
