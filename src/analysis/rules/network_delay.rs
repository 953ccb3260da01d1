//! The kernel's round trip to the broker is longer than to its peers. No JVM has a part in it, so
//! it shows a far smaller delay than a ping does.

use super::Rule;
use crate::analysis::diagnose::{KERNEL_RTT, Measurements, ProbedBroker};
use crate::analysis::outcome::shift;
use crate::analysis::thresholds::{NETWORK_DELAY, PEER_SPREAD_SHARE, ZONE_DISTANCE};
use crate::model::{Cause, Figure, Millis, Outcome, quantile};

pub static RULE: Rule =
    Rule { check: "network_delay", cause: Cause::LATENCY, diagnose, perf: None };

fn diagnose(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let Ok(rtt) = measured.observed(KERNEL_RTT, probed) else {
        return Outcome::Untested(probed.lacks_kernel_figure());
    };
    let extra = rtt.extra_time();
    let theirs = || {
        measured
            .peers(probed)
            .filter_map(|peer| Some((peer.broker, measured.observed(KERNEL_RTT, peer).ok()?.ours)))
    };
    let is_distance = || {
        let spread = quantile(theirs().map(|(_, time)| time), 0.25)
            .map_or(Millis::ZERO, |near| rtt.baseline - near);
        let near_racks: Vec<_> = theirs()
            .filter(|&(_, time)| rtt.ours - time > extra * 0.5)
            .map(|(peer, _)| &peer.rack)
            .collect();
        // Of two zones, either may be the far one.
        let is_second_zone = probed.broker.rack.is_some()
            && near_racks.iter().all(|&rack| *rack != probed.broker.rack && rack == near_racks[0]);
        spread > extra * PEER_SPREAD_SHARE || is_second_zone || near_racks.len() < 2
    };
    match shift(rtt, NETWORK_DELAY) {
        outcome if outcome.evidence().is_some() && extra < ZONE_DISTANCE && is_distance() => {
            NETWORK_DELAY.clear(rtt)
        }
        outcome => outcome.supported_by(measured.ping.shift(probed.id()).map(Figure::from)),
    }
}
