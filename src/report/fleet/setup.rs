//! Says why telemetry is missing, and prints the command that would subscribe to it.

use std::time::Duration;

use crate::model::text::{self, shell_word};
use crate::model::{Fleet, SourceKind, Subscription, TelemetrySetup, Warning, WarningCode};
use crate::report::page::{Block, Page};

/// What the verdict needs.
const NEEDED_METRICS: [&str; 3] = [
    "org.apache.kafka.producer.node.request.latency.avg",
    "org.apache.kafka.producer.request.latency.avg",
    "org.apache.kafka.producer.produce.throttle.time.avg",
];
const DEFAULT_INTERVAL_MS: u32 = 300_000;

fn asks_for_latency(subscription: &Subscription) -> bool {
    let prefixes =
        || subscription.metrics.split(',').map(str::trim).filter(|prefix| !prefix.is_empty());
    NEEDED_METRICS
        .iter()
        .all(|name| prefixes().any(|prefix| prefix == "*" || name.starts_with(prefix)))
}

/// What keeps this cluster's clients from being seen within `window`.
pub fn setup_warnings(setup: &TelemetrySetup, window: Duration) -> Vec<Warning> {
    let brokers = |takes| {
        let rows = setup.brokers.iter().filter(|row| row.takes_telemetry == takes);
        Vec::from_iter(rows.map(|row| row.broker.id))
    };
    let (without_plugin, silent) = (brokers(Some(false)), brokers(None));
    let mut messages = Vec::new();
    if !without_plugin.is_empty() {
        messages.push(format!(
            "{} cannot take client telemetry; that needs Kafka 3.7 in KRaft mode, and a plugin for \
             it in metric.reporters",
            text::named("broker", without_plugin)
        ));
    }
    if !silent.is_empty() {
        messages.push(format!("{} did not respond", text::named("broker", silent)));
    }
    messages.extend(setup.subscriptions.as_deref().and_then(|all| subscription_gap(all, window)));
    messages.into_iter().map(|message| Warning::new(WarningCode::TelemetrySetup, message)).collect()
}

fn subscription_gap(subscriptions: &[Subscription], window: Duration) -> Option<String> {
    if subscriptions.is_empty() {
        return Some("the cluster has no subscription, so no client pushes its metrics".into());
    }
    let useful = Vec::from_iter(subscriptions.iter().filter(|one| asks_for_latency(one)));
    // A client pushes at the shortest interval of all that match it, and never less often than by default.
    let for_all = subscriptions.iter().filter(|one| one.matching.is_empty());
    let intervals = useful.iter().copied().chain(for_all).filter_map(|one| one.interval_ms);
    let interval = Duration::from_millis(intervals.fold(DEFAULT_INTERVAL_MS, u32::min).into());
    match (!useful.is_empty()).then_some(interval) {
        None => Some(format!("no subscription asks for all of {}", text::list(NEEDED_METRICS))),
        Some(interval) if interval > window => Some(format!(
            "clients push only every {}, so not all are seen in {}; raise --for, or subscribe with \
             a shorter interval",
            text::duration(interval),
            text::duration(window)
        )),
        Some(_) if useful.iter().all(|one| !one.matching.is_empty()) => Some(format!(
            "only clients that match {} push their latency",
            text::list(useful.iter().map(|one| &one.matching))
        )),
        Some(_) => None,
    }
}

/// Adds why no client was seen, and the command that subscribes if it may be needed.
pub fn explain(page: &mut Page, fleet: &Fleet) {
    if fleet.clients.is_empty() {
        page.prose(format!("{} {}", what_arrived(fleet), what_the_cluster_tells(fleet)));
    }
    let needs_subscription = match fleet.cluster.as_ref().and_then(|c| c.subscriptions.as_ref()) {
        Some(subscriptions) => {
            fleet.clients.is_empty() || !subscriptions.iter().any(asks_for_latency)
        }
        None => fleet.clients.iter().all(|client| client.brokers.is_empty()),
    };
    if needs_subscription {
        let lead = "This command would have all clients push their metrics every 30 s. It also \
            speeds up every other subscription, since Kafka takes the shortest interval for all of a \
            client's metrics. fetchscope does not run it:";
        let subscribe = [
            "  --alter --name fetchscope --interval 30000 \\",
            "  --metrics org.apache.kafka.producer.,org.apache.kafka.consumer.",
        ];
        page.blocks.push(Block::Script(lead.into(), metrics_command(fleet, &subscribe)));
        let undo = metrics_command(fleet, &["  --delete --name fetchscope"]);
        page.blocks.push(Block::Script("This undoes it:".into(), undo));
    }
}

fn what_arrived(fleet: &Fleet) -> String {
    let intake = &fleet.intake;
    match fleet.source.kind {
        _ if intake.has_unnamed_clients => {
            "Client metrics arrived, but no label names their client.".into()
        }
        SourceKind::Prometheus => "Prometheus holds no series named org_apache_kafka_* with a \
            client's id for that time; check --at, --for and --selector."
            .into(),
        SourceKind::Otlp if intake.pushes > 0 => format!(
            "None of {} held a metric named org.apache.kafka.* with a client's id.",
            text::counted(intake.pushes, "request")
        ),
        SourceKind::Otlp if !intake.refused.is_empty() => "Every request was refused.".into(),
        SourceKind::Otlp => format!(
            "No request arrived. The plugin or the collector must send to http://{}/v1/metrics, \
             and from another host that takes --otlp-listen 0.0.0.0:PORT.",
            fleet.source.address
        ),
    }
}

fn what_the_cluster_tells(fleet: &Fleet) -> &'static str {
    let has_gap = fleet.warnings.iter().any(|warning| warning.code == WarningCode::TelemetrySetup);
    match &fleet.cluster {
        None => {
            "The brokers need a plugin that forwards client telemetry, and a subscription. There is \
             none by default, and its default interval is 5 minutes. --bootstrap-server checks both."
        }
        Some(_) if has_gap => "The warnings say what the cluster lacks.",
        Some(TelemetrySetup { subscriptions: None, .. }) => {
            "The brokers take telemetry. Listing their subscriptions needs DescribeConfigs on the \
             cluster; there is none by default."
        }
        Some(_) => {
            "The brokers take telemetry and ask for it, so check where their plugin sends it."
        }
    }
}

fn metrics_command(fleet: &Fleet, action: &[&str]) -> Vec<String> {
    let flags = fleet.cluster.as_ref().map_or(&[][..], |cluster| &cluster.connection_flags);
    let value = |name| flags.iter().skip_while(|flag| *flag != name).nth(1).map(|v| shell_word(v));
    let servers = value("--bootstrap-server").unwrap_or("HOST:PORT".into());
    let config = value("--command-config").map(|file| format!("  --command-config {file} \\"));
    let mut lines = vec![format!("kafka-client-metrics.sh --bootstrap-server {servers} \\")];
    lines.extend(config);
    lines.extend(action.iter().map(|&line| line.into()));
    lines
}
