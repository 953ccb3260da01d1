//! Measures how far consumer groups are behind.

mod figures;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Start, spark_offsets};
use crate::kafka::cluster::{Cluster, FIRST_RECORD_BUDGET, Group, OffsetSpec};
use crate::kafka::protocol::records::FirstRecord;
use crate::model::error::Result;
use crate::model::{GroupSnapshot, Isolation, PartitionLag, TopicPartition};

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

/// The first unread records by partition and offset, cached so that a watch fetches each only once.
pub type FirstRecords = BTreeMap<(TopicPartition, i64), FirstRecord>;

pub fn poll(
    cluster: &mut Cluster,
    subject: &OffsetSource,
    topic: Option<&String>,
    needs_ages: bool,
    first_records: &mut FirstRecords,
) -> Result<GroupSnapshot> {
    cluster.with_timeout(POLL_TIMEOUT, |cluster| {
        // Commits are read before end offsets, so that a fast consumer is never ahead of the log.
        let (name, group, external) = match subject {
            OffsetSource::Group { name, share } => {
                (name.clone(), cluster.group(name, *share)?, None)
            }
            OffsetSource::Offsets(given) => (
                "offsets".into(),
                Ok(Group { state: "External".into(), ..Group::default() }),
                Some(spark_offsets::load("--offsets-json", given, topic)?),
            ),
        };
        let budget = if needs_ages { 1 << 30 } else { FIRST_RECORD_BUDGET };
        let mut snapshot = GroupSnapshot {
            name,
            state: "Unknown".into(),
            members: 0,
            rows: Vec::new(),
            problem: None,
        };
        match group {
            Ok(group) => {
                snapshot.rows = rows(
                    cluster,
                    &snapshot.name,
                    &group,
                    external.as_ref(),
                    topic,
                    budget,
                    first_records,
                )?;
                snapshot.problem = snapshot
                    .rows
                    .is_empty()
                    .then(|| format!("group '{}' has committed no offsets", snapshot.name));
                snapshot.state = group.state;
                snapshot.members = group.members;
            }
            Err(why) => snapshot.problem = Some(why),
        }
        Ok(snapshot)
    })
}

fn rows(
    cluster: &mut Cluster,
    name: &str,
    group: &Group,
    external: Option<&BTreeMap<TopicPartition, Start>>,
    topic: Option<&String>,
    budget: u32,
    first_records: &mut FirstRecords,
) -> Result<Vec<PartitionLag>> {
    let named = group
        .committed
        .keys()
        .chain(group.owners.keys())
        .chain(external.into_iter().flat_map(BTreeMap::keys));
    let mut ids: BTreeSet<_> =
        named.filter(|id| topic.is_none_or(|topic| id.topic == *topic)).cloned().collect();
    let topics = Vec::from_iter(
        ids.iter().map(|id| &id.topic).chain(topic).cloned().collect::<BTreeSet<_>>(),
    );
    cluster.refresh(Some(&topics))?;
    if external.is_none() {
        for topic in &topics {
            if let Some(known) = cluster.topology().topics.get(topic) {
                ids.extend(known.partitions.keys().map(|&p| TopicPartition::new(topic, p)));
            }
        }
    }
    let logs =
        cluster.bounds(&Vec::from_iter(ids), OffsetSpec::Earliest, Isolation::ReadUncommitted)?;
    let committed = |id: &TopicPartition| match external.map(|starts| starts[id]) {
        None => group.committed.get(id).copied(),
        Some(Start::Offset(offset)) => Some(offset),
        Some(start) => logs[id]
            .as_ref()
            .ok()
            .map(|log| if start == Start::Latest { log.end } else { log.start }),
    };

    let unread = logs.iter().filter_map(|(id, log)| {
        Some((id.clone(), figures::unread(committed(id), *log.as_ref().ok()?)?))
    });
    let unread: BTreeMap<_, _> = unread.collect();
    update_first_records(cluster, &unread, budget, first_records)?;

    let now_ms = jiff::Timestamp::now().as_millisecond();
    let row = |(id, log): (&TopicPartition, &Result<_, String>)| {
        let owner = group.owners.get(id);
        let mut row = PartitionLag {
            group: name.into(),
            topic: id.topic.clone(),
            partition: id.partition,
            leader: cluster.topology().leader(id),
            committed: committed(id),
            member_id: owner.map(|member| member.id.clone()),
            client_id: owner.map(|member| member.client_id.clone()),
            host: owner.map(|member| member.host.clone()),
            ..PartitionLag::default()
        };
        let log = log.clone().map_err(|why| match cluster.topology().partition(id) {
            None => "the cluster shows no such partition".into(),
            Some(_) => why,
        });
        figures::fill_in(
            &mut row,
            log,
            unread.get(id).and_then(|range| first_records.get(&(id.clone(), range.start))),
            now_ms,
        );
        if let Some(lags) = group.share_lag.as_ref().filter(|_| row.lag.is_some()) {
            row.lag = lags.get(id).copied();
            row.backlog = row.lag;
            row.age_s = row.age_s.filter(|_| row.lag > Some(0));
        }
        row
    };
    Ok(logs.iter().map(row).collect())
}

/// Forgets the records that the group has moved past, and fetches the missing ones. The partitions
/// with the most lag come first, in case the budget runs out.
fn update_first_records(
    cluster: &mut Cluster,
    unread: &BTreeMap<TopicPartition, std::ops::Range<i64>>,
    budget: u32,
    first_records: &mut FirstRecords,
) -> Result<()> {
    first_records.retain(|(id, start), first| {
        first.timestamp_ms.is_some() && unread.get(id).is_some_and(|range| range.start == *start)
    });
    let new = unread
        .iter()
        .filter(|(id, range)| !first_records.contains_key(&((*id).clone(), range.start)));
    let mut new: Vec<_> = new.map(|(id, range)| (id.clone(), range.clone())).collect();
    new.sort_by_key(|(_, range)| range.start - range.end);
    first_records.extend(
        cluster
            .first_records(&new, budget)?
            .into_iter()
            .map(|(id, first)| ((id.clone(), unread[&id].start), first)),
    );
    Ok(())
}
