//! The exit code of a measurement.

use crate::model::error::Exit;
use crate::model::{Run, Status};
use crate::system::stop::Stop;

/// The exit code of a measuring command. With `check`, it also reflects the verdict.
pub fn exit(run: &Run, check: bool, stop: &Stop) -> Exit {
    if stop.is_raised() { Exit::Interrupted } else { verdict_exit(run, check) }
}

pub fn verdict_exit(run: &Run, check: bool) -> Exit {
    match run.verdict.status {
        _ if run.is_incomplete() => Exit::Failed,
        Status::Suspect if check => Exit::Problem,
        Status::Inconclusive if check => Exit::Unknown,
        _ => Exit::Ok,
    }
}
