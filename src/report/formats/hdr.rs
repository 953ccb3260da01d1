//! HdrHistogram's interval log: fetch times in microseconds, for all brokers and tagged for each.

use crate::model::{Latency, Run};

pub fn render(runs: &[&Run]) -> String {
    let seconds = |run: &Run| run.started_at.as_millisecond() as f64 / 1000.0;
    let base = runs.first().map_or(0.0, |run| seconds(run));
    let mut out = format!(
        "#[Histogram log format version 1.3]\n#[StartTime: {base:.3} (seconds since epoch)]\n\
         #[BaseTime: {base:.3} (seconds since epoch)]\n\
         #[Values are microseconds, and Interval_Max is milliseconds]\n\
         \"StartTimestamp\",\"Interval_Length\",\"Interval_Max\",\"Interval_Compressed_Histogram\"\n"
    );
    for run in runs {
        let windows = run.brokers.iter().map(|row| row.series.windows.len()).max().unwrap_or(0);
        let length = run.brokers.first().map_or(0.0, |row| row.series.window_s);
        for at in 0..windows {
            let start = seconds(run) - base + at as f64 * length;
            let mut line = |tag: &str, times: &Latency| {
                if let Some(max) = times.max() {
                    out += &format!("{tag}{start:.3},{length:.3},{max:.3},{}\n", times.encoded());
                }
            };
            let mut all = Latency::default();
            for row in &run.brokers {
                if let Some(window) = row.series.windows.get(at) {
                    line(&format!("Tag=broker-{},", row.broker.id), &window.fetch_ms);
                    all.add(&window.fetch_ms);
                }
            }
            line("", &all);
        }
    }
    out
}
