//! Everything that talks to a cluster. It imports only `model` and `system`.
//!
//! Within it, `rdkafka` depends on `cluster`, `cluster` on `protocol`, and `protocol` on `config`.

pub mod cluster;
pub mod config;
pub mod protocol;
pub mod rdkafka;
mod reader;
