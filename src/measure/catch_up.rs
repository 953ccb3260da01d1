//! One fetch of a consumer that is catching up.

use std::time::Duration;

use super::diagnose::within;
use super::lane::TIMEOUT;
use crate::kafka::protocol::batch::Batches;
use crate::kafka::protocol::fetch::{Bodies, Options, Position, Replica};
use crate::kafka::protocol::{Connection, ProtocolError, Timing, error_name};
use crate::model::TopicPartition;

/// What a consumer asks of one partition by default.
pub const FETCH_BYTES: u32 = 1 << 20;

pub struct Chunk {
    pub timing: Timing,
    /// `None` if there were no records: the log ends there, or no longer has that offset.
    pub next_offset: Option<i64>,
    pub is_throttled: bool,
}

/// It keeps none of the records.
pub async fn fetch(
    connection: &mut Connection,
    (id, offset): (&TopicPartition, i64),
    bytes: u32,
    replica: Replica,
) -> Result<Chunk, ProtocolError> {
    let out_of_range = kafka_protocol::ResponseError::OffsetOutOfRange.code();
    let options = Options { bodies: Bodies::None, ..Options::new(bytes, replica, Duration::ZERO) };
    let from = [Position { id, offset, leader_epoch: -1 }];
    let (timing, response) = within(TIMEOUT, connection.fetch(from, options)).await?;
    let part = response.partitions.first();
    let errors = [response.error].into_iter().chain(part.map(|part| part.error));
    if let Some(code) = errors.into_iter().find(|code| ![0, out_of_range].contains(code)) {
        return Err(ProtocolError::Refused(format!(
            "reading {id} failed with {}",
            error_name(code)
        )));
    }
    let last = part.and_then(|part| Batches(part.records).flatten().last());
    let next_offset = last.map(|batch| batch.next_offset).filter(|&next| next > offset);
    Ok(Chunk { timing, next_offset, is_throttled: !response.throttle.is_zero() })
}
