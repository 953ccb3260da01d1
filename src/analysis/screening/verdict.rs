//! Joins the outcomes of a screening and of the close look that followed it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use crate::analysis::diagnose;
use crate::analysis::rules::OF_WRITES;
use crate::analysis::thresholds::MIN_ROUNDS;
use crate::model::{
    Assessment, CheckResult, ClusterDoubt, Doubt, Note, Outcome, Run, Subject, Untested,
};

/// `screened` is the assessment of `run` by itself, which stands if no close look followed.
pub fn with_close_look(screened: Assessment, run: &Run) -> Assessment {
    let close_look = run.close_look.as_deref();
    let (Some(probes), Some((close_run, close_probes))) =
        (&run.probes, close_look.and_then(|close| Some((close, close.probes.as_ref()?))))
    else {
        return screened;
    };
    let close = diagnose::assess(close_run, close_probes);
    let named_closely = close.accused();
    let mut closer: BTreeMap<_, _> = close
        .results
        .into_iter()
        .map(|result| ((result.subject.clone(), result.check), result))
        .collect();

    // The checks whose signs the close look has confirmed somewhere, and has refuted somewhere.
    let mut confirmed = BTreeSet::new();
    let mut refuted = BTreeSet::new();
    let mut results = Vec::new();
    for earlier in screened.results {
        let Some(later) = closer.remove(&(earlier.subject.clone(), earlier.check)) else {
            results.push((earlier, false));
            continue;
        };
        if later.outcome.evidence().is_some() {
            confirmed.insert(later.check);
        } else if earlier.outcome.evidence().is_some() && matches!(later.outcome, Outcome::Clear(_))
        {
            refuted.insert(later.check);
        }
        let is_named = later.subject.broker().is_some_and(|id| named_closely.contains(&id));
        results.push((of_examined(earlier, later, is_named), true));
    }

    let rounds = probes.round_counts();
    for (result, _) in results.iter_mut().filter(|(_, is_examined)| !is_examined) {
        let has_rounds =
            result.subject.broker().and_then(|id| rounds.get(&id)) >= Some(&MIN_ROUNDS);
        // Few samples of many brokers raise doubts by chance. The worst of them were examined.
        let is_noise = refuted.contains(&result.check) && !confirmed.contains(&result.check);
        let untested = match result.outcome {
            Outcome::Untested(Untested::TooFewRounds { .. }) if !has_rounds => {
                Untested::TooFewRounds { needed: MIN_ROUNDS }
            }
            Outcome::Untested(Untested::TooFewRounds { .. } | Untested::NotProbed) => {
                Untested::OnlyScreened
            }
            Outcome::Doubtful(..) if is_noise => Untested::OnlyScreened,
            _ => continue,
        };
        result.outcome = Outcome::Untested(untested);
    }

    let mut joint = Assessment {
        results: results
            .into_iter()
            .map(|(result, _)| result)
            .chain(closer.into_values())
            .collect(),
        doubts: screened.doubts,
        notes: screened.notes,
        warnings: screened.warnings,
    };
    drop_explained_links(&mut joint);
    // The fastest of many brokers with few samples is the luckiest.
    joint.doubts.retain(|doubt| !matches!(doubt, ClusterDoubt::BehindFastest { .. }));
    add_new_kinds(&mut joint.doubts, close.doubts);
    add_new_kinds(&mut joint.notes, close.notes);
    if joint.findings().is_empty() {
        joint.notes.insert(0, Note::Screened { examined: close_probes.broker_stats.len() });
    } else {
        joint.notes.retain(|note| !note.qualifies_healthy());
    }
    joint
}

/// One check of a subject that both steps saw. `is_named` if the close look names that broker.
fn of_examined(earlier: CheckResult, later: CheckResult, is_named: bool) -> CheckResult {
    // The screening saw all of a broker's links and partitions, and the close look only some.
    let is_of_writes = OF_WRITES.contains(&earlier.check);
    match (&earlier.outcome, &later.outcome) {
        (_, Outcome::Proven(_)) => later,
        (Outcome::Proven(_), _) if is_of_writes => earlier,
        (Outcome::Untested(_), _) | (_, Outcome::Doubtful(..)) => later,
        _ if is_named => later,
        (_, Outcome::Untested(why))
            if why.is_lack_of_evidence() && !earlier.outcome.is_proven() =>
        {
            later
        }
        (_, Outcome::Untested(_)) => earlier,
        (Outcome::Proven(_), Outcome::Clear(_)) => {
            CheckResult { outcome: earlier.outcome.doubt_if(true, Doubt::NotPersistent), ..earlier }
        }
        (_, Outcome::Clear(_)) => later,
    }
}

/// Either step may have seen only one of the bad links of a broker that the other one names.
fn drop_explained_links(joint: &mut Assessment) {
    let accused = joint.accused();
    joint.results.retain(|result| match &result.subject {
        Subject::Link(link) if result.outcome.evidence().is_some() => {
            !link.ends().iter().any(|id| accused.contains(id))
        }
        _ => true,
    });
}

fn add_new_kinds<T>(all: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if all.iter().all(|known| discriminant(known) != discriminant(&item)) {
            all.push(item);
        }
    }
}
