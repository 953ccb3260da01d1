//! Asks a coordinator about one group again and again, and times it.

use std::time::Duration;

use kafka_protocol::messages::FindCoordinatorRequest;

use super::Group;
use super::describe::{Refusal, describe_timed};
use crate::kafka::cluster::offsets::high_watermark;
use crate::kafka::cluster::{Cluster, log_ends};
use crate::kafka::protocol::responses::Coordinator;
use crate::kafka::protocol::{Connection, ProtocolError, string};
use crate::model::error::Result;
use crate::model::{BrokerId, TopicPartition};
use crate::system::clock::{self, Instant};

const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// Why a group could not be read just now.
pub enum Absence {
    /// Its coordinator is loading, has moved or does not respond.
    Coordinator(String),
    /// It is missing, or not for this user.
    Group(String),
}

impl Absence {
    fn of(refusal: &Refusal, name: &str) -> Self {
        match refusal.is_retriable() {
            true => Self::Coordinator(refusal.message(name)),
            false => Self::Group(refusal.message(name)),
        }
    }
}

impl Cluster {
    pub fn coordinator(&mut self, name: &str) -> Result<Result<BrokerId, Absence>> {
        if !self.may_have_groups()? {
            return Ok(Err(Absence::of(&Refusal::NoSuchGroup, name)));
        }
        let request = FindCoordinatorRequest::default().with_key(string(name));
        let found: Coordinator =
            self.request_any(async |connection| connection.call(&request).await)?;
        if found.error != 0 {
            return Ok(Err(Absence::of(&Refusal::Code(found.error), name)));
        } else if !self.topology.brokers.contains_key(&found.broker) {
            self.refresh(Some(&[]))?;
        }
        Ok(Ok(found.broker))
    }

    /// The group, and how long its coordinator takes for a request. It does not try again.
    pub fn look_at_group(
        &mut self,
        coordinator: BrokerId,
        name: &str,
    ) -> Result<Result<(Group, Duration), Absence>> {
        let describe =
            async |connection: &mut Connection, _: &()| describe_timed(connection, name).await;
        Ok(match self.request_each([(coordinator, ())], describe)?.remove(0).1 {
            Ok((time, Ok(group))) => Ok((group, time)),
            Ok((_, Err(refusal))) => Err(Absence::of(&refusal, name)),
            Err(problem) => Err(Absence::Coordinator(problem.to_string())),
        })
    }

    pub fn is_coordinator_away(&mut self, name: &str) -> Result<bool> {
        let seen = match self.coordinator(name)? {
            Ok(broker) => self.look_at_group(broker, name)?,
            Err(absence) => Err(absence),
        };
        Ok(matches!(seen, Err(Absence::Coordinator(_))))
    }

    /// The log that holds the commits of a group that exists, if this user may Describe it.
    pub fn log_of_commits(&mut self, name: &str) -> Option<TopicPartition> {
        self.refresh(Some(&[OFFSETS_TOPIC.into()])).ok()?;
        let partitions = self.topology.topics.get(OFFSETS_TOPIC)?.partitions.len() as i32;
        Some(TopicPartition::new(OFFSETS_TOPIC, java_hash(name).checked_rem(partitions)?))
    }

    /// For how much longer, at least, the newest records of `log` wait for its followers. A commit is
    /// confirmed only after that.
    pub fn replication_wait(
        &mut self,
        leader: BrokerId,
        log: &TopicPartition,
    ) -> Result<Option<Duration>> {
        let wait =
            async |connection: &mut Connection, _: &()| replication_wait(connection, log).await;
        Ok(self.request_each([(leader, ())], wait)?.remove(0).1.ok().flatten())
    }
}

async fn replication_wait(
    connection: &mut Connection,
    log: &TopicPartition,
) -> Result<Option<Duration>, ProtocolError> {
    const LONGEST: Duration = Duration::from_millis(500);
    const INTERVAL: Duration = Duration::from_millis(10);
    let Some(end) = log_ends(connection, &[log]).await?.remove(log) else { return Ok(None) };
    let (start, mut waited) = (Instant::now(), Duration::ZERO);
    while waited < LONGEST {
        let asked = start.elapsed();
        match high_watermark(connection, log).await? {
            None => return Ok(None),
            Some(reached) if reached >= end => break,
            Some(_) => waited = asked,
        }
        clock::sleep(INTERVAL).await;
    }
    Ok(Some(waited))
}

/// Java's `hashCode` without its sign, by which Kafka chooses a group's log.
fn java_hash(name: &str) -> i32 {
    let hash = name
        .encode_utf16()
        .fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_hash_as_in_java() {
        // The last is Java's `Integer.MIN_VALUE`, for which Kafka takes 0.
        assert_eq!(["hello", "polygenelubricants"].map(java_hash), [99_162_322, 0]);
    }
}
