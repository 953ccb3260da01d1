//! Where a result goes: stdout, or a file that appears whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tempfile::NamedTempFile;

use crate::model::error::{Result, failed, usage};
use crate::system::files;

/// How a write ended, if not with an error.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Written {
    All,
    /// The reader, such as `head`, has closed the pipe. It has all that it wanted.
    PipeClosed,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Output {
    Stdout,
    File(PathBuf),
    /// A device or a pipe, which is written to and never replaced.
    Stream(PathBuf),
}

impl Output {
    /// Checks that `path` can be written and is no input, so that a bad path is reported before measuring.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path.filter(|path| *path != Path::new("-")) else {
            return Ok(Self::Stdout);
        };
        files::claim_output(path)?;
        let refuse = |why: &dyn std::fmt::Display| {
            usage!(
                "cannot write to {}: {why}; give --output a file in a writable directory",
                files::shown(path)
            )
        };
        let target = match fs::metadata(path) {
            Ok(found) if found.is_dir() => return Err(refuse(&"it is a directory")),
            Ok(found) if !found.is_file() || path.starts_with("/dev") && path.is_symlink() => {
                return Ok(Self::Stream(path.into()));
            }
            Ok(_) => {
                File::options().append(true).open(path).map_err(|e| refuse(&e))?;
                fs::canonicalize(path).map_err(|e| refuse(&e))?
            }
            Err(_)
                if path.as_os_str().as_encoded_bytes().ends_with(b"/")
                    || path.file_name().is_none() =>
            {
                return Err(refuse(&"it names no file"));
            }
            Err(e) if e.kind() == io::ErrorKind::NotFound => path.into(),
            Err(e) => return Err(refuse(&e)),
        };
        temporary_file_for(&target).map_err(|e| refuse(&e.kind()))?;
        Ok(Self::File(target))
    }

    pub fn is_stdout(&self) -> bool {
        matches!(self, Self::Stdout)
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::File(_))
    }

    /// The width of the terminal, if this is one.
    pub fn columns(&self) -> Option<usize> {
        let (width, _) =
            terminal_size::terminal_size_of(io::stdout()).filter(|_| self.is_stdout())?;
        Some(width.0.into())
    }

    /// Whether this is stdout, and a pipe whose reader has left.
    pub fn has_lost_its_reader(&self) -> bool {
        let stdout = io::stdout();
        let mut polled = [PollFd::new(&stdout, PollFlags::OUT)];
        self.is_stdout()
            && poll(&mut polled, Some(&Timespec::default())).is_ok()
            && polled[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
    }

    /// Writes the whole report. Colour codes are kept only for a terminal that wants them.
    pub fn write(&self, report: &str) -> Result<Written> {
        let plain = || anstream::adapter::strip_str(report).to_string();
        let (written, name) = match self {
            Self::Stdout => {
                let mut out = anstream::stdout().lock();
                (out.write_all(report.as_bytes()).and_then(|()| out.flush()), Path::new("stdout"))
            }
            Self::File(path) => {
                // An input may have been found since, such as a file that only a login reads.
                files::claim_output(path)?;
                (replace(path, &plain()), path.as_path())
            }
            Self::Stream(path) => {
                let stream = File::options().append(true).open(path);
                (stream.and_then(|mut stream| stream.write_all(plain().as_bytes())), path.as_path())
            }
        };
        match written {
            Ok(()) => Ok(Written::All),
            Err(e) if e.kind() == io::ErrorKind::BrokenPipe => Ok(Written::PipeClosed),
            Err(e) => Err(failed!("cannot write the result to {}: {e}", name.display())),
        }
    }

    /// Like [`Output::write`], but falls back to stdout so that the report is not lost. That is
    /// still an error.
    pub fn deliver(&self, report: &str) -> Result<()> {
        match self.write(report) {
            Err(error) if !self.is_stdout() && Self::Stdout.write(report).is_ok() => {
                Err(failed!("{error}; it went to stdout instead"))
            }
            written => written.map(drop),
        }
    }
}

/// A temporary file in the directory of `path`, from where it can be renamed atomically.
fn temporary_file_for(path: &Path) -> io::Result<NamedTempFile> {
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    let mut builder = tempfile::Builder::new();
    builder.prefix(".fetchscope-").permissions(Permissions::from_mode(0o666));
    builder.tempfile_in(directory.unwrap_or(Path::new(".")))
}

/// Replaces the file atomically, and keeps its permissions.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let file = temporary_file_for(path)?;
    if let Ok(old) = fs::metadata(path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    filled(file, text)?.persist(path).map(drop).map_err(|e| e.error)
}

fn filled(mut file: NamedTempFile, text: &str) -> io::Result<NamedTempFile> {
    file.as_file_mut().write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// Writes `STEM.json`, or else the first of `STEM-2.json`, `STEM-3.json` and so on that is free.
pub fn create_json(stem: &str, text: &str) -> io::Result<String> {
    let mut name = format!("{stem}.json");
    let mut file = filled(temporary_file_for(name.as_ref())?, text)?;
    let mut number = 1;
    loop {
        match file.persist_noclobber(&name) {
            Ok(_) => return Ok(name),
            Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => file = taken.file,
            Err(failure) => return Err(failure.error),
        }
        number += 1;
        name = format!("{stem}-{number}.json");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saves_under_one_name_each_get_a_file() {
        let directory = tempfile::tempdir().unwrap();
        let stem = &directory.path().join("watch").display().to_string();
        let texts = ["a", "b", "c", "d"];
        let names = std::thread::scope(|scope| {
            let saves = texts.map(|text| scope.spawn(move || create_json(stem, text).unwrap()));
            saves.map(|save| save.join().unwrap())
        });
        assert!(names.contains(&format!("{stem}.json")));
        assert_eq!(names.map(|name| fs::read_to_string(name).unwrap()), texts);
        assert_eq!(directory.path().read_dir().unwrap().count(), 4);
    }
}
