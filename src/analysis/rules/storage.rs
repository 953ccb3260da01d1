//! The broker is slow on the first read of some bytes and not on the second, which its page cache
//! serves. So its disk is slow, or its cache is colder than its peers'.

use super::Rule;
use crate::analysis::diagnose::{Measurements, Replica};
use crate::analysis::outcome::shift;
use crate::analysis::thresholds::{MAX_CACHED_SHARE, STORAGE};
use crate::model::{Cause, Figure, Outcome, Untested};

pub static RULE: Rule = Rule { check: "storage", cause: Cause::STORAGE, diagnose, perf: None };

fn diagnose(measured: &Measurements, replica: &Replica) -> Outcome {
    let Some(first) = measured.read_shift(&measured.first_read, replica) else {
        return measured.untested(replica, Untested::NoLargeReads);
    };
    if measured.cached_read.excess(replica.id()) > first.excess() * MAX_CACHED_SHARE {
        return STORAGE.clear(first);
    }
    shift(first, STORAGE).supported_by(measured.cached_read.shift(replica.id()).map(Figure::from))
}
