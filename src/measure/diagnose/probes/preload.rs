//! Brings a batch into a broker's page cache without holding up its network thread.
//!
//! To find an offset by its time, Kafka reads the whole batch on a request handler. The time that this
//! takes is what the network thread would have waited for the disk.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use super::REQUEST_TIMEOUT;
use super::transfers::within;
use crate::kafka::cluster::{OffsetSpec, own_record};
use crate::kafka::protocol::responses::ListedOffset;
use crate::kafka::protocol::{Connection, ProtocolError};
use crate::measure::diagnose::plan::Target;
use crate::model::{Millis, TopicPartition, lock};
use crate::system::clock::{Instant, Mark};

/// A search for a log's times widens or narrows by this factor with each look-up.
const SEARCH_STEP: i64 = 8;

#[derive(Debug, Clone, Copy)]
pub struct Preloaded {
    /// One in that batch. Where timestamps are out of order, it may be an earlier one than was meant.
    pub offset: i64,
    /// Beyond the same look-up from the page cache, which has to open the batch too.
    pub waited: Millis,
}

/// The look-ups on one broker. Only the first of each batch times the disk, so all probes share their times.
#[derive(Default)]
pub struct Preloads(Mutex<BTreeMap<(TopicPartition, i64), Duration>>);

type Found<T = ListedOffset> = Result<Option<T>, ProtocolError>;

impl Preloads {
    /// The first batch with a record of that `timestamp` or later.
    pub async fn timed(
        &self,
        connection: &mut Connection,
        id: &TopicPartition,
        timestamp: i64,
    ) -> Found<Preloaded> {
        let at = OffsetSpec::Time(timestamp);
        // The broker would look for a batch without timestamps from the start of the log.
        if timestamp < 0 || self.look_up(connection, id, at).await?.is_none() {
            return Ok(None);
        }
        let start = Instant::now();
        Ok(self.look_up(connection, id, at).await?.and_then(|ListedOffset { offset, .. }| {
            let first = lock(&self.0).remove(&(id.clone(), offset))?;
            Some(Preloaded { offset, waited: first.saturating_sub(start.elapsed()).into() })
        }))
    }

    /// The log's first batch or, where that may be in tiered storage, one with a part of the local log after it.
    pub async fn early(&self, connection: &mut Connection, target: &Target) -> Found {
        let mut look_up = async |at| self.look_up(connection, &target.id, at).await;
        match target.is_tiered {
            true => search_back(&target.offsets, look_up).await,
            false => look_up(OffsetSpec::Time(0)).await,
        }
    }

    /// A batch after that one. A `share` between 0 and 1 chooses it.
    pub async fn later(&self, connection: &mut Connection, target: &Target, share: f64) -> Found {
        let Some(early) = self.early(connection, target).await? else { return Ok(None) };
        let age = jiff::Timestamp::now().as_millisecond().saturating_sub(early.timestamp);
        let look_up = async |at| self.look_up(connection, &target.id, at).await;
        search_on(early, (age as f64 * share) as i64, look_up).await
    }

    /// `None` if the broker does not tell, or this process stood still.
    async fn look_up(
        &self,
        connection: &mut Connection,
        id: &TopicPartition,
        at: OffsetSpec,
    ) -> Found {
        if connection.throttle_left().is_some() {
            return Ok(None);
        }
        let (start, mark) = (Instant::now(), Mark::now());
        let found = within(REQUEST_TIMEOUT, own_record(connection, id, at)).await?;
        let found =
            found.filter(|_| !mark.has_stood_still() && connection.throttle_left().is_none());
        Ok(found.map(|ListedOffset { offset, timestamp }| {
            lock(&self.0).entry((id.clone(), offset)).or_insert(start.elapsed());
            ListedOffset { offset, timestamp: timestamp.max(0) }
        }))
    }
}

/// From the newest record back into the `local` offsets, in steps that at a steady rate of writes end within
/// their later half.
async fn search_back(
    local: &Range<i64>,
    mut look_up: impl AsyncFnMut(OffsetSpec) -> Found,
) -> Found {
    let Some(newest) = look_up(OffsetSpec::Newest).await? else { return Ok(None) };
    let far_enough = local.end - (local.end - local.start) / (2 * SEARCH_STEP);
    let (mut found, mut age) = (newest, 1);
    while found.offset > far_enough && age < newest.timestamp {
        match look_up(OffsetSpec::Time(newest.timestamp - age)).await? {
            Some(earlier) if earlier.offset >= local.start => found = earlier,
            _ => break,
        }
        age = age.saturating_mul(SEARCH_STEP);
    }
    Ok(Some(found))
}

/// The first record that is `ms` later than `early`, or less if the log ends before that. A look-up past its
/// end reads nothing.
async fn search_on(
    early: ListedOffset,
    mut ms: i64,
    mut look_up: impl AsyncFnMut(OffsetSpec) -> Found,
) -> Found {
    while ms > 0 {
        if let Some(found) = look_up(OffsetSpec::Time(early.timestamp + ms)).await? {
            return Ok(Some(found));
        }
        ms /= SEARCH_STEP;
    }
    Ok(Some(early))
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_700_000_000_000;
    const RECORDS: i64 = 100_000;

    /// In a log with a record in every `period` milliseconds. It notes each offset that it finds.
    fn log(period: i64, read: &mut Vec<i64>) -> impl AsyncFnMut(OffsetSpec) -> Found {
        async move |at| {
            let offset = match at {
                OffsetSpec::Time(ms) if ms <= START => 0,
                OffsetSpec::Time(ms) => {
                    (ms - START + period - 1).checked_div(period).unwrap_or(RECORDS)
                }
                _ => RECORDS - 1,
            };
            let found = ListedOffset { offset, timestamp: START + offset * period };
            Ok((offset < RECORDS).then_some(found).inspect(|_| read.push(offset)))
        }
    }

    #[tokio::test]
    async fn a_search_back_stays_out_of_tiered_storage() {
        for period in [1, 70, 5000] {
            let mut read = Vec::new();
            let found = search_back(&(84_000..RECORDS), log(period, &mut read)).await;
            assert!(found.unwrap().unwrap().offset <= 99_000);
            assert!(read.len() <= 10 && read.iter().all(|&offset| offset >= 92_000), "{read:?}");
        }
    }

    #[tokio::test]
    async fn a_log_that_was_written_long_ago_is_read_once_well_inside() {
        let early = ListedOffset { offset: 0, timestamp: START };
        for (period, expected) in [(1, 12_500..RECORDS), (0, 0..1)] {
            let mut read = Vec::new();
            let found = search_on(early, 30 * 86_400_000, log(period, &mut read)).await;
            assert!(expected.contains(&found.unwrap().unwrap().offset) && read.len() <= 1);
        }
    }
}
