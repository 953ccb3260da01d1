//! Turns one partition's offsets into its lag, backlog and age.

use std::ops::Range;

use crate::kafka::cluster::{Bounds, Retention};
use crate::kafka::protocol::records::FirstRecord;
use crate::model::{Millis, PartitionLag, Problem, Seconds};

/// The offsets that the group has yet to read. `log` ends where the group can read to.
pub fn unread(committed: Option<i64>, log: Bounds) -> Option<Range<i64>> {
    Some(committed?.clamp(log.start, log.end)..log.end).filter(|range| !range.is_empty())
}

/// Fills in the lag and the backlog that the offsets give. `log` ends at the high watermark, and
/// `end` is as far as the group can read.
pub fn fill_in(row: &mut PartitionLag, log: Bounds, end: i64) {
    row.end_offset = Some(end);
    let Some(committed) = row.committed else {
        // Wherever the consumer starts in an empty log, it has nothing to read.
        row.backlog = (log.start == log.end).then_some(0);
        return;
    };
    let unread = unread(row.committed, Bounds { end, ..log }).unwrap_or_default();
    row.lag = Some((end - committed).max(0) as u64);
    row.expired = Some((log.start - committed).max(0) as u64);
    row.backlog = Some((unread.end - unread.start) as u64);
    if committed > log.end {
        // The consumer's own setting decides whether it goes on at the start or at the end.
        allow_for_whole_log(row, log);
        row.problem = Some(
            "the commit lies beyond the end of the log, as after a truncation or a recreated topic"
                .into(),
        );
    } else if committed < log.start {
        row.problem = Some("retention has deleted records that the group had not read".into());
    }
}

/// Notes that the consumer may have to read any part of the log.
pub fn allow_for_whole_log(row: &mut PartitionLag, log: Bounds) {
    row.backlog_at_most = Some((log.end - log.start) as u64).filter(|&all| Some(all) > row.backlog);
}

/// Adds what the start of the unread offsets shows.
pub fn add_first_record(row: &mut PartitionLag, first: &Result<FirstRecord, Problem>, now_ms: i64) {
    if let (Ok(first), Some(end)) = (first, row.end_offset) {
        // Markers, gaps and aborted records are no work for a consumer, so leave out those fetched.
        let seen = first.records + (end - first.next_offset).max(0) as u64;
        row.backlog = row.backlog.min(Some(seen));
        row.compacted |= first.has_gaps;
    }
    if row.backlog > Some(0) {
        set_age(row, age(first, now_ms));
    }
}

/// The size of the backlog is estimated from its first batch.
pub fn retention_used(
    row: &PartitionLag,
    first: &FirstRecord,
    retention: Retention,
) -> Option<f64> {
    let backlog = row.backlog.filter(|&backlog| backlog > 0)?;
    let by_time = row.age_s.zip(retention.time).map(|(age, limit)| age / limit);
    let by_size = first
        .bytes_per_offset
        .zip(retention.bytes)
        .map(|(each, limit)| each * backlog as f64 / limit);
    by_time.into_iter().chain(by_size).reduce(f64::max)
}

pub fn set_age(row: &mut PartitionLag, age: Result<Seconds, String>) {
    row.age_s = age.as_ref().ok().copied();
    row.age_problem =
        age.err().map(|why| format!("the age of its oldest unread record is not known: {why}"));
}

pub fn age(first: &Result<FirstRecord, Problem>, now_ms: i64) -> Result<Seconds, String> {
    let written_ms = first.as_ref().map_err(Problem::to_string)?.timestamp_ms;
    let written_ms = written_ms.filter(|&ms| ms >= 0).ok_or("it has no timestamp")?;
    // Clocks differ by less. A producer that stamps microseconds would pass every gate.
    const MAX_SKEW_MS: i64 = 300_000;
    if written_ms > now_ms + MAX_SKEW_MS {
        return Err("its timestamp lies in the future".into());
    }
    Ok(Millis(now_ms.saturating_sub(written_ms).max(0) as f64).seconds())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_follow_the_offsets() {
        // The commit and the log; then lag, backlog, its upper bound and expired; and whether it is odd.
        for (committed, (start, end), figures, has_problem) in [
            (Some(100), (0, 150), [Some(50), Some(50), None, Some(0)], false),
            (Some(10), (90, 100), [Some(90), Some(10), None, Some(80)], true),
            (Some(200), (30, 100), [Some(0), Some(0), Some(70), Some(0)], true),
            (None, (0, 100), [None; 4], false),
            (None, (7, 7), [None, Some(0), None, None], false),
        ] {
            let mut row = PartitionLag { committed, ..PartitionLag::default() };
            fill_in(&mut row, Bounds { start, end }, end);
            assert_eq!(
                [row.lag, row.backlog, row.backlog_at_most, row.expired],
                figures,
                "{committed:?} {end}"
            );
            assert_eq!(row.problem.is_some(), has_problem, "{committed:?} {end}");
        }
    }

    #[test]
    fn a_timestamp_far_in_the_future_gives_no_age() {
        let written = |at| {
            Ok(FirstRecord {
                records: 1,
                next_offset: 1,
                timestamp_ms: Some(at),
                has_gaps: false,
                bytes_per_offset: None,
            })
        };
        assert_eq!(age(&written(6000), 5000), Ok(Seconds::ZERO));
        assert!(age(&written(5_000_000), 5000).unwrap_err().contains("future"));
    }

    #[test]
    fn a_trailing_marker_is_lag_but_no_backlog() {
        let marker = FirstRecord {
            records: 0,
            next_offset: 101,
            timestamp_ms: None,
            has_gaps: false,
            bytes_per_offset: None,
        };
        let mut row = PartitionLag { committed: Some(100), ..PartitionLag::default() };
        fill_in(&mut row, Bounds { start: 0, end: 101 }, 101);
        add_first_record(&mut row, &Ok(marker), 0);
        assert_eq!((row.lag, row.backlog, row.age_problem), (Some(1), Some(0), None));
    }
}
