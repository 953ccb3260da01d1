//! Pure: a [`Run`] in, findings out. `docs/perf.md` and `docs/diagnose.md` list the thresholds.

mod clients;
pub mod compare;
mod diagnose;
mod health;
pub mod lag;
mod merge;
mod perf;
mod racks;
mod sentence;
pub mod stats;
mod warnings;

use crate::model::{Run, Verdict};

pub use merge::merge;
pub use warnings::warnings;

/// With fewer fetches than this, a broker is neither judged nor anyone's peer.
const SAMPLES: u64 = 5;

pub fn judge(run: &Run) -> Verdict {
    match &run.probes {
        Some(probes) => diagnose::judge(run, probes),
        None if run.clients().len() > 1 => clients::judge(run),
        None => perf::judge(run),
    }
}
