//! Judges client telemetry: the producers' latencies, the clients' versions, and share groups.

mod applications;
mod cells;
mod inventory;
mod latency;
#[cfg(test)]
mod tests;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

pub use inventory::{inventory, share_groups};
pub use versions::{Version, gate};

use crate::analysis::thresholds::{FLEET_MIN_PRODUCERS, FLEET_SLOW, PERSISTENCE};
use crate::model::{
    Assessment, BrokerId, BrokerLatency, Cause, Check, CheckResult, ClientRole, ClusterDoubt,
    Doubt, Fleet, FleetClient, Millis, Outcome, Subject, TelemetryGap, Untested, quantile,
};
use cells::Period;

/// A producer with under this share of the usual samples ran at another time than its baseline.
const FLEET_MIN_SAMPLE_SHARE: f64 = 0.5;

/// Only producers count: a consumer's latency holds its long polls, so an idle broker looks slow.
fn usable_producers(fleet: &Fleet) -> Vec<&FleetClient> {
    let is_usable = |client: &&FleetClient| !client.is_throttled && !client.brokers.is_empty();
    fleet.with_role(ClientRole::Producer).filter(is_usable).collect()
}

/// What [`ClusterDoubt::Incomplete`] stands for in an assessment.
pub fn gaps(fleet: &Fleet) -> Vec<TelemetryGap> {
    let intake = &fleet.intake;
    let is_lost = intake.is_incomplete() || intake.lost_pushes > 0 || intake.has_unnamed_clients;
    let mut gaps = Vec::from_iter(is_lost.then_some(TelemetryGap::Lost));
    let cells = Vec::from_iter(usable_producers(fleet).into_iter().flat_map(|it| &it.brokers));
    if cells.is_empty() {
        return gaps;
    }
    let reported = BTreeSet::from_iter(cells.iter().map(|cell| cell.broker));
    let current = cells.iter().filter(|cell| !cell.is_stale).map(|cell| cell.broker).collect();
    let stale = &reported - &current;
    let listed = fleet.cluster.iter().flat_map(|cluster| &cluster.brokers).map(|row| row.broker.id);
    let named = fleet.clients.iter().flat_map(|client| &client.brokers).map(|cell| cell.broker);
    let unreported = listed.chain(named).filter(|id| !reported.contains(id));
    let uncovered = BTreeSet::from_iter(unreported.chain(&intake.uncovered_brokers - &stale));
    gaps.extend((!stale.is_empty()).then_some(TelemetryGap::Stale(stale)));
    gaps.extend((!uncovered.is_empty()).then_some(TelemetryGap::Uncovered(uncovered)));
    gaps
}

pub fn assess(fleet: &Fleet) -> Assessment {
    let producers = usable_producers(fleet);
    let mut assessment = Assessment::default();
    if fleet.clients.is_empty() {
        assessment.doubts.push(ClusterDoubt::NoTelemetry);
    } else if fleet.intake.clusters.len() > 1 {
        let names = fleet.intake.clusters.iter().cloned().collect();
        assessment.doubts.push(ClusterDoubt::SeveralClusters(names));
    } else if producers.is_empty() {
        assessment.doubts.push(ClusterDoubt::NoProducerLatency);
    } else {
        let mut results = latency::judge(&producers, Period::Whole);
        let recent = latency::judge(&producers, Period::LastQuarter);
        doubt_other_times(&mut results, &recent, &producers);
        doubt_stale(&mut results, &producers);
        add_passing(&mut results, recent);
        add_passing(&mut results, latency::judge(&producers, Period::SlowestQuarter));
        add_unreported(&mut results, fleet);
        assessment.results = results;
        let all_wait = on_fastest_broker(&producers).filter(|&time| time >= FLEET_SLOW);
        assessment.doubts.extend(all_wait.map(ClusterDoubt::AllProducersWait));
        let silent = silent_brokers(fleet, &producers);
        assessment
            .doubts
            .extend((!silent.is_empty()).then_some(ClusterDoubt::SilentBrokers(silent)));
    }
    assessment.doubts.extend((!gaps(fleet).is_empty()).then_some(ClusterDoubt::Incomplete));
    assessment
}

/// A producer that ran only during an incident, or is still warming up, is slower than those that
/// ran all the time. So it must have as many samples, and still stand out at the end.
fn doubt_other_times(
    results: &mut [CheckResult],
    recent: &[CheckResult],
    producers: &[&FleetClient],
) {
    let samples =
        |client: &FleetClient| client.brokers.iter().map(|to| to.samples).max().unwrap_or(0) as f64;
    let usual = quantile(producers.iter().map(|client| samples(client)), 0.5).unwrap_or(0.0);
    let brief = producers.iter().filter(|client| samples(client) < FLEET_MIN_SAMPLE_SHARE * usual);
    let brief = BTreeSet::from_iter(brief.map(|client| &client.name));
    let still_slow = BTreeSet::from_iter(recent.iter().map(|result| &result.subject));
    for result in results {
        if let Subject::Path(path) = &result.subject {
            let is_passing = brief.contains(&path.client) || !still_slow.contains(&result.subject);
            result.outcome = result.outcome.clone().doubt_if(is_passing, Doubt::NotPersistent);
        }
    }
}

/// What only producers show that have stopped, or whose last values are repeated, may be long over.
fn doubt_stale(results: &mut [CheckResult], producers: &[&FleetClient]) {
    let is_live = |client: &&FleetClient| client.brokers.iter().any(|to| !to.is_stale);
    let live = Vec::from_iter(producers.iter().copied().filter(is_live));
    if live.len() == producers.len() {
        return;
    }
    let current = latency::judge(&live, Period::Whole);
    let shown = current.iter().filter(|result| result.outcome.evidence().is_some());
    let shown = BTreeSet::from_iter(shown.map(|result| &result.subject));
    for result in results {
        let is_over = !shown.contains(&result.subject);
        result.outcome = result.outcome.clone().doubt_if(is_over, Doubt::NotPersistent);
    }
}

/// A fault in part of the time does not move the medians, and must still keep the fleet from `healthy`.
fn add_passing(results: &mut Vec<CheckResult>, of_part: Vec<CheckResult>) {
    let places = BTreeMap::from_iter(results.iter().map(|result| result.subject.clone()).zip(0..));
    for result in of_part.into_iter().filter(|result| result.outcome.is_proven()) {
        let outcome = result.outcome.clone().doubt_if(true, Doubt::NotPersistent);
        match places.get(&result.subject) {
            Some(&at) => {
                let known: &mut CheckResult = &mut results[at];
                known.outcome = known.outcome.clone().most_severe(outcome);
            }
            None => results.push(CheckResult { outcome, ..result }),
        }
    }
}

/// Lists the cluster's brokers to which no producer reports a latency.
fn add_unreported(results: &mut Vec<CheckResult>, fleet: &Fleet) {
    let judged = BTreeSet::from_iter(results.iter().filter_map(|result| result.subject.broker()));
    let brokers = fleet.cluster.iter().flat_map(|cluster| &cluster.brokers);
    results.extend(brokers.filter(|row| !judged.contains(&row.broker.id)).map(|row| {
        let untested = Outcome::Untested(Untested::NoClientReports);
        CheckResult::new(
            Subject::Broker(row.broker.id),
            Check::ClientLatency,
            Cause::UNKNOWN,
            untested,
        )
    }));
}

/// What a typical producer waits on the broker that is fastest for it, in the slower part of the time.
fn on_fastest_broker(producers: &[&FleetClient]) -> Option<Millis> {
    let time = |to: &BrokerLatency| to.high_ms.max(to.recent_ms);
    let fastest = |client: &&FleetClient| quantile(client.brokers.iter().map(time), 0.0);
    quantile(producers.iter().filter_map(fastest), 0.5)
}

/// A request that gets no response has no latency, so a dead broker's earlier figures would clear it.
fn silent_brokers(fleet: &Fleet, producers: &[&FleetClient]) -> Vec<BrokerId> {
    let mut columns = BTreeMap::<_, Vec<_>>::new();
    for latency in producers.iter().flat_map(|client| &client.brokers) {
        columns.entry(latency.broker).or_default().push(latency.has_ended);
    }
    let ended = columns.into_iter().filter(|(_, cells)| {
        let count = cells.iter().filter(|&&has_ended| has_ended).count();
        count >= FLEET_MIN_PRODUCERS && count as f64 >= PERSISTENCE * cells.len() as f64
    });
    let asked = fleet.cluster.iter().flat_map(|cluster| &cluster.brokers);
    let unreachable = asked.filter(|row| row.takes_telemetry.is_none()).map(|row| row.broker.id);
    Vec::from_iter(BTreeSet::from_iter(ended.map(|(id, _)| id).chain(unreachable)))
}
