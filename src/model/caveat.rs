//! What a reader must know before trusting a result. `report` turns each into a
//! [`Warning`](super::Warning) with a remedy.

use super::{BrokerId, CpuLimit, FetchOptions, MibPerSec, Seconds, TopicPartition, Warning};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReplicaTrouble {
    Leaderless,
    UnderMinIsr,
    Offline,
    UnderReplicated,
    Reassigning,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Caveat {
    NotReadToEnd {
        partitions: Vec<TopicPartition>,
        problem: String,
    },
    Interrupted,
    FewerRecords {
        read: u64,
        asked: u64,
    },
    NoRecords,
    /// There are records, but the duration was up before any had come.
    NothingInTime,
    /// Some of the chosen offsets were only in tiered storage.
    RemoteReads,
    /// This process stood still for so long.
    OwnPause(Seconds),
    DataRanOut(Seconds),
    LeaderMoved(Vec<TopicPartition>),
    Reconnected(Vec<BrokerId>),
    Throttled {
        brokers: Vec<BrokerId>,
        time: Seconds,
    },
    /// This process used so many of this host's cores.
    CoresFull {
        used: f64,
        cores: u32,
        options: FetchOptions,
    },
    /// This process spent this share of the time between fetches.
    BusyBetweenFetches {
        share: f64,
        options: FetchOptions,
    },
    CpuLimit(CpuLimit),
    /// A hypervisor took this share of this host's CPU time.
    StolenCpu(f64),
    LinkFull {
        name: String,
        speed_mbit: u64,
    },
    /// These read much faster once the others had finished.
    FasterAlone(Vec<BrokerId>),
    PerBrokerOnly,
    BehindRate {
        brokers: Vec<BrokerId>,
        asked: MibPerSec,
    },
    Uncovered(Vec<BrokerId>),
    OverCap(Vec<BrokerId>),
    LeadersOnly {
        followers_refused: bool,
    },

    Replicas {
        trouble: ReplicaTrouble,
        partitions: Vec<TopicPartition>,
        /// Those whose replica is missing from every one of these partitions.
        in_common: Vec<BrokerId>,
    },
    FullDisk {
        broker: BrokerId,
        log_dir: String,
        used_share: f64,
    },

    /// A warning of a merged result, with that result's name unless the message has it already.
    Inherited {
        source: Option<String>,
        warning: Warning,
    },
    MissingShards {
        missing: Vec<u32>,
        of: u32,
    },
    /// The merged results are not one set of shards.
    OverlappingShards,
    /// This merged result had ended before the last one began.
    EndedBeforeOthers(String),
    /// The names of the settings in which merged results differ.
    MergedSettingsDiffer(Vec<&'static str>),

    /// The names of the settings in which compared results differ.
    ComparedSettingsDiffer(Vec<&'static str>),
    ComparedClustersDiffer,
    ComparedUnderQuota,
    StepInOneResult(String),
    StepBudgetDiffers(String),
}
