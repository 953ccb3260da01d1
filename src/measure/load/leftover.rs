//! Proves that a topic is a scratch topic of ours, and holds nobody else's records.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::stamp::Stamp;
use crate::kafka::cluster::Cluster;
use crate::measure::diagnose::KEY;
use crate::measure::ownership;
use crate::model::error::{Result, usage};
use crate::model::{Isolation, TopicPartition, text};

/// A topic with a newer record may be that of a run which is still going on.
const IN_USE: Duration = Duration::from_secs(30);
/// It has no effect on a topic that is not compacted, so it can hold our mark.
pub const MARK_SETTING: &str = "delete.retention.ms";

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
    let last = last_records(cluster, name, &BTreeMap::new())?;
    if cluster.all_records(last.clone(), ends_own_log)? != Ok(true) {
        return Err(exists("another program may have written to it"));
    }
    let newest = cluster.first_records(&last, Isolation::ReadUncommitted, 8 << 20)?;
    let since = (jiff::Timestamp::now() - IN_USE).as_millisecond();
    if newest.values().flatten().any(|record| record.timestamp_ms > Some(since)) {
        let why = format!("another run wrote to it in the last {}", text::duration(IN_USE));
        return Err(exists(&why));
    }
    ownership::require_unread_topic(cluster, name).map(|()| true)
}

/// Of each log that has records beyond its offset in `known`.
pub fn last_records(
    cluster: &mut Cluster,
    name: &str,
    known: &BTreeMap<TopicPartition, i64>,
) -> Result<Vec<(TopicPartition, Range<i64>)>> {
    let mut logs = cluster.topic_bounds(name)?;
    logs.retain(|id, log| log.start < log.end && known.get(id) < Some(&log.end));
    Ok(logs.into_iter().map(|(id, log)| (id, log.end - 1..log.end)).collect())
}

/// Whether this record and all before it are ours. Any other would have pushed its offset beyond its number.
pub fn ends_own_log(offset: i64, key: &[u8], value: &[u8]) -> bool {
    key == KEY && Stamp::of(value).is_some_and(|stamp| offset as u64 <= stamp.sequence)
}
