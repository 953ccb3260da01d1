//! Pure: a [`Run`] in, findings out. `docs/verdict.md` gives the reasons for each threshold.

mod health;
mod leaders;
mod racks;
mod replicas;
mod sentence;
pub mod stats;
#[cfg(test)]
pub mod synthetic;
mod warnings;

use crate::run::{Run, Verdict};

pub use warnings::{PER_BROKER_ONLY, warnings};

pub fn judge(run: &Run) -> Verdict {
    match &run.ladder {
        Some(ladder) => replicas::judge(run, ladder),
        None => leaders::judge(run),
    }
}
