//! How a report with a [`Verdict`] opens: what is wrong, how sure that is, and what to do.

use super::check_grid;
use super::page::{Bars, Block, Detail, Page, Tone};
use super::verdict::{self, MAX_DOUBTS_IN_SUMMARY, figures, words};
use crate::model::{BrokerProbeStats, Finding, Run, Status, Verdict, name, text};

const MAX_FINDINGS: usize = 10;

pub const VERIFY_REPAIR: &str = "After a repair, measure again in the same way. With both results \
    saved as JSON, `fetchscope compare --check` tells whether the fault is gone.";

pub fn tone(status: Status) -> Tone {
    match status {
        Status::Healthy => Tone::Good,
        Status::Suspect => Tone::Bad,
        Status::Inconclusive => Tone::Doubtful,
    }
}

/// Adds all that the verdict holds.
pub fn add(page: &mut Page, verdict: &Verdict) {
    // The bounds stand under the grid of checks.
    let headline = verdict.summary.replace(&verdict::bounds(verdict), "");
    page.conclude(tone(verdict.status), name(verdict.status), &headline);
    add_findings(page, &verdict.findings);
    // The summary of an inconclusive run names the first few itself.
    if verdict.status == Status::Suspect || verdict.doubts.len() > MAX_DOUBTS_IN_SUMMARY {
        page.findings.extend(doubts(&verdict.doubts));
    }
    page.certainty.push(certainty(verdict).into());
    check_grid::add(page, verdict);
}

/// Adds the findings' evidence, their chart, and what to check. The page must have its verdict.
pub fn add_findings(page: &mut Page, findings: &[Finding]) {
    let headline = page.verdict.as_ref().map_or(String::new(), |it| it.summary.to_lowercase());
    let is_told = |finding: &Finding| {
        findings.len() == 1 && headline.contains(&finding.message.to_lowercase())
    };
    for finding in findings.iter().take(MAX_FINDINGS) {
        let message = (!is_told(finding)).then(|| finding.message.clone());
        let meaning = words::of_cause(&finding.cause).map(|words| words.meaning.to_owned());
        let sentences = message.into_iter().chain(meaning).map(|it| verdict::sentence(&[it]));
        page.findings.push(Detail {
            lead: format!("Cause: {}", finding.cause),
            message: Vec::from_iter(sentences).join(" "),
            evidence: finding.evidence.clone(),
        });
        let who = finding.subject().as_ref().map(figures::subject);
        page.actions.extend(who.zip(finding.advice.as_ref()).map(|(who, it)| check(&who, it)));
    }
    page.overview.extend(chart(findings));
}

/// The action of checking `what` on `who`.
pub fn check(who: &str, what: &str) -> String {
    format!("{}: check {what}.", text::capitalised(who))
}

/// One finding's figures, or the deciding figure of each of several.
fn chart(findings: &[Finding]) -> Option<Block> {
    const MAX_PAIRS: usize = 4;
    let each = if findings.len() == 1 { MAX_PAIRS } else { 1 };
    let pairs = findings.iter().flat_map(|finding| finding.figures.iter().take(each));
    let pairs = Vec::from_iter(pairs.take(MAX_PAIRS).cloned());
    (!pairs.is_empty()).then(|| Block::Bars("The evidence".into(), Bars(pairs)))
}

fn doubts(doubts: &[String]) -> Option<Detail> {
    const MAX_SHOWN: usize = 20;
    let more = if doubts.len() > MAX_SHOWN { "; --format json lists all" } else { "" };
    (!doubts.is_empty()).then(|| Detail {
        lead: "Doubts".into(),
        message: format!("Also seen, but not proven against any broker{more}:"),
        evidence: doubts.iter().take(MAX_SHOWN).cloned().collect(),
    })
}

fn certainty(verdict: &Verdict) -> &'static str {
    match verdict.status {
        Status::Suspect if verdict.findings.iter().any(|it| !it.figures.is_empty()) => {
            "The difference is well beyond what healthy brokers and clients show."
        }
        Status::Suspect => "It was seen in this run, as described above.",
        Status::Healthy if verdict.ruled_out.is_empty() => {
            "It holds for the time that was measured."
        }
        Status::Healthy => {
            "It holds for the time that was measured, and for faults of the sizes under \"Ruled out\" \
             below. Smaller ones, and what was not tested, may remain."
        }
        Status::Inconclusive => "No fault is proven, and the cluster is not cleared either.",
    }
}

/// Adds what only a run of `perf`, `diagnose` or `merge` can tell.
pub fn add_of_run(page: &mut Page, run: &Run) {
    let verdict = &run.verdict;
    let accusing = || verdict.findings.iter().filter(|finding| finding.accused().is_some());
    let is_from_one_host = run.sources.len() < 2;
    let mut actions = Vec::new();
    match verdict.status {
        Status::Suspect if !run.has_diagnosis() => {
            if accusing().any(|finding| finding.ratio.is_some()) {
                page.certainty.push(
                    "Each broker served different data, which may itself be the reason.".into(),
                );
            }
            if accusing().next().is_some() || page.actions.is_empty() {
                actions.push(RUN_DIAGNOSE);
            }
        }
        Status::Suspect => {
            if is_from_one_host && accusing().any(|finding| finding.cause.may_be_on_path()) {
                page.certainty.push(
                    "From one host, a fault at the broker looks the same as one on the path to it."
                        .into(),
                );
                actions.push(
                    "To tell the broker from the path, measure from a second host too, and give \
                     both results to `fetchscope merge`.",
                );
            }
            if run.leader_move.as_ref().is_some_and(|plan| !plan.commands.is_empty()) {
                actions.push(
                    "If users suffer meanwhile, let other brokers take over with the commands below.",
                );
            }
            if verdict.findings.iter().any(|finding| finding.cause.is_fault()) {
                actions.push(VERIFY_REPAIR);
            }
        }
        // Its events have actions of their own.
        Status::Healthy if !run.events.is_empty() => {
            page.certainty.push("Only the last diagnosis was healthy; the events still happened.".into());
        }
        Status::Healthy if run.has_diagnosis() => actions.push(
            "Nothing on these brokers. `fetchscope diagnose --watch` catches a fault that comes and \
             goes, and `fetchscope lag` a slow consumer.",
        ),
        Status::Healthy => actions
            .push("Nothing on these brokers. `fetchscope diagnose` also tests networks and disks."),
        Status::Inconclusive if verdict.next.is_some() => actions.push(RUN_DIAGNOSE),
        Status::Inconclusive => actions.extend(["Replace nothing on this result.", way_to_decide(run)]),
    }
    page.actions.extend(actions.into_iter().map(String::from));
}

/// What would decide an inconclusive run. It names no flag, since a scenario has keys for some.
fn way_to_decide(run: &Run) -> &'static str {
    let probes = run.probes.as_ref();
    let was_refused = |stats: &BrokerProbeStats| stats.refused_beyond().is_some();
    if probes.is_some_and(|probes| probes.broker_stats.iter().any(was_refused)) {
        "Measure from a host that holds fewer connections to these brokers."
    } else if run.brokers.len() == 1 {
        "One broker has no peer to be held against. Choose partitions that are on several, or give \
         this result and a later one to `fetchscope compare`."
    } else if probes.is_some_and(|probes| !probes.uncovered.is_empty()) {
        "Choose a topic that has records on every broker, or leave out the brokers that hold none. \
         `fetchscope run accept-broker` tests an empty one."
    } else {
        "Measure again for longer, or from another host."
    }
}

pub const RUN_DIAGNOSE: &str =
    "Run `fetchscope diagnose`, which reads the same data from each broker and names the cause.";
