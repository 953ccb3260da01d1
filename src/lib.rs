//! fetchscope finds the slow Kafka broker.
//!
//! The product is the `fetchscope` command; [`run`] is its entry point. Inside, data flows one way:
//!
//! ```text
//! settings -> cluster -> plan -> engine -> Run -> verdict -> report
//! ```

#![deny(unsafe_code)]

mod cli;
mod cluster;
mod demo;
mod diagnose;
mod engine;
mod error;
mod input;
mod lag;
mod measure;
mod metrics;
mod plan;
mod protocol;
mod report;
mod run;
mod scenario;
mod seed;
mod settings;
mod stop;
mod text;
mod types;
mod values;
mod verdict;

pub use cli::run;
