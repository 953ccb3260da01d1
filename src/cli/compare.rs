//! `fetchscope compare`

use std::path::PathBuf;

use super::flags::output::OutputArgs;
use super::saved;
use crate::analysis::compare::{self, DEFAULT_CHANGE_RATIO};
use crate::model::error::{Exit, Result, usage};
use crate::model::{ChangeAssessment, ChangeStatus, Comparison, Saved};
use crate::report::Report;
use crate::report::compare::{comparison, run_title, scenario_title, setup};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fetchscope compare before.json after.json --check\n\n\
    It tells whether each fault is fixed, remains, has moved or is new. It exits with 3 if anything \
    got worse, and with 4 if it cannot tell.")]
pub struct CompareArgs {
    /// The result from before the repair
    before: PathBuf,
    /// The result of the same measurement after it
    after: PathBuf,
    /// Also exit with 3 while any fault remains, and with 4 if the second result has doubts
    #[arg(long)]
    check: bool,
    /// How many times a median must change in order to count
    #[arg(long, value_name = "TIMES", value_parser = ratio, default_value_t = DEFAULT_CHANGE_RATIO)]
    min_ratio: f64,
    #[command(flatten)]
    output: OutputArgs,
}

fn ratio(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|ratio| (1.01..=1000.0).contains(ratio))
        .ok_or("write a number from 1.01 to 1000".into())
}

pub fn run(args: &CompareArgs) -> Result<Exit> {
    let destination = args.output.open::<Comparison>()?;
    let results = (saved::load(&args.before)?, saved::load(&args.after)?);
    let (assessment, [before, after], first_runs) = match &results {
        (Saved::Run(before), Saved::Run(after)) => (
            compare::runs(before, after, args.min_ratio),
            [run_title(before), run_title(after)],
            Some((&**before, &**after)),
        ),
        (Saved::ScenarioResult(before), Saved::ScenarioResult(after)) => (
            compare::scenarios(before, after, args.min_ratio),
            [before, after].map(scenario_title),
            before.runs().first().copied().zip(after.runs().first().copied()),
        ),
        _ => {
            return Err(usage!(
                "compare takes two results of `perf`, `diagnose` or `merge`, or two of `run`"
            ));
        }
    };
    let exit = exit(&assessment, args.check);
    let mut result = comparison(assessment, before, after);
    result.setups =
        first_runs.map(|(before, after)| [before, after].map(|run| setup(run, &result)));
    destination.deliver(&result)?;
    Ok(exit)
}

fn exit(assessment: &ChangeAssessment, check: bool) -> Exit {
    match assessment.status {
        ChangeStatus::Worse => Exit::Problem,
        _ if check && assessment.faults.iter().any(|fault| fault.is_present) => Exit::Problem,
        ChangeStatus::Unknown => Exit::Unknown,
        _ if check && assessment.has_doubts_after => Exit::Unknown,
        ChangeStatus::Same | ChangeStatus::Better => Exit::Ok,
    }
}
