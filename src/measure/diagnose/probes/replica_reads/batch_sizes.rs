//! How large a partition's next response may be. A batch comes whole, whatever a fetch asks for.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::model::TopicPartition;

/// A response is oversized from this many times what was asked for, and what the partition last gave.
const OVERSIZE: f64 = 1.5;
/// What a response holds beside its records.
const MAX_HEADERS: u64 = 1 << 10;

#[derive(Default)]
pub struct BatchSizes<'a> {
    /// The largest response that a single batch has filled, in each topic that has had its turn.
    of_topics: BTreeMap<&'a str, u64>,
    of_partitions: BTreeMap<&'a TopicPartition, u64>,
    /// The size of each partition's latest first read.
    last_reads: BTreeMap<&'a TopicPartition, u64>,
}

impl<'a> BatchSizes<'a> {
    /// Returns whether that partition's topic is new.
    pub fn add_topic(&mut self, id: &'a TopicPartition) -> bool {
        let Entry::Vacant(topic) = self.of_topics.entry(&id.topic) else { return false };
        topic.insert(0);
        true
    }

    pub fn note_sample(&mut self, id: &'a TopicPartition, bytes: u64) {
        let largest = self.of_topics.entry(&id.topic).or_default();
        *largest = bytes.max(*largest);
    }

    /// Notes one replica's response.
    pub fn note_response(&mut self, id: &'a TopicPartition, asked: u32, received: u64) {
        if received > u64::from(asked) + MAX_HEADERS {
            let of_topic = self.of_topics.entry(&id.topic).or_default();
            for largest in [of_topic, self.of_partitions.entry(id).or_default()] {
                *largest = received.max(*largest);
            }
        }
    }

    /// Notes the largest response of a round.
    pub fn note_round(&mut self, id: &'a TopicPartition, bytes: u64) {
        self.last_reads.insert(id, bytes);
    }

    /// A partition that is yet unread is taken to have the largest batches of its topic.
    pub fn expected(&self, id: &TopicPartition) -> u64 {
        let largest = match self.last_reads.contains_key(id) {
            true => self.of_partitions.get(id),
            false => self.of_topics.get(id.topic.as_str()),
        };
        largest.copied().unwrap_or(0)
    }

    /// For a read that has `asked` for so many bytes; `None` for the partition's first.
    pub fn oversized_from(&self, id: &TopicPartition, asked: u32) -> Option<u64> {
        self.last_reads.get(id).map(|&last| (last.max(asked.into()) as f64 * OVERSIZE) as u64)
    }
}
