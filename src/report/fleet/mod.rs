//! What `fleet` shows: the inventory, the producers' latencies, the consumers, and the verdict.

mod setup;
mod tables;
mod verdict;
mod warnings;

pub use setup::setup_warnings;
pub use verdict::{summary, verdict};
pub use warnings::warnings;

use super::Report;
use super::formats::csv;
use super::page::{Page, Tone};
use super::{facts, opening};
use crate::model::{
    BrokerLatency, Fleet, FleetClient, SourceKind, Status, VersionStatus, Warning, name, text,
};

const UNSEEN: &str = "Telemetry does not show clients that are too old (Java before 3.7, librdkafka \
    before 2.5), that set enable.metrics.push=false, that no subscription matches, that cannot log \
    in, or that did not push in this time.";

impl Report for Fleet {
    fn page(&self) -> Page {
        let clients = text::counted(self.clients.len() as u64, "client");
        let mut page = Page {
            title: "fetchscope fleet".into(),
            facts: vec![
                ("From", format!("the telemetry of {clients}, through {}", source(self))),
                ("Time", format!("{} to {}", facts::moment(self.from), facts::moment(self.to))),
                ("Tool", format!("fetchscope {}", self.tool_version)),
            ],
            ..Page::default()
        };
        tables::add(&mut page, self);
        page.prose(unseen(self));
        setup::explain(&mut page, self);
        opening::add(&mut page, &self.verdict);
        let versions = match self.version_gate.as_ref().map(|gate| gate.status) {
            Some(VersionStatus::Failed) => {
                Some((Tone::Bad, "versions failed", "Upgrade the clients that are too old."))
            }
            Some(VersionStatus::Unknown) => Some((
                Tone::Doubtful,
                "versions unknown",
                "Check the clients' versions in another way.",
            )),
            Some(VersionStatus::Passed) | None => None,
        };
        if let Some(((tone, word, action), conclusion)) = versions.zip(page.verdict.as_mut()) {
            if self.verdict.status != Status::Suspect {
                conclusion.tone = tone;
            }
            conclusion.word = format!("{}, {word}", conclusion.word);
            page.actions.push(action.into());
        } else if self.verdict.status == Status::Healthy {
            page.actions.push("Nothing on these brokers and producers.".into());
        }
        page.actions.extend(self.verdict.next.as_ref().map(|_| opening::RUN_DIAGNOSE.into()));
        page.consequences.extend(verdict::gate(self));
        page
    }

    fn csv(&self) -> String {
        let rows = self.clients.iter().flat_map(|client| {
            let brokers = client.brokers.iter().map(Some);
            [None].into_iter().chain(brokers).map(move |latency| csv_row(client, latency))
        });
        csv::write(
            "scope client_id instance_id software version role groups broker avg_ms max_ms \
             max_lag records_per_s",
            rows,
        )
    }

    fn warnings(&self) -> Vec<&Warning> {
        self.warnings.iter().collect()
    }

    fn summary(&self) -> &str {
        &self.summary
    }
}

fn source(fleet: &Fleet) -> String {
    match fleet.source.kind {
        SourceKind::Prometheus => format!("Prometheus at {}", fleet.source.address),
        SourceKind::Otlp => format!("OTLP to {}", fleet.source.address),
    }
}

fn unseen(fleet: &Fleet) -> String {
    if fleet.clients.iter().all(|client| client.instance_id.is_some()) {
        return UNSEEN.into();
    }
    format!(
        "{UNSEEN} The brokers' plugin gives no instance id, so clients that share an id count as \
         one, with the figures of a typical one."
    )
}

/// A row for the client, or for its latency to one broker.
fn csv_row(client: &FleetClient, latency: Option<&BrokerLatency>) -> Vec<String> {
    let optional = |label: &Option<String>| csv::cell(label.as_deref().map(csv::text));
    let whole = Some(client).filter(|_| latency.is_none());
    vec![
        if latency.is_some() { "broker" } else { "client" }.into(),
        csv::text(&client.client_id),
        optional(&client.instance_id),
        optional(&client.software),
        optional(&client.version),
        name(client.role),
        csv::text(&Vec::from_iter(client.groups.iter().cloned()).join(" ")),
        csv::cell(latency.map(|latency| latency.broker)),
        csv::decimal(latency.map_or(client.latency_ms, |latency| Some(latency.avg_ms))),
        csv::decimal(latency.and_then(|latency| latency.max_ms)),
        csv::cell(whole.and_then(|client| client.max_lag)),
        csv::decimal(whole.and_then(|client| client.records_per_s)),
    ]
}
