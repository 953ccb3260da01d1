//! `fetchscope compare`

use std::path::PathBuf;

use super::flags::output::OutputArgs;
use super::saved;
use crate::analysis::compare;
use crate::model::error::{Exit, Result, usage};
use crate::model::{ChangeStatus, Comparison, Saved};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fetchscope compare before.json after.json\n\n\
    It exits with 3 if anything got worse, and with 4 if it cannot tell.")]
pub struct CompareArgs {
    before: PathBuf,
    after: PathBuf,
    /// How many times a median must change in order to count
    #[arg(long, value_name = "TIMES", value_parser = ratio, default_value_t = compare::DEFAULT_RATIO)]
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
    let comparison = match (saved::load(&args.before)?, saved::load(&args.after)?) {
        (Saved::Run(before), Saved::Run(after)) => compare::runs(&before, &after, args.min_ratio),
        (Saved::ScenarioResult(before), Saved::ScenarioResult(after)) => {
            compare::scenarios(&before, &after, args.min_ratio)
        }
        _ => {
            return Err(usage!(
                "compare takes two results of `perf`, `diagnose` or `merge`, or two of `run`"
            ));
        }
    };
    destination.deliver(&comparison)?;
    Ok(match comparison.verdict.status {
        ChangeStatus::Worse => Exit::Problem,
        ChangeStatus::Unknown => Exit::Unknown,
        ChangeStatus::Same | ChangeStatus::Better => Exit::Ok,
    })
}
