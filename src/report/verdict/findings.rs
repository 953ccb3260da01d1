//! The words for what was proven. A check or a cause without words of its own here is described
//! by its figures.

use super::figures;
use crate::model::text::{self, figure};
use crate::model::{Cause, CheckResult, Figure, Finding, MibPerSec, Run, Subject};

/// What to look at for each cause.
const ADVICE: [(Cause, &str); 8] = [
    (Cause::UNREACHABLE, "whether its process runs, and the path from this host to it"),
    (
        Cause::LATENCY,
        "the path to it with `ping` and `mtr`, and its switch port's queues. If its TCP connect is \
         on time, the network is not the cause: look at a proxy in between and at its request queue",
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
    let message = match symptom(result, &evidence.main) {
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
        evidence: lines,
        advice: advice(run, result),
    };
    match &result.subject {
        Subject::Broker(_) => {}
        Subject::Path(path) => finding.path = Some(path.clone()),
        Subject::Partition(id) => {
            let rows = run.partitions.iter().filter(|row| run.probes.is_none() && row.id() == *id);
            finding.broker = rows.max_by_key(|row| row.fetch_ms.count()).and_then(|row| row.broker);
            finding.topic = Some(id.topic.clone());
            finding.partition = Some(id.partition);
        }
    }
    Some(finding)
}

fn name_with_address(run: &Run, subject: &Subject) -> String {
    match subject.broker().and_then(|id| run.broker(id)) {
        Some(row) => format!("{} ({})", figures::subject(subject), row.broker.address),
        None => figures::subject(subject),
    }
}

/// What the subject does, for the checks that have words of their own.
fn symptom(result: &CheckResult, main: &Figure) -> Option<String> {
    Some(match (result.check, main) {
        (_, Figure::NoResponse(_)) => "does not respond".into(),
        (_, Figure::NotLive) => "should hold replicas, but is not among the live brokers".into(),
        (_, Figure::Throttled(time)) => {
            format!("throttled this client for {time}, which is a quota and no hardware fault")
        }
        (_, Figure::FetchError(error)) => format!("fails fetches ({error})"),
        ("latency", Figure::Shift(ping)) => {
            format!("responds to every request {} later than its peers", ping.extra_time())
        }
        ("bandwidth", Figure::Shift(read)) => format!(
            "sends {} times slower than its peers ({} against {})",
            figure(read.ratio()),
            MibPerSec::of(read.bytes?, read.ours.seconds()),
            MibPerSec::of(read.bytes?, read.baseline.seconds()),
        ),
        ("storage", Figure::Shift(read)) => format!(
            "reads {} times slower than its peers from its disk or a cold cache, and as fast the second time",
            figure(read.ratio())
        ),
        ("loss_from_broker", _) => "loses packets on the way to this host".into(),
        ("pauses", _) if result.cause == Cause::PAUSES => {
            "stops now and then while the network still responds".into()
        }
        ("pauses", _) => "falls silent now and then, and so does the network to it".into(),
        ("stalls", _) if result.cause == Cause::STORAGE => {
            "stalls on first reads, from its disk or a cold cache".into()
        }
        _ => return None,
    })
}

fn general_symptom(run: &Run, subject: &Subject, main: &Figure) -> String {
    let baseline = match subject {
        Subject::Broker(_) => "its peers",
        Subject::Partition(_) if run.probes.is_some() => {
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
        _ if result.check == "fetch_errors" => Some(
            "its log, its disks with `dmesg` and `kafka-log-dirs --describe`, and any proxy in between".into(),
        ),
        // After `perf`, the next step is `diagnose`.
        _ if run.probes.is_none() && result.cause != Cause::UNREACHABLE => None,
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
