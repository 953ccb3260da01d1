//! Builds the command lines that reports suggest.

use std::collections::BTreeMap;
use std::ops::Range;

use super::lists::write_offsets;
use super::{TopicPartition, text};

/// A command line, built word by word.
pub struct CommandLine(Vec<String>);

impl CommandLine {
    /// A longer one is too much to read or to paste.
    pub const MAX_SHOWN_BYTES: usize = 1500;
    /// Linux takes no argument of over 128 KiB.
    pub const MAX_RUNNABLE_BYTES: usize = 100_000;

    /// A command that reaches the cluster through `connection_flags`.
    pub fn new(command: &str, connection_flags: &[String]) -> Self {
        let start = [env!("CARGO_PKG_NAME"), command].map(String::from);
        Self(start.into_iter().chain(connection_flags.iter().cloned()).collect())
    }

    pub fn flag(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.0.extend(Self::words(name, value.to_string()));
        self
    }

    /// A flag with its value. One that begins with a dash would be taken for the next flag.
    pub fn words(name: &str, value: String) -> Vec<String> {
        if value.starts_with('-') {
            vec![format!("{name}={value}")]
        } else {
            vec![name.into(), value]
        }
    }

    pub fn optional(&mut self, name: &str, value: Option<impl ToString>) -> &mut Self {
        self.0.extend(value.into_iter().flat_map(|value| Self::words(name, value.to_string())));
        self
    }

    pub fn switch(&mut self, name: &str, on: bool) -> &mut Self {
        self.0.extend(on.then(|| name.to_owned()));
        self
    }

    /// The flags that choose exactly these offsets.
    pub fn ranges(&mut self, ranges: &[(TopicPartition, Range<i64>)]) -> &mut Self {
        let Some((first, _)) = ranges.first() else { return self };
        let of =
            |pick: fn(&Range<i64>) -> i64| ranges.iter().map(|(_, r)| pick(r)).collect::<Vec<_>>();
        if ranges.iter().any(|(id, _)| id.topic != first.topic) {
            let json = |offsets: Vec<i64>| spark_json(ranges.iter().map(|(id, _)| id).zip(offsets));
            return self
                .flag("--offsets-json", json(of(|range| range.start)))
                .flag("--end-offsets-json", json(of(|range| range.end)));
        }
        self.flag("--topic", &first.topic)
            .flag("--partitions", text::ranges(ranges.iter().map(|(id, _)| id.partition)))
            .flag("--offsets", write_offsets(&of(|range| range.start)))
            .flag("--end-offsets", write_offsets(&of(|range| range.end)))
    }

    pub fn finish(&self) -> String {
        self.0.iter().map(|word| text::shell_word(word)).collect::<Vec<_>>().join(" ")
    }
}

/// Offsets in the form that `--offsets-json` takes.
fn spark_json<'a>(offsets: impl Iterator<Item = (&'a TopicPartition, i64)>) -> String {
    let mut by_topic = BTreeMap::<String, BTreeMap<i32, i64>>::new();
    for (id, offset) in offsets {
        by_topic.entry(id.topic.clone()).or_default().insert(id.partition, offset);
    }
    serde_json::to_string(&by_topic).expect("numbers make valid keys")
}
