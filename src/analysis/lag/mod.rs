//! Judges a group's lag: its level, where it sits, and how it moves.

mod gate;
mod locate;
mod trend;

use std::collections::BTreeMap;

pub use gate::{Gate, Thresholds};
pub use trend::{History, MIN_POLLS};

use crate::model::{BrokerTotal, GroupLag, GroupSnapshot, Level, PartitionLag, TopicTotal, Total};

/// Adds a group's newest figures to its history, and lets the trend raise or lower its level.
pub fn apply_trend(
    group: &mut GroupLag,
    rows: &[PartitionLag],
    history: &mut History,
    at_s: f64,
    window_s: f64,
) {
    history.add(at_s, rows, group.status, window_s);
    group.trend = history.trend();
    if let Some(trend) = &group.trend {
        group.status = history.adjust_level(group.status, trend.kind);
    }
    // A level that the trend lowered must not hide a partition whose lag is unknown.
    if rows.iter().any(|row| row.status == Level::Unknown) {
        group.status = group.status.max(Level::Unknown);
    }
}

fn totals<K: Ord>(
    rows: &[PartitionLag],
    key: impl Fn(&PartitionLag) -> Option<K>,
) -> impl Iterator<Item = (K, Total)> {
    let mut parts = BTreeMap::<K, Vec<_>>::new();
    rows.iter().for_each(|row| {
        key(row).into_iter().for_each(|key| parts.entry(key).or_default().push(row))
    });
    parts.into_iter().map(|(key, rows)| (key, Total::of(rows))).collect::<Vec<_>>().into_iter()
}

/// Sets the level of each partition, and returns the group's totals.
pub fn judge(seen: &mut GroupSnapshot, gate: &Gate) -> GroupLag {
    seen.rows.iter_mut().for_each(|row| gate.judge(row));
    let (rows, total) = (&seen.rows, Total::of(&seen.rows));
    let worst = rows.iter().map(|row| row.status).max().unwrap_or(Level::Unknown);
    let broker = locate::holder(rows, |row| row.leader);
    let member = locate::holder(rows, |row| row.member_id.clone().zip(row.client_id.clone()));
    // Where both hold it, the one that holds clearly more explains it better.
    let stands = |share: f64, other: Option<f64>| other.is_none_or(|other| share + 0.05 >= other);
    let (broker_share, member_share) = (broker.as_ref().map(|b| b.1), member.as_ref().map(|m| m.1));
    let on_broker = broker.filter(|found| stands(found.1, member_share)).map(|found| found.0);
    GroupLag {
        group: seen.name.clone(),
        state: seen.state.clone(),
        members: seen.members as u64,
        status: worst.max(gate.total.level(total.backlog.unwrap_or(0))),
        total,
        topics: totals(rows, |row| Some(row.topic.clone()))
            .map(|(topic, total)| TopicTotal { topic, total })
            .collect(),
        brokers: totals(rows, |row| row.leader)
            .map(|(id, total)| BrokerTotal { id, total })
            .collect(),
        on_broker,
        on_member: member.filter(|found| stands(found.1, broker_share)).map(|found| found.0.1),
        next: None,
        trend: None,
    }
}
