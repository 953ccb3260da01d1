//! This host's limits on open files, threads, ports and memory. Reaching one is never a broker's
//! fault, so it ends a command with an error of its own.

use std::io;
use std::thread::{Builder, Scope, ScopedJoinHandle};

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::model::error::{Error, Result};

/// The files that any command has open beside its connections.
const BASE_OPEN_FILES: u64 = 64;

/// What this host has run out of.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Exhausted {
    #[error(
        "this process has run out of open files; raise `ulimit -n`, which is {}",
        max_open_files()
    )]
    OpenFiles,
    #[error("this host has run out of open files; see the sysctl fs.file-max")]
    SystemOpenFiles,
    #[error(
        "this process cannot start another thread; raise `ulimit -u`, `ulimit -v` or the \
         container's limit on processes, or lower --concurrency"
    )]
    Threads,
    #[error(
        "this process has run out of memory; raise `ulimit -v` or the container's limit, or lower \
         --fetch-size or --concurrency"
    )]
    Memory,
    #[error("this host has no free source port; see the sysctl net.ipv4.ip_local_port_range")]
    Ports,
}

impl Exhausted {
    /// What an error of a socket or a file says to be exhausted, if anything.
    pub fn of(error: &io::Error) -> Option<Self> {
        match Errno::from_io_error(error)? {
            Errno::MFILE => Some(Self::OpenFiles),
            Errno::NFILE => Some(Self::SystemOpenFiles),
            Errno::NOMEM | Errno::NOBUFS => Some(Self::Memory),
            _ => None,
        }
    }

    /// Tries to open a file, for libraries that do not say why they could not connect.
    pub fn now() -> Option<Self> {
        Self::of(&std::fs::File::open("/dev/null").err()?)
    }
}

impl From<Exhausted> for Error {
    fn from(exhausted: Exhausted) -> Self {
        Error::Exhausted(exhausted.to_string())
    }
}

fn max_open_files() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Raises the soft limit on open files as far as this process may.
pub fn raise_open_files() {
    let limit = getrlimit(Resource::Nofile);
    // macOS states no hard limit, and refuses more than this.
    let highest = limit.maximum.unwrap_or(10_240);
    if highest > max_open_files() {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(highest), ..limit });
    }
}

/// Fails unless this process may open `count` files for its connections. `less` says how to need
/// fewer.
pub fn require_open_files(count: usize, less: &str) -> Result<()> {
    let needed = count as u64 + BASE_OPEN_FILES;
    match max_open_files() {
        allowed if allowed >= needed => Ok(()),
        allowed => Err(Error::Exhausted(format!(
            "this run needs {needed} open files, and this process may have {allowed}; run \
             `ulimit -n {needed}` first, or {less}"
        ))),
    }
}

/// Starts a thread that nobody waits for.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    Builder::new().name(name.into()).spawn(work).map(drop).map_err(|_| Exhausted::Threads.into())
}

pub fn spawn_scoped<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    let spawned = Builder::new().name(name.into()).spawn_scoped(scope, work);
    spawned.map_err(|_| Exhausted::Threads.into())
}

/// Lengthens `buffer` with zeros, unless it is that long already.
pub fn grow(buffer: &mut Vec<u8>, size: usize) -> Result<(), Exhausted> {
    if let Some(more) = size.checked_sub(buffer.len()) {
        buffer.try_reserve_exact(more).map_err(|_| Exhausted::Memory)?;
        buffer.resize(size, 0);
    }
    Ok(())
}
