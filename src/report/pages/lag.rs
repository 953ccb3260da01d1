//! A group's lag.

use crate::lag::{GroupLag, Lag, Level, PartitionLag, Total};
use crate::metrics::{self, Family};
use crate::report::page::{Grid, MISSING, Page, Tone, optional, or_missing};
use crate::report::{Format, Report, csv};
use crate::run::{Warning, name};
use crate::text;

const ALL_PARTITIONS: usize = 40;

fn count(value: Option<u64>) -> String {
    or_missing(value.map(text::count))
}

fn age(seconds: Option<f64>) -> String {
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
            if let Some(course) = &group.course {
                let [consumed, produced] =
                    [course.consumed_per_s, course.produced_per_s].map(optional);
                page.prose(format!(
                    "Over {}: {consumed} records/s consumed and {produced} produced.",
                    text::roughly(course.window_s)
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
