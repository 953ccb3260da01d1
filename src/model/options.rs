//! How a run was made, as it is saved. It holds no secret.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Seconds;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunSettings {
    pub bootstrap_server: String,
    /// The flags that reached the cluster, as words of a command line.
    pub connection_flags: Vec<String>,
    pub client_id: String,
    #[serde(flatten)]
    pub options: FetchOptions,
}

/// How much is read, and how.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FetchOptions {
    pub engine: Engine,
    /// Whether every record is decoded.
    pub decode: bool,
    pub fetch_size: u32,
    /// Lanes for each broker.
    pub concurrency: u32,
    /// Whether a partition's range is split among lanes that would otherwise be idle.
    #[serde(default)]
    pub split: bool,
    /// Whether one fetch covers all of a broker's partitions.
    pub single_consumer: bool,
    /// Bytes per second from each broker; `null` if fetches follow each other at once.
    pub rate: Option<u64>,
    pub isolation_level: Isolation,
    pub messages: Option<u64>,
    pub messages_per_partition: Option<u64>,
    pub duration_s: Option<Seconds>,
    #[serde(rename = "loop")]
    pub start_over: bool,
    pub warmup_s: Option<Seconds>,
    pub timeout_s: Seconds,
}

impl Default for FetchOptions {
    fn default() -> Self {
        Self {
            engine: Engine::default(),
            decode: false,
            fetch_size: 1 << 20,
            concurrency: 1,
            split: false,
            single_consumer: false,
            rate: None,
            isolation_level: Isolation::default(),
            messages: None,
            messages_per_partition: None,
            duration_s: None,
            start_over: false,
            warmup_s: None,
            timeout_s: Seconds(10.0),
        }
    }
}

impl FetchOptions {
    /// The client engine always decodes.
    pub fn decodes(&self) -> bool {
        self.decode || self.engine == Engine::Client
    }

    pub fn is_limited(&self) -> bool {
        self.messages.is_some()
            || self.messages_per_partition.is_some()
            || self.duration_s.is_some()
    }

    /// The settings in which two readings differ so that their figures do too.
    pub fn differences(&self, other: &FetchOptions) -> Vec<&'static str> {
        let checks = [
            (self.engine != other.engine, "engine"),
            (self.engine == other.engine && self.decodes() != other.decodes(), "decoding"),
            (self.fetch_size != other.fetch_size, "fetch size"),
            (
                (self.concurrency, self.split, self.single_consumer)
                    != (other.concurrency, other.split, other.single_consumer),
                "concurrency",
            ),
            (self.rate != other.rate, "rate"),
            (self.isolation_level != other.isolation_level, "isolation level"),
            (
                (self.warmup_s, self.start_over) != (other.warmup_s, other.start_over),
                "warm-up or looping",
            ),
        ];
        checks.into_iter().filter(|check| check.0).map(|check| check.1).collect()
    }

    pub fn timeout(&self) -> Duration {
        self.timeout_s.duration()
    }

    /// How long a broker may take to read from tiered storage.
    pub fn remote_wait(&self) -> Duration {
        (self.timeout() / 2).min(Duration::from_secs(30))
    }

    /// `fetch_size`, lowered so that a low `rate` still has four fetches a second.
    pub fn fetch_size_for(fetch_size: u32, rate: Option<u64>) -> u32 {
        rate.map_or(fetch_size, |rate| (rate / 4).min(fetch_size.into()).max(1) as u32)
    }

    /// The most that one fetch brings. For many partitions it is that of Kafka's own consumer.
    pub fn response_bytes(&self) -> u32 {
        self.fetch_size.max(if self.single_consumer { 50 << 20 } else { 0 })
    }
}

/// Which records of transactions a reader sees.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Isolation {
    #[default]
    ReadUncommitted = 0,
    ReadCommitted = 1,
}

impl Isolation {
    pub fn name(self) -> &'static str {
        match self {
            Isolation::ReadUncommitted => "read_uncommitted",
            Isolation::ReadCommitted => "read_committed",
        }
    }
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    /// What does a real consumer get? Reads through librdkafka
    #[default]
    Client,
    /// What can this broker and this link deliver? Sends its own fetches
    Wire,
}

impl Engine {
    pub fn name(self) -> &'static str {
        match self {
            Engine::Client => "client",
            Engine::Wire => "wire",
        }
    }
}
