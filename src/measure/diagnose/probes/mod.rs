//! Runs the experiment of `diagnose`: rounds on this thread, and a heartbeat on another.
//!
//! One request of a round is in flight at a time, so brokers never compete for this host's link.

mod pinger;
mod prober;
mod schedule;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use crate::kafka::cluster::Cluster;
use crate::kafka::stop::{Stop, runtime};
use crate::measure::Recorder;
use crate::measure::diagnose::plan::Experiment;
use crate::measure::diagnose::probes::schedule::{Next, Schedule};
use crate::model::error::Result;
use crate::model::{BrokerId, PingStats, ProbeResults, Round, lock};
use prober::{ProbeError, Prober};

/// How long a broker may take over one request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a broker is left out after a failure.
const REST: Duration = Duration::from_secs(1);
/// The share of the duration after which clear evidence ends the run.
const EARLIEST_END: f64 = 0.6;

/// Milliseconds, to the microsecond.
fn ms(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

struct Rounds<'a> {
    experiment: &'a Experiment,
    schedule: Schedule<'a>,
    probers: BTreeMap<BrokerId, Prober<'a>>,
    ping_stats: &'a BTreeMap<BrokerId, Mutex<PingStats>>,
    origin: Instant,
    probes: ProbeResults,
}

/// Samples until `is_clear` or the end of the duration. After a stop it returns what it has.
pub fn run(
    cluster: &Cluster,
    experiment: &Experiment,
    recorder: &Recorder,
    is_clear: impl Fn(&ProbeResults) -> bool,
) -> Result<ProbeResults> {
    let (settings, origin) = (cluster.settings(), recorder.origin());
    let brokers = || experiment.scope.brokers.iter().map(|id| &cluster.topology().brokers[id]);
    let ping_stats = brokers().map(|b| (b.id, Mutex::new(PingStats::new(b.id)))).collect();
    let prober = |broker| Prober::new(settings, broker, experiment, recorder);
    let mut rounds = Rounds {
        experiment,
        schedule: Schedule::new(experiment, origin),
        probers: brokers().map(|broker| (broker.id, prober(broker))).collect(),
        ping_stats: &ping_stats,
        origin,
        probes: ProbeResults {
            max_rate: experiment.max_rate,
            seed: experiment.seed,
            uncovered: experiment.uncovered(),
            absent: experiment.scope.absent.iter().copied().collect(),
            ..ProbeResults::default()
        },
    };
    let (ours, theirs, over) = (runtime()?, runtime()?, Stop::default());
    let pingers = brokers().map(|broker| {
        pinger::ping_forever(settings, broker, &ping_stats[&broker.id], origin, ping_stats.len())
    });
    let pingers = over.or(join_all(pingers));
    std::thread::scope(|scope| {
        scope.spawn(|| theirs.block_on(pingers).is_ok());
        // A round under way at the end may finish, unless a broker holds it up.
        let end = origin + experiment.duration + Duration::from_secs(1);
        let work = async { tokio::time::timeout_at(end.into(), rounds.make_all(is_clear)).await };
        let _ = ours.block_on(cluster.stop().or(work));
        over.raise();
    });
    rounds.take_stock();
    Ok(rounds.probes)
}

impl Rounds<'_> {
    async fn make_all(&mut self, is_clear: impl Fn(&ProbeResults) -> bool) {
        let (duration, end) = (self.experiment.duration, self.origin + self.experiment.duration);
        let mut next_look = self.origin + duration.mul_f64(EARLIEST_END);
        let warm = self.probers.values_mut().map(async |prober| (prober.id(), prober.warm().await));
        for (broker, warmed) in join_all(warm).await {
            if let Err(error) = warmed {
                self.handle_error(broker, None, error);
            }
        }
        while Instant::now() < end {
            match self.schedule.next(Instant::now()) {
                Some(next) if next.not_before < end => {
                    tokio::time::sleep_until(next.not_before.into()).await;
                    self.make(next).await;
                }
                _ => tokio::time::sleep(Duration::from_millis(50)).await,
            }
            if Instant::now() >= next_look {
                self.take_stock();
                if is_clear(&self.probes) {
                    return;
                }
                // Every look is a chance to be fooled, so there are few.
                next_look += duration.mul_f64((1.0 - EARLIEST_END) / 2.0);
            }
        }
    }

    async fn make(&mut self, Next { target: index, offset, fresh, order, .. }: Next) {
        let target = &self.experiment.targets[index];
        let (mut probe_sets, mut reached) = (Vec::new(), offset);
        for broker in order {
            let prober = self.probers.get_mut(&broker).expect("replicas are in scope");
            let (began, row) = (Instant::now(), self.experiment.row(index, broker));
            let probed = prober.probe_set(&target.id, offset, row).await;
            self.schedule.spent(broker, began, prober.take_bytes());
            match probed {
                Ok((probe_set, next_offset)) => {
                    reached = reached.max(next_offset);
                    probe_sets.push(probe_set);
                }
                Err(error) => self.handle_error(broker, Some(index), error),
            }
        }
        let round = Round { id: target.id.clone(), offset, fresh, probe_sets };
        let recent = self.probes.rounds.iter().rev().take(8).filter_map(Round::quickest);
        let usual = recent.fold(f64::INFINITY, f64::min);
        let seems_slow = round.quickest().is_some_and(|ms| ms >= (3.0 * usual).max(10.0));
        self.schedule.read(index, offset..reached, seems_slow);
        if !round.probe_sets.is_empty() {
            self.probes.rounds.push(round);
        }
    }

    fn handle_error(&mut self, broker: BrokerId, target: Option<usize>, error: ProbeError) {
        let mut pings = lock(&self.ping_stats[&broker]);
        match (error, target) {
            (ProbeError::NotLeader, Some(target)) => {
                self.probes.followers_refused |=
                    self.experiment.targets[target].leader != Some(broker);
                self.schedule.strike(target, broker);
            }
            (ProbeError::OffsetMissing | ProbeError::NotLeader, _) => pings.rounds_skipped += 1,
            (ProbeError::Throttled(pause), _) => self.schedule.rest(broker, Instant::now() + pause),
            (ProbeError::Failed(why), _) => {
                pings.problem = Some(why);
                self.schedule.rest(broker, Instant::now() + REST);
            }
        }
    }

    fn take_stock(&mut self) {
        self.probes.elapsed_s = self.origin.elapsed().as_secs_f64();
        self.probes.ping_stats =
            self.ping_stats.values().map(|pings| lock(pings).clone()).collect();
    }
}
