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
use crate::model::{BrokerId, Ladder, Pulse, Round, lock};
use prober::{Climber, Slip};

/// How long a broker may take over one request.
const PATIENCE: Duration = Duration::from_secs(3);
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
    climbers: BTreeMap<BrokerId, Climber<'a>>,
    pulses: &'a BTreeMap<BrokerId, Mutex<Pulse>>,
    origin: Instant,
    ladder: Ladder,
}

/// Samples until `is_clear` or the end of the duration. After a stop it returns what it has.
pub fn run(
    cluster: &Cluster,
    experiment: &Experiment,
    recorder: &Recorder,
    is_clear: impl Fn(&Ladder) -> bool,
) -> Result<Ladder> {
    let (settings, origin) = (cluster.settings(), recorder.origin());
    let brokers = || experiment.scope.brokers.iter().map(|id| &cluster.topology().brokers[id]);
    let pulses = brokers().map(|b| (b.id, Mutex::new(Pulse::new(b.id)))).collect();
    let climber = |broker| Climber::new(settings, broker, experiment, recorder);
    let mut rounds = Rounds {
        experiment,
        schedule: Schedule::new(experiment, origin),
        climbers: brokers().map(|broker| (broker.id, climber(broker))).collect(),
        pulses: &pulses,
        origin,
        ladder: Ladder {
            max_rate: experiment.max_rate,
            seed: experiment.seed,
            uncovered: experiment.uncovered(),
            absent: experiment.scope.absent.iter().copied().collect(),
            ..Ladder::default()
        },
    };
    let (ours, theirs, over) = (runtime()?, runtime()?, Stop::default());
    let beats = brokers()
        .map(|broker| pinger::beat(settings, broker, &pulses[&broker.id], origin, pulses.len()));
    let beats = over.or(join_all(beats));
    std::thread::scope(|scope| {
        scope.spawn(|| theirs.block_on(beats).is_ok());
        // A round under way at the end may finish, unless a broker holds it up.
        let end = origin + experiment.duration + Duration::from_secs(1);
        let work = async { tokio::time::timeout_at(end.into(), rounds.make_all(is_clear)).await };
        let _ = ours.block_on(cluster.stop().or(work));
        over.raise();
    });
    rounds.take_stock();
    Ok(rounds.ladder)
}

impl Rounds<'_> {
    async fn make_all(&mut self, is_clear: impl Fn(&Ladder) -> bool) {
        let (duration, end) = (self.experiment.duration, self.origin + self.experiment.duration);
        let mut next_look = self.origin + duration.mul_f64(EARLIEST_END);
        let warm =
            self.climbers.values_mut().map(async |climber| (climber.id(), climber.warm().await));
        for (broker, warmed) in join_all(warm).await {
            if let Err(slip) = warmed {
                self.slipped(broker, None, slip);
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
                if is_clear(&self.ladder) {
                    return;
                }
                // Every look is a chance to be fooled, so there are few.
                next_look += duration.mul_f64((1.0 - EARLIEST_END) / 2.0);
            }
        }
    }

    async fn make(&mut self, Next { target: index, offset, fresh, order, .. }: Next) {
        let target = &self.experiment.targets[index];
        let (mut climbs, mut reached) = (Vec::new(), offset);
        for broker in order {
            let climber = self.climbers.get_mut(&broker).expect("replicas are in scope");
            let (began, row) = (Instant::now(), self.experiment.row(index, broker));
            let climbed = climber.climb(&target.id, offset, row).await;
            self.schedule.spent(broker, began, climber.take_bytes());
            match climbed {
                Ok((climb, next_offset)) => {
                    reached = reached.max(next_offset);
                    climbs.push(climb);
                }
                Err(slip) => self.slipped(broker, Some(index), slip),
            }
        }
        let round = Round { id: target.id.clone(), offset, fresh, climbs };
        let recent = self.ladder.rounds.iter().rev().take(8).filter_map(Round::quickest);
        let usual = recent.fold(f64::INFINITY, f64::min);
        let seems_slow = round.quickest().is_some_and(|ms| ms >= (3.0 * usual).max(10.0));
        self.schedule.read(index, offset..reached, seems_slow);
        if !round.climbs.is_empty() {
            self.ladder.rounds.push(round);
        }
    }

    fn slipped(&mut self, broker: BrokerId, target: Option<usize>, slip: Slip) {
        let mut pulse = lock(&self.pulses[&broker]);
        match (slip, target) {
            (Slip::NotLeader, Some(target)) => {
                self.ladder.followers_refused |=
                    self.experiment.targets[target].leader != Some(broker);
                self.schedule.strike(target, broker);
            }
            (Slip::Lacks | Slip::NotLeader, _) => pulse.lacked += 1,
            (Slip::Throttled(pause), _) => self.schedule.rest(broker, Instant::now() + pause),
            (Slip::Failed(why), _) => {
                pulse.problem = Some(why);
                self.schedule.rest(broker, Instant::now() + REST);
            }
        }
    }

    fn take_stock(&mut self) {
        self.ladder.elapsed_s = self.origin.elapsed().as_secs_f64();
        self.ladder.pulses = self.pulses.values().map(|pulse| lock(pulse).clone()).collect();
    }
}
