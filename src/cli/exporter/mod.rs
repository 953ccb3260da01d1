//! Exports the latest metrics: one thread serves them to Prometheus, another pushes them over OTLP.

mod collector;
mod environment;
mod server;

use std::net::SocketAddr;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::console;
use crate::kafka::config::{LoginFailures, Settings};
use crate::model::error::Result;
use crate::model::lock;
use crate::report::Report;
use crate::report::formats::prometheus;
use crate::report::metrics::{Family, JobLabels, Process};
use crate::system::limits;
pub use collector::Collector;
pub use environment::Environment;

/// How long the last push may delay the end of the process.
const LAST_PUSH_TIMEOUT: Duration = Duration::from_secs(3);

/// A running command, as its own metrics describe it.
#[derive(Clone, Default)]
pub struct Job {
    labels: JobLabels,
    login_failures: LoginFailures,
}

impl Job {
    /// The parts of `subject` name what is measured.
    pub fn new(
        command: &str,
        subject: impl IntoIterator<Item = String>,
        settings: &Settings,
    ) -> Self {
        Self {
            labels: JobLabels::new(command, subject),
            login_failures: settings.login_failures.clone(),
        }
    }

    pub fn of_saved(result: &impl Report) -> Self {
        Self { labels: result.job(), ..Self::default() }
    }

    pub fn state(&self) -> Process {
        Process { job: self.labels.clone(), login_failures: self.login_failures.count() }
    }
}

/// The metrics that the server and the push thread read.
struct Latest {
    job: Job,
    /// `None` before the first poll. Empty after a failed one, since stale figures would mislead.
    families: Mutex<Option<Vec<Family>>>,
}

impl Latest {
    fn export(&self) -> Vec<Family> {
        let families = lock(&self.families).clone();
        let up = families.as_ref().is_none_or(|families| !families.is_empty());
        self.job.state().export(families.unwrap_or_default(), up)
    }
}

/// The thread that pushes to a collector. No message is sent on either channel: each signals by
/// being closed.
struct PushThread {
    /// Dropping this asks the thread to push once more and end.
    stop: Sender<()>,
    /// Closed when the thread has ended.
    ended: Receiver<()>,
}

impl PushThread {
    fn start(mut collector: Collector, latest: Arc<Latest>) -> Result<Self> {
        let (stop, stopped) = channel();
        let (running, ended) = channel();
        limits::spawn("otlp", move || {
            let runs_for = |time| stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            let mut warned = false;
            let mut is_last = false;
            while !is_last {
                is_last = !runs_for(collector.interval);
                let retry_for =
                    if is_last { LAST_PUSH_TIMEOUT * 2 / 3 } else { collector.interval };
                // The last push holds the verdict, so no retry of an earlier one may delay it.
                let wait = |time| {
                    if !is_last {
                        return runs_for(time);
                    }
                    std::thread::sleep(time);
                    true
                };
                let failure = collector.push(&latest.export(), retry_for, wait).err();
                // Only the first of several failures in a row gets a warning.
                if let Some(why) = failure.as_ref().filter(|_| !warned) {
                    console::warning(&format!(
                        "the OTLP collector did not take all the metrics: {why}"
                    ));
                }
                warned = failure.is_some();
            }
            drop(running);
        })?;
        Ok(Self { stop, ended })
    }
}

/// Hands a command's metrics to the exporters that its flags ask for, if any.
pub struct Publisher {
    latest: Arc<Latest>,
    serves: bool,
    push: Option<PushThread>,
}

impl Publisher {
    pub fn start(
        job: Job,
        listen: Option<SocketAddr>,
        collector: Option<Collector>,
    ) -> Result<Self> {
        let latest = Arc::new(Latest { job, families: Mutex::default() });
        if let Some(address) = listen {
            let latest = latest.clone();
            let bound = server::serve(address, move || prometheus::render(&latest.export()))?;
            console::note(&format!("Serving metrics at http://{bound}/metrics"));
        }
        let push =
            collector.map(|collector| PushThread::start(collector, latest.clone())).transpose()?;
        Ok(Self { latest, serves: listen.is_some(), push })
    }

    pub fn is_active(&self) -> bool {
        self.serves || self.push.is_some()
    }

    /// A function that publishes from another thread.
    pub fn handle(&self) -> impl Fn(Vec<Family>) + Sync + use<> {
        let latest = self.latest.clone();
        move |families| *lock(&latest.families) = Some(families)
    }

    pub fn publish(&self, families: Vec<Family>) {
        self.handle()(families);
    }

    /// Withdraws the last figures, and reports `up` as 0.
    pub fn failed(&self) {
        self.publish(Vec::new());
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        if let Some(PushThread { stop, ended }) = self.push.take() {
            drop(stop);
            if ended.recv_timeout(LAST_PUSH_TIMEOUT) == Err(RecvTimeoutError::Timeout) {
                console::warning("the OTLP collector did not respond to the last push in time");
            }
        }
    }
}
