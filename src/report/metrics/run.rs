//! The metrics of `perf` and `diagnose`: counters for each broker, and gauges of the last run.

use std::collections::BTreeMap;

use super::events::of_events;
use super::labels::{
    BROKER, CAUSE, CLIENT, CLUSTER, COMMAND, Labels, PARTITION, STATUS, TOPIC, with,
};
use super::{Family, Kind, MAX_PARTITIONS, Series, bounds, indicator, omitted_partitions};
use crate::model::{BrokerId, Latency, Run, Seconds, Status, name};

/// What has been read from one broker.
#[derive(Debug, Clone, Default)]
pub struct Counts {
    pub fetch_ms: Latency,
    pub records: u64,
    pub bytes: u64,
    pub throttled_s: Seconds,
}

/// Each broker's counters, which add up over all the runs of one process.
#[derive(Debug, Clone, Default)]
pub struct BrokerCounters {
    labels: Labels,
    brokers: BTreeMap<BrokerId, Counts>,
}

impl BrokerCounters {
    fn run_labels(cluster_id: Option<&String>, client_id: &str, command: &str) -> Labels {
        vec![
            (CLUSTER, cluster_id.cloned().unwrap_or_default()),
            (CLIENT, client_id.into()),
            (COMMAND, command.into()),
        ]
    }

    /// The counters of a `perf` run that is still in progress.
    pub fn so_far(
        brokers: Vec<(BrokerId, Counts)>,
        cluster_id: Option<&String>,
        client_id: &str,
    ) -> Vec<Family> {
        Self {
            labels: Self::run_labels(cluster_id, client_id, "perf"),
            brokers: brokers.into_iter().collect(),
        }
        .counters()
    }

    /// Adds a run, and returns the counters with that run's own gauges.
    pub fn add(&mut self, run: &Run) -> Vec<Family> {
        self.labels = Self::run_labels(
            run.topology.cluster_id.as_ref(),
            &run.settings.client_id,
            &run.command,
        );
        let close_look = run.close_look.iter().filter(|_| run.is_diagnosis());
        for row in run.brokers.iter().chain(close_look.flat_map(|close| &close.brokers)) {
            let counts = self.brokers.entry(row.broker.id).or_default();
            counts.fetch_ms.add(&row.fetch_ms);
            counts.records += row.volume.records;
            counts.bytes += row.volume.wire_bytes.unwrap_or(0);
            counts.throttled_s += row.waits.throttled_s;
        }
        self.with_gauges(run)
    }

    /// The counters, with the gauges and the events of `run`, which has been added.
    pub fn with_gauges(&self, run: &Run) -> Vec<Family> {
        [self.counters(), gauges(run, &self.labels), of_events(run, &self.labels)].concat()
    }

    fn counters(&self) -> Vec<Family> {
        let labels = |id: &BrokerId| with(&self.labels, [(BROKER, id.to_string())]);
        let counter = |name, unit, help, value: fn(&Counts) -> f64| {
            Family::new(
                Kind::Counter,
                name,
                unit,
                help,
                self.brokers.iter().map(|(id, counts)| (labels(id), value(counts))),
            )
        };
        let histogram = |(id, counts): (&BrokerId, &Counts)| {
            let mut buckets = vec![0; bounds().count() + 1];
            for (ms, count) in counts.fetch_ms.buckets() {
                buckets[bounds().take_while(|&s| Seconds(s).millis() < ms).count()] += count;
            }
            Series { labels: labels(id), value: counts.fetch_ms.total().seconds().0, buckets }
        };
        let help = "Fetch requests with records, from written to fully read, without connecting or throttling.";
        vec![
            Family {
                series: self.brokers.iter().map(histogram).collect(),
                ..Family::new(Kind::Histogram, "fetch.duration", "s", help, [])
            },
            counter("fetch.records", "{record}", "Records read.", |counts| counts.records as f64),
            counter(
                "fetch.received",
                "By",
                "Bytes of the Fetch responses that held records.",
                |counts| counts.bytes as f64,
            ),
            counter(
                "fetch.throttled",
                "s",
                "Time for which a quota held the reading back.",
                |counts| counts.throttled_s.0,
            ),
        ]
    }
}

pub fn of_run(run: &Run) -> Vec<Family> {
    BrokerCounters::default().add(run)
}

fn gauges(run: &Run, labels: &Labels) -> Vec<Family> {
    let mut rows: Vec<_> = run
        .partitions
        .iter()
        .filter_map(|row| Some((row, row.broker?, row.fetch_ms.median()?)))
        .collect();
    rows.sort_by(|a, b| b.2.total_cmp(&a.2));
    let medians = rows.iter().take(MAX_PARTITIONS).map(|(row, broker, ms)| {
        let own = [
            (BROKER, broker.to_string()),
            (TOPIC, row.topic.clone()),
            (PARTITION, row.partition.to_string()),
        ];
        (with(labels, own), ms.seconds().0)
    });
    let statuses = [Status::Healthy, Status::Suspect, Status::Inconclusive];
    let statuses = statuses.map(|status| {
        (with(labels, [(STATUS, name(status))]), indicator(status == run.verdict.status))
    });
    let faults = run.verdict.findings.iter().filter_map(|f| {
        Some((
            with(labels, [(BROKER, f.accused()?.to_string()), (CAUSE, f.cause.to_string())]),
            1.0,
        ))
    });
    vec![
        Family::new(Kind::Gauge, "verdict", "", "1 for the status of the last verdict.", statuses),
        Family::new(
            Kind::Gauge,
            "broker.suspect",
            "",
            "1 for each broker that the last verdict names.",
            faults,
        ),
        Family::new(
            Kind::Gauge,
            "partition.fetch.median",
            "s",
            "The median fetch time in the last run.",
            medians,
        ),
        omitted_partitions(labels, rows.len()),
        Family::new(
            Kind::Gauge,
            "run.timestamp",
            "s",
            "When the last run began, in Unix time.",
            [(labels.clone(), run.started_at.as_second() as f64)],
        ),
    ]
}
