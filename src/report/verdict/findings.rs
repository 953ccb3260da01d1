//! The words for what was proven. A check or a cause without words of its own here is described
//! by its figures.

use super::figures;
use crate::model::text::{self, figure};
use crate::model::{
    Cause, CheckResult, Direction, Evidence, Figure, Finding, FlowTrouble, LossPattern, MibPerSec,
    Millis, Run, Shift, Subject,
};

/// What to look at for each cause.
const ADVICE: [(Cause, &str); 11] = [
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

/// `None` unless the result has evidence.
pub fn finding(run: &Run, result: &CheckResult) -> Option<Finding> {
    let evidence = result.outcome.evidence()?;
    let who = name_with_address(run, &result.subject);
    let mut lines: Vec<_> = evidence.supporting.iter().map(figures::short).collect();
    let message = match symptom(result, evidence).filter(|_| result.subject.broker().is_some()) {
        Some(symptom) => {
            let main = figures::long(&evidence.main);
            lines.splice(0..0, (!symptom.contains(&main)).then_some(main));
            format!("{who} {symptom}")
        }
        None => format!(
            "{who} {} ({})",
            general_symptom(run, &result.subject, &evidence.main),
            figures::long(&evidence.main)
        ),
    };
    let mut finding = Finding {
        broker: result.subject.broker(),
        topic: None,
        partition: None,
        path: None,
        cause: result.cause.clone(),
        message,
        ratio: ratio(&evidence.main),
        direction: direction(result.check, &evidence.main),
        loss_rate: if let Figure::Loss(loss) = &evidence.main { Some(loss.rate) } else { None },
        source_ports: source_ports(&evidence.main).cloned(),
        largest_packet: if let Figure::BlackHole(hole) = &evidence.main {
            hole.exact_size()
        } else {
            None
        },
        evidence: lines,
        advice: advice(run, result),
    };
    match &result.subject {
        Subject::Broker(_) => {}
        Subject::Path(path) => finding.path = Some(path.clone()),
        Subject::Partition(id) => {
            let rows = run.partitions.iter().filter(|row| !run.is_diagnosis() && row.id() == *id);
            finding.broker = rows.max_by_key(|row| row.fetch_ms.count()).and_then(|row| row.broker);
            finding.topic = Some(id.topic.clone());
            finding.partition = Some(id.partition);
        }
    }
    Some(finding)
}

fn direction(check: &str, main: &Figure) -> Option<Direction> {
    match (check, main) {
        (_, Figure::BlackHole(hole)) => hole.direction,
        ("loss_from_broker" | "bandwidth", _) => Some(Direction::FromBroker),
        ("loss_to_broker" | "bandwidth_to_broker", _) => Some(Direction::ToBroker),
        _ => None,
    }
}

fn source_ports(main: &Figure) -> Option<&Vec<u16>> {
    match main {
        Figure::Loss(loss) if let LossPattern::SourcePorts(ports) = &loss.pattern => Some(ports),
        Figure::BadFlows(bad) => bad.source_ports.as_ref(),
        _ => None,
    }
}

/// Where a ping's `delay` arises, if the kernel's round trip is among the evidence.
fn place_of_delay(delay: Millis, evidence: &Evidence) -> String {
    let in_network = evidence.supporting.iter().find_map(|figure| match figure {
        Figure::Shift(rtt) if rtt.metric == Shift::KERNEL_RTT => Some(rtt.extra_time()),
        _ => None,
    });
    match in_network.map(|time| (time, time / delay)) {
        None => String::new(),
        Some((_, 0.8..)) => ", and that time passes in the network".into(),
        Some((_, ..0.2)) => ", and that time passes in the broker or behind a proxy".into(),
        Some((time, _)) => format!(", of which {time} pass in the network"),
    }
}

fn name_with_address(run: &Run, subject: &Subject) -> String {
    match subject.broker().and_then(|id| run.broker(id)) {
        Some(row) => format!("{} ({})", figures::subject(subject), row.broker.address),
        None => figures::subject(subject),
    }
}

/// What the subject does, for the checks that have words of their own.
fn symptom(result: &CheckResult, evidence: &Evidence) -> Option<String> {
    Some(match (result.check, &evidence.main) {
        (_, Figure::NoResponse(_)) => "does not respond".into(),
        (_, Figure::NotLive) => "should hold replicas, but is not among the live brokers".into(),
        (_, Figure::Throttled(time)) => {
            format!("throttled this client for {time}, which is a quota and no hardware fault")
        }
        (_, Figure::FetchError(error)) => format!("fails fetches ({error})"),
        ("latency", Figure::Shift(ping)) => {
            let delay = ping.extra_time();
format!("responds to every request {delay} later than its peers{}", place_of_delay(delay, evidence))
        }
        ("network_delay", Figure::Shift(rtt)) => format!("has a round trip in the network that is {} longer than its peers'", rtt.extra_time()),
        ("bandwidth" | "bandwidth_to_broker", Figure::Shift(read)) => format!(
            "{} {} times slower than its peers ({} against {})",
            if result.check == "bandwidth" { "sends" } else { "receives" },
            figure(read.ratio()),
            MibPerSec::of(read.bytes?, read.ours.seconds()),
            MibPerSec::of(read.bytes?, read.baseline.seconds()),
        ),
        ("storage", Figure::Shift(read)) => format!(
            "reads {} times slower than its peers from its disk or a cold cache, and as fast the second time",
            figure(read.ratio())
        ),
        (_, Figure::Loss(loss)) => format!(
            "loses about {} of the packets {}{}",
            figures::small_percent(loss.rate),
            match loss.direction {
                Direction::FromBroker => "on the way to this host",
                Direction::ToBroker => "that this host sends to it",
            },
            match loss.pattern {
                LossPattern::Steady => "",
                LossPattern::Bursts { .. } => ", in bursts",
                LossPattern::SourcePorts(_) => ", but only on some source ports, as one link of a bundle would",
            }
        ),
        (_, Figure::BlackHole(hole)) => format!("is behind an MTU black hole{}", hole.exact_size().map_or(String::new(), |bytes| format!(": the largest packet that passes has {bytes} bytes"))),
(_, Figure::BadFlows(bad)) => format!(
            "{} on some connections, and {}",
            if bad.trouble == FlowTrouble::Failed { "fails" } else { "is slow" },
            match bad.source_ports {
                Some(_) => "that follows the source port, as with one link of a bundle",
                None => "that was not seen to follow the source port, as a path's fault would",
            }
        ),
        ("connection_setup", Figure::Shift(setup)) => format!("takes {} longer than its peers to set up a connection", setup.extra_time()),
        ("window_scaling", _) => "accepts connections without TCP window scaling, which limits each to 64 KiB a round trip".into(),
        ("overload", Figure::LateShare(late)) => format!("responds about {} late to {} of the requests", late.by, figures::percent(late.share())),
        ("loss_from_broker", _) => "loses packets on the way to this host".into(),
        ("pauses" | "short_pauses", _) if result.cause == Cause::PAUSES => {
            "stops now and then while the network still responds".into()
        }
        ("pauses" | "short_pauses", _) => "falls silent now and then, and so does the network to it".into(),
        ("stalls", _) if result.cause == Cause::STORAGE => {
            "stalls on first reads, from its disk or a cold cache".into()
        }
        _ => return None,
    })
}

fn general_symptom(run: &Run, subject: &Subject, main: &Figure) -> String {
    let baseline = match subject {
        Subject::Broker(_) => "its peers",
        Subject::Partition(_) if run.is_diagnosis() => {
            "the others on every replica, so no broker is to blame"
        }
        Subject::Partition(_) => "the others on its broker",
        Subject::Path(path) if path.broker.is_some() => "the other paths, on which both are well",
        Subject::Path(_) => "the other clients, from every broker",
    };
    match main {
        Figure::Shift(shift) => {
            format!("is {} times slower than {baseline}", figure(shift.ratio()))
        }
        Figure::Excess(excess) => format!("has more {}s than {baseline}", excess.event),
        Figure::Loss(_) => "loses packets".into(),
        _ => "is faulty".into(),
    }
}

/// How many times slower than its baseline the subject is, where that is the evidence.
fn ratio(main: &Figure) -> Option<f64> {
    match main {
        Figure::Shift(shift) => Some(shift.ratio()),
        Figure::Excess(excess) => excess.waits.and_then(|waits| Some(waits.mean / waits.baseline?)),
        _ => None,
    }
}

fn advice(run: &Run, result: &CheckResult) -> Option<String> {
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
        _ if result.outcome.evidence().and_then(|evidence| source_ports(&evidence.main)).is_some() => Some(
            "each link of the bundles and equal-cost routes on the path to it, and their error counters; `mtr --tcp --port PORT --localport SOURCE_PORT` takes the same one".into(),
        ),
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

/// A clause for each finding, or one for many of a kind.
pub fn clauses(findings: &[Finding]) -> Vec<String> {
    let those = |is_of_kind: fn(&Finding) -> bool| {
        Vec::from_iter(findings.iter().filter(|finding| is_of_kind(finding)))
    };
    let brokers = |found: &[&Finding]| text::named("broker", found.iter().filter_map(|f| f.broker));
    let mut clauses = Vec::new();
    let mut add = |found: Vec<&Finding>, max: usize, together: &dyn Fn(&[&Finding]) -> String| {
        if found.len() <= max {
            clauses.extend(found.iter().map(|finding| finding.message.clone()));
        } else {
            clauses.push(together(&found));
        }
    };
    add(those(|f| f.accused().is_some()), 2, &|found| {
        format!("{} are slower than their peers, fail fetches or do not respond", brokers(found))
    });
    add(those(|f| f.partition.is_some()), 1, &|found| {
        let least = found.iter().filter_map(|f| f.ratio).fold(f64::INFINITY, f64::min);
        format!(
            "{} are at least {} times slower than the others, and their brokers are not to blame",
            text::named("partition", found.iter().filter_map(|f| f.topic_partition())),
            figure(least)
        )
    });
    add(those(|f| f.path.is_some()), 2, &|found| {
        format!("{} clients or paths are slow", found.len())
    });
    add(those(|f| f.cause == Cause::THROTTLED), 1, &|found| {
        format!("{} throttled this client, which is a quota and no hardware fault", brokers(found))
    });
    clauses
}
