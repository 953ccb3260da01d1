//! The one work loop: lanes take turns from the board while this thread keeps it informed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::kafka::cluster::{At, Cluster};
use crate::kafka::stop::Stop;
use crate::measure::perf::engine::pacer::Pacer;
use crate::measure::perf::engine::{Meter, Reader, client, wire};
use crate::measure::perf::plan::Limits;
use crate::measure::perf::scheduler::{BrokerError, Need, Scheduler};
use crate::measure::{BrokerStats, Ending, Range, Recorder};
use crate::model::error::{Error, Result, failed};
use crate::model::{BrokerId, Engine, FetchOptions, lock};

/// How often the board is looked at while nothing happens.
const TICK: Duration = Duration::from_millis(50);
/// How long a question to the cluster may hold up a run.
const BRIEF: Duration = Duration::from_secs(2);

/// A broker and the number of one of its lanes.
type Lane = (BrokerId, u32);

/// Readers that stay connected from one reading to the next, as after a warm-up.
pub struct Session<'a> {
    pub cluster: &'a mut Cluster,
    options: FetchOptions,
    idle: BTreeMap<Lane, Box<dyn Reader>>,
    clients: client::Pool,
    brokers: wire::Brokers,
}

struct Shared {
    scheduler: Mutex<Scheduler>,
    /// Wakes the lanes when there may be a turn for them.
    work: Condvar,
    /// Wakes the keeper when a lane has run out of turns.
    news: Condvar,
}

impl Shared {
    fn scheduler<T>(&self, act: impl FnOnce(&mut Scheduler) -> T) -> T {
        let result = act(&mut lock(&self.scheduler));
        self.work.notify_all();
        result
    }
}

impl<'a> Session<'a> {
    pub fn new(cluster: &'a mut Cluster, options: &FetchOptions) -> Self {
        Self {
            cluster,
            options: *options,
            idle: BTreeMap::new(),
            clients: client::Pool::default(),
            brokers: Default::default(),
        }
    }

    /// Reads `ranges` until a limit or the stop, and says how each partition ended.
    pub fn read(
        &mut self,
        ranges: &[Range],
        limits: Limits,
        recorder: &Recorder,
    ) -> Result<Vec<Ending>> {
        Ok(self.read_until(ranges, limits, recorder, &|| false)?.0)
    }

    /// As [`Session::read`], but it also ends when `yields` says so, and tells whether it did.
    pub fn read_until(
        &mut self,
        ranges: &[Range],
        limits: Limits,
        recorder: &Recorder,
        yields: &dyn Fn() -> bool,
    ) -> Result<(Vec<Ending>, bool)> {
        let scheduler = Mutex::new(Scheduler::new(ranges, limits, Instant::now()));
        let shared = Shared { scheduler, work: Condvar::new(), news: Condvar::new() };
        let over = Stop::default();
        let (together, rate, mut pacers) =
            (self.options.single_consumer, limits.rate, BTreeMap::new());
        let kept = thread::scope(|scope| {
            let mut running = Vec::new();
            let mut start = |lane: Lane, mut reader: Box<dyn Reader>| {
                let (shared, over, stats) = (&shared, &over, recorder.stats(lane.0));
                let pacer = rate.map(|rate| {
                    pacers
                        .entry(lane.0)
                        .or_insert_with(|| Arc::new(Mutex::new(Pacer::new(rate))))
                        .clone()
                });
                let work = move || {
                    run_lane(
                        lane.0,
                        &mut *reader,
                        together,
                        shared,
                        over,
                        &stats,
                        pacer.as_deref(),
                    );
                    (lane, reader)
                };
                let thread = thread::Builder::new().name(format!("lane-{}", lane.0));
                let spawned = thread.spawn_scoped(scope, work);
                running.push(
                    spawned
                        .map_err(|e| failed!("cannot start a lane: {e}; lower --concurrency"))?,
                );
                Ok(())
            };
            let kept = self.keep(&shared, &mut start, yields);
            over.raise();
            shared.scheduler(|_| ());
            for lane in running {
                let (lane, reader) =
                    lane.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                self.idle.insert(lane, reader);
            }
            kept
        });
        match kept {
            Ok(yielded) => Ok((lock(&shared.scheduler).endings(false, Instant::now()), yielded)),
            Err(Error::Interrupted) => {
                Ok((lock(&shared.scheduler).endings(true, Instant::now()), false))
            }
            Err(error) => Err(error),
        }
    }

    /// Starts lanes where work waits and answers the board's needs, until the run is over.
    fn keep(
        &mut self,
        shared: &Shared,
        start: &mut dyn FnMut(Lane, Box<dyn Reader>) -> Result<()>,
        yields: &dyn Fn() -> bool,
    ) -> Result<bool> {
        let stop = self.cluster.stop().clone();
        let mut lanes = BTreeMap::<BrokerId, u32>::new();
        let mut next_question = Instant::now();
        loop {
            for (broker, waiting) in
                shared.scheduler(|scheduler| scheduler.waiting().collect::<Vec<_>>())
            {
                let started = lanes.entry(broker).or_default();
                let more = (self.options.concurrency - *started).min(waiting as u32);
                for number in *started..*started + more {
                    start((broker, number), self.reader((broker, number))?)?;
                }
                *started += more;
            }
            let must_yield = yields();
            let guard = lock(&shared.scheduler);
            match guard.need(Instant::now()) {
                None => return Ok(false),
                _ if stop.is_raised() => return Err(Error::Interrupted),
                _ if must_yield => return Ok(true),
                Some(need) if need != Need::default() && Instant::now() >= next_question => {
                    drop(guard);
                    next_question = self.answer(need, shared);
                }
                _ => drop(shared.news.wait_timeout(guard, TICK)),
            }
        }
    }

    /// Returns when the cluster may be asked again. If nobody answers, the partitions run into
    /// their timeout and say why.
    fn answer(&mut self, need: Need, shared: &Shared) -> Instant {
        let (asked, at) = (Instant::now(), At::Latest(self.options.isolation_level));
        let mut topics = BTreeSet::from_iter(need.leaders);
        if let Ok(ends) = self.cluster.briefly(BRIEF, |cluster| cluster.offsets(&need.ends, at)) {
            shared.scheduler(|scheduler| scheduler.extend(&ends, Instant::now()));
            topics.extend(
                ends.iter().filter(|(_, end)| end.is_err()).map(|(id, _)| id.topic.clone()),
            );
        }
        if topics.is_empty() {
            return Instant::now() + TICK.max(asked.elapsed());
        }
        let _ =
            self.cluster.briefly(BRIEF, |cluster| cluster.refresh(Some(&Vec::from_iter(topics))));
        // A broker may have come back at another address.
        lock(&self.brokers).clone_from(&self.cluster.topology().brokers);
        shared.scheduler(|scheduler| scheduler.relocate(self.cluster.topology(), Instant::now()));
        Instant::now() + 4 * TICK
    }

    fn reader(&mut self, lane: Lane) -> Result<Box<dyn Reader>> {
        if let Some(reader) = self.idle.remove(&lane) {
            return Ok(reader);
        }
        lock(&self.brokers).insert(lane.0, self.cluster.topology().brokers[&lane.0].clone());
        let (settings, stop) = (self.cluster.settings(), self.cluster.stop());
        Ok(match self.options.engine {
            Engine::Wire => Box::new(wire::WireReader::new(
                settings,
                lane.0,
                &self.brokers,
                self.options,
                stop,
            )?),
            Engine::Client => {
                Box::new(self.clients.reader(lane.1, settings, lane.0, self.options, stop)?)
            }
        })
    }
}

fn run_lane(
    broker: BrokerId,
    reader: &mut dyn Reader,
    together: bool,
    shared: &Shared,
    over: &Stop,
    stats: &Mutex<BrokerStats>,
    pacer: Option<&Mutex<Pacer>>,
) {
    let mut guard = lock(&shared.scheduler);
    while !over.is_raised() {
        let Some(mut lease) = guard.take(broker, together, Instant::now()) else {
            shared.news.notify_one();
            // Fetches do not fall due while there is nothing to read.
            pacer
                .iter()
                .filter(|_| !guard.is_reading(broker))
                .for_each(|pacer| lock(pacer).restart());
            guard = shared.work.wait(guard).unwrap_or_else(PoisonError::into_inner);
            continue;
        };
        drop(guard);
        let mut meter = Meter::new(stats, pacer);
        let broker_error = reader.read(&mut lease, &mut meter).err();
        meter.close(&lease);
        guard = lock(&shared.scheduler);
        let interrupted = broker_error == Some(BrokerError::Interrupted);
        guard.give_back(lease, broker_error, Instant::now());
        if interrupted {
            return;
        }
    }
}
