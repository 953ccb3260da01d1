//! Judges a run of `perf`.

use super::baselines::Leaders;
use super::estimates::{Fetches, Leader, most_round_trips};
use super::host;
use super::outcome::Margin;
use super::rules::{self, Rule};
use super::thresholds::SLOW_LEADER;
use crate::model::{
    Assessment, Check, CheckResult, ClusterDoubt, Doubt, Millis, Note, Outcome, ProbeResults, Run,
    Subject,
};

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
    assessment.doubts.extend(behind_fastest(&measured, &assessment));
    let with_gaps = measured.leaders.iter().filter(|leader| leader.has_many_gaps()).count();
    assessment
        .doubts
        .extend((2 * with_gaps > measured.leaders.len()).then_some(ClusterDoubt::MostReorder));
    if assessment.findings().is_empty() {
        assessment.notes.extend(measured.round_trips.note());
    }
    assessment
}

/// The brokers that are much slower than the fastest, although they do not stand out from the majority.
fn behind_fastest(measured: &Leaders, assessment: &Assessment) -> Option<ClusterDoubt> {
    let (nearest, fastest) =
        measured.with_fetches().min_by(|a, b| a.1.median.total_cmp(&b.1.median))?;
    let stands_out = |id| {
        let mut own = assessment.results.iter().filter(|it| it.subject == Subject::Broker(id));
        own.any(|result| result.outcome.evidence().is_some())
    };
    let too_far = Vec::from_iter(measured.round_trips.beyond_zones());
    let slower = Vec::from_iter(measured.with_fetches().filter(|(leader, own)| {
        let distance = leader.further_than(nearest).max(Millis::ZERO) * most_round_trips(own.bytes);
        let is_slow = SLOW_LEADER.fault.is_reached(own.median, fastest.median + distance);
        (is_slow || too_far.contains(&leader.id())) && !stands_out(leader.id())
    }));
    (!slower.is_empty()).then(|| ClusterDoubt::BehindFastest {
        brokers: slower.iter().map(|(leader, _)| leader.id()).collect(),
        for_larger_responses: slower.iter().any(|(_, own)| !fastest.is_alike(own.bytes)),
    })
}

/// The checks of `perf` whose doubts a diagnosis can settle.
const SETTLED: [Check; 4] =
    [Check::LossFromBroker, Check::NetworkDelay, Check::SlowFetches, Check::Stalls];

fn is_settled(doubt: &ClusterDoubt) -> bool {
    matches!(
        doubt,
        ClusterDoubt::BehindFastest { for_larger_responses: false, .. } | ClusterDoubt::MostReorder
    )
}

/// Whether a run of `perf` names nobody, and has doubts that a diagnosis of its brokers would settle.
pub fn needs_diagnosis(run: &Run) -> bool {
    /// Less than a doubt is enough, since a slow link or disk is only one part of a fetch.
    const WORTH_A_LOOK: Margin = Margin::new(1.2, 3.0);
    let measured = Leaders::new(run);
    let stands_out = |leader| measured.is_slow_for_its_distance(leader, WORTH_A_LOOK, 0.75);
    /// A MiB takes this long at 1 Gbit/s. A link and a disk work while a fetch waits for its round trips.
    const HIDES_A_FAULT: Millis = Millis(8.0);
    let is_blind = |(leader, own): (&Leader, &Fetches)| {
        leader.row.tcp.is_some_and(|it| it.rtt_ms * most_round_trips(own.bytes) >= HIDES_A_FAULT)
    };
    let assessment = assess(run);
    let is_open = |it: &CheckResult| SETTLED.contains(&it.check) && it.outcome.evidence().is_some();
    assessment.findings().is_empty()
        && assessment.doubts.iter().all(is_settled)
        && (!assessment.doubts.is_empty()
            || assessment.results.iter().any(is_open)
            || measured.leaders.iter().any(stands_out)
            || !run.totals.followed && measured.with_fetches().any(is_blind))
}

/// Joins the assessment of a `run` of `perf` and that of the diagnosis that followed it with these `probes`.
pub fn with_diagnosis(
    run: &Run,
    own: Assessment,
    probes: &ProbeResults,
    mut diagnosed: Assessment,
) -> Assessment {
    let faults = diagnosed.findings().into_iter().filter(|it| it.cause.is_fault());
    let faults = Vec::from_iter(faults.map(|it| (it.subject.broker(), it.check)));
    for result in own.results {
        let id = result.subject.broker();
        let place = |check| {
            diagnosed
                .results
                .iter()
                .position(|it| id.is_some() && it.subject.broker() == id && it.check == check)
        };
        let is_untested =
            |place: usize| matches!(diagnosed.results[place].outcome, Outcome::Untested(_));
        let Some(later) = place(result.check) else {
            diagnosed.results.push(result);
            continue;
        };
        let is_symptom = faults.iter().any(|&(of, check)| of == id && check < result.check);
        let stands = match &result.outcome {
            // It stays for `compare`, since a run after the repair has no diagnosis.
            Outcome::Doubtful(_, found) if is_symptom && result.check >= Check::SlowFetches => {
                diagnosed.results[later].outcome = Outcome::Proven(found.clone());
                false
            }
            Outcome::Untested(_) | Outcome::Proven(_) => false,
            _ if is_untested(later) => true,
            _ if diagnosed.results[later].outcome.evidence().is_some() => false,
            // A shorter look may simply have met none.
            Outcome::Doubtful(..) if result.check == Check::Stalls => {
                run.totals.elapsed_s > Some(probes.elapsed_s)
            }
            // What `perf` has read from a disk is in the page cache by now, unless there are other replicas.
            Outcome::Doubtful(doubt, _) if result.check == Check::SlowFetches => {
                (*doubt == Doubt::MayBeColdCache || probes.compares_leaders())
                    && place(Check::Storage).is_some_and(is_untested)
            }
            _ => false,
        };
        if stands {
            diagnosed.results[later] = result;
        }
    }
    diagnosed.doubts.extend(own.doubts.into_iter().filter(|doubt| !is_settled(doubt)));
    diagnosed.notes.insert(0, Note::Diagnosed);
    diagnosed
}
