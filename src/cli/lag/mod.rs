//! `fetchscope lag`: polls the lag of groups, once or over time, and exits by their level.

mod live;
mod poller;
mod watch;
mod why;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::analysis::lag::{Gate, MIN_POLLS, Thresholds};
use crate::cli;
use crate::cli::destination::Destination;
use crate::cli::exporter::{Job, Publisher};
use crate::cli::flags::connection::ConnectionArgs;
use crate::cli::flags::output::OutputArgs;
use crate::cli::flags::selection::offsets_name;
use crate::cli::flags::telemetry::TelemetryArgs;
use crate::cli::flags::values::{self, List};
use crate::cli::output::Output;
use crate::cli::poll::{Schedule, poll_loop};
use crate::kafka::cluster::{Cluster, whole_name};
use crate::measure::lag::{LagOptions, OffsetSource};
use crate::measure::spark_offsets;
use crate::model::error::{Error, Exit, Result, usage};
use crate::model::{Isolation, Lag, Level, PartitionLag, text};
use crate::report::{Format, Report};
use crate::system::stop::Stop;
use live::LiveLag;
use poller::{Poller, State};
use watch::Watch;
use why::Question;

const POLL_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  fetchscope lag --bootstrap-server localhost:9092\n  fetchscope lag --bootstrap-server localhost:9092 --group orders-service \\\n    \
    --warn 10000 --page 100000\n  fetchscope lag --group orders-service --command-config app.properties --why\n\nIt never joins the group. It exits with 3 for page and with 4 for unknown."
)]
pub struct LagArgs {
    /// A consumer group or a share group; repeat it for more [default: all groups]
    #[arg(long, short, value_name = "NAME", value_parser = values::group)]
    group: Vec<String>,
    /// The groups whose whole name matches this regular expression
    #[arg(long, value_name = "REGEX")]
    group_pattern: Option<String>,
    /// A group that must be a share group, which needs Kafka 4.2 or newer
    #[arg(long, value_name = "NAME", value_parser = values::group)]
    share_group: Vec<String>,
    /// Offsets kept outside Kafka, in Spark's JSON or in a checkpoint's offsets file or directory
    #[arg(long, value_name = "JSON|FILE")]
    offsets_json: Option<String>,
    /// Only these topics, separated by commas
    #[arg(long, short, value_name = "NAME", value_delimiter = ',', value_parser = values::topic)]
    topic: Vec<String>,
    /// Only these partitions of each topic, such as 0,1,2 or 0-7
    #[arg(long, short, value_name = "LIST", value_parser = values::ids, allow_hyphen_values = true)]
    partitions: Option<List<i32>>,
    /// The level at which the consumers read [default: isolation.level, or read_uncommitted]
    #[arg(long, value_enum, ignore_case = true, value_name = "LEVEL")]
    isolation_level: Option<Isolation>,
    /// Find out why one group is slow: watch it for 20s or --for, and read as its consumer does
    #[arg(long, conflicts_with_all = ["group_pattern", "share_group", "wait", "watch", "window", "interval"])]
    why: bool,
    #[command(flatten)]
    gate: GateArgs,
    #[command(flatten)]
    time: TimeArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    telemetry: TelemetryArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Thresholds; a level is reached when its threshold is exceeded")]
struct GateArgs {
    /// Warn if a partition's backlog is above this
    #[arg(long, value_name = "N")]
    warn: Option<u64>,
    /// Page if a partition's backlog is above this
    #[arg(long, value_name = "N")]
    page: Option<u64>,
    /// Warn if a group's total backlog is above this
    #[arg(long, value_name = "N")]
    warn_total: Option<u64>,
    /// Page if a group's total backlog is above this
    #[arg(long, value_name = "N")]
    page_total: Option<u64>,
    /// Warn if the oldest unread record is older than this
    #[arg(long, value_name = "TIME", value_parser = values::duration_or_zero)]
    warn_age: Option<Duration>,
    /// Page if the oldest unread record is older than this
    #[arg(long, value_name = "TIME", value_parser = values::duration_or_zero)]
    page_age: Option<Duration>,
    /// The lowest level that exits with 3
    #[arg(long, value_name = "LEVEL", value_parser = ["warn", "page"], default_value = "page")]
    fail_on: String,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Over time")]
struct TimeArgs {
    /// Block until the group has caught up, or is under the thresholds, for at most this long
    #[arg(long, value_name = "TIME", value_parser = values::duration, conflicts_with_all = ["watch", "span"])]
    wait: Option<Duration>,
    /// Report every poll, until --for is up or Ctrl-C; on a terminal, in a live view
    #[arg(long)]
    watch: bool,
    /// Print one report after another, also on a terminal
    #[arg(long, requires = "watch")]
    plain: bool,
    /// Poll for this long, and judge by the trend
    #[arg(long = "for", value_name = "TIME", value_parser = values::duration)]
    span: Option<Duration>,
    /// How far back a trend goes; over twice the group's commit interval [default: --for, or 5m]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    window: Option<Duration>,
    /// The time between polls [default: 10s, or a tenth of a short --for; 1s with --wait]
    #[arg(long, value_name = "TIME", value_parser = values::interval)]
    interval: Option<Duration>,
}

impl GateArgs {
    fn gate(&self) -> Result<Gate> {
        fn thresholds<T: PartialOrd>(
            suffix: &str,
            warn: Option<T>,
            page: Option<T>,
        ) -> Result<Thresholds<T>> {
            if page.is_some() && warn > page {
                return Err(usage!("--warn{suffix} is above --page{suffix}; swap them"));
            }
            Ok(Thresholds { warn, page })
        }
        let [warn_age, page_age] =
            [self.warn_age, self.page_age].map(|age| age.map(|age| age.as_secs_f64()));
        Ok(Gate {
            partition: thresholds("", self.warn, self.page)?,
            total: thresholds("-total", self.warn_total, self.page_total)?,
            age_s: thresholds("-age", warn_age, page_age)?,
        })
    }
}

impl TimeArgs {
    fn interval(&self) -> Result<Duration> {
        let default_interval = Duration::from_secs(if self.wait.is_some() { 1 } else { 10 });
        let interval = match (self.interval, self.span) {
            (Some(interval), _) => interval,
            (None, Some(span)) => (span / 10).clamp(Duration::from_millis(100), default_interval),
            (None, None) => default_interval,
        };
        if self.span.is_some_and(|span| span < interval * (MIN_POLLS as u32 - 1)) {
            return Err(usage!(
                "a trend needs {MIN_POLLS} polls, so --for must be at least twice --interval"
            ));
        }
        Ok(interval)
    }

    /// `None` unless it judges by a trend.
    fn window(&self) -> Option<Duration> {
        (self.watch || self.span.is_some())
            .then(|| self.window.or(self.span).unwrap_or(Duration::from_secs(300)))
    }
}

impl LagArgs {
    /// The groups and the offsets that are named, and a name for each.
    fn subjects(&self) -> Result<(Vec<OffsetSource>, Vec<String>)> {
        let named = self
            .group
            .iter()
            .map(|name| (name, false))
            .chain(self.share_group.iter().map(|name| (name, true)));
        let mut seen = BTreeSet::new();
        let mut subjects: Vec<_> = named
            .filter(|(name, _)| seen.insert(*name))
            .map(|(name, share)| OffsetSource::Group { name: name.clone(), share })
            .collect();
        let mut names = [&self.group[..], &self.share_group].concat();
        if let Some(given) = &self.offsets_json {
            let source = spark_offsets::source_of_progress(given);
            let offsets = spark_offsets::progress("--offsets-json", &source, &self.topic)?;
            names.push(offsets_name(given, &offsets.starts, &self.output));
            subjects.push(OffsetSource::Offsets(source));
        }
        Ok((subjects, names))
    }

    fn exit(&self, status: Level, has_quit: bool, stop: &Stop) -> Exit {
        match status {
            // With --for it is a gate, which must not pass by being cut short.
            _ if has_quit && self.time.span.is_none() => Exit::Ok,
            _ if stop.is_raised() => Exit::Interrupted,
            Level::Page => Exit::Problem,
            Level::Unknown => Exit::Unknown,
            Level::Warn if self.gate.fail_on == "warn" => Exit::Problem,
            Level::Warn | Level::Ok => Exit::Ok,
        }
    }
}

pub fn run(args: &LagArgs, stop: &Stop) -> Result<Exit> {
    let gate = args.gate.gate()?;
    let time = &args.time;
    let (subjects, mut names) = args.subjects()?;
    let pattern = args
        .group_pattern
        .as_ref()
        .map(|pattern| whole_name("--group-pattern", pattern))
        .transpose()?;
    names.extend(args.group_pattern.clone());
    let interval = time.interval()?;
    let asked_about = match &subjects[..] {
        _ if !args.why => None,
        [only] => Some(only.clone()),
        _ => return Err(usage!("--why is for one group; give one --group, or --offsets-json")),
    };
    let settings = match args.why {
        true => args.connection.settings_of_consumer(stop)?,
        false => args.connection.settings(stop)?,
    };
    let partitions = args.partitions.clone().map(|List(numbers)| BTreeSet::from_iter(numbers));
    let job = Job::new(
        "lag",
        [names.join(","), args.topic.join(","), text::ranges(partitions.iter().flatten().copied())],
        &settings,
    );
    let destination = args.output.open::<Lag>()?.with_job(&job);
    let publisher = args.telemetry.start(job)?;

    let options = LagOptions {
        finds_groups: subjects.is_empty() || pattern.is_some(),
        named: subjects,
        pattern,
        timeout: POLL_TIMEOUT,
        topics: args.topic.clone(),
        partitions,
        isolation: args.isolation_level.unwrap_or(settings.options.isolation_level),
        needs_ages: gate.age_s.is_set(),
    };
    if let Some(subject) = &asked_about {
        let question =
            Question { source: subject.source(), time: time.span, isolation: args.isolation_level };
        let mut watch = Watch::new(options, gate, None, false);
        let once = || {
            let mut cluster = Cluster::connect(&settings, stop)?;
            cluster.require_topics(&args.topic)?;
            let lag = why::answer(&question, &mut cluster, &mut watch)?;
            publisher.publish(lag.metrics());
            destination.deliver(&lag)?;
            Ok((lag.status, true))
        };
        let schedule = Schedule { interval, end: Some(Instant::now()), is_urgent: &|| false };
        let status = poll_loop(schedule, &destination, &publisher, stop, once)?;
        return Ok(args.exit(status.ok_or(Error::Interrupted)?, false, stop));
    }
    let live = (time.watch && !time.plain && cli::live::suits(&destination)).then(LiveLag::new);
    let mut poller = Poller {
        args,
        settings: &settings,
        stop,
        destination: &destination,
        live: live.as_ref(),
        watch: Watch::new(options, gate, time.window(), time.wait.is_some()),
        state: State::default(),
    };
    let mut observe =
        || observe(time, interval, gate, &destination, &publisher, stop, || poller.poll());
    let (lag, has_quit) = match &live {
        Some(live) => cli::live::during(live, stop, observe)?,
        None => (observe()?, false),
    };
    let lag = poller.state.outdated.unwrap_or(lag);
    if live.is_some() {
        Destination::new(vec![(Format::Table, Output::Stdout)]).deliver(&lag)?;
    }
    Ok(args.exit(lag.status, has_quit, stop))
}

/// Polls for as long as the flags ask, and returns the last result. Unless this is a watch, it writes
/// that too.
fn observe(
    time: &TimeArgs,
    interval: Duration,
    gate: Gate,
    destination: &Destination,
    publisher: &Publisher,
    stop: &Stop,
    mut poll: impl FnMut() -> Result<Lag>,
) -> Result<Lag> {
    let start = Instant::now();
    let mut first = None;
    let limit = time.wait.or(time.span).or((!time.watch).then_some(Duration::ZERO));
    let lag = poll_loop(
        Schedule { interval, end: limit.map(|limit| start + limit), is_urgent: &|| false },
        destination,
        publisher,
        stop,
        || {
            let mut lag = poll()?;
            publisher.publish(lag.metrics());
            // A wait that sees no group must not pass.
            if time.wait.is_some() && lag.groups.is_empty() {
                lag.status = Level::Unknown;
            }
            let caught_up = time.wait.is_some()
                && has_caught_up(&lag, first.get_or_insert_with(|| lag.clone()), gate);
            let timed_out = limit.is_some_and(|limit| start.elapsed() + interval / 2 > limit);
            if timed_out && !caught_up && time.wait.is_some() {
                lag.status =
                    if lag.status == Level::Unknown { Level::Unknown } else { Level::Page };
                lag.summary += " It did not catch up within --wait.";
            }
            Ok((lag, caught_up || timed_out))
        },
    )?
    .ok_or(Error::Interrupted)?;
    if !time.watch {
        destination.deliver(&lag)?;
    }
    Ok(lag)
}

/// With thresholds, the lag must be under all of them. Without, each partition must be committed up
/// to the end offset that it had at the `first` poll.
fn has_caught_up(lag: &Lag, first: &Lag, gate: Gate) -> bool {
    let abandoned: BTreeSet<_> =
        lag.groups.iter().filter(|group| group.abandoned).map(|group| &group.group).collect();
    if gate.is_set() {
        return lag.status <= Level::Warn
            && lag.groups.iter().all(|group| group.abandoned || group.status == Level::Ok);
    }
    // An open transaction holds back records that were there all the same.
    let end = |row: &PartitionLag| {
        row.open_transaction.map(|open| open.high_watermark).or(row.end_offset)
    };
    let ends: BTreeMap<_, _> =
        first.partitions.iter().map(|row| ((&row.group, row.id()), end(row))).collect();
    let past = |row: &PartitionLag| {
        let end = ends.get(&(&row.group, row.id())).copied().flatten();
        let has_read_all = row.backlog == Some(0)
            && row.open_transaction.is_none_or(|open| Some(open.first_offset) >= end);
        row.backlog_at_most.is_none() && (has_read_all || end.is_some() && row.committed >= end)
    };
    lag.status != Level::Unknown
        && lag.partitions.iter().all(|row| abandoned.contains(&row.group) || past(row))
}
