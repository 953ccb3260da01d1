//! The sentences about many groups at once, which are few however many groups there are.

use std::collections::BTreeSet;

use super::badness;
use super::words::levels;
use crate::model::{AffectedGroup, GroupLag, Lag, Level, TopicPartition, Warning, text};

/// `groups 'a' and 'b'`, or the first few and a count.
fn names<'a>(groups: impl IntoIterator<Item = &'a String>) -> String {
    text::named("group", groups.into_iter().map(|name| format!("'{name}'")))
}

/// `sentences` holds one for each group, and `next` is the command for [`Lag::on_broker`].
/// `failure` tells why groups may be missing.
pub fn summary_of_all(
    lag: &Lag,
    sentences: &[String],
    next: &str,
    failure: Option<&String>,
) -> String {
    let failure = failure.map(|why| format!("{}.", text::capitalised(why)));
    let ranked = lag.groups.iter().zip(sentences).rev().max_by_key(|(group, _)| badness(group));
    let Some((worst, its_sentence)) = ranked else {
        return failure.unwrap_or("No group with commits was found; a user sees only the groups and topics that it may Describe.".into());
    };
    let mut parts = vec![levels(&lag.groups)];
    parts.extend(failure);
    if let Some(broker) = lag.on_broker {
        let groups = names(lag.affected_groups.iter().map(|affected| &affected.group));
        let but = only_partition(lag).map_or(String::new(), |id| {
            format!(", though all in partition {id}, whose data may be the cause")
        });
        parts.push(format!("The lag of {groups} sits on broker {broker}{but}; run `{next}`."));
    }
    let is_told = lag.affected_groups.iter().any(|affected| affected.group == worst.group);
    let stands_out = worst.status != Level::Ok
        || worst.is_falling_behind()
        || lag.on_broker.is_none() && worst.total.backlog > Some(0);
    if !is_told && !worst.abandoned && stands_out {
        parts.push(its_sentence.clone());
    }
    let abandoned =
        lag.groups.iter().filter(|group| group.abandoned && group.total.backlog > Some(0));
    match abandoned.count() as u64 {
        0 => {}
        count => parts.push(format!(
            "Abandoned, with no members and nothing read for {} days: {}. Such a group pages only if named with --group.",
            GroupLag::ABANDONED_AFTER_DAYS,
            text::counted(count, "group")
        )),
    }
    parts.join(" ")
}

/// The partition with the affected groups' backlog on the shared broker, if there is only one.
fn only_partition(lag: &Lag) -> Option<TopicPartition> {
    let affected: BTreeSet<_> = lag.affected_groups.iter().map(|it| &it.group).collect();
    let rows = lag.partitions.iter().filter(|row| {
        row.leader == lag.on_broker && row.backlog > Some(0) && affected.contains(&row.group)
    });
    let mut ids: BTreeSet<_> = rows.map(|row| row.id()).collect();
    ids.pop_first().filter(|_| ids.is_empty())
}

/// One warning of each kind. `each` holds the groups' own, the worst group first.
pub fn warnings_of_all(each: Vec<(String, Warning)>) -> Vec<Warning> {
    let mut kinds: Vec<(Warning, Vec<String>)> = Vec::new();
    for (group, warning) in each {
        match kinds.iter_mut().find(|(first, _)| first.code == warning.code) {
            Some((_, groups)) if groups.last() == Some(&group) => {}
            Some((_, groups)) => groups.push(group),
            None => kinds.push((warning, vec![group])),
        }
    }
    let joined = |(first, groups): (Warning, Vec<String>)| match groups.len() as u64 - 1 {
        0 => first,
        more => {
            let more = text::counted(more, "more group");
            Warning::new(
                first.code,
                format!("{} (and {more}; --format json has each partition)", first.message),
            )
        }
    };
    kinds.into_iter().map(joined).collect()
}

/// Who suffers from the brokers that `diagnose` names.
pub fn affected(groups: &[AffectedGroup]) -> Option<String> {
    let each = groups.iter().map(|group| {
        let idle = if group.members == 0 { ", no members" } else { "" };
        format!("'{}' ({}{idle})", group.group, text::count(group.backlog))
    });
    (!groups.is_empty()).then(|| {
        format!("Affected, with their unread records there: {}.", text::named("group", each))
    })
}
