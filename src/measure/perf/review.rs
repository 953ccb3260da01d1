//! What only the cluster can tell about a reading, once it is over.

use std::collections::{BTreeMap, BTreeSet};

use crate::kafka::cluster::{Cluster, FIRST_RECORD_BUDGET};
use crate::measure::{PartitionEnd, Range};
use crate::model::error::{Error, Result};
use crate::model::{Engine, Isolation, PartitionOutcome, PartitionRow, ProblemKind};

/// Corrects how the partitions ended. A cluster that does not respond leaves them as they are.
pub fn endings(endings: &mut [PartitionEnd], cluster: &mut Cluster, engine: Engine) -> Result<()> {
    if engine == Engine::Client {
        match explain_missing_records(endings, cluster) {
            Err(Error::Interrupted) => return Ok(()),
            explained => explained?,
        }
    }
    let topics: BTreeSet<_> = endings.iter().map(|ending| ending.id.topic.clone()).collect();
    let _ = cluster.refresh(Some(&Vec::from_iter(topics)));
    // Its offsets came to mean other records at some moment, which no fetch showed.
    for ending in endings.iter_mut().filter(|e| cluster.topology().was_recreated(&e.id.topic)) {
        ending.outcome = PartitionOutcome::Failed;
        ending.problem = Some(ProblemKind::Other.because("the topic was deleted and made again"));
    }
    Ok(())
}

/// librdkafka retries most errors of a broker in silence. A fetch of our own shows the error.
fn explain_missing_records(endings: &mut [PartitionEnd], cluster: &mut Cluster) -> Result<()> {
    let lacks_records = |ending: &PartitionEnd| {
        ending.outcome == PartitionOutcome::Stalled
            && ending.problem.as_ref().is_some_and(|problem| problem.kind.is_broker_error())
    };
    let rest = |ending: &PartitionEnd| Some((ending.id.clone(), ending.next?..ending.end?));
    let ranges: Vec<_> = endings.iter().filter(|e| lacks_records(e)).filter_map(rest).collect();
    let mut found =
        cluster.first_records(&ranges, Isolation::ReadUncommitted, FIRST_RECORD_BUDGET)?;
    for ending in endings {
        match found.remove(&ending.id) {
            Some(Err(problem)) if problem.kind != ProblemKind::NoResponse => {
                ending.problem = Some(problem)
            }
            Some(Ok(_)) => {
                let why = "librdkafka got none of its records, although its leader serves them now";
                ending.problem = Some(ProblemKind::Other.because(why));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Marks the partitions of which the broker moved more to tiered storage while they were read.
pub fn mark_became_remote(rows: &mut [PartitionRow], ranges: &[Range], cluster: &mut Cluster) {
    let tiered: BTreeMap<_, _> =
        ranges.iter().filter_map(|range| Some((&range.id, range.local_start?))).collect();
    let timed =
        rows.iter().filter(|row| row.fetch_ms.count() > 0 && tiered.contains_key(&row.id()));
    let replicas = timed.filter_map(|row| Some((row.broker?, row.id())));
    let local_starts = cluster.local_starts(replicas).unwrap_or_default();
    for row in rows {
        let now = local_starts.get(&row.id());
        row.became_remote = now > tiered.get(&row.id()) && now.copied() > row.start_offset;
    }
}
