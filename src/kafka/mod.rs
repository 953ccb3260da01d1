//! Everything that talks to a cluster. It imports only `model`.
//!
//! Within it, `rdkafka` depends on `cluster`, `cluster` on `protocol`, and `protocol` on `config`.

pub mod clock;
pub mod cluster;
pub mod config;
pub mod cpu_limit;
pub mod files;
pub mod http;
pub mod limits;
pub mod protocol;
pub mod rdkafka;
mod reader;
pub mod runtime;
pub mod stop;
