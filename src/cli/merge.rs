//! `fetchscope merge`

use std::path::PathBuf;

use super::exporter::Job;
use super::flags::output::OutputArgs;
use super::{judge, saved};
use crate::cli::exit::verdict_exit;
use crate::model::error::{Exit, Result, usage};
use crate::model::{Run, Saved, ScenarioResult, WarningCode};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fetchscope merge shard-*.json --output all.html")]
pub struct MergeArgs {
    /// Results from one cluster: of `perf`, of `diagnose`, or of the shards of a load
    #[arg(required = true, value_name = "RESULT.json")]
    results: Vec<PathBuf>,
    /// Exit with 3 if the verdict is suspect, and with 4 if it is inconclusive
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &MergeArgs) -> Result<Exit> {
    let first = saved::load(&args.results[0])?;
    if let Saved::ScenarioResult(first) = first {
        return shards(first, args);
    }
    let destination = args.output.open::<Run>()?;
    let loaded = [Ok(first)].into_iter().chain(args.results[1..].iter().map(|it| saved::load(it)));
    let runs = loaded.zip(&args.results).map(|(saved, path)| match saved? {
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

fn shards(first: ScenarioResult, args: &MergeArgs) -> Result<Exit> {
    let destination = args.output.open::<ScenarioResult>()?;
    let others = args.results[1..].iter().map(|path| match saved::load(path)? {
        Saved::ScenarioResult(result) => Ok(result),
        _ => Err(usage!("the first result is of `run`, and {} is not", path.display())),
    });
    let merged = super::scenario::merged(
        &[Ok(first)].into_iter().chain(others).collect::<Result<Vec<_>>>()?,
    )?;
    destination.deliver(&merged)?;
    Ok(match merged.passed {
        Some(false) if args.check => Exit::Problem,
        None if args.check => Exit::Unknown,
        _ => Exit::Ok,
    })
}
