//! How a measurement lets its caller show progress.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::Recorder;

/// A phase of a command, with the figures that show its progress.
#[derive(Clone, Copy)]
pub enum Stage<'a> {
    WarmingUp {
        recorder: &'a Recorder,
        duration: Duration,
    },
    /// It ends after `records` or `duration`, whichever comes first.
    Reading {
        recorder: &'a Recorder,
        records: Option<u64>,
        duration: Option<Duration>,
    },
    Diagnosing {
        recorder: &'a Recorder,
        duration: Duration,
        is_screening: bool,
    },
    Writing {
        written: &'a AtomicU64,
        records: u64,
    },
}

pub trait Progress {
    /// Runs `work` on this thread, and may watch `stage` from others meanwhile.
    fn during<T>(&self, stage: Stage, work: impl FnOnce() -> T) -> T;
}
