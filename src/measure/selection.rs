//! What the user chose to read, checked against the cluster.

use std::collections::{BTreeMap, BTreeSet};

use crate::kafka::cluster::{Bounds, Cluster, Lookup, OffsetSpec};
use crate::model::error::{Result, usage};
use crate::model::{BrokerId, Isolation, Problem, TopicPartition, Topology, lists, text};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Start {
    #[default]
    Earliest,
    Latest,
    /// The first record at or after this Unix time in milliseconds.
    Time(i64),
    Offset(i64),
}

impl Start {
    /// As in Kafka's protocol and in Spark, -2 is the earliest offset and -1 the latest.
    pub fn of_offset(offset: i64) -> Option<Self> {
        match offset {
            lists::EARLIEST => Some(Self::Earliest),
            lists::LATEST => Some(Self::Latest),
            _ => (offset >= 0).then_some(Self::Offset(offset)),
        }
    }
}

/// One partition's part of a run.
#[derive(Debug, Clone, PartialEq)]
pub struct Range {
    pub id: TopicPartition,
    pub leader: Option<BrokerId>,
    pub leader_epoch: i32,
    /// The offsets to read, or why they could not be looked up.
    pub offsets: Result<std::ops::Range<i64>, Problem>,
    /// If the leader has offsets only in tiered storage: the first that is on its own disk.
    pub local_start: Option<i64>,
}

impl Range {
    /// Whether it starts at an offset that is only in tiered storage.
    pub fn is_remote(&self) -> bool {
        self.offsets.as_ref().is_ok_and(|offsets| Some(offsets.start) < self.local_start)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub topics: Vec<String>,
    /// These partitions only, in this order; otherwise all of each topic.
    pub partitions: Option<Vec<TopicPartition>>,
    /// Only the partitions that these brokers lead.
    pub brokers: Option<Vec<BrokerId>>,
    /// Where a partition starts unless `starts` says otherwise.
    pub start: Start,
    pub starts: BTreeMap<TopicPartition, Start>,
    /// Whether `starts` are a consumer's current offsets, which may be at the end of the log.
    pub follows_consumer: bool,
    /// Where a partition ends; otherwise at the end of its log.
    pub ends: BTreeMap<TopicPartition, i64>,
}

impl Selection {
    /// Exactly these offsets.
    pub fn of(ranges: Vec<(TopicPartition, std::ops::Range<i64>)>) -> Result<Self> {
        if ranges.is_empty() {
            return Err(usage!("the saved run read no partition, so there is nothing to repeat"));
        }
        let mut selection = Self {
            starts: ranges
                .iter()
                .map(|(id, range)| (id.clone(), Start::Offset(range.start)))
                .collect(),
            ends: ranges.iter().map(|(id, range)| (id.clone(), range.end)).collect(),
            ..Self::default()
        };
        selection.choose(ranges.into_iter().map(|(id, _)| id).collect());
        Ok(selection)
    }

    pub fn has_starts(&self) -> bool {
        self.start != Start::Earliest || !self.starts.is_empty()
    }

    /// Chooses exactly these partitions, and their topics.
    pub fn choose(&mut self, partitions: Vec<TopicPartition>) {
        let topics: BTreeSet<_> = partitions.iter().map(|id| id.topic.clone()).collect();
        self.topics = Vec::from_iter(topics);
        self.partitions = Some(partitions);
    }

    /// The chosen partitions, all of which exist.
    pub fn partitions(&self, topology: &Topology) -> Result<Vec<TopicPartition>> {
        let mut chosen = self.partitions_on_any_broker(topology)?;
        if let Some(brokers) = self.known_brokers(topology)? {
            let leaders: BTreeSet<_> = chosen.iter().filter_map(|id| topology.leader(id)).collect();
            chosen.retain(|id| topology.leader(id).is_some_and(|leader| brokers.contains(&leader)));
            if chosen.is_empty() {
                return Err(usage!(
                    "none of the chosen partitions is led by {}; their leaders are {}",
                    text::named("broker", brokers),
                    text::list(leaders)
                ));
            }
        }
        Ok(chosen)
    }

    /// The chosen partitions, whoever leads them.
    pub fn partitions_on_any_broker(&self, topology: &Topology) -> Result<Vec<TopicPartition>> {
        let of = |topic: &str| {
            topology.topics.get(topic).into_iter().flat_map(|t| t.partitions.keys().copied())
        };
        let Some(listed) = &self.partitions else {
            let all =
                self.topics.iter().flat_map(|t| of(t).map(move |p| TopicPartition::new(t, p)));
            return Ok(all.collect());
        };
        match listed.iter().find(|id| topology.partition(id).is_none()) {
            None => Ok(listed.clone()),
            Some(TopicPartition { topic, partition }) => Err(usage!(
                "topic '{topic}' has no partition {partition}; its partitions are {}",
                text::ranges(of(topic))
            )),
        }
    }

    /// The brokers of `--brokers`, all of which exist.
    pub fn known_brokers(&self, topology: &Topology) -> Result<Option<&[BrokerId]>> {
        topology.require_brokers(self.brokers.iter().flatten()).map(|()| self.brokers.as_deref())
    }

    /// The offsets that are chosen in each partition.
    pub fn look_up(
        &self,
        cluster: &mut Cluster,
        partitions: Vec<TopicPartition>,
        isolation: Isolation,
    ) -> Result<Vec<Range>> {
        let bounds = cluster.bounds(&partitions, isolation)?;
        let mut by_time = Lookup::new();
        if let Start::Time(ms) = self.start {
            let known =
                bounds.iter().filter(|(_, bounds)| bounds.is_ok()).map(|(id, _)| id.clone());
            by_time = cluster.offsets(&known.collect::<Vec<_>>(), OffsetSpec::Time(ms))?;
        }
        let mut ranges = self.ranges(partitions, cluster.topology(), &bounds, &by_time)?;
        let reachable = ranges.iter().filter(|range| range.offsets.is_ok());
        let local_starts =
            cluster.local_starts(reachable.filter_map(|r| Some((r.leader?, r.id.clone()))))?;
        for range in &mut ranges {
            let is_tiered = |at: &i64| bounds[&range.id].as_ref().is_ok_and(|log| *at > log.start);
            range.local_start = local_starts.get(&range.id).copied().filter(is_tiered);
        }
        Ok(ranges)
    }

    /// The offsets of each partition. `by_time` holds the offsets for [`Start::Time`].
    fn ranges(
        &self,
        partitions: Vec<TopicPartition>,
        topology: &Topology,
        bounds: &Lookup<Bounds>,
        by_time: &Lookup<i64>,
    ) -> Result<Vec<Range>> {
        let range = |id: TopicPartition| {
            let offsets = match (&bounds[&id], by_time.get(&id).cloned().transpose()) {
                (Ok(log), Ok(at_time)) => Ok(self.offsets(&id, *log, at_time)?),
                (Err(why), _) => Err(why.clone()),
                (_, Err(why)) => Err(why),
            };
            let leader = topology.leader(&id);
            let leader_epoch = topology.leader_epoch(&id);
            Ok(Range { id, leader, leader_epoch, offsets, local_start: None })
        };
        partitions.into_iter().map(range).collect()
    }

    fn offsets(
        &self,
        id: &TopicPartition,
        log: Bounds,
        at_time: Option<i64>,
    ) -> Result<std::ops::Range<i64>> {
        let inside = |what: &str, offset: i64| {
            if (log.start..=log.end).contains(&offset) {
                return Ok(offset);
            }
            let why = if offset < log.start { "; retention has removed it" } else { "" };
            Err(usage!(
                "{what} {offset} is outside the log of {id}{why}. Valid offsets are {} to {}",
                log.start,
                log.end
            ))
        };
        let start = match self.starts.get(id).unwrap_or(&self.start) {
            Start::Earliest => log.start,
            Start::Latest => log.end,
            Start::Time(_) => {
                at_time.filter(|&at| at >= 0).unwrap_or(log.end).clamp(log.start, log.end)
            }
            Start::Offset(offset) => inside("offset", *offset)?,
        };
        let end = self.ends.get(id).map_or(Ok(log.end), |&end| inside("end offset", end))?;
        if end < start {
            return Err(usage!("end offset {end} of {id} is before its start offset {start}"));
        }
        Ok(start..end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn everything() -> Selection {
        Selection { topics: vec!["t".into()], ..Selection::default() }
    }

    fn chosen(selection: &Selection) -> Result<Vec<i32>, String> {
        let chosen = selection.partitions(&Topology::example(3, 6, 1));
        chosen.map(|ids| ids.iter().map(|id| id.partition).collect()).map_err(|e| e.to_string())
    }

    #[test]
    fn brokers_narrow_the_choice_to_what_they_lead() {
        assert_eq!(chosen(&everything()).unwrap(), [0, 1, 2, 3, 4, 5]);
        let mut selection = Selection { brokers: Some(vec![BrokerId(2)]), ..everything() };
        assert_eq!(chosen(&selection).unwrap(), [1, 4]);
        selection.partitions = Some(vec![TopicPartition::new("t", 0)]);
        assert!(chosen(&selection).unwrap_err().contains("their leaders are 1"));
        selection.brokers = Some(vec![BrokerId(9)]);
        assert!(chosen(&selection).unwrap_err().contains("its brokers are 1-3"));
        selection.partitions = Some(vec![TopicPartition::new("t", 6)]);
        assert!(chosen(&selection).unwrap_err().contains("its partitions are 0-5"));
    }

    #[test]
    fn starts_stay_inside_the_log_or_are_refused() {
        let id = TopicPartition::new("t", 0);
        let from = |start, at_time| {
            Selection { start, ..everything() }.offsets(&id, Bounds { start: 10, end: 50 }, at_time)
        };
        assert_eq!(from(Start::Earliest, None).unwrap(), 10..50);
        assert_eq!(from(Start::Latest, None).unwrap(), 50..50);
        assert_eq!(from(Start::Offset(50), None).unwrap(), 50..50);
        assert_eq!(from(Start::Time(1), Some(20)).unwrap(), 20..50);
        assert_eq!(from(Start::Time(1), Some(-1)).unwrap(), 50..50);
        for outside in [9, 51] {
            let why = from(Start::Offset(outside), None).unwrap_err().to_string();
            assert!(why.contains("Valid offsets are 10 to 50"), "{why}");
        }
    }
}
