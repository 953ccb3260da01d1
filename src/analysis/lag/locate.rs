//! Finds the broker, or the group member, whose partitions have nearly all of a group's backlog.

use std::collections::BTreeMap;

use crate::analysis::thresholds::{LAG_HOT_RATIO, LAG_MIN_BACKLOG};
use crate::model::{PartitionLag, TopicPartition, quantile};

/// The share of the backlog that one owner must hold.
const LAG_MIN_SHARE: f64 = 0.8;
/// A partition lags if its backlog is this many times the mean of the other owners' partitions.
const LAG_MIN_RATIO: f64 = 4.0;

/// The owner of nearly all of the backlog, with its share, unless its partitions just get more writes.
pub fn holder<K: Ord>(
    rows: &[PartitionLag],
    owner: impl Fn(&PartitionLag) -> Option<K>,
) -> Option<(K, f64)> {
    by_backlog(rows, &owner).filter(|_| hot_partition(rows, &owner).is_none())
}

/// That owner's partition with the largest backlog, if it gets far more writes than those of the others.
pub fn hot_partition<K: Ord>(
    rows: &[PartitionLag],
    owner: impl Fn(&PartitionLag) -> Option<K>,
) -> Option<TopicPartition> {
    let holder = Some(by_backlog(rows, &owner)?.0);
    let known = rows.iter().filter(|row| row.written.is_some());
    let (own, others): (Vec<_>, Vec<_>) = known.partition(|row| owner(row) == holder);
    let written = |rows: &[&PartitionLag], q| {
        quantile(rows.iter().map(|row| row.written.unwrap_or(0) as f64), q)
    };
    let worst = own.iter().max_by_key(|row| row.consumable_backlog())?;
    // One busy partition that keeps up elsewhere shows that a consumer can take so much.
    let is_hot = worst.written? as f64 > LAG_HOT_RATIO * written(&others, 0.9)?;
    is_hot.then(|| worst.id())
}

/// Most of its partitions must lag, or the cause is one partition rather than its owner.
fn by_backlog<K: Ord>(
    rows: &[PartitionLag],
    owner: impl Fn(&PartitionLag) -> Option<K>,
) -> Option<(K, f64)> {
    let mut owners = BTreeMap::<K, Vec<u64>>::new();
    for (key, backlog) in rows.iter().filter_map(|row| owner(row).zip(row.consumable_backlog())) {
        owners.entry(key).or_default().push(backlog);
    }
    let sum = |backlogs: &Vec<u64>| backlogs.iter().map(|&n| n as f64).sum::<f64>();
    let total = owners.values().map(sum).sum::<f64>();
    let count = owners.values().map(Vec::len).sum::<usize>();
    let (key, own) = owners.into_iter().max_by(|a, b| sum(&a.1).total_cmp(&sum(&b.1)))?;
    let others_mean =
        (count > own.len()).then(|| (total - sum(&own)) / (count - own.len()) as f64)?;
    let threshold = (LAG_MIN_RATIO * others_mean)
        .max(sum(&own) / own.len() as f64 / 10.0)
        .max(LAG_MIN_BACKLOG as f64);
    let lagging = own.iter().filter(|&&backlog| backlog as f64 >= threshold).count();
    (sum(&own) >= LAG_MIN_SHARE * total && 2 * lagging > own.len())
        .then(|| (key, sum(&own) / total))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Partition `p` is on broker `p % 3` and belongs to member `p / 2`.
    fn holders(backlogs: [u64; 6]) -> (Option<i32>, Option<i32>) {
        let row = |(backlog, partition)| PartitionLag {
            partition,
            backlog: Some(backlog),
            ..PartitionLag::default()
        };
        let rows: Vec<_> = backlogs.into_iter().zip(0..).map(row).collect();
        let by = |owner: fn(i32) -> i32| {
            holder(&rows, |row| Some(owner(row.partition))).map(|found| found.0)
        };
        (by(|p| p % 3), by(|p| p / 2))
    }

    #[test]
    fn a_topic_that_nobody_reads_hides_no_broker() {
        let row = |partition: i32| PartitionLag {
            partition,
            backlog: Some(if partition == 1 { 5000 } else { 0 }),
            unassigned: partition >= 3,
            ..PartitionLag::default()
        };
        let rows = Vec::from_iter((0..6).map(row));
        assert_eq!(holder(&rows, |row| Some(row.partition % 3)), Some((1, 1.0)));
    }

    #[test]
    fn a_broker_whose_partition_just_gets_more_writes_is_not_named() {
        let located = |written: [u64; 3]| {
            let row = |(written, partition)| PartitionLag {
                partition,
                backlog: Some(if partition == 1 { 5000 } else { 0 }),
                written: Some(written),
                ..PartitionLag::default()
            };
            let rows = Vec::from_iter(written.into_iter().zip(0..).map(row));
            let owner = |row: &PartitionLag| Some(row.partition);
            (holder(&rows, owner).is_some(), hot_partition(&rows, owner).map(|id| id.partition))
        };
        assert_eq!(located([450, 9100, 450]), (false, Some(1)));
        assert_eq!(located([8000, 9100, 450]), (true, None));
    }

    #[test]
    fn an_owner_is_named_only_if_most_of_its_partitions_lag() {
        assert_eq!(holders([5, 900, 0, 20, 700, 3]), (Some(1), None));
        assert_eq!(holders([5, 9, 800, 700, 7, 3]), (None, Some(1)));
        for nobody in [[0, 9000, 0, 0, 0, 0], [500; 6], [0, 3, 0, 0, 4, 0], [0; 6]] {
            assert_eq!(holders(nobody), (None, None), "{nobody:?}");
        }
    }
}
