//! Holds the newest metrics for the server and the push, each of which has a thread of its own.

mod collector;
mod server;

use std::net::SocketAddr;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::console;
use crate::kafka::protocol::login_failures;
use crate::model::error::Result;
use crate::model::lock;
use crate::report::formats::prometheus;
use crate::report::metrics::{Family, with_health};
pub use collector::Collector;

/// How long the last push may hold up the end of the process.
const FAREWELL: Duration = Duration::from_secs(3);

/// `None` before the first look, and empty after one that failed: stale figures would mislead.
#[derive(Default)]
struct Newest(Mutex<Option<Vec<Family>>>);

impl Newest {
    fn families(&self) -> Vec<Family> {
        let families = lock(&self.0).clone();
        let up = families.as_ref().is_none_or(|families| !families.is_empty());
        with_health(families.unwrap_or_default(), up, login_failures())
    }
}

pub struct Publisher {
    newest: Arc<Newest>,
    serves: bool,
    /// The push goes on while the sender lives, and the receiver learns when it has ended.
    push: Option<(Sender<()>, Receiver<()>)>,
}

impl Publisher {
    pub fn start(listen: Option<SocketAddr>, collector: Option<Collector>) -> Result<Self> {
        let newest = Arc::<Newest>::default();
        if let Some(address) = listen {
            let newest = newest.clone();
            let bound = server::serve(address, move || prometheus::render(&newest.families()))?;
            console::note(&format!("Serving metrics at http://{bound}/metrics"));
        }
        let push = collector.map(|collector| {
            let ((running, stopped), (pushing, pushed), newest) =
                (channel(), channel(), newest.clone());
            std::thread::spawn(move || {
                let (_pushing, mut warned, mut last): (Sender<()>, _, _) = (pushing, false, false);
                while !last {
                    last =
                        stopped.recv_timeout(collector.interval) != Err(RecvTimeoutError::Timeout);
                    let failure = collector.push(&newest.families()).err();
                    if let Some(why) = failure.as_ref().filter(|_| !warned) {
                        console::warning(&format!(
                            "the OTLP collector did not take the metrics: {why}"
                        ));
                    }
                    warned = failure.is_some();
                }
            });
            (running, pushed)
        });
        Ok(Self { newest, serves: listen.is_some(), push })
    }

    pub fn is_active(&self) -> bool {
        self.serves || self.push.is_some()
    }

    /// A way to publish from another thread.
    pub fn handle(&self) -> impl Fn(Vec<Family>) + Sync + use<> {
        let newest = self.newest.clone();
        move |families| *lock(&newest.0) = Some(families)
    }

    pub fn publish(&self, families: Vec<Family>) {
        self.handle()(families);
    }

    pub fn failed(&self) {
        self.publish(Vec::new());
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        if let Some((running, pushed)) = self.push.take() {
            drop(running);
            if pushed.recv_timeout(FAREWELL) == Err(RecvTimeoutError::Timeout) {
                console::warning("the OTLP collector did not answer the last push in time");
            }
        }
    }
}
