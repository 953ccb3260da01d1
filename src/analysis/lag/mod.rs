//! Judges a group's lag: its level, which broker or member has it, and its trend.

mod gate;
mod locate;
mod shared;
mod trend;

use std::collections::BTreeMap;

pub use gate::{Gate, Thresholds};
pub use shared::{affected_groups, shared_broker};
pub use trend::{History, MIN_POLLS};

use crate::analysis::thresholds::LAG_SHARE_MARGIN;
use crate::model::{
    BrokerTotal, GroupLag, GroupSnapshot, Level, PartitionLag, TopicTotal, Total, TrendKind,
};

/// Adds a group's newest figures to its history, and lets the trend raise or lower its level.
pub fn apply_trend(
    group: &mut GroupLag,
    rows: &[PartitionLag],
    gate: &Gate,
    history: &mut History,
    at_s: f64,
    window_s: f64,
) {
    history.add(at_s, rows, group.status, window_s);
    group.trend = history.trend();
    if let Some(trend) = &group.trend {
        group.status = history.adjust_level(group.status, trend.kind);
    }
    // A trend is that of what can be consumed, which may have caught up beside a backlog.
    if let Some(trend) = &mut group.trend
        && trend.kind == TrendKind::CaughtUp
        && rows.iter().any(PartitionLag::has_unread)
    {
        trend.kind = TrendKind::Steady;
    }
    // A trend lowers no level that is unknown, or that rests on a guessed position or on a backlog
    // which nobody can consume.
    let is_beyond_trend = |row: &&PartitionLag| {
        row.status == Level::Unknown
            || row.backlog_at_most.is_some()
            || row.consumable_backlog().map(|part| 2 * part) < row.backlog
            || row.awaited_transaction().is_some()
    };
    let beyond: Vec<_> = rows.iter().filter(is_beyond_trend).cloned().collect();
    let levels = beyond.iter().map(|row| row.status).chain([gate.total_level(&beyond)]);
    group.status = levels.fold(group.status, Level::max);
}

/// Without a consumer, a backlog says nothing about the broker on which it lies.
pub fn clear_idle_group(group: &mut GroupLag, snapshot: &GroupSnapshot) {
    if snapshot.is_idle(group.trend.as_ref()) {
        group.on_broker = None;
    }
}

/// Keeps a group in which nobody consumes from paging.
pub fn mark_abandoned(group: &mut GroupLag, rows: &mut [PartitionLag]) {
    group.abandoned = true;
    group.status = group.status.min(Level::Warn);
    for row in rows {
        row.status = row.status.min(Level::Warn);
    }
}

/// Sums the rows by `key`, and leaves out those without one.
fn totals<K: Ord>(
    rows: &[PartitionLag],
    key: impl Fn(&PartitionLag) -> Option<K>,
) -> impl Iterator<Item = (K, Total)> {
    let mut parts = BTreeMap::<K, Vec<_>>::new();
    for row in rows {
        if let Some(key) = key(row) {
            parts.entry(key).or_default().push(row);
        }
    }
    parts.into_iter().map(|(key, rows)| (key, Total::of(rows)))
}

/// Sets the level of each partition, and returns the group's totals.
pub fn judge(snapshot: &mut GroupSnapshot, gate: &Gate) -> GroupLag {
    for row in &mut snapshot.rows {
        gate.judge(row);
    }
    let rows = &snapshot.rows;
    let total = Total::of(&snapshot.rows);
    let worst = rows.iter().map(|row| row.status).max().unwrap_or(Level::Unknown);
    let broker = locate::holder(rows, |row| row.leader);
    let member = locate::holder(rows, |row| row.member_id.clone().zip(row.client_id.clone()));
    let is_named = |share: f64, other: Option<f64>| {
        other.is_none_or(|other| share + LAG_SHARE_MARGIN >= other)
    };
    let broker_share = broker.as_ref().map(|(_, share)| *share);
    let member_share = member.as_ref().map(|(_, share)| *share);
    let on_broker = broker.filter(|(_, share)| is_named(*share, member_share)).map(|(id, _)| id);
    GroupLag {
        group: snapshot.name.clone(),
        state: snapshot.state.clone(),
        members: snapshot.members.unwrap_or(0) as u64,
        abandoned: false,
        status: worst.max(gate.total_level(rows)),
        total,
        topics: totals(rows, |row| Some(row.topic.clone()))
            .map(|(topic, total)| TopicTotal { topic, total })
            .collect(),
        brokers: totals(rows, |row| row.leader)
            .map(|(id, total)| BrokerTotal { id, total })
            .collect(),
        on_broker,
        on_member: member
            .filter(|(_, share)| is_named(*share, broker_share))
            .map(|((_, client_id), _)| client_id),
        next: None,
        trend: None,
    }
}
