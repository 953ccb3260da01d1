//! Proves that a topic is a scratch topic of ours, and holds nobody else's records.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::stamp::Stamp;
use crate::kafka::cluster::{Bounds, Cluster};
use crate::measure::diagnose::KEY;
use crate::measure::ownership;
use crate::model::error::{Result, usage};
use crate::model::{Isolation, TopicPartition, text};

/// A topic with a newer record may be that of a run which is still going on.
const IN_USE: Duration = Duration::from_secs(30);
/// It has no effect on a topic that is not compacted, so it can hold our mark.
pub const MARK_SETTING: &str = "delete.retention.ms";

type Records = (TopicPartition, Range<i64>);

/// It depends on the cluster and the name, so that no copy of the topic's settings has it.
pub fn mark(cluster: &Cluster, name: &str) -> String {
    let cluster_id = cluster.topology().cluster_id.as_deref().unwrap_or_default();
    let checksum = crc_fast::crc32_iscsi(format!("fetchscope {cluster_id} {name}").as_bytes());
    (1_000_000_000 + u64::from(checksum)).to_string()
}

/// Changes nothing. Returns whether the topic exists, which it may only if an earlier run left it.
pub fn check(cluster: &mut Cluster, name: &str) -> Result<bool> {
    if name.starts_with("__") {
        return Err(usage!(
            "names that start with __ are for Kafka's own topics; give --scratch-topic another"
        ));
    } else if !cluster.has_topic(name)? {
        return ownership::require_unawaited_name(cluster, name).map(|()| false);
    }
    let exists = |why: &str| {
        usage!("topic '{name}' exists, and {why}; give --scratch-topic a name that no topic has")
    };
    let marks = cluster.topic_setting(MARK_SETTING, [name.to_owned()].into());
    if marks.get(name) != Some(&mark(cluster, name)) {
        return Err(exists("nothing proves that fetchscope left it"));
    }
    let logs = beyond(cluster.topic_bounds(name)?, &BTreeMap::new());
    if are_ours(cluster, &logs)? != Ok(true) {
        return Err(exists("another program may have written to it"));
    }
    let newest =
        cluster.first_records(&last_records(&logs), Isolation::ReadUncommitted, 8 << 20)?;
    let since = (jiff::Timestamp::now() - IN_USE).as_millisecond();
    if newest.values().flatten().any(|record| record.timestamp_ms > Some(since)) {
        let why = format!("another run wrote to it in the last {}", text::duration(IN_USE));
        return Err(exists(&why));
    }
    ownership::require_unread_topic(cluster, name).map(|()| true)
}

/// The records of each log beyond its offset in `known`.
pub fn beyond(
    logs: BTreeMap<TopicPartition, Bounds>,
    known: &BTreeMap<TopicPartition, i64>,
) -> Vec<Records> {
    let logs = logs.into_iter().map(|(id, log)| {
        let start = known.get(&id).map_or(log.start, |&end| end.max(log.start));
        (id, start..log.end)
    });
    logs.filter(|(_, offsets)| !offsets.is_empty()).collect()
}

fn last_records(logs: &[Records]) -> Vec<Records> {
    logs.iter().map(|(id, offsets)| (id.clone(), offsets.end - 1..offsets.end)).collect()
}

/// Whether we wrote all of these, or why that could not be found out.
///
/// Our records are numbered, so a last one whose number is its offset leaves no place for any other.
/// After a batch that a broker refused, the numbers run ahead, and every record is read.
pub fn are_ours(cluster: &mut Cluster, logs: &[Records]) -> Result<Result<bool, String>> {
    let last = last_records(logs);
    let is_in_place = |offset, key: &[u8], value: &[u8]| number(key, value) == Some(offset);
    let may_be_ours = |offset, key: &[u8], value: &[u8]| number(key, value) >= Some(offset);
    match cluster.all_records(last.clone(), is_in_place)? {
        Ok(false) if cluster.all_records(last, may_be_ours)? == Ok(true) => {
            cluster.all_records(logs.to_vec(), may_be_ours)
        }
        outcome => Ok(outcome),
    }
}

fn number(key: &[u8], value: &[u8]) -> Option<i64> {
    Stamp::of(value).filter(|_| key == KEY).map(|stamp| stamp.sequence as i64)
}
