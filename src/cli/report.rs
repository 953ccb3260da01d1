//! `fetchscope report`

use std::path::PathBuf;

use super::exporter::Job;
use super::flags::output::OutputArgs;
use super::saved;
use crate::model::error::{Exit, Result, usage};
use crate::model::{Run, Saved};
use crate::report::curves::Curves;
use crate::report::{Format, Report};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  fetchscope report result.json --format html --output report.html"
)]
pub struct ReportArgs {
    /// The result of any command, as --format json saved it; several are drawn as curves of the p99 by rate
    #[arg(required = true, value_name = "RESULT.json")]
    results: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &ReportArgs) -> Result<Exit> {
    fn deliver<R: Report>(result: &R, output: &OutputArgs) -> Result<()> {
        output.open::<R>()?.with_job(&Job::of_saved(result)).deliver(result)
    }
    let [path] = &args.results[..] else {
        let destination = args.output.open::<Curves>()?;
        return destination.deliver(&curves(&args.results)?).map(|()| Exit::Ok);
    };
    match saved::load(path)? {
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

/// A result without a label goes by its file's name. Results of `perf` with one label are the points of one curve.
fn curves(paths: &[PathBuf]) -> Result<Curves> {
    let mut curves = Curves::default();
    let mut runs = std::collections::BTreeMap::<_, Vec<_>>::new();
    let mut labels = std::collections::BTreeSet::new();
    let no_curve = |what: &dyn std::fmt::Display| {
        usage!(
            "{what} has no curve; of several results, each must be of mixed-load, broker-capacity or paced reads"
        )
    };
    for path in paths {
        let name = || path.with_extension("").display().to_string();
        match saved::load(path)? {
            Saved::Run(run) => {
                runs.entry(run.label.clone().unwrap_or_else(name)).or_default().push(run)
            }
            Saved::ScenarioResult(result) => {
                let label = result
                    .label
                    .clone()
                    .filter(|it| labels.insert(it.clone()))
                    .unwrap_or_else(name);
                if !curves.add_scenario(&label, &result) {
                    return Err(no_curve(&path.display()));
                }
            }
            _ => return Err(no_curve(&path.display())),
        }
    }
    for (label, runs) in runs {
        if !curves.add_runs(&label, &Vec::from_iter(runs.iter().map(AsRef::as_ref))) {
            return Err(no_curve(&label));
        }
    }
    Ok(curves.concluded())
}
