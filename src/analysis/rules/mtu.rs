//! Packets above some size vanish, and no router says so: an MTU black hole.

use super::{Rule, Test};
use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::ProbedBroker;
use crate::model::{Cause, Check, Doubt, Figure, MtuTrial, Outcome, RuledOut};

pub static RULE: Rule =
    Rule { check: Check::Mtu, cause: Cause::MTU, tests: &[Test::Diagnose(diagnose, &[])] };

/// A black hole needs this many stalled transfers above the largest size that passed.
const MTU_STALLS: usize = 4;

fn diagnose(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    match (probed.black_hole, MtuTrial::path_mtu(&probed.mtu_trials)) {
        (Some(hole), _) => Outcome::Proven(Figure::BlackHole(hole).into())
            .doubt_if(hole.stalls < MTU_STALLS, Doubt::TooFewEvents)
            .doubt_if(
                measured.among_peers(probed, |peer| Some(peer.black_hole.is_some().into()))
                    > Some(0.0),
                Doubt::SharedByPeers,
            ),
        (None, Some(bytes)) => Outcome::Clear(RuledOut::PacketSize(bytes)),
        (None, None) => Outcome::Untested(probed.lacks_kernel_figure()),
    }
}
