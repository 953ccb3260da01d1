//! The measurements of `lag --why`: how a group's offsets move, and what a consumer with its settings gets.

mod delays;
mod fetcher;
mod observer;
mod test_reads;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use observer::{Observer, Source};
pub use test_reads::test_reads;

use super::{Selection, Start};
use crate::kafka::cluster::{Cluster, FIRST_RECORD_BUDGET};
use crate::model::error::Result;
use crate::model::{BrokerId, Isolation, PartitionLag, TopicPartition};

/// The partitions of each leader that a diagnosis reads, and whose records are sized.
const PARTITIONS_PER_LEADER: usize = 6;

/// The partitions of a group, as one poll saw them.
pub struct Subject {
    /// The largest backlog first.
    pub rows: Vec<PartitionLag>,
    bytes_per_offset: BTreeMap<TopicPartition, f64>,
}

impl Subject {
    /// It leaves out the topics that are gone or that no member reads, and reads one batch of some partitions.
    pub fn new(cluster: &mut Cluster, rows: &[PartitionLag]) -> Result<Self> {
        let is_read = |row: &&PartitionLag| {
            !row.unassigned && cluster.topology().partition(&row.id()).is_some()
        };
        let mut rows = Vec::from_iter(rows.iter().filter(is_read).cloned());
        rows.sort_by_key(|row| Reverse(row.backlog));
        let mut subject = Self { rows, bytes_per_offset: BTreeMap::new() };
        let ranges = Vec::from_iter(subject.worst_of_each_leader().filter_map(|row| {
            let end = row.end_offset?;
            Some((row.id(), position(row)?.min(end - 1).max(0)..end))
        }));
        let found =
            cluster.first_records(&ranges, Isolation::ReadUncommitted, FIRST_RECORD_BUDGET)?;
        let sizes = found.into_iter().filter_map(|(id, it)| Some((id, it.ok()?.bytes_per_offset?)));
        subject.bytes_per_offset.extend(sizes);
        Ok(subject)
    }

    fn worst_of_each_leader(&self) -> impl Iterator<Item = &PartitionLag> {
        let mut counts = BTreeMap::<Option<BrokerId>, usize>::new();
        self.rows.iter().filter(move |row| {
            let count = counts.entry(row.leader).or_default();
            *count += 1;
            *count <= PARTITIONS_PER_LEADER
        })
    }

    /// What a diagnosis from the group's offsets reads.
    pub fn selection(&self) -> Selection {
        let start = |row: &PartitionLag| match row.expired {
            Some(0) => position(row).map_or(Start::Earliest, Start::Offset),
            _ => Start::Earliest,
        };
        let starts =
            BTreeMap::from_iter(self.worst_of_each_leader().map(|it| (it.id(), start(it))));
        let mut selection = Selection { follows_consumer: true, ..Selection::default() };
        selection.choose(starts.keys().cloned().collect());
        Selection { starts, ..selection }
    }

    /// That of the partition, or else of another of its topic.
    fn bytes_per_offset(&self, id: &TopicPartition) -> Option<f64> {
        let of_topic = self.bytes_per_offset.iter().find(|(other, _)| other.topic == id.topic);
        self.bytes_per_offset.get(id).or(of_topic.map(|(_, bytes)| bytes)).copied()
    }
}

/// The offset from which the group reads on.
fn position(row: &PartitionLag) -> Option<i64> {
    Some((row.committed? + row.expired? as i64).min(row.end_offset?))
}
