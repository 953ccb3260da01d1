//! `fetchscope perf`

use std::time::{Duration, Instant};

use super::compat::{CompatArgs, Intervals};
use super::connection::ConnectionArgs;
use super::output::{OutputArgs, exit};
use super::selection::SelectionArgs;
use super::values;
use crate::cluster::Cluster;
use crate::engine::Session;
use crate::engine::shared::Group;
use crate::error::{Exit, Result, usage};
use crate::measure::{self, Company};
use crate::plan::{Selection, Start};
use crate::report::Format;
use crate::run::{Reading, Recorder};
use crate::stop::Stop;
use crate::types::{Engine, Isolation};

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
    #[command(flatten)]
    reading: ReadingArgs,
    #[command(flatten)]
    group: GroupArgs,
    #[command(flatten)]
    output: OutputArgs,
    /// Exit with 3 if the verdict is suspect, and with 4 if it is inconclusive
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    compat: CompatArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Consumer group")]
struct GroupArgs {
    /// Join this group and read what it assigns, from its offsets on; with --partitions, do not join
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    group: Option<String>,
    /// Commit what was read to --group
    #[arg(long, requires = "group", conflicts_with = "start_over")]
    commit: bool,
}

impl GroupArgs {
    fn group(&self, selection: &Selection, reading: &Reading) -> Result<Option<Group<'_>>> {
        let Some(name) = &self.group else { return Ok(None) };
        let joins = selection.partitions.is_none();
        if joins
            && (selection.brokers.is_some()
                || reading.start_over
                || reading.messages_per_partition.is_some())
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
struct ReadingArgs {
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
    #[arg(long, value_name = "TIME", value_parser = values::pause)]
    warmup: Option<Duration>,
    /// How long to wait for a record or an answer; a bare number is milliseconds [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = values::duration_ms)]
    timeout: Option<Duration>,
    /// Who sends the fetches [default: client]
    #[arg(long, value_enum, ignore_case = true)]
    engine: Option<Engine>,
    /// On the wire engine, check CRCs, decompress and walk every record
    #[arg(long)]
    decode: bool,
    /// Lanes for each broker; each reads one partition at a time [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=256))]
    concurrency: Option<u32>,
    /// Read as one application does, with all of a broker's partitions in each fetch
    #[arg(long, conflicts_with = "concurrency")]
    single_consumer: bool,
    /// The most that one fetch brings of a partition [default: 1MiB]
    #[arg(long, value_name = "BYTES", value_parser = values::fetch_size)]
    fetch_size: Option<u32>,
    /// Which records of transactions count [default: read_uncommitted]
    #[arg(long, value_enum, ignore_case = true, value_name = "LEVEL")]
    isolation_level: Option<Isolation>,
}

impl ReadingArgs {
    /// `base`, with whatever a flag says otherwise.
    fn over(&self, base: Reading) -> Result<Reading> {
        let seconds = |time: Option<Duration>| time.map(|time| time.as_secs_f64());
        let reading = Reading {
            engine: self.engine.unwrap_or(base.engine),
            decode: self.decode || base.decode,
            fetch_size: self.fetch_size.unwrap_or(base.fetch_size),
            concurrency: self.concurrency.unwrap_or(base.concurrency),
            isolation_level: self.isolation_level.unwrap_or(base.isolation_level),
            messages: self.messages.or(base.messages),
            messages_per_partition: self.messages_per_partition.or(base.messages_per_partition),
            duration_s: seconds(self.duration).or(base.duration_s),
            start_over: self.start_over || base.start_over,
            warmup_s: seconds(self.warmup).or(base.warmup_s).filter(|&s| s > 0.0),
            timeout_s: seconds(self.timeout).unwrap_or(base.timeout_s),
            single_consumer: self.single_consumer || base.single_consumer,
        };
        if reading.start_over && !reading.is_limited() {
            return Err(usage!("--loop would never end; add --duration or --messages"));
        }
        Ok(reading)
    }
}

/// `stands_in` says that we were called by the name of Kafka's own tool.
pub fn run(args: &PerfArgs, stands_in: bool, stop: &Stop) -> Result<Exit> {
    let launched = Instant::now();
    let mut selection = args.selection.selection()?;
    if !args.selection.names_topics() {
        return Err(usage!("name the topic to read with --topic, or several with --include"));
    }
    if args.from_latest {
        selection.start = Start::Latest;
    }
    let settings = args.connection.settings()?;
    let mut reading = args.reading.over(settings.reading)?;
    let group = args.group.group(&selection, &reading)?;
    let usual = if stands_in || args.compat.is_used() { Format::Kafka } else { Format::Table };
    let (destination, style) = (args.output.open_as(usual)?, args.compat.style());
    let as_kafka = destination.format == Format::Kafka;
    // Its megabytes are those of keys and values.
    reading.decode |= as_kafka;
    let intervals = (as_kafka && args.compat.show_detailed_stats)
        .then(|| Intervals::new(&style, &destination.output));
    let print_interval =
        |recorder: &Recorder| intervals.iter().for_each(|rows| rows.look(recorder));
    let mut company = Company { group, watchers: Vec::new() };
    if intervals.is_some() {
        company.watchers.push((args.compat.interval(), &print_interval));
    }

    let mut cluster = Cluster::connect(&settings, stop)?;
    args.selection.complete(&mut selection, &mut cluster)?;
    let plan = measure::plan(&mut cluster, &selection, &reading)?;
    let run = measure::read(
        &mut Session::new(&mut cluster, &reading),
        &plan,
        &reading,
        &company,
        launched,
    )?;
    match &intervals {
        Some(intervals) => destination.deliver_with(&run, || intervals.finish(&run))?,
        None if as_kafka => {
            destination.deliver_with(&run, || destination.output.deliver(&style.render(&run)))?
        }
        None => destination.deliver(&run)?,
    }
    Ok(exit(&run, args.check, stop))
}
