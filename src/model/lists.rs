//! Parses and writes the comma-separated lists of `--partitions`, `--brokers` and `--offsets`.

use std::collections::HashSet;

/// The limit for one list: ten times the partitions of a very large cluster's largest topic.
const MAX_ITEMS: usize = 1_000_000;

// The offsets that stand for the two ends of a log.
pub const EARLIEST: i64 = -2;
pub const LATEST: i64 = -1;

fn items(text: &str) -> Result<Vec<&str>, String> {
    let items: Vec<&str> = text.split(',').map(str::trim).collect();
    if items.contains(&"") {
        return Err("the list has an empty item; write numbers with one comma between".into());
    }
    Ok(items)
}

/// Fails if adding `more` items to the `used` ones would exceed the limit.
fn check_length(used: usize, more: u64) -> Result<(), String> {
    if more > (MAX_ITEMS - used) as u64 {
        return Err(format!("a list holds at most {MAX_ITEMS} items"));
    }
    Ok(())
}

/// Distinct ids in their given order, with ranges: `0, 2, 4-7`.
pub fn ids(text: &str) -> Result<Vec<i32>, String> {
    let mut ids = Vec::new();
    for item in items(text)? {
        let number = |part: &str| match part.trim().parse::<i32>() {
            Ok(number) if number >= 0 => Ok(number),
            _ => Err(format!("'{item}' is neither a number from 0 up nor a range such as 0-7")),
        };
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let first = number(first)?;
        let last = number(last)?;
        if first > last {
            return Err(format!("the range '{item}' runs backwards; write {last}-{first}"));
        }
        check_length(ids.len(), (last - first) as u64 + 1)?;
        ids.extend(first..=last);
    }
    let mut seen = HashSet::new();
    match ids.iter().find(|&&id| !seen.insert(id)) {
        Some(twice) => Err(format!("{twice} is listed twice; list each once")),
        None => Ok(ids),
    }
}

/// Offsets in their given order, where `7*3` stands for `7,7,7`. The ends of a log may be named.
pub fn offsets(text: &str) -> Result<Vec<i64>, String> {
    let mut offsets = Vec::new();
    for item in items(text)? {
        let (offset, times) = item.split_once('*').unwrap_or((item, "1"));
        let offset = match offset.trim().to_lowercase().as_str() {
            "earliest" => Ok(EARLIEST),
            "latest" => Ok(LATEST),
            number => number.parse(),
        };
        let (Ok(offset @ EARLIEST..), Ok(times @ 1..)) = (offset, times.trim().parse()) else {
            return Err(format!(
                "'{item}' is not an offset; write a whole number from 0 up, earliest or latest"
            ));
        };
        check_length(offsets.len(), times)?;
        offsets.extend(std::iter::repeat_n::<i64>(offset, times as usize));
    }
    Ok(offsets)
}

/// The text that [`offsets`] reads back. Only 13 or more equal offsets in a row get a `*`.
pub fn write_offsets(offsets: &[i64]) -> String {
    let run = |run: &[i64]| match run.len() {
        times @ 13.. => format!("{}*{times}", run[0]),
        times => vec![run[0].to_string(); times].join(","),
    };
    offsets.chunk_by(|a, b| a == b).map(run).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::testing::seeded;

    #[test]
    fn lists_keep_their_order_and_tolerate_spaces() {
        assert_eq!(ids(" 5, 0 - 2 ,9").unwrap(), [5, 0, 1, 2, 9]);
        assert_eq!(offsets("100, 7*2 ,0").unwrap(), [100, 7, 7, 0]);
        assert_eq!(offsets("Earliest,latest*2,-2").unwrap(), [EARLIEST, LATEST, LATEST, EARLIEST]);
    }

    #[test]
    fn bad_lists_name_their_fault() {
        for (text, why) in [
            ("0,,1", "empty item"),
            ("", "empty item"),
            ("0-2,1", "1 is listed twice"),
            ("7-0", "write 0-7"),
            ("-1", "from 0 up"),
            ("a", "'a'"),
            ("0-2147483647", "at most 1000000"),
        ] {
            assert!(ids(text).unwrap_err().contains(why), "{text}");
        }
        for text in ["-3", "1.5", "1*0", "1*18446744073709551615", "99999999999999999999"] {
            assert!(offsets(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn written_lists_read_back(
            runs in prop::collection::vec((0i64..5, 1usize..30), 1..8),
            set in prop::collection::btree_set(0i32..40, 1..30),
        ) {
            let list: Vec<i64> = runs.iter().flat_map(|&(offset, n)| vec![offset; n]).collect();
            prop_assert_eq!(offsets(&write_offsets(&list)).unwrap(), list);
            let set = Vec::from_iter(set);
            prop_assert_eq!(ids(&crate::model::text::ranges(set.clone())).unwrap(), set);
        }

        #[test]
        fn any_text_gives_a_list_or_a_reason(text in "[0-9,* é-]{0,12}") {
            prop_assert!(ids(&text).map_or_else(|why| !why.is_empty(), |ids| ids.len() <= MAX_ITEMS));
            prop_assert!(offsets(&text).map_or_else(|why| !why.is_empty(), |o| o.len() <= MAX_ITEMS));
        }
    }
}
