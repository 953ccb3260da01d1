//! A large cluster is diagnosed in two steps: a screening of all brokers with few samples each, and
//! a close look at those that stand out, beside their fellow replicas.

mod ranking;
mod verdict;

use std::collections::BTreeMap;

pub use ranking::standing_out;
pub use verdict::with_close_look;

use crate::analysis::thresholds::MIN_ROUNDS;
use crate::model::Run;

/// Whether a screening that is under way can rank every broker that responds.
pub fn has_enough(run: &Run) -> bool {
    let Some(probes) = &run.probes else { return false };
    let rounds = probes.round_counts();
    let mut flows = BTreeMap::<_, usize>::new();
    for flow in &probes.flows {
        *flows.entry(flow.broker).or_default() += 1;
    }
    probes.broker_stats.iter().filter(|stats| stats.problem.is_none()).all(|stats| {
        let id = &stats.broker;
        flows.get(id) >= Some(&MIN_ROUNDS)
            && (rounds.get(id) >= Some(&MIN_ROUNDS) || probes.uncovered.contains(id))
    })
}
