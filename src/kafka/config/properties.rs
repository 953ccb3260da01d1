//! Parses Java's properties syntax.

use std::iter::Peekable;
use std::str::Chars;

#[derive(Debug, PartialEq)]
pub struct Property {
    pub line: usize,
    pub key: String,
    /// Whether `=` or `:` follows the key. Java also takes a blank, and so reads any text.
    pub has_separator: bool,
    /// Without the white space around it, as Kafka reads its settings.
    pub value: String,
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\x0c' | '\u{a0}')
}

/// An error holds the number of the line with a broken `\u` escape.
pub fn parse(text: &str) -> Result<Vec<Property>, usize> {
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(is_blank)).zip(1..);
    let mut properties = Vec::new();
    while let Some((first, line)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut whole = first.to_owned();
        let mut last = first;
        while last.chars().rev().take_while(|&c| c == '\\').count() % 2 == 1 {
            whole.pop();
            last = lines.next().map_or("", |(next, _)| next);
            whole.push_str(last);
        }
        let mut chars = whole.chars().peekable();
        let key = unescape(&mut chars, |c| c == '=' || c == ':' || is_blank(c)).ok_or(line)?;
        while chars.next_if(|&c| is_blank(c)).is_some() {}
        let has_separator = chars.next_if(|&c| c == '=' || c == ':').is_some();
        let value = unescape(&mut chars, |_| false).ok_or(line)?.trim().to_owned();
        properties.push(Property { line, key, has_separator, value });
    }
    Ok(properties)
}

fn unescape(chars: &mut Peekable<Chars>, ends: impl Fn(char) -> bool) -> Option<String> {
    // A `\u` escape is a UTF-16 unit, and may be half of a character.
    let mut units = Vec::new();
    while let Some(c) = chars.next_if(|&c| !ends(c)) {
        let plain = match (c, chars.next_if(|_| c == '\\')) {
            (_, None) => c,
            (_, Some('t')) => '\t',
            (_, Some('n')) => '\n',
            (_, Some('r')) => '\r',
            (_, Some('f')) => '\x0c',
            (_, Some('u')) => {
                let digits = (0..4).map(|_| chars.next()?.to_digit(16));
                units
                    .push(digits.collect::<Option<Vec<_>>>()?.iter().fold(0, |n, d| n * 16 + d)
                        as u16);
                continue;
            }
            (_, Some(other)) => other,
        };
        units.extend_from_slice(plain.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::testing::seeded;

    fn pairs(text: &str) -> Vec<String> {
        parse(text).unwrap().iter().map(|p| format!("{}|{}|{}", p.line, p.key, p.value)).collect()
    }

    #[test]
    fn separators_comments_and_line_ends_are_javas() {
        let text = "# no \\\na=1\r\n  ! no\rb : 2  \n\nc 3\nd\ne==5\nf\\ g\\:=6 # kept";
        assert_eq!(pairs(text), ["2|a|1", "4|b|2", "6|c|3", "7|d|", "8|e|=5", "9|f g:|6 # kept"]);
    }

    #[test]
    fn continuations_and_escapes_are_javas() {
        assert_eq!(pairs("a=x \\\r\n   #y\\\\\nb=z\\"), ["1|a|x #y\\", "3|b|z"]);
        assert_eq!(pairs(r"a=\u00e9\ud83d\ude00\tü\q"), ["1|a|é😀\tüq"]);
        assert_eq!(parse("a=1\nb=C:\\users"), Err(2));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_text_parses_within_its_own_size(text in "[a-fu0-9=:#! \t\r\n\\\\é]{0,60}") {
            for property in parse(&text).into_iter().flatten() {
                prop_assert!(property.key.len() + property.value.len() <= text.len());
            }
        }

        #[test]
        fn any_escaped_pair_reads_back(key in "\\PC{1,8}", value in "\\PC{0,12}") {
            let escaped = |text: &str| text.encode_utf16().map(|u| format!("\\u{u:04x}")).collect::<String>();
            let parsed = parse(&format!("{}={}", escaped(&key), escaped(&value))).unwrap();
            prop_assert_eq!(parsed, [Property { line: 1, key, has_separator: true, value: value.trim().into() }]);
        }
    }
}
