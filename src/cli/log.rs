//! Writes the events of `tracing` to stderr: warnings always, and the rest with `-v` or `-vv`.

use std::fmt::{Debug, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::console;
use crate::model::error::Result;
use crate::system::limits;

/// Lines wait for a thread of their own, so that a slow terminal holds up no timed request. Beyond
/// this many, they are dropped and counted.
const MAX_WAITING: usize = 4096;

static WAITING: OnceLock<SyncSender<Line>> = OnceLock::new();
static DROPPED: AtomicU64 = AtomicU64::new(0);

enum Line {
    Text(String),
    /// Answered once the lines before it are written.
    Flush(SyncSender<()>),
}

struct ToStderr;

impl<S: Subscriber> Layer<S> for ToStderr {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| {
            let _ = write!(message, "{value:?}");
        });
        if *event.metadata().level() <= Level::WARN {
            console::warning(&message);
        } else if let Some(waiting) = WAITING.get() {
            let line = format!("{} {message}", jiff::Timestamp::now().strftime("%H:%M:%S%.3fZ"));
            if waiting.try_send(Line::Text(line)).is_err() {
                DROPPED.fetch_add(1, Ordering::Relaxed);
            }
        }
    }
}

pub fn start(verbosity: u8) -> Result<()> {
    let level = [Level::WARN, Level::INFO, Level::DEBUG][usize::from(verbosity.min(2))];
    // The events of other crates could hold secrets.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let subscriber = tracing_subscriber::registry().with(ToStderr).with(ours);
    if tracing::subscriber::set_global_default(subscriber).is_err() || verbosity == 0 {
        return Ok(());
    }
    let (send, lines) = sync_channel(MAX_WAITING);
    WAITING.get_or_init(|| send);
    limits::spawn("log", move || {
        for line in lines {
            match DROPPED.swap(0, Ordering::Relaxed) {
                0 => {}
                count => console::note(&format!("({count} lines of this log were dropped)")),
            }
            match line {
                Line::Text(text) => console::note(&text),
                Line::Flush(done) => drop(done.send(())),
            }
        }
    })
}

pub fn is_verbose() -> bool {
    WAITING.get().is_some()
}

/// Waits until what has been logged is written.
pub fn flush() {
    let (done, wait) = sync_channel(1);
    if WAITING.get().is_some_and(|waiting| waiting.send(Line::Flush(done)).is_ok()) {
        let _ = wait.recv_timeout(Duration::from_secs(5));
    }
}
