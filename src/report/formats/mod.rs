//! One file for each format.

pub mod csv;
pub mod hdr;
pub mod html;
pub mod json;
pub mod kafka;
pub mod markdown;
pub mod otlp;
pub mod prometheus;
pub(super) mod table;
pub mod terminal;
