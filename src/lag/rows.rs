//! Pure: one partition's offsets become its figures, and thresholds become a level.

use super::{Level, PartitionLag, Total};
use crate::cluster::Bounds;
use crate::protocol::records::Head;

/// A level is reached by more than its threshold.
#[derive(Debug, Clone, Copy, Default)]
pub struct Bars<T> {
    pub warn: Option<T>,
    pub page: Option<T>,
}

impl<T: PartialOrd + Copy> Bars<T> {
    pub fn is_set(&self) -> bool {
        self.warn.is_some() || self.page.is_some()
    }

    pub fn level(&self, value: T) -> Level {
        match (self.page, self.warn) {
            (Some(page), _) if value > page => Level::Page,
            (_, Some(warn)) if value > warn => Level::Warn,
            _ => Level::Ok,
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Gate {
    pub partition: Bars<u64>,
    pub total: Bars<u64>,
    pub age_s: Bars<f64>,
}

impl Gate {
    pub fn is_set(&self) -> bool {
        self.partition.is_set() || self.total.is_set() || self.age_s.is_set()
    }

    /// Sets the row's status.
    pub fn judge(&self, row: &mut PartitionLag) {
        let by_age = match (row.age_s, row.backlog) {
            (Some(age_s), _) => self.age_s.level(age_s),
            (None, Some(1..)) if self.age_s.is_set() => {
                row.problem.get_or_insert(
                    "its oldest unread record could not be read, for want of Read on the topic or through a quota"
                        .into(),
                );
                Level::Unknown
            }
            _ => Level::Ok,
        };
        let by_backlog =
            row.backlog.map_or(Level::Unknown, |backlog| self.partition.level(backlog));
        // Records lost unread, or a commit that will skip some, never pass in silence.
        let odd =
            if row.problem.is_some() && row.backlog.is_some() { Level::Warn } else { Level::Ok };
        row.status = by_backlog.max(by_age).max(odd);
    }
}

impl PartitionLag {
    /// The offsets that the group has yet to read.
    pub fn unread(committed: Option<i64>, log: Bounds) -> Option<std::ops::Range<i64>> {
        Some(committed?.clamp(log.start, log.end)..log.end).filter(|range| !range.is_empty())
    }

    /// Fills in the figures. `head` is what stands at the start of the unread offsets.
    pub fn measure(&mut self, log: Result<Bounds, String>, head: Option<&Head>, now_ms: i64) {
        let log = match log {
            Ok(log) => log,
            Err(why) => return self.problem = Some(why),
        };
        self.end_offset = Some(log.end);
        let Some(committed) = self.committed else {
            // Wherever the consumer starts in an empty log, it has nothing to read.
            self.backlog = (log.start == log.end).then_some(0);
            self.problem =
                (log.start < log.end).then(|| "the group has committed no offset for it".into());
            return;
        };
        let unread =
            Self::unread(self.committed, log).map_or(0, |range| (range.end - range.start) as u64);
        self.lag = Some((log.end - committed).max(0) as u64);
        self.expired = Some((log.start - committed).max(0) as u64);
        // Markers and gaps are no work for a consumer, as far as we have seen them.
        let seen = head.map(|head| head.records + (log.end - head.next_offset).max(0) as u64);
        self.backlog = Some(seen.unwrap_or(unread).min(unread));
        let written_ms =
            head.and_then(|head| head.timestamp_ms).filter(|&ms| ms >= 0 && unread > 0);
        self.age_s = written_ms.map(|ms| now_ms.saturating_sub(ms).max(0) as f64 / 1000.0);
        if committed > log.end {
            self.problem = Some("the commit lies beyond the end of the log, as after a truncation or a recreated topic".into());
        } else if committed < log.start {
            self.problem = Some("retention has deleted records that the group had not read".into());
        }
    }
}

impl Total {
    pub fn of<'a>(rows: impl IntoIterator<Item = &'a PartitionLag>) -> Self {
        let add =
            |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
        rows.into_iter().fold(Self::default(), |sum, row| Self {
            partitions: sum.partitions + 1,
            lag: add(sum.lag, row.lag),
            backlog: add(sum.backlog, row.backlog),
            age_s: sum.age_s.into_iter().chain(row.age_s).reduce(f64::max),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_and_levels_follow_the_offsets() {
        use Level::*;
        let marker =
            Head { records: 0, next_offset: 101, timestamp_ms: None, bytes_per_offset: None };
        let gate = Gate { partition: Bars { warn: Some(0), page: Some(50) }, ..Gate::default() };
        // The commit, the log, and what was seen; then lag, backlog, expired and the level.
        for (committed, (start, end), head, figures, level) in [
            (Some(100), (0, 101), Some(&marker), [Some(1), Some(0), Some(0)], Ok),
            (Some(100), (0, 150), None, [Some(50), Some(50), Some(0)], Warn),
            (Some(100), (0, 151), None, [Some(51), Some(51), Some(0)], Page),
            (Some(10), (90, 100), None, [Some(90), Some(10), Some(80)], Warn),
            (Some(200), (0, 100), None, [Some(0), Some(0), Some(0)], Warn),
            (None, (0, 100), None, [None; 3], Unknown),
            (None, (7, 7), None, [None, Some(0), None], Ok),
        ] {
            let mut row = PartitionLag { committed, ..PartitionLag::default() };
            row.measure(Result::Ok(Bounds { start, end }), head, 0);
            gate.judge(&mut row);
            assert_eq!(
                ([row.lag, row.backlog, row.expired], row.status),
                (figures, level),
                "{committed:?} {end}"
            );
        }
    }

    #[test]
    fn an_age_gate_cannot_pass_what_it_cannot_see() {
        let gate = Gate { age_s: Bars { warn: None, page: Some(60.0) }, ..Gate::default() };
        for (age_s, backlog, level) in
            [(Some(61.0), 1, Level::Page), (None, 1, Level::Unknown), (None, 0, Level::Ok)]
        {
            let mut row = PartitionLag { age_s, backlog: Some(backlog), ..PartitionLag::default() };
            gate.judge(&mut row);
            assert_eq!(row.status, level);
        }
    }
}
