//! Reads logs through, to make sure that they hold only records with one key.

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

impl Cluster {
    /// Whether all records in these ranges have `key`, or why that could not be found out.
    pub fn all_have_key(&mut self, ranges: Ranges, key: &[u8]) -> Result<Result<bool, String>> {
        let mut by_leader = BTreeMap::<_, Ranges>::new();
        for range in ranges.into_iter().filter(|(_, offsets)| !offsets.is_empty()) {
            let Some(leader) = self.topology.leader(&range.0) else {
                return Ok(Err(format!("{} has no leader", range.0)));
            };
            by_leader.entry(leader).or_default().push(range);
        }
        let read = async |connection: &mut Connection, ranges: &Ranges| {
            read(connection, ranges, key).await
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
    key: &[u8],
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
            offset = match counter.all_have_key(records, key) {
                Ok((false, _)) => return Ok(Ok(false)),
                Ok((true, Some(next))) if next > offset => next,
                Ok(_) => return Ok(Err(format!("the leader of {id} sent no records"))),
                Err(why) => return Ok(Err(why.to_string())),
            };
        }
    }
    Ok(Ok(true))
}
