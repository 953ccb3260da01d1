//! Every request to the broker is late by about the same time, even one that does no work.

use super::Rule;
use crate::analysis::diagnose::{Measurements, Replica};
use crate::analysis::outcome::shift;
use crate::analysis::thresholds::{FAST_END_DELAY, FETCH_SHARE_OF_DELAY, JVM_WARM_UP, LATENCY};
use crate::model::{Bound, Cause, Figure, Observation, Outcome, Untested};

pub static RULE: Rule = Rule { check: "latency", cause: Cause::LATENCY, diagnose, perf: None };

fn diagnose(measured: &Measurements, replica: &Replica) -> Outcome {
    let id = replica.id();
    let Some(ping) = measured.ping.shift(id) else {
        return measured.untested(replica, Untested::NoPeer);
    };
    // Noise can hide the delay from one of these two, but not from both.
    let fetch_delay = measured.first_byte.excess(id).max(measured.small_fetch.excess(id));
    let delays_fetches = fetch_delay >= ping.excess() * FETCH_SHARE_OF_DELAY;
    let may_be_warming_up =
        ping.excess() < JVM_WARM_UP && measured.distances.of(id).beyond_peers < FAST_END_DELAY;
    let is_excused =
        !delays_fetches || may_be_warming_up || measured.distances.is_in_far_zone(replica.broker);
    let supporting = [
        measured.small_fetch.shift(id),
        measured.cached_read.shift(id),
        measured.observed(Observation::TCP_CONNECT, replica),
    ];
    match if is_excused { LATENCY.clear(ping) } else { shift(ping, LATENCY) } {
        // A smaller delay would have passed for a JVM's warm-up.
        Outcome::Clear(Bound::Time { excess, metric, measured }) => {
            Outcome::Clear(Bound::Time { excess: excess.max(FAST_END_DELAY), metric, measured })
        }
        outcome => outcome.supported_by(supporting.into_iter().flatten().map(Figure::from)),
    }
}
