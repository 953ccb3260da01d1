//! `fetchscope seed`: writes reproducible test data to a topic.

use std::ops::RangeInclusive;

use super::judge::judge_seed;
use super::progress::LiveView;
use crate::cli::flags::connection::ConnectionArgs;
use crate::cli::flags::output::OutputArgs;
use crate::cli::flags::values;
use crate::kafka::cluster::Cluster;
use crate::measure::seed::{self, Amount, RecordSpec, SeedOptions};
use crate::model::error::{Exit, Result};
use crate::model::{BrokerId, SeedResult, WarningCode};
use crate::report;
use crate::system::stop::Stop;

/// The limit of `--record-size` and `--batch-size`.
const MAX_SIZE: u64 = 16 << 20;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  fetchscope seed --bootstrap-server localhost:9092 --topic bench \\\n    \
    --messages 3000000 --record-size 1000"
)]
pub struct SeedArgs {
    /// The topic; it is created unless it exists
    #[arg(long, short, value_name = "NAME")]
    topic: String,
    /// The number of partitions of a new topic [default: three for each broker]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    partitions: Option<u32>,
    /// The number of replicas of a new topic [default: 3, or the number of brokers]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    replication_factor: Option<u32>,
    /// Place a new topic on these brokers only, such as 4,5 [default: all]
    #[arg(long, value_name = "LIST", value_parser = values::ids, allow_hyphen_values = true)]
    brokers: Option<values::List<i32>>,
    /// The most bytes per second in all, before compression, such as 20MB/s [default: unpaced]
    #[arg(long, value_name = "BYTES/s", value_parser = values::rate)]
    rate: Option<u64>,
    /// The total number of records, rounded up so that each partition gets the same number
    #[arg(long, short = 'n', value_name = "N", value_parser = values::records, default_value = "100000")]
    messages: u64,
    /// The number of records for each partition
    #[arg(long, value_name = "N", value_parser = values::records, conflicts_with = "messages")]
    messages_per_partition: Option<u64>,
    /// The size of a record, or a range such as 100-2KiB
    #[arg(long, value_name = "BYTES", value_parser = record_size, default_value = "1000")]
    record_size: RangeInclusive<usize>,
    /// The fraction of each record that compression removes, from 0 to 1
    #[arg(long, value_name = "SHARE", value_parser = values::fraction, default_value = "0")]
    compressibility: f64,
    /// The compression codec
    #[arg(long, value_parser = ["none", "gzip", "snappy", "lz4", "zstd"], default_value = "none")]
    compression: String,
    /// The maximum size of a batch before compression
    #[arg(long, value_name = "BYTES", value_parser = size, default_value = "64KiB")]
    batch_size: usize,
    /// The same seed gives the same records
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Add to a topic that has been written to, if no group reads it
    #[arg(long)]
    append: bool,
    /// Write idempotently; before Kafka 2.8 that needs IdempotentWrite on the cluster
    #[arg(long)]
    idempotent: bool,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    output: OutputArgs,
}

fn size(text: &str) -> Result<usize, String> {
    match values::bytes(text)? {
        size @ ..=MAX_SIZE => Ok(size as usize),
        _ => Err("the most is 16MiB".into()),
    }
}

fn record_size(text: &str) -> Result<RangeInclusive<usize>, String> {
    let (min, max) = text.split_once("..").or(text.split_once('-')).unwrap_or((text, text));
    Some(size(min)?..=size(max)?)
        .filter(|range| !range.is_empty())
        .ok_or("write the smaller size first".into())
}

pub fn run(args: &SeedArgs, stop: &Stop) -> Result<Exit> {
    let settings = args.connection.settings(stop)?;
    let destination = args.output.open::<SeedResult>()?;
    let max_message_bytes = args.batch_size.max(*args.record_size.end()) + 1024;
    let order = SeedOptions {
        topic: args.topic.clone(),
        partitions: args.partitions,
        replicas: args.replication_factor,
        brokers: args.brokers.as_ref().map(|ids| ids.0.iter().copied().map(BrokerId).collect()),
        rate: args.rate,
        amount: args
            .messages_per_partition
            .map_or(Amount::Total(args.messages), Amount::PerPartition),
        record_spec: RecordSpec {
            bytes: args.record_size.clone(),
            compressibility: args.compressibility,
            seed: args.seed,
        },
        append: args.append,
        producer: vec![
            ("compression.codec", args.compression.clone()),
            ("batch.size", args.batch_size.to_string()),
            ("message.max.bytes", max_message_bytes.to_string()),
            ("enable.idempotence", args.idempotent.to_string()),
            ("acks", "all".into()),
        ],
    };
    let (mut seeded, watched) =
        seed::run(&mut Cluster::connect(&settings, stop)?, &order, &LiveView::default())?;
    seeded.summary = report::seed::summary(&seeded);
    judge_seed(&mut seeded, &watched);
    destination.deliver(&seeded)?;
    Ok(match seeded.warnings.first().map(|warning| warning.code) {
        Some(WarningCode::Interrupted) => Exit::Interrupted,
        Some(WarningCode::Incomplete) => Exit::Failed,
        _ => Exit::Ok,
    })
}
