//! Judges a run of `diagnose`.

mod client_limits;
mod enough;
mod explanations;
mod shared_faults;
pub mod write_path;

pub use enough::is_decided;

use super::rules::{self, OF_WRITES};
use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::Disk;
use crate::analysis::thresholds::MIN_ROUNDS_TO_CLEAR;
use crate::model::{
    Assessment, Check, CheckResult, ClusterDoubt, Figure, Note, Outcome, ProbeResults, RuledOut,
    Run, Untested,
};

pub fn assess(run: &Run, probes: &ProbeResults) -> Assessment {
    judge(run, &Replicas::new(run, probes))
}

pub fn judge(run: &Run, measured: &Replicas) -> Assessment {
    let probes = measured.probes;
    let mut assessment = Assessment { results: not_probed(probes), ..Assessment::default() };
    let links = rules::links(measured);
    for probed in &measured.probed_brokers {
        let first = assessment.results.len();
        for rule in rules::all() {
            // The checks of writes count their own samples.
            let needs_rounds = !OF_WRITES.contains(&rule.check);
            let outcome = match rule.diagnose(measured, links.as_ref(), probed) {
                // Too short a run clears nobody.
                Outcome::Clear(ruled_out)
                    if needs_rounds
                        && ruled_out != RuledOut::Absent
                        && measured.has_too_few_rounds(probed) =>
                {
                    Outcome::Untested(Untested::TooFewRounds { needed: MIN_ROUNDS_TO_CLEAR })
                }
                outcome => client_limits::qualify(probed, rule.check, outcome),
            };
            let outcome = explanations::apply(measured, probed, rule.check, outcome);
            // Whatever else was measured of a broker that went down is a symptom of that.
            let is_symptom = probed.is_unreachable && rule.check > Check::Unreachable;
            let outcome =
                if is_symptom { Outcome::Untested(Untested::NotResponding) } else { outcome };
            assessment.results.push(rule.result(probed.id(), outcome));
            assessment.warnings.extend(rule.warning(measured, probed));
        }
        rules::withdraw_contradictions(&mut assessment.results[first..]);
    }
    let slow_partitions = rules::slow_partitions::diagnose(probes, &assessment.accused());
    assessment.results.extend(slow_partitions);
    assessment.doubts = shared_faults::doubts(measured, &assessment);
    assessment.doubts.splice(0..0, probes.problem.clone().map(ClusterDoubt::FailedRequests));
    assessment.doubts.extend(run.is_incomplete().then_some(ClusterDoubt::Incomplete));
    client_limits::complete(probes, &mut assessment);
    write_path::complete(measured, links.as_ref(), &mut assessment);
    if assessment.findings().is_empty() {
        // Behind a proxy, the kernel's round trip ends early.
        let behind_proxy =
            measured.beyond_kernel.note().filter(|_| measured.beyond_kernel.are_all_far());
        assessment.notes.extend(behind_proxy.or_else(|| measured.round_trips.note()));
        assessment.notes.extend(colder_caches(measured));
        assessment.notes.extend(shared_faults::weaker_checks(measured));
    }
    assessment.notes.extend(measured.compares_leaders.then_some(Note::LeadersOnly));
    assessment
}

/// `None` unless some brokers read from their disks and others did not.
fn colder_caches(measured: &Replicas) -> Option<Note> {
    let read = measured.probed_brokers.iter().filter(|probed| !probed.disks.is_empty());
    let (cold, warm): (Vec<_>, Vec<_>) = read.partition(|probed| probed.has_cold_reads());
    let are_warm = warm.iter().flat_map(|probed| &probed.disks).all(Disk::was_cached);
    (!cold.is_empty() && !warm.is_empty() && are_warm)
        .then(|| Note::ColderCaches(cold.iter().map(|probed| probed.id()).collect()))
}

/// The results of the brokers that no address leads to.
fn not_probed(probes: &ProbeResults) -> Vec<CheckResult> {
    let absent = probes.absent.iter().flat_map(|&id| {
        rules::not_probed(id, Check::Unreachable, Figure::NotLive, Untested::NotResponding)
    });
    let unlisted = probes.without_listener.iter().map(|&id| (id, Figure::LacksListener));
    let wrong =
        probes.wrong_addresses.iter().map(|it| (it.broker, Figure::WrongAddress(it.reaches)));
    let elsewhere = unlisted.chain(wrong).flat_map(|(id, figure)| {
        rules::not_probed(id, Check::Address, figure, Untested::NotReached)
    });
    absent.chain(elsewhere).collect()
}
