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
        let by_age = match (row.age_s, row.backlog) {
            (Some(age_s), _) => self.age_s.level(age_s.0),
            (None, Some(1..)) if self.age_s.is_set() => {
                row.problem.get_or_insert(
                    "its oldest unread record could not be read, because the user has no Read ACL on the topic or a quota throttled it"
                        .into(),
                );
                Level::Unknown
            }
            _ => Level::Ok,
        };
        let by_backlog =
            row.backlog.map_or(Level::Unknown, |backlog| self.partition.level(backlog));
        // Records that expired unread, or a commit that will skip some, are at least a warning.
        let by_problem =
            if row.problem.is_some() && row.backlog.is_some() { Level::Warn } else { Level::Ok };
        row.status = by_backlog.max(by_age).max(by_problem);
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
