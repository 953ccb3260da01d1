//! Results as metrics, in one model from which both Prometheus's text and OTLP are written.

mod events;
mod labels;
mod lag;
mod process;
mod run;

pub use labels::Label;
use labels::Labels;
pub use lag::of_lag;
pub use process::{JobLabels, Process};
pub use run::{BrokerCounters, Counts, of_run};

/// At most this many partitions, the worst ones, get series of their own.
const MAX_PARTITIONS: usize = 1000;

/// All series of one metric.
#[derive(Debug, Clone)]
pub struct Family {
    /// The name in OpenTelemetry, without the prefix `fetchscope.`. The name in Prometheus is
    /// derived from this and the unit.
    pub name: &'static str,
    /// In UCUM, the notation that OpenTelemetry uses: `s`, `By`, `{record}`.
    pub unit: &'static str,
    pub help: &'static str,
    pub kind: Kind,
    pub series: Vec<Series>,
}

impl Family {
    /// Values that are not finite are left out.
    fn new(
        kind: Kind,
        name: &'static str,
        unit: &'static str,
        help: &'static str,
        values: impl IntoIterator<Item = (Labels, f64)>,
    ) -> Self {
        let series = values
            .into_iter()
            .filter(|(_, value)| value.is_finite())
            .map(|(labels, value)| Series { labels, value, buckets: Vec::new() })
            .collect();
        Self { name, unit, help, kind, series }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Gauge,
    Counter,
    Histogram,
}

#[derive(Debug, Clone)]
pub struct Series {
    pub labels: Labels,
    /// For a histogram, the sum of its samples.
    pub value: f64,
    /// For a histogram, a count for each of [`bounds`] and one for the samples above the last.
    /// The counts are not cumulative.
    pub buckets: Vec<u64>,
}

/// The upper bounds of the histogram buckets in seconds, from 0.1 ms to 70 s. They are close
/// enough together to give a percentile within about 25%.
pub fn bounds() -> impl Iterator<Item = f64> {
    let decade = |scale: u32| [10, 15, 20, 30, 50, 70].map(|step| f64::from(step * scale) / 1e5);
    [1, 10, 100, 1000, 10_000, 100_000].into_iter().flat_map(decade)
}

/// The value of a gauge that says yes or no.
fn indicator(holds: bool) -> f64 {
    f64::from(u8::from(holds))
}

/// How many of `partitions` are beyond [`MAX_PARTITIONS`].
fn omitted_partitions(labels: &Labels, partitions: usize) -> Family {
    Family::new(
        Kind::Gauge,
        "partitions.omitted",
        "{partition}",
        "Partitions without series of their own.",
        [(labels.clone(), partitions.saturating_sub(MAX_PARTITIONS) as f64)],
    )
}
