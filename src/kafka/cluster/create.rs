//! Creates a topic. Only `seed` does this.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::CreateTopicsRequest;
use kafka_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};

use super::{Cluster, acl_message};
use crate::kafka::protocol::responses::CreatedTopics;
use crate::kafka::protocol::{Connection, error_name, topic_name};
use crate::model::BrokerId;
use crate::model::error::{Result, failed};

impl Cluster {
    /// `layout` holds each partition's replicas. If the cluster's policy forbids choosing them, as
    /// in some managed services, the cluster places them.
    pub fn create_topic(&mut self, name: &str, layout: &[Vec<BrokerId>]) -> Result<()> {
        let assignment = |(replicas, partition): (&Vec<BrokerId>, i32)| {
            let brokers = replicas.iter().map(|id| id.0.into()).collect();
            CreatableReplicaAssignment::default()
                .with_partition_index(partition)
                .with_broker_ids(brokers)
        };
        let topic = || CreatableTopic::default().with_name(topic_name(name));
        let placed = topic().with_num_partitions(-1).with_replication_factor(-1);
        let assignments = layout.iter().zip(0..).map(assignment).collect();
        let (mut code, mut message) = self.create(placed.with_assignments(assignments))?;
        if code == ResponseError::PolicyViolation.code() {
            let unplaced = topic()
                .with_num_partitions(layout.len() as i32)
                .with_replication_factor(layout[0].len() as i16);
            (code, message) = self.create(unplaced)?;
        }
        match ResponseError::try_from_code(code) {
            // The broker goes on creating after its own timeout.
            None | Some(ResponseError::RequestTimedOut) => Ok(()),
            Some(
                ResponseError::TopicAuthorizationFailed | ResponseError::ClusterAuthorizationFailed,
            ) => Err(failed!("{}", acl_message("Create", "topic", name))),
            Some(_) => Err(failed!("cannot create topic '{name}': {} {message}", error_name(code))),
        }
    }

    /// Sends CreateTopics to the controller, and returns the error code and message.
    fn create(&mut self, topic: CreatableTopic) -> Result<(i16, String)> {
        let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(3000);
        let controller = self.topology.controller.or(self.topology.brokers.keys().next().copied());
        let send = async |connection: &mut Connection, _: &()| {
            connection.call::<CreatedTopics>(&request).await
        };
        let (_, response) = self
            .request_each(controller.map(|id| (id, ())), send)?
            .pop()
            .ok_or(failed!("the cluster has no broker"))?;
        let result = response.map_err(|why| failed!("cannot create the topic: {why}"))?.0.pop();
        result.ok_or(failed!("the controller left the topic out of its response"))
    }
}
