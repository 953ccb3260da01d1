//! Joins analysis and wording: a measured run gets its warnings and its verdict.

#[cfg(test)]
mod compare_tests;
#[cfg(test)]
mod diagnose_tests;
#[cfg(test)]
mod merge_tests;
#[cfg(test)]
mod perf_tests;
#[cfg(test)]
mod recorded_tests;

use crate::analysis;
use crate::model::error::Result;
use crate::model::{Run, Status};
use crate::report::verdict::verdict;
use crate::report::warnings::warning;

pub fn judged(mut run: Run) -> Run {
    let from_measuring = std::mem::take(&mut run.warnings);
    run.warnings =
        analysis::caveats::of_run(&run).iter().map(warning).chain(from_measuring).collect();
    run.verdict = verdict(&run, &analysis::assess(&run));
    run
}

pub fn merged(runs: Vec<Run>) -> Result<Run> {
    let (mut run, caveats) = analysis::merge::merge(runs)?;
    run.warnings = caveats.iter().map(warning).collect();
    run.verdict = verdict(&run, &analysis::assess(&run));
    Ok(run)
}

/// Whether a diagnosis that is under way has seen enough.
pub fn is_decided(run: &Run) -> bool {
    analysis::assess(run).status() != Status::Inconclusive
}
