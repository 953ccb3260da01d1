//! The broker's TLS certificate has expired, so clients reject it. That is a warning for two weeks before.
//!
//! It stays a warning for a client that does not verify it, since the finding would hide any other cause.

use jiff::SignedDuration;

use super::{Rule, Test};
use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::ProbedBroker;
use crate::model::{Cause, Check, Figure, Outcome, RuledOut, Untested, WarningCode};

pub static RULE: Rule = Rule {
    check: Check::Certificate,
    cause: Cause::new("certificate"),
    tests: &[
        Test::Diagnose(has_expired, &[]),
        Test::Warning(WarningCode::Certificate, expires_soon),
    ],
};

const NOTICE: SignedDuration = SignedDuration::from_hours(14 * 24);

fn has_expired(measured: &Replicas, probed: &ProbedBroker) -> Outcome {
    let has_one = |of: &ProbedBroker| of.pings.certificate_expires.is_some();
    match probed.pings.certificate_expires {
        Some(at) if at < measured.run.started_at => match probed.is_unreachable {
            true => Outcome::Proven(Figure::Date { name: "expired on", at }.into()),
            false => Outcome::Untested(Untested::NotApplicable),
        },
        Some(_) => Outcome::Clear(RuledOut::Absent),
        None if measured.probed_brokers.iter().any(has_one) => Outcome::NOT_PROBED,
        None => Outcome::Untested(Untested::NotApplicable),
    }
}

fn expires_soon(measured: &Replicas, probed: &ProbedBroker) -> Option<Figure> {
    let at = probed.pings.certificate_expires?;
    let left = measured.run.started_at.duration_until(at);
    match left.is_negative() {
        true => (!probed.is_unreachable).then_some(Figure::Date { name: "expired on", at }),
        false => (left <= NOTICE).then_some(Figure::Date { name: "expires on", at }),
    }
}
