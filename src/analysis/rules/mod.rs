//! A rule for each check. It gives an outcome with its figures, and no words. No rule imports another.

mod address;
pub mod bandwidth;
mod certificate;
pub mod connection_setup;
pub mod connections;
mod disks;
mod fetch_errors;
mod late_requests;
pub mod latency;
mod loss;
mod mtu;
mod network_delay;
pub mod pauses;
mod replication;
mod rule;
mod slow_acks;
mod slow_fetches;
pub mod slow_partitions;
mod slow_writes;
pub mod stalls;
pub mod storage;
mod throttled;
mod unreachable;
mod window_scaling;
mod write_stalls;

pub use replication::Links;
pub use rule::{Rule, Test};

use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::ProbedBroker;
use crate::model::{BrokerId, Check, CheckResult, Doubt, Figure, Outcome, Untested};

/// `None` for a check that is not made of every broker in `perf` and `diagnose`.
fn of(check: Check) -> Option<&'static Rule> {
    Some(match check {
        Check::Certificate => &certificate::RULE,
        Check::Unreachable => &unreachable::RULE,
        Check::Address => &address::RULE,
        Check::FailedDisk => &disks::FAILED,
        Check::FetchErrors => &fetch_errors::RULE,
        Check::Mtu => &mtu::RULE,
        Check::LossFromBroker => &loss::FROM_BROKER,
        Check::LossToBroker => &loss::TO_BROKER,
        Check::SlowWrites => &slow_writes::RULE,
        Check::Latency => &latency::RULE,
        Check::NetworkDelay => &network_delay::RULE,
        Check::Bandwidth => &bandwidth::FROM_BROKER,
        Check::BandwidthToBroker => &bandwidth::TO_BROKER,
        Check::Storage => &storage::RULE,
        Check::WriteStalls => &write_stalls::RULE,
        Check::Pauses => &pauses::RULE,
        Check::ShortPauses => &late_requests::SHORT_PAUSES,
        Check::Connections => &connections::RULE,
        Check::ConnectionSetup => &connection_setup::RULE,
        Check::WindowScaling => &window_scaling::RULE,
        Check::Overload => &late_requests::OVERLOAD,
        Check::OutOfSync => &replication::OUT_OF_SYNC,
        Check::Replication => &replication::SLOW_LINKS,
        Check::SlowAcks => &slow_acks::RULE,
        Check::SlowFetches => &slow_fetches::RULE,
        Check::Stalls => &stalls::RULE,
        Check::FullDisk => &disks::FULL,
        Check::Throttled => &throttled::RULE,
        Check::SlowPartition
        | Check::SlowPath
        | Check::ClientLatency
        | Check::LatencyAmongInstances
        | Check::LatencyAmongProducers => return None,
    })
}

/// In the order of their checks. Every broker gets an outcome of each.
pub fn all() -> impl Iterator<Item = &'static Rule> {
    Check::all().filter_map(of)
}

/// Those that need only the probes which watch others write.
pub const OF_WRITES: [Check; 6] = [
    Check::FailedDisk,
    Check::SlowWrites,
    Check::WriteStalls,
    Check::OutOfSync,
    Check::Replication,
    Check::FullDisk,
];

/// Judges the replication links. Slow appends slow every link of their broker, so those come first.
pub fn links<'a>(measured: &'a Replicas<'a>) -> Option<Links<'a>> {
    let writes = measured.writes.as_ref()?;
    // These doubts are about why the appends are slow, which is all the same to a link.
    let for_links = |outcome| match outcome {
        Outcome::Doubtful(
            Doubt::OnlyAsLeader | Doubt::CopyingReplicas | Doubt::MayBeRetransmitted,
            evidence,
        ) => Outcome::Proven(evidence),
        other => other,
    };
    let of_appends = |probed: &ProbedBroker| {
        let [steady, stalls] = [&slow_writes::RULE, &write_stalls::RULE]
            .map(|rule| for_links(rule.diagnose(measured, None, probed)));
        (probed.id(), steady.most_severe(stalls))
    };
    Some(Links::new(measured, writes, &measured.probed_brokers.iter().map(of_appends).collect()))
}

/// All results of a broker that could not be probed, since it fails the check `failed` with `figure`.
pub fn not_probed(
    id: BrokerId,
    failed: Check,
    figure: Figure,
    why: Untested,
) -> impl Iterator<Item = CheckResult> {
    all().map(move |rule| match rule.check == failed {
        true => rule.result(id, Outcome::Proven(figure.clone().into())),
        false => rule.result(id, Outcome::Untested(why)),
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
