//! Turns a cluster into observations, with one directory for each command. It judges nothing.
//!
//! It imports `kafka` and `model`.

mod broker_stats;
mod catch_up;
pub mod diagnose;
pub mod disk_reads;
pub mod fleet;
mod host;
pub mod lag;
pub mod lane;
pub mod load;
mod ownership;
mod pace;
pub mod perf;
mod progress;
mod recorder;
pub mod seed;
mod selection;
pub mod spark_offsets;
pub mod why;

pub use broker_stats::{BrokerStats, Sample, SampleKind};
pub use host::this_host;
pub use progress::{Progress, Stage};
pub use recorder::{PartitionEnd, Recorder};
pub use selection::{Range, Selection, Start};
