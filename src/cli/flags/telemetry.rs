//! The flags that export metrics.

use std::net::SocketAddr;
use std::time::Duration;

use super::values;
use crate::cli::exporter::{Collector, Environment, Job, Publisher};
use crate::cli::flags::connection::secret;
use crate::kafka::config::Secret;
use crate::model::error::Result;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Metrics")]
pub struct TelemetryArgs {
    /// Serve /metrics for Prometheus; a bare port listens on loopback
    #[arg(long, value_name = "[IP:]PORT", value_parser = values::listen_address)]
    metrics_listen: Option<SocketAddr>,
    /// Push to this OTLP/HTTP collector [default: $OTEL_EXPORTER_OTLP_ENDPOINT]
    #[arg(long, value_name = "URL", value_parser = secret)]
    otlp_endpoint: Option<Secret>,
    /// A header for the collector, in addition to $OTEL_EXPORTER_OTLP_HEADERS; repeat it for more
    #[arg(long, value_name = "NAME=VALUE", value_parser = secret)]
    otlp_header: Vec<Secret>,
    /// The time between pushes [default: $OTEL_METRIC_EXPORT_INTERVAL, or 10s]
    #[arg(long, value_name = "TIME", value_parser = values::interval)]
    otlp_interval: Option<Duration>,
}

impl TelemetryArgs {
    /// Starts the exporters that the flags or OpenTelemetry's environment variables ask for.
    pub fn start(&self, job: Job) -> Result<Publisher> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let collector = Collector::new(
            self.otlp_endpoint.as_ref(),
            &self.otlp_header,
            self.otlp_interval,
            &Environment(&variable),
        )?;
        Publisher::start(job, self.metrics_listen, collector)
    }
}
