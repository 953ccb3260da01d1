//! The flags that choose partitions and offsets.

use std::collections::BTreeMap;

use super::values;
use crate::cli::flags::values::List;
use crate::kafka::cluster::Cluster;
use crate::measure::{Selection, Start, spark_offsets};
use crate::model::error::{Result, failed, usage};
use crate::model::{BrokerId, TopicPartition, text};

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "What to read")]
pub struct SelectionArgs {
    /// The topic; it is never created
    #[arg(long, short, value_name = "NAME")]
    pub topic: Option<String>,
    /// All topics whose whole name matches this regular expression
    #[arg(long, value_name = "REGEX", conflicts_with_all = ["topic", "partitions", "offsets_json"])]
    include: Option<String>,
    /// Partitions, such as 0,1,2 or 0-7 [default: all]
    #[arg(long, short, value_name = "LIST", value_parser = values::ids, allow_hyphen_values = true)]
    partitions: Option<List<i32>>,
    /// The first offset of each of --partitions, by position [default: the earliest]
    #[arg(long, value_name = "LIST", value_parser = values::offsets, allow_hyphen_values = true, group = "start")]
    offsets: Option<List<i64>>,
    /// The offset before which each of --partitions ends [default: the end of the log]
    #[arg(long, value_name = "LIST", value_parser = values::offsets, allow_hyphen_values = true)]
    end_offsets: Option<List<i64>>,
    /// Partitions and their first offsets in Spark's JSON, or a checkpoint's offsets file
    #[arg(long, value_name = "JSON|FILE", group = "start", conflicts_with = "partitions")]
    offsets_json: Option<String>,
    /// The offsets before which those partitions end, in the same form
    #[arg(long, value_name = "JSON|FILE", requires = "offsets_json")]
    end_offsets_json: Option<String>,
    /// Start at this group's committed offsets; the group is not joined or changed
    #[arg(long, value_name = "NAME", value_parser = values::group, group = "start")]
    from_group: Option<String>,
    /// Start at the first record from this time on: RFC 3339, or a time ago such as 15m
    #[arg(long, value_name = "TIME", value_parser = values::time_or_ago, group = "start")]
    from_time: Option<jiff::Timestamp>,
    /// Only these brokers, such as 2,3
    #[arg(long, value_name = "LIST", value_parser = values::ids, allow_hyphen_values = true)]
    brokers: Option<List<i32>>,
}

impl SelectionArgs {
    pub fn selection(&self) -> Result<Selection> {
        let mut selection = self.listed()?;
        if let Some(given) = &self.offsets_json {
            selection.starts = spark_offsets::load("--offsets-json", given, self.topic.as_ref())?;
            selection.follows_consumer = true;
            selection.choose(selection.starts.keys().cloned().collect());
        }
        if let Some(given) = &self.end_offsets_json {
            for (id, end) in spark_offsets::load("--end-offsets-json", given, self.topic.as_ref())?
            {
                match end {
                    Start::Offset(offset) => drop(selection.ends.insert(id, offset)),
                    Start::Latest => {}
                    _ => {
                        return Err(usage!(
                            "--end-offsets-json: {id} cannot end at -2, the earliest offset"
                        ));
                    }
                }
            }
        }
        Ok(selection)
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
        let partitions = match (&self.topic, &self.partitions) {
            (None, Some(_)) => return Err(usage!("--partitions needs --topic")),
            (Some(topic), Some(List(numbers))) => {
                Some(numbers.iter().map(|&p| TopicPartition::new(topic, p)).collect::<Vec<_>>())
            }
            (_, None) => None,
        };
        let starts = paired("--offsets", self.offsets.as_ref(), partitions.as_deref())?;
        Ok(Selection {
            topics: self.topic.iter().cloned().collect(),
            brokers: self
                .brokers
                .as_ref()
                .map(|List(ids)| ids.iter().copied().map(BrokerId).collect()),
            start: self
                .from_time
                .map_or(Start::Earliest, |time| Start::Time(time.as_millisecond())),
            starts: starts.into_iter().map(|(id, offset)| (id, Start::Offset(offset))).collect(),
            ends: paired("--end-offsets", self.end_offsets.as_ref(), partitions.as_deref())?,
            partitions,
            follows_consumer: false,
        })
    }
}

/// Pairs the offsets of `flag` with `--partitions`, by position.
fn paired(
    flag: &str,
    offsets: Option<&List<i64>>,
    partitions: Option<&[TopicPartition]>,
) -> Result<BTreeMap<TopicPartition, i64>> {
    match (offsets, partitions) {
        (None, _) => Ok(BTreeMap::new()),
        (Some(_), None) => {
            Err(usage!("{flag} needs --partitions, with which it pairs by position"))
        }
        (Some(List(offsets)), Some(partitions)) if offsets.len() != partitions.len() => {
            Err(usage!(
                "--partitions lists {} and {flag} lists {}; give one offset for each partition",
                text::counted(partitions.len() as u64, "partition"),
                text::counted(offsets.len() as u64, "offset")
            ))
        }
        (Some(List(offsets)), Some(partitions)) => {
            Ok(partitions.iter().cloned().zip(offsets.iter().copied()).collect())
        }
    }
}
