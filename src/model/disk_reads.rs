//! What a broker's disks delivered for catch-up reads, as it is saved.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BrokerId, Latency, MibPerSec, Millis};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct DiskReads {
    pub broker: BrokerId,
    /// `null` for all of the broker's directories at once.
    pub log_dir: Option<String>,
    /// By rising depth. They end where other clients began to wait, or the data ran out.
    pub depths: Vec<DepthReads>,
}

/// So many readers at once, each of offsets that no other has read.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct DepthReads {
    pub depth: u32,
    pub bytes: u64,
    pub mib_per_s: MibPerSec,
    pub fetch_ms: Latency,
    /// Of the same fetches again.
    pub cached_mib_per_s: MibPerSec,
    /// The share of the bytes that came clearly slower the first time.
    pub cold_share: f64,
    /// Whether that proves `mib_per_s` to be the disk's.
    pub is_cold: bool,
    /// Whether `max_rate` or a quota held the reads back.
    pub is_capped: bool,
    /// The p90 of a ping beside the first reads, which is what other clients wait.
    pub ping_ms: Option<Millis>,
}

impl DiskReads {
    /// The highest rate that is proven to be the disk's.
    pub fn best(&self) -> Option<&DepthReads> {
        let cold = self.depths.iter().filter(|reads| reads.is_cold);
        cold.max_by(|a, b| a.mib_per_s.total_cmp(&b.mib_per_s))
    }
}

/// One reader's fetches, each made twice.
pub type TwiceRead = Vec<(u64, [Millis; 2])>;
