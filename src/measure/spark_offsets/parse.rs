//! Parses offsets as Spark writes them: `{"topic":{"0":23,"1":-2}}`, alone or in a checkpoint's file.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::marker::PhantomData;
use std::sync::LazyLock;

use regex::Regex;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};

use crate::measure::Start;
use crate::model::TopicPartition;

pub type Starts = BTreeMap<TopicPartition, Start>;

pub const FORM: &str =
    r#"write {"topic":{"0":23,"1":-2}}, where -2 is the earliest offset and -1 the latest"#;

/// The entries of a JSON object. A map would drop all but the last of a repeated key.
struct Entries<K, V>(Vec<(K, V)>);

/// The offsets of one of a query's sources.
type Source = Entries<String, Entries<i32, i64>>;

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Deserialize<'de> for Entries<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Collect<K, V>(PhantomData<(K, V)>);

        impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Visitor<'de> for Collect<K, V> {
            type Value = Entries<K, V>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Entries)
            }
        }

        deserializer.deserialize_map(Collect(PhantomData))
    }
}

/// The offsets in these texts together. There are none if no source is Kafka.
pub fn parse<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Starts, String> {
    let mut starts = Starts::new();
    for text in texts {
        for source in sources(text.trim())? {
            for (id, start) in starts_of(source)? {
                if starts.insert(id.clone(), start).is_some_and(|other| other != start) {
                    return Err(format!(
                        "two sources stand at different offsets of {id}; give one source's line"
                    ));
                }
            }
        }
    }
    Ok(starts)
}

/// A checkpoint's file has a version, its metadata, and a line for each source, of Kafka or not.
/// In version 2 that line begins with the source's name and a colon.
fn sources(text: &str) -> Result<Vec<Source>, String> {
    let Some((version, lines)) = text.split_once('\n').filter(|(first, _)| first.starts_with('v'))
    else {
        let source = serde_json::from_str(text).map_err(|e| {
            format!("it breaks the form at line {} column {}; {FORM}", e.line(), e.column())
        });
        return source.map(|source| vec![source]);
    };
    let has_names = match version.trim() {
        "v1" => false,
        "v2" => true,
        _ => {
            return Err(format!(
                "its first line is neither v1 nor v2 of Spark's offset log; {FORM}"
            ));
        }
    };
    let jsons = lines
        .lines()
        .filter_map(|line| if has_names { Some(line.split_once(':')?.1) } else { Some(line) });
    let source = |json: &str| {
        serde_json::from_str(json).map_err(|_| format!("a source's line is damaged; {FORM}"))
    };
    jsons.filter(|json| is_of_kafka(json)).map(source).collect()
}

/// Whether a line begins as Kafka's offsets do, whatever follows.
fn is_of_kafka(json: &str) -> bool {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^\s*\{\s*"[^"]*"\s*:\s*\{\s*"\d+"\s*:"#).expect("it is valid")
    });
    START.is_match(json)
}

fn starts_of(Entries(topics): Source) -> Result<Starts, String> {
    let mut starts = Starts::new();
    let mut seen = BTreeSet::new();
    for (topic, Entries(offsets)) in &topics {
        if !seen.insert(topic) {
            return Err(format!(
                "topic '{topic}' is listed twice; put all its partitions in one object"
            ));
        } else if topic.len() > TopicPartition::MAX_NAME_BYTES {
            return Err(format!("a key is too long for the name of a topic; {FORM}"));
        }
        for &(partition, offset) in offsets {
            let id = TopicPartition::new(topic, partition);
            let start = Start::of_offset(offset).filter(|_| partition >= 0);
            let start = start.ok_or_else(|| format!("{offset} is no offset for {id}; {FORM}"))?;
            if starts.insert(id.clone(), start).is_some() {
                return Err(format!("{id} is listed twice; give each partition one offset"));
            }
        }
    }
    Ok(starts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_option_and_both_versions_of_the_log_give_the_same_starts() {
        let option = r#"{"t":{"0":23,"1":-2,"2":-1}}"#;
        let metadata = r#"{"batchWatermarkMs":0,"conf":{"a":"1"}}"#;
        let v1 = format!("v1\r\n{metadata}\r\n-\r\n{{\"logOffset\":4}}\r\n{option}");
        let v2 = format!("v2\n{metadata}\n1:-\nfiles:{{\"logOffset\":4}}\norders:{option}");
        for text in [option, &v1, &v2] {
            let starts = Vec::from_iter(parse([text]).unwrap().into_values());
            assert_eq!(starts, [Start::Offset(23), Start::Earliest, Start::Latest]);
        }
    }

    #[test]
    fn anything_else_is_refused_with_the_form() {
        let bad =
            [r#"{"t":{"a":1}}"#, r#"{"t":{"0":-3}}"#, r#"{"t":{"-1":3}}"#, r#"{"t":{"0":1.5}}"#];
        for text in ["", "[1]", "v9\n{}", "v1\n{}\n{\"t\":{\"0\":\"23\"}}"].into_iter().chain(bad) {
            assert!(parse([text]).unwrap_err().contains(FORM), "{text}");
        }
    }

    #[test]
    fn a_repeated_key_is_refused() {
        for text in [
            r#"{"t":{"0":1,"0":1}}"#,
            r#"{"t":{"0":1},"t":{"1":2}}"#,
            "v1\n{}\n{\"t\":{\"0\":1,\"0\":2}}",
        ] {
            assert!(parse([text]).unwrap_err().contains("listed twice"), "{text}");
        }
    }
}
