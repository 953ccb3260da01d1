//! The verdict of `perf`: each broker against its peers, on the partitions that each leads.

mod median;
mod tail;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use super::{SAMPLES, health, racks};
use crate::model::text::{self, figure};
use crate::model::{
    BrokerId, BrokerRow, CommandLine, Finding, Latency, PartitionRow, Run, Status, Verdict,
};
use median::{FLOOR_MS, RATIO, Standing};

/// A median fetch: its time and its size.
#[derive(Debug, Clone, Copy)]
struct Typical {
    ms: f64,
    bytes: f64,
}

impl Typical {
    fn of(times: &Latency, bytes: Option<u64>) -> Option<Self> {
        Some(Self { ms: times.median()?, bytes: bytes?.max(1) as f64 })
    }

    fn of_partition(row: &PartitionRow) -> Option<Self> {
        Self::of(&row.fetch_ms, row.response_bytes)
    }

    fn is_like(&self, bytes: f64) -> bool {
        self.bytes * 2.0 >= bytes
    }

    /// The most that an answer of `bytes` would take: time grows no faster than size.
    fn scaled_to(&self, bytes: f64) -> f64 {
        self.ms * (bytes / self.bytes).max(1.0)
    }
}

/// A broker with enough fetches.
struct Measured<'a> {
    row: &'a BrokerRow,
    typical: Typical,
    is_paced: bool,
    /// Those that have fetches of their own.
    partitions: Vec<&'a PartitionRow>,
}

pub fn judge(run: &Run) -> Verdict {
    let measured: Vec<_> = run.brokers.iter().filter_map(|row| measure(run, row)).collect();
    let mut findings = health::unreachable(run);
    let mut doubts = Vec::new();
    if findings.len() == run.brokers.len() && findings.len() > 1 {
        findings.clear();
        doubts.push("no broker answers, which points to this host or its network".into());
    }
    let silent: Vec<_> = findings.iter().filter_map(Finding::accused).collect();
    for broker in measured.iter().filter(|broker| !silent.contains(&broker.row.broker.id)) {
        let peers: Vec<_> = measured.iter().filter(|peer| !std::ptr::eq(*peer, broker)).collect();
        match (median::judge(broker, &peers, &run.host), tail::judge(broker, &peers)) {
            (Standing::Slow(finding), _) | (_, Standing::Slow(finding)) => {
                findings.push(finding);
                continue;
            }
            (Standing::Doubtful(why), _) | (_, Standing::Doubtful(why)) => doubts.push(why),
            _ => {}
        }
        findings.extend(median::slow_partitions(broker, &peers));
    }
    findings.extend(health::throttled(run));

    let thin =
        run.brokers.iter().filter(|row| row.fetch_ms.count() < SAMPLES).map(|row| row.broker.id);
    let thin: Vec<_> = thin.collect();
    if !thin.is_empty() || run.brokers.is_empty() {
        let who = if thin.is_empty() { "any broker".into() } else { text::named("broker", thin) };
        doubts.push(format!(
            "there is too little data for {who} (fewer than {SAMPLES} fetches with records)"
        ));
    }
    let mut notes = Vec::new();
    match uneven(&measured) {
        Some(Uneven::Distance(note)) => notes.push(note),
        Some(Uneven::Unexplained(why)) if doubts.is_empty() => doubts.push(why),
        _ => {}
    }
    if run.is_incomplete() {
        doubts.push("some partitions could not be read".into());
    }
    conclude(run, &measured, findings, &doubts, &notes)
}

fn measure<'a>(run: &'a Run, row: &'a BrokerRow) -> Option<Measured<'a>> {
    let typical = Typical::of(&row.fetch_ms, row.response_bytes)
        .filter(|_| row.fetch_ms.count() >= SAMPLES)?;
    let own = |p: &&PartitionRow| p.broker == Some(row.broker.id) && p.fetch_ms.count() > 0;
    Some(Measured {
        row,
        typical,
        is_paced: run.settings.options.rate.is_some(),
        partitions: run.partitions.iter().filter(own).collect(),
    })
}

enum Uneven {
    Distance(String),
    Unexplained(String),
}

/// Looks for brokers that are much slower than the fastest, although none stands out from the
/// majority.
fn uneven(measured: &[Measured]) -> Option<Uneven> {
    let fastest = measured.iter().min_by(|a, b| a.typical.ms.total_cmp(&b.typical.ms))?;
    let excess = |m: &Measured| m.typical.ms - fastest.typical.ms;
    let behind =
        |m: &&Measured| m.typical.ms >= RATIO * fastest.typical.ms && excess(m) >= FLOOR_MS;
    let slower: Vec<_> = measured.iter().filter(behind).collect();
    let ids: Vec<BrokerId> = slower.iter().map(|m| m.row.broker.id).collect();
    let brokers: Vec<_> = measured.iter().map(|m| &m.row.broker).collect();
    let (who, fastest_id) = (text::named("broker", &ids), fastest.row.broker.id);
    let worst = slower.iter().map(|m| excess(m)).reduce(f64::max)?;
    Some(if racks::split_along_racks(&brokers, &ids) && worst <= racks::ZONE_DISTANCE_MS {
        Uneven::Distance(format!(
            "broker {fastest_id}'s rack is nearer to this host than the others"
        ))
    } else if slower.iter().any(|m| !fastest.typical.is_like(m.typical.bytes)) {
        Uneven::Unexplained(format!(
            "{who} took longer than broker {fastest_id}, but for larger answers"
        ))
    } else {
        Uneven::Unexplained(format!(
            "{who} took up to {} ms longer than broker {fastest_id}, which may be shared trouble or \
             only that broker's nearness",
            figure(worst)
        ))
    })
}

fn conclude(
    run: &Run,
    measured: &[Measured],
    findings: Vec<Finding>,
    doubts: &[String],
    notes: &[String],
) -> Verdict {
    let accused: Vec<_> = findings.iter().filter_map(Finding::accused).collect();
    let (status, mut clauses, advice) = if !findings.is_empty() {
        let mut clauses = super::sentence::findings(&findings);
        let brokers: Vec<_> = run.brokers.iter().map(|row| &row.broker).collect();
        clauses.extend(racks::shared_by(&brokers, &accused));
        let only_quotas = findings.iter().all(|f| f.cause == crate::model::Cause::Throttled);
        (Status::Suspect, clauses, (!only_quotas).then_some("to find the cause"))
    } else if let Some(doubt) = doubts.first() {
        let advice =
            (run.totals.volume.records > 0).then_some("to compare the brokers on the same bytes");
        (Status::Inconclusive, vec![format!("no broker is named: {doubt}")], advice)
    } else {
        let medians = || measured.iter().map(|m| m.typical.ms);
        let clause = format!(
            "no broker stands out: the {} brokers' median fetches lie between {} and {} ms, over at \
             least {} each",
            measured.len(),
            figure(medians().fold(f64::INFINITY, f64::min)),
            figure(medians().fold(0.0, f64::max)),
            text::counted(
                measured.iter().map(|m| m.row.fetch_ms.count()).min().unwrap_or(0),
                "fetch"
            ),
        );
        (Status::Healthy, [vec![clause], notes.to_vec()].concat(), None)
    };
    let next = advice.and_then(|_| diagnose_command(run, &findings));
    clauses
        .extend(advice.zip(next.as_ref()).map(|(why, command)| format!("{why}, run `{command}`")));
    Verdict { status, summary: super::sentence::join(&clauses), findings, next }
}

/// `None` for the demo, whose cluster is gone by the time that anyone reads this.
fn diagnose_command(run: &Run, findings: &[Finding]) -> Option<String> {
    if run.settings.connection_flags.is_empty() {
        return None;
    }
    let topics: BTreeSet<_> = run.partitions.iter().map(|row| &row.topic).collect();
    let topic = findings
        .iter()
        .find_map(|f| f.topic.as_ref())
        .or(topics.first().copied().filter(|_| topics.len() == 1));
    Some(
        CommandLine::new("diagnose", &run.settings.connection_flags)
            .optional("--topic", topic)
            .finish(),
    )
}
