//! The broker is slow on the first read of some bytes and not on the second, which its page cache
//! serves. So its disk is slow, or its cache is colder than its peers'.

use super::Rule;
use crate::analysis::diagnose::{Measurements, ProbedBroker};
use crate::analysis::outcome::shift;
use crate::analysis::thresholds::{MAX_CACHED_SHARE, STORAGE};
use crate::model::{Cause, Doubt, Figure, Outcome, Shift, Untested};

pub static RULE: Rule = Rule { check: "storage", cause: Cause::STORAGE, diagnose, perf: None };

fn diagnose(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let Some(first) = measured.read_shift(&measured.first_read, probed) else {
        return measured.untested(probed, Untested::NoLargeReads);
    };
    let in_dirs = measured.first_reads_by_dir(probed);
    let judge = |first: Shift| judge(measured, probed, first);
    let slow: Vec<_> =
        in_dirs.iter().filter(|(_, first)| judge(*first).evidence().is_some()).collect();
    match slow[..] {
        [&(log_dir, in_dir)] if in_dirs.len() > 1 && judge(in_dir).is_proven() => {
            judge(in_dir).in_log_dir(Some(log_dir.into()))
        }
        _ => slow.iter().map(|(_, in_dir)| judge(*in_dir)).fold(judge(first), Outcome::most_severe),
    }
}

fn judge(measured: &Measurements, probed: &ProbedBroker, first: Shift) -> Outcome {
    if measured.cached_read.extra_time(probed.id()) > first.extra_time() * MAX_CACHED_SHARE {
        return STORAGE.clear(first);
    }
    shift(first, STORAGE)
        .doubt_if(probed.waits_for_lost_packets(), Doubt::MayBeRetransmitted)
        .supported_by(measured.cached_read.shift(probed.id()).map(Figure::from))
}
