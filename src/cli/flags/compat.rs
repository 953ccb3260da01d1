//! The flags of `kafka-consumer-perf-test` that shape its output, and its rows for each interval.

use std::sync::Mutex;
use std::time::Duration;

use super::values;
use crate::cli::console;
use crate::cli::output::Output;
use crate::measure::Recorder;
use crate::model::error::Result;
use crate::model::{Run, lock};
use crate::report::formats::kafka::{DateFormat, Snapshot, Style};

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

/// The rows of `--show-detailed-stats`. Stdout gets each at once, and a file all at the end.
pub struct Intervals<'a> {
    style: &'a Style,
    output: &'a Output,
    /// The totals at the last row, and the text that is yet to be written.
    state: Mutex<(Option<Snapshot>, String)>,
}

impl<'a> Intervals<'a> {
    pub fn new(style: &'a Style, output: &'a Output) -> Self {
        Self { style, output, state: Mutex::new((None, style.header(true))) }
    }

    /// As in Kafka's tool, an interval without records is merged into the next.
    pub fn poll(&self, recorder: &Recorder) {
        let volumes = recorder.snapshot(|stats| stats.volume());
        let now = Snapshot {
            at: jiff::Timestamp::now(),
            records: volumes.iter().map(|(_, volume)| volume.records).sum(),
            payload_bytes: volumes.iter().filter_map(|(_, volume)| volume.payload_bytes).sum(),
            rebalance_ms: recorder.rebalancing().map_or(0, |time| time.as_millis() as i64),
        };
        let (last, text) = &mut *lock(&self.state);
        let before = last.unwrap_or(Snapshot::nothing(recorder.started_at()));
        if now.records > before.records {
            *text += &self.style.detailed_row(&before, &now);
            *last = Some(now);
            if self.output.is_stdout() && self.output.write(text).is_ok() {
                text.clear();
            }
        }
    }

    /// Adds a row for the records read since the last row, so that even a short run has its totals.
    pub fn finish(&self, run: &Run) -> Result<()> {
        let (start, mut end) = Snapshot::bounds(run);
        let (last, text) = &mut *lock(&self.state);
        if let Some(last) = last {
            let ended = jiff::Timestamp::now() - run.totals.waited_s.duration();
            end.at = ended.max(last.at);
        }
        if last.is_none_or(|last| end.records > last.records) {
            *text += &self.style.detailed_row(&last.unwrap_or(start), &end);
        }
        self.output.deliver(&format!("{text}{}", self.style.metrics(run)))
    }
}
