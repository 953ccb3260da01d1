//! The address that the broker advertises leads to another one, or it has none for this host.

use super::{Rule, Test};
use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::ProbedBroker;
use crate::model::{Cause, Check, Outcome, RuledOut, Untested};

pub static RULE: Rule =
    Rule { check: Check::Address, cause: Cause::ADDRESS, tests: &[Test::Diagnose(diagnose, &[])] };

/// A broker that fails this check is never probed, so [`super::not_probed`] gives its finding.
fn diagnose(_: &Replicas, probed: &ProbedBroker) -> Outcome {
    match probed.pings.is_identified {
        true => Outcome::Clear(RuledOut::Absent),
        false => Outcome::Untested(Untested::NoProofOfIdentity),
    }
}
