//! Puts findings into one sentence.

use crate::model::{Cause, Finding, text};

/// A clause for each finding, or one for many of a kind.
pub fn findings(findings: &[Finding]) -> Vec<String> {
    let (paths, findings): (Vec<_>, Vec<_>) = findings.iter().partition(|f| f.path.is_some());
    let (partitions, brokers): (Vec<&Finding>, Vec<_>) =
        findings.iter().partition(|f| f.partition.is_some());
    let (quotas, faults): (Vec<&Finding>, Vec<_>) =
        brokers.iter().partition(|f| f.cause == Cause::Throttled);
    let ids = |found: &[&Finding]| text::named("broker", found.iter().filter_map(|f| f.broker));
    let each = |found: &[&Finding]| found.iter().map(|f| f.message.clone()).collect::<Vec<_>>();
    let mut clauses = match faults.len() {
        0..=2 => each(&faults),
        _ => vec![format!("{} are slower than their peers or do not answer", ids(&faults))],
    };
    clauses.extend(match partitions.len() {
        0..=1 => each(&partitions),
        _ => {
            let name = |f: &&Finding| format!("{}-{}", f.topic.as_deref().unwrap_or(""), f.partition.unwrap_or(0));
            let least = partitions.iter().filter_map(|f| f.ratio).fold(f64::INFINITY, f64::min);
            vec![format!(
                "{} are at least {} times slower than the others, and their brokers are not to blame",
                text::named("partition", partitions.iter().map(name)),
                text::figure(least)
            )]
        }
    });
    clauses.extend(match paths.len() {
        0..=2 => each(&paths),
        many => vec![format!("{many} clients or paths are slow")],
    });
    clauses.extend(match quotas.len() {
        0..=1 => each(&quotas),
        _ => vec![format!(
            "{} throttled this client, which is a quota and no hardware fault",
            ids(&quotas)
        )],
    });
    clauses
}

pub fn join(clauses: &[String]) -> String {
    text::capitalised(&format!("{}.", clauses.join("; ")))
}
