//! Writes test data. It creates and appends, and never deletes.

mod data;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub use data::RecordSpec;

use super::ownership::{self, ReaderWatch};
use super::{Progress, Stage, diagnose};
use crate::kafka::cluster::{self, Bounds, Cluster};
use crate::kafka::rdkafka::{ProduceError, Producer};
use crate::model::error::{Error, Result, failed, usage};
use crate::model::{
    Broker, FORMAT_VERSION, Isolation, Run, SeedResult, SeededBroker, TopicPartition, Warning,
    WarningCode, text,
};
use crate::system::clock::Instant;

pub struct SeedOptions {
    pub topic: String,
    pub partitions: Option<u32>,
    pub replicas: Option<u32>,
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
    let before = log_bounds(cluster, &options.topic)?;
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
    let write = || {
        // Writing about 1 MiB to each partition in turn fills whole batches, and keeps every broker
        // busy.
        let chunk = ((1 << 20) / options.record_spec.bytes.end().max(&1)).max(1) as u64;
        let mut value = Vec::new();
        for first in (0..per_partition).step_by(chunk as usize) {
            for (id, log) in &before {
                for number in first..per_partition.min(first + chunk) {
                    if let Some(why) = readers.refusal() {
                        return Err(ProduceError::Other(why.into()));
                    }
                    options.record_spec.record(id.partition, log.end + number as i64, &mut value);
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

    let after = log_bounds(cluster, &options.topic).ok();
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
        return Ok(false);
    }
    ownership::require_unawaited_name(cluster, topic)?;
    let brokers: Vec<_> = cluster.topology().brokers.values().collect();
    let replicas = options.replicas.map_or(brokers.len().min(3), |n| n as usize);
    if replicas > brokers.len() {
        return Err(usage!(
            "--replication-factor can be at most {}, the number of live brokers",
            brokers.len()
        ));
    }
    let layout = data::layout(
        &brokers,
        options.partitions.map_or(3 * brokers.len(), |n| n as usize),
        replicas,
    );
    cluster.create_topic(topic, &layout)?;
    let start = Instant::now();
    loop {
        let ready = cluster.has_topic(topic).and_then(|_| log_bounds(cluster, topic));
        match ready {
            Ok(bounds) if bounds.len() == layout.len() => return Ok(true),
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            _ if start.elapsed() > Duration::from_secs(120) => {
                return Err(failed!(
                    "topic '{topic}' was created, but its leaders do not respond yet; run the command again"
                ));
            }
            _ => cluster.stop().sleep(Duration::from_millis(100))?,
        }
    }
}

fn log_bounds(cluster: &mut Cluster, topic: &str) -> Result<BTreeMap<TopicPartition, Bounds>> {
    let known =
        cluster.topology().topics.get(topic).into_iter().flat_map(|known| known.partitions.keys());
    let ids: Vec<_> = known.map(|&p| TopicPartition::new(topic, p)).collect();
    let bounds = cluster.bounds(&ids, Isolation::ReadUncommitted)?.into_iter();
    bounds
        .map(|(id, bounds)| {
            Ok((id.clone(), bounds.map_err(|why| failed!("cannot look up {id}: {why}"))?))
        })
        .collect()
}
