//! What a rule is, and the one loop that applies its guards.

use super::replication::Links;
use crate::analysis::baselines::{Leaders, Replicas};
use crate::analysis::estimates::{Leader, ProbedBroker};
use crate::analysis::guards::{Confounder, Guard};
use crate::model::{
    BrokerId, Cause, Check, CheckResult, Evidence, Figure, Outcome, Subject, Untested, WarningCode,
};

pub struct Rule {
    pub check: Check,
    /// The cause to name if it is proven, unless the evidence names another.
    pub cause: Cause,
    /// The most severe outcome of those for the command counts.
    pub tests: &'static [Test],
}

/// One way in which a fault shows. Where it does not apply, it gives [`Outcome::NOT_PROBED`].
pub enum Test {
    Diagnose(fn(&Replicas, &ProbedBroker) -> Outcome, &'static [Guard]),
    /// In a diagnosis, once the replication links have been judged.
    Links(fn(&Links, &ProbedBroker) -> Outcome),
    Perf(fn(&Leaders, &Leader) -> Outcome, &'static [Guard]),
    /// In a diagnosis: the figure of a fault that is near. It changes no outcome.
    Warning(WarningCode, fn(&Replicas, &ProbedBroker) -> Option<Figure>),
}

impl Rule {
    pub fn diagnose(
        &self,
        measured: &Replicas,
        links: Option<&Links>,
        probed: &ProbedBroker,
    ) -> Outcome {
        let is_present =
            |it: Confounder, found: &Evidence| it.is_in_diagnosis(measured, probed, found);
        let outcomes = self.tests.iter().filter_map(|test| match test {
            Test::Diagnose(test, guards) => {
                Some(guarded(test(measured, probed), guards, is_present))
            }
            Test::Links(test) => Some(test(links?, probed)),
            Test::Perf(..) | Test::Warning(..) => None,
        });
        let applicable = outcomes.filter(|outcome| *outcome != Outcome::NOT_PROBED);
        applicable.reduce(Outcome::most_severe).unwrap_or(Outcome::NOT_PROBED)
    }

    pub fn perf(&self, measured: &Leaders, leader: &Leader) -> Outcome {
        let is_present = |it: Confounder, _: &Evidence| it.is_in_perf(measured, leader);
        let outcomes = self.tests.iter().filter_map(|test| match test {
            Test::Perf(test, guards) => Some(guarded(test(measured, leader), guards, is_present)),
            Test::Diagnose(..) | Test::Links(_) | Test::Warning(..) => None,
        });
        outcomes.reduce(Outcome::most_severe).unwrap_or(Outcome::Untested(Untested::NeedsDiagnose))
    }

    pub fn warning(
        &self,
        measured: &Replicas,
        probed: &ProbedBroker,
    ) -> Option<(WarningCode, CheckResult)> {
        self.tests.iter().find_map(|test| {
            let Test::Warning(code, test) = test else { return None };
            Some((*code, self.result(probed.id(), Outcome::Proven(test(measured, probed)?.into()))))
        })
    }

    pub fn result(&self, id: BrokerId, outcome: Outcome) -> CheckResult {
        CheckResult::new(Subject::Broker(id), self.check, self.cause.clone(), outcome)
    }
}

/// The first guard that holds gives the doubt.
fn guarded(
    outcome: Outcome,
    guards: &[Guard],
    is_present: impl Fn(Confounder, &Evidence) -> bool,
) -> Outcome {
    let Outcome::Proven(found) = outcome else { return outcome };
    match guards.iter().find(|guard| !(guard.unless)(&found) && is_present(guard.by, &found)) {
        Some(guard) => Outcome::Doubtful(guard.by.doubt(), found),
        None => Outcome::Proven(found),
    }
}
