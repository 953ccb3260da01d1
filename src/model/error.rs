//! What can end a command early, and the exit codes.

/// A reason to end without a result. Each message names the cause and the fix.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// Bad arguments or a bad input file.
    #[error("{0}")]
    Usage(String),
    /// The cluster or this host let us down.
    #[error("{0}")]
    Failed(String),
    /// This host has run out of open files, threads, ports or memory.
    #[error("{0}")]
    Exhausted(String),
    /// The cluster would not let us log in.
    #[error("{0}")]
    Login(String),
    #[error("interrupted before anything was measured")]
    Interrupted,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn exit(&self) -> Exit {
        match self {
            Error::Usage(_) => Exit::Usage,
            Error::Failed(_) | Error::Exhausted(_) | Error::Login(_) => Exit::Failed,
            Error::Interrupted => Exit::Interrupted,
        }
    }

    /// Whether the cluster or this host is the cause, and not the user.
    pub fn is_failure(&self) -> bool {
        self.exit() == Exit::Failed
    }
}

/// Runs `work`, and turns a panic into an error, so that what was measured is not lost with it.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Error::Failed(format!("fetchscope itself failed ({message}); please report this"))
    })
}

/// Builds an [`Error::Usage`] as `format!` builds a string.
macro_rules! usage {
    ($($arg:tt)*) => { $crate::model::error::Error::Usage(format!($($arg)*)) };
}

/// Builds an [`Error::Failed`] as `format!` builds a string.
macro_rules! failed {
    ($($arg:tt)*) => { $crate::model::error::Error::Failed(format!($($arg)*)) };
}

pub(crate) use {failed, usage};

/// The exit codes, which scripts depend on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Ok = 0,
    /// The run failed or is incomplete.
    Failed = 1,
    Usage = 2,
    /// A gate found a problem.
    Problem = 3,
    /// A gate could not tell.
    Unknown = 4,
    Interrupted = 130,
}
