//! What concerns single replication links and the whole cluster's writes. `diagnose` and `seed` share it.

use std::collections::BTreeSet;

use crate::analysis::baselines::Replicas;
use crate::analysis::rules::Links;
use crate::model::{Assessment, BrokerId, ClusterDoubt, Note};

/// Adds that, once the brokers have their results.
pub fn complete(measured: &Replicas, links: Option<&Links>, assessment: &mut Assessment) {
    let Some((writes, links)) = measured.writes.as_ref().zip(links) else { return };
    assessment.results.extend(links.results(&assessment.accused()));
    let affected = &writes.run.affected_partitions;
    let unwritable = affected.iter().filter(|p| p.leader.is_none() || p.is_under_min_isr()).count();
    let reassigning = affected.iter().filter(|p| p.is_reassigning == Some(true)).count();
    let is_unexplained = assessment.findings().is_empty();
    assessment.doubts.extend((unwritable > 0).then_some(ClusterDoubt::Unwritable(unwritable)));
    assessment.doubts.extend(
        (is_unexplained && links.are_most_slow()).then_some(ClusterDoubt::MostReplicateSlowly),
    );
    assessment.notes.extend(writes.appends.shared_time().map(Note::AllWriteSlowly));
    assessment.notes.extend((reassigning > 0).then_some(Note::Reassigning(reassigning)));
    let gaining = BTreeSet::from_iter(writes.followers.gaining.iter().map(|link| link.follower));
    let catching_up = Vec::from_iter(gaining.difference(&assessment.accused()).copied());
    assessment.notes.extend((!catching_up.is_empty()).then_some(Note::CatchingUp(catching_up)));
}

/// Whether more time could change what is said of the broker's writes.
pub fn has_signs(measured: &Replicas, links: Option<&Links>, id: BrokerId) -> bool {
    measured.writes.as_ref().is_some_and(|writes| writes.appends.has_waits(id))
        || links.is_some_and(|links| links.blames(id))
}
