//! The page and the CSV of `lag`.

mod all_groups;
mod reasons;
mod why;
mod words;

use std::collections::BTreeSet;

pub use all_groups::{affected, summary_of_all, warnings_of_all};
pub use reasons::reason;
pub use why::summary as summary_of_why;
pub use words::{outdated, sentence, summary, warnings};

use super::{Format, Report, facts, metrics};
use crate::model::{GroupLag, Lag, Level, PartitionLag, Seconds, Total, Warning, name, text};
use crate::report::formats::csv;
use crate::report::metrics::{Family, JobLabels};
use crate::report::page::{Grid, MISSING, Page, Shown, Tone, optional, or_missing};

/// With more groups than this, they get one row each, and only so many of the worst their own tables.
const DETAILED_GROUPS: usize = 3;

/// With the verdict, so many fill a terminal of 24 lines.
const GROUPS_ON_A_SCREEN: usize = 12;

fn tone(level: Level) -> Tone {
    match level {
        Level::Ok => Tone::Good,
        Level::Page => Tone::Bad,
        Level::Warn | Level::Unknown => Tone::Doubtful,
    }
}

/// The tone and the word of the verdict. `ok` would pass a backlog that grows, or that nothing judged.
pub fn headline(lag: &Lag) -> (Tone, String) {
    let any = |holds: fn(&GroupLag) -> bool| lag.groups.iter().any(holds);
    match lag.status {
        Level::Ok if any(GroupLag::is_falling_behind) => (Tone::Doubtful, "falling behind".into()),
        Level::Ok if any(|group| group.rates.is_some_and(|rates| rates.is_behind)) => {
            (Tone::Doubtful, "behind".into())
        }
        Level::Ok if any(|group| group.why.as_ref().is_some_and(|why| !why.is_empty())) => {
            (Tone::Doubtful, "delayed".into())
        }
        Level::Ok if any(GroupLag::is_unjudged) => (Tone::Doubtful, "no threshold set".into()),
        status => (tone(status), name(status)),
    }
}

pub fn count(value: Option<u64>) -> String {
    or_missing(value.map(text::count))
}

pub fn age(seconds: Option<Seconds>) -> String {
    or_missing(seconds.map(text::roughly))
}

fn partitions(page: &mut Page, lag: &Lag, group: &GroupLag) {
    let rows = lag.partitions.iter().filter(|row| row.group == group.group);
    let shown = Shown::worst(rows, |row| (row.status, row.backlog));
    let mut title = format!(
        "Group {} ({}, {})",
        group.group,
        group.state,
        text::counted(group.members, "member")
    );
    if shown.is_cut() {
        title += &format!(": {}; --format csv lists all", shown.title("partitions").to_lowercase());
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
    let mut grid =
        Grid::new(&header, 0..3).dropping(&["host", "end", "committed", "lag", "client id"]);
    for row in shown.rows {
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

fn total_cells(total: &Total) -> [String; 4] {
    [text::count(total.partitions), count(total.lag), count(total.backlog), age(total.age_s)]
}

/// `what` is `topic` or `broker`.
fn totals<'a>(page: &mut Page, what: &str, totals: impl Iterator<Item = (String, &'a Total)>) {
    let shown = Shown::worst(totals, |(_, total)| total.backlog);
    let mut grid = Grid::new(&[what, "partitions", "lag", "backlog", "oldest"], 0..1);
    for (name, total) in &shown.rows {
        grid.row(false, [name.clone()].into_iter().chain(total_cells(total)));
    }
    page.table(
        if shown.is_cut() { shown.title(&format!("{what}s")) } else { format!("By {what}") },
        grid,
    );
}

pub fn badness(group: &GroupLag) -> (Level, bool, bool, Option<u64>) {
    let backlog = group.total.backlog;
    (group.status, group.is_falling_behind(), !group.abandoned && backlog > Some(0), backlog)
}

/// Adds a row for each group if there are many, and returns those that get their own tables.
fn overview<'a>(page: &mut Page, lag: &'a Lag) -> Vec<&'a GroupLag> {
    let mut groups: Vec<_> = lag.groups.iter().collect();
    if groups.len() <= DETAILED_GROUPS && !lag.all_groups {
        return groups;
    }
    groups.sort_by_key(|group| std::cmp::Reverse(badness(group)));
    let shown = match lag.all_groups {
        true => Shown::first(groups.clone(), GROUPS_ON_A_SCREEN),
        false => Shown::worst(groups.iter().copied(), |group| badness(group)),
    };
    let header = ["group", "state", "members", "partitions", "lag", "backlog", "oldest"];
    let last: &[_] = if lag.all_groups { &["on broker", "status"] } else { &["status"] };
    let mut grid =
        Grid::new(&[&header, last].concat(), 0..2).dropping(&["partitions", "lag", "state"]);
    for group in &shown.rows {
        let names = [group.group.clone(), group.state.clone(), text::count(group.members)];
        grid.row(
            group.status != Level::Ok,
            names
                .into_iter()
                .chain(total_cells(&group.total))
                .chain(lag.all_groups.then(|| or_missing(group.on_broker)))
                .chain([name(group.status)]),
        );
    }
    page.table(
        format!("{} (--format csv lists all their partitions)", shown.title("groups")),
        grid,
    );
    groups.truncate(if lag.all_groups { 0 } else { DETAILED_GROUPS });
    groups
}

impl Report for Lag {
    const MORE_FORMATS: &[Format] = &[Format::Prometheus];

    fn page(&self) -> Page {
        let mut page = Page { title: "fetchscope lag".into(), is_brief: true, ..Page::default() };
        page.facts = vec![
            ("Time", facts::moment(self.at)),
            ("Cluster", self.cluster_id.clone().unwrap_or(MISSING.into())),
        ];
        for group in overview(&mut page, self) {
            if group.rates.is_some() {
                why::add_to_page(&mut page, group);
                continue;
            }
            partitions(&mut page, self, group);
            totals(&mut page, "topic", group.topics.iter().map(|t| (t.topic.clone(), &t.total)));
            totals(&mut page, "broker", group.brokers.iter().map(|b| (b.id.to_string(), &b.total)));
            if let Some(trend) = &group.trend {
                let [consumed, produced] =
                    [trend.consumed_per_s, trend.produced_per_s].map(optional);
                page.prose(format!(
                    "Over {}: {consumed} records/s consumed and {produced} produced.",
                    text::roughly(trend.window_s)
                ));
            }
        }
        let (tone, word) = headline(self);
        page.conclude(tone, word, &self.summary);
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

    fn job(&self) -> JobLabels {
        if self.all_groups {
            return JobLabels::new(&self.command, []);
        }
        let groups = self.groups.iter().map(|group| group.group.as_str());
        let topics: BTreeSet<_> = self.partitions.iter().map(|row| row.topic.as_str()).collect();
        JobLabels::new(
            &self.command,
            [Vec::from_iter(groups).join(","), Vec::from_iter(topics).join(",")],
        )
    }
}
