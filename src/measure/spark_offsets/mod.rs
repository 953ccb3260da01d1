//! Finds Spark's offsets: in a flag's own text, in a file, or in a checkpoint.
//!
//! Spark writes `offsets/N` before it reads batch N, and `commits/N` once it has processed it. So
//! the newest file in `offsets` tells where the job is going, and not where it stands.

pub mod parse;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::model::error::{Result, usage};
use crate::system::files;
use parse::{FORM, Starts, parse};

pub struct Offsets {
    pub starts: Starts,
    /// They are a batch's end, and nothing shows whether Spark has processed that batch.
    pub is_unconfirmed: bool,
}

pub const UNCONFIRMED: &str = "these are the offsets at the end of a batch, which Spark may not have \
    processed: there is no commit for it; give the whole checkpoint";

/// Where the job stands. Unless `topics` is empty, only their offsets are kept.
pub fn progress(flag: &str, given: &str, topics: &[String]) -> Result<Offsets> {
    let Some(checkpoint) = Checkpoint::at(given)? else {
        let starts = planned(flag, given, topics)?;
        let is_unconfirmed = is_batch(given)? && !has_commit(Path::new(given));
        return Ok(Offsets { starts, is_unconfirmed });
    };
    let starts = match checkpoint.last_committed() {
        Some(file) => read(flag, [file])?,
        None => read(flag, checkpoint.initial_offsets())?,
    };
    match starts.is_empty() && checkpoint.last_committed().is_none() {
        true => Ok(Offsets { starts: planned(flag, given, topics)?, is_unconfirmed: true }),
        false => Ok(Offsets { starts: of_topics(starts, flag, topics)?, is_unconfirmed: false }),
    }
}

/// As [`progress`], but of a checkpoint it gives the end of the newest batch.
pub fn planned(flag: &str, given: &str, topics: &[String]) -> Result<Starts> {
    let starts = if is_inline(given) {
        parse([given]).map_err(|why| usage!("{flag}: {why}"))?
    } else {
        let newest =
            Checkpoint::at(given)?.and_then(|mut checkpoint| checkpoint.batches.pop_last());
        read(flag, [newest.map_or(given.into(), |(_, file)| file)])?
    };
    of_topics(starts, flag, topics)
}

/// What tells where the job stands: `given`, or its checkpoint if it is a batch without a commit.
pub fn source_of_progress(given: &str) -> String {
    let file = Path::new(given);
    let is_open_batch = !is_inline(given) && file.is_file() && !has_commit(file);
    let checkpoint = place_in_checkpoint(file).filter(|_| is_open_batch);
    checkpoint.and_then(|(root, _)| root.to_str().map(String::from)).unwrap_or(given.into())
}

/// The checkpoint and the number of a file in `offsets`.
fn place_in_checkpoint(file: &Path) -> Option<(PathBuf, u64)> {
    let file = file.canonicalize().ok()?;
    let batch = file.file_name()?.to_str()?.parse().ok()?;
    let offsets = file.parent().filter(|directory| directory.ends_with("offsets"))?;
    Some((offsets.parent()?.into(), batch))
}

/// Spark removes old commits, and a later one stands for them.
fn has_commit(file: &Path) -> bool {
    place_in_checkpoint(file).is_some_and(|(root, batch)| {
        numbered_files(&root.join("commits")).is_ok_and(|all| all.range(batch..).next().is_some())
    })
}

/// A batch's file has a version, its metadata and its sources. Initial offsets have no metadata.
fn is_batch(given: &str) -> Result<bool> {
    let path = Path::new(given);
    // A pipe can be read only once.
    if is_inline(given) || !path.is_file() {
        return Ok(false);
    }
    let text = text_of(path)?;
    Ok(text.starts_with('v') && text.trim().lines().count() > 2)
}

pub fn is_inline(given: &str) -> bool {
    given.trim_start().starts_with(['{', '['])
}

fn of_topics(mut starts: Starts, flag: &str, topics: &[String]) -> Result<Starts> {
    if starts.is_empty() {
        return Err(usage!("{flag}: it names no partition; {FORM}"));
    }
    if let Some(topic) = topics.iter().find(|topic| starts.keys().all(|id| id.topic != **topic)) {
        return Err(usage!("{flag} has no offsets for the topic '{topic}' in --topic"));
    }
    starts.retain(|id, _| topics.is_empty() || topics.contains(&id.topic));
    Ok(starts)
}

fn read(flag: &str, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Starts> {
    let texts: Vec<_> =
        paths.into_iter().map(|path| text_of(path.as_ref())).collect::<Result<_>>()?;
    parse(texts.iter().map(String::as_str)).map_err(|why| usage!("{flag}: {why}"))
}

fn text_of(path: &Path) -> Result<String> {
    let mut bytes = files::bytes(path, files::MAX_SETTINGS_BYTES)?;
    // A file of initial offsets begins with a zero byte.
    if let [0, b'v' | b'{', 1..=0xff, ..] = bytes[..] {
        bytes.remove(0);
    }
    files::to_text(bytes, path)
}

struct Checkpoint {
    root: PathBuf,
    /// The files in `offsets`, by batch.
    batches: BTreeMap<u64, PathBuf>,
    last_commit: Option<u64>,
}

impl Checkpoint {
    /// `given` may be the checkpoint, or its `offsets` directory.
    fn at(given: &str) -> Result<Option<Self>> {
        let path = Path::new(given);
        if is_inline(given) || !path.is_dir() {
            return Ok(None);
        }
        let (root, offsets) =
            match ["offsets", "sources"].iter().any(|name| path.join(name).is_dir()) {
                true => (path.to_owned(), path.join("offsets")),
                false => (path.join(".."), path.to_owned()),
            };
        // Commits are listed first, so that each has its file in `offsets`.
        let last_commit = numbered_files(&root.join("commits"))?.pop_last().map(|(batch, _)| batch);
        Ok(Some(Self { batches: numbered_files(&offsets)?, last_commit, root }))
    }

    fn last_committed(&self) -> Option<&PathBuf> {
        Some(self.batches.range(..=self.last_commit?).next_back()?.1)
    }

    /// The file of each source in which it noted where it began.
    fn initial_offsets(&self) -> impl Iterator<Item = PathBuf> {
        let sources = self.root.join("sources").read_dir().into_iter().flatten().flatten();
        sources.map(|source| source.path().join("0")).filter(|file| file.is_file())
    }
}

/// A missing directory has none.
fn numbered_files(directory: &Path) -> Result<BTreeMap<u64, PathBuf>> {
    let entries = match directory.read_dir() {
        Ok(entries) => entries.flatten(),
        Err(e) if e.kind() == std::io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        Err(e) => return Err(usage!("cannot read {}: {e}", directory.display())),
    };
    Ok(entries
        .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
        .collect())
}
