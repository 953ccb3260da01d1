//! The measurement of `perf`: from a selection to a [`Run`] that is yet to be judged.

mod engine;
mod group;
mod plan;
mod review;
mod scheduler;
mod session;
mod shard;
mod shares;

use std::collections::BTreeMap;

pub use group::Group;
pub use plan::Plan;
pub use session::Session;

use super::{Progress, Recorder, Selection, Stage, Start, ownership};
use crate::kafka::cluster::Cluster;
use crate::model::error::{Error, Result, failed};
use crate::model::{FetchOptions, Run, Seconds, Shard, Warning, WarningCode, text};
use crate::system::clock::Instant;
use plan::{AtEnd, Budget, Limits};

/// Resolves a selection to offsets. It fails if no partition can be read.
pub fn plan(cluster: &mut Cluster, selection: &Selection, options: &FetchOptions) -> Result<Plan> {
    cluster.require_topics(&selection.topics)?;
    let partitions = selection.partitions(cluster.topology())?;
    let ranges = selection.look_up(cluster, partitions, options.isolation_level)?;
    let problems: BTreeMap<_, _> =
        ranges.iter().filter_map(|r| Some((&r.id, r.offsets.as_ref().err()?))).collect();
    if let Some((id, why)) = problems.first_key_value().filter(|_| problems.len() == ranges.len()) {
        return Err(failed!("no partition can be read; for {id}, {why}"));
    }
    Ok(Plan {
        ranges,
        fixed_ends: !selection.ends.is_empty(),
        from_latest: selection.start == Start::Latest,
    })
}

/// The options of a run that do not concern its fetches.
#[derive(Default)]
pub struct RunOptions<'a> {
    pub group: Option<Group<'a>>,
    pub label: Option<String>,
    pub shard: Option<Shard>,
    /// When the measuring is to begin; the warm-up comes before.
    pub start_at: Option<jiff::Timestamp>,
}

/// Warms up and reads. `launched` is when the set-up began.
pub fn read(
    session: &mut Session,
    plan: &Plan,
    options: &FetchOptions,
    run_options: &RunOptions,
    launched: Instant,
    progress: &impl Progress,
) -> Result<Run> {
    let group = run_options.group.filter(|group| group.joins || group.commits);
    let waits_first = options.warmup_s.is_some() || run_options.start_at.is_some();
    // The group is checked when it is first used. A refusal should not come after a long wait.
    if let Some(group) = group.filter(|_| waits_first) {
        ownership::require_own_group(session.cluster, group.name)?;
    }
    let limits = plan.limits(options);
    let start = || Recorder::start(plan.ranges.len(), options.decodes(), options.single_consumer);
    let warmup = Instant::now();
    if let Some(duration) = options.warmup_s.map(Seconds::duration) {
        let at_end = if plan.from_latest { AtEnd::Follow } else { AtEnd::StartOver };
        let limits =
            Limits { budget: Budget::Unlimited, duration: Some(duration), at_end, ..limits };
        let recorder = start();
        progress.during(Stage::WarmingUp { recorder: &recorder, duration }, || {
            session.read(&plan.ranges, limits, &recorder)
        })?;
        if session.cluster.stop().is_raised() {
            return Err(Error::Interrupted);
        } else if let Some(failure) = recorder.failure() {
            return Err(failure.clone());
        }
    }
    let warmup_s = options.warmup_s.map_or(Seconds::ZERO, |_| warmup.elapsed().into());

    let waiting = Instant::now();
    let early = run_options.start_at.map(|at| at.duration_since(jiff::Timestamp::now()));
    session
        .cluster
        .stop()
        .sleep(early.and_then(|early| early.try_into().ok()).unwrap_or_default())?;
    let late = early.map(|early| -early.as_secs_f64()).filter(|&s| s > 0.5).map(|s| {
        let message = format!("the measuring began {} after --start-at; choose a later time, or check this host's clock", text::roughly(Seconds(s.ceil())));
        Warning::new(WarningCode::LateStart, message)
    });

    let recorder = start();
    let expected = plan.expected_records(&limits);
    let mut failure = None;
    let stage =
        Stage::Reading { recorder: &recorder, records: expected, duration: limits.duration };
    let endings = progress.during(stage, || {
        let Some(group) = group else {
            return session.read(&plan.ranges, limits, &recorder);
        };
        let (endings, committed) = group::read(session, group, &plan.ranges, limits, &recorder)?;
        failure = committed.err();
        Ok(endings)
    })?;
    let ended = Instant::now();
    let has_followed = plan.ranges.iter().zip(&endings).any(|(range, ending)| {
        let planned_end = range.offsets.as_ref().ok().map(|offsets| offsets.end);
        planned_end.is_some() && ending.next > planned_end && ending.next > ending.start
    });
    let mut run = recorder.finish(endings, session.cluster.topology());
    if has_followed {
        run.mark_followed();
    }
    if let Some(failure) = recorder.failure().filter(|_| run.totals.volume.records == 0) {
        return Err(failure.clone());
    }
    run.partitions.retain(|row| row.broker.is_some() || row.outcome.is_failure());
    review::mark_became_remote(&mut run.partitions, &plan.ranges, session.cluster);
    run.affected_partitions =
        session.cluster.affected(plan.ranges.iter().map(|range| range.id.clone()));
    run.command = "perf".into();
    run.label = run_options.label.clone();
    run.shard = run_options.shard;
    run.settings = session.cluster.settings().to_saved(options);
    run.totals.warmup_s = warmup_s;
    run.totals.setup_s += Seconds::from(waiting - launched) - warmup_s;
    run.totals.out_of_time =
        limits.duration.is_some_and(|limit| ended - recorder.origin() >= limit);
    run.repeat = run.repeat_command();
    run.warnings
        .extend(failure.map(|error| Warning::new(WarningCode::Incomplete, error.to_string())));
    run.warnings.extend(late);
    Ok(run)
}
