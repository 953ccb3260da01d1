//! Runs a scenario's steps on offsets that are pinned once.

use std::collections::BTreeMap;
use std::time::Duration;

use super::accept::AcceptRun;
use super::capacity::Search;
use super::expect::Expect;
use super::load::{Hosts, LoadRun};
use super::writes::LoadStep;
use super::{Scenario, Step, Work};
use crate::analysis::{load, steps};
use crate::cli::judge::judged;
use crate::cli::progress::LiveView;
use crate::cli::{self, console};
use crate::kafka::cluster::Cluster;
use crate::measure::diagnose::{self, Budget, WriteTopic};
use crate::measure::load::ScratchOptions;
use crate::measure::perf::{self, Plan, RunOptions, Session};
use crate::measure::{Selection, Start, this_host};
use crate::model::error::{Error, Result, failed, usage};
use crate::model::{
    self, BrokerFigures, BrokerId, FORMAT_VERSION, Run, ScenarioResult, Seconds, Warning,
    WarningCode,
};
use crate::report;
use crate::system::clock::Instant;

/// What the command line adds to a scenario.
pub struct Flags {
    pub label: Option<String>,
    pub write_topic: Option<WriteTopic>,
    /// There is one if any step writes.
    pub scratch: Option<ScratchOptions>,
    pub hosts: Option<Hosts>,
    pub reference: Option<BrokerFigures>,
}

pub struct Runner<'a> {
    pub(super) cluster: &'a mut Cluster,
    pub(super) scenario: &'a Scenario,
    pub(super) flags: Flags,
    limiter: diagnose::Limiter,
    /// For each step: what it reads, and the same as a selection.
    pub(super) step_plans: Vec<(Plan, Selection)>,
    /// The steps that write, by their place.
    pub(super) writers: BTreeMap<usize, Writer>,
}

pub enum Writer {
    Load(LoadRun),
    Accept(AcceptRun),
}

impl Writer {
    pub fn load(&self) -> Option<&LoadStep> {
        match self {
            Self::Load(run) => Some(run.step()),
            Self::Accept(_) => None,
        }
    }
}

impl<'a> Runner<'a> {
    /// Refuses a step that chooses what is not there, before anything is measured.
    pub fn new(
        cluster: &'a mut Cluster,
        scenario: &'a Scenario,
        selection: &Selection,
        flags: Flags,
    ) -> Result<Self> {
        // The last stable offset is the end that every isolation level can reach.
        let strictest = scenario
            .steps
            .iter()
            .map(|step| step.options)
            .max_by_key(|options| options.isolation_level as u8);
        // For these kinds, the chosen brokers need not lead any of the chosen partitions.
        let is_by_leader =
            |step: &Step| !step.work.writes() && !matches!(step.work, Work::DiskReads(_));
        let mut everywhere = selection.clone();
        everywhere.brokers.take_if(|_| !scenario.steps.iter().all(is_by_leader));
        let whole = match selection.topics.is_empty() {
            true => Plan { ranges: Vec::new(), fixed_ends: true, from_latest: false },
            false => perf::plan(cluster, &everywhere, &strictest.unwrap_or_default())?,
        };
        let step_plan = |step: &Step| {
            let mut chosen = selection.clone();
            if let Some(numbers) = &step.partitions {
                let of = |topic| {
                    numbers.iter().map(move |&p| crate::model::TopicPartition::new(topic, p))
                };
                chosen.partitions = Some(selection.topics.iter().flat_map(of).collect());
            }
            chosen.brokers = step
                .brokers
                .as_ref()
                .map(|ids| ids.iter().copied().map(BrokerId).collect())
                .or(chosen.brokers);
            chosen.known_brokers(cluster.topology())?;
            let ids = std::collections::BTreeSet::from_iter(match is_by_leader(step) {
                true => chosen.partitions(cluster.topology())?,
                false => chosen.partitions_on_any_broker(cluster.topology())?,
            });
            let ranges: Vec<_> =
                whole.ranges.iter().filter(|range| ids.contains(&range.id)).cloned().collect();
            if ranges.is_empty() && !step.work.writes() {
                return Err(usage!(
                    "step '{}' chooses none of the partitions that the flags choose",
                    step.name
                ));
            }
            if let Some(range) = ranges.iter().find(|r| {
                r.is_remote() && matches!(step.work, Work::Capacity { .. } | Work::Load(_))
            }) {
                return Err(usage!(
                    "step '{}' would measure tiered storage, where the chosen offsets of {} are; \
                     choose newer ones with --from-time",
                    step.name,
                    range.id
                ));
            }
            for (id, offsets) in
                whole.ranges.iter().filter_map(|r| Some((&r.id, r.offsets.as_ref().ok()?)))
            {
                chosen.ends.insert(id.clone(), offsets.end);
                chosen.starts.extend(
                    selection.has_starts().then(|| (id.clone(), Start::Offset(offsets.start))),
                );
            }
            Ok((Plan { ranges, fixed_ends: true, from_latest: false }, chosen))
        };
        let step_plans: Vec<_> = scenario.steps.iter().map(step_plan).collect::<Result<_>>()?;
        let limiter = diagnose::Limiter::default();
        let mut writers = BTreeMap::new();
        for (index, (step, (_, chosen))) in scenario.steps.iter().zip(&step_plans).enumerate() {
            let chosen = chosen.brokers.as_deref();
            let writer = match (&step.work, &flags.scratch) {
                (Work::Load(load), Some(scratch)) => {
                    let is_shard = flags.hosts.is_some();
                    Writer::Load(LoadRun::new(cluster, load, chosen, scratch, &limiter, is_shard)?)
                }
                (Work::Accept(load), Some(scratch)) => {
                    Writer::Accept(AcceptRun::new(cluster, load, chosen, scratch, &limiter)?)
                }
                _ => continue,
            };
            writers.insert(index, writer);
        }
        Ok(Self { cluster, scenario, flags, limiter, step_plans, writers })
    }

    /// Calls `save` after each step. A failure or a stop ends the scenario with what it has.
    pub fn run(&mut self, mut save: impl FnMut(&ScenarioResult)) -> ScenarioResult {
        let ranges = self.step_plans.iter().flat_map(|(plan, _)| &plan.ranges);
        let scratch = self.flags.scratch.iter().map(|scratch| &scratch.name);
        let topics = ranges.map(|range| &range.id.topic).chain(scratch).collect();
        let now = jiff::Timestamp::now();
        let setup = report::facts::of_scenario(&this_host(), self.cluster.topology(), topics, now);
        let mut outcome = ScenarioResult {
            setup: Some(setup),
            label: self.flags.label.clone(),
            shard: self.flags.hosts.map(|hosts| hosts.shard),
            cluster_id: self.cluster.topology().cluster_id.clone(),
            format_version: FORMAT_VERSION,
            tool_version: env!("CARGO_PKG_VERSION").into(),
            command: "run".into(),
            scenario: self.scenario.name.clone(),
            description: self.scenario.description.clone(),
            ..ScenarioResult::default()
        };
        let steps = self.scenario.steps.iter().enumerate();
        let runs: Vec<_> = steps
            .flat_map(|(i, step)| (1..=step.repeats).map(move |repeat| (i, step, repeat)))
            .collect();
        for (done, &(index, step, repeat)) in runs.iter().enumerate() {
            let mut result = model::Step { name: step.name.clone(), repeat, ..Default::default() };
            console::note(&format!("Step {} of {}: {}", done + 1, runs.len(), result.title()));
            let measured = self
                .step(index, step, &mut result, &mut outcome.warnings)
                .and_then(|()| self.cluster.stop().sleep(Duration::ZERO));
            if !result.is_empty() {
                outcome.steps.push(result);
            }
            if let Err(error) = measured {
                let (code, why) = match error {
                    Error::Interrupted => (WarningCode::Interrupted, "interrupted".into()),
                    _ => (WarningCode::Incomplete, error.to_string()),
                };
                outcome.warnings.push(Warning::new(
                    code,
                    format!("step '{}' ended the scenario: {why}", step.name),
                ));
                break;
            }
            outcome.complete = done + 1 == runs.len()
                && !outcome.steps.iter().filter_map(|s| s.run.as_ref()).any(Run::is_incomplete);
            conclude(&mut outcome);
            save(&outcome);
        }
        conclude(&mut outcome);
        outcome
    }

    fn step(
        &mut self,
        index: usize,
        step: &Step,
        result: &mut model::Step,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        let (plan, selection) = &self.step_plans[index];
        let Flags { label, write_topic, hosts, reference, .. } = &mut self.flags;
        let chosen = selection.brokers.as_deref();
        let run_options = RunOptions { label: label.clone(), ..RunOptions::default() };
        let run = match &step.work {
            Work::Load(_) | Work::Accept(_) => {
                let done = match self.writers.get_mut(&index).expect("each such step has one") {
                    Writer::Load(run) => {
                        run.run(self.cluster, &plan.ranges, hosts, &mut result.load, warnings)
                    }
                    Writer::Accept(run) => {
                        run.run(self.cluster, reference.as_ref(), result, warnings)
                    }
                };
                result.expectations = match &result.acceptance {
                    Some(tested) => step.expect.of_acceptance(tested),
                    None if matches!(step.work, Work::Load(_)) => step.expect.of_load(&result.load),
                    None => Vec::new(),
                };
                return done;
            }
            Work::DiskReads(disks) => {
                disks.run(
                    self.cluster,
                    &self.limiter,
                    &plan.ranges,
                    chosen,
                    &mut result.disk_reads,
                )?;
                result.expectations = step.expect.of_disks(&result.disk_reads);
                return Ok(());
            }
            Work::Perf => {
                let launched = Instant::now();
                perf::read(
                    &mut Session::new(self.cluster, &step.options),
                    plan,
                    &step.options,
                    &run_options,
                    launched,
                    &LiveView::default(),
                )
                .map(judged)?
            }
            &Work::Diagnose { max_rate } => {
                let launched = Instant::now();
                let duration = step.options.duration_s.map(Seconds::duration);
                let budget = Budget { duration, max_rate, ..Budget::default() };
                let experiment = diagnose::plan(
                    self.cluster,
                    selection,
                    budget,
                    &self.limiter,
                    write_topic.as_mut(),
                )?;
                let run = cli::diagnose::steps::measure(self.cluster, &experiment, &[], launched)?;
                Run { label: label.clone(), ..judged(run) }
            }
            &Work::Capacity { budget, max_rate } => {
                let search = Search { plan, options: step.options, budget, max_rate };
                search.run(self.cluster, &mut result.capacity)?;
                result.expectations = step.expect.of_capacity(&result.capacity);
                let unread =
                    result.capacity.iter().any(|found| found.trials[0].mib_per_s.is_none());
                return match unread || plan.ranges.iter().any(|range| range.offsets.is_err()) {
                    true => Err(failed!(
                        "a broker or a partition could not be read; `fetchscope perf` says why"
                    )),
                    false => Ok(()),
                };
            }
        };
        result.expectations = step.expect.of_run(&run);
        result.run = Some(run);
        Ok(())
    }
}

/// The shards of one load as one result. Of the expectations, only the count of the records stays.
pub fn merged(shards: &[ScenarioResult]) -> Result<ScenarioResult> {
    let (mut steps, left_out) = load::shards::merge(shards)?;
    for step in &mut steps {
        step.expectations = Expect::default().of_load(&step.load);
    }
    let mut warnings = Vec::from_iter(shards.iter().flat_map(|shard| shard.warnings.clone()));
    if left_out > 0 {
        let message = format!(
            "{} did not begin together on all hosts, and are left out; choose a later --start-at, and check the hosts' clocks",
            model::text::counted(left_out as u64, "trial")
        );
        warnings.push(Warning::new(WarningCode::NoOverlap, message));
    }
    let setups = Vec::from_iter(shards.iter().filter_map(|shard| shard.setup.clone()));
    let mut whole = ScenarioResult {
        shard: None,
        setup: Some(setups.join(". ")),
        complete: left_out == 0 && shards.iter().all(|shard| shard.complete),
        steps,
        warnings,
        ..shards[0].clone()
    };
    conclude(&mut whole);
    Ok(whole)
}

fn conclude(outcome: &mut ScenarioResult) {
    outcome.passed = steps::passed(outcome);
    outcome.sweeps = steps::sweeps(&outcome.steps);
    outcome.rereads = steps::rereads(&outcome.steps);
    outcome.summary = report::steps::summary(outcome);
}
