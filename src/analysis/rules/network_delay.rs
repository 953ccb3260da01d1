//! The kernel's round trip to the broker is longer than to its peers. No JVM has a part in it, so
//! it shows a far smaller delay than a ping does.

use super::{Rule, Test};
use crate::analysis::baselines::{KERNEL_RTT, Replicas};
use crate::analysis::estimates::ProbedBroker;
use crate::analysis::outcome::{Margin, ShiftThreshold, shift};
use crate::analysis::thresholds::{PERSISTENCE, ZONE_DISTANCE};
use crate::model::{Cause, Check, Figure, Millis, Outcome, quantile};

pub static RULE: Rule = Rule {
    check: Check::NetworkDelay,
    cause: Cause::LATENCY,
    tests: &[Test::Diagnose(diagnose, &[])],
};

/// The kernel's round trip holds no JVM's time. Paths within one zone differ by less than this.
pub const NETWORK_DELAY: ShiftThreshold = ShiftThreshold {
    persistence: PERSISTENCE,
    ..ShiftThreshold::without_doubt(Margin::new(1.1, 0.35))
};
/// Where the peers differ among themselves by this share of a delay, it may be distance.
const PEER_SPREAD_SHARE: f64 = 0.2;

fn diagnose(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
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
