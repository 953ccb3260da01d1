//! Judges a run of `perf`.

use super::baselines::{Leaders, racks};
use super::host;
use super::rules::{self, Rule};
use super::thresholds::{SLOW_LEADER, ZONE_DISTANCE};
use crate::model::{Assessment, ClusterDoubt, Millis, Note, Outcome, Run, Subject};

pub fn assess(run: &Run) -> Assessment {
    let measured = Leaders::new(run);
    let mut assessment = Assessment::default();
    for leader in &measured.leaders {
        let result = |rule: &Rule| rule.result(leader.id(), rule.perf(&measured, leader));
        assessment.results.extend(rules::all().map(result));
    }
    let accused = assessment.accused();
    for leader in measured.leaders.iter().filter(|leader| !accused.contains(&leader.id())) {
        let may_be_faulty = assessment.results.iter().any(|result| {
            result.subject == Subject::Broker(leader.id())
                && matches!(result.outcome, Outcome::Doubtful(doubt, _) if doubt.needs_only_more_evidence())
        });
        assessment.results.extend(rules::slow_partitions::perf(&measured, leader, may_be_faulty));
    }
    if run.brokers.is_empty() {
        assessment.doubts.push(ClusterDoubt::NoRecords);
    } else if measured.are_all_unreachable() {
        assessment.doubts.push(ClusterDoubt::NoBrokerResponds);
    } else if run.is_incomplete() {
        assessment.doubts.push(ClusterDoubt::Incomplete);
    } else {
        let timed_out = run.brokers.iter().filter(|row| row.waits.unanswered_fetches > 0);
        let ids = Vec::from_iter(timed_out.map(|row| row.broker.id));
        assessment.doubts.extend((!ids.is_empty()).then_some(ClusterDoubt::DeadConnections(ids)));
    }
    assessment.doubts.extend(host::cpu_limit(&run.host).map(|_| ClusterDoubt::OwnCpuLimit));
    compare_with_fastest(&measured, &mut assessment);
    assessment
}

/// Looks for brokers that are much slower than the fastest, although they do not stand out
/// from the majority. That is distance if it follows the racks, and else a doubt.
fn compare_with_fastest(measured: &Leaders, assessment: &mut Assessment) {
    let Some((nearest, fastest)) =
        measured.with_fetches().min_by(|a, b| a.1.median.total_cmp(&b.1.median))
    else {
        return;
    };
    let stands_out = |id| {
        assessment
            .results
            .iter()
            .any(|r| r.subject == Subject::Broker(id) && r.outcome.evidence().is_some())
    };
    let slower: Vec<_> = measured
        .with_fetches()
        .filter(|(leader, own)| {
            SLOW_LEADER.fault.is_reached(own.median, fastest.median) && !stands_out(leader.id())
        })
        .collect();
    let Some(by) = slower.iter().map(|(_, own)| own.median - fastest.median).reduce(Millis::max)
    else {
        return;
    };
    let ids: Vec<_> = slower.iter().map(|(leader, _)| leader.id()).collect();
    let brokers: Vec<_> = measured.with_fetches().map(|(leader, _)| &leader.row.broker).collect();
    match nearest.row.broker.rack.clone() {
        Some(rack) if by <= ZONE_DISTANCE && racks::split_along_racks(&brokers, &ids) => {
            assessment.notes.push(Note::NearRack { rack, by });
        }
        _ => assessment.doubts.push(ClusterDoubt::BehindFastest {
            brokers: ids,
            for_larger_responses: slower.iter().any(|(_, own)| !fastest.is_alike(own.bytes)),
        }),
    }
}
