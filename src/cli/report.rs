//! `fetchscope report`

use std::path::PathBuf;

use super::exporter::Job;
use super::flags::output::OutputArgs;
use super::saved;
use crate::model::error::{Exit, Result};
use crate::model::{Run, Saved};
use crate::report::{Format, Report};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  fetchscope report result.json --format html --output report.html"
)]
pub struct ReportArgs {
    /// The result of any command, as --format json saved it
    #[arg(value_name = "RESULT.json")]
    result: PathBuf,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &ReportArgs) -> Result<Exit> {
    fn deliver<R: Report>(result: &R, output: &OutputArgs) -> Result<()> {
        output.open::<R>()?.with_job(&Job::of_saved(result)).deliver(result)
    }
    match saved::load(&args.result)? {
        Saved::Run(run) if run.command == "perf" => {
            let destination = args.output.open_as::<Run>(Format::Table)?;
            destination.with_job(&Job::of_saved(&*run)).deliver(&*run)
        }
        Saved::Run(run) => deliver(&*run, &args.output),
        Saved::ScenarioResult(scenario_result) => deliver(&scenario_result, &args.output),
        Saved::Comparison(comparison) => deliver(&comparison, &args.output),
        Saved::Lag(lag) => deliver(&lag, &args.output),
        Saved::SeedResult(seeded) => deliver(&*seeded, &args.output),
        Saved::Fleet(fleet) => deliver(&*fleet, &args.output),
    }?;
    Ok(Exit::Ok)
}
