//! Joins analysis and wording: a measured run gets its warnings and its verdict.

use crate::analysis;
use crate::analysis::watch::Past;
use crate::model::error::{Result, catch_panic};
use crate::model::{
    Acceptance, Assessment, Lag, ReasonKind, Run, SeedResult, Verdict, Warning, WarningCode,
};
use crate::report;
use crate::report::verdict::{of_near_faults, verdict};
use crate::report::warnings::warning;

pub fn judged(run: Run) -> Run {
    judged_by(run, analysis::assess)
}

/// Judges a diagnosis of a watch in the light of those before it.
pub fn judged_after(past: &mut Past, mut run: Run) -> Run {
    past.recall(&mut run);
    let run = judged_by(run, |run| past.confirm(run, analysis::assess(run)));
    past.remember(&run);
    run
}

/// A panic in the judging leaves the run without a verdict, but with all that was measured.
pub fn judged_by(mut run: Run, assess: impl FnOnce(&Run) -> Assessment) -> Run {
    let judging = catch_panic(|| {
        let warnings: Vec<_> = analysis::caveats::of_run(&run).iter().map(warning).collect();
        run.warnings.splice(0..0, warnings);
        for later in run.close_look.iter().flat_map(|close| &close.warnings) {
            if run.warnings.iter().all(|known| known.code != later.code) {
                run.warnings.push(later.clone());
            }
        }
        let assessment = assess(&run);
        run.warnings.extend(of_near_faults(&run, &assessment));
        run.verdict = verdict(&run, &assessment);
        for (place, breakdown) in analysis::breakdowns::of_run(&run).into_iter().enumerate() {
            run.brokers[place].breakdown = breakdown;
        }
    });
    if let Err(error) = judging {
        run.warnings.push(Warning::new(WarningCode::Incomplete, error.to_string()));
        run.verdict =
            Verdict { summary: "The run could not be judged.".into(), ..Verdict::default() };
    }
    run
}

/// `diagnosis` is that beside its peers, if it has any.
pub fn judge_acceptance(tested: &mut Acceptance, diagnosis: Option<&Run>) {
    let judged = analysis::acceptance::judge(tested, diagnosis.map(|run| &run.verdict));
    crate::report::acceptance::conclude(tested, judged);
}

/// Gives `seeded` the verdict and the warnings of what was `watched` meanwhile.
pub fn judge_seed(seeded: &mut SeedResult, watched: &Run) {
    seeded.warnings.extend(analysis::caveats::of_state(watched).iter().map(warning));
    seeded.verdict = Some(verdict(watched, &analysis::seed::assess(seeded, watched)));
}

/// Gives a group that has samples its rates and its reasons, and the result their summary.
pub fn explained(mut lag: Lag) -> Lag {
    for group in &mut lag.groups {
        let Some(samples) = &group.samples else { continue };
        let found = analysis::why::explain(samples);
        let why = Vec::from_iter(found.limits.iter().map(|it| report::lag::reason(it, samples)));
        if why.iter().all(|it| it.reason != ReasonKind::Broker) {
            (group.on_broker, group.next) = (None, None);
        }
        (group.why, group.rates, group.member_rates) =
            (Some(why), Some(found.rates), found.members);
        lag.summary = report::lag::summary_of_why(group, found.rates);
    }
    lag
}

pub fn merged(runs: Vec<Run>) -> Result<Run> {
    let (mut run, caveats) = analysis::merge::merge(runs)?;
    run.warnings = caveats.iter().map(warning).collect();
    run.verdict = verdict(&run, &analysis::assess(&run));
    Ok(run)
}
