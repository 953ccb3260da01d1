//! Plain data that every layer shares: ids, units, options, topology and the saved documents.
//!
//! It does no I/O, and imports no other layer.

mod assessment;
mod caveat;
mod change;
mod client_limit;
mod command_line;
mod compare;
mod diagnose;
pub mod error;
mod evidence;
mod figures;
mod fleet;
mod flows;
mod histogram;
mod ids;
mod lag;
mod latency;
pub mod lists;
mod options;
mod problem;
mod repeat;
mod replicas;
mod run;
mod saved;
mod scenario;
mod seed;
mod sync;
#[cfg(test)]
pub mod testing;
pub mod text;
mod topology;
mod units;
mod verdict;
mod warning;
mod watch;
mod write_path;

pub use assessment::*;
pub use caveat::*;
pub use change::*;
pub use client_limit::*;
pub use command_line::CommandLine;
pub use compare::*;
pub use diagnose::*;
pub use evidence::*;
pub use figures::*;
pub use fleet::*;
pub use flows::*;
pub use histogram::CompactHistogram;
pub use ids::*;
pub use lag::*;
pub use latency::{Latency, Precision, quantile};
pub use options::*;
pub use problem::*;
pub use replicas::*;
pub use run::*;
pub use saved::{Saved, name};
pub use scenario::*;
pub use seed::*;
pub use sync::lock;
pub use topology::*;
pub use units::*;
pub use verdict::*;
pub use warning::*;
pub use watch::*;
pub use write_path::*;
