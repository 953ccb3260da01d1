//! Joins the incidents that have one fault behind them.

use crate::analysis::thresholds::WATCH_STANDING;
use crate::model::{Incident, Seconds, Symptom};

/// The symptoms of one fault begin and end within this of each other.
const SLACK: Seconds = Seconds(1.0);

/// A symptom explains those of a higher rank on its broker. `None` for what is no fault.
fn rank(incident: &Incident) -> Option<u8> {
    match incident.symptom {
        Symptom::Down(_) => Some(0),
        Symptom::Loss { .. } => Some(1),
        Symptom::Silent { .. } | Symptom::Late { .. } => Some(2),
        Symptom::Stalls { .. } => Some(3),
        Symptom::Joined { .. } | Symptom::Left | Symptom::Forgotten => None,
    }
}

/// Whether most of `part` happened during `whole`.
fn is_during(part: &Incident, whole: &Incident) -> bool {
    let shared = part.end.min(whole.end + SLACK) - part.start.max(whole.start - SLACK);
    shared >= (part.end - part.start) * 0.5
}

/// One incident for each fault, with those that it was joined from. What more than half of the
/// `watched` brokers show at once is one fault, and none of theirs.
pub fn join(mut incidents: Vec<Incident>, watched: usize) -> Vec<(Incident, Vec<Incident>)> {
    incidents.sort_by_key(rank);
    let mut each: Vec<(Incident, Vec<Incident>)> = Vec::new();
    for incident in incidents {
        let explains = |known: &Incident| {
            known.brokers == incident.brokers
                && rank(known).is_some()
                && rank(known) < rank(&incident)
                && is_during(&incident, known)
                && (incident.start - known.start < WATCH_STANDING
                    || matches!(incident.symptom, Symptom::Stalls { .. }))
        };
        match each.iter_mut().find(|(known, _)| explains(known)) {
            Some((_, parts)) => parts.push(incident),
            None => each.push((incident.clone(), vec![incident])),
        }
    }
    each.sort_by(|a, b| b.0.start.total_cmp(&a.0.start));
    let mut joined = Vec::new();
    while let Some((mut first, mut parts)) = each.pop() {
        let earliest = first.clone();
        let is_with_it = |other: &Incident| {
            rank(&earliest).and(rank(other)).is_some()
                && is_during(&earliest, other)
                && is_during(other, &earliest)
        };
        let others = each.iter().map(|(other, _)| other).filter(|other| is_with_it(other));
        let mut brokers: Vec<_> =
            others.chain([&earliest]).flat_map(|it| &it.brokers).copied().collect();
        brokers.sort();
        brokers.dedup();
        if brokers.len() > 1 && 2 * brokers.len() > watched {
            first.brokers = brokers;
            for (other, its_parts) in each.extract_if(.., |(other, _)| is_with_it(other)) {
                first.end = first.end.max(other.end);
                first.ongoing |= other.ongoing;
                parts.extend(its_parts);
            }
        }
        joined.push((first, parts));
    }
    joined
}
