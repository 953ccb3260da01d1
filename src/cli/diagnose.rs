//! `fetchscope diagnose`: probes every replica to name a faulty broker, once or at an interval.

use std::collections::BTreeSet;
use std::time::Duration;

use super::console;
use super::exporter::Job;
use super::judge::judged;
use super::progress::LiveView;
use crate::analysis::{self, is_decided};
use crate::cli::exit::exit;
use crate::cli::flags::connection::ConnectionArgs;
use crate::cli::flags::output::OutputArgs;
use crate::cli::flags::selection::SelectionArgs;
use crate::cli::flags::telemetry::TelemetryArgs;
use crate::cli::flags::values;
use crate::cli::poll::poll_loop;
use crate::kafka::clock::Instant;
use crate::kafka::cluster::Cluster;
use crate::kafka::stop::Stop;
use crate::measure::diagnose::{self, Budget, WriteTopic};
use crate::model::error::{Exit, Result, usage};
use crate::model::{Cause, CommandLine, Finding, LeaderMove, Run};
use crate::report::diagnose::{DryRun, cost};
use crate::report::metrics::BrokerCounters;
use crate::report::{self, Format};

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
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "What it may cost")]
struct BudgetArgs {
    /// The maximum time to sample for [default: 10s; past 20 brokers, 500ms for each]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    duration: Option<Duration>,
    /// The maximum bytes per second from each broker [default: 20MiB/s; 5MiB/s with --watch]
    #[arg(long, value_name = "BYTES", value_parser = values::rate)]
    max_rate: Option<u64>,
    /// The maximum new connections per second to each broker
    #[arg(long, value_name = "N", default_value_t = diagnose::DEFAULT_CONNECT_RATE, value_parser = clap::value_parser!(u32).range(1..=50))]
    max_connect_rate: u32,
    /// The random seed for the offsets and the order of the replicas [default: new in each run]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// Also time up to 100 small writes to each leader of this topic, which must hold no other records
    #[arg(long, value_name = "NAME")]
    write_topic: Option<String>,
    /// Show what would be read, and read no record
    #[arg(long)]
    dry_run: bool,
    /// Repeat the diagnosis at each --interval, as a continuous check
    #[arg(long, conflicts_with = "dry_run")]
    watch: bool,
    /// The time from one diagnosis to the next
    #[arg(long, value_name = "TIME", value_parser = values::interval, default_value = "1m", requires = "watch")]
    interval: Duration,
}

pub fn run(args: &DiagnoseArgs, stop: &Stop) -> Result<Exit> {
    let BudgetArgs { duration, max_rate, max_connect_rate, seed, dry_run, watch, interval, .. } =
        args.budget;
    let max_rate = max_rate.unwrap_or(diagnose::DEFAULT_RATE / if watch { 4 } else { 1 });
    let chosen = args.selection.selection()?;
    let settings = args.connection.settings()?;
    let mut write_topic = args.budget.write_topic.as_deref().map(WriteTopic::new);
    let mut plan = || {
        let mut cluster = Cluster::connect(&settings, stop)?;
        let mut selection = chosen.clone();
        args.selection.complete(&mut selection, &mut cluster)?;
        let budget = Budget {
            duration,
            max_rate,
            connect_rate: max_connect_rate,
            seed: seed.unwrap_or_else(|| fastrand::u32(..)),
        };
        diagnose::plan(&mut cluster, &selection, budget, write_topic.as_mut())
            .map(|experiment| (cluster, selection, experiment))
    };
    if dry_run {
        let destination = args.output.open::<DryRun>()?;
        let (_, _, experiment) = plan()?;
        destination.deliver(&DryRun::new(experiment.outline()))?;
        return Ok(Exit::Ok);
    }

    let subject =
        args.selection.subject(&chosen, &args.output).into_iter().chain(args.label.clone());
    let job = Job::new("diagnose", subject, &settings);
    let destination = args.output.open::<Run>()?.with_job(&job);
    if destination.format == Format::Kafka {
        return Err(usage!(
            "--format kafka gives the throughput of `perf`, and has no place for the verdict of \
             `diagnose`; choose another format"
        ));
    }
    let publisher = args.telemetry.start(job)?;
    let mut counters = BrokerCounters::default();
    let once = || {
        let launched = Instant::now();
        let (mut cluster, selection, experiment) = plan()?;
        console::note(&cost(&experiment.outline()));
        let mut run = judged(diagnose::run(
            &mut cluster,
            &experiment,
            launched,
            &LiveView::default(),
            is_decided,
        )?);
        run.label = args.label.clone();
        run.leader_move = leader_move(&mut cluster, &run);
        let exact = experiment
            .command(&settings.flags, |line| experiment.write_selection(line, &selection));
        // With very many partitions, the flags that chose them are shorter than their offsets.
        run.repeat = Some(match exact.len() > CommandLine::MAX_SHOWN_BYTES {
            true => experiment.command(&settings.flags, |line| args.selection.write(line)),
            false => exact,
        });
        publisher.publish(counters.add(&run));
        if watch { destination.deliver_next(&run) } else { destination.deliver(&run) }?;
        Ok((run, !watch))
    };
    let last = poll_loop(
        interval,
        (!watch).then(std::time::Instant::now),
        &destination,
        &publisher,
        stop,
        once,
    )?;
    Ok(last.map_or(Exit::Interrupted, |run| exit(&run, true, stop)))
}

/// How to relieve the brokers that `run` names, by the ISR as it is now.
fn leader_move(cluster: &mut Cluster, run: &Run) -> Option<LeaderMove> {
    const TIMEOUT: Duration = Duration::from_secs(2);
    // The controller itself replaces a leader that is down.
    let [faulty, unreachable] = [false, true].map(|is_unreachable| {
        let alike = |finding: &&Finding| (finding.cause == Cause::UNREACHABLE) == is_unreachable;
        BTreeSet::from_iter(run.verdict.findings.iter().filter(alike).filter_map(Finding::accused))
    });
    faulty.first()?;
    cluster.with_timeout(TIMEOUT, |cluster| cluster.refresh(None)).ok()?;
    let reassigning = cluster.reassignments();
    let plan = analysis::leader_move::plan(
        cluster.topology(),
        &faulty,
        &unreachable,
        reassigning.as_ref(),
    )?;
    Some(LeaderMove { commands: report::leader_move::commands(&plan, &run.settings), ..plan })
}
