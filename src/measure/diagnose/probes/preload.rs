//! Brings a batch into a broker's page cache without holding up its network thread.
//!
//! To find an offset by its time, Kafka reads the whole batch on a request handler. The time that this
//! takes is what the network thread would have waited for the disk.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::REQUEST_TIMEOUT;
use super::transfers::within;
use crate::kafka::cluster::offset_at;
use crate::kafka::protocol::{Connection, ProtocolError};
use crate::measure::diagnose::plan::Target;
use crate::model::{Millis, TopicPartition, lock};
use crate::system::clock::{Instant, Mark};

#[derive(Debug, Clone, Copy)]
pub struct Preloaded {
    /// One in that batch. Where timestamps are out of order, it may be an earlier one than was meant.
    pub offset: i64,
    /// Beyond the same look-up from the page cache, which has to open the batch too.
    pub waited: Millis,
}

/// The first batch with a record of that `timestamp` or later. `None` if the broker does not tell, or this
/// process stood still.
pub async fn preload(
    connection: &mut Connection,
    id: &TopicPartition,
    timestamp: i64,
) -> Result<Option<Preloaded>, ProtocolError> {
    // The broker would look for a batch without timestamps from the start of the log.
    if timestamp < 0 || connection.throttle_left().is_some() {
        return Ok(None);
    }
    let look_ups = async {
        let (start, mark) = (Instant::now(), Mark::now());
        let Some(offset) = offset_at(connection, id, timestamp).await? else { return Ok(None) };
        let first = start.elapsed();
        offset_at(connection, id, timestamp).await?;
        let waited = first.saturating_sub(start.elapsed().saturating_sub(first)).into();
        Ok((!mark.has_stood_still()).then_some(Preloaded { offset, waited }))
    };
    within(REQUEST_TIMEOUT, look_ups).await
}

/// Those of one broker's logs. No other batch can be looked up before a fetch has shown its timestamp.
/// Each can time the disk only once, so all probes share the result.
#[derive(Default)]
pub struct FirstBatches(Mutex<BTreeMap<TopicPartition, Preloaded>>);

impl FirstBatches {
    pub fn get(&self, id: &TopicPartition) -> Option<Preloaded> {
        lock(&self.0).get(id).copied()
    }

    /// Asks nothing if the batch is preloaded already, or may be in tiered storage.
    pub async fn preload(
        &self,
        connection: &mut Connection,
        target: &Target,
    ) -> Result<Option<Preloaded>, ProtocolError> {
        if !target.is_tiered
            && self.get(&target.id).is_none()
            && let Some(batch) = preload(connection, &target.id, 0).await?
        {
            lock(&self.0).entry(target.id.clone()).or_insert(batch);
        }
        Ok(self.get(&target.id))
    }
}
