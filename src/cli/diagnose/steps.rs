//! Measures in one step, or in a large cluster in two: a screening, then a close look.

use crate::analysis::{is_decided, screening};
use crate::cli::judge::judged;
use crate::cli::progress::LiveView;
use crate::kafka::cluster::Cluster;
use crate::measure::diagnose::{self, Experiment};
use crate::model::error::Result;
use crate::model::{BrokerId, Run};
use crate::system::clock::Instant;

/// A close look takes in the `wanted` brokers whether they stand out or not.
pub fn measure(
    cluster: &mut Cluster,
    experiment: &Experiment,
    wanted: &[BrokerId],
    launched: Instant,
) -> Result<Run> {
    let view = LiveView::default();
    if experiment.close_look_duration.is_none() {
        return diagnose::run(cluster, experiment, launched, &view, is_decided);
    }
    let mut run = diagnose::run(cluster, experiment, launched, &view, screening::has_enough)?;
    if cluster.stop().is_raised() || run.is_incomplete() {
        return Ok(run);
    }
    let suspects = wanted.iter().copied().chain(screening::standing_out(&run));
    let screened = run.probes.as_ref();
    if let Some(close) =
        screened.and_then(|s| experiment.close_look(suspects, s, cluster.topology()))
    {
        let close_look = diagnose::run(cluster, &close, Instant::now(), &view, is_decided)?;
        run.close_look = Some(Box::new(judged(close_look)));
    }
    Ok(run)
}
