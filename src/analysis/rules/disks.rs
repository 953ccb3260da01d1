//! The broker itself says that one of its disks has failed, or is nearly full.

use super::{Rule, Test};
use crate::analysis::baselines::Writes;
use crate::analysis::thresholds::NEARLY_FULL_DISK;
use crate::model::{BrokerId, Cause, Check, Doubt, Figure, LogDir, Outcome, RuledOut, Untested};

pub static FAILED: Rule = Rule {
    check: Check::FailedDisk,
    cause: Cause::STORAGE,
    tests: &[Test::Diagnose(|measured, probed| measured.of_writes(probed, failed), &[])],
};

pub static FULL: Rule = Rule {
    check: Check::FullDisk,
    cause: Cause::STORAGE,
    tests: &[Test::Diagnose(|measured, probed| measured.of_writes(probed, full), &[])],
};

/// A disk is a finding from this share on.
const FULL_DISK: f64 = 0.95;

fn dirs<'a>(writes: &Writes<'a>, id: BrokerId) -> impl Iterator<Item = &'a LogDir> {
    writes.path.log_dirs.iter().filter(move |dir| dir.broker == id)
}

fn failed(writes: &Writes, id: BrokerId) -> Outcome {
    let failed: Vec<_> =
        dirs(writes, id).filter(|dir| dir.has_failed).map(|dir| dir.path.clone()).collect();
    let offline = writes.run.affected_partitions.iter().filter(|p| p.offline.contains(&id)).count();
    let offline = (offline > 0).then_some(Figure::OfflineReplicas(offline));
    if !failed.is_empty() {
        let only = failed.first().filter(|_| failed.len() == 1).cloned();
        Outcome::Proven(Figure::FailedLogDirs(failed).into()).supported_by(offline).in_log_dir(only)
    } else if let Some(offline) = offline {
        Outcome::Proven(offline.into())
    } else if writes.path.is_redpanda {
        Outcome::Untested(Untested::Redpanda)
    } else {
        Outcome::Clear(RuledOut::Absent)
    }
}

fn full(writes: &Writes, id: BrokerId) -> Outcome {
    let fullest = |id| {
        dirs(writes, id)
            .filter_map(|dir| Some((dir.used_share?, dir)))
            .max_by(|a, b| a.0.total_cmp(&b.0))
    };
    let Some((used, dir)) = fullest(id) else {
        return Outcome::Untested(if dirs(writes, id).next().is_some() {
            Untested::NoDiskSizes
        } else {
            Untested::NoLogDirs
        });
    };
    if used < FULL_DISK {
        return Outcome::Clear(RuledOut::DiskUse(FULL_DISK));
    }
    let peers = writes.run.brokers.iter().map(|row| row.broker.id).filter(|&peer| peer != id);
    let theirs: Vec<_> = peers.filter_map(|peer| Some(fullest(peer)?.0)).collect();
    let nearly_full = theirs.iter().filter(|&&used| used >= NEARLY_FULL_DISK).count();
    Outcome::Proven(Figure::DiskUse(used).into())
        .in_log_dir(Some(dir.path.clone()))
        .doubt_if(2 * nearly_full > theirs.len(), Doubt::SharedByPeers)
}
