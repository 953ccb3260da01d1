//! Reads logs through, to make sure that they hold only records of ours.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use kafka_protocol::ResponseError;

use super::{Cluster, acl_message};
use crate::kafka::protocol::records::RecordCounter;
use crate::kafka::protocol::{Connection, ProtocolError, error_name, fetch};
use crate::model::error::Result;
use crate::model::{TopicPartition, text};

/// The first fetch is small, since another's record usually shows at once.
const FIRST_FETCH: u32 = 16 << 10;
const LATER_FETCHES: u32 = 1 << 20;
const MAX_BYTES_PER_BROKER: u64 = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

type Ranges = Vec<(TopicPartition, Range<i64>)>;
/// It gets an offset, a key and a value.
type RecordTest = fn(i64, &[u8], &[u8]) -> bool;

impl Cluster {
    /// Whether all records in these ranges pass the test, or why that could not be found out.
    pub fn all_records(
        &mut self,
        ranges: Ranges,
        is_ours: RecordTest,
    ) -> Result<Result<bool, String>> {
        let mut by_leader = BTreeMap::<_, Ranges>::new();
        for range in ranges.into_iter().filter(|(_, offsets)| !offsets.is_empty()) {
            let Some(leader) = self.topology.leader(&range.0) else {
                return Ok(Err(format!("{} has no leader", range.0)));
            };
            by_leader.entry(leader).or_default().push(range);
        }
        let read = async |connection: &mut Connection, ranges: &Ranges| {
            read(connection, ranges, is_ours).await
        };
        let responses =
            self.with_timeout(TIMEOUT, |cluster| cluster.request_each(by_leader, read))?;
        let mut results =
            responses.into_iter().map(|(_, result)| result.map_err(|why| why.message).flatten());
        Ok(results.find(|result| *result != Ok(true)).unwrap_or(Ok(true)))
    }
}

async fn read(
    connection: &mut Connection,
    ranges: &Ranges,
    is_ours: RecordTest,
) -> Result<Result<bool, String>, ProtocolError> {
    let mut counter = RecordCounter::new(false);
    let mut bytes = 0;
    for (id, offsets) in ranges {
        let mut offset = offsets.start;
        while offset < offsets.end {
            if bytes > MAX_BYTES_PER_BROKER {
                return Ok(Err(format!(
                    "one broker has over {} of them",
                    text::size(MAX_BYTES_PER_BROKER)
                )));
            }
            let size = if bytes == 0 { FIRST_FETCH } else { LATER_FETCHES };
            let options = fetch::Options::new(size, fetch::Replica::Leader, Duration::from_secs(1));
            let (timing, response) = connection
                .fetch([fetch::Position { id, offset, leader_epoch: -1 }], options)
                .await?;
            bytes += timing.bytes;
            let (error, records) =
                response.partitions.first().map_or((0, &[][..]), |part| (part.error, part.records));
            if error == ResponseError::TopicAuthorizationFailed.code() {
                return Ok(Err(acl_message("Read", "topic", &id.topic)));
            } else if error != 0 {
                return Ok(Err(format!("the leader of {id} responded with {}", error_name(error))));
            }
            let mut all_pass = true;
            let test = |at, key: &[u8], value: &[u8]| all_pass &= is_ours(at, key, value);
            offset = match counter.visit(records, offset, test) {
                _ if !all_pass => return Ok(Ok(false)),
                Ok(next) if next > offset => next,
                Ok(_) => return Ok(Err(format!("the leader of {id} sent no records"))),
                Err(why) => return Ok(Err(why.to_string())),
            };
        }
    }
    Ok(Ok(true))
}
