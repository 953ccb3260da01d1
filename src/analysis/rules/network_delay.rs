//! The kernel's round trip to the broker is longer than distance explains. No JVM has a part in it.
//!
//! It fires beyond 2.5 ms more than the nearest broker's, which may be in another zone. Against brokers of its
//! own rack and against its own past, 0.6 ms is enough. It holds back unless most connections show it.

use super::{Rule, Test};
use crate::analysis::baselines::{Leaders, Replicas, RoundTrips};
use crate::analysis::estimates::{Leader, ProbedBroker};
use crate::analysis::outcome::{Margin, ShiftThreshold, shift};
use crate::analysis::thresholds::{MIN_ROUNDS, PERSISTENCE};
use crate::model::{
    BrokerId, Cause, Check, Doubt, Figure, Millis, Outcome, Persistence, Shift, Untested,
};

pub static RULE: Rule = Rule {
    check: Check::NetworkDelay,
    cause: Cause::LATENCY,
    tests: &[Test::Diagnose(diagnose, &[]), Test::Perf(perf, &[])],
};

fn diagnose(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let of_connections = Vec::from_iter(probed.round_trips());
    if probed.round_trip().is_none() {
        return Outcome::Untested(probed.lacks_kernel_figure());
    }
    judge(&measured.round_trips, probed.id(), &of_connections)
        .supported_by(measured.ping.shift(probed.id()).map(Figure::from))
}

fn perf(measured: &Leaders, leader: &Leader) -> Outcome {
    match leader.row.tcp {
        Some(_) => judge(&measured.round_trips, leader.id(), &[]),
        None => Outcome::Untested(leader.judgeable().err().unwrap_or(Untested::NoKernelCounters)),
    }
}

fn judge(all: &RoundTrips, id: BrokerId, of_connections: &[Millis]) -> Outcome {
    let Some(own) = all.of(id) else { return Outcome::NOT_PROBED };
    let Shift { ours, baseline, .. } = own.shift;
    let slow = of_connections.iter().filter(|&&time| time + time >= ours + baseline).count();
    let persistence = Persistence { slow, total: of_connections.len(), part: "connection" };
    let fault = Margin { ratio: 1.0, floor: own.limit - baseline };
    // Routes within a zone differ too, so a small excess must show on several connections.
    let is_within_zones = all.beyond_zones().all(|far| far != id);
    shift(
        Shift { persistence: Some(persistence).filter(|it| it.total > 0), ..own.shift },
        ShiftThreshold { persistence: PERSISTENCE, ..ShiftThreshold::without_doubt(fault) },
    )
    .doubt_if(all.against_peers(id).is_none(), Doubt::MayBeThisHost)
    .doubt_if(is_within_zones && of_connections.len() < MIN_ROUNDS, Doubt::TooFewEvents)
}
