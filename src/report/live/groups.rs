//! The live view of `lag --watch`: a row for each group.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use super::{Row, Screen, bar};
use crate::model::{BrokerId, GroupLag, Lag, Level, PartitionLag, name, text};
use crate::report::events::clock;
use crate::report::lag::{age, badness, count, headline};
use crate::report::page::{Conclusion, Grid, or_missing};

/// The polls of each group, and the events, that are kept. No terminal shows more.
const KEPT: usize = 200;
const PARTITIONS_IN_DETAILS: usize = 20;

/// What the polls so far have shown.
#[derive(Default)]
pub struct Polls {
    last_at: Option<jiff::Timestamp>,
    groups: BTreeMap<String, Past>,
    /// The newest first.
    events: VecDeque<String>,
    on_broker: Option<BrokerId>,
}

#[derive(Default)]
struct Past {
    /// The newest first.
    backlogs: VecDeque<Option<u64>>,
    worst: Option<u64>,
    level: Level,
    on_broker: Option<BrokerId>,
}

fn empty_screen(title: String) -> Screen {
    let header =
        ["group", "status", "trend", "members", "last", "median", "worst", "oldest", "on broker"];
    let grid =
        Grid::new(&header, 0..3).dropping(&["members", "trend", "oldest", "median", "worst"]);
    Screen {
        title,
        verdict: None,
        grid,
        rows: Vec::new(),
        sparkline_title: "each poll",
        events: Vec::new(),
    }
}

pub fn before_first_poll() -> Screen {
    empty_screen("fetchscope lag".into())
}

impl Polls {
    /// Adds a poll, and returns its screen.
    pub fn add(&mut self, lag: &Lag) -> Screen {
        let mut ranked: Vec<_> = lag.groups.iter().collect();
        ranked.sort_by_key(|group| Reverse(badness(group)));
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for row in &lag.partitions {
            partitions.entry(&row.group).or_default().push(row);
        }
        let mut screen = empty_screen(format!("fetchscope lag, backlog at {} UTC", clock(lag.at)));
        let mut earlier = std::mem::take(&mut self.groups);
        let mut changes = Vec::new();
        if let Some(broker) = lag.on_broker.filter(|_| lag.on_broker != self.on_broker) {
            let groups = text::counted(lag.affected_groups.len() as u64, "group");
            changes.push(format!("broker {broker}, the lag of {groups} sits on it"));
        }
        self.on_broker = lag.on_broker;
        // After a failed poll, the last result comes again with another summary.
        let is_new = self.last_at.replace(lag.at) != Some(lag.at);
        for group in ranked {
            let mut past = earlier.remove(&group.group).unwrap_or_default();
            if is_new {
                changes.extend(past.add(group));
            }
            let mut known: Vec<_> = past.backlogs.iter().flatten().copied().collect();
            known.sort_unstable();
            let trend = or_missing(group.trend.as_ref().map(|trend| name(trend.kind)));
            let names =
                [group.group.clone(), name(group.status), trend, text::count(group.members)];
            let backlogs = [group.total.backlog, known.get(known.len() / 2).copied(), past.worst];
            let rest = [age(group.total.age_s), or_missing(group.on_broker)];
            screen.grid.row(
                group.status != Level::Ok,
                names.into_iter().chain(backlogs.map(count)).chain(rest),
            );
            let highest = known.last().copied().unwrap_or(0).max(1) as f64;
            let height = |backlog: &Option<u64>| backlog.map_or('x', |it| bar(it as f64 / highest));
            screen.rows.push(Row {
                name: format!("group '{}'", group.group),
                sparkline: past.backlogs.iter().rev().map(height).collect(),
                details: details(group, partitions.remove(&group.group).unwrap_or_default()),
            });
            self.groups.insert(group.group.clone(), past);
        }
        // A group whose coordinator is away will come back.
        if lag.groups_missing {
            self.groups.append(&mut earlier);
        }
        for change in changes.into_iter().rev() {
            self.events.push_front(format!("{}, {change}", clock(lag.at)));
        }
        self.events.truncate(KEPT);
        screen.events = self.events.iter().map(|text| (false, text.clone())).collect();
        let (tone, word) = headline(lag);
        screen.verdict = Some(Conclusion { tone, word, summary: lag.summary.clone() });
        screen
    }
}

impl Past {
    /// Returns what has changed, in words.
    fn add(&mut self, group: &GroupLag) -> Option<String> {
        let mut changes = Vec::new();
        if group.status != self.level {
            let was = if self.backlogs.is_empty() {
                String::new()
            } else {
                format!("from {} to ", name(self.level))
            };
            changes.push(format!("{was}{}", name(group.status)));
        }
        if let Some(broker) = group.on_broker.filter(|_| group.on_broker != self.on_broker) {
            changes.push(format!("its lag sits on broker {broker}"));
        }
        self.backlogs.push_front(group.total.backlog);
        self.backlogs.truncate(KEPT);
        self.worst = self.worst.max(group.total.backlog);
        self.level = group.status;
        self.on_broker = group.on_broker;
        (!changes.is_empty()).then(|| {
            format!(
                "group '{}', {}, backlog {}",
                group.group,
                changes.join(", "),
                count(group.total.backlog)
            )
        })
    }
}

fn details(group: &GroupLag, mut partitions: Vec<&PartitionLag>) -> Vec<String> {
    partitions.sort_by_key(|row| Reverse((row.status, row.backlog)));
    let state = format!(
        "{}, with {} and {}.",
        group.state,
        text::counted(group.members, "member"),
        text::counted(group.total.partitions, "partition")
    );
    let next = group.next.as_ref().map(|next| format!("Run `{next}`."));
    let each = partitions.into_iter().take(PARTITIONS_IN_DETAILS).map(|row| {
        let leader = row.leader.map_or("without a leader".into(), |id| format!("on broker {id}"));
        let oldest = row.age_s.map(|_| format!(", oldest {}", age(row.age_s)));
        let member = row.client_id.as_ref().map(|id| format!(", read by {id}"));
        let problem = row.problem.as_ref().map(|why| format!("; {why}"));
        let more: String = [oldest, member, problem].into_iter().flatten().collect();
        format!("{} {leader}: backlog {}{more}", row.id(), count(row.backlog))
    });
    [state].into_iter().chain(next).chain(each).collect()
}
