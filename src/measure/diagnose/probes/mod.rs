//! The probes of `diagnose`, one file or directory for each.
//!
//! The replica reads set the pace and end the run. Every other probe runs beside them on a thread
//! of its own, so that none delays another's clock readings.

mod cached_records;
mod flows;
mod log_ends;
mod log_locks;
mod mtu;
mod parallel_reads;
mod ping;
mod preload;
mod remote_reads;
mod replica_reads;
mod tracker;
pub(super) mod transfers;
mod writes;

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, join_all};

use super::limiter::{BrokerLimiter, Held, Use};
use super::plan::Experiment;
use super::write_topic::Writes;
use crate::kafka::cluster::Cluster;
use crate::kafka::config::Settings;
use crate::kafka::protocol::{ProtocolError, SocketOptions};
use crate::measure::Recorder;
use crate::model::error::{Result, catch_panic};
use crate::model::{
    Broker, BrokerId, BrokerProbeStats, Millis, Observation, ParallelRead, ProbeResults, Problem,
    Seconds, Written, lock,
};
use crate::system::clock::{self, Instant};
use crate::system::limits;
use crate::system::runtime::runtime;
use crate::system::stop::Stop;
use tracker::Tracker;
use transfers::Allowances;

/// A probe is dropped when the run ends, so it records each observation at once.
type Probe = for<'a> fn(&'a Context<'_>) -> LocalBoxFuture<'a, ()>;

static BACKGROUND_PROBES: &[Probe] = &[
    ping::run,
    flows::run,
    mtu::run,
    parallel_reads::run,
    remote_reads::run,
    log_ends::run,
    log_locks::run,
    writes::run,
];

/// How long a broker may take over one request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a broker is left alone after a failure.
const BACKOFF: Duration = Duration::from_secs(1);
/// How long a round that is under way at the end may take to finish.
const LAST_ROUND_TIMEOUT: Duration = Duration::from_secs(1);

/// A broker that is silent at the end is waited for until its silence is this long. Only then does
/// it count as unreachable, and not as pausing.
const LONGEST_PAUSE: Seconds = Seconds(8.0);

/// What a probe works with, and where it records what it saw.
struct Context<'a> {
    settings: &'a Settings,
    /// In the order of their ids.
    brokers: Vec<&'a Broker>,
    experiment: &'a Experiment,
    recorder: &'a Recorder,
    results: Mutex<ProbeResults>,
    /// The brokers whose silence has ended on one connection. A pause is recorded only once the
    /// other has its response too.
    resuming: Mutex<BTreeSet<BrokerId>>,
    /// The brokers whose largest packet size is being searched for.
    searching: Mutex<BTreeSet<BrokerId>>,
    /// In the order of `brokers`.
    allowances: Vec<Allowances>,
    tracker: Mutex<Tracker<'a>>,
    written: Mutex<Option<Written>>,
}

/// The most connections that the probes have open at once.
pub fn open_files(brokers: usize) -> usize {
    // Two each for pings, locks and writes, three for reads, one for log ends, and one is open at times.
    11 * brokers
        + (7 * brokers).min(flows::AT_ONCE + mtu::BROKERS_AT_ONCE)
        + ParallelRead::MAX_CONNECTIONS * brokers.min(parallel_reads::BROKERS_AT_ONCE)
}

/// Probes until `is_decided` or the end of the duration. After a stop it returns what it has.
pub fn run(
    cluster: &Cluster,
    experiment: &Experiment,
    recorder: &Recorder,
    is_decided: impl Fn(ProbeResults) -> bool,
) -> Result<ProbeResults> {
    let context = Context::new(cluster, experiment, recorder);
    let own_runtime = runtime()?;
    context.beside(BACKGROUND_PROBES, || {
        recorder.guard(|| {
            own_runtime.block_on(cluster.stop().or(async {
                let deadline = recorder.origin() + experiment.duration + LAST_ROUND_TIMEOUT;
                let is_decided = || {
                    !context.may_be_pausing()
                        && lock(&context.searching).is_empty()
                        && is_decided(context.snapshot())
                };
                clock::timeout_at(deadline, replica_reads::run(&context, is_decided)).await;
                clock::timeout(LONGEST_PAUSE.duration(), async {
                    while context.may_be_pausing() && recorder.failure().is_none() {
                        clock::sleep(Duration::from_millis(10)).await;
                    }
                })
                .await
            }))
        })
    })?;
    Ok(context.snapshot())
}

/// Runs only the probes that watch others write, for as long as `write` does.
pub fn watch_writes<T>(
    cluster: &Cluster,
    experiment: &Experiment,
    recorder: &Recorder,
    write: impl FnOnce() -> T,
) -> Result<(T, ProbeResults)> {
    let context = Context::new(cluster, experiment, recorder);
    let written = context.beside(&[log_ends::run, log_locks::run], write)?;
    Ok((written, context.snapshot()))
}

/// `mean`, give or take half, so that a probe cannot fall in step with what it samples.
fn jittered(mean: Duration) -> Duration {
    mean.mul_f64(0.5 + fastrand::f64())
}

impl<'a> Context<'a> {
    fn new(cluster: &'a Cluster, experiment: &'a Experiment, recorder: &'a Recorder) -> Self {
        let ids = &experiment.scope.brokers;
        let unreached = &experiment.scope.unreached;
        let stats = |&id| BrokerProbeStats {
            is_identified: experiment.scope.identified.contains(&id),
            profile: experiment.profiles.get(&id).cloned(),
            ..BrokerProbeStats::new(id)
        };
        let written =
            |writes: &Writes| Written { topic: writes.topic.clone(), ..Written::default() };
        Self {
            settings: cluster.settings(),
            brokers: ids.iter().map(|id| &cluster.topology().brokers[id]).collect(),
            experiment,
            recorder,
            results: Mutex::new(ProbeResults {
                max_rate: experiment.max_rate,
                seed: experiment.seed,
                ping_interval_s: ping::interval(ids.len()).into(),
                remote: experiment.remote.iter().map(|range| range.id.clone()).collect(),
                uncovered: experiment.uncovered(),
                absent: unreached.absent.iter().copied().collect(),
                without_listener: unreached.without_listener.iter().copied().collect(),
                wrong_addresses: unreached.wrong_addresses.clone(),
                broker_stats: ids.iter().map(stats).collect(),
                ..ProbeResults::default()
            }),
            resuming: Mutex::default(),
            searching: Mutex::default(),
            allowances: ids
                .iter()
                .map(|&id| Allowances::new(experiment, id, recorder.origin()))
                .collect(),
            tracker: Mutex::new(Tracker::new(&experiment.state, log_ends::interval(ids.len()))),
            written: Mutex::new(experiment.writes.as_ref().map(written)),
        }
    }

    /// Runs each of `probes` on a thread of its own until `work` is done.
    fn beside<T>(&self, probes: &[Probe], work: impl FnOnce() -> T) -> Result<T> {
        let runtimes = probes.iter().map(|_| runtime()).collect::<Result<Vec<_>>>()?;
        let finished = Stop::default();
        std::thread::scope(|scope| {
            for (probe, runtime) in probes.iter().zip(&runtimes) {
                let run = || self.recorder.guard(|| runtime.block_on(finished.or(probe(self))));
                self.recorder.guard(|| limits::spawn_scoped(scope, "probe", run));
            }
            let done = catch_panic(work);
            finished.raise();
            done
        })
    }

    /// Records that `probe` took `time` on `broker`, from `started` on.
    fn observe(
        &self,
        probe: &str,
        broker: BrokerId,
        source_port: Option<u16>,
        started: Instant,
        time: Duration,
    ) {
        let at_s = self.since_start(started);
        lock(&self.results).observations.push(Observation {
            probe: probe.into(),
            broker,
            source_port,
            at_s,
            ms: time.into(),
        });
    }

    /// Describes a failure to talk to `broker`; `None` if it is this host's own, which ends the run.
    fn problem(&self, broker: &Broker, why: &ProtocolError) -> Option<Problem> {
        if let ProtocolError::Exhausted(exhausted) = *why {
            self.recorder.fail(exhausted.into());
            return None;
        }
        Some(why.problem(broker))
    }

    /// Only that no request gets through is held against the broker here.
    fn note(&self, broker: BrokerId, Problem { kind, message }: Problem) {
        match kind.is_unreachable() {
            true => self.with_broker_stats(broker, |stats| {
                stats.problem = Some(message);
                stats.problem_kind = Some(kind);
            }),
            false => lock(&self.results).problem = Some(message),
        }
    }

    /// Whether a broker that has responded before is silent now and may yet come back, or is just
    /// coming back.
    fn may_be_pausing(&self) -> bool {
        let results = lock(&self.results);
        let now = self.since_start(Instant::now()) - results.ping_interval_s;
        let mut responses = results.broker_stats.iter().filter_map(|stats| stats.last_response_s);
        responses.any(|at| (ping::SILENT_AFTER..LONGEST_PAUSE).contains(&(now - at)))
            || !lock(&self.resuming).is_empty()
    }

    fn with_broker_stats<T>(
        &self,
        broker: BrokerId,
        act: impl FnOnce(&mut BrokerProbeStats) -> T,
    ) -> T {
        act(&mut lock(&self.results).broker_stats[self.index(broker)])
    }

    fn allowances(&self, broker: BrokerId) -> &Allowances {
        &self.allowances[self.index(broker)]
    }

    fn limiter(&self, broker: BrokerId) -> &BrokerLimiter {
        &self.allowances(broker).limiter
    }

    /// Waits for its turn, and connects. The caller runs only while that use is allowed.
    async fn connect(&self, broker: &Broker, purpose: Use) -> Result<Held, ProtocolError> {
        let limiter = self.limiter(broker.id);
        let turn = match purpose {
            // While these wait, so do the pings, or the same probe of other brokers.
            Use::Control | Use::Other => limiter.turn_or_yield(purpose).await?,
            _ => limiter.turn(purpose).await,
        };
        turn.connect(self.settings, &broker.address, REQUEST_TIMEOUT, SocketOptions::default())
            .await
    }

    /// Runs `probe` on all brokers at once, and on one again after it has failed or had to let go of its
    /// connections. What a failure says about the broker is left to the pings.
    async fn on_each_broker(
        &self,
        purpose: Use,
        probe: impl AsyncFn(&Broker) -> Result<(), ProtocolError>,
    ) {
        join_all(self.brokers.iter().map(async |broker| {
            while let Err(why) = self.limiter(broker.id).while_allowed(purpose, probe(broker)).await
                && self.problem(broker, &why).is_some()
                && why.is_transient()
            {
                clock::sleep(BACKOFF).await;
            }
        }))
        .await;
    }

    fn index(&self, broker: BrokerId) -> usize {
        self.brokers.binary_search_by_key(&broker, |broker| broker.id).expect("it is in scope")
    }

    fn since_start(&self, moment: Instant) -> Seconds {
        Millis::from(moment - self.recorder.origin()).seconds()
    }

    fn snapshot(&self) -> ProbeResults {
        let write_path = lock(&self.tracker).snapshot(self.experiment, lock(&self.written).clone());
        let mut results = lock(&self.results).clone();
        for stats in &mut results.broker_stats {
            stats.limits = self.experiment.limits_of(stats.broker);
        }
        ProbeResults {
            elapsed_s: self.since_start(Instant::now()),
            write_path: Some(write_path),
            ..results
        }
    }
}
