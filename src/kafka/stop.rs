//! The signal to stop early, which every wait listens for, and the async runtime of each thread.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::sync::watch;

use crate::model::error::{Error, Result, failed};

#[derive(Debug, Clone)]
pub struct Stop(Arc<watch::Sender<bool>>);

impl Default for Stop {
    fn default() -> Self {
        Self(Arc::new(watch::Sender::new(false)))
    }
}

impl Stop {
    pub fn raise(&self) {
        self.0.send_replace(true);
    }

    pub fn is_raised(&self) -> bool {
        *self.0.borrow()
    }

    /// Runs `work` unless the stop comes first.
    pub async fn or<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut raised = self.0.subscribe();
        tokio::select! {
            biased;
            _ = raised.wait_for(|&raised| raised) => Err(Error::Interrupted),
            done = work => Ok(done),
        }
    }

    /// Blocks this thread for `time`, or until the stop.
    pub fn sleep(&self, time: Duration) -> Result<()> {
        let start = std::time::Instant::now();
        while !self.is_raised() {
            match time.checked_sub(start.elapsed()) {
                Some(left) => std::thread::sleep(left.min(Duration::from_millis(50))),
                None => return Ok(()),
            }
        }
        Err(Error::Interrupted)
    }
}

/// A single-threaded runtime. Each thread that talks to a broker has its own, so that no task
/// can delay another's clock reading.
pub struct LocalRuntime(Option<Runtime>);

pub fn runtime() -> Result<LocalRuntime> {
    let built = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = built.map_err(|e| failed!("cannot start an I/O loop: {e}; check `ulimit -n`"))?;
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
