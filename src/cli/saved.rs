//! Opens saved results.

use std::path::Path;

use super::console;
use crate::model::error::{Result, usage};
use crate::model::{Run, Saved};
use crate::system::files;

/// Of one result. A watch's log may have any length.
const MAX_BYTES: u64 = 256 << 20;

pub fn load(path: &Path) -> Result<Saved> {
    let mut bytes = files::last_lines(path, MAX_BYTES)?;
    // After a crash, zeros may stand for what never reached the disk. UTF-16 has one of its own.
    if bytes.ends_with(&[0, 0]) {
        bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    }
    let text = files::to_text(bytes, path)?;
    let newest = Saved::newest_line(&text);
    if newest.is_none() && path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        let limit = MAX_BYTES >> 20;
        return Err(usage!("{} is larger than {limit} MiB; is it the right file?", path.display()));
    }
    let (text, is_cut) = newest.unwrap_or((&text, false));
    if is_cut {
        console::warning(&format!(
            "the end of {} is cut short or no result; the last whole result is used",
            path.display()
        ));
    }
    Saved::parse(text).map_err(|why| usage!("{} {why}", path.display()))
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
