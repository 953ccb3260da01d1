//! All that `perf` saw of one broker, before it is held against the others.

use super::Fetches;
use crate::analysis::thresholds::{MIN_FETCHES, MIN_REORDERED_SHARE};
use crate::model::{BrokerId, BrokerRow, Millis, PartitionOutcome, PartitionRow, Run, Untested};

/// A shorter round trip never leaves this host, whose loopback reorders packets.
const ONE_HOST: Millis = Millis(0.1);

pub struct Leader<'a> {
    pub row: &'a BrokerRow,
    pub partition_rows: Vec<&'a PartitionRow>,
    /// `None` with too few fetches to judge.
    pub fetches: Option<Fetches<'a>>,
    /// The partitions that have fetch times of their own.
    pub partitions: Vec<(&'a PartitionRow, Fetches<'a>)>,
}

impl<'a> Leader<'a> {
    pub fn new(run: &'a Run, row: &'a BrokerRow) -> Self {
        let partition_rows: Vec<_> =
            run.partitions.iter().filter(|p| p.broker == Some(row.broker.id)).collect();
        let fetches = Fetches::of_broker(run, row).filter(|own| own.times.count() >= MIN_FETCHES);
        let mut partitions = Vec::new();
        if fetches.as_ref().is_some_and(|own| own.has_partition_times(row)) {
            partitions.extend(
                partition_rows.iter().filter_map(|&p| Some((p, Fetches::of_partition(p)?))),
            );
        }
        Self { row, partition_rows, fetches, partitions }
    }

    pub fn id(&self) -> BrokerId {
        self.row.broker.id
    }

    /// Negative if it is nearer, and zero where the kernel does not tell.
    pub fn further_than(&self, other: &Leader) -> Millis {
        let both = self.row.tcp.zip(other.row.tcp);
        both.map_or(Millis::ZERO, |(ours, theirs)| ours.rtt_ms - theirs.rtt_ms)
    }

    /// Whether packets arrived behind a gap in many of its fetches, as they do where some are lost.
    pub fn has_many_gaps(&self) -> bool {
        self.row.tcp.is_some_and(|tcp| {
            tcp.reordered_fetches as f64 >= MIN_REORDERED_SHARE * tcp.fetches as f64
                && tcp.rtt_ms >= ONE_HOST
        })
    }

    /// Whether it may have read from its disk: most of its fetches were of records that no earlier one had read.
    pub fn may_be_cold(&self, run: &Run) -> bool {
        let is_read_again = |row: &&PartitionRow| {
            let range = row.end_offset.zip(row.start_offset).map(|(end, start)| end - start);
            range.is_some_and(|range| row.volume.records as f64 >= 2.0 * range as f64)
        };
        !run.totals.followed
            && run.settings.options.warmup_s.is_none()
            && !self.partition_rows.iter().all(is_read_again)
    }

    /// A partition that shows the broker to be unreachable, if it is.
    pub fn unreachable_partition(&self) -> Option<&PartitionRow> {
        let rows = || self.partition_rows.iter().copied();
        let failed = rows().find(|p| p.had_no_response())?;
        // One partition can stall on a broker that serves its others well.
        let served_any =
            rows().any(|p| p.outcome == PartitionOutcome::Complete && p.volume.records > 0);
        let waits = &self.row.waits;
        (waits.unanswered_fetches > 0 || !served_any && waits.empty_fetches == 0).then_some(failed)
    }

    /// Its fetches, or why they cannot be judged.
    pub fn judgeable(&self) -> Result<&Fetches<'a>, Untested> {
        if self.unreachable_partition().is_some() {
            return Err(Untested::NotResponding);
        }
        self.fetches.as_ref().ok_or(Untested::TooFewFetches { needed: MIN_FETCHES })
    }
}
