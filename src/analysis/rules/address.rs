//! The address that the broker advertises leads to another one, or it has none for this host.

use super::Rule;
use crate::analysis::diagnose::{Measurements, ProbedBroker};
use crate::model::{Cause, Outcome, RuledOut, Untested};

pub static RULE: Rule = Rule { check: "address", cause: Cause::ADDRESS, diagnose, perf: None };

/// A broker that fails this check is never probed, so [`super::not_probed`] gives its finding.
fn diagnose(_: &Measurements, probed: &ProbedBroker) -> Outcome {
    match probed.pings.is_identified {
        true => Outcome::Clear(RuledOut::Absent),
        false => Outcome::Untested(Untested::NoProofOfIdentity),
    }
}
