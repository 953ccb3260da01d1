//! What a reader must know before trusting a result, as it is saved.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub code: WarningCode,
    /// The cause and the remedy.
    pub message: String,
}

impl Warning {
    pub fn new(code: WarningCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WarningCode {
    /// Fewer records exist than were asked for.
    ShortRead,
    NoData,
    /// The data ran out before the duration did.
    EndedEarly,
    /// Some partitions could not be read to their end, a commit failed, or the run was cut short.
    Incomplete,
    Interrupted,
    LeaderMoved,
    Reconnected,
    Throttled,
    /// This tool's CPU limited the rates.
    ClientCpu,
    /// Something that all lanes share limited the rates.
    SharedLimit,
    /// One fetch covered several partitions, so only brokers have fetch times.
    PerBrokerOnly,
    /// This host had to wait for its cores, or this process stood still.
    BusyHost,
    /// `diagnose` could not read from some brokers.
    Uncovered,
    /// `diagnose` could not read the same bytes from several brokers.
    WeakerEvidence,
    /// Batches were too large for `diagnose` to keep under its cap.
    OverCap,
    /// A broker did not deliver the rate that was asked for.
    BehindRate,
    /// The run began after `--start-at`.
    LateStart,
    NotComparable,
    MissingShards,
    /// Merged runs were not made at the same time.
    NoOverlap,
    /// `seed` did not fill the partitions equally.
    Uneven,
    /// The scratch topic could not be deleted.
    ScratchLeft,
    /// A load was capped, since its brokers hold topics that others may use.
    InUse,
    LagUnknown,
    /// Records were deleted before a group had read them.
    Expired,
    /// Retention is about to delete records that a group has not read.
    NearRetention,
    CommitBeyondEnd,
    /// Some offsets were in tiered storage, whose times are kept apart.
    TieredStorage,
    Leaderless,
    /// Partitions have fewer replicas in sync than `min.insync.replicas`.
    UnderMinIsr,
    OfflineReplicas,
    UnderReplicated,
    Reassignment,
    FullDisk,
    /// A broker's certificate expires within 14 days, or has expired and is not verified.
    Certificate,
    /// `fleet` refused a push, or could not tell whose telemetry it was.
    UnusedTelemetry,
    /// The cluster does not collect all the client telemetry that `fleet` needs, or could not be asked.
    TelemetrySetup,
}
