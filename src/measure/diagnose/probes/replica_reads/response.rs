//! Checks and counts what a replica has sent in a round.

use kafka_protocol::ResponseError;

use super::fetcher::ProbeError;
use crate::kafka::protocol::batch::{BatchError, Batches};
use crate::kafka::protocol::records::{self, CountRange, Counted, RecordCounter};
use crate::kafka::protocol::{ProtocolError, error_problem, fetch};
use crate::model::{BatchCount, Problem, ProblemKind};

pub fn count_batches(response: &fetch::Response) -> BatchCount {
    let mut count = BatchCount::default();
    let batches = response.partitions.iter().flat_map(|part| Batches(part.records).flatten());
    for batch in batches.filter(|batch| !batch.is_control()) {
        let bytes = batch.bytes() as u64;
        count.add(BatchCount { batches: 1, records: batch.count.into(), bytes });
    }
    count
}

/// The outer error is this host's own.
pub fn count(
    response: &fetch::Response,
    from: fetch::Position,
    counter: &mut RecordCounter,
) -> Result<Result<Counted, ProbeError>, ProtocolError> {
    let part = match with_records(response, from) {
        Ok(part) => part,
        Err(error) => return Ok(Err(error)),
    };
    let checked = part.check_offsets(from.offset).and_then(|()| records::verify(part.records));
    let all = CountRange { from: from.offset, end: i64::MAX, max_records: u64::MAX };
    Ok(match checked.and_then(|()| counter.count(part.records, &[], all)) {
        Ok(counted) => Ok(counted),
        Err(BatchError::Exhausted(exhausted)) => return Err(exhausted.into()),
        Err(why @ BatchError::Corrupt(_)) => Err(failed_fetch(from, why.problem())),
        // The times hold even for batches that cannot be counted, such as the oldest formats.
        Err(_) => Ok(Counted { records: 0, payload_bytes: None, next_offset: from.offset + 1 }),
    })
}

fn with_records<'a>(
    response: &'a fetch::Response,
    from: fetch::Position,
) -> Result<&'a fetch::Partition<'a>, ProbeError> {
    if !response.throttle.is_zero() {
        return Err(ProbeError::Throttled(response.throttle));
    }
    let part = response.partitions.first();
    let code = part.map_or(response.error, |part| part.error);
    match (ResponseError::try_from_code(code), part) {
        (None, Some(part)) if !part.records.is_empty() => Ok(part),
        (None, Some(part)) if part.redirect.is_some() => Err(ProbeError::Redirected),
        // A follower that trails has nothing there yet.
        (None, Some(part)) if part.high_watermark <= from.offset => Err(ProbeError::OffsetMissing),
        (None, _) => Err(failed_fetch(
            from,
            ProblemKind::BadResponse.because("it responded without records"),
        )),
        (Some(ResponseError::OffsetOutOfRange | ResponseError::OffsetNotAvailable), _) => {
            Err(ProbeError::OffsetMissing)
        }
        (Some(ResponseError::NotLeaderOrFollower | ResponseError::ReplicaNotAvailable), _) => {
            Err(ProbeError::NotLeader)
        }
        (Some(_), _) => Err(failed_fetch(from, error_problem("it", code))),
    }
}

fn failed_fetch(from: fetch::Position, problem: Problem) -> ProbeError {
    ProbeError::Failed(problem.kind.because(format!("in a fetch of {}, {problem}", from.id)))
}
