//! Pure: observations in, assessments out. It imports only `model`, and writes no sentences.
//!
//! A verdict is made in steps, each of which imports only those before it: `estimates` of each broker,
//! `baselines` that put them beside the peers', `guards`, the `rules`, and a module for each command.

pub mod acceptance;
mod baselines;
pub mod breakdowns;
pub mod capacity;
pub mod caveats;
pub mod compare;
mod diagnose;
pub mod disk_reads;
mod estimates;
pub mod fleet;
mod guards;
mod host;
pub mod lag;
pub mod leader_move;
pub mod load;
pub mod merge;
mod outcome;
mod perf;
#[cfg(test)]
mod reference_tests;
mod rules;
pub mod screening;
pub mod seed;
mod stats;
pub mod steps;
mod thresholds;
pub mod watch;
pub mod why;

use crate::model::{Assessment, ClusterDoubt, Event, Run, unix_time};
use baselines::racks;
pub use diagnose::is_decided;
pub use perf::needs_diagnosis;

/// Judges a run of `perf`, `diagnose` or `merge`.
pub fn assess(run: &Run) -> Assessment {
    let mut assessment = match &run.probes {
        Some(probes) => screening::with_close_look(diagnose::assess(run, probes), run),
        None if run.is_diagnosis() => merge::hosts::assess(run),
        None => {
            let mut pooled = perf::assess(run);
            merge::matrix::refine(&mut pooled, run);
            for later in &run.follow_ups {
                merge::matrix::add_diagnosis(&mut pooled, run, &assess(later));
            }
            match run.close_look.as_deref().and_then(|it| Some((it, it.probes.as_ref()?))) {
                Some((later, probes)) => {
                    perf::with_diagnosis(run, pooled, probes, diagnose::assess(later, probes))
                }
                None => pooled,
            }
        }
    };
    let is_meanwhile = |event: &&Event| {
        run.probed_during().is_some_and(|time| event.overlaps(time))
            && unix_time(run.started_at) - unix_time(event.start) < thresholds::WATCH_STANDING
    };
    let events = run.events.iter().filter(is_meanwhile).filter(|event| event.is_fault()).count();
    if events > 0 && assessment.findings().is_empty() {
        assessment.doubts.push(ClusterDoubt::Events(events));
    }
    let brokers: Vec<_> = run.brokers.iter().map(|row| &row.broker).collect();
    assessment.notes.extend(racks::shared_by(&brokers, &assessment.accused()));
    assessment
}
