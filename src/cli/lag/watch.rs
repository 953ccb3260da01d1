//! Polls the lag of groups and builds the result. It keeps the history that trends need.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::analysis::caveats;
use crate::analysis::lag::{
    Gate, History, apply_trend, clear_idle_group, is_uneven, judge, mark_abandoned, shared_broker,
};
use crate::kafka::cluster::{Cluster, ReadQuotas};
use crate::measure::lag::{self, AgeCache, Ages, LagOptions, OffsetSource, Poll};
use crate::measure::spark_offsets::is_inline;
use crate::measure::why::Source;
use crate::model::error::Result;
use crate::model::{
    BrokerId, CommandLine, FORMAT_VERSION, GroupLag, GroupSnapshot, Lag, Level, PartitionLag,
    Total, Warning, WarningCode,
};
use crate::report;

/// After the last record of a partition.
const MAX_MARKERS: u64 = 2;
/// The groups whose partitions' writes one poll looks up.
const MAX_UNEVEN: usize = 20;

pub struct Watch {
    options: LagOptions,
    gate: Gate,
    /// How far back trends go. Without it no trend is computed.
    window: Option<Duration>,
    /// Whether there is a trend, or a wait.
    is_over_time: bool,
    origin: Instant,
    /// By the group's name.
    pasts: BTreeMap<String, Past>,
    ages: BTreeMap<String, AgeCache>,
    /// Once they were needed.
    quotas: Option<ReadQuotas>,
}

#[derive(Default)]
struct Past {
    history: History,
    /// Then a group that is left without consumers has stopped, and is not abandoned.
    was_consuming: bool,
}

impl Watch {
    pub fn new(options: LagOptions, gate: Gate, window: Option<Duration>, waits: bool) -> Self {
        Self {
            options,
            gate,
            window,
            is_over_time: waits || window.is_some(),
            origin: Instant::now(),
            pasts: BTreeMap::new(),
            ages: BTreeMap::new(),
            quotas: None,
        }
    }

    pub fn poll(&mut self, cluster: &mut Cluster) -> Result<Lag> {
        let depends_on_them = |group: &GroupSnapshot| {
            // Transaction markers look like a backlog that never moves.
            let may_be_markers = (1..=MAX_MARKERS)
                .contains(&group.rows.iter().filter_map(|row| row.backlog).max().unwrap_or(0));
            self.is_over_time && may_be_markers || !self.gate.passes(&group.rows)
        };
        let ages = Ages { caches: &mut self.ages, depends_on_them: &depends_on_them };
        let mut poll = lag::poll(cluster, &self.options, Some(ages))?;
        let uneven = poll.groups.iter_mut().filter(|group| is_uneven(&group.rows));
        for group in uneven.filter(|group| Total::of(&group.rows).age_s.is_some()).take(MAX_UNEVEN)
        {
            cluster
                .with_timeout(self.options.timeout, |it| lag::add_writes(it, &mut group.rows))?;
        }
        let mut groups = self.judge(&mut poll, cluster);
        for (index, (group, snapshot)) in groups.iter_mut().zip(&poll.groups).enumerate() {
            let source = self
                .options
                .named
                .get(index)
                .map_or(Source::Group(&snapshot.name), OffsetSource::source);
            let is_consuming = !snapshot.is_idle(group.trend.as_ref());
            group.next = match group.on_broker {
                Some(broker) => Some(diagnose_command(cluster, source, &snapshot.rows, broker)),
                None if group.seems_slow() && is_consuming && !snapshot.is_share_group => {
                    self.why_command(cluster, source)
                }
                None => None,
            };
        }
        let judged = || groups.iter().zip(&poll.groups);
        let sentences: Vec<_> =
            judged().map(|(group, seen)| report::lag::sentence(group, seen)).collect();
        let consuming = judged().filter(|(group, seen)| !seen.is_idle(group.trend.as_ref()));
        let (on_broker, affected_groups) =
            shared_broker(&Vec::from_iter(consuming.map(|(_, seen)| seen))).unzip();
        let mut warnings = self.warnings(&groups, &poll);
        // A gate that sees no group must not pass.
        let is_blind = !poll.failures.is_empty() || groups.is_empty() && self.gate.is_set();
        let lowest = if is_blind { Level::Unknown } else { Level::Ok };
        let partitions: Vec<_> =
            poll.groups.into_iter().flat_map(|snapshot| snapshot.rows).collect();
        let affected = cluster.affected(partitions.iter().map(PartitionLag::id));
        warnings.extend(caveats::of_replicas(&affected).iter().map(report::warnings::warning));
        let total = Total::of(&partitions);
        let mut lag = Lag {
            format_version: FORMAT_VERSION,
            tool_version: env!("CARGO_PKG_VERSION").into(),
            command: "lag".into(),
            at: jiff::Timestamp::now(),
            cluster_id: cluster.topology().cluster_id.clone(),
            status: groups.iter().map(|group| group.status).fold(lowest, Level::max),
            summary: report::lag::summary(&groups, &sentences),
            total_lag: total.lag,
            total_backlog: total.backlog,
            all_groups: self.options.finds_groups,
            groups_missing: is_blind,
            on_broker,
            affected_groups: affected_groups.unwrap_or_default(),
            groups,
            partitions,
            warnings,
        };
        if lag.all_groups {
            let next = CommandLine::new("diagnose", &cluster.settings().flags).finish();
            lag.summary =
                report::lag::summary_of_all(&lag, &sentences, &next, poll.failures.first());
        }
        Ok(lag)
    }

    fn judge(&mut self, poll: &mut Poll, cluster: &mut Cluster) -> Vec<GroupLag> {
        let mut earlier = std::mem::take(&mut self.pasts);
        let mut groups = Vec::new();
        for snapshot in &mut poll.groups {
            let mut past = earlier.remove(&snapshot.name).unwrap_or_default();
            let mut group = judge(snapshot, &self.gate);
            if let Some(window) = self.window {
                let at_s = self.origin.elapsed().as_secs_f64();
                let quota = || {
                    let mut ids = snapshot.rows.iter().filter_map(|row| row.client_id.as_ref());
                    ids.find_map(|id| {
                        self.quotas.get_or_insert_with(|| cluster.read_quotas()).of(id)
                    })
                };
                apply_trend(
                    &mut group,
                    &snapshot.rows,
                    &self.gate,
                    &mut past.history,
                    (at_s, window.as_secs_f64()),
                    quota,
                );
            }
            clear_idle_group(&mut group, snapshot);
            past.was_consuming |= !snapshot.is_idle(group.trend.as_ref());
            if !snapshot.is_named && !past.was_consuming {
                mark_abandoned(&mut group, &mut snapshot.rows);
            }
            self.pasts.insert(snapshot.name.clone(), past);
            groups.push(group);
        }
        // A group whose coordinator is away will come back.
        if !poll.failures.is_empty() {
            self.pasts.append(&mut earlier);
        }
        groups
    }

    /// `None` for offsets in the command line, which never move.
    fn why_command(&self, cluster: &Cluster, source: Source) -> Option<String> {
        let (flag, value) = match source {
            Source::Group(name) => ("--group", name),
            Source::Offsets(given) => ("--offsets-json", Some(given).filter(|it| !is_inline(it))?),
        };
        let topics = Some(self.options.topics.join(",")).filter(|topics| !topics.is_empty());
        let mut line = CommandLine::new("lag", &cluster.settings().flags);
        Some(line.flag(flag, value).optional("--topic", topics).switch("--why", true).finish())
    }

    fn warnings(&self, groups: &[GroupLag], poll: &Poll) -> Vec<Warning> {
        if !self.options.finds_groups {
            return poll.groups.iter().flat_map(report::lag::warnings).collect();
        }
        let mut ranked: Vec<_> = groups.iter().zip(&poll.groups).collect();
        ranked.sort_by_key(|(group, _)| Reverse(report::lag::badness(group)));
        let each = ranked.into_iter().flat_map(|(_, seen)| {
            report::lag::warnings(seen).into_iter().map(|warning| (seen.name.clone(), warning))
        });
        let failures = poll.failures.iter().map(|why| Warning::new(WarningCode::LagUnknown, why));
        failures.chain(report::lag::warnings_of_all(each.collect())).collect()
    }
}

/// A `diagnose` command that starts at the group's offsets, in the topic of the partition with the
/// largest backlog on `broker`. Offsets that are too long to print are left out.
pub fn diagnose_command(
    cluster: &Cluster,
    source: Source,
    rows: &[PartitionLag],
    broker: BrokerId,
) -> String {
    let on_broker = rows.iter().filter(|row| row.leader == Some(broker));
    let topic = on_broker.max_by_key(|row| row.consumable_backlog()).map(|row| &row.topic);
    let (flag, value) = match source {
        Source::Offsets(given) => (
            "--offsets-json",
            Some(given).filter(|text| text.len() < CommandLine::MAX_SHOWN_BYTES / 2),
        ),
        Source::Group(name) => ("--from-group", Some(name)),
    };
    CommandLine::new("diagnose", &cluster.settings().flags)
        .optional("--topic", topic)
        .optional(flag, value)
        .finish()
}
