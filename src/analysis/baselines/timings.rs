//! One kind of request on every broker, each against its peers.

use std::collections::BTreeMap;

use super::racks;
use crate::analysis::stats::chance_of_at_least;
use crate::analysis::thresholds::{MIN_NOISE_RATE, MIN_ROUNDS};
use crate::model::{Broker, BrokerId, Millis, Persistence, Shift, quantile};

/// No baseline is shorter than this, so that every ratio is finite.
const SHORTEST: Millis = Millis(0.01);

pub struct Sample {
    pub broker: BrokerId,
    pub time: Millis,
    /// The fastest replica's time for the same bytes, which is what the data itself costs.
    pub data_cost: Option<Millis>,
}

#[derive(Default)]
pub struct Timings {
    shifts: BTreeMap<BrokerId, Shift>,
    /// How far each broker is behind the fastest.
    behind_fastest: BTreeMap<BrokerId, Millis>,
    /// The lowest of the brokers' medians.
    pub fastest: Option<Millis>,
}

/// One broker's times, less the cost of the data.
struct Residuals<'a> {
    broker: &'a Broker,
    values: Vec<Millis>,
    median: Millis,
    /// The median of the times themselves.
    median_time: Millis,
    /// Brokers that served the same rounds have the same.
    data_costs: Vec<Millis>,
}

impl Timings {
    pub fn new(
        metric: &'static str,
        brokers: &[&Broker],
        samples: impl IntoIterator<Item = Sample>,
    ) -> Self {
        let mut by_broker = BTreeMap::<BrokerId, Vec<Sample>>::new();
        for sample in samples {
            by_broker.entry(sample.broker).or_default().push(sample);
        }
        by_broker.retain(|_, samples| samples.len() >= MIN_ROUNDS);
        let median_time = |samples: &Vec<Sample>| quantile(samples.iter().map(|s| s.time), 0.5);
        let Some(fastest) = by_broker.values().filter_map(median_time).reduce(Millis::min) else {
            return Self::default();
        };
        let residuals = brokers.iter().filter_map(|&broker| {
            let samples = by_broker.get(&broker.id)?;
            let values: Vec<_> =
                samples.iter().map(|s| s.time - s.data_cost.unwrap_or(fastest)).collect();
            let median = quantile(values.iter().copied(), 0.5)?;
            let data_costs = samples.iter().filter_map(|s| s.data_cost).collect();
            Some(Residuals {
                broker,
                values,
                median,
                median_time: median_time(samples)?,
                data_costs,
            })
        });
        let all: Vec<_> = residuals.collect();
        let least = all.iter().map(|own| own.median).reduce(Millis::min).unwrap_or_default();
        Self {
            shifts: all
                .iter()
                .filter_map(|own| {
                    Some((own.broker.id, against_peers(metric, own, &all, brokers.len())?))
                })
                .collect(),
            behind_fastest: all.iter().map(|own| (own.broker.id, own.median - least)).collect(),
            fastest: Some(fastest),
        }
    }

    /// `None` without enough samples, or without a peer.
    pub fn shift(&self, id: BrokerId) -> Option<Shift> {
        self.shifts.get(&id).copied()
    }

    /// How much longer the broker takes than its peers; zero if that is not known.
    pub fn extra_time(&self, id: BrokerId) -> Millis {
        self.shift(id).map_or(Millis::ZERO, |shift| shift.extra_time())
    }

    pub fn behind_fastest(&self, id: BrokerId) -> Millis {
        self.behind_fastest.get(&id).copied().unwrap_or_default()
    }
}

fn against_peers(
    metric: &'static str,
    own: &Residuals,
    all: &[Residuals],
    brokers: usize,
) -> Option<Shift> {
    let peers = || all.iter().filter(|peer| peer.broker.id != own.broker.id);
    let medians: Vec<_> = peers().map(|peer| (peer.broker, peer.median)).collect();
    let (typical_peer, typical) = racks::baseline(own.broker, &medians)?;
    let excess = own.median - typical;
    // A round is slow if it shows at least half of the excess.
    let slow_rounds =
        |of: &Residuals| of.values.iter().filter(|&&time| time >= typical + excess * 0.5).count();
    // The peers that are no slower than the baseline stand for a healthy broker. One slow and one
    // fast round are added to theirs, so that few rounds never give a rate of 0 or 1.
    let healthy = || peers().filter(|peer| peer.median <= typical);
    let healthy_slow = 1 + healthy().map(slow_rounds).sum::<usize>();
    let healthy_total = 2 + healthy().map(|peer| peer.values.len()).sum::<usize>();
    let healthy_rate = (healthy_slow as f64 / healthy_total as f64).max(MIN_NOISE_RATE);
    let slow = slow_rounds(own);
    let total = own.values.len();
    let with_same_rounds = peers()
        .find(|peer| peer.broker.id == typical_peer.id)
        .filter(|peer| !own.data_costs.is_empty() && peer.data_costs == own.data_costs);
    Some(Shift {
        peer_median: with_same_rounds.map(|peer| peer.median_time.max(SHORTEST)),
        persistence: Some(Persistence { slow, total, part: "round" }),
        chance: Some(
            chance_of_at_least(slow as u64, (total - slow) as u64, healthy_rate) * brokers as f64,
        ),
        ..Shift::new(metric, own.median_time, (own.median_time - excess).max(SHORTEST))
    })
}
