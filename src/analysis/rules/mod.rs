//! One file for each check. A rule gives an outcome with its figures, and no words.

mod bandwidth;
mod fetch_errors;
mod latency;
pub mod loss;
pub mod pauses;
pub mod slow_fetches;
pub mod slow_partitions;
pub mod stalls;
mod storage;
mod throttled;
pub mod unreachable;

use super::{diagnose, perf};
use crate::model::{Cause, Outcome};

/// Every broker gets an outcome of each. The first that is proven names the cause, so a fault's own
/// rule stands before the rules in which it also shows.
pub static RULES: &[&Rule] = &[
    &unreachable::RULE,
    &fetch_errors::RULE,
    &loss::RULE,
    &latency::RULE,
    &bandwidth::RULE,
    &storage::RULE,
    &pauses::RULE,
    &slow_fetches::RULE,
    &stalls::RULE,
    &throttled::RULE,
];

pub struct Rule {
    /// Its name in `verdict.checks`.
    pub check: &'static str,
    pub cause: Cause,
    pub diagnose: fn(&diagnose::Measurements, &diagnose::ProbedBroker) -> Outcome,
    /// `None` if it needs probes that only `diagnose` has.
    pub perf: Option<fn(&perf::Measurements, &perf::Leader) -> Outcome>,
}
