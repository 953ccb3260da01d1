//! The progress bar, and other observers of a run in progress. Each has its own thread and only
//! reads snapshots, so a run is the same with and without them.

use std::io::IsTerminal;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::measure::{Progress, Recorder, Stage};
use crate::model::MIB;
use crate::model::error::catch_panic;
use crate::model::text::{self, figure};
use crate::system::limits;

/// Runs `work`, and meanwhile calls `poll` at every multiple of `interval`.
pub fn poll_during<T>(
    interval: Duration,
    mut poll: impl FnMut() + Send,
    work: impl FnOnce() -> T,
) -> T {
    std::thread::scope(|scope| {
        let (working, done) = channel::<()>();
        let view = move || {
            let mut due = Instant::now() + interval;
            while done.recv_timeout(due.saturating_duration_since(Instant::now()))
                == Err(RecvTimeoutError::Timeout)
            {
                poll();
                due = (due + interval).max(Instant::now());
            }
        };
        // The measuring goes on without it.
        let warn = |why: &dyn std::fmt::Display| tracing::warn!("live updates have stopped: {why}");
        if let Err(why) = limits::spawn_scoped(scope, "view", move || {
            catch_panic(view).inspect_err(|why| warn(why))
        }) {
            warn(&why);
        }
        let result = work();
        drop(working);
        result
    })
}

/// An interval, and a function that reads the recorder of a run in progress at that interval.
pub type Watcher<'a> = (Duration, &'a (dyn Fn(&Recorder) + Sync));

/// A progress bar, and the watchers that are called while `perf` measures.
#[derive(Default)]
pub struct LiveView<'a> {
    pub watchers: Vec<Watcher<'a>>,
}

impl Progress for LiveView<'_> {
    fn during<T>(&self, stage: Stage, work: impl FnOnce() -> T) -> T {
        match stage {
            Stage::WarmingUp { recorder, duration } => {
                fetch_bar("Warming up", recorder, None, Some(duration), work)
            }
            Stage::Reading { recorder, records, duration } => {
                with_watchers(&self.watchers, recorder, || {
                    fetch_bar("Reading", recorder, records, duration, work)
                })
            }
            Stage::Diagnosing { recorder, duration, is_screening } => {
                let title = if is_screening { "Screening" } else { "Diagnosing" };
                fetch_bar(title, recorder, None, Some(duration), work)
            }
            Stage::Writing { written, records } => {
                let state = || {
                    let written = written.load(Ordering::Relaxed);
                    (written as f64 / records as f64, text::counted(written, "record"))
                };
                bar("Writing", state, work)
            }
        }
    }
}

/// Runs `work` with each watcher on a thread of its own.
fn with_watchers<T>(watchers: &[Watcher], recorder: &Recorder, work: impl FnOnce() -> T) -> T {
    match watchers.split_first() {
        None => work(),
        Some(((interval, poll), rest)) => {
            let rest: Box<dyn FnOnce() -> T> = Box::new(|| with_watchers(rest, recorder, work));
            poll_during(*interval, || poll(recorder), rest)
        }
    }
}

/// Runs `work` under a bar on stderr, if that is a terminal. `state` gives the share done and a
/// line of text.
fn bar<T>(title: &str, state: impl Fn() -> (f64, String) + Sync, work: impl FnOnce() -> T) -> T {
    const STEPS: f64 = 1000.0;
    if !std::io::stderr().is_terminal() || super::console::is_held() || super::log::is_verbose() {
        return work();
    }
    let style = ProgressStyle::with_template("{prefix} [{bar:20}] {elapsed:>3} {wide_msg}");
    let style = style.expect("the template is valid").progress_chars("=> ");
    let bar =
        ProgressBar::new(STEPS as u64).with_style(style).with_prefix(text::escape_controls(title));
    let draw = || {
        let (done, line) = state();
        bar.set_message(line);
        bar.set_position((done.min(1.0) * STEPS) as u64);
    };
    let result = poll_during(Duration::from_millis(200), draw, work);
    bar.finish_and_clear();
    result
}

/// A bar for fetching that ends after `records` or `duration`, whichever comes first.
fn fetch_bar<T>(
    title: &str,
    recorder: &Recorder,
    records: Option<u64>,
    duration: Option<Duration>,
    work: impl FnOnce() -> T,
) -> T {
    let state = || {
        let brokers = recorder.snapshot(|stats| (stats.volume(), stats.fetch_ms().median()));
        let read: u64 = brokers.iter().map(|(_, (volume, _))| volume.records).sum();
        let bytes: u64 = brokers.iter().filter_map(|(_, (volume, _))| volume.wire_bytes).sum();
        let elapsed = recorder.origin().elapsed();
        let mut line = format!(
            "{}, {} MiB/s",
            text::counted(read, "record"),
            figure(bytes as f64 / MIB / elapsed.as_secs_f64())
        );
        let medians = brokers.iter().filter_map(|(id, (_, median))| Some((id, (*median)?)));
        if let Some((id, ms)) = medians.max_by(|a, b| a.1.total_cmp(&b.1)) {
            line += &format!(", highest p50 {ms} (broker {id})");
        }
        let by_records = records.map_or(0.0, |all| read as f64 / all.max(1) as f64);
        (by_records.max(duration.map_or(0.0, |all| elapsed.div_duration_f64(all))), line)
    };
    bar(title, state, work)
}
