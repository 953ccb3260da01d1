//! What each cause means, and what to look at for a finding.

use super::symptoms::{PlaceOfDelay, place_of_delay};
use crate::model::{Cause, CheckResult, Figure, FlowTrouble, ProblemKind, Run, Subject};

/// Each cause, what it means, and what to check on the broker.
pub const CAUSES: [(Cause, &str, &str); 14] = [
    (
        Cause::UNREACHABLE,
        "no request gets through to the broker",
        "whether its process runs, and the network path to it",
    ),
    (
        Cause::ADDRESS,
        "clients cannot reach the broker by the addresses that the cluster gives them",
        "its listeners and advertised.listeners, and any port forward, load balancer or DNS entry \
         on the way",
    ),
    (
        Cause::LOSS,
        "packets are dropped on the way, and TCP has to send them again",
        "the error and drop counters of its interface (`ethtool -S`) and of its switch port, then \
         the cable and the optics",
    ),
    (
        Cause::MTU,
        "small packets pass, and large ones are dropped without an error",
        "the MTU of its interface, of its switch port and of any tunnel on the path; confirm with \
         `ping -M do -s SIZE`",
    ),
    (
        Cause::LATENCY,
        "requests are late by about the same time, whatever their size",
        "the path to it with `mtr`, its switch port's queues, any proxy in between, and its request \
         queue time",
    ),
    (
        Cause::BANDWIDTH,
        "small requests are on time, but large transfers are slow",
        "its link's negotiated speed (`ethtool`), traffic shaping (`tc -s qdisc`) and other traffic \
         on its switch port; confirm with `iperf3`",
    ),
    (
        Cause::CONNECTIONS,
        "some connections to the broker fail or are slow, or all are slow to open",
        "its network threads (`jstack`), its connection limits and listen queue (`ss -ltn`), its \
         login backend, and any proxy or firewall in between",
    ),
    (
        Cause::PAUSES,
        "the broker's whole process stops now and then",
        "its garbage collection log, swapping, CPU limits and stolen CPU time",
    ),
    (
        Cause::OVERLOAD,
        "most requests are on time, but some wait long inside the broker",
        "its request queue time, the idle share of its request handlers and network threads, and \
         its CPU",
    ),
    (
        Cause::STORAGE,
        "a disk of the broker is slow, full or has failed, or its cache is cold",
        "its disks with `iostat -x` and `smartctl`. A cold page cache looks the same, as after a \
         restart or with less memory than its peers",
    ),
    (
        Cause::REPLICATION,
        "records are copied slowly, or not at all, from one broker to another",
        "the path between the brokers' inter-broker listeners, with `mtr` and `iperf3`; replication \
         throttles left by a reassignment, with `kafka-configs --describe`; and the follower's log \
         for errors of its fetchers",
    ),
    (
        Cause::PARTITION,
        "one part of the data is slow to read, and the hardware is not at fault",
        "its batch sizes, its message format, and whether it lies in tiered storage",
    ),
    (
        Cause::THROTTLED,
        "the broker holds this client back on purpose, which says nothing about its hardware",
        "the quotas of this user and client id, with `kafka-configs --describe`",
    ),
    (
        Cause::UNKNOWN,
        "it is slow or fails, but the measurements do not show why",
        "its CPU, its request queue and its log, and measure again for longer",
    ),
];

pub const DELAY_IN_BROKER: &str = "any proxy in front of it, and its request queue time. TCP's own \
    round trip is on time, so the network up to there is not the cause";

pub fn meaning(cause: &Cause) -> Option<&'static str> {
    CAUSES.iter().find(|(known, ..)| known == cause).map(|&(_, meaning, _)| meaning)
}

pub fn for_cause(cause: &Cause) -> Option<&'static str> {
    CAUSES.iter().find(|(known, ..)| known == cause).map(|&(.., advice)| advice)
}

pub fn advice(run: &Run, result: &CheckResult) -> Option<String> {
    let follows_port = result.outcome.evidence().and_then(|it| it.main.source_ports()).is_some();
    let advice = match &result.subject {
        Subject::Path(path) if path.broker.is_some() => "the switches and links between those two",
        Subject::Path(_) => "that host, its link and its switch",
        _ if result.cause == Cause::THROTTLED => {
            return Some(format!(
                "the quotas of this user and of client id '{}', with `kafka-configs --describe \
                 --entity-type clients` and `--entity-type users`",
                run.settings.client_id
            ));
        }
        _ if follows_port => {
            "each link of the bundles and equal-cost routes on the path to it, and their error \
             counters; `mtr --tcp --port PORT --localport SOURCE_PORT` takes the same link as that \
             source port"
        }
        _ if let Some(advice) = for_check(result) => advice,
        // After `perf`, the next step is `diagnose`.
        _ if !run.is_diagnosis() && result.cause != Cause::UNREACHABLE => return None,
        _ => for_cause(&result.cause)?,
    };
    Some(advice.into())
}

/// For the checks that tell more than their cause does.
fn for_check(result: &CheckResult) -> Option<&'static str> {
    Some(match result.check {
        "unreachable" if let Figure::Unusable(problem) = &result.outcome.evidence()?.main => {
            match problem.kind {
                ProblemKind::Certificate => {
                    "its certificate's dates, names and issuer, with `openssl s_client -connect \
                     HOST:PORT`, and this host's clock"
                }
                ProblemKind::Unresolved => {
                    "the name in its advertised.listeners, and this host's DNS; the broker itself \
                     may be well"
                }
                _ => "how the settings of its listener differ from its peers'",
            }
        }
        "failed_disk" => {
            "its log for the I/O error, and the disk with `dmesg` and `smartctl`; Kafka uses the \
             directory again only after a restart"
        }
        "full_disk" => {
            "the retention of its largest topics, with `kafka-log-dirs --describe`; free space \
             before the disk fills"
        }
        "slow_writes" | "write_stalls" | "slow_acks" if result.cause == Cause::STORAGE => {
            "its disk's write times with `iostat -x`, `dmesg` and `smartctl`; a RAID controller's \
             cache and battery; a cloud volume's limits; flush settings that its peers lack; and \
             whether it takes far more writes than they do"
        }
        "connections" if matches!(&result.outcome.evidence()?.main, Figure::BadFlows(bad) if bad.trouble == FlowTrouble::Late) => {
            "its network threads (`jstack`), and any proxy or load balancer in between"
        }
        "window_scaling" => {
            "the sysctl net.ipv4.tcp_window_scaling on its host, SYN cookies in `nstat`, and any \
             firewall in between"
        }
        "latency" => match place_of_delay(result.outcome.evidence()?)? {
            PlaceOfDelay::Network => "the path to it with `mtr`, and its switch port's queues",
            PlaceOfDelay::BrokerOrProxy => DELAY_IN_BROKER,
            PlaceOfDelay::Both(_) => return None,
        },
        "network_delay" => "the path to it with `mtr`, for a hop or a queue that its peers lack",
        "fetch_errors" => {
            "its log, its disks with `dmesg` and `kafka-log-dirs --describe`, and any proxy in between"
        }
        _ => return None,
    })
}
