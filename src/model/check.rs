//! The checks that a verdict is made of.

use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

/// A result saves each under its name in snake case.
///
/// The first that is proven names the cause, so a fault's own check stands before those in which it
/// also shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Check {
    Certificate,
    Unreachable,
    Address,
    FailedDisk,
    FetchErrors,
    Mtu,
    LossFromBroker,
    LossToBroker,
    SlowWrites,
    Latency,
    NetworkDelay,
    Bandwidth,
    BandwidthToBroker,
    Storage,
    WriteStalls,
    Pauses,
    ShortPauses,
    Connections,
    ConnectionSetup,
    WindowScaling,
    Overload,
    OutOfSync,
    Replication,
    SlowAcks,
    SlowFetches,
    Stalls,
    FullDisk,
    Throttled,
    SlowPartition,
    /// In `merge`: a client, or its path to one broker.
    SlowPath,
    /// In `fleet`: a broker, against the same producers' latency to the other brokers.
    ClientLatency,
    /// In `fleet`: a producer, against other instances of its application.
    LatencyAmongInstances,
    /// In `fleet`: a producer without enough of those, against the slower of all other producers.
    LatencyAmongProducers,
}

impl Check {
    pub const OF_LOSS: [Self; 2] = [Self::LossFromBroker, Self::LossToBroker];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::iter()
    }
}
