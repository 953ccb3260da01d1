//! What a broker has to do and how it is set up. Healthy brokers differ in both.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    /// The partitions that it leads, among those of the chosen topics.
    pub leaders: u32,
    /// By how many offsets a second those grew.
    pub led_writes_per_s: Option<f64>,
    /// The same for all of its replicas.
    pub writes_per_s: Option<f64>,
    /// What was read of the partitions that it leads.
    pub batches: BatchCount,
    /// Its `socket.send.buffer.bytes`, if it tells and that is not left to its kernel.
    pub send_buffer: Option<u32>,
    /// Those settings of its threads, buffers, logs and replication on which the brokers disagree.
    pub settings: BTreeMap<String, String>,
    /// The newest version of each request on which they disagree, as brokers of different releases do.
    /// It is -1 where this one lacks the request.
    pub request_versions: BTreeMap<String, i16>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BatchCount {
    pub batches: u64,
    pub records: u64,
    pub bytes: u64,
}

impl BatchCount {
    pub fn add(&mut self, other: Self) {
        self.batches += other.batches;
        self.records += other.records;
        self.bytes += other.bytes;
    }
}
