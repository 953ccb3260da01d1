//! Packets above some size vanish, and no router says so: an MTU black hole.

use super::Rule;
use crate::analysis::diagnose::{Measurements, ProbedBroker};
use crate::analysis::thresholds::MTU_STALLS;
use crate::model::{BlackHole, Cause, Direction, Doubt, Figure, MtuTrial, Outcome, RuledOut};

pub static RULE: Rule = Rule { check: "mtu", cause: Cause::MTU, diagnose, perf: None };

fn diagnose(measured: &Measurements, probed: &ProbedBroker) -> Outcome {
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

/// Where all packets above some size stalled, although smaller ones passed.
pub fn black_hole(trials: &[&MtuTrial]) -> Option<BlackHole> {
    let of_direction = |direction| {
        let largest_passed = MtuTrial::largest_passed(trials.iter().copied(), direction)?;
        let larger = trials
            .iter()
            .filter(|trial| trial.direction == direction && trial.packet_bytes > largest_passed);
        Some(BlackHole {
            direction: Some(direction),
            largest_passed,
            smallest_stalled: larger.clone().map(|trial| trial.packet_bytes).min()?,
            stalls: larger.count(),
        })
    };
    Direction::BOTH.into_iter().filter_map(of_direction).reduce(|from, to| BlackHole {
        direction: None,
        ..if (to.stalls, to.largest_passed) > (from.stalls, from.largest_passed) {
            to
        } else {
            from
        }
    })
}
