//! `fetchscope run`

use std::path::PathBuf;

use super::Scenario;
use super::runner::Runner;
use crate::cli::console;
use crate::cli::flags::connection::ConnectionArgs;
use crate::cli::flags::output::OutputArgs;
use crate::cli::flags::selection::SelectionArgs;
use crate::cli::flags::values;
use crate::kafka::cluster::Cluster;
use crate::measure::diagnose::WriteTopic;
use crate::model::error::{Exit, Result};
use crate::model::{FetchOptions, Forecast, ScenarioResult};
use crate::system::stop::Stop;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  fetchscope run broker-capacity --bootstrap-server localhost:9092 --topic bench \\\n    \
    --output capacity.json"
)]
pub struct RunArgs {
    /// A scenario file, or one of isolate-slow-broker, verify-repair, broker-capacity,
    /// fetch-size-sweep and cold-vs-cached
    #[arg(value_name = "FILE.toml")]
    scenario: PathBuf,
    /// Show the steps with their time and bytes, and measure nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the scenario's text, to save and edit
    #[arg(long, conflicts_with = "dry_run")]
    print: bool,
    /// The most bytes per second from each broker in any step, such as 50MiB/s
    #[arg(long, value_name = "BYTES/s", value_parser = values::rate)]
    max_rate: Option<u64>,
    /// In diagnose steps, also time small writes to this topic, which must hold no other records
    #[arg(long, value_name = "NAME")]
    write_topic: Option<String>,
    /// A name for this host or this run
    #[arg(long, value_name = "NAME")]
    label: Option<String>,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &RunArgs, stop: &Stop) -> Result<Exit> {
    if args.print {
        let text = Scenario::text(&args.scenario)?;
        args.output.outputs()?.iter().try_for_each(|output| output.deliver(&text))?;
        return Ok(Exit::Ok);
    }
    // A mistake in the file is told first, even if the flags lack something too.
    let settings = args.connection.settings(stop);
    let mut scenario = Scenario::load(
        &args.scenario,
        settings.as_ref().map_or(FetchOptions::default(), |s| s.options),
    )?;
    if let Some(cap) = args.max_rate {
        scenario.cap(cap)?;
    }
    let (settings, mut selection) = (settings?, args.selection.of_named_topics()?);
    let destination = if args.dry_run {
        args.output.open::<Forecast>()?
    } else {
        args.output.open::<ScenarioResult>()?
    };

    let mut cluster = Cluster::connect(&settings, stop)?;
    args.selection.complete(&mut selection, &mut cluster)?;
    let mut write_topic = args.write_topic.as_deref().map(WriteTopic::new);
    write_topic.as_mut().map(|topic| topic.check(&mut cluster)).transpose()?;
    let mut runner = Runner::new(&mut cluster, &scenario, &selection, args.label.clone())?;
    runner.write_topic = write_topic;
    if args.dry_run {
        return destination.deliver(&runner.forecast()?).map(|()| Exit::Ok);
    }
    let is_unpaced = |step: &super::Step| match step.work {
        super::Work::Perf => step.options.rate.is_none(),
        super::Work::Capacity { max_rate, .. } => max_rate.is_none(),
        super::Work::Diagnose { .. } => false,
    };
    if scenario.steps.iter().any(is_unpaced) {
        console::note(&crate::report::perf::unpaced("--max-rate", &settings.client_id));
    }
    let scenario_result = runner.run(|scenario_result| {
        if let Err(error) = destination.deliver_next(scenario_result, &|_, output| output.is_file())
        {
            console::warning(&error.to_string());
        }
    });
    destination.deliver(&scenario_result)?;
    Ok(match scenario_result.passed {
        _ if stop.is_raised() => Exit::Interrupted,
        _ if !scenario_result.complete => Exit::Failed,
        Some(true) => Exit::Ok,
        Some(false) => Exit::Problem,
        None => Exit::Unknown,
    })
}
