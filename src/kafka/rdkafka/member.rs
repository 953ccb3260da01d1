//! Membership in a consumer group, and commits. Nothing else in the program does either.
//!
//! librdkafka's consumer only holds our place in the group. It is given nothing to fetch; the
//! lanes of either engine read what the group assigns to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaRespErr};
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::ffi::TokenFeed;
use super::{log, with_servers};
use crate::kafka::cluster::{self, Cluster, Group};
use crate::kafka::config::rejected;
use crate::model::error::{Error, Result, failed};
use crate::model::{TopicPartition, lock};

pub enum Change {
    Assigned(BTreeSet<TopicPartition>),
    /// The group waits for [`Member::release`], so that we can stop and commit first.
    Revoked,
}

struct GroupContext {
    change: Mutex<Option<Change>>,
    leaving: AtomicBool,
}

impl ClientContext for GroupContext {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        log::write(level as i32, facility, message);
    }
}

impl ConsumerContext for GroupContext {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let ids = list
                .elements()
                .iter()
                .map(|e| TopicPartition::new(e.topic(), e.partition()))
                .collect();
            *lock(&self.change) = Some(Change::Assigned(ids));
            let _ = consumer.assign(&TopicPartitionList::new());
        } else if self.leaving.load(Ordering::Relaxed) {
            let _ = consumer.unassign();
        } else {
            *lock(&self.change) = Some(Change::Revoked);
        }
    }
}

pub struct Member {
    consumer: BaseConsumer<GroupContext>,
    tokens: TokenFeed,
    group: String,
    timeout: Duration,
}

impl Member {
    /// It joins only on [`Member::join`].
    pub fn new(cluster: &Cluster, group: &str, timeout: Duration) -> Result<Self> {
        let settings = with_servers(cluster.settings(), cluster.live_brokers());
        let mut config = settings.librdkafka(&[("socket.connection.setup.timeout.ms", "5000")]);
        config
            .set("group.id", group)
            .set("client.id", Group::own_client_id(&settings.client_id))
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("heartbeat.interval.ms", "500")
            .set("session.timeout.ms", "10000")
            .set("max.poll.interval.ms", "60000");
        let context = GroupContext { change: Mutex::default(), leaving: AtomicBool::new(false) };
        let consumer = config.create_with_context(context);
        let member = Self {
            consumer: consumer.map_err(rejected)?,
            tokens: TokenFeed::new(&settings),
            group: group.into(),
            timeout,
        };
        member.poll(Duration::ZERO)?;
        Ok(member)
    }

    pub fn join(&self, topics: &BTreeSet<&str>) -> Result<()> {
        self.consumer
            .subscribe(&Vec::from_iter(topics.iter().copied()))
            .map_err(|e| self.failure("join", &e))
    }

    /// Keeps the membership alive, and says whether a [`Change`] is waiting to be taken.
    pub fn poll(&self, wait: Duration) -> Result<bool> {
        let fatal = [
            Code::GroupAuthorizationFailed,
            Code::InconsistentGroupProtocol,
            Code::InvalidSessionTimeout,
            Code::Authentication,
            Code::Fatal,
        ];
        self.tokens.update(self.consumer.client());
        match self.consumer.poll(wait) {
            Some(Err(e)) if e.rdkafka_error_code().is_some_and(|code| fatal.contains(&code)) => {
                Err(self.failure("join", &e))
            }
            _ => Ok(lock(&self.consumer.context().change).is_some()),
        }
    }

    pub fn take_change(&self) -> Option<Change> {
        lock(&self.consumer.context().change).take()
    }

    pub fn release(&self) {
        let _ = self.consumer.unassign();
    }

    pub fn committed(
        &self,
        ids: &BTreeSet<TopicPartition>,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        if ids.is_empty() {
            return Ok(BTreeMap::new());
        }
        let response =
            self.consumer.committed_offsets(list(ids.iter().map(|id| (id, 0))), self.timeout);
        let list = response.map_err(|e| self.failure("read the offsets of", &e))?;
        let offset = |e: &rdkafka::topic_partition_list::TopicPartitionListElem| match e.offset() {
            Offset::Offset(offset) => Some((TopicPartition::new(e.topic(), e.partition()), offset)),
            _ => None,
        };
        Ok(list.elements().iter().filter_map(offset).collect())
    }

    pub fn commit<'a>(
        &self,
        offsets: impl Iterator<Item = (&'a TopicPartition, i64)>,
    ) -> Result<()> {
        match list(offsets) {
            list if list.count() == 0 => Ok(()),
            list => self
                .consumer
                .commit(&list, CommitMode::Sync)
                .map_err(|e| self.failure("commit to", &e)),
        }
    }

    fn failure(&self, verb: &str, error: &KafkaError) -> Error {
        match error.rdkafka_error_code() {
            Some(Code::GroupAuthorizationFailed) => {
                failed!("{}", cluster::acl_message("Read", "group", &self.group))
            }
            Some(Code::UnknownMemberId) => {
                failed!("cannot {verb} group '{}' while it has other members", self.group)
            }
            _ => failed!("cannot {verb} group '{}': {error}", self.group),
        }
    }
}

fn list<'a>(offsets: impl Iterator<Item = (&'a TopicPartition, i64)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (id, offset) in offsets {
        let mut entry = list.add_partition(&id.topic, id.partition);
        let _ = entry.set_offset(Offset::Offset(offset));
        entry.set_metadata(Group::own_commit_metadata(offset));
    }
    list
}

impl Drop for Member {
    fn drop(&mut self) {
        self.consumer.context().leaving.store(true, Ordering::Relaxed);
        self.release();
    }
}
