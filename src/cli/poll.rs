//! The polling loop of `lag` and `diagnose`.

use std::time::{Duration, Instant};

use super::console;
use super::destination::Destination;
use super::exporter::Publisher;
use crate::model::error::{Error, Result};
use crate::system::stop::Stop;

/// When to poll.
pub struct Schedule<'a> {
    pub interval: Duration,
    pub end: Option<Instant>,
    /// Whether the next poll is due before its time.
    pub is_urgent: &'a dyn Fn() -> bool,
}

/// How often [`Schedule::is_urgent`] is asked.
const URGENCY_INTERVAL: Duration = Duration::from_millis(100);

/// Calls `poll` at each `interval` until it returns `true` with its result, and returns the last
/// result.
///
/// If a poll has succeeded before, or metrics are exported, a failed poll is only a warning until
/// `end`: monitoring is needed most while the cluster is failing.
pub fn poll_loop<T>(
    Schedule { interval, end, is_urgent }: Schedule,
    destination: &Destination,
    publisher: &Publisher,
    stop: &Stop,
    mut poll: impl FnMut() -> Result<(T, bool)>,
) -> Result<Option<T>> {
    let mut due = Instant::now();
    let mut last = None;
    loop {
        match poll() {
            Ok((result, true)) => return Ok(Some(result)),
            Ok((result, false)) => last = Some(result),
            Err(Error::Interrupted) => return Ok(last),
            Err(error) => {
                publisher.failed();
                destination.note_failure(&error);
                let may_continue =
                    last.is_some() || publisher.is_active() || destination.has_textfile();
                if !may_continue
                    || matches!(error, Error::Usage(_))
                    || end.is_some_and(|end| Instant::now() >= end)
                {
                    return Err(error);
                }
                console::warning(&error.to_string());
            }
        }
        due = (due + interval).max(Instant::now());
        while !stop.is_raised() && !destination.is_closed() && Instant::now() < due {
            if is_urgent() {
                due = Instant::now();
            }
            let _ = stop.sleep(due.saturating_duration_since(Instant::now()).min(URGENCY_INTERVAL));
        }
        if stop.is_raised() || destination.is_closed() {
            return Ok(last);
        }
    }
}
