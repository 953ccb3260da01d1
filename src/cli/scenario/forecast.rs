//! What a scenario would take, for `--dry-run`.

use super::capacity::leaders;
use super::runner::{Runner, Writer};
use super::{Step, Work};
use crate::analysis::capacity;
use crate::measure::diagnose;
use crate::model::error::Result;
use crate::model::{Forecast, Seconds, StepForecast};

impl Runner<'_> {
    /// Reads one small fetch from each broker, to learn the size of a record.
    pub fn forecast(&mut self) -> Result<Forecast> {
        let read = self.step_plans.iter().find(|(plan, _)| !plan.ranges.is_empty());
        let mut plan = read.unwrap_or(&self.step_plans[0]).0.clone();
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
        let step = |(index, step): (usize, &Step)| {
            let (plan, selection) = &self.step_plans[index];
            let chosen = selection.brokers.as_deref();
            let mut written_bytes = None;
            let options = &step.options;
            let brokers = leaders(plan).len() as f64;
            let duration = options.duration_s.map(|s| s + options.warmup_s.unwrap_or_default());
            let paced = |rate: Option<u64>, seconds: Option<Seconds>| {
                Some(rate? as f64 * seconds?.0 * brokers)
            };
            let (seconds, bytes) = match &step.work {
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
                &Work::Diagnose { max_rate } => {
                    let asked = options.duration_s.map(Seconds::duration);
                    let (first, close_look) = diagnose::durations(leaders(plan).len(), asked);
                    let seconds = Some(Seconds::from(first + close_look.unwrap_or_default()));
                    (seconds, paced(max_rate.or(Some(diagnose::DEFAULT_RATE)), seconds))
                }
                Work::Load(_) | Work::Accept(_) => {
                    let (seconds, bytes) = match &self.writers[&index] {
                        Writer::Load(run) => run.forecast(),
                        Writer::Accept(run) => run.forecast(),
                    };
                    written_bytes = Some(bytes);
                    (Some(seconds), Some(bytes as f64))
                }
                Work::DiskReads(disks) => {
                    let (seconds, bytes) = disks.forecast(self.cluster, &plan.ranges, chosen)?;
                    (Some(seconds), Some(bytes as f64))
                }
                &Work::Capacity { max_rate, .. } => {
                    let each = options.duration_s.map(|s| {
                        s * capacity::MAX_TRIALS as f64 + options.warmup_s.unwrap_or_default()
                    });
                    (each.map(|s| s * brokers), paced(max_rate, each))
                }
            };
            Ok(StepForecast {
                name: step.name.clone(),
                repeats: step.repeats,
                seconds,
                bytes: bytes.map(|b| b as u64),
                written_bytes,
            })
        };
        Ok(Forecast {
            scenario: self.scenario.name.clone(),
            steps: self.scenario.steps.iter().enumerate().map(step).collect::<Result<_>>()?,
        })
    }
}
