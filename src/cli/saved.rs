//! Opens saved results.

use std::path::Path;

use crate::kafka::files;
use crate::model::error::{Result, usage};
use crate::model::{Run, Saved};

const MAX_BYTES: u64 = 256 << 20;

pub fn load(path: &Path) -> Result<Saved> {
    Saved::parse(&files::text(path, MAX_BYTES)?).map_err(|why| usage!("{} {why}", path.display()))
}

/// Opens a result of `perf` for `needed_by`, the command or flag that takes no other kind.
pub fn load_perf(path: &Path, needed_by: &str) -> Result<Run> {
    match load(path)? {
        Saved::Run(run) if !run.is_diagnosis() => Ok(*run),
        _ => Err(usage!(
            "{needed_by} takes results of `perf`, and {} is of another command",
            path.display()
        )),
    }
}
