//! How far groups are behind, where that lag sits, and how it moves. Only `look` does any I/O.

mod course;
mod document;
mod locate;
mod look;
mod rows;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub use course::LOOKS;
pub use document::*;
pub use look::Subject;
pub use rows::{Bars, Gate};

use crate::cluster::Cluster;
use crate::error::Result;
use crate::run::{Code, CommandLine, FORMAT_VERSION, Warning, name};
use crate::text;
use course::History;
use look::{Heads, Seen};

/// Looks at some groups, once or again and again.
pub struct Watch {
    subjects: Vec<(Subject, History, Heads)>,
    topic: Option<String>,
    gate: Gate,
    /// How far back trends go. Without it each look stands alone.
    window: Option<Duration>,
    origin: Instant,
}

impl Watch {
    pub fn new(
        subjects: Vec<Subject>,
        topic: Option<String>,
        gate: Gate,
        window: Option<Duration>,
    ) -> Self {
        let subjects = subjects
            .into_iter()
            .map(|subject| (subject, History::default(), Heads::new()))
            .collect();
        Self { subjects, topic, gate, window, origin: Instant::now() }
    }

    pub fn look(&mut self, cluster: &mut Cluster) -> Result<Lag> {
        let (mut groups, mut partitions, mut warnings, mut clauses) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (subject, history, heads) in &mut self.subjects {
            let mut seen =
                look::look(cluster, subject, self.topic.as_ref(), self.gate.age_s.is_set(), heads)?;
            let mut group = judge(&mut seen, subject, &self.gate, &cluster.settings().flags);
            if let Some(window) = self.window {
                history.add(
                    self.origin.elapsed().as_secs_f64(),
                    &seen.rows,
                    group.status,
                    window.as_secs_f64(),
                );
                group.course = history.course();
                group.status = group
                    .course
                    .as_ref()
                    .map_or(group.status, |course| history.temper(group.status, course.trend));
                // A page that was tempered away must not take an unknown partition with it.
                group.status = group.status.max(
                    seen.rows
                        .iter()
                        .map(|row| row.status)
                        .find(|&level| level == Level::Unknown)
                        .unwrap_or_default(),
                );
            }
            clauses.push(seen.problem.clone().unwrap_or_else(|| describe(&group, &seen.rows)));
            warnings.extend(problems(&seen));
            groups.push(group);
            partitions.extend(seen.rows);
        }
        let total = Total::of(&partitions);
        Ok(Lag {
            format_version: FORMAT_VERSION,
            tool_version: env!("CARGO_PKG_VERSION").into(),
            command: "lag".into(),
            at: jiff::Timestamp::now(),
            cluster_id: cluster.topology().cluster_id.clone(),
            status: groups.iter().map(|group| group.status).max().unwrap_or(Level::Unknown),
            summary: clauses
                .iter()
                .map(|clause| format!("{}.", text::capitalised(clause)))
                .collect::<Vec<_>>()
                .join(" "),
            total_lag: total.lag,
            total_backlog: total.backlog,
            groups,
            partitions,
            warnings,
        })
    }
}

fn totals<K: Ord>(
    rows: &[PartitionLag],
    key: impl Fn(&PartitionLag) -> Option<K>,
) -> impl Iterator<Item = (K, Total)> {
    let mut parts = BTreeMap::<K, Vec<_>>::new();
    rows.iter().for_each(|row| {
        key(row).into_iter().for_each(|key| parts.entry(key).or_default().push(row))
    });
    parts.into_iter().map(|(key, rows)| (key, Total::of(rows))).collect::<Vec<_>>().into_iter()
}

fn judge(seen: &mut Seen, subject: &Subject, gate: &Gate, connection_flags: &[String]) -> GroupLag {
    seen.rows.iter_mut().for_each(|row| gate.judge(row));
    let (rows, total) = (&seen.rows, Total::of(&seen.rows));
    let worst = rows.iter().map(|row| row.status).max().unwrap_or(Level::Unknown);
    let broker = locate::holder(rows, |row| row.leader);
    let member = locate::holder(rows, |row| row.member_id.clone().zip(row.client_id.clone()));
    // Where both hold it, the one that holds clearly more explains it better.
    let stands = |share: f64, other: Option<f64>| other.is_none_or(|other| share + 0.05 >= other);
    let (broker_share, member_share) = (broker.as_ref().map(|b| b.1), member.as_ref().map(|m| m.1));
    let on_broker = broker.filter(|found| stands(found.1, member_share)).map(|found| found.0);
    let worst_topic = rows
        .iter()
        .filter(|row| row.leader == on_broker)
        .max_by_key(|row| row.backlog)
        .map(|row| &row.topic);
    let (flag, from) = match subject {
        Subject::Group { name, .. } => ("--from-group", name),
        Subject::Offsets(given) => ("--offsets-json", given),
    };
    GroupLag {
        group: seen.name.clone(),
        state: seen.state.clone(),
        members: seen.members as u64,
        status: worst.max(gate.total.level(total.backlog.unwrap_or(0))),
        total,
        topics: totals(rows, |row| Some(row.topic.clone()))
            .map(|(topic, total)| TopicTotal { topic, total })
            .collect(),
        brokers: totals(rows, |row| row.leader)
            .map(|(id, total)| BrokerTotal { id, total })
            .collect(),
        on_broker,
        on_member: member.filter(|found| stands(found.1, broker_share)).map(|found| found.0.1),
        next: on_broker.map(|_| {
            CommandLine::new("diagnose", connection_flags)
                .optional("--topic", worst_topic)
                .flag(flag, from)
                .finish()
        }),
        course: None,
    }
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
    clauses.extend(group.course.as_ref().map(|course| {
        let those = text::named("partition", &course.partitions);
        match course.trend {
            LagTrend::CaughtUp => "it has caught up".into(),
            LagTrend::Steady => "it is steady".into(),
            LagTrend::Draining => format!(
                "it is draining, and catches up in about {}",
                text::roughly(course.catch_up_s.unwrap_or(0.0))
            ),
            LagTrend::Growing => {
                "it is growing, since records come faster than they are read".into()
            }
            LagTrend::Stalled => format!("it is stalled on {those}"),
            LagTrend::Stopped => "the consumer has stopped: no partition's commit moves".into(),
            LagTrend::Rewind => format!("a rewind took the commit back on {those}"),
            LagTrend::Churn => "rebalance churn keeps moving partitions between members".into(),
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

fn problems(seen: &Seen) -> Vec<Warning> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for (row, why) in seen.rows.iter().filter_map(|row| Some((row, row.problem.as_ref()?))) {
        by_reason.entry(why).or_default().push(row);
    }
    let warning = |(why, rows): (_, Vec<&PartitionLag>)| {
        let code = match rows[0] {
            PartitionLag { expired: Some(1..), .. } => Code::Expired,
            PartitionLag { committed: Some(at), end_offset: Some(end), .. } if at > end => {
                Code::CommitBeyondEnd
            }
            _ => Code::LagUnknown,
        };
        let ids = rows.iter().map(|row| row.id());
        Warning::new(
            code,
            format!("group '{}', {}: {why}", seen.name, text::named("partition", ids)),
        )
    };
    let missing = seen.problem.iter().map(|why| Warning::new(Code::LagUnknown, why));
    missing.chain(by_reason.into_iter().map(warning)).collect()
}
