//! Writes test data. It creates and appends, and never deletes.

mod data;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub use data::{RecordSpec, layout};

use super::ownership::{self, ReaderWatch};
use super::pace::Pace;
use super::{Progress, Stage, diagnose};
use crate::kafka::cluster::{self, Bounds, Cluster, NewTopic};
use crate::kafka::rdkafka::{ProduceError, Producer};
use crate::model::error::{Result, usage};
use crate::model::{
    Broker, BrokerId, FORMAT_VERSION, Run, SeedResult, SeededBroker, TopicPartition, Warning,
    WarningCode, text,
};
use crate::system::clock::Instant;

pub struct SeedOptions {
    pub topic: String,
    pub partitions: Option<u32>,
    pub replicas: Option<u32>,
    /// Those that a new topic is placed on; otherwise all.
    pub brokers: Option<Vec<BrokerId>>,
    /// Bytes per second, in all.
    pub rate: Option<u64>,
    pub amount: Amount,
    pub record_spec: RecordSpec,
    pub append: bool,
    /// The producer's settings, under librdkafka's names.
    pub producer: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy)]
pub enum Amount {
    Total(u64),
    PerPartition(u64),
}

/// Creates the topic if needed, and writes the records. The result's summary and verdict are left to
/// the caller, who gets what the probes saw meanwhile as a run.
pub fn run(
    cluster: &mut Cluster,
    options: &SeedOptions,
    progress: &impl Progress,
) -> Result<(SeedResult, Run)> {
    let created = ensure_topic(cluster, options)?;
    let before = cluster.topic_bounds(&options.topic)?;
    if !created {
        require_unused(options, &before)?;
        ownership::require_unread_topic(cluster, &options.topic)?;
    }
    let readers = ReaderWatch::new(cluster.settings(), &options.topic);
    let per_partition = match options.amount {
        Amount::PerPartition(per_partition) => per_partition,
        Amount::Total(total) => total.div_ceil(before.len() as u64),
    };
    let total = per_partition.saturating_mul(before.len() as u64);
    let sent = AtomicU64::new(0);
    let producer =
        Producer::new(cluster.settings(), &options.producer, &options.topic, cluster.stop())?;
    let mut payload_bytes = 0;
    let stop = cluster.stop().clone();
    let write = || {
        // Writing about 1 MiB to each partition in turn fills whole batches, and keeps every broker
        // busy.
        // At a set rate it is a tenth of a second's bytes, or some partitions would wait long.
        let turn = options.rate.map_or(1 << 20, |rate| (rate as usize / 10).min(1 << 20));
        let chunk = (turn / options.record_spec.bytes.end().max(&1)).max(1) as u64;
        let mut value = Vec::new();
        let mut pace = options.rate.map(Pace::new);
        for first in (0..per_partition).step_by(chunk as usize) {
            for (id, log) in &before {
                for number in first..per_partition.min(first + chunk) {
                    if let Some(why) = readers.refusal() {
                        return Err(ProduceError::Other(why.into()));
                    }
                    options.record_spec.record(id.partition, log.end + number as i64, &mut value);
                    if let Some(wait) = pace.as_mut().and_then(|pace| pace.take(value.len())) {
                        stop.sleep(wait).map_err(|_| ProduceError::Interrupted)?;
                    }
                    producer.send(id.partition, &value)?;
                    payload_bytes += value.len() as u64;
                    sent.fetch_add(1, Relaxed);
                }
            }
        }
        while !producer.flush(Duration::from_millis(100))? {
            if let Some(why) = readers.refusal() {
                return Err(ProduceError::Other(why.into()));
            }
        }
        Ok(())
    };
    let ((written, elapsed_s), mut watched) =
        diagnose::watch_writes(cluster, &options.topic, || {
            let start = Instant::now();
            (
                progress.during(Stage::Writing { written: &sent, records: total }, write),
                start.elapsed().into(),
            )
        })?;
    let times = producer.times();
    // Records that are still queued after a refusal must not be sent.
    drop((producer, readers));
    watched.command = "seed".into();
    let mut warnings = Vec::from_iter(written.err().map(|error| warning(error, &options.topic)));

    let after = cluster.topic_bounds(&options.topic).ok();
    let grown =
        |id: &TopicPartition| Some((after.as_ref()?.get(id)?.end - before[id].end).max(0) as u64);
    let records = before.keys().map(grown).sum::<Option<u64>>();
    if let Some(records) = records.filter(|&records| warnings.is_empty() && records != total) {
        let message = format!(
            "the logs grew by {records} offsets for {total} records, through retries or another writer; --idempotent stops the former"
        );
        warnings.push(Warning::new(WarningCode::Uneven, message));
    }
    let topology = cluster.topology();
    let row = |broker: &Broker| {
        let led = || before.keys().filter(|id| topology.leader(id) == Some(broker.id));
        let partitions = led().count() as u64;
        let produce_ms = times.get(&broker.id).cloned().unwrap_or_default();
        (partitions > 0).then(|| SeededBroker {
            broker: broker.clone(),
            partitions,
            records: led().filter_map(grown).sum(),
            produce_ms,
        })
    };
    let seeded = SeedResult {
        format_version: FORMAT_VERSION,
        tool_version: env!("CARGO_PKG_VERSION").into(),
        command: "seed".into(),
        topic: options.topic.clone(),
        created,
        seed: options.record_spec.seed,
        records,
        payload_bytes,
        elapsed_s,
        brokers: topology.brokers.values().filter_map(row).collect(),
        write_path: watched.probes.as_ref().and_then(|probes| probes.write_path.clone()),
        verdict: None,
        summary: String::new(),
        warnings,
    };
    Ok((seeded, watched))
}

/// Without `--append`, a topic must never have had a record. One whose records have expired is
/// likely an application's.
fn require_unused(options: &SeedOptions, logs: &BTreeMap<TopicPartition, Bounds>) -> Result<()> {
    if options.append || logs.values().all(|log| log.end == 0) {
        return Ok(());
    }
    let past = match logs.values().map(|log| (log.end - log.start) as u64).sum() {
        0 => "has had records, which have expired".into(),
        held => format!("already holds {}", text::counted(held, "offset")),
    };
    Err(usage!("topic '{}' {past}; choose a new topic, or add to it with --append", options.topic))
}

fn warning(error: ProduceError, topic: &str) -> Warning {
    match error {
        ProduceError::Interrupted => Warning::new(
            WarningCode::Interrupted,
            "interrupted; the partitions are not filled equally",
        ),
        ProduceError::TopicDenied => {
            Warning::new(WarningCode::Incomplete, cluster::acl_message("Write", "topic", topic))
        }
        ProduceError::IdempotenceDenied => Warning::new(
            WarningCode::Incomplete,
            format!(
                "{}, or leave --idempotent out",
                cluster::acl_message("IdempotentWrite", "cluster", "kafka-cluster")
            ),
        ),
        ProduceError::Other(why) => {
            Warning::new(WarningCode::Incomplete, format!("a record could not be written: {why}"))
        }
    }
}

/// Creates the topic unless it exists, and says whether it did.
fn ensure_topic(cluster: &mut Cluster, options: &SeedOptions) -> Result<bool> {
    let topic = &options.topic;
    if topic.starts_with("__") {
        return Err(usage!("names that start with __ are for Kafka's own topics; choose another"));
    }
    cluster.topology().require_brokers(options.brokers.iter().flatten())?;
    let is_chosen = |id: &BrokerId| options.brokers.as_ref().is_none_or(|ids| ids.contains(id));
    if cluster.has_topic(topic)? {
        let known = &cluster.topology().topics[topic].partitions;
        let replicas = known.values().next().map_or(0, |partition| partition.replicas.len());
        if options.partitions.is_some_and(|n| n as usize != known.len())
            || options.replicas.is_some_and(|n| n as usize != replicas)
        {
            return Err(usage!(
                "topic '{topic}' exists with {} partitions of {replicas} replicas; leave --partitions and --replication-factor out",
                known.len()
            ));
        }
        let mut holders = known.values().flat_map(|partition| &partition.replicas);
        if let Some(other) = holders.find(|id| !is_chosen(id)) {
            return Err(usage!(
                "topic '{topic}' exists, and is on broker {other} too; choose a new topic, or leave --brokers out"
            ));
        }
        return Ok(false);
    }
    ownership::require_unawaited_name(cluster, topic)?;
    let brokers: Vec<_> = cluster.live_brokers().filter(|broker| is_chosen(&broker.id)).collect();
    let replicas = options.replicas.map_or(brokers.len().min(3), |n| n as usize);
    if replicas > brokers.len() {
        return Err(usage!(
            "--replication-factor can be at most {}, the number of brokers that the topic may be on",
            brokers.len()
        ));
    }
    let layout = data::layout(
        &brokers,
        options.partitions.map_or(3 * brokers.len(), |n| n as usize),
        replicas,
    );
    let may_be_placed = options.brokers.is_none();
    cluster.create_topic(&NewTopic {
        name: topic,
        layout: &layout,
        may_be_placed,
        settings: &[],
    })?;
    cluster.await_topic(topic, layout.len()).map(|()| true)
}
