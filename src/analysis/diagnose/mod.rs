//! The verdict of `diagnose`: the cause follows from the rung on which a broker is slow.

mod contrast;
mod partitions;
mod rungs;
mod stalls;
#[cfg(test)]
mod tests;

use super::{health, racks, sentence};
use crate::model::{Broker, BrokerId, Cause, Finding, Ladder, Pulse, Run, Status, Verdict, text};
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

pub fn judge(run: &Run, ladder: &Ladder) -> Verdict {
    let pulses = ladder.pulses.iter();
    let brokers: Vec<&Broker> =
        pulses.map_while(|pulse| Some(&run.broker(pulse.broker)?.broker)).collect();
    let rungs = Rungs::new(ladder, &brokers);
    let (mut findings, mut doubts) = (unreachable(run, ladder), Vec::new());
    if findings.len() > 1 && ladder.pulses.iter().all(|pulse| is_silent(ladder, pulse)) {
        findings.clear();
        doubts.push("no broker answers, which points to this host or its network".into());
    }
    let tails = Tails::new(run, ladder);
    doubts.extend(rungs.shared().or(tails.shared()).map(|what| {
        format!("{what}, which points to this host or its path; run it again from another host")
    }));
    for (broker, tail) in
        brokers.iter().zip(&tails.brokers).filter(|(_, t)| !is_silent(ladder, t.pulse))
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
    findings.extend(partitions::slow(ladder, &accused));
    findings.extend(health::throttled(run));
    doubts.extend(ladder.pulses.iter().filter_map(|pulse| faltered(ladder, pulse)));
    doubts.extend(thin(ladder));
    doubts.extend(rungs.doubts());

    let (status, mut clauses) = match (findings.is_empty(), doubts.first()) {
        (false, _) => (Status::Suspect, sentence::findings(&findings)),
        (true, Some(doubt)) => (Status::Inconclusive, vec![format!("no broker is named: {doubt}")]),
        (true, None) => (Status::Healthy, vec![healthy(ladder)]),
    };
    clauses.extend(racks::shared_by(&brokers, &accused));
    clauses.extend(rungs.distance().filter(|_| status == Status::Healthy));
    if ladder.compares_leaders() && status != Status::Inconclusive {
        clauses
            .push("the evidence is weaker, since leaders were compared on different data".into());
    }
    if !ladder.uncovered.is_empty() && status != Status::Inconclusive {
        clauses.push(format!("{} could not be covered", text::named("broker", &ladder.uncovered)));
    }
    Verdict { status, summary: sentence::join(&clauses), findings, next: None }
}

fn is_silent(ladder: &Ladder, pulse: &Pulse) -> bool {
    let climbed = ladder.climbs(pulse.broker).last().map(|climb| climb.at_s);
    match pulse.last_answer_s.into_iter().chain(climbed).reduce(f64::max) {
        Some(at_s) => ladder.elapsed_s - at_s >= SILENT_S,
        None => pulse.problem.is_some(),
    }
}

/// A broker that failed once, or that has only just fallen silent, is not yet called healthy.
fn faltered(ladder: &Ladder, pulse: &Pulse) -> Option<String> {
    let usual_s = pulse.beat_ms.median().unwrap_or(0.0) / 1000.0;
    let quiet =
        pulse.last_answer_s.is_some_and(|at_s| ladder.elapsed_s - at_s > 0.5 + 2.0 * usual_s);
    let why = pulse.problem.as_deref().or(quiet.then_some("it fell silent at the end"))?;
    Some(format!("broker {} did not answer throughout ({why})", pulse.broker))
}

fn unreachable(run: &Run, ladder: &Ladder) -> Vec<Finding> {
    let absent = ladder.absent.iter().map(|&id| {
        let message =
            format!("broker {id} should hold replicas, but is not among the live brokers");
        health::silent(id, message, None)
    });
    let silent =
        ladder.pulses.iter().filter(|pulse| is_silent(ladder, pulse)).filter_map(|pulse| {
            let Broker { id, address, .. } = &run.broker(pulse.broker)?.broker;
            let message = format!("broker {id} ({address}) does not answer");
            Some(health::silent(*id, message, pulse.problem.as_ref()))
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

fn covered(ladder: &Ladder) -> impl Iterator<Item = BrokerId> {
    ladder.pulses.iter().map(|pulse| pulse.broker).filter(|id| !ladder.uncovered.contains(id))
}

fn thin(ladder: &Ladder) -> Option<String> {
    let few: Vec<_> = covered(ladder).filter(|&id| ladder.climbs(id).count() < ROUNDS).collect();
    let problem =
        ladder.pulses.iter().filter(|p| few.contains(&p.broker)).find_map(|p| p.problem.clone());
    match covered(ladder).count() {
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

fn healthy(ladder: &Ladder) -> String {
    format!(
        "no broker stands out: {} are alike on every rung, over at least {} each",
        text::counted(covered(ladder).count() as u64, "broker"),
        text::counted(
            covered(ladder).map(|id| ladder.climbs(id).count()).min().unwrap_or(0) as u64,
            "round"
        ),
    )
}
