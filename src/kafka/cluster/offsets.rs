//! Looks up offsets, with one request for all of a broker's partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ListOffsetsRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};

use super::Cluster;
use crate::kafka::protocol::fetch::DEBUGGING_CONSUMER;
use crate::kafka::protocol::responses::{ListedOffset, ListedOffsets, Response};
use crate::kafka::protocol::{Connection, ProtocolError, by_topic, error_problem};
use crate::model::error::Result;
use crate::model::{BrokerId, Isolation, Problem, ProblemKind, TopicPartition};

// The timestamps with a special meaning in a ListOffsets request.
const LATEST_TIMESTAMP: i64 = -1;
const EARLIEST_TIMESTAMP: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL_TIMESTAMP: i64 = -4;

/// The replica id with which a client asks the leader.
const CONSUMER: i32 = -1;

/// A value for each partition, or the reason that it has none.
pub type Lookup<T> = BTreeMap<TopicPartition, Result<T, Problem>>;

/// Which offset of a log to look up.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OffsetSpec {
    Earliest,
    /// The first offset on the broker's own disk, past those in tiered storage. Kafka has it from 3.5 on.
    EarliestLocal,
    /// The high watermark, or the last stable offset under `read_committed`.
    Latest(Isolation),
    /// The first record at or after this Unix time in milliseconds; -1 if there is none.
    Time(i64),
    /// The record with the latest timestamp. Kafka has it from 3.0 on.
    Newest,
}

/// The offsets that a log holds: `start` is included and `end` is not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub start: i64,
    pub end: i64,
}

impl Cluster {
    pub fn bounds(
        &mut self,
        ids: &[TopicPartition],
        isolation: Isolation,
    ) -> Result<Lookup<Bounds>> {
        let starts = self.offsets(ids, OffsetSpec::Earliest)?;
        // Do not wait a second time for a broker that has just failed.
        let reachable = starts.iter().filter(|(_, start)| start.is_ok()).map(|(id, _)| id.clone());
        let mut ends =
            self.offsets(&reachable.collect::<Vec<_>>(), OffsetSpec::Latest(isolation))?;
        let join = |(id, start): (TopicPartition, Result<i64, Problem>)| {
            let bounds = start.and_then(|start| {
                let end = ends.remove(&id).expect("every partition gets an entry")?;
                Ok(Bounds { start, end: end.max(start) })
            });
            (id, bounds)
        };
        Ok(starts.into_iter().map(join).collect())
    }

    /// Looks the offsets up at each partition's leader, and retries if a leader has just moved.
    pub fn offsets(&mut self, ids: &[TopicPartition], at: OffsetSpec) -> Result<Lookup<i64>> {
        const MAX_ATTEMPTS: u32 = 5;
        let mut found = Lookup::new();
        let mut pending = ids.to_vec();
        for attempt in 1..=MAX_ATTEMPTS {
            pending = self.query_leaders(pending, at, &mut found)?;
            if pending.is_empty() {
                break;
            } else if attempt == MAX_ATTEMPTS {
                self.name_wrong_addresses(pending, &mut found)?;
                break;
            }
            self.stop.sleep(Duration::from_millis(50) * attempt)?;
            let topics: BTreeSet<_> = pending.iter().map(|id| id.topic.clone()).collect();
            self.refresh(Some(&Vec::from_iter(topics)))?;
        }
        Ok(found)
    }

    /// A leader that keeps refusing its partitions may be another broker at its address.
    fn name_wrong_addresses(
        &mut self,
        refused: Vec<TopicPartition>,
        found: &mut Lookup<i64>,
    ) -> Result<()> {
        let leaders: BTreeSet<_> =
            refused.iter().filter_map(|id| self.topology.leader(id)).collect();
        let told = self.identify(leaders)?;
        for id in refused {
            let Some(leader) = self.topology.leader(&id) else { continue };
            if let Some(whom) = told.get(&leader).and_then(|it| it.identity.reached()) {
                let address = &self.topology.brokers[&leader].address;
                let why = format!(
                    "the address of its leader, broker {leader} at {address}, leads to {whom}; \
                     check advertised.listeners, and any port forward or load balancer"
                );
                found.insert(id, Err(ProblemKind::Other.because(why)));
            }
        }
        Ok(())
    }

    /// For each partition, the first offset that all of these brokers have on their own disks.
    /// Brokers that cannot tell are left out.
    pub fn local_starts(
        &mut self,
        replicas: impl IntoIterator<Item = (BrokerId, TopicPartition)>,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        let mut by_broker = BTreeMap::<_, Vec<_>>::new();
        for (broker, id) in replicas {
            by_broker.entry(broker).or_default().push(id);
        }
        let request =
            async |connection: &mut Connection, ids: &Vec<_>| local_starts(connection, ids).await;
        let mut starts = BTreeMap::new();
        for (_, response) in self.request_each(by_broker, request)? {
            for (id, offset) in response.unwrap_or_default() {
                let latest = starts.entry(id).or_insert(offset);
                *latest = offset.max(*latest);
            }
        }
        Ok(starts)
    }

    /// Puts a result for every partition in `found`, and returns those with a retriable error.
    fn query_leaders(
        &mut self,
        ids: Vec<TopicPartition>,
        at: OffsetSpec,
        found: &mut Lookup<i64>,
    ) -> Result<Vec<TopicPartition>> {
        let mut retriable = Vec::new();
        let mut by_leader: BTreeMap<BrokerId, Vec<TopicPartition>> = BTreeMap::new();
        for id in ids {
            match self.topology.leader(&id) {
                Some(leader) => by_leader.entry(leader).or_default().push(id),
                None => {
                    let why = self.topology.why_no_leader(&id);
                    found.insert(id, Err(ProblemKind::Other.because(why)));
                }
            }
        }
        let list_offsets = async |connection: &mut Connection, ids: &Vec<_>| {
            list_offsets(connection, ids, at, CONSUMER).await
        };
        for (ids, response) in self.request_each(by_leader, list_offsets)? {
            for id in ids {
                let offset = match response.as_ref().map(|offsets| offsets.get(&id)) {
                    Err(why) => Err(why.clone()),
                    Ok(None) => {
                        Err(ProblemKind::BadResponse
                            .because("its leader left it out of the response"))
                    }
                    Ok(Some((0, found)))
                        if found.offset < 0 && !matches!(at, OffsetSpec::Time(_)) =>
                    {
                        Err(ProblemKind::BadResponse
                            .because("its leader responded without an offset"))
                    }
                    Ok(Some((0, found))) => Ok(found.offset),
                    Ok(Some(&(code, _))) => {
                        if ResponseError::try_from_code(code).is_some_and(|e| e.is_retriable()) {
                            retriable.push(id.clone());
                        }
                        Err(error_problem("its leader", code))
                    }
                };
                found.insert(id, offset);
            }
        }
        Ok(retriable)
    }
}

fn tells_local_start(connection: &Connection) -> bool {
    connection.version(&ListedOffsets::API).is_ok_and(|version| version >= 8)
}

/// The first offset on this broker's own disk, past those in tiered storage, where it tells.
pub(super) async fn local_starts(
    connection: &mut Connection,
    ids: &[TopicPartition],
) -> Result<BTreeMap<TopicPartition, i64>, ProtocolError> {
    if !tells_local_start(connection) {
        return Ok(BTreeMap::new());
    }
    own_offsets(connection, ids, OffsetSpec::EarliestLocal).await
}

/// Where this broker's own copy of each log ends, be it the leader or a follower.
pub async fn log_ends(
    connection: &mut Connection,
    ids: &[&TopicPartition],
) -> Result<BTreeMap<TopicPartition, i64>, ProtocolError> {
    own_offsets(connection, ids.iter().copied(), OffsetSpec::Latest(Isolation::ReadUncommitted))
        .await
}

/// As the leader tells it to a consumer.
pub async fn high_watermark(
    connection: &mut Connection,
    id: &TopicPartition,
) -> Result<Option<i64>, ProtocolError> {
    let latest = OffsetSpec::Latest(Isolation::ReadUncommitted);
    let mut listed = list_offsets(connection, [id], latest, CONSUMER).await?;
    Ok(listed.remove(id).and_then(if_found).map(|found| found.offset))
}

/// A record in this broker's own copy of a log. To find one by its time, it reads that whole batch.
pub async fn own_record(
    connection: &mut Connection,
    id: &TopicPartition,
    at: OffsetSpec,
) -> Result<Option<ListedOffset>, ProtocolError> {
    let mut listed = list_offsets(connection, [id], at, DEBUGGING_CONSUMER).await?;
    Ok(listed.remove(id).and_then(if_found))
}

fn if_found((error, found): (i16, ListedOffset)) -> Option<ListedOffset> {
    (error == 0 && found.offset >= 0).then_some(found)
}

/// Those of the partitions that this broker leads.
pub(super) async fn led_here(
    connection: &mut Connection,
    ids: impl IntoIterator<Item = &TopicPartition>,
) -> Result<BTreeSet<TopicPartition>, ProtocolError> {
    let listed = list_offsets(connection, ids, OffsetSpec::Earliest, CONSUMER).await?;
    Ok(listed.into_iter().filter(|(_, (error, _))| *error == 0).map(|(id, _)| id).collect())
}

/// Partitions for which the broker does not tell are left out.
async fn own_offsets(
    connection: &mut Connection,
    ids: impl IntoIterator<Item = &TopicPartition>,
    at: OffsetSpec,
) -> Result<BTreeMap<TopicPartition, i64>, ProtocolError> {
    let listed = list_offsets(connection, ids, at, DEBUGGING_CONSUMER).await?;
    Ok(listed.into_iter().filter_map(|(id, it)| Some((id, if_found(it)?.offset))).collect())
}

/// The error code and the offset of each partition.
async fn list_offsets(
    connection: &mut Connection,
    ids: impl IntoIterator<Item = &TopicPartition>,
    at: OffsetSpec,
    replica_id: i32,
) -> Result<BTreeMap<TopicPartition, (i16, ListedOffset)>, ProtocolError> {
    let (timestamp, isolation) = match at {
        OffsetSpec::EarliestLocal => (EARLIEST_LOCAL_TIMESTAMP, Isolation::ReadUncommitted),
        OffsetSpec::Earliest => (EARLIEST_TIMESTAMP, Isolation::ReadUncommitted),
        OffsetSpec::Latest(isolation) => (LATEST_TIMESTAMP, isolation),
        OffsetSpec::Time(ms) => (ms.max(0), Isolation::ReadUncommitted),
        OffsetSpec::Newest => (MAX_TIMESTAMP, Isolation::ReadUncommitted),
    };
    let partition = |number| {
        ListOffsetsPartition::default().with_partition_index(number).with_timestamp(timestamp)
    };
    let topics = by_topic(ids).map(|(name, numbers)| {
        ListOffsetsTopic::default()
            .with_name(name)
            .with_partitions(numbers.into_iter().map(partition).collect())
    });
    let request = ListOffsetsRequest::default()
        .with_replica_id(replica_id.into())
        .with_isolation_level(isolation as i8)
        .with_topics(topics.collect());
    Ok(connection.call::<ListedOffsets>(&request).await?.0)
}
