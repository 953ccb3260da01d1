//! The verdict of `diagnose`: the cause follows from the rung on which a broker is slow.

mod contrast;
mod partitions;
mod rungs;
mod stalls;
#[cfg(test)]
mod tests;

use super::{health, racks, sentence};
use crate::model::{
    Broker, BrokerId, Cause, Finding, PingStats, ProbeResults, Run, Status, Verdict, text,
};
use rungs::Rungs;
use stalls::Tails;

/// A broker is called healthy only after this many rounds.
const ROUNDS: usize = 10;
/// A broker that has not answered for this long at the end is unreachable.
const SILENT_S: f64 = 3.0;
/// The accepted chance that one test accuses any broker of a healthy cluster.
const CHANCE: f64 = 0.001;

/// What one test says of one broker.
enum Sign {
    None,
    /// Too much to call healthy, and too little to call a fault.
    Doubt(String),
    Fault(Fault),
}

struct Fault {
    cause: Cause,
    /// What the broker does, to follow its name.
    does: String,
    ratio: Option<f64>,
    evidence: Vec<String>,
}

pub fn judge(run: &Run, probes: &ProbeResults) -> Verdict {
    let ping_stats = probes.ping_stats.iter();
    let brokers: Vec<&Broker> =
        ping_stats.map_while(|pings| Some(&run.broker(pings.broker)?.broker)).collect();
    let rungs = Rungs::new(probes, &brokers);
    let (mut findings, mut doubts) = (unreachable(run, probes), Vec::new());
    if findings.len() > 1 && probes.ping_stats.iter().all(|pings| is_silent(probes, pings)) {
        findings.clear();
        doubts.push("no broker answers, which points to this host or its network".into());
    }
    let tails = Tails::new(run, probes);
    doubts.extend(rungs.shared().or(tails.shared()).map(|what| {
        format!("{what}, which points to this host or its path; run it again from another host")
    }));
    for (broker, tail) in
        brokers.iter().zip(&tails.brokers).filter(|(_, t)| !is_silent(probes, t.pings))
    {
        // A fault also shows in the tests after its own, and not in those before.
        let signs = [
            tails.loss(tail, &rungs),
            rungs.latency(broker.id),
            rungs.bandwidth(broker.id),
            rungs.storage(broker.id),
            tails.pauses(tail),
            rungs.unexplained(broker.id),
            tails.unexplained(tail),
        ];
        let mut faults = Vec::new();
        for sign in signs {
            match sign {
                Sign::None => {}
                Sign::Doubt(why) => doubts.push(format!("broker {} {why}", broker.id)),
                Sign::Fault(fault) => faults.push(fault),
            }
        }
        findings.extend(faults.into_iter().next().map(|fault| finding(broker, fault)));
    }
    let accused: Vec<_> = findings.iter().filter_map(Finding::accused).collect();
    findings.extend(partitions::slow(probes, &accused));
    findings.extend(health::throttled(run));
    doubts.extend(probes.ping_stats.iter().filter_map(|pings| faltered(probes, pings)));
    doubts.extend(thin(probes));
    doubts.extend(rungs.doubts());

    let (status, mut clauses) = match (findings.is_empty(), doubts.first()) {
        (false, _) => (Status::Suspect, sentence::findings(&findings)),
        (true, Some(doubt)) => (Status::Inconclusive, vec![format!("no broker is named: {doubt}")]),
        (true, None) => (Status::Healthy, vec![healthy(probes)]),
    };
    clauses.extend(racks::shared_by(&brokers, &accused));
    clauses.extend(rungs.distance().filter(|_| status == Status::Healthy));
    if probes.compares_leaders() && status != Status::Inconclusive {
        clauses
            .push("the evidence is weaker, since leaders were compared on different data".into());
    }
    if !probes.uncovered.is_empty() && status != Status::Inconclusive {
        clauses.push(format!("{} could not be covered", text::named("broker", &probes.uncovered)));
    }
    Verdict { status, summary: sentence::join(&clauses), findings, next: None }
}

fn is_silent(probes: &ProbeResults, pings: &PingStats) -> bool {
    let probed = probes.probe_sets(pings.broker).last().map(|probe_set| probe_set.at_s);
    match pings.last_response_s.into_iter().chain(probed).reduce(f64::max) {
        Some(at_s) => probes.elapsed_s - at_s >= SILENT_S,
        None => pings.problem.is_some(),
    }
}

/// A broker that failed once, or that has only just fallen silent, is not yet called healthy.
fn faltered(probes: &ProbeResults, pings: &PingStats) -> Option<String> {
    let usual_s = pings.ping_ms.median().unwrap_or(0.0) / 1000.0;
    let quiet =
        pings.last_response_s.is_some_and(|at_s| probes.elapsed_s - at_s > 0.5 + 2.0 * usual_s);
    let why = pings.problem.as_deref().or(quiet.then_some("it fell silent at the end"))?;
    Some(format!("broker {} did not answer throughout ({why})", pings.broker))
}

fn unreachable(run: &Run, probes: &ProbeResults) -> Vec<Finding> {
    let absent = probes.absent.iter().map(|&id| {
        let message =
            format!("broker {id} should hold replicas, but is not among the live brokers");
        health::silent(id, message, None)
    });
    let silent =
        probes.ping_stats.iter().filter(|pings| is_silent(probes, pings)).filter_map(|pings| {
            let Broker { id, address, .. } = &run.broker(pings.broker)?.broker;
            let message = format!("broker {id} ({address}) does not answer");
            Some(health::silent(*id, message, pings.problem.as_ref()))
        });
    absent.chain(silent).collect()
}

fn finding(broker: &Broker, Fault { cause, does, ratio, evidence }: Fault) -> Finding {
    let check = match cause {
        Cause::Latency => {
            "the path to it with `ping` and `mtr`, and its switch port's queues. If its TCP connect \
             is on time, look at a proxy in between and at the broker's request queue instead"
        }
        Cause::Bandwidth => {
            "its link's negotiated speed (`ethtool`), traffic shaping (`tc -s qdisc`) and other \
             traffic on its switch port; confirm with `iperf3`"
        }
        Cause::Loss => {
            "the error and drop counters of its interface (`ethtool -S`) and of its switch port, \
             then the cable and the optics"
        }
        Cause::Pauses => "its garbage collection log, swapping, CPU limits and stolen CPU time",
        Cause::Storage => {
            "its disks with `iostat -x` and `smartctl`. A cold page cache looks the same, as after \
             a restart or with less memory than its peers"
        }
        _ => "its CPU, its request queue and its log, and run again with a longer --duration",
    };
    let message = format!("broker {} ({}) {does}", broker.id, broker.address);
    Finding {
        ratio,
        evidence,
        check: Some(check.into()),
        ..Finding::broker(broker.id, cause, message)
    }
}

fn covered(probes: &ProbeResults) -> impl Iterator<Item = BrokerId> {
    probes.ping_stats.iter().map(|pings| pings.broker).filter(|id| !probes.uncovered.contains(id))
}

fn thin(probes: &ProbeResults) -> Option<String> {
    let few: Vec<_> =
        covered(probes).filter(|&id| probes.probe_sets(id).count() < ROUNDS).collect();
    let problem = probes
        .ping_stats
        .iter()
        .filter(|p| few.contains(&p.broker))
        .find_map(|p| p.problem.clone());
    match covered(probes).count() {
        0 => Some("no chosen partition has records to read; choose a topic with data".into()),
        1 => Some("only one broker could be read, so it has no peer to compare it with".into()),
        _ if few.is_empty() => None,
        _ => Some(format!(
            "there are fewer than {ROUNDS} rounds for {}; {}",
            text::named("broker", few),
            problem.unwrap_or("raise --duration or --max-rate".into())
        )),
    }
}

fn healthy(probes: &ProbeResults) -> String {
    format!(
        "no broker stands out: {} are alike on every rung, over at least {} each",
        text::counted(covered(probes).count() as u64, "broker"),
        text::counted(
            covered(probes).map(|id| probes.probe_sets(id).count()).min().unwrap_or(0) as u64,
            "round"
        ),
    )
}
