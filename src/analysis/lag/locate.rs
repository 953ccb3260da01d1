//! Pure: does the backlog sit on one broker, or on one member?

use std::collections::BTreeMap;

use crate::model::PartitionLag;

/// The share of the backlog that one owner must hold.
const SHARE: f64 = 0.8;
/// How many times the others' backlog its partitions must have.
const RATIO: f64 = 4.0;
/// Less than this is the ordinary distance between two commits.
const LEAST: u64 = 10;

/// The owner of nearly all of the backlog, with its share. Most of its partitions must lag, or
/// the cause is a hot or stuck partition and no owner.
pub fn holder<K: Ord>(
    rows: &[PartitionLag],
    owner: impl Fn(&PartitionLag) -> Option<K>,
) -> Option<(K, f64)> {
    let mut owners = BTreeMap::<K, Vec<u64>>::new();
    for (key, backlog) in rows.iter().filter_map(|row| owner(row).zip(row.backlog)) {
        owners.entry(key).or_default().push(backlog);
    }
    let sum = |backlogs: &Vec<u64>| backlogs.iter().map(|&n| n as f64).sum::<f64>();
    let (all, count) =
        (owners.values().map(sum).sum::<f64>(), owners.values().map(Vec::len).sum::<usize>());
    let (key, own) = owners.into_iter().max_by(|a, b| sum(&a.1).total_cmp(&sum(&b.1)))?;
    let others = (count > own.len()).then(|| (all - sum(&own)) / (count - own.len()) as f64)?;
    let bar = (RATIO * others).max(sum(&own) / own.len() as f64 / 10.0).max(LEAST as f64);
    let lagging = own.iter().filter(|&&backlog| backlog as f64 >= bar).count();
    (sum(&own) >= SHARE * all && 2 * lagging > own.len()).then(|| (key, sum(&own) / all))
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
    fn the_backlog_is_pinned_only_on_who_holds_it_throughout() {
        assert_eq!(holders([5, 900, 0, 20, 700, 3]), (Some(1), None));
        assert_eq!(holders([5, 9, 800, 700, 7, 3]), (None, Some(1)));
        for nobody in [[0, 9000, 0, 0, 0, 0], [500; 6], [0, 3, 0, 0, 4, 0], [0; 6]] {
            assert_eq!(holders(nobody), (None, None), "{nobody:?}");
        }
    }
}
