//! The async runtime of each thread.

use tokio::runtime::Runtime;

use super::limits::Exhausted;
use crate::model::error::{Result, failed};

/// Each look-up under way takes a thread.
const MAX_DNS_LOOKUPS: usize = 32;

/// The files that a runtime keeps open.
pub const OPEN_FILES: usize = 4;

/// A single-threaded runtime. Each thread that talks to a broker has its own, so that no task
/// can delay another's clock reading.
pub struct LocalRuntime(Option<Runtime>);

pub fn runtime() -> Result<LocalRuntime> {
    let built = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_DNS_LOOKUPS)
        .build();
    let runtime = built.map_err(|e| {
        Exhausted::of(&e).map_or_else(|| failed!("cannot start an I/O loop: {e}"), Into::into)
    })?;
    Ok(LocalRuntime(Some(runtime)))
}

impl std::ops::Deref for LocalRuntime {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        self.0.as_ref().expect("the runtime is only taken on drop")
    }
}

impl Drop for LocalRuntime {
    /// A plain drop would wait for a DNS look-up that hangs.
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
