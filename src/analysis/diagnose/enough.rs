//! Whether a diagnosis may end before its time is up.

use super::write_path;
use crate::analysis::baselines::{Replicas, Writes};
use crate::analysis::estimates::{PacketLoss, ProbedBroker};
use crate::analysis::rules;
use crate::analysis::thresholds::STALL_MARGIN;
use crate::model::{
    BadFlows, Cause, CheckResult, Direction, FlowTrouble, ReplicaTimes, Run, Status,
};

/// So many take one bad link of four with a chance of 99%.
const ENOUGH_FLOWS: usize = 17;

/// Whether a diagnosis that is under way has seen enough.
pub fn is_decided(run: &Run) -> bool {
    // More samples can still find a cause, the source ports, or a closer loss rate. And another fault
    // may hide behind a wrong address.
    const WORTH_MORE_TIME: [Cause; 5] =
        [Cause::REPLICATION, Cause::UNKNOWN, Cause::CONNECTIONS, Cause::LOSS, Cause::ADDRESS];
    let Some(probes) = &run.probes else { return false };
    let assessment = crate::analysis::assess(run);
    let measured = Replicas::new(run, probes);
    let writes = measured.writes.as_ref();
    let links = rules::links(&measured);
    match assessment.status() {
        Status::Inconclusive => false,
        Status::Healthy if writes.is_some_and(are_under_way) => false,
        Status::Healthy => !measured.probed_brokers.iter().any(needs_more_samples),
        // A JVM that has just started is slowest to encrypt at first.
        Status::Suspect if probes.flows.iter().any(|flow| flow.setup.tls.is_some()) => false,
        // A fault may be yet to show beside a quota, a load or a setting.
        Status::Suspect if assessment.findings().iter().any(|it| !it.cause.is_fault()) => false,
        Status::Suspect
            if assessment
                .accused()
                .into_iter()
                .any(|id| write_path::has_signs(&measured, links.as_ref(), id)) =>
        {
            false
        }
        Status::Suspect => {
            // While a slow disk rests, the others get the reads that tell them from it.
            let lacks_dir = |found: &CheckResult| {
                let dirs = probes.write_path.iter().flat_map(|path| &path.log_dirs);
                found.cause == Cause::STORAGE
                    && found.outcome.evidence().is_some_and(|it| it.log_dir.is_none())
                    && dirs.filter(|dir| Some(dir.broker) == found.subject.broker()).count() > 1
            };
            let is_open =
                |found: &&CheckResult| WORTH_MORE_TIME.contains(&found.cause) || lacks_dir(found);
            !assessment.findings().iter().any(is_open)
        }
    }
}

/// A rare stall needs all of the time, and so does the trend of a follower that is out of sync.
fn are_under_way(Writes { path, followers, .. }: &Writes) -> bool {
    !path.log_locks.is_empty()
        || path.written.is_some()
        || !path.gaps.is_empty()
        || !followers.stuck.is_empty()
}

/// Whether it has had few flows, a link that is yet to be tested, any sign of a rare trouble, or reads that may or may not have been cold.
fn needs_more_samples(probed: &ProbedBroker) -> bool {
    let has_lost = |loss: &PacketLoss| loss.all.lossy_transfers > 0 && !loss.may_be_reordering;
    // Any one transfer may be slow by chance.
    let has_bad = |bad: &BadFlows| bad.count > 0 && bad.trouble != FlowTrouble::SlowTransfer;
    let has_queued = |set: &ReplicaTimes| set.first_reads() - set.first.total >= STALL_MARGIN.floor;
    probed.flows.len() < ENOUGH_FLOWS
        || probed.parallel_link.is_none() && probed.link.as_ref().is_some_and(|it| it.may_be_paced)
        || Direction::BOTH.iter().any(|&way| has_lost(probed.loss(way)))
        || probed.bad_flows.iter().any(has_bad)
        || probed.disks.iter().any(|disk| disk.cold_reads.is_empty() && !disk.was_cached())
        || probed.rounds.iter().any(|(_, set)| has_queued(set))
}
