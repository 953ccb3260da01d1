//! Keeps every output of this process off every input.
//!
//! Each file that is read is noted here, and so is each that is to be written. Whichever comes second
//! is refused, so a command may open them in any order.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::model::error::{Result, usage};
use crate::model::lock;

struct Known {
    inputs: BTreeSet<PathBuf>,
    /// Another program's directories, with their links resolved. Even a new file there may mislead it.
    trees: BTreeSet<PathBuf>,
    outputs: BTreeSet<PathBuf>,
}

static KNOWN: Mutex<Known> =
    Mutex::new(Known { inputs: BTreeSet::new(), trees: BTreeSet::new(), outputs: BTreeSet::new() });

/// Notes an input, unless it is no regular file.
pub fn protect(input: &Path) -> Result<()> {
    if !input.is_file() {
        return Ok(());
    }
    let resolved = resolved(input);
    let mut known = lock(&KNOWN);
    // A watch reads ever new files of a checkpoint.
    if !known.trees.iter().any(|tree| resolved.starts_with(tree)) {
        known.inputs.insert(input.into());
    }
    known.outputs.iter().try_for_each(|output| keep_off_file(output, input))
}

/// Notes a path and all below it, whether or not it exists yet.
pub fn protect_tree(tree: &Path) -> Result<()> {
    let tree = resolved(tree);
    let mut known = lock(&KNOWN);
    known.trees.insert(tree.clone());
    known.outputs.iter().try_for_each(|output| keep_off_tree(output, &tree))
}

/// Notes an output, or refuses it.
pub fn claim_output(output: &Path) -> Result<()> {
    let mut known = lock(&KNOWN);
    known.inputs.iter().try_for_each(|input| keep_off_file(output, input))?;
    known.trees.iter().try_for_each(|tree| keep_off_tree(output, tree))?;
    known.outputs.insert(output.into());
    Ok(())
}

fn keep_off_file(output: &Path, input: &Path) -> Result<()> {
    match fs::metadata(output).is_ok_and(|file| is_at(&file, input)) {
        true => Err(usage!(
            "the output {} would replace the input {}; give --output another file",
            output.display(),
            input.display()
        )),
        false => Ok(()),
    }
}

fn keep_off_tree(output: &Path, tree: &Path) -> Result<()> {
    let is_linked =
        || fs::metadata(output).is_ok_and(|file| file.nlink() > 1 && holds(tree, &file));
    match resolved(output).starts_with(tree) || is_linked() {
        true => Err(usage!(
            "the output {} would change the input {}; give --output a file elsewhere",
            output.display(),
            tree.display()
        )),
        false => Ok(()),
    }
}

fn is_at(file: &Metadata, path: &Path) -> bool {
    let is_same = |other: Metadata| (other.dev(), other.ino()) == (file.dev(), file.ino());
    file.is_file() && fs::metadata(path).is_ok_and(is_same)
}

fn holds(tree: &Path, file: &Metadata) -> bool {
    let mut entries = tree.read_dir().into_iter().flatten().flatten();
    is_at(file, tree)
        || entries.any(|entry| match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            true => holds(&entry.path(), file),
            false => is_at(file, &entry.path()),
        })
}

/// The absolute path without links, also of a file that is yet to be made.
fn resolved(path: &Path) -> PathBuf {
    let in_directory = || {
        let absolute = std::path::absolute(path).ok()?;
        Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?))
    };
    path.canonicalize().ok().or_else(in_directory).unwrap_or_else(|| path.into())
}
