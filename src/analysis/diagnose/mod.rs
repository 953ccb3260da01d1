//! The baseline of `diagnose`: each broker against its fellow replicas, on the same bytes.

mod bad_flows;
mod client_limits;
mod distance;
pub mod late_requests;
mod log_dirs;
pub mod packet_loss;
mod probed;
mod shared_faults;
mod source_ports;
mod timings;
mod warm_up;

use std::collections::BTreeMap;

use super::host;
use super::outcome::{ShiftThreshold, shift};
use super::rules::{self, OF_WRITES, RULES};
use super::stats::upper_median;
use super::thresholds::{
    FETCH_SHARE_OF_DELAY, FULL_READ, LARGE_READ_BYTES, LATENCY, MIN_FLOWS, MIN_ROUNDS_TO_CLEAR,
    ROUND_TRIPS_PER_READ,
};
use super::writes::Writes;
use crate::model::{
    Assessment, BrokerId, BrokerProbeStats, Cause, CheckResult, ClusterDoubt, Figure, Flow, Millis,
    Note, Outcome, Persistence, ProbeResults, Read, ReplicaTimes, Round, RuledOut, Run, Shift,
    Status, Subject, Untested, quantile,
};
use distance::Distances;
pub use probed::ProbedBroker;
use probed::Samples;
use timings::{Sample, Timings};

// The times of fresh connections, by the names under which they are observed.
pub const TCP_CONNECT: &str = "TCP connect";
pub const SETUP: &str = "connection setup";
pub const KERNEL_RTT: &str = Shift::KERNEL_RTT;
pub const FRESH_PING: &str = "ping on a new connection";
pub const UPLOAD: &str = "upload";

const FIRST_READ: &str = "first read";

fn flow_times(flow: &Flow) -> [(&'static str, Option<Millis>); 5] {
    [
        (TCP_CONNECT, flow.setup.tcp),
        (SETUP, flow.setup_time()),
        (FRESH_PING, flow.ping),
        (KERNEL_RTT, flow.rtt),
        (UPLOAD, flow.upload_time()),
    ]
}

/// What the rules see of a run of `diagnose`.
pub struct Measurements<'a> {
    pub probes: &'a ProbeResults,
    pub probed_brokers: Vec<ProbedBroker<'a>>,
    pub distances: Distances<'a>,
    pub ping: Timings,
    pub small_fetch: Timings,
    /// Until the first byte of the cached read.
    pub first_byte: Timings,
    pub cached_read: Timings,
    /// Only of bytes that no earlier round had read, and with the small read that follows it.
    pub first_read: Timings,
    /// By the name of the probe that made them.
    observed: BTreeMap<&'a str, Timings>,
    /// The same, for the first of each broker's log directories, for the second, and so on.
    first_read_by_dir: log_dirs::FirstReads<'a>,
    /// `None` in the results of releases that did not look at it.
    pub writes: Option<Writes<'a>>,
    pub compares_leaders: bool,
    pub is_host_busy: bool,
}

pub fn assess(run: &Run, probes: &ProbeResults) -> Assessment {
    judge(run, &Measurements::new(run, probes))
}

pub fn judge(run: &Run, measured: &Measurements) -> Assessment {
    let probes = measured.probes;
    let mut assessment = Assessment { results: not_probed(probes), ..Assessment::default() };
    for probed in &measured.probed_brokers {
        let first = assessment.results.len();
        for rule in RULES {
            // The checks of writes count their own samples.
            let needs_rounds = !OF_WRITES.iter().any(|of_writes| of_writes.check == rule.check);
            let outcome = match (rule.diagnose)(measured, probed) {
                // Too short a run clears nobody.
                Outcome::Clear(ruled_out)
                    if needs_rounds
                        && ruled_out != RuledOut::Absent
                        && measured.has_too_few_rounds(probed) =>
                {
                    Outcome::Untested(Untested::TooFewRounds { needed: MIN_ROUNDS_TO_CLEAR })
                }
                outcome => client_limits::qualify(probed, rule.check, outcome),
            };
            // Whatever else was measured of a broker that went down is a symptom of that.
            let is_symptom = probed.is_unreachable && rule.check != rules::unreachable::RULE.check;
            let outcome =
                if is_symptom { Outcome::Untested(Untested::NotResponding) } else { outcome };
            assessment.results.push(CheckResult::new(
                Subject::Broker(probed.id()),
                rule.check,
                rule.cause.clone(),
                outcome,
            ));
        }
        rules::withdraw_contradictions(&mut assessment.results[first..]);
    }
    let slow_partitions = rules::slow_partitions::diagnose(probes, &assessment.accused());
    assessment.results.extend(slow_partitions);
    assessment.doubts = shared_faults::doubts(measured, &assessment);
    assessment.doubts.splice(0..0, probes.problem.clone().map(ClusterDoubt::FailedRequests));
    assessment.doubts.extend(run.is_incomplete().then_some(ClusterDoubt::Incomplete));
    client_limits::complete(probes, &mut assessment);
    if let Some(writes) = &measured.writes {
        writes.complete(&mut assessment);
    }
    if assessment.findings().is_empty() {
        assessment.notes.extend(measured.distances.near_rack());
        assessment.notes.extend(shared_faults::weaker_checks(measured));
    }
    assessment.notes.extend(measured.compares_leaders.then_some(Note::LeadersOnly));
    assessment
}

/// The results of the brokers that no address leads to.
fn not_probed(probes: &ProbeResults) -> Vec<CheckResult> {
    let absent = probes.absent.iter().flat_map(|&id| {
        rules::not_probed(id, &rules::unreachable::RULE, Figure::NotLive, Untested::NotResponding)
    });
    let unlisted = probes.without_listener.iter().map(|&id| (id, Figure::LacksListener));
    let wrong =
        probes.wrong_addresses.iter().map(|it| (it.broker, Figure::WrongAddress(it.reaches)));
    let elsewhere = unlisted.chain(wrong).flat_map(|(id, figure)| {
        rules::not_probed(id, &rules::address::RULE, figure, Untested::NotReached)
    });
    absent.chain(elsewhere).collect()
}

/// Whether a diagnosis that is under way has seen enough.
pub fn is_decided(run: &Run) -> bool {
    // More samples can still find a cause, the source ports, or a closer loss rate. And another fault
    // may hide behind a quota or a wrong address.
    const WORTH_MORE_TIME: [Cause; 6] = [
        Cause::REPLICATION,
        Cause::UNKNOWN,
        Cause::CONNECTIONS,
        Cause::LOSS,
        Cause::THROTTLED,
        Cause::ADDRESS,
    ];
    let Some(probes) = &run.probes else { return false };
    let assessment = super::assess(run);
    let measured = Measurements::new(run, probes);
    let writes = measured.writes.as_ref();
    match assessment.status() {
        Status::Inconclusive => false,
        Status::Healthy if writes.is_some_and(Writes::are_under_way) => false,
        Status::Healthy => !measured.probed_brokers.iter().any(ProbedBroker::needs_more_samples),
        // A JVM that has just started is slowest to encrypt at first.
        Status::Suspect if probes.flows.iter().any(|flow| flow.setup.tls.is_some()) => false,
        Status::Suspect
            if assessment
                .accused()
                .into_iter()
                .any(|id| writes.is_some_and(|writes| writes.has_signs(id))) =>
        {
            false
        }
        Status::Suspect => {
            // While a slow disk rests, the others get the reads that tell them from it.
            let lacks_dir = |found: &CheckResult| {
                let dirs = probes.write_path.iter().flat_map(|path| &path.log_dirs);
                found.cause == Cause::STORAGE
                    && found.outcome.evidence().is_some_and(|it| it.log_dir.is_none())
                    && dirs.filter(|dir| Some(dir.broker) == found.subject.broker()).count() > 1
            };
            let is_open =
                |found: &&CheckResult| WORTH_MORE_TIME.contains(&found.cause) || lacks_dir(found);
            !assessment.findings().iter().any(is_open)
        }
    }
}

impl<'a> Measurements<'a> {
    pub(super) fn new(run: &'a Run, probes: &'a ProbeResults) -> Self {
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
        let probed = |pings: &'a BrokerProbeStats| {
            let samples = by_broker.remove(&pings.broker).unwrap_or_default();
            Some(ProbedBroker::new(run.broker(pings.broker)?, pings, samples, probes))
        };
        let probed_brokers: Vec<_> = probes.broker_stats.iter().filter_map(probed).collect();
        let brokers: Vec<_> = probed_brokers.iter().map(|probed| probed.broker).collect();
        let timings = |metric, cost, time: fn(&Round, &ReplicaTimes) -> Option<Millis>| {
            Timings::new(
                metric,
                &brokers,
                samples(probes, cost, time).into_iter().map(|(_, sample)| sample),
            )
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
        Self {
            probes,
            distances: Distances::new(&Vec::from_iter(
                probed_brokers.iter().map(|r| (r.broker, r.pings)),
            )),
            ping: timings("ping", Cost::Fixed, |_, set| Some(set.ping)),
            small_fetch: timings("small fetch", Cost::OfData, |_, set| Some(set.small_fetch)),
            first_byte: timings("first byte", Cost::Fixed, |_, set| Some(set.cached.first_byte)),
            cached_read: timings("cached read", Cost::OfData, |round, set| {
                full_read(round, set.cached)
            }),
            first_read: timings(FIRST_READ, Cost::OfData, first_read),
            observed: observations
                .into_iter()
                .map(|(probe, samples)| (probe, Timings::new("", &brokers, samples)))
                .collect(),
            first_read_by_dir: log_dirs::FirstReads::new(probes, &brokers),
            writes: probes.write_path.as_ref().map(|path| Writes::new(run, path)),
            compares_leaders: probes.compares_leaders(),
            is_host_busy: host::is_contended(&run.host),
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

    /// The first reads from each of the broker's directories, if it has several.
    pub fn first_reads_by_dir(&self, probed: &ProbedBroker) -> Vec<Shift> {
        let dirs = self.first_read_by_dir.of(probed.id());
        dirs.filter_map(|timings| self.read_shift(timings, probed)).collect()
    }

    /// The median of the broker's observations of `probe`, against those of its peers.
    pub fn observed(&self, probe: &'static str, probed: &ProbedBroker) -> Result<Shift, Untested> {
        let timings = self.observed.get(probe).ok_or(Untested::NotProbed)?;
        let shift = timings.shift(probed.id()).ok_or(Untested::NotProbed)?;
        let persistence = shift.persistence.map(|slow| Persistence { part: "sample", ..slow });
        Ok(Shift { metric: probe, persistence, ..shift })
    }

    /// Whether the rounds happened to get a slow connection: their pings are late, and those of the
    /// better fresh connections are not.
    pub fn is_on_slow_connection(&self, probed: &ProbedBroker) -> bool {
        let delay = self.ping.extra_time(probed.id());
        let better = |of: &ProbedBroker| {
            let fresh = Flow::on_fresh_ports(of.flows.iter().copied());
            quantile(fresh.filter_map(|flow| flow.ping), 0.25).map(f64::from)
        };
        delay >= LATENCY.fault.floor
            && probed.flows.len() >= MIN_FLOWS
            && better(probed)
                .zip(self.among_peers(probed, better))
                .is_some_and(|(ours, theirs)| Millis(ours - theirs) < delay * FETCH_SHARE_OF_DELAY)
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

    /// A large read against the peers'. Between leaders, larger responses may take longer in
    /// proportion.
    pub fn read_shift(&self, timings: &Timings, probed: &ProbedBroker) -> Option<Shift> {
        let mut shift = Shift { bytes: probed.bytes, ..timings.shift(probed.id())? };
        if self.compares_leaders
            && let Some(theirs) =
                quantile(self.peers(probed).filter_map(|peer| Some(peer.bytes? as f64)), 0.5)
        {
            shift.baseline = shift.baseline * (probed.bytes? as f64 / theirs).max(1.0);
        }
        Some(shift)
    }

    /// The cached read, against what the peers would need from the broker's distance.
    pub fn transfer(&self, probed: &ProbedBroker) -> Option<Shift> {
        let mut shift = self.read_shift(&self.cached_read, probed)?;
        shift.baseline += self.distances.of(probed.id()).path_beyond_peers * ROUND_TRIPS_PER_READ;
        Some(shift)
    }

    /// Judges a [`Self::transfer`]. The evidence holds the peers' time as it was measured.
    pub fn judge_transfer(
        &self,
        probed: &ProbedBroker,
        transfer: Shift,
        threshold: ShiftThreshold,
    ) -> Outcome {
        let as_measured = self.read_shift(&self.cached_read, probed).unwrap_or(transfer);
        self.unless_cold(probed, shift(transfer, threshold).shown_as(as_measured.into()))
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
) -> Vec<(&Round, Sample)> {
    let mut samples = Vec::new();
    for round in &probes.rounds {
        let timed: Vec<_> = round
            .replica_times
            .iter()
            .filter_map(|set| Some((set.broker, time(round, set)?)))
            .collect();
        let fastest = timed.iter().map(|&(_, time)| time).reduce(Millis::min);
        let data_cost = fastest.filter(|_| cost == Cost::OfData && timed.len() > 1);
        samples.extend(
            timed.into_iter().map(|(broker, time)| (round, Sample { broker, time, data_cost })),
        );
    }
    samples
}

fn first_read(round: &Round, set: &ReplicaTimes) -> Option<Millis> {
    full_read(round, set.first).filter(|_| round.fresh).map(|_| set.first_reads())
}

/// The time of a read that is large, and about as large as the others of its round.
fn full_read(round: &Round, read: Read) -> Option<Millis> {
    (read.bytes >= LARGE_READ_BYTES && read.bytes as f64 >= FULL_READ * round.bytes() as f64)
        .then_some(read.total)
}
