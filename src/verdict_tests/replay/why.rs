//! Scores one run of `lag --why`.

use lab::trial::{SlowGroup, Trial};

use super::Replayed;
use crate::cli::judge::explained;
use crate::model::{ReasonKind, Saved, name};

pub fn replay(trial: &Trial, truth: &SlowGroup, line: &str) -> Replayed {
    let Ok(Saved::Lag(lag)) = Saved::parse(line) else { panic!("no lag: {line:.200}") };
    let group = explained(lag).groups.remove(0);
    let why = group.why.unwrap();
    let reasons = Vec::from_iter(why.iter().map(|it| name(it.reason)));
    let mut named = group.samples.iter().flat_map(|it| &it.findings).filter_map(|it| it.broker);
    let blames_wrongly = why.iter().any(|it| it.reason == ReasonKind::Broker)
        && (truth.faulty_broker.is_none() || named.any(|id| Some(id.0) != truth.faulty_broker));
    let score = match reasons.first() {
        _ if blames_wrongly => "FALSE ACCUSATION".into(),
        _ if !truth.is_untouched => "TOUCHED".into(),
        None if truth.first.is_empty() => "right".into(),
        None => "keeps up".into(),
        Some(first) if !truth.first.contains(first) => format!("wrongly {first}"),
        Some(_) if truth.second.as_ref().is_some_and(|it| !reasons.contains(it)) => {
            "right but for the second".into()
        }
        Some(_) => "right".into(),
    };
    let real = truth.advised.as_ref().and_then(|(settings, real)| {
        let mut advice = why.iter().flat_map(|it| &it.advice);
        Some((
            "Real over predicted rates",
            real / advice.find(|it| it.settings == *settings)?.records_per_s,
        ))
    });
    let seconds = group.samples.map(|it| ("Seconds of lag --why", it.progress.observed_s.0));
    Replayed {
        line: format!("{score}: {}", reasons.join(", ")).trim_end().into(),
        scores: vec![(format!("{}, {}", trial.series, trial.kind), score)],
        figures: real.into_iter().chain(seconds).collect(),
    }
}
