//! Turns one partition's offsets into its lag, backlog and age.

use crate::kafka::cluster::Bounds;
use crate::kafka::protocol::records::FirstRecord;
use crate::model::{Millis, PartitionLag};

/// The offsets that the group has yet to read.
pub fn unread(committed: Option<i64>, log: Bounds) -> Option<std::ops::Range<i64>> {
    Some(committed?.clamp(log.start, log.end)..log.end).filter(|range| !range.is_empty())
}

/// Fills in the row's lag, backlog and age. `first` describes the start of the unread offsets.
pub fn fill_in(
    row: &mut PartitionLag,
    log: Result<Bounds, String>,
    first: Option<&FirstRecord>,
    now_ms: i64,
) {
    let log = match log {
        Ok(log) => log,
        Err(why) => return row.problem = Some(why),
    };
    row.end_offset = Some(log.end);
    let Some(committed) = row.committed else {
        // Wherever the consumer starts in an empty log, it has nothing to read.
        row.backlog = (log.start == log.end).then_some(0);
        row.problem =
            (log.start < log.end).then(|| "the group has committed no offset for it".into());
        return;
    };
    let unread = unread(row.committed, log).map_or(0, |range| (range.end - range.start) as u64);
    row.lag = Some((log.end - committed).max(0) as u64);
    row.expired = Some((log.start - committed).max(0) as u64);
    // Transaction markers and gaps are no work for a consumer, so leave out those that we fetched.
    let seen = first.map(|first| first.records + (log.end - first.next_offset).max(0) as u64);
    row.backlog = Some(seen.unwrap_or(unread).min(unread));
    let written_ms = first.and_then(|first| first.timestamp_ms).filter(|&ms| ms >= 0 && unread > 0);
    row.age_s = written_ms.map(|ms| Millis(now_ms.saturating_sub(ms).max(0) as f64).seconds());
    if committed > log.end {
        row.problem = Some(
            "the commit lies beyond the end of the log, as after a truncation or a recreated topic"
                .into(),
        );
    } else if committed < log.start {
        row.problem = Some("retention has deleted records that the group had not read".into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_follow_the_offsets() {
        let marker = FirstRecord {
            records: 0,
            next_offset: 101,
            timestamp_ms: None,
            bytes_per_offset: None,
        };
        // The commit, the log and its first unread batch; then lag, backlog, expired, and whether it is odd.
        for (committed, (start, end), first, figures, has_problem) in [
            (Some(100), (0, 101), Some(&marker), [Some(1), Some(0), Some(0)], false),
            (Some(100), (0, 150), None, [Some(50), Some(50), Some(0)], false),
            (Some(10), (90, 100), None, [Some(90), Some(10), Some(80)], true),
            (Some(200), (0, 100), None, [Some(0), Some(0), Some(0)], true),
            (None, (0, 100), None, [None; 3], true),
            (None, (7, 7), None, [None, Some(0), None], false),
        ] {
            let mut row = PartitionLag { committed, ..PartitionLag::default() };
            fill_in(&mut row, Ok(Bounds { start, end }), first, 0);
            assert_eq!([row.lag, row.backlog, row.expired], figures, "{committed:?} {end}");
            assert_eq!(row.problem.is_some(), has_problem, "{committed:?} {end}");
        }
    }
}
