//! What to look at for a finding.

use super::symptoms::{PlaceOfDelay, place_of_delay};
use super::words::{self, Case};
use crate::model::{Cause, Figure, FlowTrouble, ProblemKind, Subject};

pub const DELAY_IN_BROKER: &str = "any proxy in front of it, and its request queue time. TCP's own \
    round trip is on time, so the network up to there is not the cause";

pub fn for_cause(cause: &Cause) -> Option<&'static str> {
    words::of_cause(cause).map(|words| words.advice)
}

pub fn advice(case @ &Case { run, result, evidence }: &Case) -> Option<String> {
    let follows_port = evidence.main.source_ports().is_some();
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
        _ if !result.cause.is_fault() => for_cause(&result.cause)?,
        _ if follows_port => {
            "each link of the bundles and equal-cost routes on the path to it, and their error \
             counters; `mtr --tcp --port PORT --localport SOURCE_PORT` takes the same link as that \
             source port"
        }
        _ if let Some(advice) = (words::of(result.check).advice)(case) => advice,
        // After `perf`, the next step is `diagnose`.
        _ if !run.has_diagnosis() && result.cause != Cause::UNREACHABLE => return None,
        _ => for_cause(&result.cause)?,
    };
    Some(advice.into())
}

/// For a check that tells no more than its cause does.
pub fn of_cause(_: &Case) -> Option<&'static str> {
    None
}

pub fn unreachable(case: &Case) -> Option<&'static str> {
    let Figure::Unusable(problem) = &case.evidence.main else { return None };
    Some(match problem.kind {
        ProblemKind::Certificate => {
            "its certificate's dates, names and issuer, with `openssl s_client -connect HOST:PORT`, \
             and this host's clock"
        }
        ProblemKind::Unresolved => {
            "the name in its advertised.listeners, and this host's DNS; the broker itself may be well"
        }
        _ => "how the settings of its listener differ from its peers'",
    })
}

pub fn writes(case: &Case) -> Option<&'static str> {
    (case.result.cause == Cause::STORAGE).then_some(
        "its disk's write times with `iostat -x`, `dmesg` and `smartctl`; a RAID controller's cache \
         and battery; a cloud volume's limits; and flush settings of its topics",
    )
}

pub fn connections(case: &Case) -> Option<&'static str> {
    matches!(&case.evidence.main, Figure::BadFlows(bad) if bad.trouble == FlowTrouble::Late)
        .then_some("its network threads (`jstack`), and any proxy or load balancer in between")
}

pub fn latency(case: &Case) -> Option<&'static str> {
    match place_of_delay(case.evidence)? {
        PlaceOfDelay::Network => Some("the path to it with `mtr`, and its switch port's queues"),
        PlaceOfDelay::BrokerOrProxy => Some(DELAY_IN_BROKER),
        PlaceOfDelay::Both(_) => None,
    }
}
