//! What the trials of a load say: the highest rate, what limits it, and how many brokers a rate takes.

mod limit;
pub mod search;
pub mod shards;
#[cfg(test)]
mod tests;

use super::host::is_contended;
use super::thresholds::BUSY_CPU;
use crate::model::{Host, LoadCapacity, LoadTrial, MibPerSec, RateDrop, Sizing, quantile};
use search::passes;

/// A later rate under this share of the earlier one is a drop.
const DROP: f64 = 0.8;
/// Saved rates are rounded, so two that are this close count as one.
const ROUNDED: f64 = 0.98;
/// The windows that each side of a drop needs, so that one stall is none.
const MIN_WINDOWS: usize = 5;

pub fn is_client_busy(host: &Host, thread_share: f64) -> bool {
    is_contended(host) || thread_share >= BUSY_CPU
}

/// Fills in all that follows from the trials and the network's rates.
pub fn conclude(found: &mut LoadCapacity, target: Option<MibPerSec>) {
    let trials = &found.trials;
    // A short try counts only where the search had to end before any hold.
    let has_hold = trials.iter().any(|trial| trial.is_hold && !search::ends_search(trial));
    let kept = trials
        .iter()
        .enumerate()
        .filter(|(_, it)| passes(it, found.budget_ms) && !exceeds_disks(found, it));
    let best = kept
        .filter(|(_, trial)| trial.is_hold || !has_hold)
        .max_by(|a, b| a.1.target_mib_per_s.total_cmp(&b.1.target_mib_per_s));
    found.best_trial = best.map(|(place, _)| place);
    found.mib_per_s = best.map(|(_, trial)| trial.mib_per_s);
    found.drop = trials.iter().filter(|trial| trial.is_hold).find_map(drop_in);
    (found.limit, found.limit_trial) = limit::of(found);
    found.sizing = target.zip(found.mib_per_s).map(|(target, each)| {
        // It was measured as a leader only, so what it would take in as a follower counts in full.
        let replicas = found.workload.replicas;
        let needed = (target / each * f64::from(replicas)).ceil() as u32;
        Sizing { target_mib_per_s: target, brokers: needed.max(replicas).saturating_add(1) }
    });
}

/// Whether only the page cache can have taken its rate.
fn exceeds_disks(found: &LoadCapacity, trial: &LoadTrial) -> bool {
    found.disk_rate().is_some_and(|disk| trial.target_mib_per_s * ROUNDED > disk)
}

/// The moment from which a trial that had kept its rate stayed far under it.
pub fn drop_in(trial: &LoadTrial) -> Option<RateDrop> {
    let rates = Vec::from_iter(trial.windows.iter().map(|window| window.mib_per_s));
    let floor = trial.target_mib_per_s * DROP;
    let first_low = rates.iter().rposition(|&rate| rate >= floor)? + 1;
    let (before, after) = rates.split_at(first_low);
    let from = quantile(before.iter().copied(), 0.5).filter(|&from| from >= floor)?;
    let to = MibPerSec(after.iter().map(|rate| rate.0).sum::<f64>() / after.len() as f64);
    (before.len().min(after.len()) >= MIN_WINDOWS).then(|| RateDrop {
        after_s: trial.window_s * first_low as f64,
        from_mib_per_s: from,
        to_mib_per_s: to,
    })
}
