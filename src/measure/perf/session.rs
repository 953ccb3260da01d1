//! The work loop of a run.
//!
//! A *lane* is one thread that reads from one broker, with one fetch in flight at a time. Each
//! broker gets up to `--concurrency` lanes. A lane acquires a lease from the scheduler, reads its
//! partitions and releases it. Meanwhile the calling thread coordinates: it starts lanes, and looks
//! up the leaders and end offsets that the scheduler needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::kafka::cluster::{Cluster, OffsetSpec};
use crate::kafka::stop::Stop;
use crate::measure::perf::engine::pacer::Pacer;
use crate::measure::perf::engine::{LeaseRecorder, Reader, client, wire};
use crate::measure::perf::plan::Limits;
use crate::measure::perf::scheduler::{BrokerError, PendingLookups, Scheduler};
use crate::measure::{BrokerStats, PartitionEnd, Range, Recorder};
use crate::model::error::{Error, Result, failed};
use crate::model::{BrokerId, Engine, FetchOptions, lock};

/// How often the coordinating thread checks the scheduler while nothing wakes it.
const TICK: Duration = Duration::from_millis(50);
/// How long a request for metadata or offsets may hold up a run.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// A broker and the number of one of its lanes.
type LaneId = (BrokerId, u32);

/// Readers that stay connected from one reading to the next, as after a warm-up.
pub struct Session<'a> {
    pub cluster: &'a mut Cluster,
    options: FetchOptions,
    idle: BTreeMap<LaneId, Box<dyn Reader>>,
    clients: client::Pool,
    brokers: wire::Brokers,
}

struct Shared {
    scheduler: Mutex<Scheduler>,
    /// Wakes the lanes when there may be a lease for them.
    work: Condvar,
    /// Wakes the coordinating thread when a lane finds no lease.
    lane_idle: Condvar,
}

impl Shared {
    /// Runs `act` on the scheduler, then wakes the lanes.
    fn update<T>(&self, act: impl FnOnce(&mut Scheduler) -> T) -> T {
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
    ) -> Result<Vec<PartitionEnd>> {
        Ok(self.read_until(ranges, limits, recorder, &|| false)?.0)
    }

    /// As [`Session::read`], but also ends when `should_yield` returns true, and says whether it
    /// did.
    pub fn read_until(
        &mut self,
        ranges: &[Range],
        limits: Limits,
        recorder: &Recorder,
        should_yield: &dyn Fn() -> bool,
    ) -> Result<(Vec<PartitionEnd>, bool)> {
        let scheduler = Mutex::new(Scheduler::new(ranges, limits, Instant::now()));
        let shared = Shared { scheduler, work: Condvar::new(), lane_idle: Condvar::new() };
        let finished = Stop::default();
        let single_consumer = self.options.single_consumer;
        let mut pacers = BTreeMap::new();
        let mut pacer_of = |broker| {
            let rate = limits.rate?;
            let pacer =
                pacers.entry(broker).or_insert_with(|| Arc::new(Mutex::new(Pacer::new(rate))));
            Some(pacer.clone())
        };
        let outcome = thread::scope(|scope| {
            let shared = &shared;
            let finished = &finished;
            let mut running = Vec::new();
            let mut start = |lane: LaneId, mut reader: Box<dyn Reader>| {
                let (broker, _) = lane;
                let stats = recorder.stats(broker);
                let pacer = pacer_of(broker);
                let work = move || {
                    let pacer = pacer.as_deref();
                    run_lane(
                        broker,
                        &mut *reader,
                        single_consumer,
                        shared,
                        finished,
                        &stats,
                        pacer,
                    );
                    (lane, reader)
                };
                let thread = thread::Builder::new()
                    .name(format!("lane-{broker}"))
                    .spawn_scoped(scope, work)
                    .map_err(|e| failed!("cannot start a lane: {e}; lower --concurrency"))?;
                running.push(thread);
                Ok(())
            };
            let outcome = self.coordinate(shared, &mut start, should_yield);
            finished.raise();
            // Taking the lock first ensures that no lane misses the wake-up.
            shared.update(|_| ());
            for lane in running {
                let (lane, reader) =
                    lane.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                self.idle.insert(lane, reader);
            }
            outcome
        });
        match outcome {
            Ok(yielded) => Ok((lock(&shared.scheduler).endings(false, Instant::now()), yielded)),
            Err(Error::Interrupted) => {
                Ok((lock(&shared.scheduler).endings(true, Instant::now()), false))
            }
            Err(error) => Err(error),
        }
    }

    /// Starts lanes where work waits and does the scheduler's lookups, until the run is over.
    /// Returns whether `should_yield` ended it.
    fn coordinate(
        &mut self,
        shared: &Shared,
        start: &mut dyn FnMut(LaneId, Box<dyn Reader>) -> Result<()>,
        should_yield: &dyn Fn() -> bool,
    ) -> Result<bool> {
        let stop = self.cluster.stop().clone();
        let mut lanes = BTreeMap::<BrokerId, u32>::new();
        let mut next_lookup = Instant::now();
        loop {
            for (broker, waiting) in
                shared.update(|scheduler| scheduler.waiting().collect::<Vec<_>>())
            {
                let started = lanes.entry(broker).or_default();
                let more = (self.options.concurrency - *started).min(waiting as u32);
                for number in *started..*started + more {
                    start((broker, number), self.reader((broker, number))?)?;
                }
                *started += more;
            }
            let must_yield = should_yield();
            let guard = lock(&shared.scheduler);
            match guard.pending_lookups(Instant::now()) {
                None => return Ok(false),
                _ if stop.is_raised() => return Err(Error::Interrupted),
                _ if must_yield => return Ok(true),
                Some(lookups)
                    if lookups != PendingLookups::default() && Instant::now() >= next_lookup =>
                {
                    drop(guard);
                    next_lookup = self.look_up(lookups, shared);
                }
                _ => drop(shared.lane_idle.wait_timeout(guard, TICK)),
            }
        }
    }

    /// Does the lookups, and returns the earliest time for the next ones. If no broker responds,
    /// the partitions reach their timeout and report why.
    fn look_up(&mut self, lookups: PendingLookups, shared: &Shared) -> Instant {
        let started = Instant::now();
        let at = OffsetSpec::Latest(self.options.isolation_level);
        let mut topics = BTreeSet::from_iter(lookups.leaders);
        if let Ok(ends) =
            self.cluster.with_timeout(LOOKUP_TIMEOUT, |cluster| cluster.offsets(&lookups.ends, at))
        {
            shared.update(|scheduler| scheduler.update_ends(&ends, Instant::now()));
            topics.extend(
                ends.iter().filter(|(_, end)| end.is_err()).map(|(id, _)| id.topic.clone()),
            );
        }
        if topics.is_empty() {
            return Instant::now() + TICK.max(started.elapsed());
        }
        let _ = self
            .cluster
            .with_timeout(LOOKUP_TIMEOUT, |cluster| cluster.refresh(Some(&Vec::from_iter(topics))));
        // A broker may have come back at another address.
        lock(&self.brokers).clone_from(&self.cluster.topology().brokers);
        shared
            .update(|scheduler| scheduler.update_leaders(self.cluster.topology(), Instant::now()));
        Instant::now() + 4 * TICK
    }

    fn reader(&mut self, lane: LaneId) -> Result<Box<dyn Reader>> {
        if let Some(reader) = self.idle.remove(&lane) {
            return Ok(reader);
        }
        lock(&self.brokers).insert(lane.0, self.cluster.topology().brokers[&lane.0].clone());
        let settings = self.cluster.settings();
        let stop = self.cluster.stop();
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
    single_consumer: bool,
    shared: &Shared,
    finished: &Stop,
    stats: &Mutex<BrokerStats>,
    pacer: Option<&Mutex<Pacer>>,
) {
    let mut guard = lock(&shared.scheduler);
    while !finished.is_raised() {
        let Some(mut lease) = guard.acquire(broker, single_consumer, Instant::now()) else {
            shared.lane_idle.notify_one();
            // Fetches do not fall due while there is nothing to read.
            if let Some(pacer) = pacer
                && !guard.is_reading(broker)
            {
                lock(pacer).restart();
            }
            guard = shared.work.wait(guard).unwrap_or_else(PoisonError::into_inner);
            continue;
        };
        drop(guard);
        let mut recorder = LeaseRecorder::new(stats, pacer);
        let broker_error = reader.read(&mut lease, &mut recorder).err();
        recorder.close(&lease);
        guard = lock(&shared.scheduler);
        let interrupted = broker_error == Some(BrokerError::Interrupted);
        guard.release(lease, broker_error, Instant::now());
        if interrupted {
            return;
        }
    }
}
