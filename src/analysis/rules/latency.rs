//! Every request to the broker is late by about the same time, even one that does no work.
//!
//! It fires when the typical ping is beyond [`LATENCY`] against the peers', and that is more than distance,
//! which may also lie behind a proxy. It holds back where fetches are on time, and where a small delay
//! spares the quickest pings.

use super::{Rule, Test};
use crate::analysis::baselines::{FRESH_PING, Replicas, TCP_CONNECT};
use crate::analysis::estimates::ProbedBroker;
use crate::analysis::guards::Confounder;
use crate::analysis::outcome::{Margin, ShiftThreshold, shift};
use crate::analysis::thresholds::{FETCH_SHARE_OF_DELAY, MIN_DELAY, PERSISTENCE};
use crate::model::{Cause, Check, Figure, Millis, Outcome, Shift, Untested};

pub static RULE: Rule = Rule {
    check: Check::Latency,
    cause: Cause::LATENCY,
    tests: &[Test::Diagnose(
        diagnose,
        &[Confounder::JvmWarmingUpBeyondDelay.always(), Confounder::OneSlowConnection.always()],
    )],
};

/// A ping does no work, so it shows small delays.
pub const LATENCY: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(1.5, MIN_DELAY.0), PERSISTENCE);
/// Up to this delay, a JVM that has just started or waits for a core looks like latency.
const JVM_WARM_UP: Millis = Millis(5.0);
/// Below [`JVM_WARM_UP`], the p10 of the pings must be this late. A fresh JVM's reaches 1 ms.
const MIN_QUICK_DELAY: Millis = Millis(1.4);

fn diagnose(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let id = probed.id();
    let is_covered = measured.is_covered(probed);
    let without_rounds = || measured.observed(FRESH_PING, probed).ok().filter(|_| !is_covered);
    let Some(ping) = measured.ping.shift(id).or_else(without_rounds) else {
        return measured.untested(probed, Untested::NoPeer);
    };
    // Noise can hide the delay from one of these two, but not from both.
    let fetch_delay = measured.first_byte.extra_time(id).max(measured.small_fetch.extra_time(id));
    let delays_fetches = !is_covered || fetch_delay >= ping.extra_time() * FETCH_SHARE_OF_DELAY;
    let in_network = measured.round_trips.against_peers(id);
    let beyond_it = measured.beyond_kernel.against_peers(id);
    let least =
        beyond_it.map_or(Millis::ZERO, |it| it.limit - it.shift.baseline).max(MIN_QUICK_DELAY);
    let further = in_network.map_or(Millis::ZERO, |it| it.shift.extra_time());
    let is_more_than_distance = in_network.is_some_and(|it| it.is_too_long())
        || beyond_it.is_some_and(|it| it.shift.extra_time() >= least)
        || ping.extra_time() - further >= JVM_WARM_UP;
    let supporting = [
        measured.small_fetch.shift(id),
        measured.cached_read.shift(id),
        measured.observed(TCP_CONNECT, probed).ok(),
        measured.observed(Shift::KERNEL_RTT, probed).ok(),
    ];
    // The distance that all brokers share would dilute the ratio.
    let shared = measured.distances.nearest.min(ping.baseline * 0.99);
    let own = Shift { ours: ping.ours - shared, baseline: ping.baseline - shared, ..ping };
    match shift(own, LATENCY).shown_as(ping.into()) {
        outcome if outcome.evidence().is_some() && is_more_than_distance && delays_fetches => {
            outcome.supported_by(supporting.into_iter().flatten().map(Figure::from))
        }
        _ => ShiftThreshold::without_doubt(Margin { ratio: 1.0, floor: least }).clear(ping),
    }
}
