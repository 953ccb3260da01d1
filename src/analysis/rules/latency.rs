//! Every request to the broker is late by about the same time, even one that does no work.
//!
//! It fires when the typical ping is beyond [`LATENCY`] against the peers'. It holds back where fetches are
//! on time, where a small delay spares the quickest pings, and where the broker's whole rack is as far.

use super::{Rule, Test};
use crate::analysis::baselines::{FRESH_PING, KERNEL_RTT, Replicas, TCP_CONNECT};
use crate::analysis::estimates::ProbedBroker;
use crate::analysis::guards::Confounder;
use crate::analysis::outcome::{Margin, ShiftThreshold, shift};
use crate::analysis::thresholds::{FETCH_SHARE_OF_DELAY, MIN_DELAY, PERSISTENCE};
use crate::model::{Cause, Check, Figure, Millis, Outcome, RuledOut, Untested};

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
const MIN_LOW_QUANTILE_DELAY: Millis = Millis(1.4);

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
    let may_be_warming_up = ping.extra_time() < JVM_WARM_UP
        && measured.distances.of(id).beyond_peers < MIN_LOW_QUANTILE_DELAY;
    let is_excused =
        !delays_fetches || may_be_warming_up || measured.distances.is_in_far_zone(probed.broker);
    let supporting = [
        measured.small_fetch.shift(id),
        measured.cached_read.shift(id),
        measured.observed(TCP_CONNECT, probed).ok(),
        measured.observed(KERNEL_RTT, probed).ok(),
    ];
    match if is_excused { LATENCY.clear(ping) } else { shift(ping, LATENCY) } {
        // A smaller delay would have passed for a JVM's warm-up.
        Outcome::Clear(RuledOut::Time { excess, metric, measured, bytes }) => {
            Outcome::Clear(RuledOut::Time {
                excess: excess.max(MIN_LOW_QUANTILE_DELAY),
                metric,
                measured,
                bytes,
            })
        }
        outcome => outcome.supported_by(supporting.into_iter().flatten().map(Figure::from)),
    }
}
