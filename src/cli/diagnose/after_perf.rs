//! The diagnosis that follows a run of `perf` with doubts, such as a slow disk or only a cold cache.

use std::collections::BTreeSet;

use crate::analysis::is_decided;
use crate::cli::console;
use crate::cli::judge::judged;
use crate::cli::progress::LiveView;
use crate::kafka::cluster::Cluster;
use crate::measure::Selection;
use crate::measure::diagnose::{self, Budget, Limiter};
use crate::model::error::{Error, Result};
use crate::model::{PartitionRow, Run};
use crate::report::diagnose::cost;
use crate::system::clock::Instant;

/// More would take so long that it is the user's to decide.
const MAX_BROKERS: usize = 20;

/// `None` if none could be made whole. The reading stands without it.
pub fn diagnosis(cluster: &mut Cluster, read: &Run) -> Option<Run> {
    (2..=MAX_BROKERS).contains(&read.brokers.len()).then_some(())?;
    match measure(cluster, read) {
        Ok(run) => Some(run).filter(|run| !run.is_incomplete() && !cluster.stop().is_raised()),
        Err(Error::Interrupted) => None,
        Err(error) => {
            console::warning(&format!("the diagnosis after the reading failed: {error}"));
            None
        }
    }
}

fn measure(cluster: &mut Cluster, read: &Run) -> Result<Run> {
    let launched = Instant::now();
    let topics = BTreeSet::from_iter(read.partitions.iter().map(|row| row.topic.clone()));
    let selection = Selection {
        topics: topics.into_iter().collect(),
        partitions: Some(read.partitions.iter().map(PartitionRow::id).collect()),
        brokers: Some(read.brokers.iter().map(|row| row.broker.id).collect()),
        ..Selection::default()
    };
    let default_rate = read.settings.options.rate.unwrap_or(u64::MAX).min(diagnose::DEFAULT_RATE);
    let budget = Budget { default_rate, ..Budget::default() };
    let experiment = diagnose::plan(cluster, &selection, budget, &Limiter::default(), None)?;
    console::note(&format!(
        "The reading alone cannot clear every broker, so a diagnosis follows; --no-diagnosis skips it. {}",
        cost(&experiment.outline())
    ));
    diagnose::run(cluster, &experiment, launched, &LiveView::default(), is_decided).map(judged)
}
