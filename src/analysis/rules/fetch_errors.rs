//! The broker responds to fetches, but with an error, with corrupt batches, or without records.

use super::{Rule, Test};
use crate::analysis::baselines::{Leaders, Replicas};
use crate::analysis::estimates::{Leader, ProbedBroker};
use crate::analysis::outcome::MIN_OCCASIONS;
use crate::model::{
    Cause, Check, Doubt, Figure, Outcome, PartitionRow, ProblemKind, RuledOut, Untested,
};

pub static RULE: Rule = Rule {
    check: Check::FetchErrors,
    cause: Cause::UNKNOWN,
    tests: &[Test::Diagnose(diagnose, &[]), Test::Perf(perf, &[])],
};

fn diagnose(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let Some(errors) = &probed.pings.fetch_errors else {
        return match probed.rounds.is_empty() {
            true => measured.untested(probed, Untested::NoPeer),
            false => Outcome::Clear(RuledOut::Absent),
        };
    };
    let peers = measured
        .peers(probed)
        .map(|peer| peer.pings.fetch_errors.is_none() && !peer.rounds.is_empty());
    judge(errors.kind, &errors.last, peers)
        // Fewer may be a moment of a restart.
        .doubt_if((errors.count as usize) < MIN_OCCASIONS, Doubt::TooFewEvents)
}

fn perf(measured: &Leaders, leader: &Leader) -> Outcome {
    let Some((kind, row)) = failed_partition(leader) else {
        return match leader.judgeable() {
            Err(why) if leader.row.volume.records == 0 => Outcome::Untested(why),
            _ => Outcome::Clear(RuledOut::Absent),
        };
    };
    let peers = measured.leaders.iter().filter(|peer| peer.id() != leader.id());
    let peers = peers.map(|peer| failed_partition(peer).is_none() && peer.row.volume.records > 0);
    // A partition's own data may be corrupt, on every replica. A disk's error is the broker's.
    let serves_others =
        leader.partition_rows.iter().any(|row| !row.outcome.is_failure() && row.volume.records > 0);
    judge(kind, row.problem.as_deref().unwrap_or_default(), peers)
        .doubt_if(serves_others && kind != ProblemKind::StorageError, Doubt::SomePartitionsOnly)
}

fn failed_partition<'a>(leader: &Leader<'a>) -> Option<(ProblemKind, &'a PartitionRow)> {
    let failed = leader.partition_rows.iter().filter_map(|&row| Some((row.problem_kind?, row)));
    failed
        .filter(|(kind, _)| kind.is_broker_error())
        .max_by_key(|(kind, _)| *kind == ProblemKind::StorageError)
}

/// `peers` says of each whether it served records without such errors.
fn judge(kind: ProblemKind, error: &str, peers: impl Iterator<Item = bool>) -> Outcome {
    let (well, unwell): (Vec<_>, Vec<_>) = peers.partition(|&is_well| is_well);
    let is_storage = kind == ProblemKind::StorageError;
    Outcome::Proven(Figure::FetchError(error.into()).into())
        .cause_if(is_storage, Cause::STORAGE)
        // A broker knows best about its own disk.
        .doubt_if(!is_storage && well.len() < unwell.len().max(1), Doubt::NoHealthyPeers)
}
