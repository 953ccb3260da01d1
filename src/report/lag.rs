//! A group's lag.

use std::collections::BTreeMap;

use super::{Format, Report, metrics};
use crate::model::{
    GroupLag, GroupSnapshot, Lag, Level, PartitionLag, Seconds, Total, TrendKind, Warning,
    WarningCode, name, text,
};
use crate::report::formats::csv;
use crate::report::metrics::Family;
use crate::report::page::{Grid, MISSING, Page, Tone, optional, or_missing};

const ALL_PARTITIONS: usize = 40;

fn count(value: Option<u64>) -> String {
    or_missing(value.map(text::count))
}

fn age(seconds: Option<Seconds>) -> String {
    or_missing(seconds.map(text::roughly))
}

fn partitions(page: &mut Page, lag: &Lag, group: &GroupLag) {
    let mut rows: Vec<_> = lag.partitions.iter().filter(|row| row.group == group.group).collect();
    let mut title = format!(
        "Group {} ({}, {})",
        group.group,
        group.state,
        text::counted(group.members, "member")
    );
    if rows.len() > ALL_PARTITIONS {
        rows.sort_by_key(|row| std::cmp::Reverse((row.status, row.backlog)));
        title = format!("{title}: the 20 worst of {} partitions", text::count(rows.len() as u64));
        rows.truncate(20);
    }
    let header = [
        "partition",
        "client id",
        "host",
        "leader",
        "committed",
        "end",
        "lag",
        "backlog",
        "age",
        "status",
    ];
    let mut grid = Grid::new(&header, 0..3);
    for row in rows {
        let names = [
            row.id().to_string(),
            or_missing(row.client_id.as_ref()),
            or_missing(row.host.as_ref()),
        ];
        let offsets =
            [or_missing(row.leader), or_missing(row.committed), or_missing(row.end_offset)];
        let figures = [count(row.lag), count(row.backlog), age(row.age_s), name(row.status)];
        grid.row(row.status != Level::Ok, names.into_iter().chain(offsets).chain(figures));
    }
    page.table(title, grid);
}

fn totals<'a>(what: &str, totals: impl Iterator<Item = (String, &'a Total)>) -> Grid {
    let mut grid = Grid::new(&[what, "partitions", "lag", "backlog", "oldest"], 0..1);
    for (name, total) in totals {
        grid.row(
            false,
            [
                name,
                text::count(total.partitions),
                count(total.lag),
                count(total.backlog),
                age(total.age_s),
            ],
        );
    }
    grid
}

impl Report for Lag {
    const MORE_FORMATS: &[Format] = &[Format::Prometheus];

    fn page(&self) -> Page {
        let mut page = Page { title: "fetchscope lag".into(), ..Page::default() };
        page.facts = vec![
            ("Measured", format!("{:.0}", self.at)),
            ("Cluster", self.cluster_id.clone().unwrap_or(MISSING.into())),
        ];
        for group in &self.groups {
            partitions(&mut page, self, group);
            page.table(
                "By topic",
                totals("topic", group.topics.iter().map(|t| (t.topic.clone(), &t.total))),
            );
            page.table(
                "By broker",
                totals("broker", group.brokers.iter().map(|b| (b.id.to_string(), &b.total))),
            );
            if let Some(trend) = &group.trend {
                let [consumed, produced] =
                    [trend.consumed_per_s, trend.produced_per_s].map(optional);
                page.prose(format!(
                    "Over {}: {consumed} records/s consumed and {produced} produced.",
                    text::roughly(trend.window_s)
                ));
            }
        }
        let tone = match self.status {
            Level::Ok => Tone::Good,
            Level::Page => Tone::Bad,
            Level::Warn | Level::Unknown => Tone::Doubtful,
        };
        page.conclude(tone, name(self.status), &self.summary);
        page
    }

    fn csv(&self) -> String {
        let text = |value: Option<&String>| csv::cell(value.map(|value| csv::text(value)));
        let row = |row: &PartitionLag| {
            let names = [
                text(Some(&row.group)),
                text(Some(&row.topic)),
                row.partition.to_string(),
                csv::cell(row.leader),
            ];
            let offsets = [row.committed, row.end_offset].map(csv::cell);
            let counts = [row.lag, row.backlog, row.expired].map(csv::cell);
            let rest = [
                csv::decimal(row.age_s),
                text(row.client_id.as_ref()),
                text(row.host.as_ref()),
                name(row.status),
            ];
            names.into_iter().chain(offsets).chain(counts).chain(rest)
        };
        let header = "group topic partition leader committed end_offset lag backlog expired age_s client_id host status";
        csv::write(header, self.partitions.iter().map(row))
    }

    fn warnings(&self) -> Vec<&Warning> {
        self.warnings.iter().collect()
    }

    fn summary(&self) -> &str {
        &self.summary
    }

    fn metrics(&self) -> Vec<Family> {
        metrics::of_lag(self)
    }
}

/// A sentence on one group.
pub fn sentence(group: &GroupLag, seen: &GroupSnapshot) -> String {
    let clause = seen.problem.clone().unwrap_or_else(|| describe(group, &seen.rows));
    format!("{}.", text::capitalised(&clause))
}

fn describe(group: &GroupLag, rows: &[PartitionLag]) -> String {
    let backlog = group
        .total
        .backlog
        .map_or("an unknown backlog".into(), |n| format!("a backlog of {}", text::count(n)));
    let mut clauses = vec![format!("group '{}' has {backlog}", group.group)];
    for level in [Level::Page, Level::Unknown, Level::Warn] {
        let ids: Vec<_> =
            rows.iter().filter(|row| row.status == level).map(PartitionLag::id).collect();
        match ids.len() {
            0 => {}
            1..=3 => clauses.push(format!("{} at {}", text::list(ids), name(level))),
            many => clauses.push(format!(
                "{} at {}",
                text::counted(many as u64, "partition"),
                name(level)
            )),
        }
    }
    clauses.extend(group.trend.as_ref().map(|trend| {
        let those = text::named("partition", &trend.partitions);
        match trend.kind {
            TrendKind::CaughtUp => "it has caught up".into(),
            TrendKind::Steady => "it is steady".into(),
            TrendKind::Draining => format!(
                "it is draining, and catches up in about {}",
                text::roughly(trend.catch_up_s.unwrap_or_default())
            ),
            TrendKind::Growing => {
                "it is growing, since records come faster than they are read".into()
            }
            TrendKind::Stalled => format!("it is stalled on {those}"),
            TrendKind::Stopped => "the consumer has stopped: no partition's commit moves".into(),
            TrendKind::Rewind => format!("a rewind took the commit back on {those}"),
            TrendKind::Churn => "rebalance churn keeps moving partitions between members".into(),
        }
    }));
    let run = group.next.as_ref().map_or(String::new(), |command| format!("; run `{command}`"));
    clauses.extend(match (group.on_broker, &group.on_member) {
        (Some(broker), None) => Some(format!("the lag sits on broker {broker}{run}")),
        (None, Some(member)) => Some(format!(
            "the lag sits on the member with client id '{member}', and on no one broker"
        )),
        (Some(broker), Some(member)) => {
            Some(format!("the lag sits on broker {broker} and on member '{member}' alike{run}"))
        }
        (None, None) => None,
    });
    clauses.join("; ")
}

pub fn warnings(seen: &GroupSnapshot) -> Vec<Warning> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for (row, why) in seen.rows.iter().filter_map(|row| Some((row, row.problem.as_ref()?))) {
        by_reason.entry(why).or_default().push(row);
    }
    let warning = |(why, rows): (_, Vec<&PartitionLag>)| {
        let code = match rows[0] {
            PartitionLag { expired: Some(1..), .. } => WarningCode::Expired,
            PartitionLag { committed: Some(at), end_offset: Some(end), .. } if at > end => {
                WarningCode::CommitBeyondEnd
            }
            _ => WarningCode::LagUnknown,
        };
        let ids = rows.iter().map(|row| row.id());
        Warning::new(
            code,
            format!("group '{}', {}: {why}", seen.name, text::named("partition", ids)),
        )
    };
    let missing = seen.problem.iter().map(|why| Warning::new(WarningCode::LagUnknown, why));
    missing.chain(by_reason.into_iter().map(warning)).collect()
}
