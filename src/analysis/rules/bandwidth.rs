//! The broker starts its responses on time, but sends them slowly even from its page cache.

use super::Rule;
use crate::analysis::diagnose::{Measurements, Replica};
use crate::analysis::outcome::shift;
use crate::analysis::thresholds::{BANDWIDTH, MAX_FIRST_BYTE_SHARE};
use crate::model::{Cause, Figure, Outcome, Untested};

pub static RULE: Rule = Rule { check: "bandwidth", cause: Cause::BANDWIDTH, diagnose, perf: None };

fn diagnose(measured: &Measurements, replica: &Replica) -> Outcome {
    let Some(transfer) = measured.transfer(replica) else {
        return measured.untested(replica, Untested::NoLargeReads);
    };
    if measured.first_byte.excess(replica.id()) > transfer.excess() * MAX_FIRST_BYTE_SHARE {
        return BANDWIDTH.clear(transfer);
    }
    shift(transfer, BANDWIDTH)
        .supported_by(measured.first_byte.shift(replica.id()).map(Figure::from))
}
