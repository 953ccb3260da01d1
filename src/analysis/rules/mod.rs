//! The checks, and the figures that they share. A rule gives an outcome with its figures, and no words.

pub mod address;
pub mod bandwidth;
pub mod connections;
mod disks;
pub mod fetch_errors;
pub mod latency;
pub mod loss;
pub mod mtu;
pub mod network_delay;
pub mod pauses;
mod reordered_reads;
pub mod slow_fetches;
pub mod slow_partitions;
pub mod stalls;
pub mod storage;
pub mod tail;
mod throttled;
pub mod unreachable;
pub mod write_path;

use super::{diagnose, perf};
use crate::model::{BrokerId, Cause, CheckResult, Figure, Outcome, Subject, Untested};

/// Every broker gets an outcome of each. The first that is proven names the cause, so a fault's own
/// rule stands before the rules in which it also shows.
pub static RULES: &[&Rule] = &[
    &unreachable::RULE,
    &address::RULE,
    &disks::FAILED,
    &fetch_errors::RULE,
    &mtu::RULE,
    &loss::FROM_BROKER,
    &loss::TO_BROKER,
    &write_path::SLOW_WRITES,
    &latency::RULE,
    &network_delay::RULE,
    &bandwidth::RULE,
    &bandwidth::TO_BROKER,
    &storage::RULE,
    &write_path::WRITE_STALLS,
    &pauses::RULE,
    &tail::SHORT_PAUSES,
    &connections::RULE,
    &connections::SLOW_TO_SET_UP,
    &connections::WINDOW_SCALING,
    &tail::OVERLOAD,
    &write_path::OUT_OF_SYNC,
    &write_path::REPLICATION,
    &write_path::SLOW_ACKS,
    &slow_fetches::RULE,
    &stalls::RULE,
    &disks::FULL,
    &throttled::RULE,
];

/// Those that need only the probes which watch others write.
pub static OF_WRITES: &[&Rule] = &[
    &disks::FAILED,
    &write_path::SLOW_WRITES,
    &write_path::WRITE_STALLS,
    &write_path::OUT_OF_SYNC,
    &write_path::REPLICATION,
    &disks::FULL,
];

pub struct Rule {
    /// Its name in `verdict.checks`.
    pub check: &'static str,
    pub cause: Cause,
    pub diagnose: fn(&diagnose::Measurements, &diagnose::ProbedBroker) -> Outcome,
    /// `None` if it needs probes that only `diagnose` has.
    pub perf: Option<fn(&perf::Measurements, &perf::Leader) -> Outcome>,
}

/// All results of a broker that could not be probed, since it fails the rule `failed` with `figure`.
pub fn not_probed(
    id: BrokerId,
    failed: &Rule,
    figure: Figure,
    why: Untested,
) -> impl Iterator<Item = CheckResult> {
    RULES.iter().map(move |rule| {
        let outcome = match rule.check == failed.check {
            true => Outcome::Proven(figure.clone().into()),
            false => Outcome::Untested(why),
        };
        CheckResult::new(Subject::Broker(id), rule.check, rule.cause.clone(), outcome)
    })
}

/// Where one check of a broker names the cause that others look for, those have ruled nothing out.
pub fn withdraw_contradictions(results: &mut [CheckResult]) {
    let proven = results.iter().filter(|result| result.outcome.is_proven());
    let checks =
        Vec::from_iter(proven.flat_map(|it| it.cause.checks_in_place_of(it.check)).copied());
    for result in results.iter_mut().filter(|result| checks.contains(&result.check)) {
        if matches!(result.outcome, Outcome::Clear(_)) {
            result.outcome = Outcome::Untested(Untested::FoundOtherwise);
        }
    }
}
