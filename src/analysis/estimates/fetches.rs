//! The fetch times of one broker or partition, without any wait in the queue of a set rate.
//!
//! A broker that is only a little too slow for the rate builds a queue that grows for as long as
//! the run lasts. That wait measures the run, and not the broker, so nothing is judged by it.

use super::interval;
use crate::analysis::outcome::Margin;
use crate::analysis::thresholds::LOW_QUANTILE;
use crate::model::{BrokerRow, Latency, Millis, PartitionRow, Run, Seconds};

/// A peer's responses count as alike from this share of the broker's size on.
const ALIKE_SIZE: f64 = 0.5;
/// At a set rate, fetches have queued when their time with the queue is this far above that without.
const QUEUED: Margin = Margin::new(1.5, 1.0);

#[derive(Debug, Clone)]
pub struct Fetches<'a> {
    pub times: &'a Latency,
    pub median: Millis,
    /// The size of a median response.
    pub bytes: u64,
    pub active: Seconds,
    /// The same times by when they ended. Partitions have none.
    pub windows: Vec<&'a Latency>,
    /// Whether `times` are estimated. Its windows and partitions then still hold the queue.
    pub is_estimated: bool,
    /// Whether some of them may have been served from tiered storage.
    pub may_be_remote: bool,
}

impl<'a> Fetches<'a> {
    pub const METRIC: &'static str = "median fetch";

    /// `None` if the broker served no fetch.
    pub fn of_broker(run: &Run, row: &'a BrokerRow) -> Option<Self> {
        let unqueued = row.service_ms.as_ref().or(row.estimated_service_ms.as_ref());
        let times = unqueued.unwrap_or(&row.fetch_ms);
        let windows = row.series.windows.iter();
        Some(Self {
            median: times.median()?,
            bytes: row.response_bytes?.max(1),
            active: row.active_s,
            windows: windows
                .map(|window| window.service_ms.as_ref().unwrap_or(&window.fetch_ms))
                .collect(),
            is_estimated: row.estimated_service_ms.is_some(),
            may_be_remote: run
                .partitions
                .iter()
                .any(|p| p.became_remote && p.broker == Some(row.broker.id)),
            times,
        })
    }

    /// `None` if the partition has no fetch of its own.
    pub fn of_partition(row: &'a PartitionRow) -> Option<Self> {
        let times = row.service_ms.as_ref().unwrap_or(&row.fetch_ms);
        Some(Self {
            times,
            median: times.median()?,
            bytes: row.response_bytes?.max(1),
            active: row.active_s,
            windows: Vec::new(),
            is_estimated: false,
            may_be_remote: row.became_remote,
        })
    }

    /// Whether most fetches of `row`, of which these are the times, waited in the queue.
    pub fn has_queued(&self, row: &BrokerRow) -> bool {
        row.fetch_ms.median().is_some_and(|with_queue| QUEUED.is_reached(with_queue, self.median))
    }

    /// Whether the partitions of `row` have times that can be told from the queue.
    pub fn has_partition_times(&self, row: &BrokerRow) -> bool {
        !(self.is_estimated && self.has_queued(row))
    }

    pub fn quantile(&self, q: f64) -> Millis {
        self.times.quantile(q).unwrap_or(self.median)
    }

    pub fn low_quantile(&self) -> Millis {
        self.quantile(LOW_QUANTILE)
    }

    /// Whether these responses are large enough to stand for those of `bytes`.
    pub fn is_alike(&self, bytes: u64) -> bool {
        self.bytes as f64 >= ALIKE_SIZE * bytes as f64
    }

    /// The most by which a time grows with responses of `bytes`: it grows no faster than size.
    pub fn scale_for(&self, bytes: u64) -> f64 {
        (bytes as f64 / self.bytes as f64).max(1.0)
    }

    /// The 95% interval around `ratio`, which is this median over that of `baseline`.
    pub fn interval(&self, baseline: &Fetches, ratio: f64) -> Option<[f64; 2]> {
        if self.is_estimated || baseline.is_estimated {
            return None;
        }
        interval::of_ratio(ratio, &self.windows, &baseline.windows)
    }
}
