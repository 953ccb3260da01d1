//! Pure: observations in, assessments out. It imports only `model`, and writes no sentences.
//!
//! `perf`, `diagnose`, `merge` and `compare` each supply a baseline: the peers, the fellow replicas,
//! the other cells of a matrix, or the earlier run. The `rules` hold measurements against it with
//! the two tests in `outcome`, by the numbers in `thresholds`.

pub mod capacity;
pub mod caveats;
pub mod compare;
mod diagnose;
mod fetches;
mod host;
mod interval;
pub mod lag;
pub mod leader_move;
pub mod merge;
mod outcome;
mod perf;
mod racks;
mod rules;
pub mod seed;
mod stats;
pub mod thresholds;
mod writes;

use crate::model::{Assessment, Run};
pub use diagnose::is_decided;

/// Judges a run of `perf`, `diagnose` or `merge`.
pub fn assess(run: &Run) -> Assessment {
    let mut assessment = match &run.probes {
        Some(probes) => diagnose::assess(run, probes),
        None if run.is_diagnosis() => merge::hosts::assess(run),
        None => {
            let mut pooled = perf::assess(run);
            merge::matrix::refine(&mut pooled, run);
            pooled
        }
    };
    let brokers: Vec<_> = run.brokers.iter().map(|row| &row.broker).collect();
    assessment.notes.extend(racks::shared_by(&brokers, &assessment.accused()));
    assessment
}
