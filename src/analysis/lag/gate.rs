//! Compares a partition's lag with the user's thresholds.

use crate::model::{Level, PartitionLag};

/// A value reaches a level when it exceeds that threshold; being equal is not enough.
#[derive(Debug, Clone, Copy, Default)]
pub struct Thresholds<T> {
    pub warn: Option<T>,
    pub page: Option<T>,
}

impl<T: PartialOrd + Copy> Thresholds<T> {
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

/// The thresholds for a partition's backlog, a group's backlog, and the oldest unread record's age.
#[derive(Debug, Clone, Copy, Default)]
pub struct Gate {
    pub partition: Thresholds<u64>,
    pub total: Thresholds<u64>,
    pub age_s: Thresholds<f64>,
}

impl Gate {
    pub fn is_set(&self) -> bool {
        self.partition.is_set() || self.total.is_set() || self.age_s.is_set()
    }

    /// Sets the row's status.
    pub fn judge(&self, row: &mut PartitionLag) {
        let awaited = row.awaited_transaction();
        let by_age = match row.age_s {
            Some(age_s) => self.age_s.level(age_s.0),
            None if row.has_unread() && self.age_s.is_set() => {
                row.problem = row.problem.take().or(row.age_problem.clone());
                Level::Unknown
            }
            None => Level::Ok,
        };
        let by_backlog =
            row.backlog.map_or(Level::Unknown, |backlog| self.partition.level(backlog));
        let may_page = row.backlog_at_most.is_some_and(|most| {
            self.partition.level(most) == Level::Page || self.age_s.page.is_some()
        });
        // Under `read_committed`, records behind an open transaction are no backlog. But they may
        // become one at any moment.
        let held_back = awaited.map_or(0, |open| row.behind(open));
        let by_transaction =
            self.partition.level(held_back).max(self.total.level(held_back)).min(Level::Warn);
        // Records that expired unread, or a commit that will skip some, are at least a warning.
        let is_odd = row.problem.is_some() && row.backlog.is_some();
        row.status = by_backlog
            .max(by_age)
            .max(by_transaction)
            .max(if may_page { Level::Unknown } else { Level::Ok })
            .max(if is_odd { Level::Warn } else { Level::Ok });
    }

    /// Whether the rows are under all thresholds.
    pub fn passes(&self, rows: &[PartitionLag]) -> bool {
        let is_ok = |row: &PartitionLag| {
            let mut row = row.clone();
            self.judge(&mut row);
            row.status == Level::Ok
        };
        !self.is_set() || self.total_level(rows) == Level::Ok && rows.iter().all(is_ok)
    }

    /// The level of a group's total backlog.
    pub fn total_level(&self, rows: &[PartitionLag]) -> Level {
        let level = |of: fn(&PartitionLag) -> Option<u64>| {
            self.total.level(rows.iter().filter_map(of).fold(0, u64::saturating_add))
        };
        let may_page = level(|row| row.backlog_at_most.or(row.backlog)) == Level::Page;
        level(|row| row.backlog).max(if may_page { Level::Unknown } else { Level::Ok })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Seconds;

    #[test]
    fn a_level_is_reached_above_its_threshold() {
        let gate =
            Gate { partition: Thresholds { warn: Some(0), page: Some(50) }, ..Gate::default() };
        for (backlog, problem, level) in [
            (Some(0), None, Level::Ok),
            (Some(50), None, Level::Warn),
            (Some(51), None, Level::Page),
            (Some(0), Some("records expired".into()), Level::Warn),
            (None, None, Level::Unknown),
        ] {
            let mut row = PartitionLag { backlog, problem, ..PartitionLag::default() };
            gate.judge(&mut row);
            assert_eq!(row.status, level, "{backlog:?}");
        }
    }

    #[test]
    fn records_behind_an_open_transaction_warn_even_if_the_commit_is_past_its_start() {
        let gate = Gate { partition: Thresholds { warn: None, page: Some(50) }, ..Gate::default() };
        let open =
            crate::model::OpenTransaction { first_offset: 200, high_watermark: 1700, age_s: None };
        for (committed, level) in [(200, Level::Warn), (1000, Level::Warn), (1690, Level::Ok)] {
            let mut row = PartitionLag {
                committed: Some(committed),
                end_offset: Some(200),
                backlog: Some(0),
                open_transaction: Some(open),
                ..PartitionLag::default()
            };
            gate.judge(&mut row);
            assert_eq!(row.status, level, "{committed}");
        }
    }

    #[test]
    fn an_age_gate_does_not_pass_a_backlog_of_unknown_age() {
        let gate = Gate { age_s: Thresholds { warn: None, page: Some(60.0) }, ..Gate::default() };
        for (age_s, backlog, level) in
            [(Some(Seconds(61.0)), 1, Level::Page), (None, 1, Level::Unknown), (None, 0, Level::Ok)]
        {
            let mut row = PartitionLag { age_s, backlog: Some(backlog), ..PartitionLag::default() };
            gate.judge(&mut row);
            assert_eq!(row.status, level);
        }
    }
}
