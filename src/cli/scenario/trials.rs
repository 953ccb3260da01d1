//! Runs the trials of one load on one broker: a search, or set rates in turn.

use std::time::Duration;

use jiff::Timestamp;

use super::writes::LoadStep;
use crate::analysis::load::search::{self, Search};
use crate::analysis::load::{conclude, is_client_busy};
use crate::cli::console;
use crate::kafka::cluster::Cluster;
use crate::measure::load::{Load, Order, Scratch};
use crate::model::error::Result;
use crate::model::{LoadCapacity, LoadLimit, LoadTrial, MibPerSec};

/// A search starts so small that it can harm nobody.
const FIRST_RATE: MibPerSec = MibPerSec(2.0);

pub struct Trials<'a> {
    pub cluster: &'a mut Cluster,
    pub scratch: &'a mut Scratch,
    pub load: &'a mut Load,
    pub step: &'a LoadStep,
}

impl Trials<'_> {
    /// A trial that fails is kept in `trials` too, for its count of lost records.
    pub fn add(
        &mut self,
        trials: &mut Vec<LoadTrial>,
        rate: MibPerSec,
        duration: Duration,
        is_hold: bool,
    ) -> Result<()> {
        let order = Order { rate, duration, budget: self.step.budget, until: None };
        let tried = self.load.trial(self.cluster, self.scratch, order)?;
        let client_busy = is_client_busy(&tried.host, tried.thread_share);
        let trial = LoadTrial { is_hold, client_busy, ..tried.trial };
        let p99 = trial.p99().unwrap_or_default();
        tracing::info!(
            "asked for {}, got {} with a p99 of {p99}",
            rate.in_mb(),
            trial.mib_per_s.in_mb()
        );
        trials.push(trial);
        tried.failure.map_or(Ok(()), Err)
    }

    /// It is kept in `trials` only if it failed, or missed a record.
    pub fn warm_up(&mut self, trials: &mut Vec<LoadTrial>) -> Result<()> {
        if !self.step.warmup.is_zero() {
            self.add(trials, self.first_rate(), self.step.warmup, false)?;
            trials.pop_if(|trial| trial.records.lost <= Some(0) && trial.records.repeated == 0);
        }
        Ok(())
    }

    /// It goes no higher than the broker's disks, although its page cache would.
    pub fn search_from(&self, first: MibPerSec, found: &LoadCapacity) -> Search {
        let caps = [self.step.max_rate.map(MibPerSec::from_bytes_per_s), found.disk_rate()];
        Search {
            budget: found.budget_ms,
            first,
            max_rate: caps.into_iter().flatten().reduce(MibPerSec::min),
        }
    }

    pub fn first_rate(&self) -> MibPerSec {
        let lowest = self.step.rates.first().into_iter().chain(&self.step.max_rate).min();
        lowest.map_or(FIRST_RATE, |&rate| MibPerSec::from_bytes_per_s(rate).min(FIRST_RATE))
    }

    pub fn search(&mut self, found: &mut LoadCapacity, first: MibPerSec) -> Result<()> {
        let search = self.search_from(first, found);
        while let Some(next) = search.next(&found.trials) {
            if next.is_hold {
                console::note(&format!("Broker {}: holding {}", found.broker, next.rate.in_mb()));
            }
            let duration = if next.is_hold { self.step.hold } else { self.step.duration };
            self.add(&mut found.trials, next.rate, duration, next.is_hold)?;
        }
        Ok(())
    }

    /// Each rate begins at its time, if it has one. It goes no higher once the broker has fallen behind.
    pub fn ladder(
        &mut self,
        found: &mut LoadCapacity,
        rungs: impl IntoIterator<Item = (MibPerSec, Option<Timestamp>)>,
    ) -> Result<()> {
        for (rate, start) in rungs {
            start.map_or(Ok(()), |start| wait_until(self.cluster, start))?;
            self.add(&mut found.trials, rate, self.step.duration, true)?;
            if found
                .trials
                .last()
                .is_some_and(|it| search::is_saturated(it) || search::ends_search(it))
            {
                break;
            }
        }
        Ok(())
    }

    /// Measures the network by itself where that can name the limit.
    pub fn explain(&mut self, found: &mut LoadCapacity) -> Result<()> {
        let target = self.step.target_rate.map(MibPerSec::from_bytes_per_s);
        conclude(found, target);
        if found.limit_trial.is_some()
            && !matches!(found.limit, LoadLimit::Quota | LoadLimit::Space | LoadLimit::Client)
        {
            found.network = Some(self.load.network(self.cluster, self.step.max_rate)?);
            conclude(found, target);
        }
        Ok(())
    }
}

pub fn wait_until(cluster: &Cluster, time: Timestamp) -> Result<()> {
    cluster.stop().sleep(time.duration_since(Timestamp::now()).try_into().unwrap_or_default())
}
