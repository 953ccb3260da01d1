//! Scores one run of `accept-broker`.

use lab::trial::{Injected, Trial};

use super::Replayed;
use crate::analysis::load::conclude;
use crate::cli::judge::{judge_acceptance, judged};
use crate::model::{BrokerPart, Fitness, Saved, name};

pub fn replay(trial: &Trial, injected: Option<&Injected>, line: &str) -> Replayed {
    let Ok(Saved::ScenarioResult(mut result)) = Saved::parse(line) else {
        panic!("no result: {line:.200}")
    };
    let step = result.steps.pop().unwrap_or_default();
    let mut parts = Vec::new();
    let fitness = step.acceptance.map(|mut tested| {
        for figures in [&mut tested.own].into_iter().chain(&mut tested.peers) {
            conclude(&mut figures.capacity, None);
        }
        judge_acceptance(&mut tested, step.run.map(judged).as_ref());
        parts.extend(
            tested.parts.iter().filter(|it| it.fitness == tested.fitness).map(|it| it.part),
        );
        tested.fitness
    });
    // A faulty part lowers the capacity too.
    let named =
        Vec::from_iter(parts.iter().filter(|&&part| part != BrokerPart::Capacity).map(name));
    let score = match (fitness, injected) {
        (None, _) => "failed",
        (Some(Fitness::Untested), _) => "untested",
        (Some(Fitness::Fit), None) => "right",
        (Some(Fitness::Fit), Some(_)) => "PASSED",
        (Some(Fitness::NotFit), None) => "FALSE ACCUSATION",
        (Some(Fitness::NotFit), Some(fault)) if named == [fault.cause.as_str()] => "right",
        (Some(Fitness::NotFit), Some(_)) => "wrong part",
    };
    parts.retain(|_| fitness != Some(Fitness::Fit));
    Replayed {
        line: format!("{score}: {}", Vec::from_iter(parts.iter().map(name)).join(", "))
            .trim_end()
            .into(),
        scores: vec![(format!("{}, {}", trial.series, trial.kind), score.into())],
        figures: Vec::from_iter(
            trial.conditions["seconds"].as_f64().map(|it| ("Seconds of accept-broker", it)),
        ),
    }
}
