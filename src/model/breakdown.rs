//! Where the time of a broker's typical fetch goes, as it is saved.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{MibPerSec, Millis};

/// All is `null` in a merged result, and for a broker that served too few fetches.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Breakdown {
    /// The median fetch; in `diagnose`, the median of the largest first reads.
    pub typical_fetch_ms: Option<Millis>,
    pub typical_fetch_bytes: Option<u64>,
    /// The parts of that fetch.
    pub time_ms: Option<Parts>,
    /// What keeps it from being quicker, if that is known and is more than one round trip.
    pub limit: Option<FetchLimit>,
    /// By this host's kernel, and so only up to a proxy.
    pub round_trip_ms: Option<Millis>,
    /// The bytes of that fetch that came in each round trip, where the limit is `window`.
    pub window_bytes: Option<u64>,
    /// The highest rate at which its packets arrived. Its link is at least so fast.
    pub link_mib_per_s: Option<MibPerSec>,
    /// The rate of the reads that came from its slowest disk, unless the broker was busy or their transfer hid most of its time.
    pub disk_mib_per_s: Option<MibPerSec>,
}

/// A part is `null` where it could not be measured. Its time is then in `broker`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Parts {
    /// Waiting for round trips: one for the request, and one for each further window.
    pub distance: Option<Millis>,
    /// The bytes at the rate of the link.
    pub link: Option<Millis>,
    /// Waiting for lost packets.
    pub loss: Option<Millis>,
    /// All else: the broker's queues and its work, and this host's reading.
    pub broker: Option<Millis>,
    /// A first read, less the same read from the page cache.
    pub disk: Option<Millis>,
}

impl Parts {
    pub const NAMES: [&str; 5] = ["distance", "link", "loss", "broker", "disk"];

    /// In the order of [`Self::NAMES`].
    pub fn all(self) -> [Option<Millis>; 5] {
        [self.distance, self.link, self.loss, self.broker, self.disk]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FetchLimit {
    /// The bytes that may be under way at a time, which a socket buffer or lost packets bound.
    Window,
    Link,
    Disk,
    Broker,
    Quota,
    Client,
}
