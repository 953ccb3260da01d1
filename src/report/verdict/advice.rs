//! What to look at for a finding.

use crate::model::{Cause, CheckResult, Run, Subject};

const ADVICE: [(Cause, &str); 12] = [
    (
        Cause::REPLICATION,
        "the path between the brokers' inter-broker listeners, with `mtr` and `iperf3`; replication throttles left by a reassignment, with `kafka-configs --describe`; and the follower's log for errors of its fetchers",
    ),
    (Cause::UNREACHABLE, "whether its process runs, and the path from this host to it"),
    (
        Cause::LATENCY,
        "for time in the network, the path to it with `mtr` and its switch port's queues; for time \
         in the broker, its request queue and any proxy in between",
    ),
    (
        Cause::BANDWIDTH,
        "its link's negotiated speed (`ethtool`), traffic shaping (`tc -s qdisc`) and other \
         traffic on its switch port; confirm with `iperf3`",
    ),
    (
        Cause::LOSS,
        "the error and drop counters of its interface (`ethtool -S`) and of its switch port, \
         then the cable and the optics",
    ),
    (
        Cause::MTU,
        "the MTU of its interface, of its switch port and of any tunnel on the path; confirm with `ping -M do -s SIZE`",
    ),
    (
        Cause::CONNECTIONS,
        "its network threads (`jstack`), its connection limits and listen queue (`ss -ltn`), its login backend, and any proxy or firewall in between",
    ),
    (
        Cause::OVERLOAD,
        "its request queue time, the idle share of its request handlers and network threads, and its CPU",
    ),
    (Cause::PAUSES, "its garbage collection log, swapping, CPU limits and stolen CPU time"),
    (
        Cause::STORAGE,
        "its disks with `iostat -x` and `smartctl`. A cold page cache looks the same, as after \
         a restart or with less memory than its peers",
    ),
    (
        Cause::PARTITION,
        "its batch sizes, its message format, and whether it lies in tiered storage",
    ),
    (
        Cause::UNKNOWN,
        "its CPU, its request queue and its log, and run again with a longer --duration",
    ),
];

pub fn advice(run: &Run, result: &CheckResult) -> Option<String> {
    match &result.subject {
        Subject::Path(path) if path.broker.is_some() => {
            Some("the switches and links between those two".into())
        }
        Subject::Path(_) => Some("that host, its link and its switch".into()),
        _ if result.cause == Cause::THROTTLED => Some(format!(
            "the quotas of this user and of client id '{}', with `kafka-configs --describe \
             --entity-type clients` and `--entity-type users`",
            run.settings.client_id
        )),
        _ if result.outcome.evidence().and_then(|evidence| evidence.main.source_ports()).is_some() => Some(
            "each link of the bundles and equal-cost routes on the path to it, and their error counters; `mtr --tcp --port PORT --localport SOURCE_PORT` takes the same one".into(),
        ),
        _ if result.check == "failed_disk" => Some("its log for the I/O error, and the disk with `dmesg` and `smartctl`; Kafka uses the directory again only after a restart".into()),
_ if result.check == "full_disk" => Some("the retention of its largest topics, with `kafka-log-dirs --describe`; free space before the disk fills".into()),
_ if result.cause == Cause::STORAGE && ["slow_writes", "write_stalls", "slow_acks"].contains(&result.check) => Some("its disk's write times with `iostat -x`, `dmesg` and `smartctl`; a RAID controller's cache and battery; a cloud volume's limits; and flush settings that its peers lack".into()),
_ if result.check == "window_scaling" => Some("the sysctl net.ipv4.tcp_window_scaling on its host, SYN cookies in `nstat`, and any firewall in between".into()),
        _ if result.check == "network_delay" => Some("the path to it with `mtr`, for a hop or a queue that its peers lack".into()),
        _ if result.check == "fetch_errors" => Some(
            "its log, its disks with `dmesg` and `kafka-log-dirs --describe`, and any proxy in between".into(),
        ),
        // After `perf`, the next step is `diagnose`.
        _ if !run.is_diagnosis() && result.cause != Cause::UNREACHABLE => None,
        _ => ADVICE
            .iter()
            .find(|(cause, _)| *cause == result.cause)
            .map(|(_, advice)| (*advice).into()),
    }
}
