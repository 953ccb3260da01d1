//! `fetchscope fleet`: what applications report about themselves in their client telemetry.

mod prometheus;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use jiff::Timestamp;

use super::console;
use super::flags::connection::ConnectionArgs;
use super::flags::output::OutputArgs;
use super::flags::values;
use crate::analysis::fleet as analysis;
use crate::kafka::cluster::Cluster;
use crate::measure::fleet::{MAX_CLIENTS, MAX_SERIES, Receiver, Store, share_topics};
use crate::model::error::{Error, Exit, Result, usage};
use crate::model::{
    FORMAT_VERSION, Fleet, JAVA_CLIENT, SourceKind, Status, TelemetrySource, VersionStatus,
    Warning, WarningCode, text,
};
use crate::report::fleet as report;
use crate::system::stop::Stop;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fetchscope fleet --prometheus http://localhost:9090\n  \
    fetchscope fleet --otlp-listen 4318 --for 2m --min-version 3.9")]
pub struct FleetArgs {
    /// Receive OTLP/HTTP from the brokers' plugin or a collector; a bare port listens on loopback
    #[arg(long, value_name = "[IP:]PORT", value_parser = values::listen_address, conflicts_with = "PrometheusArgs")]
    otlp_listen: Option<SocketAddr>,
    /// How long to listen, or how far to look back in Prometheus
    #[arg(long = "for", value_name = "TIME", value_parser = values::duration, default_value = "5m")]
    window: Duration,
    /// Exit with 3 if a client is older; a bare version is that of Java's client. Repeat it for
    /// other software, as in librdkafka=2.6
    #[arg(long, value_name = "[SOFTWARE=]VERSION", value_parser = min_version, value_delimiter = ',')]
    min_version: Vec<(String, String)>,
    /// Exit with 3 if the verdict is suspect, and with 4 if it is inconclusive
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    prometheus: prometheus::PrometheusArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    output: OutputArgs,
}

fn min_version(text: &str) -> Result<(String, String), String> {
    let (software, version) = text.split_once('=').unwrap_or((JAVA_CLIENT, text));
    let software = match software.trim().to_lowercase() {
        short if short == "java" => JAVA_CLIENT.into(),
        name => name,
    };
    match analysis::Version::parse(version.trim()) {
        Some(_) if !software.is_empty() => Ok((software, version.trim().into())),
        _ => {
            Err("write a version such as 3.9, or a software with one, such as librdkafka=2.6"
                .into())
        }
    }
}

enum Source {
    Prometheus(prometheus::Query),
    Otlp(Receiver),
}

pub fn run(args: &FleetArgs, stop: &Stop) -> Result<Exit> {
    let destination = args.output.open::<Fleet>()?;
    let source = match (args.prometheus.query(args.window)?, args.otlp_listen) {
        (Some(query), _) => Source::Prometheus(query),
        (None, Some(address)) => Source::Otlp(Receiver::bind(address)?),
        (None, None) => {
            return Err(usage!(
                "say where the telemetry is: --prometheus http://localhost:9090, or --otlp-listen 4318"
            ));
        }
    };
    let mut fleet = Fleet {
        format_version: FORMAT_VERSION,
        tool_version: env!("CARGO_PKG_VERSION").into(),
        command: "fleet".into(),
        ..Fleet::default()
    };
    let mut cluster = ask_cluster(args, &mut fleet, stop)?;
    let store = gather(source, args.window, &mut fleet, stop)?;
    (fleet.clients, fleet.intake) = store.finish(fleet.from, fleet.to);

    // A group's topics of today may not be those of a past incident.
    let cluster = cluster.as_mut().filter(|_| !args.prometheus.is_of_the_past());
    let topics = cluster.map(|cluster| share_topics(cluster, &fleet)).unwrap_or_default();
    fleet.inventory = analysis::inventory(&fleet.clients);
    fleet.share_groups = analysis::share_groups(&fleet, &topics);
    let minimums = BTreeMap::from_iter(args.min_version.iter().cloned());
    fleet.version_gate = (!minimums.is_empty()).then(|| analysis::gate(&fleet, minimums));
    fleet.verdict = report::verdict(&fleet, &analysis::assess(&fleet), &analysis::gaps(&fleet));
    fleet.summary = report::summary(&fleet);
    fleet.warnings.extend(report::warnings(&fleet, [MAX_CLIENTS, MAX_SERIES]));
    destination.deliver(&fleet)?;
    Ok(if stop.is_raised() { Exit::Interrupted } else { exit(&fleet, args.check) })
}

/// Checks the cluster's setup, if one is named. The telemetry is of use even if it is down.
fn ask_cluster(args: &FleetArgs, fleet: &mut Fleet, stop: &Stop) -> Result<Option<Cluster>> {
    if !args.connection.names_a_cluster() {
        return Ok(None);
    }
    let asked = Cluster::connect(&args.connection.settings(stop)?, stop)
        .and_then(|mut cluster| Ok((cluster.telemetry_setup()?, cluster)));
    match asked {
        Ok((setup, mut cluster)) => {
            cluster.disconnect();
            fleet.warnings.extend(report::setup_warnings(&setup, args.window));
            fleet.cluster = Some(setup);
            Ok(Some(cluster))
        }
        Err(error @ (Error::Failed(_) | Error::Login(_))) => {
            let message = format!("the brokers' setup is not checked: {error}");
            fleet.warnings.push(Warning::new(WarningCode::TelemetrySetup, message));
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Reads the telemetry, and notes its source and its time in `fleet`.
fn gather(source: Source, window: Duration, fleet: &mut Fleet, stop: &Stop) -> Result<Store> {
    match source {
        Source::Prometheus(query) => {
            fleet.source =
                TelemetrySource { kind: SourceKind::Prometheus, address: query.address() };
            (fleet.from, fleet.to) = (query.from, query.to);
            query.read(stop)
        }
        Source::Otlp(receiver) => {
            let address = receiver.address.to_string();
            // Whoever waits for minutes should know at once that nothing can come.
            for warning in &fleet.warnings {
                console::note(&format!("{}.", text::capitalised(&warning.message)));
            }
            console::note(&format!(
                "Listening at http://{address}/v1/metrics for {}; Ctrl-C reports sooner.",
                text::duration(window)
            ));
            fleet.source = TelemetrySource { kind: SourceKind::Otlp, address };
            fleet.from = Timestamp::now();
            let store = receiver.receive(window, stop);
            fleet.to = Timestamp::now();
            Ok(store)
        }
    }
}

fn exit(fleet: &Fleet, check: bool) -> Exit {
    let versions = fleet.version_gate.as_ref().map(|gate| gate.status);
    let verdict = Some(fleet.verdict.status).filter(|_| check);
    if versions == Some(VersionStatus::Failed) || verdict == Some(Status::Suspect) {
        Exit::Problem
    } else if versions == Some(VersionStatus::Unknown) || verdict == Some(Status::Inconclusive) {
        Exit::Unknown
    } else if fleet.clients.is_empty() || fleet.intake.is_incomplete() {
        Exit::Failed
    } else {
        Exit::Ok
    }
}
