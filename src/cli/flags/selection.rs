//! The flags that choose partitions and offsets.

use std::collections::{BTreeMap, BTreeSet};

use super::output::OutputArgs;
use super::values;
use crate::cli::console;
use crate::cli::flags::values::List;
use crate::kafka::cluster::Cluster;
use crate::measure::spark_offsets::parse::Starts;
use crate::measure::{Selection, Start, spark_offsets};
use crate::model::error::{Result, failed, usage};
use crate::model::{BrokerId, CommandLine, TopicPartition, lists, text};

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "What to read")]
pub struct SelectionArgs {
    /// The topic, or several separated by commas; none is ever created
    #[arg(long, short, value_name = "NAME", value_delimiter = ',', value_parser = values::topic)]
    topic: Vec<String>,
    /// All topics whose whole name matches this regular expression
    #[arg(long, value_name = "REGEX", conflicts_with_all = ["topic", "partitions", "offsets_json"])]
    include: Option<String>,
    /// Partitions, such as 0,1,2 or 0-7 [default: all]
    #[arg(long, short, value_name = "LIST", value_parser = values::ids, allow_hyphen_values = true)]
    partitions: Option<List<i32>>,
    /// The first offset of each of --partitions, by position; or earliest, or latest
    #[arg(long, value_name = "LIST", value_parser = values::offsets, allow_hyphen_values = true, group = "start")]
    offsets: Option<List<i64>>,
    /// The offset before which each of --partitions ends [default: the end of the log]
    #[arg(long, value_name = "LIST", value_parser = values::offsets, allow_hyphen_values = true)]
    end_offsets: Option<List<i64>>,
    /// Partitions and their first offsets in Spark's JSON, or a checkpoint
    #[arg(long, value_name = "JSON|FILE", group = "start", conflicts_with = "partitions")]
    offsets_json: Option<String>,
    /// The offsets before which those partitions end, in the same form
    #[arg(long, value_name = "JSON|FILE", requires = "offsets_json")]
    end_offsets_json: Option<String>,
    /// Start at this group's committed offsets; the group is not joined or changed
    #[arg(long, value_name = "NAME", value_parser = values::group, group = "start")]
    from_group: Option<String>,
    /// Start at the first record from this time on: RFC 3339, or a time ago such as 15m
    #[arg(long, value_name = "TIME", value_parser = values::from_time, group = "start")]
    from_time: Option<jiff::Timestamp>,
    /// Only these brokers, such as 2,3
    #[arg(long, value_name = "LIST", value_parser = values::ids, allow_hyphen_values = true)]
    brokers: Option<List<i32>>,
}

impl SelectionArgs {
    pub fn selection(&self) -> Result<Selection> {
        let mut selection = self.listed()?;
        if let Some(given) = &self.offsets_json {
            let offsets = spark_offsets::progress("--offsets-json", given, &self.topic)?;
            if offsets.is_unconfirmed {
                console::warning(spark_offsets::UNCONFIRMED);
            }
            selection.starts = offsets.starts;
            selection.follows_consumer = true;
            selection.choose(selection.starts.keys().cloned().collect());
        }
        if let Some(given) = &self.end_offsets_json {
            let flag = "--end-offsets-json";
            selection.ends.extend(ends(flag, spark_offsets::planned(flag, given, &self.topic)?)?);
        }
        Ok(selection)
    }

    /// Names what is read, for the labels of metrics.
    pub fn subject(&self, selection: &Selection, output: &OutputArgs) -> Vec<String> {
        let parts = [
            Some(self.include.clone().unwrap_or_else(|| selection.topics.join(","))),
            self.from_group.clone(),
            self.offsets_json.as_ref().map(|given| offsets_name(given, &selection.starts, output)),
            written(&self.partitions),
            written(&self.brokers).map(|ids| format!("brokers {ids}")),
        ];
        parts.into_iter().flatten().collect()
    }

    /// Adds these flags to a command, as they were given.
    pub fn write(&self, line: &mut CommandLine) {
        let offsets =
            |list: &Option<List<i64>>| list.as_ref().map(|List(all)| lists::write_offsets(all));
        line.optional("--topic", Some(self.topic.join(",")).filter(|names| !names.is_empty()))
            .optional("--include", self.include.as_ref())
            .optional("--partitions", written(&self.partitions))
            .optional("--offsets", offsets(&self.offsets))
            .optional("--end-offsets", offsets(&self.end_offsets))
            .optional("--offsets-json", self.offsets_json.as_ref())
            .optional("--end-offsets-json", self.end_offsets_json.as_ref())
            .optional("--from-group", self.from_group.as_ref())
            .optional("--from-time", self.from_time)
            .optional("--brokers", written(&self.brokers));
    }

    /// Resolves `--include` and `--from-group`, which need requests to the cluster.
    pub fn complete(&self, selection: &mut Selection, cluster: &mut Cluster) -> Result<()> {
        if let Some(pattern) = &self.include {
            selection.topics = cluster.matching_topics(pattern)?;
        }
        let Some(name) = &self.from_group else { return Ok(()) };
        let mut committed = cluster.group(name, false)?.map_err(|why| failed!("{why}"))?.committed;
        committed
            .retain(|id, _| selection.topics.is_empty() || selection.topics.contains(&id.topic));
        if let Some(id) =
            selection.partitions.iter().flatten().find(|id| !committed.contains_key(id))
        {
            return Err(usage!(
                "group '{name}' has no commit for {id}; leave it out of --partitions"
            ));
        } else if committed.is_empty() {
            return Err(usage!(
                "group '{name}' has no commit for the chosen topics; `fetchscope lag` shows what it has"
            ));
        } else if selection.partitions.is_none() {
            selection.choose(committed.keys().cloned().collect());
        }
        selection.follows_consumer = true;
        selection.starts =
            committed.into_iter().map(|(id, offset)| (id, Start::Offset(offset))).collect();
        Ok(())
    }

    /// The selection for a command that does not choose topics by itself, so the flags must.
    pub fn of_named_topics(&self) -> Result<Selection> {
        let selection = self.selection()?;
        if selection.topics.is_empty() && self.include.is_none() && self.from_group.is_none() {
            return Err(usage!("name the topic to read with --topic, or several with --include"));
        }
        Ok(selection)
    }

    /// The selection that the flags list directly, without the JSON ones.
    fn listed(&self) -> Result<Selection> {
        if self.topic.is_empty() && self.partitions.is_some() {
            return Err(usage!("--partitions needs --topic"));
        }
        let mut seen = BTreeSet::new();
        let topics: Vec<_> = self.topic.iter().filter(|name| seen.insert(*name)).cloned().collect();
        let partitions = self.partitions.as_ref().map(|List(numbers)| {
            let of = |topic| numbers.iter().map(move |&p| TopicPartition::new(topic, p));
            topics.iter().flat_map(of).collect::<Vec<_>>()
        });
        let paired = |flag, offsets: &Option<List<i64>>| -> Result<Starts> {
            let Some(List(offsets)) = offsets else { return Ok(Starts::new()) };
            check_pairs(flag, offsets, self.partitions.as_ref())?;
            let starts = offsets.iter().filter_map(|&offset| Start::of_offset(offset)).cycle();
            Ok(partitions.iter().flatten().cloned().zip(starts).collect())
        };
        Ok(Selection {
            topics,
            brokers: self
                .brokers
                .as_ref()
                .map(|List(ids)| ids.iter().copied().map(BrokerId).collect()),
            start: self
                .from_time
                .map_or(Start::Earliest, |time| Start::Time(time.as_millisecond())),
            starts: paired("--offsets", &self.offsets)?,
            ends: ends("--end-offsets", paired("--end-offsets", &self.end_offsets)?)?,
            partitions,
            follows_consumer: false,
        })
    }
}

fn written(ids: &Option<List<i32>>) -> Option<String> {
    ids.as_ref().map(|List(ids)| text::ranges(ids.iter().copied()))
}

/// The offsets of `flag` pair with `--partitions` by position, in each topic.
fn check_pairs(flag: &str, offsets: &[i64], partitions: Option<&List<i32>>) -> Result<()> {
    match partitions {
        None => Err(usage!("{flag} needs --partitions, with which it pairs by position")),
        Some(List(partitions)) if offsets.len() != partitions.len() => Err(usage!(
            "--partitions lists {} and {flag} lists {}; give one offset for each partition",
            text::counted(partitions.len() as u64, "partition"),
            text::counted(offsets.len() as u64, "offset")
        )),
        Some(_) => Ok(()),
    }
}

/// A partition that ends at the latest offset needs no entry.
fn ends(flag: &str, given: Starts) -> Result<BTreeMap<TopicPartition, i64>> {
    let end = |(id, end): (TopicPartition, Start)| match end {
        Start::Offset(offset) => Some(Ok((id, offset))),
        Start::Latest => None,
        _ => Some(Err(usage!("{flag}: {id} cannot end at -2, the earliest offset"))),
    };
    given.into_iter().filter_map(end).collect()
}

/// Tells the job of an `--offsets-json` from others: by its file, or else by its topics and the file
/// that its result goes to. The offsets themselves would make a new series of each run.
pub fn offsets_name(given: &str, starts: &Starts, output: &OutputArgs) -> String {
    if !spark_offsets::is_inline(given) {
        return given.into();
    }
    let topics: BTreeSet<_> = starts.keys().map(|id| id.topic.clone()).collect();
    let file = output.path().and_then(|path| path.file_name());
    Vec::from_iter(topics.into_iter().chain(file.map(|name| name.to_string_lossy().into())))
        .join(",")
}
