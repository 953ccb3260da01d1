//! Joins analysis and wording: a measured run gets its warnings and its verdict.

use crate::analysis;
use crate::model::{Run, Status};

pub fn judged(mut run: Run) -> Run {
    let from_measuring = std::mem::take(&mut run.warnings);
    run.warnings = analysis::warnings(&run);
    run.warnings.extend(from_measuring);
    run.verdict = analysis::judge(&run);
    run
}

/// Whether a diagnosis that is under way has seen enough.
pub fn is_decided(run: &Run) -> bool {
    analysis::judge(run).status != Status::Inconclusive
}

#[cfg(test)]
mod tests;
