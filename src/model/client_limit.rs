//! The limits that a broker sets for its clients, to which `diagnose` has yielded.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Millis;

/// The first three were read from the cluster's settings, and the others were met.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ClientLimit {
    /// On the open connections of this host, or of all clients.
    Connections {
        max: u32,
    },
    ConnectRate {
        per_s: f64,
    },
    ReadQuota {
        bytes_per_s: u64,
    },
    /// It served `open` connections of ours, and would take no further one.
    Refusal {
        open: u32,
    },
    /// It served our open connections, and kept a new one waiting for this long.
    Delay {
        ms: Millis,
    },
    /// It refused a login, since its clients log in too often.
    LoginRate,
    /// It throttled a request for a quota.
    Throttle,
}

/// A managed service whose limits are lower than the defaults of `diagnose`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    MskIam,
    ConfluentCloud,
    EventHubs,
}
