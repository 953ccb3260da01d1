//! All connections to the broker are slow to set up, as with a slow login backend.

use super::{Rule, Test};
use crate::analysis::baselines::{Replicas, SETUP};
use crate::analysis::estimates::ProbedBroker;
use crate::analysis::guards::{Confounder, is_gross};
use crate::analysis::outcome::{Margin, ShiftThreshold, shift_beyond};
use crate::analysis::thresholds::{PERSISTENCE, ROUND_TRIPS_PER_SETUP};
use crate::model::{Cause, Check, Doubt, Millis, Outcome};

pub static RULE: Rule = Rule {
    check: Check::ConnectionSetup,
    cause: Cause::CONNECTIONS,
    tests: &[Test::Diagnose(diagnose, &[Confounder::BrokerBusyWithTls.unless(is_gross)])],
};

/// A JVM that has just started takes tens of milliseconds over TLS and a login.
pub const SLOW_SETUP: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(3.0, 100.0), PERSISTENCE);

fn diagnose(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let times = match measured.observed(SETUP, probed) {
        Ok(times) => times,
        Err(why) => return Outcome::Untested(why),
    };
    let distance = measured.distances.of(probed.id()).beyond_peers * ROUND_TRIPS_PER_SETUP;
    // A JVM that has just started gets faster with each handshake, and a slow login does not.
    let later = &probed.flows[probed.flows.len() / 2..];
    let with_tls = later.iter().filter(|flow| flow.setup.tls.is_some());
    let fastest = with_tls.filter_map(|flow| flow.setup_time()).reduce(Millis::min);
    let is_warming_up =
        fastest.is_some_and(|time| !SLOW_SETUP.doubt.is_reached(time, times.baseline + distance));
    shift_beyond(times, distance, SLOW_SETUP).doubt_if(is_warming_up, Doubt::WarmingUp)
}
