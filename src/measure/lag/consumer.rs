//! Holds a consumer's offsets against the logs that it reads.

use std::collections::BTreeSet;

use super::{LagOptions, figures};
use crate::kafka::cluster::{Bounds, Cluster, Group, Lookup, OffsetSpec};
use crate::kafka::protocol::error_name;
use crate::measure::Start;
use crate::measure::spark_offsets::{self, Offsets};
use crate::model::error::{Result, usage};
use crate::model::{
    GroupSnapshot, Isolation, OpenTransaction, PartitionLag, TopicPartition, Topology, text,
};

/// A group, or offsets in its place.
pub struct Consumer {
    pub name: String,
    pub is_named: bool,
    pub group: Group,
    pub external: Option<Offsets>,
    /// Why it could not be read.
    pub problem: Option<String>,
    /// Those that get a row.
    pub partitions: BTreeSet<TopicPartition>,
}

/// The offsets of all logs that the consumers read.
pub struct Logs {
    pub bounds: Lookup<Bounds>,
    /// The last stable offsets.
    stable: Lookup<i64>,
}

impl Logs {
    /// It also gives each consumer its partitions.
    pub fn look_up(
        cluster: &mut Cluster,
        consumers: &mut [Consumer],
        options: &LagOptions,
    ) -> Result<Self> {
        let mut topics = BTreeSet::from_iter(options.topics.iter().cloned());
        for consumer in consumers.iter_mut() {
            consumer.partitions = consumer.mentioned(options);
            topics.extend(consumer.topics(options));
        }
        cluster.refresh(Some(&Vec::from_iter(topics)))?;
        let mut ids = BTreeSet::new();
        for consumer in consumers.iter_mut().filter(|consumer| consumer.problem.is_none()) {
            consumer.add_whole_topics(cluster.topology(), options)?;
            if let Some(chosen) = &options.partitions {
                consumer.partitions.retain(|id| chosen.contains(&id.partition));
            }
            ids.extend(consumer.partitions.iter().cloned());
        }
        let bounds = cluster.bounds(&Vec::from_iter(ids), Isolation::ReadUncommitted)?;
        // These are looked up second, so only an open transaction puts one below its high watermark.
        let reachable = bounds.iter().filter(|(_, log)| log.is_ok()).map(|(id, _)| id.clone());
        let stable = cluster
            .offsets(&Vec::from_iter(reachable), OffsetSpec::Latest(Isolation::ReadCommitted))?;
        Ok(Self { bounds, stable })
    }
}

impl Consumer {
    pub fn new(name: &str, group: Group) -> Self {
        Self {
            name: name.into(),
            is_named: false,
            group,
            external: None,
            problem: None,
            partitions: BTreeSet::new(),
        }
    }

    /// The partitions of the chosen topics of which it says anything.
    fn mentioned(&self, options: &LagOptions) -> BTreeSet<TopicPartition> {
        let external = self.external.iter().flat_map(|offsets| offsets.starts.keys());
        let all = self
            .group
            .committed
            .keys()
            .chain(self.group.commit_errors.keys())
            .chain(self.group.assigned())
            .chain(external);
        all.filter(|id| options.topics.is_empty() || options.topics.contains(&id.topic))
            .cloned()
            .collect()
    }

    /// Those of the chosen topics that it reads. A named group is expected to read them all.
    fn topics(&self, options: &LagOptions) -> BTreeSet<String> {
        let is_chosen =
            |topic: &&String| options.topics.is_empty() || options.topics.contains(topic);
        let subscribed = self.group.subscribed.iter().filter(is_chosen);
        let expected = options.topics.iter().filter(|_| self.is_named);
        let mentioned = self.partitions.iter().map(|id| &id.topic);
        mentioned.chain(subscribed).chain(expected).cloned().collect()
    }

    /// Whether it may read a chosen partition.
    pub fn is_relevant(&self) -> bool {
        self.is_named || !self.partitions.is_empty() || self.group.may_read_any_topic()
    }

    /// Adds every partition of its topics, even those of which it says nothing. A group without members
    /// may have been given only some, as Kafka's console consumer is.
    fn add_whole_topics(&mut self, topology: &Topology, options: &LagOptions) -> Result<()> {
        if !self.is_named && self.group.members.is_empty() {
            return Ok(());
        }
        let topics = self.topics(options);
        let ids = &mut self.partitions;
        for topic in &topics {
            if let Some(known) = topology.topics.get(topic) {
                ids.extend(known.partitions.keys().map(|&p| TopicPartition::new(topic, p)));
            }
        }
        let all: BTreeSet<_> = ids.iter().map(|id| id.partition).collect();
        match options.partitions.iter().flatten().find(|number| !all.contains(number)) {
            Some(missing) if self.is_named && !all.is_empty() => Err(usage!(
                "--partitions lists {missing}, and the partitions of {} are {}",
                text::named("topic", &topics),
                text::ranges(all)
            )),
            _ => Ok(()),
        }
    }

    /// The brokers apply a share group's own level.
    pub fn isolation(&self, options: &LagOptions) -> Isolation {
        if self.group.share_lag.is_some() { Isolation::ReadUncommitted } else { options.isolation }
    }

    /// Without ages.
    pub fn snapshot(&self, cluster: &Cluster, logs: &Logs, options: &LagOptions) -> GroupSnapshot {
        let assigned_topics: BTreeSet<_> = self.group.assigned().map(|id| &id.topic).collect();
        let is_settled = self.group.state == "Stable" && !assigned_topics.is_empty();
        let row = |id: &TopicPartition| PartitionLag {
            unassigned: is_settled && !assigned_topics.contains(&id.topic),
            ..self.row(id, cluster, logs, self.isolation(options))
        };
        let has_no_rows = self
            .partitions
            .is_empty()
            .then(|| format!("group '{}' has committed no offsets", self.name));
        GroupSnapshot {
            name: self.name.clone(),
            is_named: self.is_named,
            is_share_group: self.group.share_lag.is_some(),
            state: if self.problem.is_some() { "Unknown".into() } else { self.group.state.clone() },
            members: (self.external.is_none() && self.problem.is_none())
                .then_some(self.group.members.len()),
            rows: self.partitions.iter().map(row).collect(),
            problem: self.problem.clone().or(has_no_rows),
        }
    }

    fn row(
        &self,
        id: &TopicPartition,
        cluster: &Cluster,
        logs: &Logs,
        isolation: Isolation,
    ) -> PartitionLag {
        let owner = self.group.owner(id);
        let mut row = PartitionLag {
            group: self.name.clone(),
            topic: id.topic.clone(),
            partition: id.partition,
            leader: cluster.topology().leader(id),
            committed: self.committed(id, None),
            member_id: owner.map(|member| member.id.clone()),
            client_id: owner.map(|member| member.client_id.clone()),
            host: owner.map(|member| member.host.clone()),
            ..PartitionLag::default()
        };
        let log = match logs.stable.get(id) {
            Some(Err(why)) if isolation == Isolation::ReadCommitted => Err(why),
            _ => logs.bounds[id].as_ref(),
        };
        match log {
            Ok(log) => {
                let stable =
                    logs.stable[id].as_ref().map_or(log.end, |&at| at.clamp(log.start, log.end));
                self.add_offsets(&mut row, *log, stable, isolation);
            }
            Err(why) if cluster.topology().partition(id).is_some() => {
                row.problem = Some(why.to_string())
            }
            Err(_) => {
                let why = cluster.why_missing(&id.topic);
                row.problem = why.or(Some("its topic has no such partition".into()));
            }
        }
        row
    }

    /// For a share group, puts the broker's figures in the place of those that the offsets gave.
    pub fn use_share_lag(&self, rows: &mut [PartitionLag]) {
        let Some(lags) = &self.group.share_lag else { return };
        for row in rows.iter_mut().filter(|row| row.lag.is_some()) {
            row.lag = lags.get(&row.id()).copied();
            row.backlog = row.lag;
            row.age_s = row.age_s.filter(|_| row.lag > Some(0));
            row.retention_used = row.retention_used.filter(|_| row.lag > Some(0));
            row.compacted &= row.lag > Some(0);
            row.problem = row
                .problem
                .take()
                .or(row.lag.is_none().then(|| "its coordinator tells no lag".into()));
        }
    }

    /// `readable` gives the offsets that stand for the two ends of a log.
    fn committed(&self, id: &TopicPartition, readable: Option<Bounds>) -> Option<i64> {
        let Some(external) = &self.external else { return self.group.committed.get(id).copied() };
        match *external.starts.get(id)? {
            Start::Offset(offset) => Some(offset),
            Start::Latest => Some(readable?.end),
            Start::Earliest | Start::Time(_) => Some(readable?.start),
        }
    }

    /// `stable` is the log's last stable offset.
    fn add_offsets(&self, row: &mut PartitionLag, log: Bounds, stable: i64, isolation: Isolation) {
        let id = row.id();
        let end = if isolation == Isolation::ReadCommitted { stable } else { log.end };
        row.committed = self.committed(&id, Some(Bounds { end, ..log }));
        let open = OpenTransaction { first_offset: stable, high_watermark: log.end, age_s: None };
        row.open_transaction = (stable < log.end).then_some(open);
        figures::fill_in(row, log, end);
        if row.backlog.is_none() {
            row.problem = Some(match (&self.external, self.group.commit_errors.get(&id)) {
                (Some(_), _) => {
                    "the given offsets leave it out; add it, or choose with --partitions".into()
                }
                (_, Some(&code)) => {
                    format!("the coordinator responded with {} for its commit", error_name(code))
                }
                (None, None) => "the group has committed no offset for it".into(),
            });
        } else if self.external.as_ref().is_some_and(|offsets| offsets.is_unconfirmed) {
            figures::allow_for_whole_log(row, log);
            row.problem.get_or_insert(spark_offsets::UNCONFIRMED.into());
        }
    }
}
