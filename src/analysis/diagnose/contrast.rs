//! One broker against its peers on one rung, with the data's own cost taken out.

use std::collections::BTreeMap;

use crate::analysis::racks::reference;
use crate::analysis::stats::chance_of_at_least;
use crate::model::text::figure;
use crate::model::{Broker, BrokerId, ProbeSet, Round, quantile};

/// A time of one climb. `None` leaves the climb out.
pub type Metric = fn(&Round, &ProbeSet) -> Option<f64>;

/// Every broker's times on one rung, each less the quickest replica's in the same round.
pub struct Rung {
    contrasts: BTreeMap<BrokerId, Contrast>,
    /// The median of the broker with the lowest.
    pub quickest: Option<f64>,
}

struct Residuals<'a> {
    broker: &'a Broker,
    values: Vec<f64>,
    median: f64,
    /// The median of the times themselves.
    own: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct Contrast {
    /// The broker's median, in milliseconds.
    pub own: f64,
    /// How much of that its peers would not need.
    pub excess: f64,
    /// How far it is behind the quickest broker.
    pub behind: f64,
    pub rounds: usize,
    /// The rounds that show at least half of the excess.
    pub slow_rounds: usize,
    /// That so many rounds are slow, if it is slow as often as its peers.
    pub chance: f64,
}

impl Contrast {
    pub fn expected(&self) -> f64 {
        (self.own - self.excess).max(0.01)
    }

    pub fn against(&self, what: &str) -> String {
        format!("{what} takes {} ms against {} ms", figure(self.own), figure(self.expected()))
    }

    pub fn ratio(&self) -> f64 {
        self.own / self.expected()
    }
}

impl Rung {
    /// With fewer rounds than this, a broker is neither judged nor anyone's peer.
    pub const ROUNDS: usize = 3;

    /// A rung whose time does not depend on the data need not be `paired`.
    pub fn new<'a>(rounds: &[Round], brokers: &[&'a Broker], metric: Metric, paired: bool) -> Self {
        // For each broker: its time, and the round's best where it had company.
        let mut times = BTreeMap::<BrokerId, Vec<(f64, Option<f64>)>>::new();
        for round in rounds {
            let timed = round.probe_sets.iter().filter_map(|c| Some((c.broker, metric(round, c)?)));
            let timed: Vec<_> = timed.collect();
            let best = timed
                .iter()
                .map(|&(_, ms)| ms)
                .reduce(f64::min)
                .filter(|_| paired && timed.len() > 1);
            timed.into_iter().for_each(|(id, ms)| times.entry(id).or_default().push((ms, best)));
        }
        times.retain(|_, times| times.len() >= Self::ROUNDS);
        let own = |times: &[(f64, _)]| quantile(times.iter().map(|t| t.0), 0.5).unwrap_or(0.0);
        let quickest = times.values().map(|times| own(times)).fold(f64::INFINITY, f64::min);
        let residuals = |&broker: &&'a Broker| {
            let times = times.get(&broker.id)?;
            let values: Vec<_> =
                times.iter().map(|(ms, best)| ms - best.unwrap_or(quickest)).collect();
            let median = quantile(values.iter().copied(), 0.5)?;
            Some((broker.id, Residuals { broker, values, median, own: own(times) }))
        };
        let brokers: BTreeMap<_, _> = brokers.iter().filter_map(residuals).collect();
        let contrasts =
            brokers.keys().filter_map(|&id| Some((id, contrast(&brokers, id)?))).collect();
        Self { contrasts, quickest: Some(quickest).filter(|ms| ms.is_finite()) }
    }

    /// `None` without enough rounds, or without a peer.
    pub fn contrast(&self, id: BrokerId) -> Option<Contrast> {
        self.contrasts.get(&id).copied()
    }
}

fn contrast(brokers: &BTreeMap<BrokerId, Residuals>, id: BrokerId) -> Option<Contrast> {
    let ours = brokers.get(&id)?;
    let peers = || brokers.values().filter(|peer| peer.broker.id != id);
    let medians: Vec<_> = peers().map(|peer| (peer.broker, peer.median)).collect();
    let usual = reference(ours.broker, &medians)?;
    let excess = ours.median - usual;
    let slow = |of: &Residuals| of.values.iter().filter(|&&ms| ms >= usual + excess / 2.0).count();
    // The peers that are no slower than the reference stand for a healthy broker.
    let sound = || peers().filter(|peer| peer.median <= usual);
    let (theirs, all) = sound().fold((1, 2), |(s, n), p| (s + slow(p), n + p.values.len()));
    let (rounds, slow_rounds) = (ours.values.len(), slow(ours));
    let share = (theirs as f64 / all as f64).max(0.05);
    Some(Contrast {
        own: ours.own,
        excess,
        behind: ours.median - brokers.values().map(|b| b.median).fold(f64::INFINITY, f64::min),
        rounds,
        slow_rounds,
        chance: chance_of_at_least(slow_rounds as u64, (rounds - slow_rounds) as u64, share),
    })
}
