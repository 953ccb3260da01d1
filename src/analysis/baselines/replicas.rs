//! The baseline of `diagnose`: each broker against its fellow replicas, on the same bytes.

use std::collections::BTreeMap;

use super::distance::Distances;
use super::timings::{Sample, Timings};
use super::{RoundTrips, Writes};
use crate::analysis::estimates::{ProbedBroker, Samples, most_round_trips};
use crate::analysis::outcome::Margin;
use crate::analysis::stats::upper_median;
use crate::analysis::thresholds::{LOW_QUANTILE, MIN_ROUNDS_TO_CLEAR};
use crate::model::{
    BrokerId, BrokerProbeStats, Flow, Millis, Outcome, Persistence, ProbeResults, ReplicaTimes,
    Round, Run, Shift, Untested, quantile,
};

/// A JVM encrypts many times slower until it has compiled that code. It is taken to be at that if its
/// better TLS handshakes take this much more work than its peers'.
const COLD_TLS: Margin = Margin::new(1.25, 5.0);

// The times of fresh connections, by the names under which they are observed.
pub const TCP_CONNECT: &str = "TCP connect";
pub const SETUP: &str = "connection setup";
pub const FRESH_PING: &str = "ping on a new connection";
pub const UPLOAD: &str = "upload";

fn flow_times(flow: &Flow) -> [(&'static str, Option<Millis>); 5] {
    [
        (TCP_CONNECT, flow.setup.tcp),
        (SETUP, flow.setup_time()),
        (FRESH_PING, flow.ping),
        (Shift::KERNEL_RTT, flow.rtt),
        (UPLOAD, flow.upload_time()),
    ]
}

/// What the rules see of a run of `diagnose`.
pub struct Replicas<'a> {
    pub run: &'a Run,
    pub probes: &'a ProbeResults,
    pub probed_brokers: Vec<ProbedBroker<'a>>,
    pub distances: Distances,
    /// By this host's kernel.
    pub round_trips: RoundTrips<'a>,
    /// What the quicker pings take beyond that: the broker's time, and its distance behind a proxy.
    pub beyond_kernel: RoundTrips<'a>,
    pub ping: Timings,
    pub small_fetch: Timings,
    /// Until the first byte of the cached read.
    pub first_byte: Timings,
    pub cached_read: Timings,
    /// By the name of the probe that made them.
    observed: BTreeMap<&'a str, Timings>,
    /// `None` if it was not probed.
    pub writes: Option<Writes<'a>>,
    pub compares_leaders: bool,
}

impl<'a> Replicas<'a> {
    pub fn new(run: &'a Run, probes: &'a ProbeResults) -> Self {
        let mut by_broker = BTreeMap::<_, Samples>::new();
        for round in &probes.rounds {
            for set in &round.replica_times {
                by_broker.entry(set.broker).or_default().rounds.push((round, set));
            }
        }
        for flow in &probes.flows {
            by_broker.entry(flow.broker).or_default().flows.push(flow);
        }
        for trial in &probes.mtu_trials {
            by_broker.entry(trial.broker).or_default().mtu_trials.push(trial);
        }
        for read in &probes.parallel_reads {
            by_broker.entry(read.broker).or_default().parallel_reads.push(read);
        }
        let probed = |pings: &'a BrokerProbeStats| {
            let samples = by_broker.remove(&pings.broker).unwrap_or_default();
            Some(ProbedBroker::new(run.broker(pings.broker)?, pings, samples, probes))
        };
        let probed_brokers: Vec<_> = probes.broker_stats.iter().filter_map(probed).collect();
        let brokers: Vec<_> = probed_brokers.iter().map(|probed| probed.broker).collect();
        let timings = |metric, cost, time: fn(&Round, &ReplicaTimes) -> Option<Millis>| {
            Timings::new(metric, &brokers, samples(probes, cost, time))
        };
        let mut observations = BTreeMap::<_, Vec<_>>::new();
        let of_flows = Flow::on_fresh_ports(&probes.flows).flat_map(|flow| {
            flow_times(flow).into_iter().filter_map(|(name, time)| Some((name, flow.broker, time?)))
        });
        let of_others =
            probes.observations.iter().map(|seen| (seen.probe.as_str(), seen.broker, seen.ms));
        for (name, broker, time) in of_flows.chain(of_others) {
            observations.entry(name).or_default().push(Sample { broker, time, data_cost: None });
        }
        let with = |time: fn(&ProbedBroker) -> Option<Millis>| {
            RoundTrips::new(probed_brokers.iter().filter_map(|it| Some((it.row, time(it)?))))
        };
        Self {
            run,
            probes,
            distances: Distances::new(&probed_brokers),
            round_trips: with(|probed| probed.round_trip()),
            beyond_kernel: with(|probed| {
                let ping = probed.pings.ping_ms.quantile(LOW_QUANTILE)?;
                Some((ping - probed.pings.rtt.unwrap_or_default()).max(Millis::ZERO))
            }),
            ping: timings("ping", Cost::Fixed, |_, set| Some(set.ping)),
            small_fetch: timings("small fetch", Cost::OfData, |_, set| Some(set.small_fetch)),
            first_byte: timings("first byte", Cost::Fixed, |_, set| Some(set.cached.first_byte)),
            cached_read: timings("cached read", Cost::OfData, |round, set| {
                (round.is_large(set.cached) && !round.is_short).then_some(set.cached.total)
            }),
            observed: observations
                .into_iter()
                .map(|(probe, samples)| (probe, Timings::new("", &brokers, samples)))
                .collect(),
            writes: probes.write_path.as_ref().map(|path| Writes::new(run, path)),
            compares_leaders: probes.compares_leaders(),
            probed_brokers,
        }
    }

    /// The outcome of a check of the write path.
    pub fn of_writes(
        &self,
        probed: &ProbedBroker,
        check: impl Fn(&Writes, BrokerId) -> Outcome,
    ) -> Outcome {
        self.writes
            .as_ref()
            .map_or(Outcome::Untested(Untested::NotProbed), |writes| check(writes, probed.id()))
    }

    /// The median of the broker's observations of `probe`, against those of its peers.
    pub fn observed(&self, probe: &'static str, probed: &ProbedBroker) -> Result<Shift, Untested> {
        let timings = self.observed.get(probe).ok_or(Untested::NotProbed)?;
        let shift = timings.shift(probed.id()).ok_or(Untested::NotProbed)?;
        let persistence = shift.persistence.map(|slow| Persistence { part: "sample", ..slow });
        Ok(Shift { metric: probe, persistence, ..shift })
    }

    /// The other brokers that have responded to a ping.
    pub fn peers(&self, of: &ProbedBroker) -> impl Iterator<Item = &ProbedBroker<'a>> {
        let id = of.id();
        self.probed_brokers
            .iter()
            .filter(move |peer| peer.id() != id && peer.pings.last_response_s.is_some())
    }

    /// The upper median of a figure among the peers that have it.
    pub fn among_peers(
        &self,
        of: &ProbedBroker,
        figure: impl Fn(&ProbedBroker<'a>) -> Option<f64>,
    ) -> Option<f64> {
        upper_median(self.peers(of).filter_map(figure))
    }

    /// Then this host or its network is the likelier cause.
    pub fn are_all_unreachable(&self) -> bool {
        self.probed_brokers.len() + self.probes.absent.len() > 1
            && self.probed_brokers.iter().all(|probed| probed.is_unreachable)
    }

    /// Whether it holds a replica of a partition that could be read.
    pub fn is_covered(&self, probed: &ProbedBroker) -> bool {
        !self.probes.uncovered.contains(&probed.id())
    }

    pub fn has_too_few_rounds(&self, probed: &ProbedBroker) -> bool {
        self.is_covered(probed) && probed.rounds.len() < MIN_ROUNDS_TO_CLEAR
    }

    /// The outcome of a check that lacks its figure: `otherwise`, unless there is a plainer reason.
    pub fn untested(&self, probed: &ProbedBroker, otherwise: Untested) -> Outcome {
        Outcome::Untested(if !self.is_covered(probed) {
            Untested::NoReadablePartition
        } else if self.has_too_few_rounds(probed) {
            Untested::TooFewRounds { needed: MIN_ROUNDS_TO_CLEAR }
        } else if self.ping.shift(probed.id()).is_none() {
            Untested::NoPeer
        } else {
            otherwise
        })
    }

    /// The cached read against the peers'. Between leaders, larger responses may take longer in
    /// proportion.
    pub fn transfer_as_measured(&self, probed: &ProbedBroker) -> Option<Shift> {
        let mut shift = Shift { bytes: probed.bytes, ..self.cached_read.shift(probed.id())? };
        if self.compares_leaders
            && let Some(theirs) =
                quantile(self.peers(probed).filter_map(|peer| Some(peer.bytes? as f64)), 0.5)
        {
            shift.baseline = shift.baseline * (probed.bytes? as f64 / theirs).max(1.0);
        }
        Some(shift)
    }

    /// The same, against what the peers would need from the broker's distance.
    pub fn transfer(&self, probed: &ProbedBroker) -> Option<Shift> {
        let mut shift = self.transfer_as_measured(probed)?;
        shift.baseline +=
            self.distances.of(probed.id()).path_beyond_peers * most_round_trips(probed.bytes?);
        Some(shift)
    }

    /// Whether the broker's TLS handshakes are slower than its peers', beyond an `allowance` for each.
    pub fn has_slow_tls(&self, probed: &ProbedBroker, allowance: Millis) -> bool {
        let theirs = upper_median(self.peers(probed).filter_map(ProbedBroker::handshake_work));
        let times = probed.handshake_work().zip(theirs);
        times.is_some_and(|(ours, theirs)| COLD_TLS.is_reached(ours - allowance, theirs))
    }
}

/// Whether a request's time depends on the data that it reads.
#[derive(Clone, Copy, PartialEq)]
enum Cost {
    Fixed,
    OfData,
}

/// One `time` from each broker in each round; `None` leaves that one out.
fn samples(
    probes: &ProbeResults,
    cost: Cost,
    time: impl Fn(&Round, &ReplicaTimes) -> Option<Millis>,
) -> Vec<Sample> {
    let mut samples = Vec::new();
    for round in &probes.rounds {
        let timed: Vec<_> = round
            .replica_times
            .iter()
            .filter_map(|set| Some((set.broker, time(round, set)?)))
            .collect();
        let fastest = timed.iter().map(|&(_, time)| time).reduce(Millis::min);
        let data_cost = fastest.filter(|_| cost == Cost::OfData && timed.len() > 1);
        samples.extend(timed.into_iter().map(|(broker, time)| Sample { broker, time, data_cost }));
    }
    samples
}
