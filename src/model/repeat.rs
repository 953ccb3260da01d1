//! How to repeat a run of `perf` exactly.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{
    CommandLine, Engine, FetchOptions, PartitionOutcome, PartitionRow, Run, Seconds,
    TopicPartition, text,
};

impl Run {
    /// The offsets that a repetition reads, in the plan's order: those that were read, or the
    /// whole range where the run looped over it or fell short of it.
    pub fn offsets_to_repeat(&self) -> Vec<(TopicPartition, Range<i64>)> {
        let mut ranges: Vec<(TopicPartition, Range<i64>)> = Vec::new();
        let mut places = BTreeMap::new();
        let has_limit = self.record_limit().is_some();
        let repeats_all =
            self.settings.options.start_over || self.has_unread_gaps() || self.limit_decides();
        for row in &self.partitions {
            let whole = repeats_all || row.outcome.is_failure() && !has_limit;
            let end = if whole { row.end_offset } else { row.next_offset };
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
        let partitions =
            self.partitions.iter().filter(|row| row.outcome != PartitionOutcome::Moved);
        let each = self.settings.options.messages_per_partition;
        self.settings
            .options
            .messages
            .or(each.map(|each| each.saturating_mul(partitions.count() as u64)))
    }

    /// Whether the time or a signal ended a split range, of which each piece was read only in part.
    fn has_unread_gaps(&self) -> bool {
        let is_interrupted = |row: &PartitionRow| row.outcome == PartitionOutcome::Interrupted;
        self.settings.options.split
            && (self.totals.out_of_time || self.partitions.iter().any(is_interrupted))
    }

    /// Whether a repetition needs the record limit, since the offsets read do not express it.
    fn limit_decides(&self) -> bool {
        self.record_limit().is_some()
            && (self.settings.options.start_over || self.is_incomplete() || self.has_unread_gaps())
    }

    /// How a repetition reads. The offsets take the place of the limits that they express.
    pub fn options_to_repeat(&self) -> FetchOptions {
        let (options, counts) = (self.settings.options, self.limit_decides());
        FetchOptions {
            messages: options.messages.filter(|_| counts),
            messages_per_partition: options.messages_per_partition.filter(|_| counts),
            duration_s: options.duration_s.filter(|_| options.start_over || self.has_unread_gaps()),
            decode: options.decode && options.engine == Engine::Wire,
            ..options
        }
    }

    /// The `perf` command that repeats this run from its saved result. If that has no `file` yet, it
    /// names `result.json`.
    pub fn like_command(&self, file: Option<&str>) -> String {
        let file = file.unwrap_or("result.json");
        CommandLine::new("perf", &self.settings.connection_flags).flag("--like", file).finish()
    }

    /// The `perf` command that reads the same offsets in the same way.
    pub fn repeat_command(&self) -> Option<String> {
        let (settings, ranges, defaults) =
            (self.options_to_repeat(), self.offsets_to_repeat(), FetchOptions::default());
        let mut line = CommandLine::new("perf", &self.settings.connection_flags);
        ranges.first()?;
        line.ranges(&ranges);
        let time = |seconds: Option<Seconds>| seconds.map(|s| text::duration(s.duration()));
        let isolation = settings.isolation_level;
        line.optional("--messages", settings.messages)
            .optional("--messages-per-partition", settings.messages_per_partition)
            .optional("--duration", time(settings.duration_s))
            .optional("--rate", settings.rate.map(text::size))
            .switch("--loop", settings.start_over)
            .optional("--warmup", time(settings.warmup_s))
            .flag("--engine", settings.engine.name())
            .switch("--single-consumer", settings.single_consumer)
            .switch("--split", settings.split && settings.concurrency > 1)
            .switch("--decode", settings.decode)
            .optional(
                "--fetch-size",
                Some(settings.fetch_size).filter(|&size| {
                    size != FetchOptions::fetch_size_for(defaults.fetch_size, settings.rate)
                }),
            )
            .optional(
                "--concurrency",
                Some(settings.concurrency).filter(|&lanes| lanes != defaults.concurrency),
            )
            .optional(
                "--isolation-level",
                (isolation != defaults.isolation_level).then(|| isolation.name()),
            )
            .optional(
                "--timeout",
                time(Some(settings.timeout_s).filter(|&s| s != defaults.timeout_s)),
            );
        Some(line.finish())
    }
}
