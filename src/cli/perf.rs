//! `fetchscope perf`: reads chosen partitions, times every fetch, and compares the brokers.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::diagnose::after_perf;
use super::exporter::Job;
use super::judge::judged;
use super::progress::LiveView;
use super::{console, saved};
use crate::analysis::needs_diagnosis;
use crate::cli::exit::exit;
use crate::cli::flags::compat::CompatArgs;
use crate::cli::flags::connection::ConnectionArgs;
use crate::cli::flags::output::OutputArgs;
use crate::cli::flags::selection::SelectionArgs;
use crate::cli::flags::telemetry::TelemetryArgs;
use crate::cli::flags::values;
use crate::cli::interval_rows::Intervals;
use crate::kafka::cluster::Cluster;
use crate::measure::perf::{self, Group, RunOptions, Session};
use crate::measure::{BrokerStats, Recorder, Selection, Start};
use crate::model::error::{Exit, Result, usage};
use crate::model::{CommandLine, Engine, FetchOptions, Isolation, Run, Seconds, Shard};
use crate::report::metrics::{BrokerCounters, Counts};
use crate::report::{self, Format, Report};
use crate::system::clock::Instant;
use crate::system::stop::Stop;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  fetchscope perf --bootstrap-server localhost:9092 --topic orders \\\n    \
    --partitions 0,1,2 --offsets 100,200,300 --messages 3000000"
)]
pub struct PerfArgs {
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    /// Start at the end of the log, and read what is written from now on
    #[arg(long, group = "start")]
    from_latest: bool,
    /// Repeat a saved run: the same offsets, read in the same way unless a flag says otherwise
    #[arg(long, value_name = "RESULT.json", group = "start",
        conflicts_with_all = ["topic", "include", "partitions", "end_offsets", "group", "shard"])]
    like: Option<PathBuf>,
    #[command(flatten)]
    options: FetchArgs,
    #[command(flatten)]
    hosts: HostsArgs,
    #[command(flatten)]
    group: GroupArgs,
    #[command(flatten)]
    output: OutputArgs,
    /// Exit with 3 if the verdict is suspect, and with 4 if it is inconclusive
    #[arg(long)]
    check: bool,
    /// Never follow the reading with a diagnosis, not even to settle a doubt about a broker
    #[arg(long)]
    no_diagnosis: bool,
    #[command(flatten)]
    compat: CompatArgs,
    #[command(flatten)]
    telemetry: TelemetryArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Several hosts")]
struct HostsArgs {
    /// Read only part I of N of the partitions, counted from 0
    #[arg(long, value_name = "I/N", value_parser = values::shard, conflicts_with = "group")]
    shard: Option<Shard>,
    /// Wait until this time before measuring: RFC 3339, or seconds of Unix time
    #[arg(long, value_name = "TIME", value_parser = values::start)]
    start_at: Option<jiff::Timestamp>,
    /// A name for this host or this run
    #[arg(long, value_name = "NAME")]
    label: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Consumer group")]
struct GroupArgs {
    /// Join this group, which must be no application's, and read what it assigns, from its offsets on; with --partitions, do not join
    #[arg(long, value_name = "NAME", value_parser = values::group)]
    group: Option<String>,
    /// Commit what was read to --group
    #[arg(long, requires = "group", conflicts_with = "start_over")]
    commit: bool,
}

impl GroupArgs {
    fn group(&self, selection: &Selection, options: &FetchOptions) -> Result<Option<Group<'_>>> {
        let Some(name) = &self.group else { return Ok(None) };
        let joins = selection.partitions.is_none();
        if joins
            && (selection.brokers.is_some()
                || options.start_over
                || options.messages_per_partition.is_some())
        {
            return Err(usage!(
                "a group deals out the partitions itself, so --brokers, --loop and \
                 --messages-per-partition need --partitions, or no --group"
            ));
        }
        Ok(Some(Group { name, joins, commits: self.commit }))
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "How much, and how")]
struct FetchArgs {
    /// Read exactly this many records, spread evenly [default: to the end as it is now]
    #[arg(long, short = 'n', visible_alias = "num-records", value_name = "N", value_parser = values::records, allow_negative_numbers = true)]
    messages: Option<u64>,
    /// Read this many records from each partition
    #[arg(long, value_name = "N", value_parser = values::records, conflicts_with = "messages")]
    messages_per_partition: Option<u64>,
    /// Stop after this time, such as 30s
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    duration: Option<Duration>,
    /// Start over at the end of the range, until --duration or --messages is reached
    #[arg(long = "loop", conflicts_with = "from_latest")]
    start_over: bool,
    /// First read the range for this long without measuring; it also fills the brokers' caches
    #[arg(long, value_name = "TIME", value_parser = values::duration_or_zero)]
    warmup: Option<Duration>,
    /// How long to wait for a record or a response; a bare number is milliseconds [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = values::duration_ms)]
    timeout: Option<Duration>,
    /// What sends the fetch requests [default: client]
    #[arg(long, value_enum, ignore_case = true)]
    engine: Option<Engine>,
    /// On the wire engine, check CRCs, decompress and parse every record
    #[arg(long)]
    decode: bool,
    /// Parallel readers (lanes) for each broker; each reads one partition at a time [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=256))]
    concurrency: Option<u32>,
    /// Where a broker has fewer partitions than lanes, split their ranges among the lanes; wire engine
    #[arg(long, conflicts_with_all = ["single_consumer", "group", "from_latest"])]
    split: bool,
    /// Read as one application does, with all of a broker's partitions in each fetch
    #[arg(long, conflicts_with = "concurrency")]
    single_consumer: bool,
    /// Fetch at this rate from each broker, and time each fetch from when it was due; wire engine
    #[arg(long, value_name = "BYTES/s", value_parser = values::rate)]
    rate: Option<u64>,
    /// The maximum bytes of one partition in a fetch response [default: 1MiB, or a quarter of a lower --rate]
    #[arg(long, value_name = "BYTES", value_parser = values::fetch_size)]
    fetch_size: Option<u32>,
    /// Which transactional records are read [default: read_uncommitted]
    #[arg(long, value_enum, ignore_case = true, value_name = "LEVEL")]
    isolation_level: Option<Isolation>,
}

impl FetchArgs {
    /// `base`, overridden by the flags that were given.
    fn apply_to(&self, base: FetchOptions) -> Result<FetchOptions> {
        let seconds = |time: Option<Duration>| time.map(Seconds::from);
        let options = FetchOptions {
            engine: self
                .engine
                .or((self.rate.is_some() || self.split).then_some(Engine::Wire))
                .unwrap_or(base.engine),
            rate: self.rate.or(base.rate),
            decode: self.decode || base.decode,
            fetch_size: self
                .fetch_size
                .unwrap_or(FetchOptions::fetch_size_for(base.fetch_size, self.rate)),
            split: self.split || base.split,
            concurrency: self.concurrency.unwrap_or(base.concurrency),
            isolation_level: self.isolation_level.unwrap_or(base.isolation_level),
            messages: self.messages.or(base.messages),
            messages_per_partition: self.messages_per_partition.or(base.messages_per_partition),
            duration_s: seconds(self.duration).or(base.duration_s),
            start_over: self.start_over || base.start_over,
            warmup_s: seconds(self.warmup).or(base.warmup_s).filter(|&s| s > Seconds::ZERO),
            timeout_s: seconds(self.timeout).unwrap_or(base.timeout_s),
            single_consumer: self.single_consumer || base.single_consumer,
        };
        if options.start_over && !options.is_limited() {
            return Err(usage!("--loop would never end; add --duration or --messages"));
        }
        if options.rate.is_some() && options.engine == Engine::Client {
            return Err(usage!(
                "--rate needs --engine wire, since librdkafka decides by itself when to fetch"
            ));
        }
        if options.split && (options.engine == Engine::Client || options.single_consumer) {
            return Err(usage!("--split needs --engine wire, and no --single-consumer"));
        }
        if self.split && options.concurrency == 1 {
            return Err(usage!(
                "--split needs lanes to split among; add --concurrency 8 or the like"
            ));
        }
        Ok(options)
    }
}

/// `as_kafka_tool` says that the program was started under the name `kafka-consumer-perf-test`.
pub fn run(args: &PerfArgs, as_kafka_tool: bool, stop: &Stop) -> Result<Exit> {
    let launched = Instant::now();
    let like = args.like.as_deref().map(|path| saved::load_perf(path, "--like")).transpose()?;
    let mut selection = match &like {
        Some(saved) => Selection {
            brokers: args.selection.selection()?.brokers,
            ..Selection::of(saved.offsets_to_repeat())?
        },
        None => args.selection.of_named_topics()?,
    };
    if args.from_latest {
        selection.start = Start::Latest;
    }
    let settings = args.connection.settings_like(
        like.as_ref().map(|saved| &saved.settings),
        as_kafka_tool,
        stop,
    )?;
    let mut options =
        args.options.apply_to(like.as_ref().map_or(settings.options, Run::options_to_repeat))?;
    let group = args.group.group(&selection, &options)?;
    let default_format =
        if as_kafka_tool || args.compat.is_used() { Format::Kafka } else { Format::Table };
    let HostsArgs { shard, start_at, label } = &args.hosts;
    let host = label.clone().into_iter().chain(shard.map(|shard| format!("shard {}", shard.index)));
    let subject = args.selection.subject(&selection, &args.output).into_iter().chain(host);
    let job = Job::new("perf", subject, &settings);
    let destination = args.output.open_as::<Run>(default_format)?.with_job(&job);
    let style = args.compat.style();
    let kafka_output = destination.output_of(Format::Kafka);
    // Kafka's tool counts the bytes of keys and values, which only decoding reveals.
    options.decode |= kafka_output.is_some();
    let intervals = kafka_output
        .filter(|_| args.compat.show_detailed_stats)
        .map(|output| Intervals::new(&style, output));
    let print_interval = |recorder: &Recorder| {
        if let Some(intervals) = &intervals {
            intervals.poll(recorder);
        }
    };
    let publisher = args.telemetry.start(job)?;
    // Nobody would see the result, so there is no reason to go on loading the brokers.
    let serves_only_stdout = !(args.check || args.group.commit || publisher.is_active());
    let reader_has_left = AtomicBool::new(false);
    let watch_pipe = |_: &Recorder| {
        if destination.all(|_, output| output.has_lost_its_reader()) {
            reader_has_left.store(true, Ordering::Relaxed);
            stop.raise();
        }
    };

    let mut measure = || {
        let mut cluster = Cluster::connect(&settings, stop)?;
        args.selection.complete(&mut selection, &mut cluster)?;
        let mut plan = perf::plan(&mut cluster, &selection, &options)?;
        if let Some(shard) = *shard {
            plan.keep_shard(shard, &mut options, cluster.topology())?;
        }
        if options.rate.is_none() {
            console::note(&report::perf::unpaced("--rate", &settings.client_id));
        }
        if settings.consumer.has_javas_buffer() {
            console::warning(report::perf::JAVAS_BUFFER);
        }
        let publish = publisher.handle();
        let cluster_id = cluster.topology().cluster_id.clone();
        let publish = |recorder: &Recorder| {
            publish(BrokerCounters::so_far(
                recorder.snapshot(counts),
                cluster_id.as_ref(),
                &settings.client_id,
            ))
        };
        let run_options =
            RunOptions { group, label: label.clone(), shard: *shard, start_at: *start_at };
        let mut view = LiveView::default();
        if intervals.is_some() {
            view.watchers.push((args.compat.interval(), &print_interval));
        }
        if serves_only_stdout {
            view.watchers.push((Duration::from_millis(100), &watch_pipe));
        }
        if publisher.is_active() {
            view.watchers.push((Duration::from_secs(1), &publish));
        }
        let mut run = perf::read(
            &mut Session::new(&mut cluster, &options),
            &plan,
            &options,
            &run_options,
            launched,
            &view,
        )?;
        // Kafka's format has no verdict, and other hosts may still be reading.
        let may_diagnose = !args.no_diagnosis
            && kafka_output.is_none()
            && shard.is_none()
            && start_at.is_none()
            && !stop.is_raised();
        if may_diagnose && needs_diagnosis(&run) {
            run.close_look = after_perf::diagnosis(&mut cluster, &run).map(Box::new);
        }
        Ok(judged(run))
    };
    let mut run = measure().inspect_err(|error| {
        publisher.failed();
        destination.note_failure(error);
    })?;
    if reader_has_left.into_inner() {
        return Ok(Exit::Ok);
    }
    if run.repeat.as_ref().is_some_and(|line| line.len() > CommandLine::MAX_RUNNABLE_BYTES) {
        run.repeat = Some(run.like_command(args.output.json_path().and_then(|path| path.to_str())));
    }
    publisher.publish(run.metrics());
    destination.deliver_with(&run, |output| match &intervals {
        Some(intervals) => intervals.finish(&run),
        None => output.deliver(&style.render(&run)),
    })?;
    Ok(exit(&run, args.check, stop))
}

fn counts(stats: &BrokerStats) -> Counts {
    let volume = stats.volume();
    Counts {
        fetch_ms: stats.fetch_ms().clone(),
        records: volume.records,
        bytes: volume.wire_bytes.unwrap_or(0),
        throttled_s: stats.waits.throttled_s,
    }
}
