//! Runs an `accept` step: a new broker as leader and follower beside some peers, then each alone, and then in pairs.

use std::collections::BTreeMap;
use std::time::Duration;

use super::links;
use super::trials::Trials;
use super::writes::LoadStep;
use crate::analysis::acceptance;
use crate::analysis::load::{conclude, search};
use crate::cli::judge::judged;
use crate::cli::{self, console};
use crate::kafka::cluster::{Cluster, Introduction};
use crate::measure::diagnose::{self, Budget, Limiter};
use crate::measure::lane::Task;
use crate::measure::load::{FlushTest, Load, Order, Scratch, ScratchOptions, ScratchSpace, Shape};
use crate::measure::{Selection, seed};
use crate::model::error::{Error, Result, catch_panic, failed, usage};
use crate::model::{
    self, Acceptance, BrokerFigures, BrokerId, Fitness, LoadCapacity, LoadTrial, MibPerSec, Millis,
    Run, Seconds, TopicPartition, Warning, Workload,
};
use crate::system::clock::Instant;
use crate::system::stop::Stop;

/// A larger cluster lends so many, from different racks.
const MAX_PEERS: usize = 4;
/// Enough records for a diagnosis to read, and for a fresh JVM to compile its code.
const FILL: Duration = Duration::from_secs(10);
/// The share of the cap at which each broker begins.
const FIRST_SHARE: f64 = 0.25;
/// To each partition, while appends are timed.
const LIGHT_RECORDS_PER_S: f64 = 15.0;
/// The diagnosis ends those writes long before.
const LIGHT_AT_MOST: Duration = Duration::from_secs(600);

pub struct AcceptRun {
    step: LoadStep,
    /// The new one first.
    brokers: Vec<BrokerId>,
    /// Of partitions that are on all of them.
    layout: Vec<Vec<BrokerId>>,
    /// Of the new one.
    log_dirs: u32,
    told: BTreeMap<BrokerId, Introduction>,
    space: ScratchSpace,
}

impl AcceptRun {
    pub fn new(
        cluster: &mut Cluster,
        step: &LoadStep,
        chosen: Option<&[BrokerId]>,
        scratch: &ScratchOptions,
        limiter: &Limiter,
    ) -> Result<Self> {
        let Some(&[new]) = chosen else {
            return Err(usage!("name the one broker to test with --brokers, such as --brokers 4"));
        };
        let others = Vec::from_iter(cluster.live_brokers().filter(|broker| broker.id != new));
        let peers = seed::layout(&others, others.len().min(MAX_PEERS), 1).into_iter().flatten();
        let brokers = Vec::from_iter([new].into_iter().chain(peers));
        let told = cluster.identify(brokers.iter().copied())?;
        if let Some(id) =
            brokers.iter().find(|id| told.get(id).is_none_or(|it| it.identity.is_wrong()))
        {
            return Err(failed!(
                "broker {id} does not respond at its address; `fetchscope diagnose` says why"
            ));
        }
        // Kafka puts each new partition in the directory that has fewest.
        let dirs = cluster.log_dirs([(new, Vec::new())].into())?.len();
        let shared = (2 * dirs).next_multiple_of(brokers.len()).max(2 * brokers.len());
        let turned =
            |by: usize| brokers.iter().copied().cycle().skip(by).take(brokers.len()).collect();
        let layout = (0..shared).map(turned).collect();
        let mut step = step.clone();
        step.max_rate.get_or_insert(diagnose::DEFAULT_RATE);
        let space = scratch.space(cluster, &brokers, limiter)?;
        Ok(Self { step, brokers, layout, log_dirs: dirs as u32, told, space })
    }

    fn cap(&self) -> u64 {
        self.step.max_rate.expect("it has a default")
    }

    /// The longest time, and the most bytes for one broker.
    pub fn forecast(&self) -> (Seconds, u64) {
        let step = &self.step;
        let search =
            step.duration * search::MAX_TRIES as u32 + step.hold * search::MAX_HOLDS as u32;
        let loaded =
            step.duration * (4 * self.brokers.len() as u32) + FILL + FlushTest::TIME + search;
        let (diagnosis, _) = diagnose::durations(self.brokers.len(), None);
        let peers = (step.duration * 6 + FlushTest::TIME) * self.brokers.len() as u32;
        let bytes = (self.cap() * loaded.as_secs()).min(self.space.most_bytes());
        ((loaded + diagnosis * 4 + peers).into(), bytes)
    }

    pub fn run(
        &self,
        cluster: &mut Cluster,
        reference: Option<&BrokerFigures>,
        result: &mut model::Step,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        let mut tested = Acceptance {
            fitness: Fitness::Untested,
            parts: Vec::new(),
            max_mib_per_s: MibPerSec::from_bytes_per_s(self.cap()),
            own: self.unmeasured(self.brokers[0]),
            peers: self.brokers[1..].iter().map(|&id| self.unmeasured(id)).collect(),
            links: Vec::new(),
            reference: reference.cloned(),
            unused_log_dirs: Vec::new(),
        };
        let measured = self.measure(cluster, &mut tested, &mut result.run, warnings);
        cli::judge::judge_acceptance(&mut tested, result.run.as_ref());
        match measured {
            // A fault that the diagnosis has proven may well make writes fail.
            Err(Error::Failed(why)) if tested.fitness == Fitness::NotFit => {
                console::warning(&format!("the writes ended early: {why}"));
            }
            outcome => outcome?,
        }
        result.acceptance = Some(tested);
        Ok(())
    }

    /// All partitions of a new topic have the same number of replicas, so each phase creates it anew.
    fn measure(
        &self,
        cluster: &mut Cluster,
        tested: &mut Acceptance,
        run: &mut Option<Run>,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        let space = &mut self.space.clone();
        // These come first, while the disks have nothing else of ours to write. If they fail, the diagnosis may tell why.
        let flushed = self.flush_each(cluster, space, tested, warnings);
        space.with(cluster, Shape::of(&self.layout), warnings, |cluster, scratch| {
            tested.unused_log_dirs = self.unused_log_dirs(cluster, scratch)?;
            self.beside_peers(cluster, scratch, run)
        })?;
        flushed?;
        let producers = self.step.workload.producers as usize;
        let layout = Vec::from_iter(self.brokers.iter().flat_map(|&id| vec![vec![id]; producers]));
        space.with(cluster, Shape::of(&layout), warnings, |cluster, scratch| {
            let mut each = [&mut tested.own].into_iter().chain(&mut tested.peers).enumerate();
            each.try_for_each(|(place, figures)| {
                self.alone(cluster, scratch, place, figures)?;
                scratch.space.require_unthrottled()
            })
        })?;
        links::measure(cluster, space, &self.step, tested, warnings)?;
        space.require_unthrottled()
    }

    fn flush_each(
        &self,
        cluster: &mut Cluster,
        space: &mut ScratchSpace,
        tested: &mut Acceptance,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        console::note("Each broker's disks, without the page cache");
        let workload = Workload {
            producers: self.step.workload.producers.max(self.log_dirs),
            ..self.step.workload
        };
        for figures in [&mut tested.own].into_iter().chain(&mut tested.peers) {
            let test = FlushTest {
                broker: figures.broker(),
                workload,
                max_rate: self.step.max_rate,
                enough: None,
            };
            figures.capacity.flush = test.run(cluster, space, warnings)?;
        }
        Ok(())
    }

    fn unmeasured(&self, broker: BrokerId) -> BrokerFigures {
        let workload = Workload { replicas: 1, ..self.step.workload };
        let mut settings = self.told[&broker].settings.clone();
        settings.retain(|key, _| diagnose::bears_on_speed(key));
        BrokerFigures {
            append_ms: None,
            rtt_ms: None,
            network: Default::default(),
            capacity: LoadCapacity::new(broker, workload, self.step.budget.into()),
            settings,
        }
    }

    fn shared_ids(&self, scratch: &Scratch) -> Vec<TopicPartition> {
        (0..self.layout.len() as i32)
            .map(|number| TopicPartition::new(scratch.name(), number))
            .collect()
    }

    fn unused_log_dirs(&self, cluster: &mut Cluster, scratch: &Scratch) -> Result<Vec<String>> {
        let ids = self.shared_ids(scratch);
        let dirs = cluster.log_dirs([(self.brokers[0], Vec::from_iter(&ids))].into())?.into_iter();
        Ok(dirs
            .filter(|dir| dir.partitions.is_empty() && !dir.has_failed)
            .map(|dir| dir.path)
            .collect())
    }

    fn light_rate(&self, partitions: u32) -> MibPerSec {
        let bytes = LIGHT_RECORDS_PER_S
            * f64::from(partitions)
            * f64::from(self.step.workload.record_bytes);
        MibPerSec::from_bytes_per_s((bytes as u64).min(self.cap()))
    }

    /// Fills the shared partitions, and diagnoses them while a few records are written. If the writes
    /// fail, the diagnosis may tell why.
    fn beside_peers(
        &self,
        cluster: &mut Cluster,
        scratch: &mut Scratch,
        run: &mut Option<Run>,
    ) -> Result<()> {
        if self.brokers.len() < 2 {
            return Ok(());
        }
        console::note(&format!("Broker {} as leader and as follower", self.brokers[0]));
        let selection = Selection {
            topics: vec![scratch.name().into()],
            partitions: Some(self.shared_ids(scratch)),
            ..Selection::default()
        };
        let filled = self.fill(cluster, scratch);
        scratch.space.require_unthrottled()?;
        let done = Stop::default();
        let (settings, stop) = (cluster.settings().clone(), cluster.stop().clone());
        let rate = self.light_rate(self.layout.len() as u32);
        let order =
            Order { rate, duration: LIGHT_AT_MOST, budget: LIGHT_AT_MOST, until: Some(&done) };
        std::thread::scope(|scope| {
            let writing = Task::start(scope, || {
                let mut load = filled?;
                load.stop_sampling();
                let mut cluster = Cluster::connect(&settings, &stop)?;
                load.trial(&mut cluster, scratch, order)?.failure.map_or(Ok(()), Err)
            });
            let diagnosis = catch_panic(|| self.diagnose(cluster, &selection)).flatten();
            done.raise();
            let written = writing.join();
            *run = Some(diagnosis?);
            written
        })
    }

    fn fill(&self, cluster: &mut Cluster, scratch: &mut Scratch) -> Result<Load> {
        let step = &self.step;
        let workload =
            Workload { readers: 0, replicas: self.brokers.len() as u32, ..step.workload };
        let mut load = Load::open(cluster, scratch, 0..self.layout.len() as i32, workload)?;
        let mut trials = Trials { cluster, scratch, load: &mut load, step };
        let (mut filled, cap) = (Vec::new(), MibPerSec::from_bytes_per_s(self.cap()));
        let mut rate = cap * FIRST_SHARE;
        for _ in 0..FILL.div_duration_f64(step.duration).ceil() as u32 {
            trials.add(&mut filled, rate, step.duration, false)?;
            let last = filled.last().expect("it was just added");
            if search::ends_search(last) {
                break;
            } else if search::passes(last, step.budget.into()) {
                rate = cap.min(rate * 2.0);
            } else if search::is_saturated(last) {
                // A slow broker gets no more than it has taken.
                rate = last.mib_per_s.max(rate * FIRST_SHARE).min(rate);
            }
        }
        match filled.iter().any(|trial| trial.out_of_space) {
            true => Err(failed!("the test needs more room than the disks or --max-bytes leave")),
            false => Ok(load),
        }
    }

    /// One that leaves a part open is made again, for longer.
    fn diagnose(&self, cluster: &mut Cluster, selection: &Selection) -> Result<Run> {
        let mut once = |duration| {
            let launched = Instant::now();
            let max_rate = Some(self.cap().min(diagnose::DEFAULT_RATE));
            let budget = Budget { duration, max_rate, ..Budget::default() };
            let experiment = diagnose::plan(cluster, selection, budget, &self.space.limiter, None)?;
            let run = judged(cli::diagnose::steps::measure(cluster, &experiment, &[], launched)?);
            cluster.stop().sleep(Duration::ZERO).map(|()| (run, experiment.duration))
        };
        let (run, duration) = once(None)?;
        match acceptance::is_open(self.brokers[0], &run.verdict) {
            true => Ok(once(Some(duration * 2))?.0),
            false => Ok(run),
        }
    }

    fn alone(
        &self,
        cluster: &mut Cluster,
        scratch: &mut Scratch,
        place: usize,
        figures: &mut BrokerFigures,
    ) -> Result<()> {
        console::note(&format!("Broker {} alone", figures.broker()));
        let (step, mut capacity) = (&self.step, figures.capacity.clone());
        let producers = step.workload.producers;
        let first = place as i32 * producers as i32;
        let load =
            &mut Load::open(cluster, scratch, first..first + producers as i32, capacity.workload)?;
        let mut trials = Trials { cluster, scratch, load, step };
        let cap = MibPerSec::from_bytes_per_s(self.cap());
        if place == 0 {
            trials.search(&mut capacity, cap * FIRST_SHARE)?;
        } else {
            // A peer has users, so it is not pushed on after it has missed the budget.
            let search = trials.search_from(cap * FIRST_SHARE, &capacity);
            while let Some(rate) = search.next_rise(&capacity.trials) {
                trials.add(&mut capacity.trials, rate, step.duration, false)?;
            }
        }
        if !capacity.trials.iter().any(search::ends_search) {
            let mut light = Vec::new();
            trials.add(&mut light, self.light_rate(producers), step.duration, false)?;
            let LoadTrial { request_ms, waits, .. } = &light[0];
            let times = request_ms.median().zip(waits.ping_ms);
            figures.append_ms = times.map(|(write, ping)| (write - ping).max(Millis::ZERO));
            figures.rtt_ms = waits.rtt_ms;
            figures.network = load.network(cluster, step.max_rate)?;
            capacity.network = Some(figures.network);
        }
        conclude(&mut capacity, None);
        figures.capacity = capacity;
        Ok(())
    }
}
