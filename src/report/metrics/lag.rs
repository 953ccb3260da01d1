//! The metrics of `lag`: gauges for each partition, for each group, and about the poll itself.

use super::labels::{
    BROKER, CLIENT, CLUSTER, GROUP, Label, Labels, PARTITION, STATUS, TOPIC, TREND, with,
};
use super::{Family, Kind, MAX_PARTITIONS, indicator, omitted_partitions};
use crate::model::{GroupLag, Lag, Level, PartitionLag, name};

/// One series of a group: the label that it has beside the group's, and its value if known.
type GroupSeries = (Option<(Label, String)>, Option<f64>);

pub fn of_lag(lag: &Lag) -> Vec<Family> {
    let cluster = vec![(CLUSTER, lag.cluster_id.clone().unwrap_or_default())];
    let timestamp = Family::new(
        Kind::Gauge,
        "lag.timestamp",
        "s",
        "When the lag was last read, in Unix time.",
        [(cluster.clone(), lag.at.as_second() as f64)],
    );
    let mut families = partition_gauges(lag, &cluster);
    families.extend(group_gauges(lag, &cluster));
    families.push(omitted_partitions(&cluster, lag.partitions.len()));
    families.push(timestamp);
    families.push(Family::new(
        Kind::Gauge,
        "groups.missing",
        "",
        "1 if some groups could not be listed or read.",
        lag.all_groups.then(|| (cluster, indicator(lag.groups_missing))),
    ));
    families
}

fn partition_gauges(lag: &Lag, cluster: &Labels) -> Vec<Family> {
    let mut rows: Vec<_> = lag.partitions.iter().collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.backlog));
    rows.truncate(MAX_PARTITIONS);
    let labels = |row: &PartitionLag| {
        let mut own = vec![
            (GROUP, row.group.clone()),
            (TOPIC, row.topic.clone()),
            (PARTITION, row.partition.to_string()),
        ];
        own.extend(row.leader.map(|id| (BROKER, id.to_string())));
        own.extend(row.client_id.clone().map(|id| (CLIENT, id)));
        with(cluster, own)
    };
    let gauge = |name, unit, help, value: fn(&PartitionLag) -> Option<f64>| {
        let values = rows.iter().filter_map(|row| Some((labels(row), value(row)?)));
        Family::new(Kind::Gauge, name, unit, help, values)
    };
    vec![
        gauge("partition.lag", "{offset}", "The end offset less the committed one.", |row| {
            row.lag.map(|n| n as f64)
        }),
        gauge("partition.backlog", "{offset}", "Offsets that are still there to read.", |row| {
            row.backlog.map(|n| n as f64)
        }),
        gauge("partition.expired", "{offset}", "Offsets that were deleted unread.", |row| {
            row.expired.map(|n| n as f64)
        }),
        gauge("partition.unread.age", "s", "The age of the oldest unread record.", |row| {
            row.age_s.map(f64::from)
        }),
    ]
}

fn group_gauges(lag: &Lag, cluster: &Labels) -> Vec<Family> {
    let gauge = |name, unit, help, series: &dyn Fn(&GroupLag) -> Vec<GroupSeries>| {
        let values = lag.groups.iter().flat_map(|group| {
            let labels = with(cluster, [(GROUP, group.group.clone())]);
            let series = series(group).into_iter();
            series.filter_map(move |(label, value)| Some((with(&labels, label), value?)))
        });
        Family::new(Kind::Gauge, name, unit, help, values)
    };
    let count = |n: Option<u64>| n.map(|n| n as f64);
    let levels = [Level::Ok, Level::Warn, Level::Page, Level::Unknown];
    vec![
        gauge("group.lag", "{offset}", "The lag of all partitions whose lag is known.", &|g| {
            vec![(None, count(g.total.lag))]
        }),
        gauge(
            "group.backlog",
            "{offset}",
            "The backlog of all partitions whose backlog is known.",
            &|g| vec![(None, count(g.total.backlog))],
        ),
        gauge("group.members", "{member}", "The members of the group.", &|g| {
            vec![(None, Some(g.members as f64))]
        }),
        gauge(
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
        gauge("group.broker.suspect", "", "1 for the broker on which the backlog sits.", &|g| {
            Vec::from_iter(g.on_broker.map(|id| (Some((BROKER, id.to_string())), Some(1.0))))
        }),
        gauge("group.status", "", "1 for the level of the gate.", &|g| {
            levels
                .map(|level| (Some((STATUS, name(level))), Some(indicator(level == g.status))))
                .into()
        }),
        gauge("group.trend", "", "1 for the way that the backlog moves.", &|g| {
            Vec::from_iter(
                g.trend.as_ref().map(|trend| (Some((TREND, name(trend.kind))), Some(1.0))),
            )
        }),
        gauge(
            "group.consume.rate",
            "{offset}/s",
            "Offsets committed per second, over the window.",
            &|g| vec![(None, g.trend.as_ref().and_then(|trend| trend.consumed_per_s))],
        ),
        gauge(
            "group.produce.rate",
            "{offset}/s",
            "Offsets written per second, over the window.",
            &|g| vec![(None, g.trend.as_ref().and_then(|trend| trend.produced_per_s))],
        ),
    ]
}
