//! Who measured what, and when.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::model::{BrokerId, Host, Run, Topology, text};

/// `2026-03-01 11:50:01 UTC`
pub fn moment(time: Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

pub fn of_run(run: &Run) -> Vec<(&'static str, String)> {
    let options = &run.settings.options;
    let settings = format!(
        "{} engine, fetches of {}, {} for each broker",
        options.engine.name(),
        text::size(options.fetch_size.into()),
        text::counted(options.concurrency.into(), "lane")
    );
    let accused = run.verdict.findings.iter().filter_map(|finding| finding.accused());
    let tool =
        format!("fetchscope {}, with client id {}", run.tool_version, run.settings.client_id);
    let facts = [
        (if run.sources.is_empty() { "This host" } else { "From" }, hosts(run)),
        ("Label", run.label.clone()),
        ("Suspect", addresses(run, accused)),
        ("Cluster", Some(cluster(run))),
        ("Data", topics(run)),
        ("Time", Some(moment(run.started_at))),
        ("Settings", (!run.is_diagnosis()).then_some(settings)),
        ("Tool", Some(tool)),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// The same in one clause, with the addresses of `brokers`.
pub fn in_brief(run: &Run, brokers: impl Iterator<Item = BrokerId>) -> String {
    let parts = [
        hosts(run).map(|hosts| format!("from {hosts}")),
        Some(cluster(run)),
        addresses(run, brokers),
        topics(run),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join("; ")
}

fn hosts(run: &Run) -> Option<String> {
    let sources = run.sources.iter().filter_map(|source| match (&source.label, &source.host) {
        (Some(label), Some(host)) => Some(format!("{label} on {host}")),
        (label, host) => label.clone().or(host.clone()),
    });
    let all = BTreeSet::from_iter(sources.chain(run.host.description()));
    (!all.is_empty()).then(|| text::list(all))
}

/// The same for a scenario, whose capacity steps keep no run.
pub fn of_scenario(
    host: &Host,
    topology: &Topology,
    topics: BTreeSet<&String>,
    time: Timestamp,
) -> String {
    let brokers = topology.brokers.values().map(|it| format!("{} at {}", it.id, it.address));
    let parts = [
        host.description().map(|host| format!("from {host}")),
        Some(text::named("broker", brokers)),
        topology.cluster_id.as_ref().map(|id| format!("cluster id {id}")),
        Some(text::named("topic", topics)),
        Some(moment(time)),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join("; ")
}

fn cluster(run: &Run) -> String {
    let brokers = text::counted(run.topology.brokers.len() as u64, "Kafka broker");
    let id = run.topology.cluster_id.as_ref().map_or(String::new(), |id| format!(", id {id}"));
    format!("{brokers} at {}{id}", run.settings.bootstrap_server)
}

fn addresses(run: &Run, brokers: impl Iterator<Item = BrokerId>) -> Option<String> {
    let rows = BTreeSet::from_iter(brokers).into_iter().filter_map(|id| run.broker(id));
    let each = Vec::from_iter(rows.map(|row| {
        let rack = row.broker.rack.as_ref().map_or(String::new(), |it| format!(" in rack {it}"));
        format!("broker {} at {}{rack}", row.broker.id, row.broker.address)
    }));
    (!each.is_empty()).then(|| text::list(each))
}

fn topics(run: &Run) -> Option<String> {
    let topics = BTreeSet::from_iter(run.partitions.iter().map(|row| &row.topic));
    let partitions = BTreeSet::from_iter(run.partitions.iter().map(|it| (&it.topic, it.partition)));
    let partitions = text::counted(partitions.len() as u64, "partition");
    (!topics.is_empty()).then(|| format!("{partitions} of {}", text::named("topic", topics)))
}
