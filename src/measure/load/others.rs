//! Finds the brokers that other clients write to.

use std::time::Duration;

use crate::kafka::cluster::Cluster;
use crate::model::BrokerId;
use crate::model::error::Result;

/// By default, consumers commit this often, which is a write too.
const WATCH: Duration = Duration::from_secs(5);

/// Those on which a log grows, and those that do not tell.
pub fn in_use(cluster: &mut Cluster, brokers: &[BrokerId]) -> Result<Vec<BrokerId>> {
    let before = cluster.log_sizes(brokers)?;
    cluster.stop().sleep(WATCH)?;
    let after = cluster.log_sizes(brokers)?;
    let is_idle = |id: &BrokerId| {
        before.get(id).zip(after.get(id)).is_some_and(|(before, after)| {
            after.iter().all(|(log, size)| size <= before.get(log).unwrap_or(&0))
        })
    };
    Ok(brokers.iter().copied().filter(|id| !is_idle(id)).collect())
}
