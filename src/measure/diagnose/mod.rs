//! The measurement of `diagnose`: from a selection to a [`Run`] that is yet to be judged.

mod caps;
mod close_look;
mod cost;
mod light_probes;
mod limiter;
mod plan;
mod probes;
mod profiles;
mod state;
mod write_topic;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use close_look::{MAX_SUSPECTS, durations};
pub use light_probes::LightProbes;
pub use limiter::{Allowance, Held, Limiter, STALL, Turn, Use};
pub use plan::Experiment;
pub use probes::transfers::within;
pub use profiles::bears_on_speed;
pub use write_topic::{KEY, WriteTopic};

use super::{PartitionEnd, Progress, Range, Recorder, Selection, Stage};
use crate::kafka::cluster::{self, Cluster, Introduction};
use crate::model::error::{Result, failed};
use crate::model::{
    AffectedPartition, BrokerId, Engine, FetchOptions, Isolation, PartitionOutcome, ProbeResults,
    Run, TopicPartition,
};
use crate::system::clock::Instant;
use crate::system::limits;
use caps::Caps;
use plan::Scope;
use state::State;

/// A broker that is slower than this is left to the experiment, which will say so.
const LOOKUP_TIMEOUT: Duration = Duration::from_millis(2500);

const ISOLATION: Isolation = Isolation::ReadUncommitted;
/// The cap on each broker unless the user sets one, in bytes per second.
pub const DEFAULT_RATE: u64 = 20 << 20;

/// The same for new connections per second.
pub const DEFAULT_CONNECT_RATE: u32 = 8;

/// What the user may choose about an experiment's cost.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub duration: Option<Duration>,
    /// Without it: `default_rate`, or less on a service with low limits.
    pub max_rate: Option<u64>,
    pub default_rate: u64,
    pub connect_rate: Option<u32>,
    pub seed: u32,
    /// Whether [`LightProbes`] run beside it, and need their share.
    pub light_probes: bool,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            duration: None,
            max_rate: None,
            default_rate: DEFAULT_RATE,
            connect_rate: None,
            seed: fastrand::u32(..),
            light_probes: false,
        }
    }
}

/// Tells `limiter` what limits these brokers have on connections, for a load that is no diagnosis. Returns
/// the bytes per second that a quota or a service leaves to its reads.
pub fn learn_limits(
    cluster: &mut Cluster,
    brokers: &[BrokerId],
    limiter: &Limiter,
) -> Result<Option<u64>> {
    let brokers = BTreeSet::from_iter(brokers.iter().copied());
    let told = cluster.identify(brokers.iter().copied())?;
    let budget = Budget { default_rate: u64::MAX, ..Budget::default() };
    let caps = Caps::within_limits(cluster, &brokers, &told, budget, limiter);
    Ok(Some(caps.max_rate).filter(|&rate| rate < u64::MAX))
}

/// Chooses partitions that have data and that we may read. It reads no record but those of `write_topic`.
pub fn plan(
    cluster: &mut Cluster,
    selection: &Selection,
    budget: Budget,
    limiter: &Limiter,
    mut write_topic: Option<&mut WriteTopic>,
) -> Result<Experiment> {
    let whole_cluster = selection.topics.is_empty();
    let mut selection = selection.clone();
    if whole_cluster {
        selection.topics = cluster.all_topics()?;
    } else {
        cluster.require_topics(&selection.topics)?;
    }
    let mut scope = Scope::new(&selection, cluster.topology(), whole_cluster)?;
    limits::require_open_files(probes::open_files(scope.brokers.len()), "choose fewer --brokers")?;
    let written = write_topic.as_mut().map(|topic| topic.check(cluster)).transpose()?;
    let in_order = selection.has_starts();
    let (ranges, remote, unreadable) = cluster.with_timeout(LOOKUP_TIMEOUT, |cluster| {
        let mut ranges = selection.look_up(cluster, scope.partitions.clone(), ISOLATION)?;
        let remote: Vec<_> = ranges.iter().filter(|r| in_order && r.is_remote()).cloned().collect();
        // Where a consumer has caught up, its brokers are still needed as peers. And only what is on
        // their own disks can be compared.
        let unusable = ranges.extract_if(.., |range| {
            range.offsets.as_ref().is_ok_and(|offsets| {
                selection.follows_consumer && offsets.is_empty()
                    || Some(offsets.end) <= range.local_start
            })
        });
        let unusable = unusable.map(|range| range.id).collect();
        ranges.extend(Selection::default().look_up(cluster, unusable, ISOLATION)?);
        keep_local_offsets(&mut ranges, cluster)?;
        let ends = ranges.iter().filter_map(|r| Some((r.id.clone(), r.offsets.as_ref().ok()?.end)));
        cluster.unreadable(&ends.collect::<Vec<_>>()).map(|topics| (ranges, remote, topics))
    })?;
    let is_silent =
        |range: &&Range| range.offsets.as_ref().is_err_and(|why| why.kind.is_unreachable());
    let silent = ranges.iter().filter(is_silent).filter_map(|range| range.leader).collect();
    let asked = scope.brokers.difference(&silent).copied();
    let told = cluster.with_timeout(LOOKUP_TIMEOUT, |cluster| cluster.identify(asked))?;
    let silent = scope.brokers.iter().copied().filter(|id| !told.contains_key(id)).collect();
    for (&broker, introduction) in &told {
        scope.note_introduction(broker, introduction);
    }
    let ids: Vec<_> = written.iter().flatten().chain(&scope.partitions).collect();
    let state = State::look_up(cluster, &ids, &scope.brokers, &silent)?;
    let writes = write_topic.map(|topic| topic.choose(&state)).transpose()?;
    let readable = ranges.into_iter().filter(|range| !unreadable.contains(&range.id.topic));
    let targets = scope.choose(readable.collect(), cluster.topology(), &state);
    if let Some(topic) = unreadable.first().filter(|_| targets.is_empty()) {
        return Err(failed!("{}", cluster::acl_message("Read", "topic", topic)));
    }
    let without_reads = without_reads(cluster, scope, state, &told, budget, limiter);
    let mut experiment = Experiment { targets, remote, writes, in_order, ..without_reads };
    if let (None, Some(ping)) = (budget.duration, told.values().filter_map(|it| it.ping).min()) {
        experiment.allow_for_distance(ping);
        experiment.allow_for_ramp(ping);
    }
    Ok(experiment)
}

/// An experiment that reads and writes no records, with its caps and its time.
fn without_reads(
    cluster: &mut Cluster,
    scope: Scope,
    state: State,
    told: &BTreeMap<BrokerId, Introduction>,
    budget: Budget,
    limiter: &Limiter,
) -> Experiment {
    let caps = Caps::within_limits(cluster, &scope.brokers, told, budget, limiter);
    let (duration, close_look_duration) =
        close_look::durations(scope.brokers.len(), budget.duration);
    Experiment {
        targets: Vec::new(),
        remote: Vec::new(),
        profiles: profiles::of(&scope.brokers, told, cluster.topology()),
        scope,
        state,
        writes: None,
        in_order: false,
        duration,
        close_look_duration,
        max_rate: caps.max_rate,
        connect_rate: caps.connect_rate,
        service: caps.service,
        limiter: limiter.clone(),
        seed: budget.seed,
        light_probes: budget.light_probes,
    }
}

/// Leaves out the offsets that any replica has only in tiered storage. Each moves them there by
/// itself, and does so during the run too, so the oldest of the rest are left out as well.
fn keep_local_offsets(ranges: &mut [Range], cluster: &mut Cluster) -> Result<()> {
    const MARGIN_DIVISOR: i64 = 10;
    let tiered: BTreeSet<_> =
        ranges.iter().filter(|range| range.local_start.is_some()).map(|r| &r.id.topic).collect();
    let mut replicas = Vec::new();
    for range in ranges.iter().filter(|range| tiered.contains(&range.id.topic)) {
        let brokers = cluster.topology().partition(&range.id).into_iter().flat_map(|p| &p.replicas);
        replicas.extend(brokers.map(|&broker| (broker, range.id.clone())));
    }
    let local_starts = cluster.local_starts(replicas)?;
    for range in ranges {
        range.local_start = local_starts.get(&range.id).copied().max(range.local_start);
        if let (Ok(offsets), Some(local_start)) = (&mut range.offsets, range.local_start) {
            let safe = local_start + (offsets.end - local_start).max(0) / MARGIN_DIVISOR;
            offsets.start = safe.clamp(offsets.start, offsets.end);
        }
    }
    Ok(())
}

/// Runs the experiment until its time is up, or until `is_decided` says that the run so far is enough.
pub fn run(
    cluster: &mut Cluster,
    experiment: &Experiment,
    launched: Instant,
    progress: &impl Progress,
    is_decided: impl Fn(&Run) -> bool,
) -> Result<Run> {
    let affected = cluster.affected(examined(cluster, &experiment.scope));
    cluster.disconnect();
    let shared = &*cluster;
    let recorder = Recorder::start(experiment.targets.len(), false, false);
    for wrong in &experiment.scope.unreached.wrong_addresses {
        recorder.stats(wrong.broker);
    }
    let result = |probes: ProbeResults| {
        let mut run = recorder.finish(endings(experiment), shared.topology());
        let options = FetchOptions {
            engine: Engine::Wire,
            fetch_size: experiment.read_bytes(),
            duration_s: Some(experiment.duration.into()),
            ..FetchOptions::default()
        };
        run.command = "diagnose".into();
        run.settings = shared.settings().to_saved(&options);
        run.totals.setup_s += (recorder.origin() - launched).into();
        run.affected_partitions = affected.clone();
        run.probes = Some(probes);
        run
    };
    let has_enough = |probes: ProbeResults| is_decided(&result(probes));
    let work = || probes::run(shared, experiment, &recorder, has_enough);
    let stage = Stage::Diagnosing {
        recorder: &recorder,
        duration: experiment.duration,
        is_screening: experiment.close_look_duration.is_some(),
    };
    let probes = progress.during(stage, work)?;
    let mut run = result(probes);
    run.affected_partitions = affected_at_end(cluster, &experiment.scope, affected);
    Ok(run)
}

/// Looks at the partitions again. A replica that has caught up meanwhile is no longer held against its
/// broker. One that has only just fallen behind counts if its partition refuses writes.
fn affected_at_end(
    cluster: &mut Cluster,
    scope: &Scope,
    at_start: Vec<AffectedPartition>,
) -> Vec<AffectedPartition> {
    let topics = BTreeSet::from_iter(scope.partitions.iter().map(|id| id.topic.clone()));
    let topics = (!scope.is_whole_cluster).then(|| Vec::from_iter(topics));
    if cluster.with_timeout(LOOKUP_TIMEOUT, |cluster| cluster.refresh(topics.as_deref())).is_err() {
        return at_start;
    }
    let earlier = BTreeSet::from_iter(at_start.into_iter().map(|partition| partition.id));
    let mut affected = cluster.affected(examined(cluster, scope));
    affected.retain(|it| earlier.contains(&it.id) || it.leader.is_none() || it.is_under_min_isr());
    affected
}

/// The partitions whose state is reported. For a whole cluster, those of Kafka's own topics count too.
fn examined(cluster: &Cluster, scope: &Scope) -> Vec<TopicPartition> {
    match scope.is_whole_cluster {
        true => cluster.topology().partitions().map(|(id, _)| id).collect(),
        false => scope.partitions.clone(),
    }
}

/// Runs the probes of disks and replication on `topic` while `write` writes to it.
pub fn watch_writes<T>(
    cluster: &mut Cluster,
    topic: &str,
    write: impl FnOnce() -> T,
) -> Result<(T, Run)> {
    let selection = Selection { topics: vec![topic.into()], ..Selection::default() };
    let scope = Scope::new(&selection, cluster.topology(), false)?;
    limits::require_open_files(
        probes::open_files(scope.brokers.len()),
        "choose fewer --partitions",
    )?;
    let state = State::look_up(
        cluster,
        &Vec::from_iter(&scope.partitions),
        &scope.brokers,
        &BTreeSet::new(),
    )?;
    let budget = Budget {
        duration: None,
        max_rate: None,
        default_rate: DEFAULT_RATE,
        connect_rate: None,
        seed: 0,
        light_probes: false,
    };
    let limiter = Limiter::default();
    let brokers = scope.brokers.iter().copied();
    let told = cluster.with_timeout(LOOKUP_TIMEOUT, |cluster| cluster.identify(brokers))?;
    let experiment = Experiment {
        close_look_duration: None,
        ..without_reads(cluster, scope, state, &told, budget, &limiter)
    };
    let recorder = Recorder::start(0, false, false);
    for &broker in &experiment.scope.brokers {
        recorder.stats(broker);
    }
    let affected = cluster.affected(experiment.scope.partitions.clone());
    let (written, probes) = probes::watch_writes(cluster, &experiment, &recorder, write)?;
    let run = Run {
        probes: Some(probes),
        affected_partitions: affected_at_end(cluster, &experiment.scope, affected),
        ..recorder.finish(Vec::new(), cluster.topology())
    };
    Ok((written, run))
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
