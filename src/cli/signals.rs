//! Turns Ctrl-C and SIGTERM into a request to stop.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use crate::kafka::limits;
use crate::kafka::runtime::runtime;
use crate::kafka::stop::Stop;
use crate::model::error::{Exit, Result, failed};

/// Returns a [`Stop`] that Ctrl-C or SIGTERM raises. A second signal ends the process at once.
pub fn stop_on_signals() -> Result<Stop> {
    let stop = Stop::default();
    let runtime = runtime()?;
    let listen = |kind| {
        let _context = runtime.enter();
        signal(kind).map_err(|e| failed!("cannot listen for signals: {e}"))
    };
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let raised = stop.clone();
    limits::spawn("signals", move || {
        let mut next_signal = async || {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        };
        runtime.block_on(async {
            next_signal().await;
            raised.raise();
            // `timeout` and some shells deliver one signal twice, to the process and its group.
            // So a signal that follows at once does not count as a second one.
            let duplicates = async {
                loop {
                    next_signal().await;
                }
            };
            let _ = tokio::time::timeout(Duration::from_millis(200), duplicates).await;
            next_signal().await;
        });
        std::process::exit(Exit::Interrupted as i32);
    })?;
    Ok(stop)
}
