//! What the brokers' limits on their clients mean for a verdict.

use std::mem::discriminant;

use crate::analysis::estimates::ProbedBroker;
use crate::model::{
    Assessment, BrokerId, Check, ClientLimit, ClusterDoubt, Note, Outcome, ProbeResults, Untested,
};

/// The `outcome` of a `check`, given that the broker got less load than the check may need.
pub fn qualify(probed: &ProbedBroker, check: Check, outcome: Outcome) -> Outcome {
    let needs_control = matches!(check, Check::Pauses | Check::ShortPauses | Check::Overload);
    let was_refused = probed.pings.refused_beyond().is_some();
    let is_limited = match outcome {
        Outcome::Clear(_) => {
            needs_control && probed.pings.lacks_control
                || check == Check::Connections && was_refused
        }
        Outcome::Untested(Untested::NoWrites) => probed.pings.lacks_control,
        Outcome::Untested(Untested::NotProbed) => !probed.pings.limits.is_empty(),
        _ => false,
    };
    if is_limited { Outcome::Untested(Untested::Limited) } else { outcome }
}

/// Names each kind of limit once. A refusal that no setting explains may as well be a faulty proxy.
pub fn complete(probes: &ProbeResults, assessment: &mut Assessment) {
    let mut kinds: Vec<(ClientLimit, Vec<BrokerId>)> = Vec::new();
    let mut unexplained = Vec::new();
    for stats in &probes.broker_stats {
        let is_stated = stats.limits.iter().any(|it| matches!(it, ClientLimit::Connections { .. }));
        for &limit in &stats.limits {
            let is_alike = |known: &ClientLimit| match limit {
                ClientLimit::Delay { .. } => discriminant(known) == discriminant(&limit),
                _ => *known == limit,
            };
            if matches!(limit, ClientLimit::Refusal { .. }) && !is_stated {
                unexplained.push(stats.broker);
            } else if let Some((_, brokers)) = kinds.iter_mut().find(|(known, _)| is_alike(known)) {
                brokers.push(stats.broker);
            } else {
                kinds.push((limit, vec![stats.broker]));
            }
        }
    }
    assessment.notes.extend(kinds.into_iter().map(|(limit, ids)| Note::Yielded(limit, ids)));
    assessment
        .doubts
        .extend((!unexplained.is_empty()).then_some(ClusterDoubt::RefusedConnections(unexplained)));
}
