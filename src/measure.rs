//! The main job from a selection to a judged [`Run`], as every measuring command does it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::cluster::{At, Cluster, Lookup};
use crate::engine::Session;
use crate::engine::shared::{self, Group};
use crate::error::{Error, Result, failed};
use crate::plan::{AtEnd, Budget, Limits, Plan, Range, Selection, Start};
use crate::report::progress;
use crate::run::{Code, Reading, Recorder, Run, RunSettings, Shard, Warning};
use crate::types::{Isolation, TopicPartition};
use crate::{text, verdict};

/// Pins a selection to offsets, or refuses it.
pub fn plan(cluster: &mut Cluster, selection: &Selection, reading: &Reading) -> Result<Plan> {
    cluster.require_topics(&selection.topics)?;
    let partitions = selection.partitions(cluster.topology())?;
    let ranges = ranges(cluster, selection, partitions, At::Earliest, reading.isolation_level)?;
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

/// The offsets that `selection` chooses in each partition, whose log begins at `earliest`.
pub fn ranges(
    cluster: &mut Cluster,
    selection: &Selection,
    partitions: Vec<TopicPartition>,
    earliest: At,
    isolation: Isolation,
) -> Result<Vec<Range>> {
    let bounds = cluster.bounds(&partitions, earliest, isolation)?;
    let mut by_time = Lookup::new();
    if let Start::Time(ms) = selection.start {
        let known = bounds.iter().filter(|(_, bounds)| bounds.is_ok()).map(|(id, _)| id.clone());
        by_time = cluster.offsets(&known.collect::<Vec<_>>(), At::Time(ms))?;
    }
    selection.ranges(partitions, cluster.topology(), &bounds, &by_time)
}

/// What goes on beside the reading.
#[derive(Default)]
pub struct Company<'a> {
    pub group: Option<Group<'a>>,
    pub label: Option<String>,
    pub shard: Option<Shard>,
    /// When the measuring is to begin; the warm-up comes before.
    pub start_at: Option<jiff::Timestamp>,
    /// Each is called at its interval while the measuring lasts.
    pub watchers: Vec<progress::Watcher<'a>>,
}

/// Warms up, reads and judges. `launched` is when the set-up began.
pub fn read(
    session: &mut Session,
    plan: &Plan,
    reading: &Reading,
    company: &Company,
    launched: Instant,
) -> Result<Run> {
    let limits = plan.limits(reading);
    let start = || Recorder::start(plan.ranges.len(), reading.decodes(), reading.single_consumer);
    let warmup = Instant::now();
    if let Some(duration) = reading.warmup_s.map(Duration::from_secs_f64) {
        let at_end = if plan.from_latest { AtEnd::Follow } else { AtEnd::StartOver };
        let (limits, recorder) = (
            Limits { budget: Budget::Unlimited, duration: Some(duration), at_end, ..limits },
            start(),
        );
        progress::reading("Warming up", &recorder, None, limits.duration, || {
            session.read(&plan.ranges, limits, &recorder)
        })?;
        if session.cluster.stop().is_raised() {
            return Err(Error::Interrupted);
        }
    }
    let warmup_s = reading.warmup_s.map_or(0.0, |_| warmup.elapsed().as_secs_f64());

    let (waiting, early) =
        (Instant::now(), company.start_at.map(|at| at.duration_since(jiff::Timestamp::now())));
    session
        .cluster
        .stop()
        .sleep(early.and_then(|early| early.try_into().ok()).unwrap_or_default())?;
    let late = early.map(|early| -early.as_secs_f64()).filter(|&s| s > 0.5).map(|s| {
        let message = format!("the measuring began {} after --start-at; choose a later time, or check this host's clock", text::roughly(s.ceil()));
        Warning::new(Code::LateStart, message)
    });

    let recorder = start();
    let expected = plan.expected_records(&limits);
    let mut failure = None;
    let endings = progress::beside(&company.watchers, &recorder, || {
        progress::reading("Reading", &recorder, expected, limits.duration, || {
            let Some(group) = company.group.filter(|group| group.joins || group.commits) else {
                return session.read(&plan.ranges, limits, &recorder);
            };
            let (endings, committed) =
                shared::read(session, group, &plan.ranges, limits, &recorder)?;
            failure = committed.err();
            Ok(endings)
        })
    })?;
    let mut run = recorder.finish(endings, session.cluster.topology());
    run.partitions.retain(|row| row.broker.is_some() || row.outcome.is_failure());
    (run.command, run.label, run.shard) = ("perf".into(), company.label.clone(), company.shard);
    run.settings = RunSettings::new(session.cluster.settings(), reading);
    run.totals.warmup_s = warmup_s;
    run.totals.setup_s += (waiting - launched).as_secs_f64() - warmup_s;
    run.totals.out_of_time =
        limits.duration.is_some_and(|limit| recorder.origin().elapsed() >= limit);
    run.repeat = run.repeat_command();
    run.warnings = verdict::warnings(&run);
    run.warnings.extend(failure.map(|error| Warning::new(Code::Incomplete, error.to_string())));
    run.warnings.extend(late);
    run.verdict = verdict::judge(&run);
    Ok(run)
}
