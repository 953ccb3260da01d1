//! Keeps our load from costing a broker's other clients anything.
//!
//! Every probe, in a diagnosis and in a watch, opens its connections and sizes its reads here. The load
//! starts small, grows while nobody pays, and is let go at the first refusal, delay, throttle or slow
//! read. The files beside this one decide that without any I/O.

mod allowance;
mod cold_reads;
mod connections;
mod disk_turn;
mod held;
mod producers;
mod quota;
mod services;
mod stated;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

pub use allowance::Allowance;
pub use cold_reads::{ColdReads, DiskWait, FIRST_READ_BYTES, Received, STALL};
pub use connections::Use;
pub use disk_turn::{DiskReader, DiskTurn};
pub use held::{Held, Turn};
pub use services::{default_connect_rate, default_read_rate, recognise};
pub use stated::Stated;

use crate::kafka::protocol::ProtocolError;
use crate::model::{BrokerId, ClientLimit, lock};
use crate::system::clock::{self, Instant};
use connections::Connections;
use disk_turn::DiskTurns;
use producers::Producers;
use quota::Quota;

/// How often a probe that waits for a connection asks again.
const POLL: Duration = Duration::from_millis(5);
/// A limit that was met holds for this long. After that, a watch may grow again.
const REMEMBER: Duration = Duration::from_secs(600);

/// It outlasts a diagnosis, so that the next one does not meet the same limit again.
#[derive(Debug, Clone, Default)]
pub struct Limiter {
    brokers: Arc<Mutex<BTreeMap<BrokerId, BrokerLimiter>>>,
    producers: Arc<Mutex<Producers>>,
}

impl Limiter {
    pub fn of(&self, broker: BrokerId) -> BrokerLimiter {
        lock(&self.brokers).entry(broker).or_default().clone()
    }

    /// What is known of how many producers the logs have.
    pub fn producers(&self) -> MutexGuard<'_, Producers> {
        lock(&self.producers)
    }
}

#[derive(Debug, Clone, Default)]
pub struct BrokerLimiter(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    connections: Connections,
    quota: Quota,
    cold_reads: ColdReads,
    disk_turns: DiskTurns,
}

impl BrokerLimiter {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    /// Begins a diagnosis, with a cap of `connect_rate` new connections a second.
    pub fn begin(&self, connect_rate: u32, stated: Stated) {
        let (state, now) = (&mut *self.state(), Instant::now());
        state.quota.begin(stated.read_quota, now);
        state.connections.begin(connect_rate.into(), stated, now);
        if state.quota.limits_requests() {
            state.connections.keep_essentials();
        }
    }

    /// Has this diagnosis open its connections slowly at first, unless the broker has told its limit.
    pub fn ramp_up(&self) {
        self.state().connections.ramp_up();
    }

    pub fn is_ramping(&self) -> bool {
        self.state().connections.is_ramping()
    }

    /// Begins the reads of uncached bytes anew.
    pub fn start_small(&self) {
        self.state().cold_reads = ColdReads::default();
    }

    /// Waits until no other probe reads uncached bytes, or has just done so.
    pub async fn disk_turn(&self, reader: DiskReader) -> Option<DiskTurn> {
        let turns = self.state().disk_turns.clone();
        turns.take(reader).await
    }

    /// Waits until a connection may be opened for that use.
    pub async fn turn(&self, purpose: Use) -> Turn {
        let turn = Turn::ask(self, purpose);
        while !self.state().connections.admit(turn.ticket(), Instant::now()) {
            clock::sleep(POLL).await;
        }
        turn
    }

    /// As [`Self::turn`], for a probe that holds up others while it waits. It gives up where a limit
    /// leaves it no place.
    pub async fn turn_or_yield(&self, purpose: Use) -> Result<Turn, ProtocolError> {
        const PATIENCE: Duration = Duration::from_millis(1500);
        let shut_out = async {
            let mut had_place = Instant::now();
            while had_place.elapsed() < PATIENCE {
                clock::sleep(PATIENCE / 10).await;
                if self.state().connections.has_place(purpose, Instant::now()) {
                    had_place = Instant::now();
                }
            }
        };
        tokio::select! {
            turn = self.turn(purpose) => Ok(turn),
            () = shut_out => Err(ProtocolError::Released),
        }
    }

    /// Runs `work`, which holds connections for that use, until they are wanted back.
    pub async fn while_allowed<T>(
        &self,
        purpose: Use,
        work: impl Future<Output = Result<T, ProtocolError>>,
    ) -> Result<T, ProtocolError> {
        let recall = self.state().connections.recall_of(purpose);
        recall.or(work).await.unwrap_or(Err(ProtocolError::Released))
    }

    /// Whether a connection for that use would get its turn `within` that time.
    pub fn has_room(&self, purpose: Use, within: Duration) -> bool {
        self.state().connections.has_room(purpose, Instant::now() + within)
    }

    /// The bytes per second that a quota leaves to all our reads, if there is one.
    pub fn read_rate(&self) -> Option<f64> {
        self.state().quota.read_rate()
    }

    /// Whether a quota on the broker's time was met, so that only few requests may be sent.
    pub fn limits_requests(&self) -> bool {
        self.state().quota.limits_requests()
    }

    /// The reads of uncached bytes.
    pub fn cold_reads<T>(&self, act: impl FnOnce(&mut ColdReads) -> T) -> T {
        act(&mut self.state().cold_reads)
    }

    /// Those for which the broker gets less load than the caps allow.
    pub fn limits(&self, max_rate: u64) -> Vec<ClientLimit> {
        let state = self.state();
        state.connections.limits().chain(state.quota.limits(max_rate)).collect()
    }
}
