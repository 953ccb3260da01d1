//! Looks up how much was written to a group's partitions while its backlog built up.

use std::cmp::Reverse;

use crate::kafka::cluster::{Cluster, OffsetSpec};
use crate::model::error::Result;
use crate::model::{PartitionLag, Seconds, Total};

/// So that one burst, which reaches one partition after another, counts whole for each.
const MARGIN: Seconds = Seconds(60.0);
/// Each look-up has the broker read a batch. So only this many of the largest backlogs get one, and
/// twice as many of the smallest.
const LARGEST: usize = 8;

/// It needs the ages of the backlogs.
pub fn add_writes(cluster: &mut Cluster, rows: &mut [PartitionLag]) -> Result<()> {
    let Some(age) = Total::of(&*rows).age_s else { return Ok(()) };
    let since = jiff::Timestamp::now().as_millisecond() - (age + MARGIN).millis().0 as i64;
    let mut chosen =
        Vec::from_iter(rows.iter_mut().filter(|row| row.consumable_backlog().is_some()));
    chosen.sort_by_key(|row| Reverse(row.backlog));
    if chosen.len() > 3 * LARGEST {
        chosen.drain(LARGEST..chosen.len() - 2 * LARGEST);
    }
    let ids = Vec::from_iter(chosen.iter().map(|row| row.id()));
    let starts = cluster.offsets(&ids, OffsetSpec::Time(since))?;
    for row in chosen {
        let span = starts[&row.id()].as_ref().ok().zip(row.end_offset);
        row.written =
            span.map(|(&start, end)| if start < 0 { 0 } else { (end - start).max(0) as u64 });
    }
    Ok(())
}
