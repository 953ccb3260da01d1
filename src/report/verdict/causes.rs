//! The words for the causes that several checks, or the events of a watch, may name.

use crate::model::Cause;

pub struct CauseWords {
    pub cause: Cause,
    pub meaning: &'static str,
    /// What to check on the broker.
    pub advice: &'static str,
    /// Whether a diagnosis also plans to take the broker's leadership away.
    pub moves_leaders: bool,
}

pub const UNREACHABLE: CauseWords = CauseWords {
    cause: Cause::UNREACHABLE,
    meaning: "no request gets through to the broker",
    advice: "whether its process runs, and the network path to it",
    // The controller itself replaces a leader that is down.
    moves_leaders: false,
};

pub const ADDRESS: CauseWords = CauseWords {
    cause: Cause::ADDRESS,
    meaning: "clients cannot reach the broker by the addresses that the cluster gives them",
    advice: "its listeners and advertised.listeners, and any port forward, load balancer or DNS entry \
     on the way",
    moves_leaders: false,
};

pub const LOSS: CauseWords = CauseWords {
    cause: Cause::LOSS,
    meaning: "packets are dropped on the way, and TCP has to send them again",
    advice: "the error and drop counters of its interface (`ethtool -S`) and of its switch port, then \
     the cable and the optics",
    moves_leaders: true,
};

pub const MTU: CauseWords = CauseWords {
    cause: Cause::MTU,
    meaning: "small packets pass, and large ones are dropped without an error",
    advice: "the MTU of its interface, of its switch port and of any tunnel on the path; confirm with \
     `ping -M do -s SIZE`",
    moves_leaders: true,
};

pub const LATENCY: CauseWords = CauseWords {
    cause: Cause::LATENCY,
    meaning: "requests are late by about the same time, whatever their size",
    advice: "the path to it with `mtr`, its switch port's queues, any proxy in between, and its request \
     queue time",
    moves_leaders: true,
};

pub const BANDWIDTH: CauseWords = CauseWords {
    cause: Cause::BANDWIDTH,
    meaning: "small requests are on time, but large transfers are slow",
    advice: "its link's negotiated speed (`ethtool`), traffic shaping (`tc -s qdisc`) and other traffic \
     on its switch port; confirm with `iperf3`",
    moves_leaders: true,
};

pub const CONNECTIONS: CauseWords = CauseWords {
    cause: Cause::CONNECTIONS,
    meaning: "some connections to the broker fail or are slow, or all are slow to open",
    advice: "its network threads (`jstack`), its connection limits and listen queue (`ss -ltn`), its \
     login backend, and any proxy or firewall in between",
    moves_leaders: true,
};

pub const PAUSES: CauseWords = CauseWords {
    cause: Cause::PAUSES,
    meaning: "the broker's whole process stops now and then",
    advice: "its garbage collection log, swapping, CPU limits and stolen CPU time",
    moves_leaders: true,
};

pub const OVERLOAD: CauseWords = CauseWords {
    cause: Cause::OVERLOAD,
    meaning: "most requests are on time, but some wait long inside the broker",
    advice: "its request queue time, the idle share of its request handlers and network threads, and \
     its CPU",
    moves_leaders: true,
};

pub const STORAGE: CauseWords = CauseWords {
    cause: Cause::STORAGE,
    meaning: "a disk of the broker is slow, full or has failed",
    advice: "its disks with `iostat -x` and `smartctl`, and a cloud volume's limits",
    moves_leaders: true,
};

pub const REPLICATION: CauseWords = CauseWords {
    cause: Cause::REPLICATION,
    meaning: "records are copied slowly, or not at all, from one broker to another",
    advice: "the path between the brokers' inter-broker listeners, with `mtr` and `iperf3`; replication \
     throttles left by a reassignment, with `kafka-configs --describe`; and the follower's log \
     for errors of its fetchers",
    moves_leaders: true,
};

pub const PARTITION: CauseWords = CauseWords {
    cause: Cause::PARTITION,
    meaning: "one part of the data is slow to read, and the hardware is not at fault",
    advice: "its batch sizes, its message format, and whether it lies in tiered storage",
    moves_leaders: true,
};

pub const THROTTLED: CauseWords = CauseWords {
    cause: Cause::THROTTLED,
    meaning: "the broker holds this client back on purpose, which says nothing about its hardware",
    advice: "the quotas of this user and client id, with `kafka-configs --describe`",
    moves_leaders: true,
};

pub const LOAD: CauseWords = CauseWords {
    cause: Cause::LOAD,
    meaning: "the broker has far more to do than its peers, and that explains the difference",
    advice: "how leaders and busy partitions are spread over the brokers, and even that out",
    moves_leaders: false,
};

pub const CONFIG: CauseWords = CauseWords {
    cause: Cause::CONFIG,
    meaning: "a setting of the broker differs from its peers', and that explains the difference",
    advice: "why that setting differs, with `kafka-configs --describe --all --entity-type brokers`",
    moves_leaders: false,
};

pub const UNKNOWN: CauseWords = CauseWords {
    cause: Cause::UNKNOWN,
    meaning: "it is slow or fails, but the measurements do not show why",
    advice: "its CPU, its request queue and its log, and measure again for longer",
    moves_leaders: true,
};
