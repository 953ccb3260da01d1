//! Counts the records of a response, and moves the cursors past them.

use kafka_protocol::ResponseError;

use crate::kafka::cluster;
use crate::kafka::protocol::batch::{BatchError, Batches};
use crate::kafka::protocol::records::{Counted, RecordCounter};
use crate::kafka::protocol::{ProtocolError, error_problem, fetch};
use crate::measure::perf::engine::LeaseRecorder;
use crate::measure::perf::engine::decoder::Decoder;
use crate::measure::perf::scheduler::{Cursor, Lease, PartitionError};
use crate::model::ProblemKind;
use crate::system::clock::Instant;

/// Returns whether any cursor moved or got an error.
pub fn count_response(
    response: &fetch::Response,
    lease: &mut Lease,
    counter: &mut RecordCounter,
    recorder: &mut LeaseRecorder,
) -> Result<bool, ProtocolError> {
    let mut progress = false;
    // Partitions come back in the order of the request, so each search starts at the last
    // match.
    let mut at = 0;
    for part in &response.partitions {
        let matches = |c: &Cursor| c.id.partition == part.partition && c.id.topic == part.topic;
        let count = lease.cursors.len();
        let Some(found) = (at..at + count).map(|i| i % count).find(|&i| matches(&lease.cursors[i]))
        else {
            continue;
        };
        at = found;
        progress |= count_partition(part, &mut lease.cursors[found], counter, recorder)?;
    }
    // A full response holds only the first partitions, so those that were served go to the
    // back.
    let served = response.partitions.iter().filter(|part| !part.records.is_empty()).count();
    let count = lease.cursors.len();
    lease.cursors.rotate_left(served % count);
    Ok(progress)
}

/// Counts one partition of a response. Returns whether its cursor moved or got an error.
fn count_partition(
    part: &fetch::Partition,
    cursor: &mut Cursor,
    counter: &mut RecordCounter,
    recorder: &mut LeaseRecorder,
) -> Result<bool, ProtocolError> {
    if !cursor.is_open() {
        return Ok(false);
    }
    if part.error != 0 {
        cursor.error = Some(partition_error(part.error, &cursor.id.topic));
        return Ok(true);
    }
    // Without decoding, one batch of each lease is checked: a broker that corrupts all must show.
    let checked = match Batches(part.records).next() {
        Some(Ok(batch)) if !recorder.has_records() => batch.verify().map_err(BatchError::from),
        _ => Ok(()),
    };
    let counted =
        checked.and_then(|()| counter.count(part.records, &part.aborted, cursor.wanted()));
    // A false length would hold the cursor where it is, and a false offset would take it to the end.
    let counted = counted.and_then(|counted| {
        match [cursor.position, cursor.end].contains(&counted.next_offset) {
            true => part.check_offsets(cursor.position).map(|()| counted),
            false => Ok(counted),
        }
    });
    apply(counted, Instant::now(), cursor, recorder)
}

/// Where the next fetch starts, by the headers of a response that is sound and is not the last.
pub fn offset_to_go_on_from(part: &fetch::Partition, cursor: &Cursor) -> Option<i64> {
    let is_ours =
        part.error == 0 && cursor.id.partition == part.partition && cursor.id.topic == part.topic;
    let mut next_offset = cursor.position;
    let mut records = 0;
    for batch in Batches(part.records) {
        let batch = batch.ok()?;
        next_offset = next_offset.max(batch.next_offset);
        records += u64::from(batch.count);
    }
    let goes_on =
        (cursor.position + 1..cursor.end).contains(&next_offset) && records < cursor.remaining;
    (is_ours && goes_on).then_some(next_offset)
}

pub fn finish_decoding(
    decoder: &mut Option<Decoder>,
    lease: &mut Lease,
    recorder: &mut LeaseRecorder,
) -> Result<(), ProtocolError> {
    match decoder.as_mut().and_then(Decoder::finish) {
        Some(decoded) => {
            apply(decoded.counted, Instant::now(), &mut lease.cursors[0], recorder).map(drop)
        }
        None => Ok(()),
    }
}

/// Returns whether the cursor moved or got an error.
pub fn apply(
    counted: Result<Counted, BatchError>,
    at: Instant,
    cursor: &mut Cursor,
    recorder: &mut LeaseRecorder,
) -> Result<bool, ProtocolError> {
    match counted {
        Ok(counted) if counted.next_offset == cursor.position => return Ok(false),
        Ok(Counted { records, payload_bytes, next_offset }) => {
            recorder.advance(cursor, next_offset, records, payload_bytes.unwrap_or(0), at);
        }
        Err(BatchError::Exhausted(exhausted)) => return Err(exhausted.into()),
        Err(why) => cursor.error = Some(PartitionError::Failed(why.problem())),
    }
    Ok(true)
}

pub fn partition_error(code: i16, topic: &str) -> PartitionError {
    let problem = error_problem("the broker", code);
    match ResponseError::try_from_code(code) {
        Some(ResponseError::OffsetOutOfRange) => PartitionError::OutOfRange,
        Some(ResponseError::TopicAuthorizationFailed) => PartitionError::Failed(
            ProblemKind::Other.because(cluster::acl_message("Read", "topic", topic)),
        ),
        Some(error) if error.is_retriable() && error != ResponseError::CorruptMessage => {
            PartitionError::Retriable(problem)
        }
        _ => PartitionError::Failed(problem),
    }
}
