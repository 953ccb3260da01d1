//! Formats numbers, durations and lists for people, and makes untrusted text safe to show.

use std::fmt::{Display, Write};
use std::time::Duration;

use super::Seconds;

/// Spells out control and text-direction characters, so that a name from a broker or a file
/// cannot send commands to a terminal.
pub fn escape_controls(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe_to_print(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// Whether `c` is a control character, a line or paragraph separator, or a change of text direction.
pub fn is_unsafe_to_print(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `1234567` as `1,234,567`.
pub fn count(n: u64) -> String {
    let digits = n.to_string();
    let mut out = String::new();
    for (i, digit) in digits.chars().enumerate() {
        if i > 0 && (digits.len() - i).is_multiple_of(3) {
            out.push(',');
        }
        out.push(digit);
    }
    out
}

/// `1 record`, `2 records`.
pub fn counted(n: u64, noun: &str) -> String {
    let ending = match n {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(n))
}

/// About three significant digits, and never an exponent.
pub fn figure(value: f64) -> String {
    let decimals = match value.abs() {
        v if v >= 99.95 => 0,
        v if v >= 9.995 => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

/// A measured time, in the unit that suits it.
pub fn seconds(time: Seconds) -> String {
    if time < Seconds(1.0) { time.millis().to_string() } else { time.to_string() }
}

/// A long time, to its two largest units: `3h5m`.
pub fn roughly(time: Seconds) -> String {
    match time.0 as u64 {
        0 => "<1s".into(),
        s @ ..60 => format!("{s}s"),
        s @ ..3600 => format!("{}m{}s", s / 60, s % 60),
        s @ ..86_400 => format!("{}h{}m", s / 3600, s % 3600 / 60),
        s => format!("{}d{}h", s / 86_400, s % 86_400 / 3600),
    }
}

/// A duration in the syntax of a flag: `1m30s`.
pub fn duration(value: Duration) -> String {
    humantime::format_duration(value).to_string().replace(' ', "")
}

/// A size in the syntax of a flag: `64KiB`.
pub fn size(bytes: u64) -> String {
    let units = [("GiB", 30), ("MiB", 20), ("KiB", 10)];
    let exact = units.into_iter().find(|&(_, shift)| bytes > 0 && bytes.trailing_zeros() >= shift);
    exact.map_or_else(|| bytes.to_string(), |(unit, shift)| format!("{}{unit}", bytes >> shift))
}

/// Numbers in their given order, with runs as ranges: `0-3,7`.
pub fn ranges(numbers: impl IntoIterator<Item = i32>) -> String {
    let mut out = String::new();
    let mut numbers = numbers.into_iter().peekable();
    while let Some(first) = numbers.next() {
        let mut last = first;
        while let Some(next) = numbers.next_if(|&n| last.checked_add(1) == Some(n)) {
            last = next;
        }
        let comma = if out.is_empty() { "" } else { "," };
        let _ = match last - first {
            0 => write!(out, "{comma}{first}"),
            1 => write!(out, "{comma}{first},{last}"),
            _ => write!(out, "{comma}{first}-{last}"),
        };
    }
    out
}

/// `a`, `a and b`, `a, b and c`; past eight items, the rest are counted.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const MAX_LISTED: usize = 8;
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > MAX_LISTED + 1 {
        let more = items.len() - MAX_LISTED;
        items.truncate(MAX_LISTED);
        items.push(format!("{more} more"));
    }
    whole_list(items)
}

/// `a, b and c`, however many they are.
pub fn whole_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    match items.split_last() {
        None => String::new(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

/// `broker 1`, `brokers 1 and 2`.
pub fn named<T: Display>(noun: &str, items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<T> = items.into_iter().collect();
    format!("{noun}{} {}", if items.len() == 1 { "" } else { "s" }, list(items))
}

/// `text` with its first letter in upper case.
pub fn capitalised(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().map_or_else(String::new, |first| first.to_uppercase().chain(chars).collect())
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let allowed = (word.len() / 4).clamp(1, 3);
    candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

/// One word of a POSIX shell command. `shlex` alone would also quote `,`, `=` and `%`, which are
/// harmless in an argument and common in lists and settings.
pub fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_.,:/=+@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.to_owned()
    } else {
        let quoted = shlex::Quoter::new().allow_nul(true).quote(word);
        quoted.expect("only a NUL is refused, and that is allowed").into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_cannot_reach_the_terminal() {
        assert_eq!(escape_controls("a\x1b[2J\nb\u{202e}é"), r"a\u{1b}[2J\nb\u{202e}é");
    }

    #[test]
    fn numbers_and_lists_read_naturally() {
        assert_eq!(count(1_234_567), "1,234,567");
        assert_eq!(count(999), "999");
        assert_eq!([figure(0.456), figure(20.74), figure(99.99)], ["0.46", "20.7", "100"]);
        assert_eq!(ranges([0, 1, 2, 3, 7, 9, 10, 5]), "0-3,7,9,10,5");
        assert_eq!(named("broker", [1, 2, 3]), "brokers 1, 2 and 3");
        assert_eq!(list(0..20), "0, 1, 2, 3, 4, 5, 6, 7 and 12 more");
        assert_eq!(counted(2, "fetch"), "2 fetches");
    }

    #[test]
    fn suggestions_are_close_or_absent() {
        assert_eq!(nearest("ordres", ["orders", "payments"]), Some("orders"));
        assert_eq!(nearest("clicks", ["orders", "payments"]), None);
    }

    #[test]
    fn shell_words_survive_a_shell() {
        for word in ["plain", "", "a b", "it's", "$(x)", "0*3", "[::1]:9092", "'$é", "a\0b"] {
            assert_eq!(shlex::split(&shell_word(word)).unwrap(), [word]);
        }
        assert_eq!(shell_word("a=1,b=2%"), "a=1,b=2%");
    }
}
