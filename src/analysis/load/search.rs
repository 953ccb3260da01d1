//! Chooses the next rate to try, from the trials so far.
//!
//! It doubles a small rate until one is too high, closes in on the limit, and holds that to confirm it.

use super::drop_in;
use crate::model::{LoadTrial, MibPerSec, Millis};

/// A trial must deliver this share of its rate. A pause near the end of a short one costs the rest.
const KEPT_UP: f64 = 0.96;
/// The search ends when it knows the rate to this share.
const PRECISION: f64 = 0.04;
/// Enough to double from the first rate to 8 GiB/s, and to close in.
pub const MAX_TRIES: usize = 24;
/// A hold that keeps up, but not within the budget, is followed by one at this share of its rate.
const BACK_OFF: [f64; 3] = [0.95, 0.85, 0.6];
/// Two more close the gap that those leave.
pub const MAX_HOLDS: usize = BACK_OFF.len() + 3;
/// It looks no lower than this share of the first rate.
const LOWEST: f64 = 0.2;

#[derive(Debug, Clone, Copy)]
pub struct Search {
    pub budget: Millis,
    pub first: MibPerSec,
    pub max_rate: Option<MibPerSec>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Next {
    pub rate: MibPerSec,
    pub is_hold: bool,
}

pub fn is_saturated(trial: &LoadTrial) -> bool {
    trial.mib_per_s < trial.target_mib_per_s * KEPT_UP || trial.lost_follower
}

pub fn ends_search(trial: &LoadTrial) -> bool {
    trial.throttled || trial.out_of_space
}

pub fn passes(trial: &LoadTrial, budget: Millis) -> bool {
    !is_saturated(trial) && !ends_search(trial) && trial.p99().is_some_and(|p99| p99 <= budget)
}

impl Search {
    pub fn next(&self, trials: &[LoadTrial]) -> Option<Next> {
        let capped = |rate: MibPerSec| self.max_rate.map_or(rate, |max| rate.min(max));
        let Some(last) = trials.last() else {
            return Some(Next { rate: capped(self.first), is_hold: false });
        };
        let holds = trials.iter().filter(|trial| trial.is_hold).count();
        let in_a_row = &trials[trials.iter().rposition(|it| !it.is_hold).map_or(0, |it| it + 1)..];
        let next = match last.is_hold {
            _ if ends_search(last) || holds == MAX_HOLDS => return None,
            true if in_a_row.iter().any(|hold| passes(hold, self.budget)) => {
                Next { rate: self.between(in_a_row)?, is_hold: true }
            }
            true if !is_saturated(last) => Next {
                rate: last.target_mib_per_s * *BACK_OFF.get(in_a_row.len() - 1)?,
                is_hold: true,
            },
            // After a hold in which it fell behind, what it did before counts no longer.
            _ => {
                let since = trials.iter().rposition(|trial| trial.is_hold).unwrap_or(0);
                self.close_in(&trials[since..], trials.len() - holds < MAX_TRIES)?
            }
        };
        let rate = capped(next.rate);
        (rate >= capped(self.first) * LOWEST).then_some(Next { rate, ..next })
    }

    /// Halfway from the best of these holds to the next higher one, unless they are close.
    fn between(&self, holds: &[LoadTrial]) -> Option<MibPerSec> {
        let kept = holds.iter().filter(|hold| passes(hold, self.budget));
        let low = kept.map(|hold| hold.target_mib_per_s).reduce(MibPerSec::max)?;
        let rates = holds.iter().map(|hold| hold.target_mib_per_s);
        let high = rates.filter(|&rate| rate > low).reduce(MibPerSec::min)?;
        (low < high * (1.0 - 2.0 * PRECISION)).then(|| (low + high) * 0.5)
    }

    /// The doubling alone, up to `max_rate`. It ends at the first rate that is too high.
    pub fn next_rise(&self, trials: &[LoadTrial]) -> Option<MibPerSec> {
        let max = self.max_rate?;
        let Some(last) = trials.last() else { return Some(self.first.min(max)) };
        let rate = last.target_mib_per_s;
        match passes(last, self.budget) {
            true => (rate < max).then(|| max.min(rate * 2.0)),
            false => (self.may_be_chance(trials) && !ends_search(last)).then_some(rate),
        }
    }

    /// One pause spoils a p99 or the end of a try, and every later try would stay below its rate.
    fn may_be_chance(&self, trials: &[LoadTrial]) -> bool {
        trials.last().is_some_and(|last| {
            !last.is_hold
                && !passes(last, self.budget)
                && last.latency().median().is_some_and(|median| median <= self.budget * 0.5)
                && trials.iter().filter(|it| it.target_mib_per_s == last.target_mib_per_s).count()
                    == 1
        })
    }

    fn close_in(&self, trials: &[LoadTrial], may_try: bool) -> Option<Next> {
        let attempt = |rate| Some(Next { rate, is_hold: !may_try });
        let hold = |rate| Some(Next { rate, is_hold: true });
        let last = trials.last()?;
        let target = |trial: &LoadTrial| trial.target_mib_per_s;
        let low =
            trials.iter().filter(|it| passes(it, self.budget)).map(target).reduce(MibPerSec::max);
        let failed = trials.iter().filter(|it| Some(target(it)) > low);
        let lowest_failed = failed.min_by(|a, b| target(a).total_cmp(&target(b)));
        let Some(failed) = lowest_failed else {
            let low = low?;
            let may_rise = may_try && self.max_rate.is_none_or(|max| low < max);
            return if may_rise { attempt(low * 2.0) } else { hold(low) };
        };
        let high = target(failed);
        // The limit mostly lies at what it delivered when it fell behind. But overload can cost
        // throughput, so a rate just above that is tried too.
        let delivered = Some(sustained(failed)).filter(|_| is_saturated(failed));
        let hints = delivered.into_iter().flat_map(|rate| [rate * 0.97, rate * 1.01, rate * 1.05]);
        let mut hints =
            hints.filter(|&rate| Some(rate) > low.map(|low| low * 1.01) && rate < high * 0.99);
        match low {
            _ if self.may_be_chance(trials) && may_try => attempt(target(last)),
            Some(low) if !may_try || low >= high * (1.0 - PRECISION) => hold(low),
            _ => attempt(hints.next().unwrap_or((low.unwrap_or_default() + high) * 0.5)),
        }
    }
}

/// What it delivered; after a drop, from then on.
pub fn sustained(trial: &LoadTrial) -> MibPerSec {
    drop_in(trial).map_or(trial.mib_per_s, |drop| drop.to_mib_per_s)
}
