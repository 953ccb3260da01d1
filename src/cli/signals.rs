//! Turns Ctrl-C and SIGTERM into a request to stop.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::model::error::{Exit, Result, failed};
use crate::system::limits;
use crate::system::runtime::{LocalRuntime, runtime};
use crate::system::stop::Stop;

/// Returns a [`Stop`] that Ctrl-C or SIGTERM raises. A second signal ends the process at once.
pub fn stop_on_signals() -> Result<Stop> {
    let stop = Stop::default();
    let runtime = runtime()?;

    let mut interrupt = listen(&runtime, SignalKind::interrupt())?;
    let mut terminate = listen(&runtime, SignalKind::terminate())?;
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
        exit_at_once();
    })?;
    Ok(stop)
}

/// SIGHUP and SIGQUIT still end the process at once, but give the terminal back first.
pub fn restore_terminal_on_signals() -> Result<()> {
    let runtime = runtime()?;
    let mut hangup = listen(&runtime, SignalKind::hangup())?;
    let mut quit = listen(&runtime, SignalKind::quit())?;
    limits::spawn("signals", move || {
        runtime.block_on(async {
            tokio::select! { _ = hangup.recv() => {}, _ = quit.recv() => {} }
        });
        exit_at_once();
    })
}

fn listen(runtime: &LocalRuntime, kind: SignalKind) -> Result<Signal> {
    let _context = runtime.enter();
    signal(kind).map_err(|e| failed!("cannot listen for signals: {e}"))
}

fn exit_at_once() {
    super::live::restore_terminal();
    std::process::exit(Exit::Interrupted as i32);
}
