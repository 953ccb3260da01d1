//! The flags that several commands share, and the parsers of their values.

pub mod compat;
pub mod connection;
pub mod output;
pub mod selection;
pub mod telemetry;
pub mod values;
