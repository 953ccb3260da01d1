//! The baseline of `merge` for results of `diagnose`: each host's verdict against the others'.
//!
//! A network fault that all hosts see is the broker's, and one that another host has ruled out is
//! on a path. What one host alone has with every broker is that host's.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::outcome::shift;
use crate::analysis::thresholds::SLOW_LEADER;
use crate::model::{
    Assessment, BrokerId, Cause, Check, CheckResult, Figure, Millis, NetworkPath, Note, Outcome,
    Run, Shift, Subject,
};

/// All results with one label.
#[derive(Default)]
struct Client {
    assessment: Assessment,
    /// The median ping of its nearest broker.
    ping: Option<Millis>,
}

pub fn assess(run: &Run) -> Assessment {
    let mut clients = BTreeMap::<String, Client>::new();
    for diagnosis in &run.diagnoses {
        let client = clients.entry(diagnosis.as_sources()[0].name()).or_default();
        let Assessment { results, doubts, notes, .. } = crate::analysis::assess(diagnosis);
        client.assessment.results.extend(results);
        client.assessment.doubts.extend(doubts);
        client.assessment.notes.extend(notes);
        let stats = diagnosis.probes.iter().flat_map(|probes| &probes.broker_stats);
        client.ping =
            stats.filter_map(|stats| stats.ping_ms.median()).chain(client.ping).reduce(Millis::min);
    }
    let faulty: BTreeMap<_, _> = clients
        .iter()
        .filter_map(|(name, client)| Some((name.clone(), own_fault(name, client, &clients)?)))
        .collect();
    for (_, client) in clients.iter_mut().filter(|(name, _)| faulty.contains_key(*name)) {
        client.assessment.results.retain(is_inside_broker);
        client.assessment.doubts.clear();
    }

    let mut joint = Assessment::default();
    let mut paths = Vec::new();
    let mut results = BTreeMap::<(Subject, Check), CheckResult>::new();
    for (name, client) in &clients {
        let on_path = faults_on_paths(client, &clients);
        paths.extend(on_path.iter().map(|(&broker, &found)| CheckResult {
            subject: Subject::Path(NetworkPath { client: name.clone(), broker: Some(broker) }),
            ..found.clone()
        }));
        for result in &client.assessment.results {
            let is_of_path = result.subject.broker().is_some_and(|id| on_path.contains_key(&id));
            if !is_of_path || is_inside_broker(result) {
                let known =
                    results.entry((result.subject.clone(), result.check)).or_insert(result.clone());
                if result.outcome.severity() > known.outcome.severity() {
                    *known = result.clone();
                }
            }
        }
        add_new(&mut joint.doubts, &client.assessment.doubts);
        let is_about_evidence =
            |note: &Note| !matches!(note, Note::SuspectsShareRack { .. } | Note::Distances(_));
        add_new(
            &mut joint.notes,
            client.assessment.notes.iter().filter(|note| is_about_evidence(note)),
        );
    }
    let accused: Vec<BTreeSet<_>> =
        clients.values().map(|client| client.assessment.accused()).collect();
    for result in results.into_values() {
        let seen = result.subject.broker().map(|id| Figure::Count {
            name: "hosts that name it",
            count: accused.iter().filter(|ids| ids.contains(&id)).count(),
            total: clients.len(),
        });
        joint.results.push(CheckResult { outcome: result.outcome.supported_by(seen), ..result });
    }
    joint.results.extend(faulty.into_values().chain(paths));
    joint
}

fn add_new<'a, T: PartialEq + Clone + 'a>(all: &mut Vec<T>, more: impl IntoIterator<Item = &'a T>) {
    for item in more {
        if !all.contains(item) {
            all.push(item.clone());
        }
    }
}

/// Whether it proves what no path could cause, however few hosts happened to see it.
fn is_inside_broker(result: &CheckResult) -> bool {
    const CAUSES: [Cause; 4] = [Cause::STORAGE, Cause::REPLICATION, Cause::PAUSES, Cause::OVERLOAD];
    let Outcome::Proven(evidence) = &result.outcome else { return false };
    CAUSES.contains(&result.cause)
        || !result.cause.is_fault()
        || matches!(evidence.main, Figure::NotLive | Figure::FetchError(_))
}

/// What a client has with most brokers, while another client has nothing of the kind.
fn own_fault(
    name: &str,
    client: &Client,
    clients: &BTreeMap<String, Client>,
) -> Option<CheckResult> {
    let shared_fault = |of: &Client| {
        of.assessment.doubts.iter().find_map(|doubt| Some((doubt.clone(), doubt.cause()?)))
    };
    let well =
        clients.iter().filter(|(other, theirs)| *other != name && shared_fault(theirs).is_none());
    let nearest = well.clone().filter_map(|(_, theirs)| theirs.ping).reduce(Millis::min)?;
    let (outcome, cause) = match shared_fault(client) {
        Some((doubt, cause)) => {
            let rules_it_out = |result: &CheckResult| {
                result.cause == cause && matches!(result.outcome, Outcome::Clear(_))
            };
            well.flat_map(|(_, theirs)| &theirs.assessment.results)
                .any(rules_it_out)
                .then_some(())?;
            (Outcome::Proven(Figure::OnMostBrokers(doubt).into()), cause)
        }
        None => (shift(Shift::new("ping", client.ping?, nearest), SLOW_LEADER), Cause::LATENCY),
    };
    let subject = Subject::Path(NetworkPath { client: name.into(), broker: None });
    outcome.is_proven().then(|| CheckResult::new(subject, Check::SlowPath, cause, outcome))
}

/// The client's findings that another client has ruled out, on a broker that it finds no fault with.
fn faults_on_paths<'a>(
    client: &'a Client,
    clients: &BTreeMap<String, Client>,
) -> BTreeMap<BrokerId, &'a CheckResult> {
    let is_ruled_out = |found: &CheckResult, by: &Client| {
        let mut results =
            by.assessment.results.iter().filter(|result| result.subject == found.subject);
        let figure = found.outcome.evidence().map(|evidence| &evidence.main);
        results.clone().all(|result| result.outcome.evidence().is_none())
            && results.any(|result| {
                result.check == found.check
                    && matches!(result.outcome, Outcome::Clear(bound) if figure.is_some_and(|figure| bound.covers(figure)))
            })
    };
    let findings =
        client.assessment.findings().into_iter().filter(|found| !is_inside_broker(found));
    findings
        .filter(|found| clients.values().any(|other| is_ruled_out(found, other)))
        .filter_map(|found| Some((found.subject.broker()?, found)))
        .collect()
}
