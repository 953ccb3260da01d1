//! Finds the brokers that other clients may use.

use crate::kafka::cluster::Cluster;
use crate::model::BrokerId;
use crate::model::error::Result;

/// Those that hold a replica of any topic but `scratch`, or do not tell. Kafka shows no reader
/// that does not commit, nor a job that is about to begin, so a quiet log proves nothing.
pub fn in_use(cluster: &mut Cluster, brokers: &[BrokerId], scratch: &str) -> Result<Vec<BrokerId>> {
    let logs = cluster.all_logs(brokers)?;
    let is_empty =
        |id| logs.get(id).is_some_and(|logs| logs.iter().all(|it| &*it.topic == scratch));
    Ok(brokers.iter().filter(|id| !is_empty(*id)).copied().collect())
}
