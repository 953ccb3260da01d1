//! Which metrics there are.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::{Family, Kind, Label, Series, bounds};
use crate::model::{BrokerId, GroupLag, Lag, Latency, Level, PartitionLag, Run, Status, name};

/// Only so many partitions get series of their own: the worst.
const MAX_PARTITIONS: usize = 1000;

const CLUSTER: Label = ("cluster_id", "kafka.cluster.id");
const BROKER: Label = ("broker", "kafka.broker.id");
const TOPIC: Label = ("topic", "messaging.destination.name");
const PARTITION: Label = ("partition", "messaging.destination.partition.id");
const GROUP: Label = ("group", "messaging.consumer.group.name");
const CLIENT: Label = ("client_id", "messaging.client.id");
const COMMAND: Label = ("command", "fetchscope.command");
const SUBJECT: Label = ("subject", "fetchscope.subject");
const STATUS: Label = ("status", "fetchscope.status");
const CAUSE: Label = ("cause", "fetchscope.cause");
const TREND: Label = ("trend", "fetchscope.trend");

/// A value, if it is known, and the label that it has beyond its group's.
type Figure = (Option<(Label, String)>, Option<f64>);
type Labels = Vec<(Label, String)>;

fn family(
    kind: Kind,
    name: &'static str,
    unit: &'static str,
    help: &'static str,
    values: impl IntoIterator<Item = (Labels, f64)>,
) -> Family {
    let series = values.into_iter().filter(|(_, value)| value.is_finite());
    let series =
        series.map(|(labels, value)| Series { labels, value, buckets: Vec::new() }).collect();
    Family { name, unit, help, kind, series }
}

fn with(labels: &Labels, more: impl IntoIterator<Item = (Label, String)>) -> Labels {
    labels.iter().cloned().chain(more).collect()
}

static JOB: OnceLock<Labels> = OnceLock::new();

/// Labels the series that are about this process.
pub fn identify(command: &str, subject: &str) {
    JOB.get_or_init(|| vec![(COMMAND, command.into()), (SUBJECT, subject.into())]);
}

fn job() -> Labels {
    JOB.get().cloned().unwrap_or_default()
}

/// Adds what tells whether the figures can be believed.
pub fn with_health(mut families: Vec<Family>, up: bool, login_failures: u64) -> Vec<Family> {
    families.push(family(
        Kind::Gauge,
        "up",
        "",
        "Whether the last look at the cluster succeeded.",
        [(job(), f64::from(u8::from(up)))],
    ));
    let help = "Logins and TLS handshakes that failed. Brokers' client telemetry cannot see them.";
    families.push(family(
        Kind::Counter,
        "authentication.failures",
        "{failure}",
        help,
        [(job(), login_failures as f64)],
    ));
    families.retain(|family| !family.series.is_empty());
    families
}

#[derive(Debug, Clone, Default)]
pub struct Counts {
    pub fetch_ms: Latency,
    pub records: u64,
    pub bytes: u64,
    pub throttled_s: f64,
}

/// Each broker's counters, which only grow while a process measures again and again.
#[derive(Debug, Clone, Default)]
pub struct BrokerCounters {
    labels: Labels,
    brokers: BTreeMap<BrokerId, Counts>,
}

impl BrokerCounters {
    fn labelled(cluster_id: Option<&String>, client_id: &str, command: &str) -> Labels {
        vec![
            (CLUSTER, cluster_id.cloned().unwrap_or_default()),
            (CLIENT, client_id.into()),
            (COMMAND, command.into()),
        ]
    }

    /// A `perf` run as far as it has come.
    pub fn so_far(
        brokers: Vec<(BrokerId, Counts)>,
        cluster_id: Option<&String>,
        client_id: &str,
    ) -> Vec<Family> {
        Self {
            labels: Self::labelled(cluster_id, client_id, "perf"),
            brokers: brokers.into_iter().collect(),
        }
        .counters()
    }

    /// Adds a run, and returns the counters with that run's own gauges.
    pub fn add(&mut self, run: &Run) -> Vec<Family> {
        self.labels =
            Self::labelled(run.topology.cluster_id.as_ref(), &run.settings.client_id, &run.command);
        for row in &run.brokers {
            let counts = self.brokers.entry(row.broker.id).or_default();
            counts.fetch_ms.add(&row.fetch_ms);
            counts.records += row.volume.records;
            counts.bytes += row.volume.wire_bytes.unwrap_or(0);
            counts.throttled_s += row.waits.throttled_s;
        }
        [self.counters(), gauges(run, &self.labels)].concat()
    }

    fn counters(&self) -> Vec<Family> {
        let labels = |id: &BrokerId| with(&self.labels, [(BROKER, id.to_string())]);
        let counter = |name, unit, help, of: fn(&Counts) -> f64| {
            family(
                Kind::Counter,
                name,
                unit,
                help,
                self.brokers.iter().map(|(id, counts)| (labels(id), of(counts))),
            )
        };
        let histogram = |(id, counts): (&BrokerId, &Counts)| {
            let mut buckets = vec![0; bounds().count() + 1];
            counts.fetch_ms.buckets().for_each(|(ms, count)| {
                buckets[bounds().take_while(|&s| s * 1000.0 < ms).count()] += count
            });
            Series { labels: labels(id), value: counts.fetch_ms.above(0.0).1 / 1000.0, buckets }
        };
        let help = "Fetch requests with records, from written to fully read, without connecting or throttling.";
        vec![
            Family {
                series: self.brokers.iter().map(histogram).collect(),
                ..family(Kind::Histogram, "fetch.duration", "s", help, [])
            },
            counter("fetch.records", "{record}", "Records read.", |counts| counts.records as f64),
            counter(
                "fetch.received",
                "By",
                "Bytes of the Fetch answers that held records.",
                |counts| counts.bytes as f64,
            ),
            counter(
                "fetch.throttled",
                "s",
                "Time for which a quota held the reading back.",
                |counts| counts.throttled_s,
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
    let omitted = rows.len().saturating_sub(MAX_PARTITIONS);
    let medians = rows.iter().take(MAX_PARTITIONS).map(|(row, broker, ms)| {
        (
            with(
                labels,
                [
                    (BROKER, broker.to_string()),
                    (TOPIC, row.topic.clone()),
                    (PARTITION, row.partition.to_string()),
                ],
            ),
            ms / 1000.0,
        )
    });
    let statuses = [Status::Healthy, Status::Suspect, Status::Inconclusive];
    let statuses = statuses.map(|status| {
        (with(labels, [(STATUS, name(status))]), f64::from(u8::from(status == run.verdict.status)))
    });
    let faults = run.verdict.findings.iter().filter_map(|f| {
        Some((with(labels, [(BROKER, f.accused()?.to_string()), (CAUSE, name(f.cause))]), 1.0))
    });
    vec![
        family(Kind::Gauge, "verdict", "", "1 for the status of the last verdict.", statuses),
        family(
            Kind::Gauge,
            "broker.suspect",
            "",
            "1 for each broker that the last verdict names.",
            faults,
        ),
        family(
            Kind::Gauge,
            "partition.fetch.median",
            "s",
            "The median fetch time in the last run.",
            medians,
        ),
        family(
            Kind::Gauge,
            "partitions.omitted",
            "{partition}",
            "Partitions without series of their own.",
            [(labels.clone(), omitted as f64)],
        ),
        family(
            Kind::Gauge,
            "run.timestamp",
            "s",
            "When the last run began, in Unix time.",
            [(labels.clone(), run.started_at.as_second() as f64)],
        ),
    ]
}

pub fn of_lag(lag: &Lag) -> Vec<Family> {
    let cluster = vec![(CLUSTER, lag.cluster_id.clone().unwrap_or_default())];
    let of_group = |group: &String| with(&cluster, [(GROUP, group.clone())]);
    let mut rows: Vec<_> = lag.partitions.iter().collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.backlog));
    let omitted = rows.len().saturating_sub(MAX_PARTITIONS);
    let partitions = |name, unit, help, of: fn(&PartitionLag) -> Option<f64>| {
        let value = |row: &&PartitionLag| {
            let place = [(TOPIC, row.topic.clone()), (PARTITION, row.partition.to_string())];
            let owners = [
                row.leader.map(|id| (BROKER, id.to_string())),
                row.client_id.clone().map(|id| (CLIENT, id)),
            ];
            Some((
                with(&of_group(&row.group), place.into_iter().chain(owners.into_iter().flatten())),
                of(row)?,
            ))
        };
        family(Kind::Gauge, name, unit, help, rows.iter().take(MAX_PARTITIONS).filter_map(value))
    };
    let groups = |name, unit, help, of: &dyn Fn(&GroupLag) -> Vec<Figure>| {
        let values = lag.groups.iter().flat_map(|group| {
            of(group)
                .into_iter()
                .filter_map(|(label, value)| Some((with(&of_group(&group.group), label), value?)))
        });
        family(Kind::Gauge, name, unit, help, values)
    };
    let count = |n: Option<u64>| n.map(|n| n as f64);
    let levels = [Level::Ok, Level::Warn, Level::Page, Level::Unknown];
    vec![
        partitions("partition.lag", "{offset}", "The end offset less the committed one.", |row| {
            row.lag.map(|n| n as f64)
        }),
        partitions(
            "partition.backlog",
            "{offset}",
            "Offsets that are still there to read.",
            |row| row.backlog.map(|n| n as f64),
        ),
        partitions("partition.expired", "{offset}", "Offsets that were deleted unread.", |row| {
            row.expired.map(|n| n as f64)
        }),
        partitions("partition.unread.age", "s", "The age of the oldest unread record.", |row| {
            row.age_s
        }),
        groups("group.lag", "{offset}", "The lag of all partitions whose lag is known.", &|g| {
            vec![(None, count(g.total.lag))]
        }),
        groups(
            "group.backlog",
            "{offset}",
            "The backlog of all partitions whose backlog is known.",
            &|g| vec![(None, count(g.total.backlog))],
        ),
        groups("group.members", "{member}", "The members of the group.", &|g| {
            vec![(None, Some(g.members as f64))]
        }),
        groups(
            "group.broker.backlog",
            "{offset}",
            "The backlog on the partitions that a broker leads.",
            &|g| {
                g.brokers
                    .iter()
                    .map(|b| (Some((BROKER, b.id.to_string())), count(b.total.backlog)))
                    .collect()
            },
        ),
        groups("group.broker.suspect", "", "1 for the broker on which the backlog sits.", &|g| {
            Vec::from_iter(g.on_broker.map(|id| (Some((BROKER, id.to_string())), Some(1.0))))
        }),
        groups("group.status", "", "1 for the level of the gate.", &|g| {
            levels
                .map(|level| {
                    (Some((STATUS, name(level))), Some(f64::from(u8::from(level == g.status))))
                })
                .into()
        }),
        groups("group.trend", "", "1 for the way that the backlog moves.", &|g| {
            Vec::from_iter(
                g.trend.as_ref().map(|trend| (Some((TREND, name(trend.kind))), Some(1.0))),
            )
        }),
        groups(
            "group.consume.rate",
            "{offset}/s",
            "Offsets committed per second, over the window.",
            &|g| vec![(None, g.trend.as_ref().and_then(|trend| trend.consumed_per_s))],
        ),
        groups(
            "group.produce.rate",
            "{offset}/s",
            "Offsets written per second, over the window.",
            &|g| vec![(None, g.trend.as_ref().and_then(|trend| trend.produced_per_s))],
        ),
        family(
            Kind::Gauge,
            "partitions.omitted",
            "{partition}",
            "Partitions without series of their own.",
            [(with(&cluster, job()), omitted as f64)],
        ),
        family(
            Kind::Gauge,
            "lag.timestamp",
            "s",
            "When the lag was last read, in Unix time.",
            [(with(&cluster, job()), lag.at.as_second() as f64)],
        ),
    ]
}
