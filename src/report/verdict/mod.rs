//! Puts an [`Assessment`] into words, as the [`Verdict`] that a result saves.

pub(super) mod advice;
mod causes;
pub(super) mod checks;
pub(super) mod contrasts;
pub(super) mod doubts;
pub mod figures;
mod findings;
mod symptoms;
pub mod words;

use std::collections::BTreeSet;

use crate::model::{
    Assessment, BrokerId, CommandLine, Finding, Millis, Note, Run, Status, Verdict, Warning, text,
};

/// A summary names this many doubts. `doubts` in the verdict holds all.
pub const MAX_DOUBTS_IN_SUMMARY: usize = 4;

pub fn verdict(run: &Run, assessment: &Assessment) -> Verdict {
    let status = assessment.status();
    let findings: Vec<_> = assessment
        .findings()
        .into_iter()
        .filter_map(|result| findings::finding(run, assessment, result))
        .collect();
    let doubts = doubts::all(assessment);
    let mut clauses = match status {
        Status::Suspect => findings::clauses(&findings),
        Status::Healthy => vec![checks::no_fault(assessment)],
        Status::Inconclusive => {
            vec![format!("no broker is proven faulty: {}", some_of(&doubts, MAX_DOUBTS_IN_SUMMARY))]
        }
    };
    let suspects = assessment.accused().len();
    // A limit may be the reason for the doubts.
    let is_shown = |note: &&Note| {
        status != Status::Inconclusive || matches!(note, Note::Yielded(..) | Note::Diagnosed)
    };
    clauses.extend(assessment.notes.iter().filter(is_shown).map(|it| describe_note(it, suspects)));
    let next = next_command(run, status, &findings);
    if let Some(command) = &next {
        let purpose = if status == Status::Suspect {
            "to find the cause"
        } else {
            "to compare the brokers on the same bytes"
        };
        clauses.push(format!("{purpose}, run `{command}`"));
    }
    assemble(assessment, &clauses, findings, doubts, next)
}

pub fn of_near_faults(run: &Run, assessment: &Assessment) -> Vec<Warning> {
    let warnings = assessment.warnings.iter().filter_map(|(code, result)| {
        let Finding { message, advice, .. } = findings::finding(run, assessment, result)?;
        Some(Warning::new(*code, format!("{message}; check {}", advice?)))
    });
    warnings.collect()
}

/// The verdict whose summary begins with `clauses`.
pub(super) fn assemble(
    assessment: &Assessment,
    clauses: &[String],
    findings: Vec<Finding>,
    doubts: Vec<String>,
    next: Option<String>,
) -> Verdict {
    let mut verdict = Verdict {
        status: assessment.status(),
        summary: sentence(clauses),
        findings,
        doubts,
        checks: checks::all(assessment),
        ruled_out: checks::ruled_out(assessment),
        not_tested: checks::not_tested(assessment),
        next,
    };
    if verdict.status == Status::Healthy {
        verdict.summary += &bounds(&verdict);
    }
    verdict
}

/// The sentences in which the summary of `healthy` states its bounds, each after a space.
pub(super) fn bounds(verdict: &Verdict) -> String {
    let lists = [
        ("Ruled out, against each broker's peers", &verdict.ruled_out),
        ("Not tested", &verdict.not_tested),
    ];
    let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
    lists.map(|(lead, items)| format!(" {lead}: {}.", items.join("; "))).collect()
}

pub fn sentence(clauses: &[String]) -> String {
    text::capitalised(&format!("{}.", clauses.join("; ")))
}

/// The first `max` clauses, and the number of the rest.
pub fn some_of(clauses: &[String], max: usize) -> String {
    let more = (clauses.len() > max).then(|| format!("and {} more", clauses.len() - max));
    clauses.iter().take(max).cloned().chain(more).collect::<Vec<_>>().join("; ")
}

fn describe_note(note: &Note, suspects: usize) -> String {
    match note {
        Note::Distances(all) => distances(all),
        Note::ColderCaches(brokers) => format!(
            "{} read from disk what the others had in their page caches, which is no fault",
            text::named("broker", brokers)
        ),
        Note::Diagnosed => "the reading alone could not tell, so a diagnosis followed it".into(),
        Note::SuspectsShareRack { rack, spared } if !spared.is_empty() => {
            format!(
                "they share rack {rack}, where {} showed no fault",
                text::named("broker", spared)
            )
        }
        Note::SuspectsShareRack { rack, .. } if suspects == 1 => format!(
            "it is the only broker measured in rack {rack}, so that rack's switch or its distance from this host would look the same"
        ),
        Note::SuspectsShareRack { rack, .. } => format!(
            "they are all of rack {rack}, which is slow either through its switch or because it is far from this host"
        ),
        Note::LeadersOnly => {
            "the evidence is weaker, since leaders were compared on different data".into()
        }
        Note::Screened { examined } => format!(
            "all were screened, and {examined} examined closely, among them those that stood out most"
        ),
        Note::MayBeProxied => {
            "if a proxy or a load balancer is in between, the network was tested only up to it"
                .into()
        }
        Note::Reordering(brokers) => format!(
            "packets from {} arrive out of order, which on this path cannot be told from light loss",
            text::named("broker", brokers)
        ),
        Note::Paced(brokers, rate) => format!(
            "the links from {} were tested only up to {}, which fits the pace of BBR at this distance; a nearer host would test them further",
            text::named("broker", brokers),
            rate.in_bits()
        ),
        Note::FirstReadRate(rate) => {
            format!(
                "unread data was fetched at {rate} on average, so a higher cap on a disk's throughput may not show"
            )
        }
        Note::AllWriteSlowly(time) => format!(
            "requests wait for up to {time} behind the appends to several logs, on several brokers alike, which is their disks or their flush settings and no one broker's fault"
        ),
        Note::Yielded(limit, brokers) => {
            format!(
                "{} got less load, for {}",
                text::named("broker", brokers),
                figures::limit(*limit)
            )
        }
        Note::Reassigning(count) => format!(
            "a reassignment of {} is under way, which is no fault",
            text::counted(*count as u64, "partition")
        ),
        Note::CatchingUp(brokers) => format!(
            "replicas on {} were out of sync and are catching up, as after a restart, which is no hardware fault",
            text::named("broker", brokers)
        ),
        Note::OnePartitionOnPath(path) => format!(
            "{} read only one partition there, which may itself be slow; shard more partitions to tell",
            path.client
        ),
    }
}

/// `all` has the nearest first.
fn distances(all: &[(BrokerId, Millis)]) -> String {
    let (Some(&(near, least)), Some(&(far, most))) = (all.first(), all.last()) else {
        return String::new();
    };
    match most - least < least * 0.1 {
        true => format!("a round trip to the brokers takes about {least}, which is their distance"),
        false => format!(
            "a round trip takes from {least} (broker {near}) to {most} (broker {far}), which is distance and no fault"
        ),
    }
}

/// The `diagnose` command that would tell more than this run of `perf`, if one would.
fn next_command(run: &Run, status: Status, findings: &[Finding]) -> Option<String> {
    let would_help = match status {
        Status::Healthy => false,
        Status::Inconclusive => run.totals.volume.records > 0,
        Status::Suspect => {
            findings.iter().any(|f| f.cause.is_fault()) && findings.iter().all(|f| f.path.is_none())
        }
    };
    // The demo has no flags: its cluster is gone by the time that anyone reads this.
    let flags = &run.settings.connection_flags;
    if !would_help || run.has_diagnosis() || flags.is_empty() {
        return None;
    }
    let topics: BTreeSet<_> = run.partitions.iter().map(|row| &row.topic).collect();
    let only_topic = topics.first().copied().filter(|_| topics.len() == 1);
    let topic = findings.iter().find_map(|finding| finding.topic.as_ref()).or(only_topic);
    Some(CommandLine::new("diagnose", flags).optional("--topic", topic).finish())
}
