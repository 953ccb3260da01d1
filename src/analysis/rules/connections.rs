//! Some connections to the broker fail or are slow, while its others are well.
//!
//! It fires when many more of its new connections than of its peers' have one kind of trouble. That must be
//! spread over the run, or follow the source port: come back whenever the same port is bound again.

use super::{Rule, Test};
use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::ProbedBroker;
use crate::analysis::guards::Confounder;
use crate::analysis::outcome::{MIN_OCCASIONS, RateBaseline, fifths, recurring};
use crate::analysis::thresholds::{BAD_FLOWS, MIN_FLOWS};
use crate::model::{Cause, Check, Doubt, Evidence, Figure, FlowTrouble, Outcome, RuledOut};

pub static RULE: Rule = Rule {
    check: Check::Connections,
    cause: Cause::CONNECTIONS,
    tests: &[
        Test::Diagnose(
            |measured, probed| with(FlowTrouble::Failed, measured, probed),
            &[Confounder::TlsTimeouts.unless(follows_port)],
        ),
        Test::Diagnose(|measured, probed| with(FlowTrouble::SlowHandshake, measured, probed), &[]),
        // Handshakes hold up a network thread, and with it whichever connections it serves.
        Test::Diagnose(
            |measured, probed| with(FlowTrouble::Late, measured, probed),
            &[Confounder::BrokerBusyWithTls.unless(follows_port)],
        ),
        Test::Diagnose(|measured, probed| with(FlowTrouble::SlowTransfer, measured, probed), &[]),
    ],
};

/// A healthy broker is taken to have twice its peers' share of bad connections, and at least this.
const MIN_BAD_FLOW_RATE: f64 = 0.01;

fn follows_port(evidence: &Evidence) -> bool {
    evidence.main.source_ports().is_some()
}

fn with(trouble: FlowTrouble, measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let own = probed.flows_with(trouble);
    let follows_port = own.source_ports.is_some();
    // Any one transfer may be slow by chance.
    let can_tell =
        probed.flows.len() >= MIN_FLOWS && (trouble != FlowTrouble::SlowTransfer || follows_port);
    let rate = measured.among_peers(probed, |peer| peer.flows_with(trouble).share());
    let Some(rate) = rate.filter(|_| can_tell) else { return Outcome::NOT_PROBED };
    let baseline = RateBaseline::doubled(rate, MIN_BAD_FLOW_RATE, measured.probed_brokers.len());
    let last_failure = probed.flows.iter().rev().find_map(|flow| flow.problem.clone());
    let last_failure = last_failure.filter(|_| trouble == FlowTrouble::Failed);
    let occasions = match follows_port {
        true => MIN_OCCASIONS,
        false => fifths(own.at_s.iter().map(|&at| at / measured.probes.elapsed_s)),
    };
    let has_failed_again = trouble == FlowTrouble::Failed && own.is_always_on_a_port;
    match recurring(baseline.compare("bad connection", own.count, own.total), occasions, BAD_FLOWS)
    {
        // They are too few for proof, or its peers have too many. But chance would not repeat them on one port.
        Outcome::Clear(_) if follows_port || has_failed_again => {
            let is_shared = own.share() < Some(BAD_FLOWS.ratio * rate);
            let doubt = if is_shared { Doubt::SharedByPeers } else { Doubt::TooFewEvents };
            Outcome::Doubtful(doubt, Figure::BadFlows(own.clone()).into())
        }
        Outcome::Clear(RuledOut::RequestShare(share)) => {
            Outcome::Clear(RuledOut::ConnectionShare(share))
        }
        outcome => outcome
            .shown_as(Figure::BadFlows(own.clone()))
            .supported_by(last_failure.map(|why| Figure::NoResponse(Some(why)))),
    }
}

/// Whether some of the broker's connections are bad for certain, whatever its peers show.
pub fn has_bad_ports(probed: &ProbedBroker) -> bool {
    probed.bad_flows.iter().any(|bad| {
        bad.source_ports.is_some()
            || bad.trouble == FlowTrouble::Failed && bad.count >= BAD_FLOWS.fault.events
    })
}
