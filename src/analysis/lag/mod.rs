//! Judges a group's lag: its level, which broker or member has it, and its trend.

mod gate;
mod locate;
mod shared;
mod trend;

use std::collections::BTreeMap;

pub use gate::{Gate, Thresholds};
pub use shared::{affected_groups, shared_broker};
pub use trend::{History, MIN_POLLS};

use crate::model::{
    BrokerId, BrokerTotal, GroupLag, GroupSnapshot, Level, PartitionLag, ReadQuota, Seconds,
    TopicTotal, Total, Trend, TrendKind,
};

/// If both a broker and a member hold the lag, one whose share is smaller by more is not named.
const LAG_SHARE_MARGIN: f64 = 0.05;

/// A quota holds a consumer for up to Kafka's window of 11 s, and its next commit takes some seconds more.
const LONGEST_THROTTLE: Seconds = Seconds(20.0);

/// Adds a group's newest figures to its history, and lets the trend raise or lower its level. `quota` looks
/// up that of its members.
pub fn apply_trend(
    group: &mut GroupLag,
    rows: &[PartitionLag],
    gate: &Gate,
    history: &mut History,
    (at_s, window_s): (f64, f64),
    quota: impl FnOnce() -> Option<ReadQuota>,
) {
    history.add(at_s, rows, group.status, window_s);
    group.trend = history.trend();
    let may_be_throttled = |trend: &Trend| {
        matches!(trend.kind, TrendKind::Stopped | TrendKind::Stalled)
            && trend.window_s * 0.5 < LONGEST_THROTTLE
    };
    if group.trend.as_ref().is_some_and(may_be_throttled) {
        group.quota = quota();
        group.trend = history.trend_with(group.quota.is_some());
    }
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

/// Keeps a group without consumers from paging, if it was left long ago. Every partition with
/// something to read must show that, since one alone may have been stuck while the group ran.
pub fn mark_abandoned(group: &mut GroupLag, rows: &mut [PartitionLag]) {
    let long_ago = Seconds(f64::from(GroupLag::ABANDONED_AFTER_DAYS) * 86_400.0);
    let is_old = |row: &PartitionLag| row.age_s >= Some(long_ago);
    let says_nothing = |row: &PartitionLag| row.committed.is_none() || row.backlog == Some(0);
    if !rows.iter().any(is_old) || !rows.iter().all(|row| is_old(row) || says_nothing(row)) {
        return;
    }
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

fn leader(row: &PartitionLag) -> Option<BrokerId> {
    row.leader
}

/// Its id, and its client id.
fn member(row: &PartitionLag) -> Option<(String, String)> {
    row.member_id.clone().zip(row.client_id.clone())
}

/// Whether the backlog sits on one broker or member, so that its partitions' writes matter.
pub fn is_uneven(rows: &[PartitionLag]) -> bool {
    locate::holder(rows, leader).is_some() || locate::holder(rows, member).is_some()
}

/// Sets the level of each partition, and returns the group's totals.
pub fn judge(snapshot: &mut GroupSnapshot, gate: &Gate) -> GroupLag {
    for row in &mut snapshot.rows {
        gate.judge(row);
    }
    let rows = &snapshot.rows;
    let total = Total::of(&snapshot.rows);
    let worst = rows.iter().map(|row| row.status).max().unwrap_or(Level::Unknown);
    let broker = locate::holder(rows, leader);
    let member = locate::holder(rows, self::member);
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
        no_threshold: !gate.is_set(),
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
        hot_partition: locate::hot_partition(rows, leader)
            .or(locate::hot_partition(rows, self::member)),
        quota: None,
        next: None,
        trend: None,
        why: None,
        rates: None,
        member_rates: Vec::new(),
        samples: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_abandoned_only_if_all_that_it_has_left_unread_is_old() {
        let gate = Gate { partition: Thresholds { warn: None, page: Some(10) }, ..Gate::default() };
        let level = |partitions: &[(u64, Option<f64>)]| {
            let row = |&(backlog, days): &(u64, Option<f64>)| PartitionLag {
                committed: Some(0),
                backlog: Some(backlog),
                age_s: days.map(|days| Seconds(days * 86_400.0)),
                ..PartitionLag::default()
            };
            let mut snapshot = GroupSnapshot {
                name: "app".into(),
                is_named: false,
                is_share_group: false,
                state: "Empty".into(),
                members: Some(0),
                rows: partitions.iter().map(row).collect(),
                problem: None,
            };
            let mut group = judge(&mut snapshot, &gate);
            mark_abandoned(&mut group, &mut snapshot.rows);
            group.status
        };
        assert_eq!(level(&[(500, Some(3.1)), (0, None)]), Level::Warn);
        assert_eq!(level(&[(500, Some(2.9))]), Level::Page);
        assert_eq!(level(&[(500, Some(6.0)), (500, Some(0.1))]), Level::Page);
        assert_eq!(level(&[(500, Some(6.0)), (500, None)]), Level::Page);
    }
}
