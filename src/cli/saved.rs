//! `fetchscope compare`, `merge` and `report`, which work on saved results.

use std::path::PathBuf;

use super::output::{OutputArgs, verdict_exit};
use crate::error::{Exit, Result, usage};
use crate::report::Report;
use crate::run::{self, Code, Comparison, Run, Saved, Trend};
use crate::verdict::{self, compare};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fetchscope compare before.json after.json\n\n\
    It exits with 3 if anything got worse, and with 4 if it cannot tell.")]
pub struct CompareArgs {
    before: PathBuf,
    after: PathBuf,
    /// How many times a median must change in order to count
    #[arg(long, value_name = "TIMES", value_parser = ratio, default_value_t = compare::USUAL_RATIO)]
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

pub fn compare(args: &CompareArgs) -> Result<Exit> {
    let destination = args.output.open::<Comparison>()?;
    let comparison = match (Saved::load(&args.before)?, Saved::load(&args.after)?) {
        (Saved::Run(before), Saved::Run(after)) => compare::runs(&before, &after, args.min_ratio),
        (Saved::Study(before), Saved::Study(after)) => {
            compare::studies(&before, &after, args.min_ratio)
        }
        _ => {
            return Err(usage!(
                "compare takes two results of `perf`, `diagnose` or `merge`, or two of `run`"
            ));
        }
    };
    destination.deliver(&comparison)?;
    Ok(match comparison.verdict.status {
        Trend::Worse => Exit::Problem,
        Trend::Unknown => Exit::Unknown,
        Trend::Same | Trend::Better => Exit::Ok,
    })
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fetchscope merge shard-*.json --output all.html")]
pub struct MergeArgs {
    /// Results of `perf`, from one cluster
    #[arg(required = true, value_name = "RESULT.json")]
    results: Vec<PathBuf>,
    /// Exit with 3 if the verdict is suspect, and with 4 if it is inconclusive
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn merge(args: &MergeArgs) -> Result<Exit> {
    let destination = args.output.open::<Run>()?;
    let runs = args.results.iter().map(|path| Saved::load(path)?.into_run(path, "merge"));
    let mut merged = run::merge(runs.collect::<Result<_>>()?).map_err(|why| usage!("{why}"))?;
    merged.verdict = verdict::judge(&merged);
    destination.deliver(&merged)?;
    let is_partial = merged.warnings.iter().any(|warning| warning.code == Code::MissingShards);
    Ok(match verdict_exit(&merged, args.check) {
        Exit::Ok if args.check && is_partial => Exit::Unknown,
        exit => exit,
    })
}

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

pub fn report(args: &ReportArgs) -> Result<Exit> {
    fn deliver<R: Report>(result: &R, output: &OutputArgs) -> Result<()> {
        output.open::<R>()?.deliver(result)
    }
    match Saved::load(&args.result)? {
        Saved::Run(run) => deliver(&*run, &args.output),
        Saved::Study(study) => deliver(&study, &args.output),
        Saved::Comparison(comparison) => deliver(&comparison, &args.output),
        Saved::Lag(lag) => deliver(&lag, &args.output),
        Saved::Seeded(seeded) => deliver(&seeded, &args.output),
    }?;
    Ok(Exit::Ok)
}
