//! The probes that never rest during a watch: a few pings and small transfers a second to each
//! broker, and the list of brokers. They only send samples, and never wait for their reader.

mod members;
mod pings;
mod transfers;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::task::{JoinHandle, LocalSet, spawn_local};

use super::limiter::{BrokerLimiter, Held, Limiter, Use};
use super::plan::{Experiment, Target};
use crate::kafka::config::Settings;
use crate::kafka::protocol::{ProtocolError, SocketOptions};
use crate::model::error::Result;
use crate::model::{Address, BrokerId, Seconds, Seen, Topology, WatchSample, lock, unix_time};
use crate::system::clock::{self, Instant};
use crate::system::limits;
use crate::system::runtime::runtime;
use crate::system::stop::Stop;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// After a refused login, since many could lock the user out.
const LONG_BACKOFF: Duration = Duration::from_secs(60);

/// They end when this is dropped.
pub struct LightProbes {
    shared: Arc<Shared>,
}

struct Shared {
    settings: Settings,
    samples: Sender<WatchSample>,
    plan: Mutex<Plan>,
    stop: Stop,
}

#[derive(Default)]
struct Plan {
    brokers: BTreeMap<BrokerId, Watched>,
    /// Whether a broker that joins is watched too.
    has_all_brokers: bool,
    /// Bytes per second each way, for each broker.
    rate: f64,
    limiter: Limiter,
}

struct Watched {
    address: Address,
    /// What to read from it.
    target: Option<Target>,
    left_at: Option<Instant>,
}

impl LightProbes {
    /// They are idle until [`Self::follow`].
    pub fn start(settings: &Settings, samples: Sender<WatchSample>) -> Result<Self> {
        let shared = Shared {
            settings: settings.clone(),
            samples,
            plan: Mutex::default(),
            stop: Stop::default(),
        };
        let probes = Self { shared: Arc::new(shared) };
        let (shared, runtime) = (probes.shared.clone(), runtime()?);
        limits::spawn("light probes", move || {
            let _ = LocalSet::new().block_on(&runtime, shared.stop.or(probe_each(&shared)));
        })?;
        let shared = probes.shared.clone();
        limits::spawn("members", move || drop(members::follow(&shared)))?;
        Ok(probes)
    }

    /// Probes the brokers of `experiment` too, and reads what it reads.
    pub fn follow(&self, experiment: &Experiment, topology: &Topology) {
        let mut plan = lock(&self.shared.plan);
        let is_first = plan.brokers.is_empty();
        plan.has_all_brokers = experiment.scope.has_all_brokers;
        plan.rate = experiment.light_rate();
        plan.limiter = experiment.limiter.clone();
        for broker in experiment.scope.brokers.iter().filter_map(|id| topology.brokers.get(id)) {
            let has_joined = plan.has_all_brokers && !is_first;
            let watched = plan.brokers.entry(broker.id).or_insert_with(|| {
                if has_joined {
                    self.shared.send(broker.id, now(), Seen::Joined);
                }
                Watched { address: broker.address.clone(), target: None, left_at: None }
            });
            watched.target = experiment.largest_on(broker.id).cloned();
        }
    }
}

impl Drop for LightProbes {
    fn drop(&mut self) {
        self.shared.stop.raise();
    }
}

fn now() -> Seconds {
    unix_time(jiff::Timestamp::now())
}

impl Shared {
    fn send(&self, broker: BrokerId, at: Seconds, seen: Seen) {
        let _ = self.samples.send(WatchSample { broker, at, seen });
    }

    /// The time between two pings, and between two transfers. Past 50 brokers it grows, which caps
    /// the requests to all together.
    fn interval(&self) -> Duration {
        Duration::from_millis(5 * lock(&self.plan).brokers.len().max(50) as u64)
    }
}

/// Keeps a task running for each broker of the plan.
async fn probe_each(shared: &Arc<Shared>) {
    let mut tasks = BTreeMap::<BrokerId, JoinHandle<()>>::new();
    loop {
        let planned: Vec<_> = lock(&shared.plan).brokers.keys().copied().collect();
        for (id, task) in tasks.extract_if(.., |id, _| planned.binary_search(id).is_err()) {
            task.abort();
            shared.send(id, now(), Seen::Forgotten);
        }
        for (&broker, place) in planned.iter().zip(0..) {
            tasks.entry(broker).or_insert_with(|| {
                // Requests that left together would wait for each other on this thread.
                let offset = shared.interval() * place / planned.len() as u32;
                let limiter = lock(&shared.plan).limiter.of(broker);
                let prober =
                    Prober { shared: shared.clone(), broker, limiter, state: Cell::default() };
                spawn_local(async move {
                    clock::sleep(offset).await;
                    tokio::join!(prober.ping(), prober.check_network(), prober.transfer());
                })
            });
        }
        clock::sleep(shared.interval()).await;
    }
}

/// What the pings show at the moment.
#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Disconnected,
    Responding,
    Late(std::net::SocketAddr),
    /// Neither pings nor TCP connects get through.
    CutOff,
}

struct Prober {
    shared: Arc<Shared>,
    broker: BrokerId,
    limiter: BrokerLimiter,
    state: Cell<State>,
}

impl Prober {
    fn send(&self, at: Seconds, seen: Seen) {
        self.shared.send(self.broker, at, seen);
    }

    /// A broker may come back at another one. It waits for ever once the broker is no longer watched.
    async fn address(&self) -> Address {
        let known = lock(&self.shared.plan).brokers.get(&self.broker).map(|it| it.address.clone());
        match known {
            Some(address) => address,
            None => std::future::pending().await,
        }
    }

    async fn connect(&self, purpose: Use, socket: SocketOptions) -> Result<Held, ProtocolError> {
        let turn = self.limiter.turn(purpose).await;
        let (settings, address) = (&self.shared.settings, self.address().await);
        turn.connect(settings, &address, CONNECT_TIMEOUT, socket).await
    }
}
