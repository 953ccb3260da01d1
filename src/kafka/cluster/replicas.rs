//! Looks up the state of replicas, and the disks that they are on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::{DescribeLogDirsRequest, ListPartitionReassignmentsRequest};

use super::Cluster;
use crate::kafka::protocol::responses::{DescribedLogDir, LogDirs, Reassignments};
use crate::kafka::protocol::{Connection, by_topic};
use crate::model::error::Result;
use crate::model::{AffectedPartition, BrokerId, LogDir, TopicPartition};

/// A run can do without these responses, and a troubled cluster may not give them.
const TIMEOUT: Duration = Duration::from_millis(1500);

impl Cluster {
    /// Those of these partitions whose replicas are not all well. It sends requests only if there are any.
    pub fn affected(
        &mut self,
        ids: impl IntoIterator<Item = TopicPartition>,
    ) -> Vec<AffectedPartition> {
        let affected =
            ids.into_iter().filter_map(|id| Some((id.clone(), self.topology.affected(&id)?)));
        let mut affected = Vec::from_iter(BTreeMap::from_iter(affected).into_values());
        if affected.is_empty() {
            return affected;
        }
        let topics = affected.iter().map(|partition| partition.id.topic.clone()).collect();
        let minimums = self
            .with_timeout(TIMEOUT, |cluster| cluster.topic_setting("min.insync.replicas", topics));
        let reassigning = self.reassignments();
        for partition in &mut affected {
            partition.min_in_sync =
                minimums.get(&partition.id.topic).and_then(|min| min.parse().ok());
            partition.is_reassigning = reassigning.as_ref().map(|ids| ids.contains(&partition.id));
        }
        affected
    }

    /// The partitions that are being reassigned; `None` if the cluster does not tell.
    pub fn reassignments(&mut self) -> Option<BTreeSet<TopicPartition>> {
        if self.hides_reassignments {
            return None;
        }
        let request = ListPartitionReassignmentsRequest::default().with_topics(None);
        let list =
            async |connection: &mut Connection| connection.call::<Reassignments>(&request).await;
        let listed = self.with_timeout(TIMEOUT, |cluster| {
            let listed = cluster.request_any(list).ok()?;
            if listed.error != ResponseError::NotController.code() {
                return Some(listed);
            }
            // With ZooKeeper, only the controller knows.
            let controller = [(cluster.topology.controller?, ())];
            let responses =
                cluster.request_each(controller, async |connection, ()| list(connection).await);
            responses.ok()?.pop()?.1.ok()
        })?;
        self.hides_reassignments = listed.error == ResponseError::ClusterAuthorizationFailed.code();
        (listed.error == 0).then_some(listed.partitions)
    }

    /// Each broker's directories, with those of the given partitions that they hold. Brokers that do not
    /// tell are left out.
    pub fn log_dirs(
        &mut self,
        held: BTreeMap<BrokerId, Vec<&TopicPartition>>,
    ) -> Result<Vec<LogDir>> {
        let describe = async |connection: &mut Connection,
                              (_, ids): &(BrokerId, Vec<&TopicPartition>)| {
            if !connection.offers::<LogDirs>() {
                return Ok(Vec::new());
            }
            let topics = by_topic(ids.iter().copied()).map(|(name, numbers)| {
                DescribableLogDirTopic::default().with_topic(name).with_partitions(numbers)
            });
            let request = DescribeLogDirsRequest::default().with_topics(Some(topics.collect()));
            Ok(connection.call::<LogDirs>(&request).await?.0)
        };
        let requests = held.into_iter().map(|request| (request.0, request));
        let responses =
            self.with_timeout(TIMEOUT, |cluster| cluster.request_each(requests, describe))?;
        let mut dirs = Vec::new();
        for ((broker, _), response) in responses {
            for DescribedLogDir { error, path, partitions, used_share, total_bytes } in
                response.unwrap_or_default()
            {
                let has_failed = error == ResponseError::KafkaStorageError.code();
                let partitions = partitions.into_keys().collect();
                dirs.push(LogDir { broker, path, has_failed, used_share, total_bytes, partitions });
            }
        }
        dirs.sort_by(|a, b| (a.broker, &a.path).cmp(&(b.broker, &b.path)));
        Ok(dirs)
    }

    /// Every log on each of these brokers, whatever its topic. Those that do not tell are left out.
    pub fn all_logs(
        &mut self,
        brokers: &[BrokerId],
    ) -> Result<BTreeMap<BrokerId, Vec<TopicPartition>>> {
        let describe = async |connection: &mut Connection, _: &BrokerId| {
            let request = DescribeLogDirsRequest::default().with_topics(None);
            Ok(connection.call::<LogDirs>(&request).await?.0)
        };
        let requests = brokers.iter().map(|&id| (id, id));
        let responses =
            self.with_timeout(TIMEOUT, |cluster| cluster.request_each(requests, describe))?;
        let told = responses.into_iter().filter_map(|(id, dirs)| {
            let dirs = dirs.ok().filter(|dirs| !dirs.is_empty())?;
            Some((
                id,
                dirs.into_iter().flat_map(|dir| dir.partitions).map(|(log, _)| log).collect(),
            ))
        });
        Ok(told.collect())
    }
}
