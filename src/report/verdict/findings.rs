//! Makes a finding of what was proven.

use super::advice::advice;
use super::symptoms::{general_symptom, symptom};
use super::words::Case;
use super::{contrasts, figures};
use crate::model::text::{self, figure};
use crate::model::{
    Assessment, Cause, Check, CheckResult, Direction, Figure, Finding, Run, Subject,
};

/// `None` unless the result has evidence.
pub fn finding(run: &Run, assessment: &Assessment, result: &CheckResult) -> Option<Finding> {
    let evidence = &result.outcome.evidence()?.as_shown();
    let who = name_with_address(run, &result.subject);
    let mut lines: Vec<_> = evidence.supporting.iter().map(figures::short).collect();
    let case = &Case { run, result, evidence };
    let message = match symptom(case).filter(|_| result.subject.broker().is_some()) {
        Some(symptom) => {
            let main = figures::long(&evidence.main);
            lines.splice(0..0, (!symptom.contains(&main)).then_some(main));
            let place =
                evidence.log_dir.as_ref().map_or(String::new(), |path| format!(", in {path}"));
            format!("{who} {symptom}{place}")
        }
        None => format!(
            "{who} {} ({})",
            general_symptom(run, &result.subject, &evidence.main),
            figures::long(&evidence.main)
        ),
    };
    let mut finding = Finding {
        broker: result.subject.broker(),
        topic: None,
        partition: None,
        path: None,
        link: None,
        log_dir: evidence.log_dir.clone(),
        cause: result.cause.clone(),
        message,
        ratio: ratio(&evidence.main),
        direction: direction(result.check, &evidence.main),
        loss_rate: if let Figure::Loss(loss) = &evidence.main { Some(loss.rate) } else { None },
        source_ports: evidence.main.source_ports().cloned(),
        largest_packet: if let Figure::BlackHole(hole) = &evidence.main {
            hole.exact_size()
        } else {
            None
        },
        evidence: lines,
        figures: contrasts::of_evidence(assessment, &result.subject, evidence),
        advice: advice(case),
    };
    match &result.subject {
        Subject::Broker(_) => {}
        Subject::Link(link) => finding.link = Some(*link),
        Subject::Path(path) => finding.path = Some(path.clone()),
        Subject::Partition(id) => {
            let rows = run.partitions.iter().filter(|row| !run.is_diagnosis() && row.id() == *id);
            finding.broker = rows.max_by_key(|row| row.fetch_ms.count()).and_then(|row| row.broker);
            finding.topic = Some(id.topic.clone());
            finding.partition = Some(id.partition);
        }
    }
    Some(finding)
}

fn direction(check: Check, main: &Figure) -> Option<Direction> {
    match (check, main) {
        (_, Figure::BlackHole(hole)) => hole.direction,
        (Check::LossFromBroker | Check::Bandwidth, _) => Some(Direction::FromBroker),
        (Check::LossToBroker | Check::BandwidthToBroker, _) => Some(Direction::ToBroker),
        _ => None,
    }
}

fn name_with_address(run: &Run, subject: &Subject) -> String {
    match subject.broker().and_then(|id| run.broker(id)) {
        Some(row) => format!("{} ({})", figures::subject(subject), row.broker.address),
        None => figures::subject(subject),
    }
}

/// How many times slower than its baseline the subject is, where that is the evidence.
fn ratio(main: &Figure) -> Option<f64> {
    match main {
        Figure::Shift(shift) => Some(shift.ratio()),
        Figure::Rate(rate) => rate.is_against_peers.then(|| rate.baseline / rate.ours),
        Figure::Excess(excess) => excess.waits.and_then(|waits| Some(waits.mean / waits.baseline?)),
        _ => None,
    }
}

/// A clause for each finding, or one for many of a kind.
pub fn clauses(findings: &[Finding]) -> Vec<String> {
    let those = |is_of_kind: fn(&Finding) -> bool| {
        Vec::from_iter(findings.iter().filter(|finding| is_of_kind(finding)))
    };
    let brokers = |found: &[&Finding]| text::named("broker", found.iter().filter_map(|f| f.broker));
    let mut clauses = Vec::new();
    let mut add = |found: Vec<&Finding>, max: usize, together: &dyn Fn(&[&Finding]) -> String| {
        if found.len() <= max {
            clauses.extend(found.iter().map(|finding| finding.message.clone()));
        } else {
            clauses.push(together(&found));
        }
    };
    add(those(|f| f.accused().is_some()), 2, &|found| {
        let mut causes = Vec::from_iter(found.iter().map(|finding| finding.cause.to_string()));
        causes.sort();
        causes.dedup();
        format!("{} have faults, with the {}", brokers(found), text::named("cause", causes))
    });
    add(those(|f| f.partition.is_some()), 1, &|found| {
        let least = found.iter().filter_map(|f| f.ratio).fold(f64::INFINITY, f64::min);
        format!(
            "{} are at least {} times slower than the others, and their brokers are not to blame",
            text::named("partition", found.iter().filter_map(|f| f.topic_partition())),
            figure(least)
        )
    });
    add(those(|f| f.path.is_some()), 2, &|found| {
        format!("{} clients or paths are slow", found.len())
    });
    add(those(|f| f.link.is_some()), 2, &|found| {
        format!("{} replication links are slow or stuck", found.len())
    });
    add(those(|f| f.cause == Cause::LOAD || f.cause == Cause::CONFIG), 2, &|found| {
        format!("{} are slower for their load or their settings", brokers(found))
    });
    add(those(|f| f.cause == Cause::THROTTLED), 1, &|found| {
        format!("{} hold this client to a quota, which is no hardware fault", brokers(found))
    });
    clauses
}
