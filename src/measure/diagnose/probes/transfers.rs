//! Reads and uploads on fresh connections, within each broker's allowances.

use std::sync::Mutex;
use std::time::Duration;

use super::cached_records::Place;
use super::preload::Preloads;
use crate::kafka::protocol::fetch::{self, Replica};
use crate::kafka::protocol::pace::{self, Cut};
use crate::kafka::protocol::{ProtocolError, Timing};
use crate::measure::diagnose::limiter::{Allowance, BrokerLimiter, Held};
use crate::measure::diagnose::plan::{Experiment, Target};
use crate::model::{BrokerId, MIB, MibPerSec, Read, lock};
use crate::system::clock::{self, Instant};

/// Unused bytes are saved up for this long.
const BURST_SECONDS: f64 = 0.25;

/// What the probes may still do to one broker.
pub struct Allowances {
    pub limiter: BrokerLimiter,
    pub reads: Mutex<Allowance>,
    pub padding: Mutex<Allowance>,
    pub preloads: Preloads,
    pub cached_records: Mutex<Place>,
}

impl Allowances {
    pub fn new(experiment: &Experiment, broker: BrokerId, now: Instant) -> Self {
        let bytes = |rate: f64| Mutex::new(Allowance::empty(rate, rate * BURST_SECONDS, now));
        Self {
            limiter: experiment.limiter.of(broker),
            reads: bytes(experiment.flow_read_rate()),
            padding: bytes(experiment.padding_rate() as f64 - experiment.light_rate()),
            preloads: Preloads::default(),
            cached_records: Mutex::new(Place::new(experiment)),
        }
    }
}

pub fn try_take(allowance: &Mutex<Allowance>, amount: f64) -> bool {
    lock(allowance).take(amount, Instant::now()).is_ok()
}

/// Waits until `amount` is allowed. Nothing is taken if this is dropped early.
pub async fn take(allowance: &Mutex<Allowance>, amount: f64) {
    loop {
        let Err(wait) = lock(allowance).take(amount, Instant::now()) else { return };
        clock::sleep(wait).await;
    }
}

/// `work` within `limit`.
pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, ProtocolError>>,
) -> Result<T, ProtocolError> {
    clock::timeout(limit, work).await.ok_or(ProtocolError::Timeout(limit))?
}

pub struct CachedRead {
    pub timing: Timing,
    pub has_records: bool,
    is_throttled: bool,
}

impl CachedRead {
    /// `None` if its time says nothing of the path.
    pub fn sample(&self) -> Option<Timing> {
        (self.has_records && !self.is_throttled).then_some(self.timing)
    }
}

/// Reads from the `broker`'s replica without a wait, and counts the packets that bring it. Where it
/// `may_be_cold`, a large batch is read slowly; its time then says nothing, and does not count against the `limit`.
pub async fn read_cached(
    connection: &mut Held,
    broker: BrokerId,
    target: &Target,
    offset: i64,
    bytes: u32,
    may_be_cold: bool,
    limit: Duration,
) -> Result<CachedRead, ProtocolError> {
    let replica = if target.leader == Some(broker) { Replica::Leader } else { Replica::Follower };
    let from = fetch::Position { id: &target.id, offset, leader_epoch: -1 };
    connection.watch_packet_order();
    let options = fetch::Options::new(bytes, replica, Duration::ZERO);
    let cut = may_be_cold.then_some(Cut::BEYOND_BUFFERS);
    let begun = within(limit, connection.begin_fetch([from], options, cut)).await?;
    let response = within(limit + pace::LONGEST_REST, connection.finish_fetch(begun, true)).await?;
    let timing = Timing { bytes: begun.size as u64, ..begun.timing };
    let has_records = response.partitions.iter().any(|part| !part.records.is_empty());
    Ok(CachedRead { timing, has_records, is_throttled: !response.throttle.is_zero() })
}

/// The saved form of a fetch's timing.
pub fn saved(timing: Timing) -> Read {
    let order = timing.packet_order;
    Read {
        bytes: timing.bytes,
        first_byte: timing.first_byte.into(),
        total: timing.total.into(),
        longest_gap: timing.longest_gap.into(),
        packets: order.map(|order| order.packets),
        out_of_order: order.map(|order| order.out_of_order),
        in_order: order.map(|order| order.in_order),
        hole: order.and_then(|order| order.hole).map(Into::into),
        peak_mib_per_s: timing.peak_rate.map(saved_rate),
    }
}

pub fn saved_rate(bytes_per_s: f64) -> MibPerSec {
    MibPerSec((10.0 * bytes_per_s / MIB).ceil() / 10.0)
}
