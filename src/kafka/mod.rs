//! Everything that talks to a cluster. It imports only `model`.
//!
//! Inside, `rdkafka` builds on `cluster`, that on `protocol`, and that on `config`.

pub mod cluster;
pub mod config;
pub mod files;
pub mod protocol;
pub mod rdkafka;
mod reader;
pub mod stop;
