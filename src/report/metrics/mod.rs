//! Results as metrics, in one model that Prometheus's text and OTLP are both written from.

mod families;

pub use families::{BrokerCounters, Counts, identify, of_lag, of_run, with_health};

/// A label's name for Prometheus, and for OpenTelemetry.
pub type Label = (&'static str, &'static str);

#[derive(Debug, Clone)]
pub struct Family {
    /// OpenTelemetry's, without `fetchscope.` before it. Prometheus's follows from it and the unit.
    pub name: &'static str,
    /// In UCUM.
    pub unit: &'static str,
    pub help: &'static str,
    pub kind: Kind,
    pub series: Vec<Series>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Gauge,
    Counter,
    Histogram,
}

#[derive(Debug, Clone)]
pub struct Series {
    pub labels: Vec<(Label, String)>,
    /// Of a histogram: its sum.
    pub value: f64,
    /// Of a histogram: the count up to each of [`bounds`] from the one before, and past the last.
    pub buckets: Vec<u64>,
}

/// In seconds, from 0.1 ms to 70 s. They are close enough for a percentile within about 25%.
pub fn bounds() -> impl Iterator<Item = f64> {
    let decade = |scale: u32| [10, 15, 20, 30, 50, 70].map(|step| f64::from(step * scale) / 1e5);
    [1, 10, 100, 1000, 10_000, 100_000].into_iter().flat_map(decade)
}
