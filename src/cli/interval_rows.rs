//! The rows that `--show-detailed-stats` prints while `perf` reads.

use std::sync::Mutex;

use super::output::Output;
use crate::measure::Recorder;
use crate::model::error::Result;
use crate::model::{Run, lock};
use crate::report::formats::kafka::{Snapshot, Style};

/// Stdout gets each row at once, and a file all at the end.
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
            payload_bytes: Some(
                volumes.iter().filter_map(|(_, volume)| volume.payload_bytes).sum(),
            ),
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
