//! Some connections to the broker fail or are slow while its others are well, or all are slow to
//! set up.

use super::Rule;
use crate::analysis::diagnose::{Measurements, ProbedBroker, SETUP};
use crate::analysis::outcome::{RateBaseline, excess, shift_beyond};
use crate::analysis::thresholds::{
    BAD_FLOWS, MIN_BAD_FLOW_RATE, MIN_FLOWS, PAUSE_SPREAD, ROUND_TRIPS_PER_SETUP, SLOW_SETUP,
};
use crate::model::{
    BadFlows, Cause, Doubt, Figure, FlowTrouble, Millis, Outcome, RuledOut, Untested,
};

pub static RULE: Rule =
    Rule { check: "connections", cause: Cause::CONNECTIONS, diagnose, perf: None };
pub static SLOW_TO_SET_UP: Rule =
    Rule { check: "connection_setup", cause: Cause::CONNECTIONS, diagnose: setup, perf: None };
pub static WINDOW_SCALING: Rule = Rule {
    check: "window_scaling",
    cause: Cause::CONNECTIONS,
    diagnose: window_scaling,
    perf: None,
};

fn diagnose(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    if probed.flows.len() < MIN_FLOWS {
        return Outcome::Untested(Untested::NotProbed);
    }
    let judge = |(kind, own): (usize, &BadFlows)| {
        let rate = measured.among_peers(probed, |peer| peer.bad_flows[kind].share())?;
        let baseline =
            RateBaseline::doubled(rate, MIN_BAD_FLOW_RATE, measured.probed_brokers.len());
        let follows_port = own.source_ports.is_some();
        // Any one transfer may be slow by chance.
        (own.trouble != FlowTrouble::SlowTransfer || follows_port).then_some(())?;
        Some(match excess(baseline.compare("bad connection", own.count, own.total), BAD_FLOWS) {
            // They are too few for proof, or its peers have too many, but chance keeps to no port.
            Outcome::Clear(_) if follows_port => {
                let is_shared = own.share() < Some(BAD_FLOWS.ratio * rate);
                let doubt = if is_shared { Doubt::SharedByPeers } else { Doubt::TooFewEvents };
                Outcome::Doubtful(doubt, Figure::BadFlows(own.clone()).into())
            }
            Outcome::Clear(RuledOut::RequestShare(share)) => {
                Outcome::Clear(RuledOut::ConnectionShare(share))
            }
            outcome => outcome
                .shown_as(Figure::BadFlows(own.clone()))
                .supported_by(
                    probed
                        .flows
                        .iter()
                        .rev()
                        .find_map(|flow| flow.problem.clone())
                        .filter(|_| own.trouble == FlowTrouble::Failed)
                        .map(|why| Figure::NoResponse(Some(why))),
                )
                .doubt_if(
                    !follows_port && own.spread < measured.probes.elapsed_s * PAUSE_SPREAD,
                    Doubt::NotPersistent,
                )
                .doubt_if(
                    own.trouble == FlowTrouble::Failed
                        && !follows_port
                        && probed.may_time_out_on_tls(),
                    Doubt::WarmingUp,
                )
                // Handshakes hold up a network thread, and with it whichever connections it serves.
                .doubt_if(
                    own.trouble == FlowTrouble::Late
                        && !follows_port
                        && probed.uses_tls()
                        && measured.is_host_busy,
                    Doubt::BusyHost,
                ),
        })
    };
    let outcomes = probed.bad_flows.iter().enumerate().filter_map(judge);
    outcomes.reduce(Outcome::most_severe).unwrap_or(Outcome::Untested(Untested::NotProbed))
}

/// Whether some of the broker's connections are bad for certain, whatever its peers show.
pub fn has_bad_ports(probed: &ProbedBroker) -> bool {
    probed.bad_flows.iter().any(|bad| {
        bad.source_ports.is_some()
            || bad.trouble == FlowTrouble::Failed && bad.count >= BAD_FLOWS.fault.events
    })
}

fn setup(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    match measured.observed(SETUP, probed) {
        Ok(times) => {
            let distance = measured.distances.of(probed.id()).beyond_peers * ROUND_TRIPS_PER_SETUP;
            // A JVM that has just started gets faster with each handshake, and a slow login does not.
            let later = &probed.flows[probed.flows.len() / 2..];
            let with_tls = later.iter().filter(|flow| flow.setup.tls.is_some());
            let fastest = with_tls.filter_map(|flow| flow.setup_time()).reduce(Millis::min);
            let is_warming_up = fastest
                .is_some_and(|time| !SLOW_SETUP.doubt.is_reached(time, times.baseline + distance));
            let outcome = shift_beyond(times, distance, SLOW_SETUP);
            measured.unless_busy(probed, outcome.doubt_if(is_warming_up, Doubt::WarmingUp))
        }
        Err(why) => Outcome::Untested(why),
    }
}

/// Without it, no more than 64 KiB can be under way.
fn window_scaling(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
    let count = |of: &ProbedBroker, has: bool| {
        of.flows.iter().filter(|flow| flow.window_scaling == Some(has)).count()
    };
    let (lacking, total) = (count(probed, false), count(probed, false) + count(probed, true));
    // One may be a SYN cookie, while the broker's listen queue was full for a moment.
    let peers_lack_it = measured
        .among_peers(probed, |peer| Some(count(peer, false) as f64))
        .is_none_or(|theirs| theirs >= BAD_FLOWS.doubt.events as f64);
    match lacking as u64 {
        _ if total == 0 => Outcome::Untested(probed.lacks_kernel_figure()),
        0 => Outcome::Clear(RuledOut::Absent),
        _ if peers_lack_it => Outcome::Untested(Untested::NoWindowScaling),
        events if events < BAD_FLOWS.doubt.events => Outcome::Clear(RuledOut::Absent),
        events => Outcome::Proven(
            Figure::Count { name: "connections without window scaling", count: lacking, total }
                .into(),
        )
        .doubt_if(events < BAD_FLOWS.fault.events, Doubt::TooFewEvents),
    }
}
