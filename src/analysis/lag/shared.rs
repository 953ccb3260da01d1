//! Finds the broker on which several groups lag, and the groups that lag on a suspect broker.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::locate;
use crate::analysis::thresholds::LAG_MIN_BACKLOG;
use crate::model::{AffectedGroup, BrokerId, GroupSnapshot, PartitionLag};

/// A backlog sits on a broker that is already a suspect if its partitions there have this many times
/// the mean of the others.
const LAG_AFFECTED_RATIO: f64 = 2.0;

/// The broker that most of the `consuming` groups which point to one agree on, with the groups that
/// lag on it. Groups of one partition point to none, so failing that, all are pooled.
pub fn shared_broker(consuming: &[&GroupSnapshot]) -> Option<(BrokerId, Vec<AffectedGroup>)> {
    let holder = |rows: &[PartitionLag]| locate::holder(rows, |row| row.leader).map(|(id, _)| id);
    let mut votes = BTreeMap::<_, usize>::new();
    for broker in consuming.iter().filter_map(|group| holder(&group.rows)) {
        *votes.entry(broker).or_default() += 1;
    }
    let all: usize = votes.values().sum();
    let agreed = votes.into_iter().find(|&(_, count)| count > 1 && 2 * count > all);
    let pooled =
        || holder(&Vec::from_iter(consuming.iter().flat_map(|group| &group.rows).cloned()));
    let broker = agreed.map(|(id, _)| id).or_else(pooled)?;
    let affected = affected_groups(consuming.iter().copied(), &[broker].into());
    (affected.len() > 1).then_some((broker, affected))
}

/// Those whose backlog sits on the partitions that `brokers` lead. Groups with members come first.
pub fn affected_groups<'a>(
    groups: impl IntoIterator<Item = &'a GroupSnapshot>,
    brokers: &BTreeSet<BrokerId>,
) -> Vec<AffectedGroup> {
    let affected = |group: &GroupSnapshot| {
        let [(backlog, mean), (_, others_mean)] = [true, false].map(|is_on_them| {
            let rows = group
                .rows
                .iter()
                .filter(|row| row.leader.is_some_and(|id| brokers.contains(&id) == is_on_them));
            let backlogs: Vec<_> = rows.filter_map(PartitionLag::consumable_backlog).collect();
            let sum = backlogs.iter().copied().fold(0, u64::saturating_add);
            (sum, sum as f64 / backlogs.len().max(1) as f64)
        });
        (mean >= (LAG_AFFECTED_RATIO * others_mean).max(LAG_MIN_BACKLOG as f64)).then(|| {
            AffectedGroup {
                group: group.name.clone(),
                backlog,
                members: group.members.unwrap_or(0) as u64,
            }
        })
    };
    let mut found: Vec<_> = groups.into_iter().filter_map(affected).collect();
    found.sort_by_key(|group| Reverse((group.members > 0, group.backlog)));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each group is its backlog on brokers 1 to 3, where it reads from one.
    fn shared(groups: &[[Option<u64>; 3]]) -> Option<(i32, Vec<String>)> {
        let snapshot = |(backlogs, number): (&[Option<u64>; 3], u32)| GroupSnapshot {
            name: number.to_string(),
            is_named: false,
            is_share_group: false,
            state: "Stable".into(),
            members: Some(1),
            rows: (1..)
                .zip(*backlogs)
                .filter(|(_, backlog)| backlog.is_some())
                .map(|(id, backlog)| PartitionLag {
                    leader: Some(BrokerId(id)),
                    backlog,
                    ..PartitionLag::default()
                })
                .collect(),
            problem: None,
        };
        let groups: Vec<_> = groups.iter().zip(0..).map(snapshot).collect();
        let (broker, affected) = shared_broker(&Vec::from_iter(&groups))?;
        Some((broker.0, affected.into_iter().map(|group| group.group).collect()))
    }

    #[test]
    fn groups_that_agree_name_a_broker_whatever_one_slow_consumer_does() {
        let groups =
            [[3, 500, 0], [0, 900, 8], [90_000; 3], [0; 3]].map(|backlogs| backlogs.map(Some));
        assert_eq!(shared(&groups), Some((2, vec!["1".into(), "0".into()])));
    }

    #[test]
    fn one_group_or_groups_that_disagree_name_none() {
        for groups in [[[0, 900, 0], [0; 3]], [[0, 900, 0], [900, 0, 0]], [[500; 3]; 2]] {
            assert_eq!(shared(&groups.map(|backlogs| backlogs.map(Some))), None, "{groups:?}");
        }
    }

    #[test]
    fn groups_of_one_partition_are_pooled() {
        let groups = [[Some(2), None, None], [None, Some(700), None], [None, Some(400), None]];
        assert_eq!(shared(&groups), Some((2, vec!["1".into(), "2".into()])));
    }
}
