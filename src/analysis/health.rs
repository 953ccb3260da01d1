//! Findings that need no comparison: a broker that does not answer, or that enforces a quota.

use crate::model::{BrokerId, BrokerRow, Cause, Finding, PartitionOutcome, Run, text};

/// A quota is a finding once it takes this share of the time spent on a broker.
const THROTTLED_SHARE: f64 = 0.1;

pub fn unreachable(run: &Run) -> Vec<Finding> {
    let finding = |row: &BrokerRow| {
        let id = row.broker.id;
        let own = || run.partitions.iter().filter(move |p| p.broker == Some(id));
        let failed = own().find(|p| {
            matches!(p.outcome, PartitionOutcome::Stalled | PartitionOutcome::Unavailable)
        })?;
        let none_came =
            own().all(|p| p.outcome != PartitionOutcome::Complete || p.volume.records == 0);
        // A partition can stall on a broker that serves its other partitions well.
        (row.waits.unanswered_fetches > 0 || (none_came && row.waits.empty_fetches == 0))
            .then_some(())?;
        let message = format!("broker {id} ({}) does not answer", row.broker.address);
        Some(silent(id, message, failed.problem.as_ref()))
    };
    run.brokers.iter().filter_map(finding).collect()
}

pub fn silent(id: BrokerId, message: String, problem: Option<&String>) -> Finding {
    Finding {
        evidence: problem.into_iter().cloned().collect(),
        check: Some("whether its process runs, and the path from this host to it".into()),
        ..Finding::broker(id, Cause::Unreachable, message)
    }
}

pub fn throttled(run: &Run) -> Vec<Finding> {
    let lanes = f64::from(run.settings.options.concurrency.max(1));
    let held = |row: &&BrokerRow| {
        let spent_s = run.probes.as_ref().map_or(row.active_s * lanes, |probes| probes.elapsed_s);
        row.waits.throttled_s > 0.0 && row.waits.throttled_s >= THROTTLED_SHARE * spent_s
    };
    let finding = |row: &BrokerRow| {
        let message = format!(
            "broker {} throttled this client for {} s, which is a quota and no hardware fault",
            row.broker.id,
            text::figure(row.waits.throttled_s)
        );
        Finding {
            check: Some(format!(
                "the quotas of this user and of client id '{}', with `kafka-configs --describe \
                 --entity-type clients` and `--entity-type users`",
                run.settings.client_id
            )),
            ..Finding::broker(row.broker.id, Cause::Throttled, message)
        }
    };
    run.brokers.iter().filter(held).map(finding).collect()
}
