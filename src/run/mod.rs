//! Samples become histograms, and histograms become a [`Run`]: the one saved result.

mod document;
mod findings;
mod host;
mod ladder;
mod latency;
mod load;
mod merge;
mod recorder;
mod repeat;
mod settings;
mod study;
mod tally;

pub use document::*;
pub use findings::*;
pub use ladder::*;
pub use latency::{Latency, Precision};
pub use load::Saved;
pub use merge::merge;
pub use recorder::{Recorder, lock};
pub use repeat::CommandLine;
pub use settings::{Reading, RunSettings};
pub use study::*;
pub use tally::{Sample, Tally};
