//! Measures how far consumer groups are behind.

mod ages;
mod figures;

use std::collections::BTreeSet;
use std::time::Duration;

pub use ages::AgeCache;

use super::Start;
use super::spark_offsets::{self, Offsets};
use crate::kafka::cluster::{Bounds, Cluster, FIRST_RECORD_BUDGET, Group, OffsetSpec};
use crate::kafka::protocol::error_name;
use crate::model::error::{Result, usage};
use crate::model::{GroupSnapshot, Isolation, OpenTransaction, PartitionLag, TopicPartition, text};

/// The timeout of each request. A lag check must finish even while a broker does not respond.
const POLL_TIMEOUT: Duration = Duration::from_secs(3);

pub enum OffsetSource {
    Group {
        name: String,
        share: bool,
    },
    /// Offsets kept outside Kafka, as `--offsets-json` names them. Each poll reads them again.
    Offsets(String),
}

pub struct LagOptions {
    /// Only these, unless it is empty.
    pub topics: Vec<String>,
    /// Only these of each topic.
    pub partitions: Option<BTreeSet<i32>>,
    /// The level at which the consumers read.
    pub isolation: Isolation,
    /// Whether a gate needs every age, so that more may be read for them.
    pub needs_ages: bool,
}

/// A group, or offsets in its place.
struct Consumer {
    name: String,
    group: Group,
    external: Option<Offsets>,
}

pub fn poll(
    cluster: &mut Cluster,
    subject: &OffsetSource,
    options: &LagOptions,
    cache: &mut AgeCache,
) -> Result<GroupSnapshot> {
    cluster.with_timeout(POLL_TIMEOUT, |cluster| {
        // Commits are read before end offsets, so that a fast consumer is never ahead of the log.
        let consumer = match subject {
            OffsetSource::Group { name, share } => match cluster.group(name, *share)? {
                Ok(group) => Consumer { name: name.clone(), group, external: None },
                Err(why) => {
                    let (name, state) = (name.clone(), "Unknown".into());
                    return Ok(GroupSnapshot {
                        name,
                        state,
                        members: None,
                        rows: Vec::new(),
                        problem: Some(why),
                    });
                }
            },
            OffsetSource::Offsets(given) => Consumer {
                name: "offsets".into(),
                group: Group::external(),
                external: Some(spark_offsets::progress("--offsets-json", given, &options.topics)?),
            },
        };
        let rows = rows(cluster, &consumer, options, cache)?;
        let Consumer { name, group, external } = consumer;
        Ok(GroupSnapshot {
            problem: rows.is_empty().then(|| format!("group '{name}' has committed no offsets")),
            members: external.is_none().then_some(group.members.len()),
            state: group.state,
            name,
            rows,
        })
    })
}

/// Every partition of the consumer's topics, even those of which it says nothing.
fn partitions(
    cluster: &mut Cluster,
    consumer: &Consumer,
    options: &LagOptions,
) -> Result<Vec<TopicPartition>> {
    let Consumer { group, external, .. } = consumer;
    let external = external.iter().flat_map(|offsets| offsets.starts.keys());
    let named = group
        .committed
        .keys()
        .chain(group.commit_errors.keys())
        .chain(group.assigned())
        .chain(external);
    let is_chosen =
        |id: &&TopicPartition| options.topics.is_empty() || options.topics.contains(&id.topic);
    let mut ids: BTreeSet<_> = named.filter(is_chosen).cloned().collect();
    let topics: BTreeSet<_> =
        ids.iter().map(|id| &id.topic).chain(&options.topics).cloned().collect();
    cluster.refresh(Some(&Vec::from_iter(topics.clone())))?;
    for topic in &topics {
        if let Some(known) = cluster.topology().topics.get(topic) {
            ids.extend(known.partitions.keys().map(|&p| TopicPartition::new(topic, p)));
        }
    }
    if let Some(chosen) = options.partitions.as_ref().filter(|_| !ids.is_empty()) {
        let all: BTreeSet<_> = ids.iter().map(|id| id.partition).collect();
        if let Some(missing) = chosen.iter().find(|number| !all.contains(number)) {
            return Err(usage!(
                "--partitions lists {missing}, and the partitions of {} are {}",
                text::named("topic", &topics),
                text::ranges(all)
            ));
        }
        ids.retain(|id| chosen.contains(&id.partition));
    }
    Ok(Vec::from_iter(ids))
}

fn rows(
    cluster: &mut Cluster,
    consumer: &Consumer,
    options: &LagOptions,
    cache: &mut AgeCache,
) -> Result<Vec<PartitionLag>> {
    let ids = partitions(cluster, consumer, options)?;
    let mut logs = cluster.bounds(&ids, Isolation::ReadUncommitted)?;
    // These are looked up second, so only an open transaction puts one below its high watermark.
    let reachable = logs.iter().filter(|(_, log)| log.is_ok()).map(|(id, _)| id.clone());
    let stable = cluster
        .offsets(&Vec::from_iter(reachable), OffsetSpec::Latest(Isolation::ReadCommitted))?;
    // The brokers apply a share group's own level.
    let isolation = if consumer.group.share_lag.is_some() {
        Isolation::ReadUncommitted
    } else {
        options.isolation
    };
    for (id, why) in stable.iter().filter_map(|(id, offset)| Some((id, offset.as_ref().err()?))) {
        if isolation == Isolation::ReadCommitted {
            logs.insert(id.clone(), Err(why.clone()));
        }
    }
    let assigned_topics: BTreeSet<_> = consumer.group.assigned().map(|id| &id.topic).collect();
    let is_settled = consumer.group.state == "Stable" && !assigned_topics.is_empty();
    let mut rows = Vec::new();
    for (id, log) in &logs {
        let owner = consumer.group.owner(id);
        let mut row = PartitionLag {
            group: consumer.name.clone(),
            topic: id.topic.clone(),
            partition: id.partition,
            leader: cluster.topology().leader(id),
            committed: consumer.committed(id, None),
            unassigned: is_settled && !assigned_topics.contains(&id.topic),
            member_id: owner.map(|member| member.id.clone()),
            client_id: owner.map(|member| member.client_id.clone()),
            host: owner.map(|member| member.host.clone()),
            ..PartitionLag::default()
        };
        match log {
            Ok(log) => {
                let stable =
                    stable[id].as_ref().map_or(log.end, |&at| at.clamp(log.start, log.end));
                consumer.add_offsets(&mut row, *log, stable, isolation);
            }
            Err(why) if cluster.topology().partition(id).is_some() => {
                row.problem = Some(why.to_string())
            }
            Err(_) => {
                let why = cluster.why_missing(&id.topic);
                row.problem = why.or(Some("its topic has no such partition".into()));
            }
        }
        rows.push(row);
    }
    let budget = if options.needs_ages { 1 << 30 } else { FIRST_RECORD_BUDGET };
    ages::add(&mut rows, &logs, cluster, (isolation, budget), cache)?;
    if let Some(lags) = &consumer.group.share_lag {
        for row in rows.iter_mut().filter(|row| row.lag.is_some()) {
            row.lag = lags.get(&row.id()).copied();
            row.backlog = row.lag;
            row.age_s = row.age_s.filter(|_| row.lag > Some(0));
            row.problem = row
                .problem
                .take()
                .or(row.lag.is_none().then(|| "its coordinator tells no lag".into()));
        }
    }
    let lagging = rows.iter().filter(|row| row.backlog > Some(0)).map(|row| row.topic.clone());
    let compacted = cluster.compacted(lagging.collect());
    for row in &mut rows {
        row.compacted = row.backlog > Some(0) && (row.compacted || compacted.contains(&row.topic));
    }
    Ok(rows)
}

impl Consumer {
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
