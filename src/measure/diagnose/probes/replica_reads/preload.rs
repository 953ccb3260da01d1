//! Brings the rest of a large batch into a broker's page cache without holding up its network thread.
//!
//! To find an offset by its time, Kafka reads the whole batch on a request handler. The time that this
//! takes is what the network thread would have waited for the disk.

use std::ops::Range;

use crate::kafka::cluster::offset_at;
use crate::kafka::protocol::{Connection, ProtocolError};
use crate::model::{Millis, TopicPartition};
use crate::system::clock::{Instant, Mark};

pub struct Preloaded {
    /// Beyond the same look-up from the page cache, which has to open the batch too.
    pub waited: Millis,
    /// Where timestamps are out of order, the broker reads an earlier batch.
    pub is_cached: bool,
}

/// The batch has these `offsets` and that latest `timestamp`. `None` if the broker does not tell, or this
/// process stood still.
pub async fn preload(
    connection: &mut Connection,
    id: &TopicPartition,
    (offsets, timestamp): (Range<i64>, i64),
) -> Result<Option<Preloaded>, ProtocolError> {
    // The broker would look for a batch without timestamps from the start of the log.
    if timestamp < 0 || connection.throttle_left().is_some() {
        return Ok(None);
    }
    let (start, mark) = (Instant::now(), Mark::now());
    let Some(found) = offset_at(connection, id, timestamp).await? else { return Ok(None) };
    let first = start.elapsed();
    offset_at(connection, id, timestamp).await?;
    let waited = first.saturating_sub(start.elapsed().saturating_sub(first)).into();
    Ok((!mark.has_stood_still()).then(|| Preloaded { waited, is_cached: offsets.contains(&found) }))
}
