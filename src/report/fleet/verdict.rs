//! The words for the verdict of `fleet`, and for its gate on versions.

use crate::model::text::{self, figure};
use crate::model::{
    Assessment, Check, CheckResult, ClientRole, ClusterDoubt, CommandLine, Figure, Finding, Fleet,
    NetworkPath, Status, Subject, TelemetryGap, Verdict, VersionGate, VersionStatus,
};
use crate::report::verdict::{
    MAX_DOUBTS_IN_SUMMARY, assemble, contrasts, doubts, figures, sentence, some_of,
};

const MAX_FINDINGS_IN_SUMMARY: usize = 3;
const AVERAGES: &str = "These are the producers' own averages, which hide a few slow requests and \
    do not tell a cause.";

pub fn verdict(fleet: &Fleet, assessment: &Assessment, gaps: &[TelemetryGap]) -> Verdict {
    let status = assessment.status();
    let findings = assessment.findings().into_iter().filter_map(|result| finding(fleet, result));
    let findings = Vec::from_iter(findings);
    let mut without_gaps = assessment.clone();
    without_gaps.doubts.retain(|doubt| *doubt != ClusterDoubt::Incomplete);
    let doubts = Vec::from_iter(doubts::all(&without_gaps).into_iter().chain(gaps.iter().map(gap)));
    let mut clauses = vec![match status {
        Status::Suspect => {
            let messages = Vec::from_iter(findings.iter().map(|finding| finding.message.clone()));
            some_of(&messages, MAX_FINDINGS_IN_SUMMARY)
        }
        Status::Healthy => no_fault(fleet),
        Status::Inconclusive => {
            format!("nobody is named: {}", some_of(&doubts, MAX_DOUBTS_IN_SUMMARY))
        }
    }];
    let next = (status != Status::Healthy).then(|| diagnose_command(fleet));
    clauses.extend(next.iter().map(|command| match &findings[..] {
        [] => format!("to test the brokers themselves, run `{command}`"),
        [Finding { path: Some(path), .. }, ..] => {
            format!("to confirm it, run `{command}` on the host of {}", path.client)
        }
        _ => format!("to find the cause, run `{command}`"),
    }));
    let mut verdict = assemble(assessment, &clauses, findings, doubts, next);
    if !assessment.results.is_empty() {
        verdict.summary += &format!(" {AVERAGES}");
    }
    verdict
}

fn gap(gap: &TelemetryGap) -> String {
    match gap {
        TelemetryGap::Lost => "some of the telemetry is missing, as the warnings say".into(),
        TelemetryGap::Uncovered(ids) => format!(
            "for much or all of the time, no producer reports a latency to {}",
            text::named("broker", ids)
        ),
        TelemetryGap::Stale(ids) => format!(
            "the latencies to {} end early or only repeat an old value, as when the clients, the \
             plugin or the collector have stopped",
            text::named("broker", ids)
        ),
    }
}

/// The gate's outcome, if there is one, and the verdict.
pub fn summary(fleet: &Fleet) -> String {
    Vec::from_iter(gate(fleet).into_iter().chain([fleet.verdict.summary.clone()])).join(" ")
}

fn no_fault(fleet: &Fleet) -> String {
    let producers = fleet.with_role(ClientRole::Producer);
    match producers.filter(|client| !client.is_throttled && !client.brokers.is_empty()).count() {
        1 => {
            "no broker stands out for the only producer, which has no other to compare with".into()
        }
        count => format!("no broker, producer or path stands out among {count} producers"),
    }
}

fn diagnose_command(fleet: &Fleet) -> String {
    match &fleet.cluster {
        Some(cluster) => CommandLine::new("diagnose", &cluster.connection_flags).finish(),
        None => CommandLine::new("diagnose", &[]).flag("--bootstrap-server", "HOST:PORT").finish(),
    }
}

fn finding(fleet: &Fleet, result: &CheckResult) -> Option<Finding> {
    let evidence = result.outcome.evidence()?;
    let Figure::Shift(shift) = &evidence.main else { return None };
    let mut who = figures::subject(&result.subject);
    if let Some(broker) = result.subject.broker().and_then(|id| fleet.broker(id)) {
        who += &format!(" ({})", broker.address);
    }
    let (baseline, compared) = match result.check {
        Check::ClientLatency => ("the same producers' other brokers", "other brokers"),
        Check::LatencyAmongInstances => {
            ("for other instances of its application", "other instances")
        }
        _ => ("for nearly all other producers", "other producers"),
    };
    let (path, symptom) = match &result.subject {
        Subject::Path(path @ NetworkPath { broker: None, .. }) => {
            (Some(path), "has requests that take")
        }
        Subject::Path(path) => (Some(path), "takes"),
        _ => (None, "takes"),
    };
    let message = format!(
        "{who} {symptom} {} times as long as {baseline} ({})",
        figure(shift.ratio()),
        figures::short(&evidence.main)
    );
    Some(Finding {
        broker: result.subject.broker(),
        topic: None,
        partition: None,
        path: path.cloned(),
        link: None,
        cause: result.cause.clone(),
        message,
        ratio: Some(shift.ratio()).filter(|ratio| ratio.is_finite()),
        direction: None,
        loss_rate: None,
        source_ports: None,
        largest_packet: None,
        log_dir: None,
        evidence: evidence.supporting.iter().map(figures::short).collect(),
        figures: vec![contrasts::of_shift(shift, &figures::subject(&result.subject), compared)],
        advice: Some(advice(result.check, path).into()),
    })
}

fn advice(check: Check, path: Option<&NetworkPath>) -> &'static str {
    match path.map(|path| path.broker) {
        None => {
            "its network, disks and load; with acks=all a write also waits for the \
             followers, so one of those may be the cause"
        }
        Some(Some(_)) => {
            "the network between the two, and whether that producer sends its largest batches to \
             that broker"
        }
        Some(None) if check == Check::LatencyAmongInstances => {
            "that producer's host, its CPU and its network"
        }
        Some(None) => {
            "that producer's host and network; telemetry does not tell its settings, so if it alone \
             uses acks=all, check replication"
        }
    }
}

pub fn gate(fleet: &Fleet) -> Option<String> {
    let gate = fleet.version_gate.as_ref()?;
    let minimums = gate.minimums.iter().map(|(software, version)| format!("{software} {version}"));
    let minimums = text::list(minimums);
    let mut clauses = vec![match gate.status {
        VersionStatus::Passed => format!(
            "versions passed: none of {} is older than {minimums}",
            text::counted(gate.passed, "checked client")
        ),
        VersionStatus::Failed => format!(
            "versions failed: {} {} older than {minimums}",
            text::named("client", &gate.too_old),
            if gate.too_old.len() == 1 { "is" } else { "are" }
        ),
        VersionStatus::Unknown => format!("versions unknown: {}", why_unknown(gate)),
    }];
    if !gate.unchecked.is_empty() {
        clauses.push(format!(
            "not checked: {}, for lack of a --min-version SOFTWARE=VERSION",
            text::list(&gate.unchecked)
        ));
    }
    clauses.push("clients that send no telemetry, such as Java before 3.7, are not seen".into());
    Some(sentence(&clauses))
}

fn why_unknown(gate: &VersionGate) -> String {
    if !gate.unknown.is_empty() {
        format!(
            "the software or the version of {} is not given",
            text::named("client", &gate.unknown)
        )
    } else if gate.passed == 0 || !gate.unmatched.is_empty() && !gate.unchecked.is_empty() {
        format!("no client reports the software {}", text::list(&gate.unmatched))
    } else {
        "as the warnings say, not all telemetry was seen, and the rest may be of an older client"
            .into()
    }
}
