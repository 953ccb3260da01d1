//! The flags of `kafka-consumer-perf-test` that shape its output.

use std::time::Duration;

use super::values;
use crate::cli::console;
use crate::report::formats::kafka::{DateFormat, Style};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "As in kafka-consumer-perf-test; each implies --format kafka")]
pub struct CompatArgs {
    /// Print a row for each interval, in place of the summary
    #[arg(long)]
    pub show_detailed_stats: bool,
    /// The length of an interval; a bare number is milliseconds [default: 5000]
    #[arg(long, value_name = "TIME", value_parser = values::duration_ms)]
    reporting_interval: Option<Duration>,
    /// A pattern of Java's SimpleDateFormat [default: "yyyy-MM-dd HH:mm:ss:SSS"]
    #[arg(long, value_name = "PATTERN")]
    date_format: Option<DateFormat>,
    /// Leave the header out
    #[arg(long)]
    hide_header: bool,
    /// Add the consumer's metrics at the end
    #[arg(long)]
    print_metrics: bool,
    #[arg(long, hide = true)]
    threads: Option<u32>,
    #[arg(long, hide = true)]
    num_fetch_threads: Option<u32>,
    #[arg(long, hide = true)]
    new_consumer: bool,
}

impl CompatArgs {
    pub fn is_used(&self) -> bool {
        let has_value = self.reporting_interval.is_some() || self.date_format.is_some();
        self.show_detailed_stats || self.hide_header || self.print_metrics || has_value
    }

    pub fn style(&self) -> Style {
        if self.threads.or(self.num_fetch_threads).is_some() {
            console::warning(
                "--threads and --num-fetch-threads do nothing, as in Kafka's tool; see --concurrency",
            );
        }
        let dates = self.date_format.clone().unwrap_or_default();
        Style { dates, hide_header: self.hide_header, print_metrics: self.print_metrics }
    }

    pub fn interval(&self) -> Duration {
        self.reporting_interval.unwrap_or(Duration::from_secs(5))
    }
}
