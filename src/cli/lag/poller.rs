//! Makes one poll of `lag` after another, and in a watch shows and writes each.

use std::collections::BTreeSet;

use super::LagArgs;
use super::live::LiveLag;
use super::watch::Watch;
use crate::cli::console;
use crate::cli::destination::Destination;
use crate::kafka::cluster::Cluster;
use crate::kafka::config::Settings;
use crate::model::error::{Error, Result};
use crate::model::{Lag, name};
use crate::report::events::clock;
use crate::report::{self, Format};
use crate::system::stop::Stop;

/// A watch prints warnings when their kind first comes up.
const MAX_NEW_WARNINGS: usize = 5;

pub struct Poller<'a> {
    pub args: &'a LagArgs,
    pub settings: &'a Settings,
    pub stop: &'a Stop,
    pub destination: &'a Destination,
    pub live: Option<&'a LiveLag>,
    pub watch: Watch,
    pub state: State,
}

/// What is kept from one poll to the next.
#[derive(Default)]
pub struct State {
    cluster: Option<Cluster>,
    /// The codes of the last poll's warnings.
    warned: BTreeSet<String>,
    latest: Option<Lag>,
    /// `latest`, marked as outdated, while polls fail.
    pub outdated: Option<Lag>,
}

impl Poller<'_> {
    pub fn poll(&mut self) -> Result<Lag> {
        let cluster = match &mut self.state.cluster {
            Some(cluster) => cluster,
            none => {
                let mut connected = Cluster::connect(self.settings, self.stop)?;
                connected.require_topics(&self.args.topic)?;
                none.insert(connected)
            }
        };
        let polled = self.watch.poll(cluster);
        match &polled {
            Ok(lag) if self.args.time.watch => self.show(lag)?,
            Err(failure) if failure.is_failure() => self.show_as_outdated(failure)?,
            _ => {}
        }
        polled
    }

    fn show(&mut self, lag: &Lag) -> Result<()> {
        let State { warned, latest, outdated, .. } = &mut self.state;
        (*latest, *outdated) = (Some(lag.clone()), None);
        if let Some(live) = self.live {
            live.show(lag);
        } else if self.destination.output_of(Format::Table).is_some() {
            console::note(&format!("Lag at {} UTC:", clock(lag.at)));
        }
        let new = lag.warnings.iter().filter(|it| !warned.contains(&name(it.code)));
        new.take(MAX_NEW_WARNINGS).for_each(|warning| console::warning(&warning.message));
        *warned = lag.warnings.iter().map(|warning| name(warning.code)).collect();
        self.destination.deliver_next(lag, &|_, output| self.live.is_none() || output.is_file())
    }

    fn show_as_outdated(&mut self, failure: &Error) -> Result<()> {
        let Some(latest) = &self.state.latest else { return Ok(()) };
        let lag = self.state.outdated.insert(report::lag::outdated(latest, failure));
        if let Some(live) = self.live {
            live.show(lag);
        }
        self.destination
            .deliver_next(lag, &|format, output| output.is_file() && format != Format::Prometheus)
    }
}
