//! Holds every broker's statistics during a run, and turns them into a [`Run`] after it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use crate::measure::broker_stats::{BrokerStats, StatsOptions};
use crate::measure::host::HostCounters;
use crate::model::error::{Error, Result, catch_panic};
use crate::model::{
    BrokerId, FORMAT_VERSION, PartitionOutcome, PartitionRow, Precision, Problem, Run, RunTopology,
    Seconds, TopicPartition, Topology, Totals, Volume, Warning, WarningCode, lock,
};
use crate::system::clock::Instant;

/// With more partitions than this, their histograms are coarse, so that memory stays small.
const FINE_PARTITIONS: usize = 256;

/// How one partition's reading ended.
#[derive(Debug, Clone, PartialEq)]
pub struct PartitionEnd {
    pub id: TopicPartition,
    pub broker: Option<BrokerId>,
    pub start: Option<i64>,
    pub next: Option<i64>,
    pub end: Option<i64>,
    pub outcome: PartitionOutcome,
    pub problem: Option<Problem>,
}

pub struct Recorder {
    options: StatsOptions,
    started_at: jiff::Timestamp,
    host: HostCounters,
    /// One lock each, so that no broker's lane waits for another's.
    broker_stats: Mutex<BTreeMap<BrokerId, Arc<Mutex<BrokerStats>>>>,
    /// The waits for a group's assignment: the first, and all that came later.
    rebalances: Mutex<Option<(Duration, Duration)>>,
    failure: OnceLock<Error>,
}

impl Recorder {
    pub fn start(partitions: usize, decode: bool, single_consumer: bool) -> Self {
        let precision =
            if partitions <= FINE_PARTITIONS { Precision::Fine } else { Precision::Coarse };
        let host = HostCounters::start();
        let options = StatsOptions { origin: Instant::now(), precision, decode, single_consumer };
        Self {
            options,
            started_at: jiff::Timestamp::now(),
            host,
            broker_stats: Mutex::default(),
            rebalances: Mutex::default(),
            failure: OnceLock::new(),
        }
    }

    pub fn origin(&self) -> Instant {
        self.options.origin
    }

    pub fn started_at(&self) -> jiff::Timestamp {
        self.started_at
    }

    /// Runs a part of the measurement. An error or a panic in it is this host's or this program's
    /// own, and no broker's. It ends the run, whose result then says so.
    pub fn guard<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        catch_panic(work).flatten().map_err(|error| self.fail(error)).ok()
    }

    pub fn fail(&self, error: Error) {
        if !matches!(error, Error::Interrupted) {
            let _ = self.failure.set(error);
        }
    }

    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    pub fn rebalanced(&self, took: Duration) {
        let mut waits = lock(&self.rebalances);
        *waits = Some(waits.map_or((took, Duration::ZERO), |(first, later)| (first, later + took)));
    }

    pub fn rebalancing(&self) -> Option<Duration> {
        lock(&self.rebalances).map(|(first, later)| first + later)
    }

    pub fn stats(&self, broker: BrokerId) -> Arc<Mutex<BrokerStats>> {
        let new = || Arc::new(Mutex::new(BrokerStats::new(self.options)));
        lock(&self.broker_stats).entry(broker).or_insert_with(new).clone()
    }

    /// One figure from each broker's current statistics, for a live view.
    pub fn snapshot<T>(&self, figure: impl Fn(&BrokerStats) -> T) -> Vec<(BrokerId, T)> {
        lock(&self.broker_stats)
            .iter()
            .map(|(&broker, stats)| (broker, figure(&lock(stats))))
            .collect()
    }

    /// The measured part of a result. Settings and verdict are left to the caller.
    pub fn finish(&self, endings: Vec<PartitionEnd>, topology: &Topology) -> Run {
        let host = self.host.read();
        let now = Instant::now();
        // A broker with nothing to read still gets its row.
        for broker in endings
            .iter()
            .filter_map(|ending| ending.broker)
            .filter(|id| topology.brokers.contains_key(id))
        {
            self.stats(broker);
        }
        let extents = self.snapshot(|stats| (stats.span(), stats.window()));
        let spans = extents.iter().filter_map(|(_, (span, _))| *span);
        let span = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let window = extents.iter().map(|(_, (_, window))| *window).max().unwrap_or_default();

        let mut brokers = Vec::new();
        let mut served: Vec<Vec<PartitionRow>> = vec![Vec::new(); endings.len()];
        for (id, _) in extents {
            // One copy at a time, since all together would double the memory.
            let mut stats = lock(&self.stats(id)).clone();
            stats.widen(window);
            let (broker, partitions) = stats.into_rows(topology.brokers[&id].clone());
            for (index, row) in partitions {
                // Nearly every partition has one row, and a vector would make room for four.
                served[index].reserve_exact(1);
                served[index].push(row);
            }
            brokers.push(broker);
        }
        let partitions =
            endings.into_iter().zip(served).flat_map(|(e, rows)| self.rows(e, rows)).collect();
        let (joining, rejoining) = lock(&self.rebalances).unwrap_or_default();
        // The last rebalance may have come after the last record.
        let longest = brokers.iter().map(|row| row.active_s).fold(Seconds::ZERO, Seconds::max);
        let elapsed_s = span.map(|(first, last)| {
            Seconds::from((last - first).saturating_sub(rejoining)).max(longest)
        });
        let mut volume = Volume::sum(brokers.iter().map(|row| &row.volume)).over(elapsed_s);
        volume.payload_bytes = volume.payload_bytes.filter(|_| self.options.decode);
        let (first, last) = span.unwrap_or((self.origin(), self.origin()));
        Run {
            format_version: FORMAT_VERSION,
            tool_version: env!("CARGO_PKG_VERSION").into(),
            id: format!(
                "{:032x}",
                u128::from(self.started_at.as_nanosecond() as u64) << 64
                    | u128::from(fastrand::u64(..))
            ),
            started_at: self.started_at,
            topology: RunTopology {
                cluster_id: topology.cluster_id.clone(),
                brokers: topology.brokers.values().cloned().collect(),
            },
            totals: Totals {
                volume,
                elapsed_s,
                setup_s: (first - self.origin()).saturating_sub(joining).into(),
                rebalance_s: self.rebalancing().map(Seconds::from),
                waited_s: (now - last).into(),
                ..Totals::default()
            },
            partitions,
            brokers,
            host,
            warnings: Vec::from_iter(self.failure().map(|error| {
                Warning::new(WarningCode::Incomplete, format!("the run was cut short: {error}"))
            })),
            ..Run::default()
        }
    }

    /// A partition's rows: first the brokers that it left, then the one on which it ended.
    fn rows(&self, ending: PartitionEnd, mut rows: Vec<PartitionRow>) -> Vec<PartitionRow> {
        let last =
            rows.iter().position(|row| row.broker == ending.broker).map(|at| rows.remove(at));
        let mut last = last.unwrap_or_else(|| PartitionRow {
            broker: ending.broker,
            volume: Volume {
                payload_bytes: self.options.decode.then_some(0),
                wire_bytes: (!self.options.single_consumer).then_some(0),
                ..Volume::default()
            },
            ..PartitionRow::default()
        });
        rows.retain(|row| row.start_offset.is_some());
        rows.sort_by_key(|row| row.start_offset);
        for row in &mut rows {
            row.outcome = PartitionOutcome::Moved;
        }
        // Of a split range, any piece may have been the first to deliver.
        if let Some(first) = rows.first_mut() {
            first.start_offset = ending.start.or(first.start_offset);
        }
        last.start_offset =
            if rows.is_empty() { ending.start } else { last.start_offset.or(ending.next) };
        last.next_offset = ending.next;
        last.outcome = ending.outcome;
        last.problem_kind = ending.problem.as_ref().map(|problem| problem.kind);
        last.problem = ending.problem.map(|problem| problem.message);
        rows.push(last);
        for row in &mut rows {
            row.topic = ending.id.topic.clone();
            row.partition = ending.id.partition;
            row.end_offset = ending.end;
        }
        rows
    }
}
