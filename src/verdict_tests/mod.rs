//! Tests of whole verdicts, from samples to words.

mod compare;
mod diagnose;
mod merge;
mod network;
mod perf;
mod production;
mod recorded;
mod replay;
mod screening;
mod write_path;
