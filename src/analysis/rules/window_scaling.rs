//! The broker accepts connections without TCP's window scaling, so no more than 64 KiB can be under way.

use super::{Rule, Test};
use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::ProbedBroker;
use crate::analysis::thresholds::BAD_FLOWS;
use crate::model::{Cause, Check, Doubt, Figure, Outcome, RuledOut, Untested};

pub static RULE: Rule = Rule {
    check: Check::WindowScaling,
    cause: Cause::CONNECTIONS,
    tests: &[Test::Diagnose(diagnose, &[])],
};

fn diagnose(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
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
