//! `fetchscope merge`

use std::path::PathBuf;

use super::exporter::Job;
use super::flags::output::OutputArgs;
use super::{judge, saved};
use crate::cli::exit::verdict_exit;
use crate::model::error::{Exit, Result, usage};
use crate::model::{Run, Saved, WarningCode};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fetchscope merge shard-*.json --output all.html")]
pub struct MergeArgs {
    /// Results of `perf`, or else of `diagnose`, from one cluster
    #[arg(required = true, value_name = "RESULT.json")]
    results: Vec<PathBuf>,
    /// Exit with 3 if the verdict is suspect, and with 4 if it is inconclusive
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &MergeArgs) -> Result<Exit> {
    let destination = args.output.open::<Run>()?;
    let runs = args.results.iter().map(|path| match saved::load(path)? {
        Saved::Run(run) => Ok(*run),
        _ => Err(usage!(
            "merge takes results of `perf` or of `diagnose`, and {} is of another command",
            path.display()
        )),
    });
    let merged = judge::merged(runs.collect::<Result<_>>()?)?;
    destination.with_job(&Job::of_saved(&merged)).deliver(&merged)?;
    let is_partial =
        merged.warnings.iter().any(|warning| warning.code == WarningCode::MissingShards);
    Ok(match verdict_exit(&merged, args.check) {
        Exit::Ok if args.check && is_partial => Exit::Unknown,
        exit => exit,
    })
}
