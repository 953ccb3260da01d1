//! The broker starts its responses on time, but sends them slowly even from its page cache.

use super::{Rule, loss};
use crate::analysis::diagnose::{Measurements, ProbedBroker};
use crate::analysis::thresholds::{BANDWIDTH, MAX_FIRST_BYTE_SHARE};
use crate::model::{Cause, Figure, Outcome, Untested};

pub static RULE: Rule = Rule { check: "bandwidth", cause: Cause::BANDWIDTH, diagnose, perf: None };

fn diagnose(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let Some(transfer) = measured.transfer(probed) else {
        return measured.untested(probed, Untested::NoLargeReads);
    };
    if measured.first_byte.extra_time(probed.id()) > transfer.extra_time() * MAX_FIRST_BYTE_SHARE {
        return BANDWIDTH.clear(transfer);
    }
    measured
        .judge_transfer(probed, transfer, BANDWIDTH)
        // Retransmissions slow a transfer too, even where they are too few to prove loss.
        .cause_if(loss::is_lossy(probed), Cause::UNKNOWN)
        .supported_by(measured.first_byte.shift(probed.id()).map(Figure::from))
}
