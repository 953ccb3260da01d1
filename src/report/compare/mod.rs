//! Puts a [`ChangeAssessment`] into words, as the [`Comparison`] that `compare` saves.

mod page;

use std::collections::BTreeSet;

use super::facts;
use super::verdict::{figures, sentence, some_of};
use super::warnings::warning;
use crate::model::text::{self, figure};
use crate::model::{
    BrokerId, Cause, Caveat, Change, ChangeAssessment, ChangeReason, ChangeStatus, CompareVerdict,
    Comparison, FORMAT_VERSION, Fate, FaultChange, FaultFate, Figure, RowChange, Run,
    ScenarioResult, Subject, Uncertainty, name,
};

/// A summary names this many faults of each fate, and this many rows.
const MAX_IN_SUMMARY: usize = 3;

const NOT_REPAIRED: &str = "Not repaired";
const OTHER_CLUSTER: &str = "The results are of different clusters, so they cannot show a repair.";

/// Names a run, as the `before` or `after` of a comparison.
pub fn run_title(run: &Run) -> String {
    let label = run.label.as_ref().map_or(String::new(), |label| format!("{label}, "));
    format!("{label}{:.0}", run.started_at)
}

pub fn scenario_title(result: &ScenarioResult) -> String {
    result
        .steps
        .iter()
        .find_map(|step| step.run.as_ref())
        .map_or(result.scenario.clone(), run_title)
}

/// Who measured what in `run`, with the addresses of the brokers that have a fault in either result.
pub fn setup(run: &Run, comparison: &Comparison) -> String {
    facts::in_brief(run, faulty_brokers(comparison))
}

fn faulty_brokers(comparison: &Comparison) -> impl Iterator<Item = BrokerId> {
    comparison.faults.iter().flat_map(|fault| [fault.broker, fault.moved_to]).flatten()
}

pub fn comparison(assessment: ChangeAssessment, before: String, after: String) -> Comparison {
    let mut faults: Vec<_> = assessment.faults.iter().map(fault_fate).collect();
    faults.sort_by_key(|fault| fault.fate);
    let worded = |rows: &[RowChange]| {
        Vec::from_iter(rows.iter().map(|row| Change { why: why(row), ..row.change.clone() }))
    };
    let mut sentences = fate_sentences(&faults);
    if assessment.caveats.contains(&Caveat::ComparedClustersDiffer) {
        sentences.push(OTHER_CLUSTER.into());
    }
    let clauses = row_clauses(&assessment);
    sentences.extend((!clauses.is_empty()).then(|| sentence(&clauses)));
    Comparison {
        format_version: FORMAT_VERSION,
        tool_version: env!("CARGO_PKG_VERSION").into(),
        command: "compare".into(),
        before,
        after,
        setups: None,
        faults,
        brokers: worded(&assessment.brokers),
        partitions: worded(&assessment.partitions),
        verdict: CompareVerdict {
            status: assessment.status,
            summary: sentences.join(" "),
            has_doubts_after: assessment.has_doubts_after,
        },
        warnings: assessment.caveats.iter().map(warning).collect(),
    }
}

/// The words with which a fate is announced.
fn heading(fate: Fate) -> &'static str {
    match fate {
        Fate::Remains | Fate::Moved => NOT_REPAIRED,
        Fate::New => "New fault",
        Fate::Unknown => "Not verified",
        Fate::Fixed => "Repaired",
    }
}

/// One sentence for each heading, from `faults` in the order of their fates.
fn fate_sentences(faults: &[FaultFate]) -> Vec<String> {
    let groups = faults.chunk_by(|a, b| heading(a.fate) == heading(b.fate));
    let sentence = |group: &[FaultFate]| {
        let messages: Vec<_> = group.iter().map(|fault| fault.message.clone()).collect();
        format!("{}: {}.", heading(group[0].fate), some_of(&messages, MAX_IN_SUMMARY))
    };
    groups.map(sentence).collect()
}

fn fault_fate(change: &FaultChange) -> FaultFate {
    let mut fault = FaultFate {
        broker: change.subject.broker(),
        topic: None,
        partition: None,
        path: None,
        link: None,
        cause: change.cause.clone(),
        fate: change.fate,
        moved_to: change.moved_to.as_ref().and_then(Subject::broker),
        message: fate_message(change),
    };
    match &change.subject {
        Subject::Broker(_) => {}
        Subject::Link(link) => fault.link = Some(*link),
        Subject::Partition(id) => {
            fault.topic = Some(id.topic.clone());
            fault.partition = Some(id.partition);
        }
        Subject::Path(path) => fault.path = Some(path.clone()),
    }
    fault
}

fn fate_message(change: &FaultChange) -> String {
    let who = figures::subject(&change.subject);
    let fault = if change.cause == Cause::UNKNOWN {
        "fault".into()
    } else {
        format!("fault ({})", change.cause)
    };
    let what = match (change.fate, &change.moved_to, &change.uncertainty) {
        (_, Some(to), _) => format!("the {fault} moved from {who} to {}", figures::subject(to)),
        (_, _, Some(Uncertainty::NotTestedBefore)) => {
            format!("{who} has a {fault} that the first result had neither found nor ruled out")
        }
        (_, _, Some(Uncertainty::NotTestedAfter)) => {
            format!("the second result did not test for the {fault} of {who}")
        }
        (_, _, Some(Uncertainty::DoubtfulAfter)) => {
            format!("the second result neither proves nor rules out the {fault} of {who}")
        }
        (_, _, Some(Uncertainty::PeersSlowToo)) => {
            format!(
                "the {fault} of {who} no longer stands out, but most brokers are now slow alike"
            )
        }
        (_, _, Some(Uncertainty::MayHaveMoved(to))) => {
            format!(
                "the {fault} is gone from {who}, but may have moved to {}",
                figures::subject(to)
            )
        }
        (Fate::Fixed, ..) => format!("the {fault} of {who} is gone"),
        (Fate::New, ..) => format!("{who} has a new {fault}"),
        _ if change.after.is_none() && change.before.is_some() => {
            format!("{who} is as slow as it was with its {fault}")
        }
        _ if change.before.is_none() && change.after.is_some() => {
            format!("{who} has a {fault} that was there before")
        }
        _ => format!("{who} still has its {fault}"),
    };
    match (&change.after, &change.before) {
        (Some(now), _) => format!("{what} (now: {})", against_peers(now)),
        (None, Some(then)) => format!("{what} (before: {})", against_peers(then)),
        (None, None) => what,
    }
}

fn against_peers(measured: &Figure) -> String {
    let whose = if matches!(measured, Figure::Shift(_) | Figure::ReorderedPackets { .. }) {
        " for its peers"
    } else {
        ""
    };
    format!("{}{whose}", figures::short(measured))
}

fn why(row: &RowChange) -> Option<String> {
    let went = |name: &str, q: f64| {
        let [old, new] = [&row.change.before, &row.change.after]
            .map(|side| side.service_ms.quantile(q).unwrap_or_default());
        format!("its {name} fetch went from {} to {new}", figure(old.0))
    };
    Some(match row.reason.as_ref()? {
        ChangeReason::Median => went("median", 0.5),
        ChangeReason::Stalls => went("p99", 0.99),
        ChangeReason::Capacity { before, after } => {
            format!("its capacity went from {} to {after}", figure(before.0))
        }
        ChangeReason::StoppedResponding => "it stopped responding".into(),
        ChangeReason::RespondsAgain => "it responds again".into(),
        ChangeReason::FaultGone(cause) => format!("its fault ({cause}) is gone"),
        ChangeReason::NewFault(cause) => format!("it has a new fault ({cause})"),
        ChangeReason::Unproven => {
            format!("{}, but the runs are too short or too noisy to be sure", went("median", 0.5))
        }
        ChangeReason::UnprovenStalls => {
            format!("{}, but through too few stalls to be sure", went("p99", 0.99))
        }
        ChangeReason::SharedLoad => {
            format!("{}, along with the load on this host", went("median", 0.5))
        }
        ChangeReason::TooFewFetches => "one of the results has too few fetches".into(),
        ChangeReason::TestEndedEarly => "a limit of the test itself set the lower rate".into(),
        ChangeReason::OtherCluster => "the results are of different clusters".into(),
        ChangeReason::QueueNotSeparable => {
            "one of the results holds its times only together with the queue".into()
        }
    })
}

/// What the rows add to the fates.
fn row_clauses(assessment: &ChangeAssessment) -> Vec<String> {
    let ChangeAssessment { brokers, partitions, faults, status, .. } = assessment;
    let changed = |wanted: ChangeStatus| {
        // A partition that changed with its broker is not worth a clause.
        let is_own = move |row: &&RowChange| {
            let change = &row.change;
            !brokers.iter().any(|b| {
                (b.change.broker, &b.change.step, b.change.status)
                    == (change.broker, &change.step, wanted)
            })
        };
        let rows = brokers.iter().chain(partitions.iter().filter(is_own));
        let by_figures = |row: &&RowChange| {
            !matches!(row.reason, Some(ChangeReason::FaultGone(_) | ChangeReason::NewFault(_)))
        };
        rows.filter(move |row| row.change.status == wanted)
            .filter(by_figures)
            .filter_map(row_clause)
    };
    let changes: Vec<_> =
        changed(ChangeStatus::Worse).chain(changed(ChangeStatus::Better)).collect();
    let mut clauses =
        Vec::from_iter((!changes.is_empty()).then(|| some_of(&changes, MAX_IN_SUMMARY)));
    let brokers_with = |reason: ChangeReason| {
        let rows = brokers.iter().filter(|row| row.reason.as_ref() == Some(&reason));
        let ids: BTreeSet<_> = rows.filter_map(|row| row.change.broker).collect();
        (!ids.is_empty()).then(|| text::named("broker", ids))
    };
    let unproven = brokers_with(ChangeReason::Unproven);
    if *status == ChangeStatus::Same
        && changes.is_empty()
        && faults.is_empty()
        && unproven.is_none()
    {
        clauses.push("no broker or partition changed by more than runs differ anyway".into());
    }
    clauses.extend(unproven.map(|who| {
        format!("{who} may have changed, but the runs are too short or too noisy to be sure")
    }));
    clauses.extend(
        brokers_with(ChangeReason::SharedLoad)
            .map(|who| format!("{who} changed along with the load on this host")),
    );
    clauses.extend(
        brokers_with(ChangeReason::TooFewFetches)
            .map(|who| format!("there is too little data for {who}")),
    );
    clauses.extend(brokers.is_empty().then(|| "the results have no broker to compare".into()));
    clauses.extend(
        assessment
            .has_gaps
            .then(|| "the second result lacks part of what the first measured".into()),
    );
    clauses.extend(
        assessment.has_doubts_after.then(|| {
            "the second result has doubts of its own; `fetchscope report` shows them".into()
        }),
    );
    clauses
}

fn row_clause(row: &RowChange) -> Option<String> {
    let change = &row.change;
    let who = match change.topic.as_ref().zip(change.partition) {
        Some((topic, partition)) => format!("partition {topic}-{partition}"),
        None => format!("broker {}", change.broker?),
    };
    let step = change.step.as_ref().map_or(String::new(), |step| format!(" in '{step}'"));
    Some(format!("{who} is {}{step}: {}", name(change.status), why(row)?))
}
