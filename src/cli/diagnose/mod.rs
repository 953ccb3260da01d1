//! `fetchscope diagnose`: probes every replica to name a faulty broker, once or at an interval.

pub mod after_perf;
mod follow_up;
mod monitor;
pub mod steps;
mod watch;

use std::collections::BTreeSet;
use std::time::Duration;

use super::console;
use super::exporter::{Job, Publisher};
use super::judge::judged;
use super::progress::poll_during;
use crate::cli::exit::exit;
use crate::cli::flags::connection::ConnectionArgs;
use crate::cli::flags::output::OutputArgs;
use crate::cli::flags::selection::SelectionArgs;
use crate::cli::flags::telemetry::TelemetryArgs;
use crate::cli::flags::values::{self, List};
use crate::cli::poll::{Schedule, poll_loop};
use crate::kafka::cluster::Cluster;
use crate::kafka::config::Settings;
use crate::measure::Selection;
use crate::measure::diagnose::{self, Budget, Experiment, Limiter, WriteTopic};
use crate::model::error::{Exit, Result, usage};
use crate::model::{BrokerId, CommandLine, Finding, Run, text};
use crate::report::Report;
use crate::report::diagnose::{DryRun, cost};
use crate::report::events::{clock, qualify_verdict};
use crate::system::clock::Instant;
use crate::system::stop::Stop;
use monitor::Monitor;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fetchscope diagnose --bootstrap-server localhost:9092\n\n\
    Without --write-topic it writes nothing and needs only Read. It exits with 0 for healthy, 3 for suspect and 4 for \
    inconclusive.")]
pub struct DiagnoseArgs {
    /// A name for this host, by which `merge` tells it from others
    #[arg(long, value_name = "NAME")]
    label: Option<String>,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    budget: BudgetArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    telemetry: TelemetryArgs,
    /// The command line of the demo that runs it.
    #[arg(skip)]
    demo: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "What it may cost")]
struct BudgetArgs {
    /// The maximum time to sample for [default: 10s; 15s where brokers do not tell their limits; up to 40s from far away; 20s for 40 to 200 brokers, 55s for 1,000]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    duration: Option<Duration>,
    /// The maximum bytes per second from each broker [default: 20MiB/s; 5MiB/s with --watch; less on some managed services]
    #[arg(long, value_name = "BYTES", value_parser = values::rate)]
    max_rate: Option<u64>,
    /// The maximum new connections per second to each broker [default: 8; fewer on some managed services]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=50))]
    max_connect_rate: Option<u32>,
    /// The random seed for the offsets and the order of the replicas [default: new in each run]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// Where a large cluster is screened first, examine these brokers closely in any case, such as 2,3
    #[arg(long, value_name = "IDS", value_parser = values::ids)]
    examine: Option<List<i32>>,
    /// Also time up to 100 small writes to each leader of this topic, which must hold no other records
    #[arg(long, value_name = "NAME")]
    write_topic: Option<String>,
    /// Show what would be read, and read no record
    #[arg(long)]
    dry_run: bool,
    /// Probe lightly all the time, log events, and diagnose at each --interval and after an event; on a terminal, in a live view
    #[arg(long, conflicts_with = "dry_run")]
    watch: bool,
    /// Print one report after another, also on a terminal
    #[arg(long, requires = "watch")]
    plain: bool,
    /// The time from one diagnosis to the next
    #[arg(long, value_name = "TIME", value_parser = values::interval, default_value = "1m", requires = "watch")]
    interval: Duration,
}

impl BudgetArgs {
    fn examined(&self) -> Vec<BrokerId> {
        self.examine.iter().flat_map(|list| &list.0).copied().map(BrokerId).collect()
    }
}

/// A single diagnosis that is given longer than this gets the light probes too.
const LONG_DIAGNOSIS: Duration = Duration::from_secs(10);

/// What one diagnosis after another needs.
struct Diagnosis<'a> {
    args: &'a DiagnoseArgs,
    settings: Settings,
    chosen: Selection,
    write_topic: Option<WriteTopic>,
    limiter: Limiter,
    stop: &'a Stop,
}

pub fn run(args: &DiagnoseArgs, stop: &Stop) -> Result<Exit> {
    if args.budget.examined().len() > diagnose::MAX_SUSPECTS {
        return Err(usage!(
            "--examine takes at most {} brokers; to diagnose only some, use --brokers",
            diagnose::MAX_SUSPECTS
        ));
    }
    let chosen = args.selection.selection()?;
    let write_topic = args.budget.write_topic.as_deref().map(WriteTopic::new);
    let settings = args.connection.settings(stop)?;
    Diagnosis { args, settings, chosen, write_topic, limiter: Limiter::default(), stop }.run()
}

/// Runs on the embedded cluster at `address` with the given `flags`. `repeat` is the demo's command.
pub fn demo(
    address: &str,
    flags: &[&str],
    output: &OutputArgs,
    repeat: String,
    stop: &Stop,
) -> Result<Exit> {
    #[derive(clap::Parser)]
    struct Line {
        #[command(flatten)]
        args: DiagnoseArgs,
    }
    let words =
        ["diagnose", "--bootstrap-server", address].into_iter().chain(flags.iter().copied());
    let line = <Line as clap::Parser>::try_parse_from(words).map_err(|e| usage!("{e}"))?;
    let args = &DiagnoseArgs { output: output.clone(), demo: Some(repeat), ..line.args };
    let settings = Settings::plaintext(address)?;
    Diagnosis {
        args,
        settings,
        chosen: Selection::default(),
        write_topic: None,
        limiter: Limiter::default(),
        stop,
    }
    .run()
}

impl Diagnosis<'_> {
    fn run(mut self) -> Result<Exit> {
        let Self { args, stop, .. } = self;
        if args.budget.dry_run {
            let destination = args.output.open::<DryRun>()?;
            let (_, _, experiment) = self.plan()?;
            destination.deliver(&DryRun::new(experiment.outline()))?;
            return Ok(Exit::Ok);
        }
        let subject = args
            .selection
            .subject(&self.chosen, &args.output)
            .into_iter()
            .chain(args.label.clone());
        let job = Job::new("diagnose", subject, &self.settings);
        let destination = args.output.open::<Run>()?.with_job(&job);
        let publisher = match args.demo {
            Some(_) => Publisher::start(job, None, None)?,
            None => args.telemetry.start(job)?,
        };
        if args.budget.watch {
            return watch::run(self, &destination, &publisher);
        }
        let monitor =
            self.has_light_probes().then(|| Monitor::start(&self.settings)).transpose()?;
        let once = || {
            let run = match &monitor {
                Some(monitor) => {
                    poll_during(monitor::INTERVAL, || monitor.update(), || self.once(Some(monitor)))
                }
                None => self.once(None),
            }?;
            publisher.publish(run.metrics());
            destination.deliver(&run)?;
            Ok((run, true))
        };
        let schedule = Schedule {
            interval: Duration::ZERO,
            end: Some(std::time::Instant::now()),
            is_urgent: &|| false,
        };
        let run = poll_loop(schedule, &destination, &publisher, stop, once)?;
        Ok(run.map_or(Exit::Interrupted, |run| exit(&run, true, stop)))
    }

    fn has_light_probes(&self) -> bool {
        self.args.budget.watch || self.args.budget.duration > Some(LONG_DIAGNOSIS)
    }

    fn plan(&mut self) -> Result<(Cluster, Selection, Experiment)> {
        let BudgetArgs { duration, max_rate, max_connect_rate, seed, watch, .. } = self.args.budget;
        let budget = Budget {
            duration,
            max_rate,
            default_rate: diagnose::DEFAULT_RATE / if watch { 4 } else { 1 },
            connect_rate: max_connect_rate,
            seed: seed.unwrap_or_else(|| fastrand::u32(..)),
            light_probes: self.has_light_probes(),
        };
        let mut cluster = Cluster::connect(&self.settings, self.stop)?;
        let mut selection = self.chosen.clone();
        self.args.selection.complete(&mut selection, &mut cluster)?;
        let experiment = diagnose::plan(
            &mut cluster,
            &selection,
            budget,
            &self.limiter,
            self.write_topic.as_mut(),
        )?;
        if let Some(id) =
            self.args.budget.examined().iter().find(|&&id| !experiment.scope.contains(id))
        {
            return Err(usage!(
                "--examine names broker {id}, which is not among those to diagnose; --dry-run lists them"
            ));
        }
        Ok((cluster, selection, experiment))
    }

    /// Plans, measures and judges. The result has the events of the `monitor` so far.
    fn once(&mut self, monitor: Option<&Monitor>) -> Result<Run> {
        let launched = Instant::now();
        let (mut cluster, selection, experiment) = self.plan()?;
        let Self { args, settings, .. } = self;
        let time = args.budget.watch.then(|| format!("{} UTC: ", clock(jiff::Timestamp::now())));
        console::note(&(time.unwrap_or_default() + &cost(&experiment.outline())));
        if let Some(monitor) = monitor {
            monitor.follow(&experiment, cluster.topology());
        }
        let mut wanted = args.budget.examined();
        wanted.extend(monitor.into_iter().flat_map(Monitor::recently_faulty));
        let mut run = steps::measure(&mut cluster, &experiment, &wanted, launched)?;
        if let Some(monitor) = monitor {
            monitor.attach(&mut run);
        }
        let mut run = match monitor.filter(|_| args.budget.watch) {
            Some(monitor) => monitor.judged(run),
            None => judged(run),
        };
        qualify_verdict(&mut run);
        run.label = args.label.clone();
        if let Some(repeat) = &args.demo {
            return Ok(Run { repeat: Some(repeat.clone()), ..run });
        }
        follow_up::add(&mut run, &mut cluster);
        // A screening may pass over a repaired broker, which would leave the repair unproven.
        let named = run.verdict.findings.iter().filter_map(Finding::accused);
        let again: Vec<_> = named
            .chain(args.budget.examined())
            .filter(|_| experiment.close_look_duration.is_some())
            .take(diagnose::MAX_SUSPECTS)
            .map(|id| id.0)
            .collect();
        let again = (!again.is_empty()).then(|| text::ranges(BTreeSet::from_iter(again)));
        let command = |select: &dyn Fn(&mut CommandLine)| {
            experiment.command(&settings.flags, |line| {
                select(line);
                line.optional("--examine", again.as_ref());
            })
        };
        let exact = command(&|line| experiment.write_selection(line, &selection));
        // With very many partitions, the flags that chose them are shorter than their offsets.
        run.repeat = Some(match exact.len() > CommandLine::MAX_SHOWN_BYTES {
            true => command(&|line| args.selection.write(line)),
            false => exact,
        });

        Ok(run)
    }
}
