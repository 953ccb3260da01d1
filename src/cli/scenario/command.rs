//! `fetchscope run`

use std::path::{Path, PathBuf};

use super::load::Hosts;
use super::runner::{Flags, Runner, Writer};
use super::writes::LoadStep;
use super::{Scenario, Work};
use crate::cli::flags::connection::ConnectionArgs;
use crate::cli::flags::output::OutputArgs;
use crate::cli::flags::selection::SelectionArgs;
use crate::cli::flags::values;
use crate::cli::{console, saved};
use crate::kafka::cluster::Cluster;
use crate::measure::diagnose::WriteTopic;
use crate::measure::load::ScratchOptions;
use crate::model::error::{Exit, Result, usage};
use crate::model::{
    BrokerFigures, FetchOptions, Fitness, Forecast, Saved, ScenarioResult, Shard, WarningCode,
};
use crate::system::stop::Stop;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  fetchscope run broker-capacity --bootstrap-server localhost:9092 --topic bench \\\n    \
    --output capacity.json"
)]
pub struct RunArgs {
    /// A scenario file, or one of isolate-slow-broker, verify-repair, broker-capacity,
    /// fetch-size-sweep, cold-vs-cached, accept-broker, mixed-load and disk-reads
    #[arg(value_name = "FILE.toml")]
    scenario: PathBuf,
    /// Show the steps with their time and bytes, and measure nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the scenario's text, to save and edit
    #[arg(long, conflicts_with = "dry_run")]
    print: bool,
    /// The most bytes per second from or to each broker in any step, such as 50MiB/s
    #[arg(long, value_name = "BYTES/s", value_parser = values::rate)]
    max_rate: Option<u64>,
    /// In diagnose steps, also time small writes to this topic, which must hold no other records
    #[arg(long, value_name = "NAME")]
    write_topic: Option<String>,
    /// A name for this host or this run
    #[arg(long, value_name = "NAME")]
    label: Option<String>,
    #[command(flatten)]
    writes: WriteArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Scenarios that write")]
struct WriteArgs {
    /// The topic to write to; it must not exist, and is deleted at the end
    #[arg(long, value_name = "NAME", value_parser = values::topic)]
    scratch_topic: Option<String>,
    /// The most that a step writes to one broker [default: until a disk is nearly 80% full]
    #[arg(long, value_name = "BYTES", value_parser = values::bytes, requires = "scratch_topic")]
    max_bytes: Option<u64>,
    /// Say how many such brokers this write rate takes, with one of them lost
    #[arg(long, value_name = "BYTES/s", value_parser = values::rate, requires = "scratch_topic")]
    target_rate: Option<u64>,
    /// Hold a new broker against this result of accept-broker on a known good machine
    #[arg(long, value_name = "RESULT.json", requires = "scratch_topic")]
    against: Option<PathBuf>,
    /// Be host I of N that share each rate, counted from 0
    #[arg(long, value_name = "I/N", value_parser = values::shard, requires_all = ["scratch_topic", "start_at"])]
    shard: Option<Shard>,
    /// When all shards begin: RFC 3339, or seconds of Unix time
    #[arg(long, value_name = "TIME", value_parser = values::start, requires = "shard")]
    start_at: Option<jiff::Timestamp>,
}

impl WriteArgs {
    /// Refuses a flag that no step would heed.
    fn flags(&self, scenario: &mut Scenario) -> Result<Flags> {
        let works = || scenario.steps.iter().map(|step| &step.work);
        let is_load = |work: &Work| matches!(work, Work::Load(_));
        let mistakes = [
            (
                works().any(Work::writes) && self.scratch_topic.is_none(),
                "this scenario writes; give --scratch-topic a name that no topic has",
            ),
            (
                !works().any(Work::writes) && self.scratch_topic.is_some(),
                "this scenario only reads; leave --scratch-topic out",
            ),
            (
                self.target_rate.is_some() && !works().any(is_load),
                "--target-rate needs a load step, as in mixed-load",
            ),
            (
                self.shard.is_some() && !works().all(is_load),
                "--shard needs a scenario of load steps only, such as mixed-load",
            ),
            (
                self.against.is_some() && !works().any(|work| matches!(work, Work::Accept(_))),
                "--against needs an accept step, as in accept-broker",
            ),
        ];
        if let Some((_, why)) = mistakes.iter().find(|(made, _)| *made) {
            return Err(usage!("{why}"));
        }
        for step in &mut scenario.steps {
            if let Work::Load(load) = &mut step.work {
                load.target_rate = self.target_rate.or(load.target_rate);
            }
        }
        let scratch = self.scratch_topic.as_ref().map(|name| ScratchOptions {
            // Each host creates and deletes a topic of its own.
            name: self.shard.map_or(name.clone(), |shard| format!("{name}-{}", shard.index)),
            max_bytes: self.max_bytes,
            hosts: self.shard.map_or(1, |shard| shard.of),
        });
        Ok(Flags {
            label: None,
            write_topic: None,
            scratch,
            hosts: self
                .shard
                .zip(self.start_at)
                .map(|(shard, next_start)| Hosts { shard, next_start }),
            reference: self.against.as_deref().map(known_good).transpose()?,
        })
    }
}

fn known_good(path: &Path) -> Result<BrokerFigures> {
    let tested = match saved::load(path)? {
        Saved::ScenarioResult(result) => result.steps.into_iter().find_map(|step| step.acceptance),
        _ => None,
    };
    match tested {
        Some(tested) if tested.fitness != Fitness::NotFit => Ok(tested.own),
        Some(_) => {
            Err(usage!("the broker in {} was not fit; give --against a good one", path.display()))
        }
        None => {
            Err(usage!("--against takes a result of accept-broker, and {} is none", path.display()))
        }
    }
}

/// What a scenario that takes all it can must say before it starts.
fn announce(runner: &Runner, client_id: &str) {
    let reads_unpaced = runner.scenario.steps.iter().any(|step| match &step.work {
        Work::Perf => step.options.rate.is_none(),
        Work::Capacity { max_rate, .. } => max_rate.is_none(),
        Work::DiskReads(disks) => disks.max_rate.is_none(),
        Work::Diagnose { .. } | Work::Load(_) | Work::Accept(_) => false,
    });
    let loads = || runner.writers.values().filter_map(Writer::load);
    if loads().any(LoadStep::saturates) {
        console::note(
            "These brokers hold no other topic, so each gets more and more until it falls behind; \
             --max-rate sets a limit.",
        );
    } else if reads_unpaced || loads().any(|it| it.has_replay && it.replay_rate.is_none()) {
        console::note(&crate::report::perf::unpaced("--max-rate", client_id));
    }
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
    let flags = args.writes.flags(&mut scenario)?;
    let settings = settings?;
    let mut selection = match scenario.steps.iter().all(|step| step.work.writes()) {
        true => args.selection.selection()?,
        false => args.selection.of_named_topics()?,
    };
    let destination = if args.dry_run {
        args.output.open::<Forecast>()?
    } else {
        args.output.open::<ScenarioResult>()?
    };

    let mut cluster = Cluster::connect(&settings, stop)?;
    args.selection.complete(&mut selection, &mut cluster)?;
    let mut write_topic = args.write_topic.as_deref().map(WriteTopic::new);
    write_topic.as_mut().map(|topic| topic.check(&mut cluster)).transpose()?;
    let flags = Flags { label: args.label.clone(), write_topic, ..flags };
    let mut runner = Runner::new(&mut cluster, &scenario, &selection, flags)?;
    if args.dry_run {
        return destination.deliver(&runner.forecast()?).map(|()| Exit::Ok);
    }
    announce(&runner, &settings.client_id);
    let scenario_result = runner.run(|scenario_result| {
        if let Err(error) = destination.deliver_next(scenario_result, &|_, output| output.is_file())
        {
            console::warning(&error.to_string());
        }
    });
    destination.deliver(&scenario_result)?;
    let has_left_topic =
        scenario_result.warnings.iter().any(|it| it.code == WarningCode::ScratchLeft);
    Ok(match scenario_result.passed {
        _ if stop.is_raised() => Exit::Interrupted,
        _ if !scenario_result.complete || has_left_topic => Exit::Failed,
        Some(true) => Exit::Ok,
        Some(false) => Exit::Problem,
        None => Exit::Unknown,
    })
}
