//! The broker is slow to append: requests for a log's lock wait more often than the pings beside them,
//! and its peers have enough writes to show the same and do not.
//!
//! It fires from ten waits in one directory, four times as many as its pings had ([`LOCK_WAITS`]). It holds
//! back where the waits came at one moment, and where the peers are idle or half of them are as slow.

use super::{Rule, Test};
use crate::analysis::baselines::{Replicas, Writes, is_as_slow_as};
use crate::analysis::estimates::{Dir, ProbedBroker};
use crate::analysis::guards::Confounder;
use crate::analysis::outcome::recurring;
use crate::analysis::thresholds::{BUSY_SHARE, LOCK_WAITS};
use crate::model::{
    BrokerId, Cause, Check, Doubt, Evidence, Figure, LogLocks, Millis, Observation, Outcome,
    RuledOut, Untested,
};

pub static RULE: Rule = Rule {
    check: Check::SlowWrites,
    cause: Cause::STORAGE,
    tests: &[Test::Diagnose(
        diagnose,
        &[
            Confounder::BrokerBusy.unless(waits_often),
            Confounder::OnlyAsLeader.always(),
            Confounder::CopyingReplicas.always(),
        ],
    )],
};

/// On a busy broker, an append may lose its core while it holds the lock.
fn waits_often(evidence: &Evidence) -> bool {
    let Figure::WriteWaits(waits) = evidence.main else { return false };
    waits.count as f64 >= BUSY_SHARE * waits.requests as f64
}

fn diagnose(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let outcome = measured.of_writes(probed, |writes, id| {
        writes.of_locks(id, judge(writes, id)).supported_by(writes.catch_ups.slowest_of(id))
    });
    outcome.supported_by(measured.observed(Observation::ACKS_1, probed).ok().map(Figure::from))
}

fn judge(writes: &Writes, id: BrokerId) -> Option<Outcome> {
    let appends = &writes.appends;
    let Some(slow) = appends.slowest(id) else {
        // No directory has enough waits, unless they are hidden among those of its pings.
        let doubt = |dir: &Dir| {
            Outcome::Doubtful(Doubt::OtherRequestsToo, Figure::WriteWaits(dir.waits).into())
        };
        return appends.noisy(id).map(doubt).or_else(|| ruled_out(writes, id).map(Outcome::Clear));
    };
    if appends.is_like_slow_peers(id) {
        return Some(Outcome::Untested(Untested::PeersWriteSlowly));
    }
    let peers = appends.peers_as_slow(slow);
    let as_slow = peers.iter().filter(|&&is_as_slow| is_as_slow).count();
    let outcome =
        recurring(slow.against_pings(), slow.locks.seconds_with_waits as usize, LOCK_WAITS)
            .shown_as(Figure::WriteWaits(slow.waits))
            .doubt_if(peers.is_empty(), Doubt::IdlePeers)
            .doubt_if(2 * as_slow >= peers.len(), Doubt::SharedByPeers);
    Some(outcome.in_log_dir(appends.only(slow, |dir| is_as_slow_as(dir, slow) == Some(false))))
}

/// The appends that would have caused enough waits for a finding.
fn ruled_out(writes: &Writes, id: BrokerId) -> Option<RuledOut> {
    /// So many more waits must be expected for a finding to be nearly certain.
    const CERTAINTY: f64 = 1.6;
    let bound = |dir: &&Dir| {
        let needed = CERTAINTY * LOCK_WAITS.fault.events as f64
            + LOCK_WAITS.ratio * dir.waits.of_pings as f64;
        LogLocks::MIN_WAIT + Millis(1000.0 * needed / dir.exposure().max(1.0))
    };
    let tested = Vec::from_iter(writes.appends.of(id).iter().filter(|dir| dir.is_tested()));
    let known = writes.path.log_dirs.iter().filter(|dir| dir.broker == id && !dir.has_failed);
    Some(RuledOut::Writes {
        idle_dirs: known.count().saturating_sub(tested.len()),
        longer_than: tested.iter().map(bound).reduce(Millis::max)?,
    })
}
