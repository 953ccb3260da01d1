//! The words of every check, in one table.

use super::causes::{self, CauseWords};
use super::{advice, figures, symptoms};
use crate::model::{Cause, Check, CheckResult, Evidence, Figure, Run, Shift};

pub struct Words {
    /// What the check looks for.
    pub fault: &'static str,
    pub row: Row,
    /// The cause that its rule names, unless the evidence names another.
    pub cause: CauseWords,
    /// What the broker does, where the figure alone does not say.
    pub symptom: fn(&Case) -> Option<String>,
    /// What to look at, where the check tells more than its cause does.
    pub advice: fn(&Case) -> Option<&'static str>,
}

/// A check that has found something.
pub struct Case<'a> {
    pub run: &'a Run,
    pub result: &'a CheckResult,
    /// As it is shown.
    pub evidence: &'a Evidence,
}

/// A row of the grid of checks: its place from the top, and its name.
pub type Row = (usize, &'static str);

const OUTAGE: Row = (0, "outage or errors");
const ADDRESS: Row = (1, "wrong address");
const LOSS: Row = (2, "packet loss");
const MTU: Row = (3, "MTU black hole");
const LATENCY: Row = (4, "added latency");
const TRANSFERS: Row = (5, "slow transfers");
const CONNECTIONS: Row = (6, "bad connections");
const PAUSES: Row = (7, "pauses and stalls");
const DISK_READS: Row = (8, "slow disk reads");
const DISK_WRITES: Row = (9, "disk writes, space");
const REPLICATION: Row = (10, "replication");
const FETCHES: Row = (11, "slow fetches");
const QUOTA: Row = (12, "quota");

pub fn of(check: Check) -> Words {
    match check {
        Check::Certificate => Words {
            fault: "an expired certificate",
            row: (0, "certificate"),
            cause: CauseWords {
                cause: Cause::new("certificate"),
                meaning: "clients reject the broker until its TLS certificate is renewed",
                advice: "its certificate's dates with `openssl s_client -connect HOST:PORT`, and renew \
                         it in the listener's key store",
                moves_leaders: false,
            },
            symptom: |case| {
                Some(format!("has a certificate that {}", figures::short(&case.evidence.main)))
            },
            advice: advice::of_cause,
        },
        Check::Unreachable => Words {
            fault: "an outage",
            row: OUTAGE,
            cause: causes::UNREACHABLE,
            symptom: symptoms::of_figure,
            advice: advice::unreachable,
        },
        Check::Address => Words {
            fault: "a wrong address",
            row: ADDRESS,
            cause: causes::ADDRESS,
            symptom: symptoms::of_figure,
            advice: advice::of_cause,
        },
        Check::FailedDisk => Words {
            fault: "a failed disk",
            row: DISK_WRITES,
            cause: causes::STORAGE,
            symptom: symptoms::of_figure,
            advice: |_| {
                Some(
                    "its log for the I/O error, and the disk with `dmesg` and `smartctl`; Kafka \
                     uses the directory again only after a restart",
                )
            },
        },
        Check::FetchErrors => Words {
            fault: "fetch errors",
            row: OUTAGE,
            cause: causes::UNKNOWN,
            symptom: symptoms::of_figure,
            advice: |_| {
                Some(
                    "its log, its disks with `dmesg` and `kafka-log-dirs --describe`, and any \
                     proxy in between",
                )
            },
        },
        Check::Mtu => Words {
            fault: "an MTU black hole",
            row: MTU,
            cause: causes::MTU,
            symptom: symptoms::of_figure,
            advice: advice::of_cause,
        },
        Check::LossFromBroker => Words {
            fault: "packet loss from the broker",
            row: LOSS,
            cause: causes::LOSS,
            symptom: |case| Some(format!("loses packets on the way to {}", case.client())),
            advice: advice::of_cause,
        },
        Check::LossToBroker => Words {
            fault: "packet loss to the broker",
            row: LOSS,
            cause: causes::LOSS,
            symptom: symptoms::of_figure,
            advice: advice::of_cause,
        },
        Check::SlowWrites => Words {
            fault: "slow writes",
            row: DISK_WRITES,
            cause: causes::STORAGE,
            symptom: symptoms::slow_writes,
            advice: advice::writes,
        },
        Check::Latency => Words {
            fault: "added latency",
            row: LATENCY,
            cause: causes::LATENCY,
            symptom: symptoms::latency,
            advice: advice::latency,
        },
        Check::NetworkDelay => Words {
            fault: "network delay",
            row: LATENCY,
            cause: causes::LATENCY,
            symptom: symptoms::network_delay,
            advice: |_| Some("the path to it with `mtr`, for a hop or a queue that its peers lack"),
        },
        Check::Bandwidth => Words {
            fault: "slow transfers",
            row: TRANSFERS,
            cause: causes::BANDWIDTH,
            symptom: |case| symptoms::slow_transfers("sends", case),
            advice: advice::of_cause,
        },
        Check::BandwidthToBroker => Words {
            fault: "slow uploads",
            row: TRANSFERS,
            cause: causes::BANDWIDTH,
            symptom: |case| symptoms::slow_transfers("receives", case),
            advice: advice::of_cause,
        },
        Check::Storage => Words {
            fault: "slow disk reads",
            row: DISK_READS,
            cause: causes::STORAGE,
            symptom: symptoms::stalls,
            advice: advice::of_cause,
        },
        Check::WriteStalls => Words {
            fault: "write stalls",
            row: DISK_WRITES,
            cause: causes::STORAGE,
            symptom: symptoms::write_stalls,
            advice: advice::writes,
        },
        Check::Pauses => Words {
            fault: "pauses",
            row: PAUSES,
            cause: causes::PAUSES,
            symptom: symptoms::pauses,
            advice: advice::of_cause,
        },
        Check::ShortPauses => Words {
            fault: "short pauses",
            row: PAUSES,
            cause: causes::PAUSES,
            symptom: symptoms::pauses,
            advice: advice::of_cause,
        },
        Check::Connections => Words {
            fault: "bad connections",
            row: CONNECTIONS,
            cause: causes::CONNECTIONS,
            symptom: symptoms::of_figure,
            advice: advice::connections,
        },
        Check::ConnectionSetup => Words {
            fault: "slow connection setup",
            row: CONNECTIONS,
            cause: causes::CONNECTIONS,
            symptom: |case| symptoms::takes_longer("set up a connection", case),
            advice: advice::of_cause,
        },
        Check::WindowScaling => Words {
            fault: "missing window scaling",
            row: CONNECTIONS,
            cause: causes::CONNECTIONS,
            symptom: symptoms::window_scaling,
            advice: |_| {
                Some(
                    "the sysctl net.ipv4.tcp_window_scaling on its host, SYN cookies in `nstat`, \
                     and any firewall in between",
                )
            },
        },
        Check::Overload => Words {
            fault: "late responses",
            row: PAUSES,
            cause: causes::OVERLOAD,
            symptom: symptoms::late_responses,
            advice: advice::of_cause,
        },
        Check::OutOfSync => Words {
            fault: "replicas out of sync",
            row: REPLICATION,
            cause: causes::REPLICATION,
            symptom: symptoms::of_figure,
            advice: advice::of_cause,
        },
        Check::Replication => Words {
            fault: "slow replication",
            row: REPLICATION,
            cause: causes::REPLICATION,
            symptom: symptoms::of_figure,
            advice: advice::of_cause,
        },
        Check::SlowAcks => Words {
            fault: "slow responses to writes",
            row: DISK_WRITES,
            cause: causes::STORAGE,
            symptom: |case| symptoms::takes_longer("respond to a write", case),
            advice: advice::writes,
        },
        Check::SlowFetches => Words {
            fault: "slow fetches",
            row: FETCHES,
            cause: causes::UNKNOWN,
            symptom: symptoms::of_figure,
            advice: advice::of_cause,
        },
        Check::Stalls => Words {
            fault: "stalls",
            row: PAUSES,
            cause: causes::UNKNOWN,
            symptom: symptoms::stalls,
            advice: advice::of_cause,
        },
        Check::FullDisk => Words {
            fault: "a full disk",
            row: DISK_WRITES,
            cause: causes::STORAGE,
            symptom: symptoms::of_figure,
            advice: |_| {
                Some(
                    "the retention of its largest topics, with `kafka-log-dirs --describe`; free \
                     space before the disk fills",
                )
            },
        },
        Check::Throttled => Words {
            fault: "a quota",
            row: QUOTA,
            cause: causes::THROTTLED,
            symptom: symptoms::of_figure,
            advice: advice::of_cause,
        },
        Check::SlowPartition => Words {
            fault: "slow fetches",
            row: FETCHES,
            cause: causes::PARTITION,
            symptom: symptoms::of_figure,
            advice: advice::of_cause,
        },
        Check::SlowPath => Words {
            fault: "slow path",
            row: FETCHES,
            cause: causes::UNKNOWN,
            symptom: symptoms::of_figure,
            advice: advice::of_cause,
        },
        Check::ClientLatency | Check::LatencyAmongInstances | Check::LatencyAmongProducers => {
            Words {
                fault: "added latency",
                row: LATENCY,
                cause: causes::UNKNOWN,
                symptom: symptoms::of_figure,
                advice: advice::of_cause,
            }
        }
    }
}

/// `None` for a cause that only events have, or a later release.
pub fn of_cause(cause: &Cause) -> Option<CauseWords> {
    let of_checks = Check::all().map(|check| of(check).cause);
    of_checks.chain([causes::LOAD, causes::CONFIG]).find(|words| words.cause == *cause)
}

impl Case<'_> {
    /// The measuring host.
    pub fn client(&self) -> String {
        let unnamed = if self.run.sources.is_empty() { "this host" } else { "the measuring hosts" };
        self.run.host.description().unwrap_or(unnamed.into())
    }

    pub fn shift(&self) -> Option<&Shift> {
        if let Figure::Shift(shift) = &self.evidence.main { Some(shift) } else { None }
    }
}
