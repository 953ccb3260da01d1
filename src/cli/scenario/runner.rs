//! Runs a scenario's steps on offsets that are pinned once.

use std::time::Duration;

use super::capacity::{Search, leaders};
use super::{Scenario, Step, Work};
use crate::analysis::{capacity, steps};
use crate::cli::judge::judged;
use crate::cli::progress::LiveView;
use crate::cli::{self, console};
use crate::kafka::cluster::Cluster;
use crate::measure::diagnose::{self, Budget, WriteTopic};
use crate::measure::perf::{self, Plan, RunOptions, Session};
use crate::measure::{Selection, Start, this_host};
use crate::model::error::{Error, Result, failed, usage};
use crate::model::{
    self, BrokerId, FORMAT_VERSION, Forecast, Run, ScenarioResult, Seconds, StepForecast, Warning,
    WarningCode,
};
use crate::report;
use crate::system::clock::Instant;

pub struct Runner<'a> {
    cluster: &'a mut Cluster,
    scenario: &'a Scenario,
    label: Option<String>,
    pub write_topic: Option<WriteTopic>,
    limiter: diagnose::Limiter,
    /// For each step: what it reads, and the same as a selection.
    step_plans: Vec<(Plan, Selection)>,
}

impl<'a> Runner<'a> {
    /// Refuses a step that chooses what is not there, before anything is measured.
    pub fn new(
        cluster: &'a mut Cluster,
        scenario: &'a Scenario,
        selection: &Selection,
        label: Option<String>,
    ) -> Result<Self> {
        // The last stable offset is the end that every isolation level can reach.
        let strictest = scenario
            .steps
            .iter()
            .map(|step| step.options)
            .max_by_key(|options| options.isolation_level as u8);
        let whole = perf::plan(cluster, selection, &strictest.unwrap_or_default())?;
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
            let ids: std::collections::BTreeSet<_> =
                chosen.partitions(cluster.topology())?.into_iter().collect();
            let ranges: Vec<_> =
                whole.ranges.iter().filter(|range| ids.contains(&range.id)).cloned().collect();
            if ranges.is_empty() {
                return Err(usage!(
                    "step '{}' chooses none of the partitions that the flags choose",
                    step.name
                ));
            }
            if let Some(range) =
                ranges.iter().find(|r| r.is_remote() && matches!(step.work, Work::Capacity { .. }))
            {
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
        let step_plans = scenario.steps.iter().map(step_plan).collect::<Result<_>>()?;
        Ok(Self {
            cluster,
            scenario,
            label,
            write_topic: None,
            limiter: Default::default(),
            step_plans,
        })
    }

    /// Reads one small fetch from each broker, to learn the size of a record.
    pub fn forecast(&mut self) -> Result<Forecast> {
        let mut plan = self.step_plans[0].0.clone();
        let mut seen = std::collections::BTreeSet::new();
        plan.ranges.retain(|range| {
            range.offsets.as_ref().is_ok_and(|o| !o.is_empty()) && seen.insert(range.leader)
        });
        let ranges: Vec<_> = plan
            .ranges
            .into_iter()
            .filter_map(|range| Some((range.id, range.offsets.ok()?)))
            .collect();
        let sample = self.cluster.bytes_per_offset(&ranges)?;
        let step = |(step, (plan, _)): (&Step, &(Plan, _))| {
            let options = &step.options;
            let brokers = leaders(plan).len() as f64;
            let duration = options.duration_s.map(|s| s + options.warmup_s.unwrap_or_default());
            let paced = |rate: Option<u64>, seconds: Option<Seconds>| {
                Some(rate? as f64 * seconds?.0 * brokers)
            };
            let (seconds, bytes) = match step.work {
                Work::Perf => {
                    let records = plan
                        .expected_records(&plan.limits(options))
                        .filter(|_| options.warmup_s.is_none());
                    let counted =
                        records.zip(sample).map(|(records, bytes)| records as f64 * bytes);
                    (
                        duration,
                        paced(options.rate, duration).into_iter().chain(counted).reduce(f64::min),
                    )
                }
                Work::Diagnose { max_rate } => {
                    let asked = options.duration_s.map(Seconds::duration);
                    let (first, close_look) = diagnose::durations(leaders(plan).len(), asked);
                    let seconds = Some(Seconds::from(first + close_look.unwrap_or_default()));
                    (seconds, paced(max_rate.or(Some(diagnose::DEFAULT_RATE)), seconds))
                }
                Work::Capacity { max_rate, .. } => {
                    let each = options.duration_s.map(|s| {
                        s * capacity::MAX_TRIALS as f64 + options.warmup_s.unwrap_or_default()
                    });
                    (each.map(|s| s * brokers), paced(max_rate, each))
                }
            };
            StepForecast {
                name: step.name.clone(),
                repeats: step.repeats,
                seconds,
                bytes: bytes.map(|b| b as u64),
            }
        };
        Ok(Forecast {
            scenario: self.scenario.name.clone(),
            steps: self.scenario.steps.iter().zip(&self.step_plans).map(step).collect(),
        })
    }

    /// Calls `save` after each step. A failure or a stop ends the scenario with what it has.
    pub fn run(&mut self, mut save: impl FnMut(&ScenarioResult)) -> ScenarioResult {
        let ranges = self.step_plans.iter().flat_map(|(plan, _)| &plan.ranges);
        let topics = ranges.map(|range| &range.id.topic).collect();
        let now = jiff::Timestamp::now();
        let setup = report::facts::of_scenario(&this_host(), self.cluster.topology(), topics, now);
        let mut outcome = ScenarioResult {
            setup: Some(setup),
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
            let mut result = model::Step {
                name: step.name.clone(),
                repeat,
                run: None,
                capacity: Vec::new(),
                expectations: Vec::new(),
            };
            console::note(&format!("Step {} of {}: {}", done + 1, runs.len(), result.title()));
            let measured = self
                .step(index, step, &mut result)
                .and_then(|()| self.cluster.stop().sleep(Duration::ZERO));
            if result.run.is_some() || !result.capacity.is_empty() {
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

    fn step(&mut self, index: usize, step: &Step, result: &mut model::Step) -> Result<()> {
        let (plan, selection) = &self.step_plans[index];
        let run_options = RunOptions { label: self.label.clone(), ..RunOptions::default() };
        let run = match step.work {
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
            Work::Diagnose { max_rate } => {
                let launched = Instant::now();
                let budget = Budget {
                    light_probes: false,
                    duration: step.options.duration_s.map(Seconds::duration),
                    max_rate,
                    default_rate: diagnose::DEFAULT_RATE,
                    connect_rate: None,
                    seed: fastrand::u32(..),
                };
                let experiment = diagnose::plan(
                    self.cluster,
                    selection,
                    budget,
                    &self.limiter,
                    self.write_topic.as_mut(),
                )?;
                let run = cli::diagnose::steps::measure(self.cluster, &experiment, &[], launched)?;
                Run { label: self.label.clone(), ..judged(run) }
            }
            Work::Capacity { budget, max_rate } => {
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

fn conclude(outcome: &mut ScenarioResult) {
    outcome.passed = steps::passed(outcome);
    outcome.sweeps = steps::sweeps(&outcome.steps);
    outcome.rereads = steps::rereads(&outcome.steps);
    outcome.summary = report::steps::summary(outcome);
}
