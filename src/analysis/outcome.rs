//! The two tests behind every verdict: [`shift`] and [`excess`]. Commands differ only in the
//! baseline that they give them.

use std::collections::BTreeSet;

use super::stats::chance_of_at_least;
use crate::model::{Doubt, Excess, Millis, Outcome, RuledOut, Shift};

/// What comes and goes must come on this many occasions: in so many fifths of the run, seconds or partitions.
pub const MIN_OCCASIONS: usize = 3;
/// The accepted chance that one check of `diagnose` accuses any broker of a healthy cluster.
pub const FALSE_ALARM: f64 = 0.001;
/// The margins of the doubtful outcome, as a share of those of the proven one.
const DOUBT_SHARE: f64 = 0.7;

/// How far above a baseline a time must be: `ratio` times it, and `floor` more.
#[derive(Debug, Clone, Copy)]
pub struct Margin {
    pub ratio: f64,
    pub floor: Millis,
}

impl Margin {
    pub const fn new(ratio: f64, floor_ms: f64) -> Self {
        Self { ratio, floor: Millis(floor_ms) }
    }

    /// The shortest time that reaches the margin.
    pub fn limit(self, baseline: Millis) -> Millis {
        (baseline * self.ratio).max(baseline + self.floor)
    }

    pub fn is_reached(self, time: Millis, baseline: Millis) -> bool {
        time >= self.limit(baseline)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct ShiftThreshold {
    pub doubt: Margin,
    pub fault: Margin,
    /// The share of the run in which a fault must show.
    pub persistence: f64,
}

impl ShiftThreshold {
    /// Doubt begins a little below `fault`.
    pub const fn with_doubt(fault: Margin, persistence: f64) -> Self {
        let doubt =
            Margin::new(1.0 + DOUBT_SHARE * (fault.ratio - 1.0), DOUBT_SHARE * fault.floor.0);
        Self { doubt, fault, persistence }
    }

    /// Whatever is below `fault` is clear.
    pub const fn without_doubt(fault: Margin) -> Self {
        Self { doubt: fault, fault, persistence: 0.0 }
    }

    /// The outcome for a time that is no fault of this kind, however long it was.
    pub fn clear(self, measured: Shift) -> Outcome {
        let excess = self.fault.limit(measured.baseline).max(measured.ours) - measured.baseline;
        let Shift { metric, ours, bytes, .. } = measured;
        Outcome::Clear(RuledOut::Time { excess, metric, measured: ours, bytes })
    }
}

/// Is a typical time longer than its baseline?
pub fn shift(measured: Shift, threshold: ShiftThreshold) -> Outcome {
    let Shift { ours, baseline, .. } = measured;
    if !threshold.doubt.is_reached(ours, baseline) {
        return threshold.clear(measured);
    }
    let is_passing = measured
        .persistence
        .is_some_and(|p| (p.slow as f64) < threshold.persistence * p.total as f64);
    // The interval must stay clear of 1 by at least half of the margin, on a logarithmic scale.
    let is_uncertain = measured.interval.is_some_and(|[low, _]| low < threshold.fault.ratio.sqrt());
    Outcome::Proven(measured.into())
        .doubt_if(!threshold.fault.is_reached(ours, baseline), Doubt::TooSmall)
        .doubt_if(is_passing, Doubt::NotPersistent)
        .doubt_if(
            is_uncertain || measured.chance.is_some_and(|chance| chance > FALSE_ALARM),
            Doubt::CouldBeChance,
        )
}

/// The same, where `allowance` of the extra time is explained, as by distance. The evidence holds the
/// times as they were measured.
pub fn shift_beyond(measured: Shift, allowance: Millis, threshold: ShiftThreshold) -> Outcome {
    shift(Shift { baseline: measured.baseline + allowance, ..measured }, threshold)
        .shown_as(measured.into())
}

#[derive(Debug, Clone, Copy)]
pub struct ExcessThreshold {
    /// How many times the expected count there must be.
    pub ratio: f64,
    /// The share of the time that long waits must take, or else of the requests that must be hit.
    pub min_share: f64,
    pub doubt: Rarity,
    pub fault: Rarity,
}

/// At least so many events, and at most this likely by chance.
#[derive(Debug, Clone, Copy)]
pub struct Rarity {
    pub events: u64,
    pub chance: f64,
}

/// Is a rare event more frequent than in its baseline?
pub fn excess(measured: Excess, threshold: ExcessThreshold) -> Outcome {
    let ExcessThreshold { ratio, min_share, doubt, fault } = threshold;
    let requests = measured.requests.max(1) as f64;
    let share = measured.waits.map_or(measured.count as f64 / requests, |waits| waits.time_share);
    let stands_out = measured.count as f64 >= ratio * measured.expected && share >= min_share;
    if !stands_out || measured.count < doubt.events || measured.chance > doubt.chance {
        let events = (ratio * measured.expected).max(fault.events.max(measured.count) as f64);
        return Outcome::Clear(match measured.waits {
            Some(waits) => {
                RuledOut::TimeShare { longer_than: waits.longer_than, share: share.max(min_share) }
            }
            None => RuledOut::RequestShare((events / requests).clamp(min_share, 1.0)),
        });
    }
    Outcome::Proven(measured.into())
        .doubt_if(measured.count < fault.events, Doubt::TooFewEvents)
        .doubt_if(measured.chance > fault.chance, Doubt::CouldBeChance)
}

/// The same for events that must come on several `occasions`, since one moment's trouble is no fault.
pub fn recurring(measured: Excess, occasions: usize, threshold: ExcessThreshold) -> Outcome {
    excess(measured, threshold).doubt_if(occasions < MIN_OCCASIONS, Doubt::NotPersistent)
}

/// In how many fifths of a run events came, given the share of it that was over at each.
pub fn fifths(shares: impl Iterator<Item = f64>) -> usize {
    BTreeSet::from_iter(shares.map(|share| (5.0 * share) as u8)).len()
}

/// A baseline that is a rate of events in each request.
pub struct RateBaseline {
    /// As measured.
    pub rate: f64,
    /// The most that a healthy subject is taken to have; at least `rate`.
    pub healthy_rate: f64,
    /// The number of subjects that are tested, each of which could be unlucky.
    pub subjects: usize,
}

impl RateBaseline {
    /// A healthy subject is taken to have up to twice `rate`, and at least `floor`.
    pub fn doubled(rate: f64, floor: f64, subjects: usize) -> Self {
        Self { rate, healthy_rate: (2.0 * rate).max(floor), subjects }
    }

    pub fn compare(&self, event: &'static str, count: u64, requests: u64) -> Excess {
        let chance = chance_of_at_least(count, requests - count, self.healthy_rate);
        Excess {
            event,
            count,
            requests,
            expected: self.rate * requests as f64,
            chance: (chance * self.subjects as f64).min(1.0),
            waits: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Persistence;

    const SLOW: ShiftThreshold = ShiftThreshold {
        doubt: Margin::new(1.5, 3.0),
        fault: Margin::new(2.0, 3.0),
        persistence: 0.75,
    };
    const STALLS: ExcessThreshold = ExcessThreshold {
        ratio: 3.0,
        min_share: 0.0,
        doubt: Rarity { events: 3, chance: 0.15 },
        fault: Rarity { events: 5, chance: FALSE_ALARM },
    };

    fn kind(outcome: Outcome) -> Result<bool, Doubt> {
        match outcome {
            Outcome::Doubtful(doubt, _) => Err(doubt),
            other => Ok(other.is_proven()),
        }
    }

    #[test]
    fn a_shift_needs_the_ratio_the_floor_and_persistence() {
        let of = |ours, baseline| Shift::new("fetch", Millis(ours), Millis(baseline));
        let in_windows = |slow| Some(Persistence { slow, total: 8, part: "window" });
        for (measured, expected) in [
            (of(2.0, 0.2), Ok(false)),
            (of(140.0, 100.0), Ok(false)),
            (of(17.0, 10.0), Err(Doubt::TooSmall)),
            (Shift { persistence: in_windows(5), ..of(30.0, 10.0) }, Err(Doubt::NotPersistent)),
            (Shift { interval: Some([1.1, 8.0]), ..of(30.0, 10.0) }, Err(Doubt::CouldBeChance)),
            (Shift { chance: Some(0.01), ..of(30.0, 10.0) }, Err(Doubt::CouldBeChance)),
            (Shift { persistence: in_windows(6), ..of(30.0, 10.0) }, Ok(true)),
        ] {
            assert_eq!(kind(shift(measured, SLOW)), expected, "{measured:?}");
        }
    }

    #[test]
    fn a_clear_bound_is_never_below_what_was_measured() {
        let measured = Shift::new("fetch", Millis(50.0), Millis(10.0));
        let bound = RuledOut::Time {
            excess: Millis(40.0),
            metric: "fetch",
            measured: Millis(50.0),
            bytes: None,
        };
        assert_eq!(SLOW.clear(measured), Outcome::Clear(bound));
    }

    #[test]
    fn an_excess_needs_enough_events_and_more_than_the_baseline() {
        for (count, rate, expected) in [
            (2, 0.0, Ok(false)),
            (4, 0.0, Err(Doubt::TooFewEvents)),
            (5, 0.004, Err(Doubt::CouldBeChance)),
            (12, 0.0, Ok(true)),
            (12, 0.05, Ok(false)),
        ] {
            let baseline = RateBaseline::doubled(rate, 0.005, 3);
            let outcome = excess(baseline.compare("stall", count, 100), STALLS);
            assert_eq!(kind(outcome), expected, "{count} against {rate}");
        }
    }
}
