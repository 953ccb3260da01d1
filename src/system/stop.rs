//! The signal to stop early, which every wait listens for.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::model::error::{Error, Result};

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
