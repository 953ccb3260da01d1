//! The broker starts its responses on time, but sends them slowly even from its page cache; or it
//! receives large requests slowly.

use super::{Rule, pauses, reordered_reads};
use crate::analysis::diagnose::{Measurements, ProbedBroker, UPLOAD};
use crate::analysis::outcome::shift_beyond;
use crate::analysis::thresholds::{
    BANDWIDTH, MAX_FIRST_BYTE_SHARE, MIN_WINDOW, ROUND_TRIPS_PER_READ, UPLOAD_BANDWIDTH,
};
use crate::model::{Cause, Doubt, Figure, Outcome, Shift, Untested};

pub static RULE: Rule = Rule { check: "bandwidth", cause: Cause::BANDWIDTH, diagnose, perf: None };
pub static TO_BROKER: Rule =
    Rule { check: "bandwidth_to_broker", cause: Cause::BANDWIDTH, diagnose: to_broker, perf: None };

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
        .cause_if(reordered_reads::is_lossy(probed), Cause::UNKNOWN)
        .doubt_if(measured.is_on_slow_connection(probed), Doubt::OneConnection)
        .supported_by(window(probed, transfer))
        .supported_by(measured.first_byte.shift(probed.id()).map(Figure::from))
}

fn to_broker(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let Ok(upload) = measured.observed(UPLOAD, probed) else {
        return Outcome::Untested(probed.lacks_uploads());
    };
    let bytes = probed.flows.iter().find_map(|flow| flow.upload).map(|upload| upload.bytes.into());
    let upload = Shift { bytes, ..upload };
    let distance = measured.distances.of(probed.id()).path_beyond_peers * ROUND_TRIPS_PER_READ;
    measured
        .unless_cold(probed, shift_beyond(upload, distance, UPLOAD_BANDWIDTH))
        .doubt_if(pauses::has_long_pause(probed), Doubt::AfterPause)
        .supported_by(window(probed, upload))
}

/// The bytes of each round trip, if they are so many that a socket buffer may be the limit.
fn window(probed: &ProbedBroker, transfer: Shift) -> Option<Figure> {
    let bytes = (transfer.bytes? as f64 * (probed.pings.rtt? / transfer.ours)) as u64;
    (bytes >= MIN_WINDOW).then_some(Figure::BytesPerRoundTrip(bytes))
}
