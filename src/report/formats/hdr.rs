//! HdrHistogram's interval log: fetch times in microseconds. Each interval has a line for each
//! broker, tagged `broker-ID`, and a line without a tag for all brokers together.

use std::time::{Duration, UNIX_EPOCH};

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use crate::model::{Latency, Run};

/// Java's writer puts the version and the names of the columns into a log; this crate's does not.
const HEADER: &str = r#"#[Histogram log format version 1.3]
#[Values are microseconds, and Interval_Max is milliseconds]
"StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram"
"#;

pub fn render(runs: &[&Run]) -> String {
    let base = runs.iter().map(|run| run.started_at).min().unwrap_or_default();
    let base_time = UNIX_EPOCH + duration(base.as_millisecond() as f64 / 1000.0);
    let mut bytes = Vec::from(HEADER);
    let mut serializer = V2DeflateSerializer::new();
    let mut log = IntervalLogWriterBuilder::new()
        .with_start_time(base_time)
        .with_base_time(base_time)
        .with_max_value_divisor(1000.0)
        .begin_log_with(&mut bytes, &mut serializer)
        .expect("writing to memory cannot fail");
    for run in runs {
        let run_start_s = run.started_at.duration_since(base).as_secs_f64();
        let windows = run.brokers.iter().map(|row| row.series.windows.len()).max().unwrap_or(0);
        let window_s = run.brokers.first().map_or(0.0, |row| row.series.window_s.0);
        for index in 0..windows {
            let start = duration(run_start_s + index as f64 * window_s);
            let mut write = |tag: Option<Tag>, times: &Latency| {
                if times.count() > 0 {
                    log.write_histogram(&times.histogram(), start, duration(window_s), tag)
                        .expect("writing to memory cannot fail");
                }
            };
            let mut all = Latency::default();
            for row in &run.brokers {
                if let Some(window) = row.series.windows.get(index) {
                    write(Tag::new(&format!("broker-{}", row.broker.id)), &window.fetch_ms);
                    all.add(&window.fetch_ms);
                }
            }
            write(None, &all);
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A saved run may hold any number. One that is no duration becomes zero.
fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
