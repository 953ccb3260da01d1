//! `fetchscope diagnose`

use std::time::{Duration, Instant};

use super::connection::ConnectionArgs;
use super::output::{OutputArgs, exit};
use super::selection::SelectionArgs;
use super::values;
use crate::cluster::Cluster;
use crate::diagnose::{self, Budget};
use crate::error::{Exit, Result};
use crate::report::{self, console};
use crate::stop::Stop;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fetchscope diagnose --bootstrap-server localhost:9092\n\n\
    It writes nothing and needs only Read. It exits with 0 for healthy, 3 for suspect and 4 for \
    inconclusive.")]
pub struct DiagnoseArgs {
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    budget: BudgetArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "What it may cost")]
struct BudgetArgs {
    /// The longest that it samples [default: 10s; past 20 brokers, 500ms for each]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    duration: Option<Duration>,
    /// The most bytes per second from each broker
    #[arg(long, value_name = "BYTES", value_parser = values::rate, default_value = "20MiB/s")]
    max_rate: u64,
    /// Decides the offsets and the order of the replicas [default: new in each run]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// Show what would be read, and read no record
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: &DiagnoseArgs, stop: &Stop) -> Result<Exit> {
    let launched = Instant::now();
    let BudgetArgs { duration, max_rate, seed, dry_run } = args.budget;
    let budget = Budget { duration, max_rate, seed: seed.unwrap_or_else(|| fastrand::u32(..)) };
    let (mut selection, settings) = (args.selection.selection()?, args.connection.settings()?);
    let destination = args.output.open()?;

    let mut cluster = Cluster::connect(&settings, stop)?;
    args.selection.complete(&mut selection, &mut cluster)?;
    let experiment = diagnose::plan(&mut cluster, &selection, budget)?;
    if dry_run {
        destination.output.write(&report::ladder::plan(&experiment, destination.format))?;
        return Ok(Exit::Ok);
    }
    console::note(&report::ladder::cost(&experiment));
    let mut run = diagnose::run(&cluster, &experiment, launched)?;
    run.repeat = Some(experiment.command(&settings.flags, &selection));
    destination.deliver(&run)?;
    Ok(exit(&run, true, stop))
}
