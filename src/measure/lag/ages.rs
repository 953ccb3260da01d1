//! Reads the records that tell how old a backlog and an open transaction are.

use std::collections::BTreeMap;
use std::ops::Range;

use super::figures;
use crate::kafka::cluster::{Bounds, Cluster, Lookup, Retention};
use crate::kafka::protocol::records::FirstRecord;
use crate::model::error::Result;
use crate::model::{Isolation, PartitionLag, TopicPartition};

/// The records that a watch has read already, so that it fetches each only once.
#[derive(Default)]
pub struct AgeCache {
    unread: Cached,
    transactions: Cached,
}

/// Each partition's record, with the offset from which it was sought.
type Cached = BTreeMap<TopicPartition, (i64, FirstRecord)>;

/// Adds the ages to `rows`, and corrects their backlogs. It reads at most `budget` from a broker
/// for each of the two kinds.
pub fn add(
    rows: &mut [PartitionLag],
    logs: &Lookup<Bounds>,
    cluster: &mut Cluster,
    (isolation, budget): (Isolation, u32),
    retention: &BTreeMap<String, Retention>,
    cache: &mut AgeCache,
) -> Result<()> {
    let unread = rows.iter().filter_map(|row| {
        let readable = Bounds { end: row.end_offset?, ..*logs[&row.id()].as_ref().ok()? };
        Some((row.id(), figures::unread(row.committed, readable)?))
    });
    let unread = first_records(cluster, unread.collect(), isolation, budget, &mut cache.unread)?;
    let held_back = rows.iter().filter_map(|row| {
        row.awaited_transaction().map(|open| (row.id(), open.first_offset..open.high_watermark))
    });
    let uncommitted = Isolation::ReadUncommitted;
    let held_back =
        first_records(cluster, held_back.collect(), uncommitted, budget, &mut cache.transactions)?;
    let now_ms = jiff::Timestamp::now().as_millisecond();
    for row in rows {
        if let Some(first) = unread.get(&row.id()) {
            figures::add_first_record(row, first, now_ms);
            if let (Ok(first), Some(&retention)) = (first, retention.get(&row.topic)) {
                row.retention_used = figures::retention_used(row, first, retention);
            }
        }
        if let (Some(first), Some(open)) = (held_back.get(&row.id()), &mut row.open_transaction) {
            let age = figures::age(first, now_ms);
            open.age_s = age.as_ref().ok().copied();
            if row.backlog == Some(0) {
                figures::set_age(row, age);
            }
        }
    }
    Ok(())
}

/// Fetches the records that `cached` lacks, and forgets those that are no longer wanted. The longest
/// ranges come first, in case the budget runs out.
fn first_records(
    cluster: &mut Cluster,
    wanted: BTreeMap<TopicPartition, Range<i64>>,
    isolation: Isolation,
    budget: u32,
    cached: &mut Cached,
) -> Result<Lookup<FirstRecord>> {
    cached.retain(|id, (from, _)| wanted.get(id).is_some_and(|range| range.start == *from));
    let mut new: Vec<_> =
        wanted.clone().into_iter().filter(|(id, _)| !cached.contains_key(id)).collect();
    new.sort_by_key(|(_, range)| range.start - range.end);
    let mut found = cluster.first_records(&new, isolation, budget)?;
    found.extend(cached.iter().map(|(id, (_, first))| (id.clone(), Ok(*first))));
    for (id, first) in &found {
        if let Ok(first @ FirstRecord { timestamp_ms: Some(_), .. }) = first {
            cached.insert(id.clone(), (wanted[id].start, *first));
        }
    }
    Ok(found)
}
