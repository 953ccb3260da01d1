//! Remembers which logs may be asked for their producers. Kafka lists them under the lock that an
//! append needs, so a long list holds up writes.

use std::collections::BTreeSet;

use crate::model::TopicPartition;

const MAX_PRODUCERS: usize = 200;

#[derive(Debug, Default)]
pub struct Producers {
    few: BTreeSet<TopicPartition>,
    /// The topics in which a log has too many. Their other logs have mostly the same producers.
    crowded: BTreeSet<String>,
    /// The topics in which a log is being counted. If no response comes, none is asked again in that
    /// diagnosis.
    counting: BTreeSet<String>,
}

impl Producers {
    pub fn begin(&mut self) {
        self.counting.clear();
    }

    /// Those of `logs` that the next request may ask for: one that has not been counted, by itself, or
    /// else all that have few. It is to be followed by [`Self::note`] for each.
    pub fn choose<'a>(&mut self, logs: &[&'a TopicPartition]) -> Vec<&'a TopicPartition> {
        let allowed = logs.iter().copied().filter(|id| !self.is_crowded(id));
        let (few, unknown): (Vec<_>, Vec<_>) = allowed.partition(|id| self.few.contains(id));
        match unknown.into_iter().find(|id| self.counting.insert(id.topic.clone())) {
            Some(id) => vec![id],
            None => few,
        }
    }

    /// `None` if the broker would not tell.
    pub fn note(&mut self, id: &TopicPartition, producers: Option<usize>) {
        if !self.few.contains(id) {
            self.counting.remove(&id.topic);
        }
        match producers {
            Some(..=MAX_PRODUCERS) => drop(self.few.insert(id.clone())),
            Some(_) => drop(self.crowded.insert(id.topic.clone())),
            None => {}
        }
    }

    pub fn is_crowded(&self, id: &TopicPartition) -> bool {
        self.crowded.contains(&id.topic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_log_is_counted_first_and_a_crowded_topic_is_never_asked_again() {
        let [a0, a1, b0, b1] =
            [("a", 0), ("a", 1), ("b", 0), ("b", 1)].map(|(t, p)| TopicPartition::new(t, p));
        let (mut producers, logs) = (Producers::default(), [&a0, &a1, &b0, &b1]);
        assert_eq!(producers.choose(&logs), [&a0]);
        // Other brokers ask meanwhile.
        assert_eq!(producers.choose(&logs), [&b0]);
        assert!(producers.choose(&logs).is_empty());
        producers.note(&a0, Some(1_000_000));
        producers.note(&b0, Some(3));
        assert_eq!(producers.choose(&logs), [&b1]);
        producers.begin();
        assert_eq!(producers.choose(&logs), [&b1]);
        producers.note(&b1, Some(3));
        assert_eq!(producers.choose(&logs), [&b0, &b1]);
    }
}
