//! Connections to one broker that outlive the threads which use them, one trial after another.

use std::thread::{Scope, ScopedJoinHandle};
use std::time::Duration;

use super::diagnose::{Limiter, Turn, Use};
use crate::kafka::cluster::{Cluster, REQUEST_TIMEOUT};
use crate::kafka::protocol::{Connection, ProtocolError, SocketOptions};
use crate::model::error::{Error, Result, failed};
use crate::model::{Broker, BrokerId};
use crate::system::limits;
use crate::system::runtime::{LocalRuntime, runtime};
use crate::system::stop::Stop;

/// How long a broker under load may take over one request.
pub const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Lane<const N: usize = 1> {
    connections: [Connection; N],
    _turns: Vec<Turn>,
    broker: Broker,
    stop: Stop,
    runtime: LocalRuntime,
}

impl<const N: usize> Lane<N> {
    pub fn open(cluster: &Cluster, limiter: &Limiter, id: BrokerId) -> Result<Self> {
        let broker = cluster.topology().brokers.get(&id).cloned();
        let broker = broker.ok_or(failed!("broker {id} is not in the cluster"))?;
        let (runtime, stop) = (runtime()?, cluster.stop().clone());
        let connect = async || {
            let turn = limiter.of(id).turn_or_yield(Use::Load).await?;
            let socket = SocketOptions::default();
            let held =
                turn.connect(cluster.settings(), &broker.address, REQUEST_TIMEOUT, socket).await?;
            if held.is_wanted_back() { Err(ProtocolError::Released) } else { Ok(held.into_parts()) }
        };
        let open = |_| runtime.block_on(stop.or(connect()))?.map_err(|why| error(why, &broker));
        let (connections, _turns): (Vec<_>, _) = (0..N).map(open).collect::<Result<_>>()?;
        let connections = connections.try_into().ok().expect("there are N");
        Ok(Self { connections, _turns, broker, stop, runtime })
    }

    /// Runs `work` on this thread, until it ends or the user interrupts it.
    pub fn run<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut [Connection; N]) -> Result<T, ProtocolError>,
    ) -> Result<T> {
        let done = self.runtime.block_on(self.stop.or(work(&mut self.connections)))?;
        done.map_err(|why| error(why, &self.broker))
    }
}

impl Lane {
    pub fn for_bulk_reads(self) -> Self {
        Self { connections: self.connections.map(Connection::for_bulk_reads), ..self }
    }
}

fn error(why: ProtocolError, broker: &Broker) -> Error {
    match why {
        ProtocolError::Exhausted(exhausted) => exhausted.into(),
        ProtocolError::Released => failed!(
            "broker {} limits its connections, and this test would leave too few to its other clients; \
             lower producers, readers or depth",
            broker.id
        ),
        _ => failed!("{}", why.problem(broker)),
    }
}

/// Why a test ends at the first throttle.
pub fn throttled() -> Error {
    failed!("a quota throttled the test, and applications may share it; give --max-rate under it")
}

/// A thread that may not have started.
pub struct Task<'scope, T>(Result<ScopedJoinHandle<'scope, Result<T>>>);

impl<'scope, T: Send + 'scope> Task<'scope, T> {
    pub fn start(
        scope: &'scope Scope<'scope, '_>,
        work: impl FnOnce() -> Result<T> + Send + 'scope,
    ) -> Self {
        Self(limits::spawn_scoped(scope, "lane", work))
    }

    pub fn has_failed_to_start(&self) -> bool {
        self.0.is_err()
    }

    pub fn join(self) -> Result<T> {
        self.0?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Runs `work` for each item on a thread of its own.
pub fn at_once<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let work = &work;
    std::thread::scope(|scope| {
        let tasks = items.into_iter().map(|item| Task::start(scope, move || work(item)));
        Vec::from_iter(tasks).into_iter().map(Task::join).collect()
    })
}
