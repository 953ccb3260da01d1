//! Command lines made from a result: the one that repeats it, and the one that looks deeper.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::{Reading, Run};
use crate::plan::lists::write_offsets;
use crate::plan::offsets_json;
use crate::text;
use crate::types::{Engine, TopicPartition};

/// A command line, built word by word.
pub struct CommandLine(Vec<String>);

impl CommandLine {
    /// A command that reaches the cluster through `connection_flags`.
    pub fn new(command: &str, connection_flags: &[String]) -> Self {
        let start = [env!("CARGO_PKG_NAME"), command].map(String::from);
        Self(start.into_iter().chain(connection_flags.iter().cloned()).collect())
    }

    pub fn flag(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.0.extend([name.to_owned(), value.to_string()]);
        self
    }

    pub fn optional(&mut self, name: &str, value: Option<impl ToString>) -> &mut Self {
        self.0.extend(value.into_iter().flat_map(|value| [name.to_owned(), value.to_string()]));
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
            let json = |offsets: Vec<i64>| {
                offsets_json::write(ranges.iter().map(|(id, _)| id).zip(offsets))
            };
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

impl Run {
    /// The offsets that a repetition reads, in the plan's order: those that were read, or the
    /// whole range where the run looped over it or fell short of it.
    pub fn offsets_to_repeat(&self) -> Vec<(TopicPartition, Range<i64>)> {
        let mut ranges: Vec<(TopicPartition, Range<i64>)> = Vec::new();
        let mut places = BTreeMap::new();
        for row in &self.partitions {
            let whole = self.settings.reading.start_over
                || (row.outcome.is_failure() && self.record_limit().is_none());
            let end = if whole || self.limit_decides() { row.end_offset } else { row.next_offset };
            let (Some(start), Some(end)) = (row.start_offset, end) else { continue };
            let place = *places.entry(row.id()).or_insert_with(|| {
                ranges.push((row.id(), start..end));
                ranges.len() - 1
            });
            let range = &mut ranges[place].1;
            *range = range.start.min(start)..range.end.max(end);
        }
        ranges
    }

    /// The records asked for in all.
    pub fn record_limit(&self) -> Option<u64> {
        let partitions = self.partitions.iter().filter(|row| row.outcome != super::Outcome::Moved);
        let each = self.settings.reading.messages_per_partition;
        self.settings
            .reading
            .messages
            .or(each.map(|each| each.saturating_mul(partitions.count() as u64)))
    }

    /// Whether a repetition needs the record limit, since the offsets read do not express it.
    fn limit_decides(&self) -> bool {
        self.record_limit().is_some() && (self.settings.reading.start_over || self.is_incomplete())
    }

    /// How a repetition reads. The offsets take the place of the limits that they express.
    pub fn reading_to_repeat(&self) -> Reading {
        let (reading, counts) = (self.settings.reading, self.limit_decides());
        Reading {
            messages: reading.messages.filter(|_| counts),
            messages_per_partition: reading.messages_per_partition.filter(|_| counts),
            duration_s: reading.duration_s.filter(|_| reading.start_over),
            decode: reading.decode && reading.engine == Engine::Wire,
            ..reading
        }
    }

    /// The `perf` command that reads the same offsets in the same way.
    pub fn repeat_command(&self) -> Option<String> {
        let (settings, ranges, usual) =
            (self.reading_to_repeat(), self.offsets_to_repeat(), Reading::default());
        let mut line = CommandLine::new("perf", &self.settings.connection_flags);
        ranges.first()?;
        line.ranges(&ranges);
        let time =
            |seconds: Option<f64>| seconds.map(|s| text::duration(Duration::from_secs_f64(s)));
        let isolation = settings.isolation_level;
        line.optional("--messages", settings.messages)
            .optional("--messages-per-partition", settings.messages_per_partition)
            .optional("--duration", time(settings.duration_s))
            .optional("--rate", settings.rate.map(text::size))
            .switch("--loop", settings.start_over)
            .optional("--warmup", time(settings.warmup_s))
            .flag("--engine", settings.engine.name())
            .switch("--single-consumer", settings.single_consumer)
            .switch("--decode", settings.decode)
            .optional(
                "--fetch-size",
                Some(settings.fetch_size).filter(|&size| size != usual.fetch_size),
            )
            .optional(
                "--concurrency",
                Some(settings.concurrency).filter(|&lanes| lanes != usual.concurrency),
            )
            .optional(
                "--isolation-level",
                (isolation != usual.isolation_level).then(|| isolation.name()),
            )
            .optional(
                "--timeout",
                time(Some(settings.timeout_s).filter(|&s| s != usual.timeout_s)),
            );
        Some(line.finish())
    }
}
