//! The work loop of a run.
//!
//! A *lane* is one thread that reads from one broker, with one fetch in flight at a time. Each
//! broker gets up to `--concurrency` lanes. A lane acquires a lease from the scheduler, reads its
//! partitions and releases it. Meanwhile the calling thread coordinates: it starts lanes, and looks
//! up the leaders and end offsets that the scheduler needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use super::review;
use crate::kafka::cluster::{Cluster, OffsetSpec};
use crate::kafka::rdkafka::with_servers;
use crate::measure::perf::engine::dead_path::PastDeadPaths;
use crate::measure::perf::engine::pacer::Pacer;
use crate::measure::perf::engine::{LeaseRecorder, Reader, client, wire};
use crate::measure::perf::plan::Limits;
use crate::measure::perf::scheduler::{BrokerError, PendingLookups, Scheduler};
use crate::measure::{BrokerStats, PartitionEnd, Range, Recorder};
use crate::model::error::{Error, Result, failed};
use crate::model::{BrokerId, Engine, FetchOptions, ProblemKind, lock};
use crate::system::clock::Instant;
use crate::system::stop::Stop;
use crate::system::{limits, runtime};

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
    has_remote_ranges: bool,
    /// Whether this host has two cores for each lane.
    has_spare_cores: bool,
}

struct Shared {
    scheduler: Mutex<Scheduler>,
    /// Wakes the lanes when there may be a lease for them.
    work: Condvar,
    /// Wakes the coordinating thread when a lane finds no lease.
    lane_idle: Condvar,
    finished: Stop,
}

/// How the work loop ended.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Finished,
    Yielded,
    /// By a signal, or by a failure of this host or this program.
    CutShort,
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
            has_remote_ranges: false,
            has_spare_cores: false,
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
        require_open_files(ranges, &self.options, self.cluster)?;
        let lanes: usize = lanes_by_broker(ranges, &self.options).values().sum();
        self.has_spare_cores =
            thread::available_parallelism().is_ok_and(|cores| cores.get() >= 2 * lanes);
        let scheduler = Mutex::new(Scheduler::new(ranges, limits, Instant::now()));
        let shared = Shared {
            scheduler,
            work: Condvar::new(),
            lane_idle: Condvar::new(),
            finished: Stop::default(),
        };
        if !self.has_remote_ranges && ranges.iter().any(Range::is_remote) {
            // These readers were made without a connection for tiered storage.
            self.idle.clear();
            self.has_remote_ranges = true;
        }
        let single_consumer = self.options.single_consumer;
        let mut pacers = BTreeMap::new();
        let mut pacer_of = |broker| {
            let rate = limits.rate?;
            let pacer =
                pacers.entry(broker).or_insert_with(|| Arc::new(Mutex::new(Pacer::new(rate))));
            Some(pacer.clone())
        };
        let end = thread::scope(|scope| {
            let shared = &shared;
            let mut running = Vec::new();
            let mut start = |lane: LaneId, mut reader: Box<dyn Reader>| {
                let (broker, _) = lane;
                let stats = recorder.stats(broker);
                let pacer = pacer_of(broker);
                let work = move || {
                    let pacer = pacer.as_deref();
                    recorder.guard(|| {
                        run_lane(broker, &mut *reader, single_consumer, shared, &stats, pacer)
                    })?;
                    Some((lane, reader))
                };
                running.push(limits::spawn_scoped(scope, &format!("lane-{broker}"), work)?);
                Ok(())
            };
            let end =
                recorder.guard(|| self.coordinate(shared, &mut start, recorder, should_yield));
            shared.finished.raise();
            // Taking the lock first ensures that no lane misses the wake-up.
            shared.update(|scheduler| scheduler.recall_leases());
            self.idle.extend(running.into_iter().filter_map(|lane| lane.join().ok()?));
            end.unwrap_or(End::CutShort)
        });
        let mut endings = lock(&shared.scheduler).endings(end == End::CutShort, Instant::now());
        if end != End::CutShort {
            self.cluster.with_timeout(LOOKUP_TIMEOUT, |cluster| {
                recorder.guard(|| review::endings(&mut endings, cluster, self.options.engine))
            });
        }
        Ok((endings, end == End::Yielded))
    }

    /// Starts lanes where work waits and does the scheduler's lookups, until the run is over.
    fn coordinate(
        &mut self,
        shared: &Shared,
        start: &mut dyn FnMut(LaneId, Box<dyn Reader>) -> Result<()>,
        recorder: &Recorder,
        should_yield: &dyn Fn() -> bool,
    ) -> Result<End> {
        let stop = self.cluster.stop().clone();
        let mut lanes = BTreeMap::<BrokerId, u32>::new();
        let mut next_lookup = Instant::now();
        loop {
            let waiting: Vec<_> = lock(&shared.scheduler).waiting().collect();
            if !waiting.is_empty() {
                shared.work.notify_all();
            }
            for (broker, waiting) in waiting {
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
                _ if recorder.failure().is_some() => return Ok(End::CutShort),
                None => return Ok(End::Finished),
                _ if stop.is_raised() => return Ok(End::CutShort),
                _ if must_yield => return Ok(End::Yielded),
                Some(lookups)
                    if lookups != PendingLookups::default() && Instant::now() >= next_lookup =>
                {
                    drop(guard);
                    next_lookup = self.look_up(lookups, shared)?;
                }
                _ => drop(shared.lane_idle.wait_timeout(guard, TICK)),
            }
        }
    }

    /// Does the lookups, and returns the earliest time for the next ones. If no broker responds,
    /// the partitions reach their timeout and report why.
    fn look_up(&mut self, lookups: PendingLookups, shared: &Shared) -> Result<Instant> {
        let started = Instant::now();
        let at = OffsetSpec::Latest(self.options.isolation_level);
        let ends = match self
            .cluster
            .with_timeout(LOOKUP_TIMEOUT, |cluster| cluster.offsets(&lookups.ends, at))
        {
            Ok(ends) => ends,
            Err(error @ (Error::Exhausted(_) | Error::Interrupted)) => return Err(error),
            Err(error) => {
                let problem = ProblemKind::Other.because(error.to_string());
                lookups.ends.into_iter().map(|id| (id, Err(problem.clone()))).collect()
            }
        };
        shared.update(|scheduler| scheduler.update_ends(&ends, Instant::now()));
        let mut topics = BTreeSet::from_iter(lookups.leaders);
        topics.extend(ends.into_iter().filter(|(_, end)| end.is_err()).map(|(id, _)| id.topic));
        if topics.is_empty() {
            return Ok(Instant::now() + TICK.max(started.elapsed()));
        }
        let refresh = |cluster: &mut Cluster| cluster.refresh(Some(&Vec::from_iter(topics)));
        if let Err(error @ Error::Exhausted(_)) = self.cluster.with_timeout(LOOKUP_TIMEOUT, refresh)
        {
            return Err(error);
        }
        // A broker may have come back at another address.
        lock(&self.brokers).clone_from(&self.cluster.topology().brokers);
        shared
            .update(|scheduler| scheduler.update_leaders(self.cluster.topology(), Instant::now()));
        Ok(Instant::now() + 4 * TICK)
    }

    fn reader(&mut self, lane: LaneId) -> Result<Box<dyn Reader>> {
        if let Some(reader) = self.idle.remove(&lane) {
            return Ok(reader);
        }
        // librdkafka may have found a partition on a broker that has joined since we last asked.
        if !self.cluster.topology().brokers.contains_key(&lane.0) {
            self.cluster.refresh(Some(&[]))?;
        }
        let broker = self.cluster.topology().brokers.get(&lane.0);
        let broker =
            broker.ok_or_else(|| failed!("the cluster does not list broker {}", lane.0))?;
        lock(&self.brokers).insert(lane.0, broker.clone());
        let settings = self.cluster.settings();
        let stop = self.cluster.stop();
        let reader: Box<dyn Reader> = match self.options.engine {
            Engine::Wire => Box::new(wire::WireReader::new(
                settings,
                lane.0,
                &self.brokers,
                self.options,
                self.has_spare_cores,
                stop,
            )?),
            Engine::Client => Box::new(self.clients.reader(
                lane,
                &with_servers(settings, [broker]),
                self.options,
                self.has_remote_ranges,
                stop,
            )?),
        };
        Ok(Box::new(PastDeadPaths {
            reader,
            settings: settings.clone(),
            brokers: self.brokers.clone(),
            options: self.options,
            stop: stop.clone(),
            has_retried: false,
        }))
    }
}

fn run_lane(
    broker: BrokerId,
    reader: &mut dyn Reader,
    single_consumer: bool,
    shared: &Shared,
    stats: &Mutex<BrokerStats>,
    pacer: Option<&Mutex<Pacer>>,
) -> Result<()> {
    let mut guard = lock(&shared.scheduler);
    let mut is_idle = false;
    while !shared.finished.is_raised() {
        let Some(mut lease) = guard.acquire(broker, single_consumer, Instant::now()) else {
            // Only once, or the coordinating thread and an idle lane would wake each other for ever.
            if !std::mem::replace(&mut is_idle, true) {
                shared.lane_idle.notify_one();
            }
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
        is_idle = false;
        let mut recorder = LeaseRecorder::new(stats, pacer, &lease);
        let broker_error = reader.read(&mut lease, &mut recorder).err();
        recorder.close(&lease);
        guard = lock(&shared.scheduler);
        guard.release(lease, broker_error.clone(), Instant::now());
        match broker_error {
            Some(BrokerError::Exhausted(exhausted)) => return Err(exhausted.into()),
            Some(BrokerError::Interrupted) => break,
            _ => {}
        }
    }
    Ok(())
}

fn lanes_by_broker(ranges: &[Range], options: &FetchOptions) -> BTreeMap<BrokerId, usize> {
    let most = options.concurrency as usize;
    let mut lanes = BTreeMap::new();
    for leader in ranges.iter().filter_map(|range| range.leader) {
        let count = lanes.entry(leader).or_default();
        *count = if options.split { most } else { most.min(*count + 1) };
    }
    lanes
}

/// Fails unless this process may open the files that the lanes for `ranges` need.
fn require_open_files(ranges: &[Range], options: &FetchOptions, cluster: &Cluster) -> Result<()> {
    let lanes = lanes_by_broker(ranges, options);
    let all_lanes: usize = lanes.values().sum();
    let of_lanes = match options.engine {
        Engine::Wire => all_lanes * (1 + runtime::OPEN_FILES),
        // A client has a pipe for each broker of the cluster, each bootstrap address, one more
        // and itself, and a connection for its metadata.
        Engine::Client => {
            let pipes = cluster.topology().brokers.len() + cluster.settings().bootstrap.len() + 2;
            let clients = lanes.values().max().unwrap_or(&0);
            let kinds = 1 + usize::from(ranges.iter().any(Range::is_remote));
            kinds * (all_lanes + clients * (2 * pipes + 1))
        }
    };
    limits::require_open_files(
        of_lanes + lanes.len(),
        "lower --concurrency or choose fewer --brokers",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::config::Settings;
    use crate::measure::perf::scheduler::Lease;
    use crate::measure::{Selection, perf};

    struct Panicking;

    impl Reader for Panicking {
        fn read(&mut self, _: &mut Lease, _: &mut LeaseRecorder) -> Result<(), BrokerError> {
            thread::sleep(Duration::from_millis(500));
            panic!("a bug in a lane")
        }
    }

    #[test]
    fn a_panic_in_a_lane_ends_the_run_with_what_was_measured() {
        let fake = lab::FakeCluster::start(2);
        let settings = Settings::plaintext(&fake.bootstrap()).unwrap();
        let mut cluster = Cluster::connect(&settings, &Stop::default()).unwrap();
        let options = FetchOptions {
            engine: Engine::Wire,
            start_over: true,
            messages: Some(u64::MAX),
            ..FetchOptions::default()
        };
        let selection = Selection { topics: vec!["orders".into()], ..Selection::default() };
        let plan = perf::plan(&mut cluster, &selection, &options).unwrap();
        let mut session = Session::new(&mut cluster, &options);
        session.idle.insert((BrokerId(2), 0), Box::new(Panicking));
        let recorder = Recorder::start(2, false, false);
        let endings = session.read(&plan.ranges, plan.limits(&options), &recorder).unwrap();
        let run = recorder.finish(endings, cluster.topology());
        assert!(run.is_incomplete() && run.warnings[0].message.contains("a bug in a lane"));
        assert!(run.partitions[0].volume.records > 0 && !run.partitions[1].outcome.is_failure());
    }
}
