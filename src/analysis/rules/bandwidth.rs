//! The broker starts its responses on time, but sends them slowly even from its page cache; or it
//! receives large requests slowly.
//!
//! It fires when even the fastest parts of its reads arrive at half the peers' rate, or when the whole transfer is
//! beyond its threshold against the peers', after the round trips that the broker's distance adds. It holds back
//! where the first byte is late too, and where encryption, one slow connection or a pause would explain it.

use super::{Rule, Test};
use crate::analysis::baselines::{Replicas, UPLOAD};
use crate::analysis::estimates::{Link, ProbedBroker};
use crate::analysis::guards::{Confounder, OF_READS, is_gross};
use crate::analysis::outcome::{Margin, ShiftThreshold, shift, shift_beyond};
use crate::analysis::stats::{chance_of_at_least, upper_median};
use crate::analysis::thresholds::{FAR_BEHIND, HALF_RATE, MIN_NOISE_RATE, PERSISTENCE};
use crate::model::{
    Cause, Check, Device, Doubt, Figure, MIB, MibPerSec, Millis, Outcome, Persistence, Rate,
    RuledOut, Shift, Untested,
};

pub static FROM_BROKER: Rule = Rule {
    check: Check::Bandwidth,
    cause: Cause::BANDWIDTH,
    tests: &[
        Test::Diagnose(link, &[Confounder::JvmWarmingUp.always()]),
        Test::Diagnose(from_broker, OF_READS),
    ],
};

pub static TO_BROKER: Rule = Rule {
    check: Check::BandwidthToBroker,
    cause: Cause::BANDWIDTH,
    tests: &[Test::Diagnose(
        to_broker,
        &[
            Confounder::JvmWarmingUp.always(),
            Confounder::BrokerBusyWithTls.unless(is_gross),
            Confounder::AfterPause.always(),
        ],
    )],
};

/// An upload is small, and a JVM has to take it in, so it needs a higher floor.
pub const UPLOAD_BANDWIDTH: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(2.0, 3.0), PERSISTENCE);
/// An upload is the first on its connection, and so has a slow start.
const ROUND_TRIPS_PER_UPLOAD: f64 = 6.0;
/// With fewer bytes in a round trip, no socket buffer is the limit.
const MIN_WINDOW: u64 = 16 << 10;
/// With more of the extra time before the first byte, the link's speed is not the cause.
const MAX_FIRST_BYTE_SHARE: f64 = 0.5;

/// Reads on several connections are held only against their like.
fn link(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let parallel = judge_link(measured, probed, |it| it.parallel_link.as_ref());
    let single = judge_link(measured, probed, |it| it.link.as_ref());
    parallel.into_iter().chain(single).reduce(Outcome::most_severe).unwrap_or(Outcome::NOT_PROBED)
}

fn judge_link(
    measured: &Replicas,
    probed: &ProbedBroker,
    link_of: for<'a> fn(&'a ProbedBroker) -> Option<&'a Link>,
) -> Option<Outcome> {
    let own = link_of(probed)?;
    let times = measured.peers(probed).filter_map(link_of).map(|it| it.rate.time_for(MIB as u64));
    let theirs = upper_median(times)?;
    let as_rate = |time: Millis| MibPerSec::of(MIB as u64, time.seconds());
    let ours = own.rate.time_for(MIB as u64);
    let slow = own.reads_slower_than(as_rate((ours + theirs) * 0.5));
    let persistence = Persistence { slow, total: own.reads(), part: "read" };
    let time = Shift {
        persistence: Some(persistence),
        chance: Some(chance_of_at_least(slow as u64, (own.reads() - slow) as u64, MIN_NOISE_RATE)),
        ..Shift::new("link", ours, theirs)
    };
    let below = as_rate(HALF_RATE.fault.limit(theirs)).min(own.rate);
    // Peers that pace or encrypt too are about as slow. The paces of several connections even out.
    let beyond_pace = if own.connections > 1 { HALF_RATE.fault } else { FAR_BEHIND };
    let is_told = (!own.may_be_paced || beyond_pace.is_reached(ours, theirs))
        && (!own.may_be_cipher || HALF_RATE.fault.is_reached(ours, theirs));
    // A processor may set a steady rate too. Then most of a peer's reads are no faster, whatever its best are.
    let share_as_slow = |peer: &ProbedBroker| {
        link_of(peer).map(|it| it.reads_slower_than(own.rate) as f64 / it.reads() as f64)
    };
    let may_be_processor =
        own.may_be_cipher || measured.among_peers(probed, share_as_slow) >= Some(0.5);
    let outcome = shift(time, HALF_RATE)
        .doubt_if(own.may_be_paced, Doubt::MayBePaced)
        .doubt_if(may_be_processor, Doubt::MayBeProcessor);
    Some(match outcome {
        outcome if outcome.evidence().is_some() && own.is_steady && is_told => {
            outcome.shown_as(Figure::Rate(Rate {
                of: Device::Link,
                ours: own.rate,
                baseline: as_rate(theirs),
                is_against_peers: true,
                persistence,
            }))
        }
        _ => Outcome::Clear(RuledOut::Rate { below, measured: own.rate, of: Device::Link }),
    })
}

/// Whether its link is far slower than the fastest, however many others are too.
pub fn is_behind_fastest(measured: &Replicas, probed: &ProbedBroker) -> bool {
    let time = |link: &Link| link.rate.time_for(MIB as u64);
    let fastest =
        measured.peers(probed).filter_map(|it| it.link.as_ref()).map(time).reduce(Millis::min);
    let own = probed
        .link
        .as_ref()
        .filter(|link| link.is_steady && !link.may_be_paced && !link.may_be_cipher);
    own.zip(fastest).is_some_and(|(own, fastest)| FAR_BEHIND.is_reached(time(own), fastest))
}

fn from_broker(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let Some(transfer) = measured.transfer(probed) else {
        return measured.untested(probed, Untested::NoLargeReads);
    };
    if measured.first_byte.extra_time(probed.id()) > transfer.extra_time() * MAX_FIRST_BYTE_SHARE {
        return HALF_RATE.clear(transfer);
    }
    shift(transfer, HALF_RATE)
        .shown_as(measured.transfer_as_measured(probed).unwrap_or(transfer).into())
        // Retransmissions slow a transfer too, even where they are too few to prove loss.
        .cause_if(probed.has_heavy_loss(), Cause::UNKNOWN)
        .supported_by(window(probed, transfer))
        .supported_by(measured.first_byte.shift(probed.id()).map(Figure::from))
}

fn to_broker(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let Ok(upload) = measured.observed(UPLOAD, probed) else {
        return Outcome::Untested(probed.lacks_uploads());
    };
    let bytes = probed.flows.iter().find_map(|flow| flow.upload).map(|upload| upload.bytes.into());
    let upload = Shift { bytes, ..upload };
    let distance = measured.distances.of(probed.id()).path_beyond_peers * ROUND_TRIPS_PER_UPLOAD;
    shift_beyond(upload, distance, UPLOAD_BANDWIDTH).supported_by(window(probed, upload))
}

/// The bytes of each round trip, if they are so many that a socket buffer may be the limit.
fn window(probed: &ProbedBroker, transfer: Shift) -> Option<Figure> {
    let bytes = (transfer.bytes? as f64 * (probed.pings.rtt? / transfer.ours)) as u64;
    (bytes >= MIN_WINDOW).then_some(Figure::BytesPerRoundTrip(bytes))
}
