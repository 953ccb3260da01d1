//! Creates the topics of `seed` and of `--scratch-topic`, and deletes the latter.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::{CreateTopicsRequest, DeleteTopicsRequest};

use super::{Bounds, Cluster, acl_message};
use crate::kafka::protocol::responses::{CreatedTopics, DeletedTopics, Response};
use crate::kafka::protocol::{Connection, error_name, string, topic_name};
use crate::model::error::{Error, Result, failed};
use crate::model::{BrokerId, Isolation, TopicPartition};
use crate::system::clock::Instant;

/// The controller goes on after its own timeout.
const CONTROLLER_TIMEOUT_MS: i32 = 3000;

pub struct NewTopic<'a> {
    pub name: &'a str,
    /// Each partition's replicas.
    pub layout: &'a [Vec<BrokerId>],
    /// Whether the cluster may place them itself if its policy forbids choosing them, as in some
    /// managed services.
    pub may_be_placed: bool,
    pub settings: &'a [(&'a str, String)],
}

impl Cluster {
    pub fn create_topic(&mut self, new: &NewTopic) -> Result<()> {
        let NewTopic { name, layout, may_be_placed, settings } = *new;
        let assignment = |(replicas, partition): (&Vec<BrokerId>, i32)| {
            let brokers = replicas.iter().map(|id| id.0.into()).collect();
            CreatableReplicaAssignment::default()
                .with_partition_index(partition)
                .with_broker_ids(brokers)
        };
        let setting = |(key, value): &(&str, String)| {
            CreatableTopicConfig::default().with_name(string(key)).with_value(Some(string(value)))
        };
        let topic = || {
            CreatableTopic::default()
                .with_name(topic_name(name))
                .with_configs(settings.iter().map(setting).collect())
        };
        let placed = topic().with_num_partitions(-1).with_replication_factor(-1);
        let assignments = layout.iter().zip(0..).map(assignment).collect();
        let (mut code, mut message) = self.create(placed.with_assignments(assignments))?;
        if code == ResponseError::PolicyViolation.code() && may_be_placed {
            let unplaced = topic()
                .with_num_partitions(layout.len() as i32)
                .with_replication_factor(layout[0].len() as i16);
            (code, message) = self.create(unplaced)?;
        }
        outcome(code, &message, "Create", name)
    }

    /// Returns the error code and message.
    fn create(&mut self, topic: CreatableTopic) -> Result<(i16, String)> {
        let request = CreateTopicsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(CONTROLLER_TIMEOUT_MS);
        self.ask_controller::<CreatedTopics>(&request)?.0.pop().ok_or_else(left_out)
    }

    /// Waits until the leaders of so many partitions of a new topic respond.
    pub fn await_topic(&mut self, name: &str, partitions: usize) -> Result<()> {
        let start = Instant::now();
        loop {
            match self.has_topic(name).and_then(|_| self.topic_bounds(name)) {
                Ok(bounds) if bounds.len() == partitions => return Ok(()),
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                _ if start.elapsed() > Duration::from_secs(120) => {
                    return Err(failed!(
                        "topic '{name}' was created, but its leaders do not respond yet; run the command again"
                    ));
                }
                _ => self.stop.sleep(Duration::from_millis(100))?,
            }
        }
    }

    /// Those of all partitions of a topic that is in the topology.
    pub fn topic_bounds(&mut self, name: &str) -> Result<BTreeMap<TopicPartition, Bounds>> {
        let known = self.topology.topics.get(name).into_iter().flat_map(|it| it.partitions.keys());
        let ids = Vec::from_iter(known.map(|&number| TopicPartition::new(name, number)));
        let bounds = self.bounds(&ids, Isolation::ReadUncommitted)?.into_iter();
        bounds
            .map(|(id, bounds)| {
                Ok((id.clone(), bounds.map_err(|why| failed!("cannot look up {id}: {why}"))?))
            })
            .collect()
    }

    /// The caller has made sure that the topic is ours.
    pub fn delete_topic(&mut self, name: &str) -> Result<()> {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(vec![topic_name(name)])
            .with_timeout_ms(CONTROLLER_TIMEOUT_MS);
        let code = self.ask_controller::<DeletedTopics>(&request)?.0.pop().ok_or_else(left_out)?;
        outcome(code, "", "Delete", name)
    }

    fn ask_controller<R: Response>(&mut self, request: &R::Request) -> Result<R> {
        let controller = self.topology.controller.or(self.topology.brokers.keys().next().copied());
        let send = async |connection: &mut Connection, _: &()| connection.call::<R>(request).await;
        let (_, response) = self
            .request_each(controller.map(|id| (id, ())), send)?
            .pop()
            .ok_or(failed!("the cluster has no broker"))?;
        response.map_err(|why| failed!("{} failed: {why}", R::API.name))
    }
}

fn left_out() -> Error {
    failed!("the controller left the topic out of its response")
}

fn outcome(code: i16, message: &str, operation: &str, name: &str) -> Result<()> {
    match ResponseError::try_from_code(code) {
        None | Some(ResponseError::RequestTimedOut) => Ok(()),
        Some(
            ResponseError::TopicAuthorizationFailed | ResponseError::ClusterAuthorizationFailed,
        ) => Err(failed!("{}", acl_message(operation, "topic", name))),
        Some(_) => {
            let why = format!("{} {message}", error_name(code));
            Err(failed!("cannot {} topic '{name}': {}", operation.to_lowercase(), why.trim_end()))
        }
    }
}
