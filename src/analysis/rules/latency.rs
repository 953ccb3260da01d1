//! Every request to the broker is late by about the same time, even one that does no work.

use super::Rule;
use crate::analysis::diagnose::{FRESH_PING, KERNEL_RTT, Measurements, ProbedBroker, TCP_CONNECT};
use crate::analysis::outcome::shift;
use crate::analysis::thresholds::{
    FETCH_SHARE_OF_DELAY, JVM_WARM_UP, LATENCY, MIN_LOW_QUANTILE_DELAY, ROUND_TRIPS_PER_SETUP,
};
use crate::model::{Cause, Doubt, Figure, Outcome, RuledOut, Untested};

pub static RULE: Rule = Rule { check: "latency", cause: Cause::LATENCY, diagnose, perf: None };

fn diagnose(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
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
    let delay_in_setup = measured.distances.of(id).beyond_peers * ROUND_TRIPS_PER_SETUP;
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
        outcome => outcome
            .doubt_if(measured.is_cold_beyond(probed, delay_in_setup), Doubt::WarmingUp)
            .doubt_if(measured.is_on_slow_connection(probed), Doubt::OneConnection)
            .supported_by(supporting.into_iter().flatten().map(Figure::from)),
    }
}
