//! The measurement of `diagnose`: from a selection to a [`Run`] that is yet to be judged.

mod plan;
mod probes;

use std::time::{Duration, Instant};

pub use plan::Experiment;

use super::{PartitionEnd, Progress, Recorder, Selection, Stage};
use crate::kafka::cluster::{self, Cluster, OffsetSpec};
use crate::model::error::{Result, failed};
use crate::model::{Engine, FetchOptions, Isolation, PartitionOutcome, ProbeResults, Run};
use plan::Scope;

/// A broker that is slower than this is left to the experiment, which will say so.
const LOOKUP_TIMEOUT: Duration = Duration::from_millis(2500);

/// The cap on each broker unless the user sets one, in bytes per second.
pub const DEFAULT_RATE: u64 = 20 << 20;

/// What the user may choose about an experiment's cost.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub duration: Option<Duration>,
    pub max_rate: u64,
    pub seed: u32,
}

/// Chooses partitions that have data and that we may read. It reads no record.
pub fn plan(cluster: &mut Cluster, selection: &Selection, budget: Budget) -> Result<Experiment> {
    let whole_cluster = selection.topics.is_empty();
    let mut selection = selection.clone();
    if whole_cluster {
        selection.topics = cluster.all_topics()?;
    } else {
        cluster.require_topics(&selection.topics)?;
    }
    let scope = Scope::new(&selection, cluster.topology(), whole_cluster)?;
    let in_order = selection.has_starts();
    let earliest = if in_order { OffsetSpec::Earliest } else { OffsetSpec::EarliestLocal };
    let (ranges, unreadable) = cluster.with_timeout(LOOKUP_TIMEOUT, |cluster| {
        let (all, isolation) = (scope.partitions.clone(), Isolation::ReadUncommitted);
        let mut ranges = selection.look_up(cluster, all, earliest, isolation)?;
        // Where the consumer has caught up, its brokers are still needed as peers.
        let caught_up = ranges.extract_if(.., |r| {
            selection.follows_consumer && r.offsets.as_ref().is_ok_and(|o| o.is_empty())
        });
        let caught_up = caught_up.map(|range| range.id).collect();
        ranges.extend(Selection::default().look_up(
            cluster,
            caught_up,
            OffsetSpec::EarliestLocal,
            isolation,
        )?);
        let ends = ranges.iter().filter_map(|r| Some((r.id.clone(), r.offsets.as_ref().ok()?.end)));
        cluster.unreadable(&ends.collect::<Vec<_>>()).map(|topics| (ranges, topics))
    })?;
    let readable = ranges.into_iter().filter(|range| !unreadable.contains(&range.id.topic));
    let targets = scope.choose(readable.collect(), cluster.topology());
    if let Some(topic) = unreadable.first().filter(|_| targets.is_empty()) {
        return Err(failed!("{}", cluster::acl_message("Read", "topic", topic)));
    }
    let Budget { duration, max_rate, seed } = budget;
    let duration = duration.unwrap_or_else(|| scope.default_duration());
    Ok(Experiment { targets, scope, in_order, duration, max_rate, seed })
}

/// Runs the experiment until its time is up, or until `is_decided` says that the run so far is enough.
pub fn run(
    cluster: &Cluster,
    experiment: &Experiment,
    launched: Instant,
    progress: &impl Progress,
    is_decided: impl Fn(&Run) -> bool,
) -> Result<Run> {
    let recorder = Recorder::start(experiment.targets.len(), false, false);
    let result = |probes: ProbeResults| {
        let mut run = recorder.finish(endings(experiment), cluster.topology());
        let options = FetchOptions {
            engine: Engine::Wire,
            fetch_size: experiment.read_bytes(),
            duration_s: Some(experiment.duration.into()),
            ..FetchOptions::default()
        };
        run.command = "diagnose".into();
        run.settings = cluster.settings().to_saved(&options);
        run.totals.setup_s += (recorder.origin() - launched).into();
        run.probes = Some(probes);
        run
    };
    let has_enough = |probes: ProbeResults| is_decided(&result(probes));
    let work = || probes::run(cluster, experiment, &recorder, has_enough);
    let probes = progress
        .during(Stage::Diagnosing { recorder: &recorder, duration: experiment.duration }, work)?;
    Ok(result(probes))
}

/// A row for each replica, in the order of [`Experiment::row`].
fn endings(experiment: &Experiment) -> Vec<PartitionEnd> {
    let rows = experiment.targets.iter().flat_map(|target| {
        target.replicas.iter().map(|&broker| PartitionEnd {
            id: target.id.clone(),
            broker: Some(broker),
            start: Some(target.offsets.start),
            next: None,
            end: Some(target.offsets.end),
            outcome: PartitionOutcome::Complete,
            problem: None,
        })
    });
    rows.collect()
}
