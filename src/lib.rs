//! fetchscope finds the slow Kafka broker.
//!
//! The product is the `fetchscope` command; [`run`] is its entry point. `docs/architecture.md`
//! describes the seven layers below, and `tests/layers.rs` holds them to their direction.

#![deny(unsafe_code)]

mod analysis;
mod cli;
mod kafka;
mod measure;
mod model;
mod report;
mod system;
#[cfg(test)]
mod verdict_tests;

pub use cli::run;

/// What this project's own benchmarks and fuzz targets call. It is no public API, and changes without notice.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::analysis::{assess, compare};
    pub use crate::cli::scenario::Scenario;
    pub use crate::kafka::config::{jaas, jks, pkcs12, properties, spring::yaml};
    pub use crate::kafka::protocol::batch::Batches;
    pub use crate::kafka::protocol::records::{CountRange, RecordCounter};
    pub use crate::kafka::protocol::testing::TestBatch;
    pub use crate::kafka::protocol::{fetch, responses};
    pub use crate::measure::spark_offsets;
    pub use crate::model::{Saved, lists};
    pub use crate::report::formats::kafka::DateFormat;
    pub use crate::report::{Format, Report, render, verdict::verdict};
}
