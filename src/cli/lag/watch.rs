//! Polls the lag of some groups and builds the result. It keeps the history that trends need.

use std::time::{Duration, Instant};

use crate::analysis::caveats;
use crate::analysis::lag::{Gate, History, apply_trend, clear_idle_group, judge};
use crate::kafka::cluster::Cluster;
use crate::measure::lag::{self, AgeCache, LagOptions, OffsetSource};
use crate::model::error::Result;
use crate::model::{
    BrokerId, CommandLine, FORMAT_VERSION, GroupSnapshot, Lag, Level, TopicPartition, Total,
};
use crate::report;

pub struct Watch {
    subjects: Vec<(OffsetSource, History, AgeCache)>,
    options: LagOptions,
    gate: Gate,
    /// How far back trends go. Without it no trend is computed.
    window: Option<Duration>,
    origin: Instant,
}

impl Watch {
    pub fn new(
        subjects: Vec<OffsetSource>,
        options: LagOptions,
        gate: Gate,
        window: Option<Duration>,
    ) -> Self {
        let subjects = subjects
            .into_iter()
            .map(|subject| (subject, History::default(), AgeCache::default()))
            .collect();
        Self { subjects, options, gate, window, origin: Instant::now() }
    }

    pub fn poll(&mut self, cluster: &mut Cluster) -> Result<Lag> {
        let mut groups = Vec::new();
        let mut partitions = Vec::new();
        let mut warnings = Vec::new();
        let mut sentences = Vec::new();
        for (subject, history, ages) in &mut self.subjects {
            let mut snapshot = lag::poll(cluster, subject, &self.options, ages)?;
            let mut group = judge(&mut snapshot, &self.gate);
            if let Some(window) = self.window {
                apply_trend(
                    &mut group,
                    &snapshot.rows,
                    &self.gate,
                    history,
                    self.origin.elapsed().as_secs_f64(),
                    window.as_secs_f64(),
                );
            }
            clear_idle_group(&mut group, &snapshot);
            group.next =
                group.on_broker.map(|broker| diagnose_command(cluster, subject, &snapshot, broker));
            sentences.push(report::lag::sentence(&group, &snapshot));
            warnings.extend(report::lag::warnings(&snapshot));
            groups.push(group);
            partitions.extend(snapshot.rows);
        }
        let affected = cluster
            .affected(partitions.iter().map(|row| TopicPartition::new(&row.topic, row.partition)));
        warnings.extend(caveats::of_replicas(&affected).iter().map(report::warnings::warning));
        let total = Total::of(&partitions);
        Ok(Lag {
            format_version: FORMAT_VERSION,
            tool_version: env!("CARGO_PKG_VERSION").into(),
            command: "lag".into(),
            at: jiff::Timestamp::now(),
            cluster_id: cluster.topology().cluster_id.clone(),
            status: groups.iter().map(|group| group.status).max().unwrap_or(Level::Unknown),
            summary: report::lag::summary(&groups, &sentences),
            total_lag: total.lag,
            total_backlog: total.backlog,
            groups,
            partitions,
            warnings,
        })
    }
}

/// A `diagnose` command that starts at the group's offsets, in the topic of the partition with the
/// largest backlog on `broker`. Offsets that are too long to print are left out.
fn diagnose_command(
    cluster: &Cluster,
    subject: &OffsetSource,
    snapshot: &GroupSnapshot,
    broker: BrokerId,
) -> String {
    let on_broker = snapshot.rows.iter().filter(|row| row.leader == Some(broker));
    let topic = on_broker.max_by_key(|row| row.consumable_backlog()).map(|row| &row.topic);
    let (flag, value) = match subject {
        OffsetSource::Group { name, .. } => ("--from-group", Some(name)),
        OffsetSource::Offsets(given) => (
            "--offsets-json",
            Some(given).filter(|text| text.len() < CommandLine::MAX_SHOWN_BYTES / 2),
        ),
    };
    CommandLine::new("diagnose", &cluster.settings().flags)
        .optional("--topic", topic)
        .optional(flag, value)
        .finish()
}
