//! Pure: a [`Run`] in, findings out. `docs/perf.md` and `docs/diagnose.md` list the thresholds.

pub mod compare;
mod health;
mod leaders;
mod racks;
mod replicas;
mod sentence;
pub mod stats;
#[cfg(test)]
pub mod synthetic;
mod vantages;
mod warnings;

use crate::run::{Run, Verdict};

pub use warnings::{PER_BROKER_ONLY, warnings};

/// With fewer fetches than this, a broker is neither judged nor anyone's peer.
const SAMPLES: u64 = 5;

pub fn judge(run: &Run) -> Verdict {
    match &run.ladder {
        Some(ladder) => replicas::judge(run, ladder),
        None if run.vantages().len() > 1 => vantages::judge(run),
        None => leaders::judge(run),
    }
}
