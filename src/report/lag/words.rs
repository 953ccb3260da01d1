//! The sentences and the warnings of `lag`.

use std::collections::{BTreeMap, BTreeSet};

use super::badness;
use super::reasons::stated_quota;
use crate::model::error::Error;
use crate::model::{
    GroupLag, GroupSnapshot, Lag, Level, PartitionLag, TrendKind, Warning, WarningCode, name, text,
};
use crate::report::events::outdated_summary;

/// `sentences` holds one for each of `groups`. Of many, only the worst are kept.
pub fn summary(groups: &[GroupLag], sentences: &[String]) -> String {
    const MAX_SENTENCES: usize = 5;
    if groups.len() <= MAX_SENTENCES {
        return sentences.join(" ");
    }
    let mut ranked: Vec<_> = groups.iter().zip(sentences).collect();
    ranked.sort_by_key(|(group, _)| std::cmp::Reverse(badness(group)));
    let worst: Vec<_> =
        ranked.iter().take(MAX_SENTENCES).map(|(_, sentence)| sentence.as_str()).collect();
    format!("{} {}", levels(groups), worst.join(" "))
}

/// How many of the groups are at each level.
pub fn levels(groups: &[GroupLag]) -> String {
    let levels =
        [Level::Page, Level::Unknown, Level::Warn, Level::Ok].into_iter().filter_map(|level| {
            let count = groups.iter().filter(|group| group.status == level).count() as u64;
            (count > 0).then(|| format!("{} with the status {}", text::count(count), name(level)))
        });
    format!("Of {}: {}.", text::counted(groups.len() as u64, "group"), text::list(levels))
}

/// A sentence on one group.
pub fn sentence(group: &GroupLag, seen: &GroupSnapshot) -> String {
    let clause = seen.problem.clone().unwrap_or_else(|| describe(group, seen));
    format!("{}.", text::capitalised(&clause))
}

fn describe(group: &GroupLag, seen: &GroupSnapshot) -> String {
    let rows = &seen.rows;
    let bound = if rows.iter().any(|row| row.compacted) { "at most " } else { "" };
    let backlog = group
        .total
        .backlog
        .map_or("an unknown backlog".into(), |n| format!("a backlog of {bound}{}", text::count(n)));
    let mut clauses = vec![format!("group '{}' has {backlog}", group.group)];
    for level in [Level::Page, Level::Unknown, Level::Warn] {
        let ids: Vec<_> =
            rows.iter().filter(|row| row.status == level).map(PartitionLag::id).collect();
        match ids.len() {
            0 => {}
            1..=3 => clauses.push(format!("the status is {} for {}", name(level), text::list(ids))),
            many => clauses.push(format!(
                "the status is {} for {}",
                name(level),
                text::counted(many as u64, "partition")
            )),
        }
    }
    clauses.extend(unconsumed(group, seen));
    clauses.extend(group.trend.as_ref().map(|trend| {
        let those = text::named("partition", &trend.partitions);
        match trend.kind {
            TrendKind::CaughtUp => "it has caught up".into(),
            TrendKind::Steady => "it is steady".into(),
            TrendKind::Draining => format!(
                "it is draining, and catches up in about {}",
                text::roughly(trend.catch_up_s.unwrap_or_default())
            ),
            TrendKind::Growing => {
                "it is falling behind: the backlog is growing, since records come faster than they are read".into()
            }
            TrendKind::Stalled => format!("it is stalled on {those}"),
            TrendKind::Stopped => "the consumer has stopped: no partition's commit moves".into(),
            TrendKind::Rewind => format!("a rewind took the commit back on {those}"),
            TrendKind::Churn => "rebalance churn keeps moving partitions between members".into(),
        }
    }));
    clauses.extend(group.quota.map(|quota| {
        let ids = BTreeSet::from_iter(rows.iter().filter_map(|row| row.client_id.as_ref()));
        format!("its commits may pause, since {}", stated_quota(quota, ids))
    }));
    clauses.extend(group.hot_partition.as_ref().map(|id| {
        format!("the lag sits on partition {id}, which gets far more writes than the others")
    }));
    clauses.extend(match (group.on_broker, &group.on_member) {
        (Some(broker), None) => Some(format!("the lag sits on broker {broker}")),
        (None, Some(member)) => Some(format!(
            "the lag sits on the member with client id '{member}', and on no one broker"
        )),
        (Some(broker), Some(member)) => {
            Some(format!("the lag sits on broker {broker} and on member '{member}' alike"))
        }
        (None, None) => None,
    });
    clauses.extend(group.next.as_ref().map(|command| match group.on_broker {
        Some(_) => format!("run `{command}`"),
        None => format!("to learn why, run `{command}`"),
    }));
    clauses.join("; ")
}

/// The reasons for a backlog that have nothing to do with the speed of brokers or consumers.
fn unconsumed(group: &GroupLag, seen: &GroupSnapshot) -> Vec<String> {
    let mut clauses = Vec::new();
    if seen.is_idle(group.trend.as_ref()) && group.total.backlog > Some(0) {
        let unless = match group.trend {
            Some(_) => "",
            None => {
                ", unless its consumers assign partitions to themselves, which --for 1m would show"
            }
        };
        clauses.push(format!("it has no members, so nobody is consuming{unless}"));
    }
    clauses.extend(topics_where(seen, |row| row.unassigned && row.backlog != Some(0)).map(|topics| {
        format!("no member is assigned {topics}, so if the group has moved on, choose its topics with --topic")
    }));
    clauses.extend(open_transaction(&seen.rows));
    clauses.extend(compaction(seen));
    clauses
}

fn topics_where(seen: &GroupSnapshot, holds: impl Fn(&PartitionLag) -> bool) -> Option<String> {
    let topics: BTreeSet<_> =
        seen.rows.iter().filter(|row| holds(row)).map(|row| &row.topic).collect();
    (!topics.is_empty())
        .then(|| text::named("topic", topics.iter().map(|topic| format!("'{topic}'"))))
}

fn compaction(seen: &GroupSnapshot) -> Option<String> {
    let topics = topics_where(seen, |row| row.compacted)?;
    Some(format!(
        "the figure is an upper bound, since offsets in compacted {topics} may hold no record"
    ))
}

/// Names the oldest transaction that the group may be waiting for.
fn open_transaction(rows: &[PartitionLag]) -> Option<String> {
    let awaited: Vec<_> =
        rows.iter().filter_map(|row| Some((row, row.awaited_transaction()?))).collect();
    let (row, open) = awaited
        .iter()
        .max_by(|a, b| a.1.age_s.unwrap_or_default().total_cmp(&b.1.age_s.unwrap_or_default()))?;
    let age =
        open.age_s.map_or("of unknown age".into(), |age| format!("{} old", text::roughly(age)));
    let more = match awaited.len() as u64 - 1 {
        0 => String::new(),
        more => format!(", as others do in {}", text::counted(more, "more partition")),
    };
    Some(format!(
        "an open transaction at offset {} of {}, {age}, holds {} back from read_committed consumers{more}",
        open.first_offset,
        row.id(),
        text::counted(row.behind(*open), "offset"),
    ))
}

pub fn warnings(seen: &GroupSnapshot) -> Vec<Warning> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for (row, why) in seen.rows.iter().filter_map(|row| Some((row, row.problem.as_ref()?))) {
        by_reason.entry(why).or_default().push(row);
    }
    let warning = |(why, rows): (_, Vec<&PartitionLag>)| {
        let code = match rows[0] {
            PartitionLag { expired: Some(1..), .. } => WarningCode::Expired,
            PartitionLag {
                committed: Some(at),
                end_offset: Some(end),
                open_transaction: None,
                ..
            } if at > end => WarningCode::CommitBeyondEnd,
            _ => WarningCode::LagUnknown,
        };
        let ids = rows.iter().map(|row| row.id());
        Warning::new(
            code,
            format!("group '{}', {}: {why}", seen.name, text::named("partition", ids)),
        )
    };
    let missing = seen.problem.iter().map(|why| Warning::new(WarningCode::LagUnknown, why));
    let near: Vec<_> =
        seen.rows.iter().filter(|row| row.is_near_retention() && row.expired == Some(0)).collect();
    let used = near.iter().filter_map(|row| row.retention_used).reduce(f64::max);
    let near_retention = used.map(|used| {
        let message = format!(
            "group '{}', {}: retention is about to delete unread records, which have used \
             {:.0}% of it; raise retention.ms or retention.bytes",
            seen.name,
            text::named("partition", near.iter().map(|row| row.id())),
            100.0 * used.min(1.0)
        );
        Warning::new(WarningCode::NearRetention, message)
    });
    missing.chain(by_reason.into_iter().map(warning)).chain(near_retention).collect()
}

/// Keeps the last result of a watch from passing for the present one, once a later poll has failed.
pub fn outdated(lag: &Lag, failure: &Error) -> Lag {
    let summary = outdated_summary("polls", failure, lag.at, &name(lag.status), &lag.summary);
    Lag { status: lag.status.max(Level::Unknown), summary, ..lag.clone() }
}
