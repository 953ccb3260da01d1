//! Pure: a [`Run`] in, findings out. `docs/perf.md` and `docs/diagnose.md` list the thresholds.

pub mod compare;
mod diagnose;
mod health;
pub mod lag;
mod merge;
mod perf;
mod racks;
mod sentence;
pub mod stats;
mod vantages;
mod warnings;

use crate::model::{Run, Verdict};

pub use merge::merge;
pub use warnings::warnings;

/// With fewer fetches than this, a broker is neither judged nor anyone's peer.
const SAMPLES: u64 = 5;

pub fn judge(run: &Run) -> Verdict {
    match &run.ladder {
        Some(ladder) => diagnose::judge(run, ladder),
        None if run.vantages().len() > 1 => vantages::judge(run),
        None => perf::judge(run),
    }
}
