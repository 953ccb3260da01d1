//! A consumer at the end of one partition, which checks and times every record.

use std::sync::OnceLock;
use std::time::Duration;

use super::schedule::{Arrivals, Schedule};
use super::stamp::{Stamp, Tally};
use crate::kafka::protocol::fetch::{Options, Position, Replica};
use crate::kafka::protocol::records::RecordCounter;
use crate::kafka::protocol::{Connection, ProtocolError, error_name};
use crate::measure::catch_up::FETCH_BYTES;
use crate::measure::diagnose::{KEY, within};
use crate::measure::lane::TIMEOUT;
use crate::model::TopicPartition;
use crate::system::clock::{self, Instant};

/// How soon it notices that no more will come.
const LONG_POLL: Duration = Duration::from_millis(100);

pub struct Reader {
    id: TopicPartition,
    offset: i64,
    records: RecordCounter,
}

/// What one reader got in one trial.
#[derive(Default)]
pub struct Seen {
    pub arrivals: Arrivals,
    pub tally: Tally,
    /// In decoding.
    pub busy: Duration,
    pub is_throttled: bool,
}

impl Reader {
    pub fn new(id: TopicPartition) -> Self {
        Self { id, offset: 0, records: RecordCounter::new(true) }
    }

    /// Reads up to the offset `end`, which the producer sets when it is done.
    pub async fn run(
        &mut self,
        connection: &mut Connection,
        schedule: &Schedule,
        end: &OnceLock<i64>,
        seen: &mut Seen,
    ) -> Result<(), ProtocolError> {
        let options =
            Options { min_bytes: 1, ..Options::new(FETCH_BYTES, Replica::Leader, LONG_POLL) };
        let mut last_progress = Instant::now();
        let mut due = Vec::new();
        while end.get().is_none_or(|&end| self.offset < end) {
            clock::sleep(connection.throttle_left().unwrap_or_default()).await;
            let from = [Position { id: &self.id, offset: self.offset, leader_epoch: -1 }];
            let (timing, response) = within(TIMEOUT, connection.fetch(from, options)).await?;
            let arrived = timing.sent + timing.total;
            if !response.throttle.is_zero() {
                seen.is_throttled = true;
                schedule.cut();
            }
            let part = response.partitions.first();
            let failure =
                |why| ProtocolError::Refused(format!("reading {} failed: {why}", self.id));
            let code = part.map_or(response.error, |part| part.error);
            if code != 0 {
                return Err(failure(error_name(code)));
            }
            let mut has_foreign = false;
            let records = part.map_or(&[][..], |part| part.records);
            let next = self.records.visit(records, self.offset, |_, key, value| {
                match Stamp::of(value).filter(|_| key == KEY) {
                    Some(stamp) => {
                        seen.tally.note(stamp.sequence);
                        due.push(schedule.start + stamp.due);
                    }
                    None => has_foreign = true,
                }
            });
            let next = next.map_err(|why| failure(why.to_string()))?;
            if has_foreign {
                return Err(failure("another program writes to it".into()));
            }
            seen.arrivals.note(schedule, arrived, due.drain(..));
            seen.busy += arrived.elapsed();
            if next > self.offset || end.get().is_none() {
                last_progress = arrived;
            } else if last_progress.elapsed() > TIMEOUT {
                return Err(failure("records that were acknowledged do not come".into()));
            }
            self.offset = next;
        }
        Ok(())
    }
}
