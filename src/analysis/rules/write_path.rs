//! The broker is slow to append, or to replicate. Locks and links are judged together in
//! `analysis::writes`, since slow appends slow every link of their broker.

use super::Rule;
use crate::analysis::diagnose::{Measurements, ProbedBroker};
use crate::analysis::outcome::{shift, shift_beyond};
use crate::analysis::thresholds::{LOSSY_TRANSFERS, SLOW_ACKS_1, SLOW_ACKS_ALL, SURE_WRITE_STALLS};
use crate::analysis::writes;
use crate::model::{Cause, Direction, Doubt, Figure, Millis, Observation, Outcome, Untested};

pub static SLOW_WRITES: Rule = Rule {
    check: "slow_writes",
    cause: Cause::STORAGE,
    diagnose: |measured, probed| {
        let acks = measured.observed(Observation::ACKS_1, probed).ok().map(Figure::from);
        measured
            .of_writes(probed, |writes, id| {
                writes.slow_writes(id).supported_by(writes.slowest_link(id))
            })
            .supported_by(acks)
    },
    perf: None,
};

pub static WRITE_STALLS: Rule =
    Rule { check: "write_stalls", cause: Cause::STORAGE, diagnose: write_stalls, perf: None };

pub static OUT_OF_SYNC: Rule = Rule {
    check: writes::OUT_OF_SYNC,
    cause: Cause::REPLICATION,
    diagnose: |measured, probed| measured.of_writes(probed, |writes, id| writes.out_of_sync(id)),
    perf: None,
};

pub static REPLICATION: Rule = Rule {
    check: writes::REPLICATION,
    cause: Cause::REPLICATION,
    diagnose: |measured, probed| measured.of_writes(probed, |writes, id| writes.replication(id)),
    perf: None,
};

/// The times of our own writes, with `--write-topic`.
pub static SLOW_ACKS: Rule =
    Rule { check: "slow_acks", cause: Cause::STORAGE, diagnose: slow_acks, perf: None };

fn write_stalls(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let outcome = measured.of_writes(probed, |writes, id| writes.write_stalls(id));
    let are_few = outcome.evidence().is_some_and(|evidence| matches!(evidence.main, Figure::WriteWaits(stalls) if stalls.count < SURE_WRITE_STALLS));
    let loses_packets = Direction::BOTH.map(|way| probed.loss(way)).iter().any(|loss| {
        !loss.may_be_reordering && loss.all.lossy_transfers >= LOSSY_TRANSFERS.fault.events
    });
    outcome.doubt_if(are_few && loses_packets, Doubt::MayBeRetransmitted)
}

fn slow_acks(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let Some(writes) = measured.writes.as_ref().filter(|writes| writes.path.written.is_some())
    else {
        return Outcome::Untested(Untested::NotAskedToWrite);
    };
    let Ok(by_leader) = measured.observed(Observation::ACKS_1, probed) else {
        return Outcome::Untested(Untested::NoOwnWrites);
    };
    let delay = measured.ping.extra_time(probed.id()).max(Millis::ZERO);
    let outcome = shift_beyond(by_leader, delay, SLOW_ACKS_1)
        .doubt_if(measured.is_host_busy, Doubt::BusyHost);
    match measured.observed(Observation::ACKS_ALL, probed) {
        // A slow link says more than the writes that wait for it.
        Ok(by_all) if !writes.has_bad_links() => outcome
            .most_severe(shift(by_all, SLOW_ACKS_ALL).doubt_if(true, Doubt::LeaderOrFollowers)),
        _ => outcome,
    }
}
