//! Tries a transfer in full-sized packets each way. If one stalls, it searches for the largest size
//! that passes, on connections whose segments are limited with `TCP_MAXSEG`.

use std::cell::Cell;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt, stream};

use super::Context;
use super::cached_records::CachedRecords;
use super::transfers::{self, within};
use crate::kafka::protocol::{Opening, ProtocolError, SocketOptions};
use crate::measure::diagnose::limiter::{DiskReader, Held, Use};
use crate::model::{Broker, BrokerId, Direction, MtuTrial, lock};
use crate::system::clock::{self, Instant};

pub const BROKERS_AT_ONCE: usize = 8;
/// Every path must carry these.
const MIN_SEGMENT: u32 = 536;
/// Linux takes no higher limit.
const MAX_SEGMENT: u32 = 32_767;
/// Several full packets, also of jumbo frames.
const TRANSFER_BYTES: u32 = 32 << 10;
/// For each step, until the control has shown how long one takes.
const FIRST_TIMEOUT: Duration = Duration::from_millis(700);
/// Later steps get this, and twice the control's time. It outlasts one retransmission.
const SEARCH_TIMEOUT: Duration = Duration::from_millis(250);
/// One connection in three may stall whatever it sends, if a network thread of the broker is stuck.
const CONFIRMATIONS: usize = 3;

pub fn run<'a>(context: &'a Context<'_>) -> LocalBoxFuture<'a, ()> {
    let probe = move |broker: &'a &'a Broker| async move {
        let records = CachedRecords::on(broker.id, context.experiment);
        Search { context, broker, records, has_read: Cell::new(false), timeout: FIRST_TIMEOUT }
            .run()
            .await;
        lock(&context.searching).remove(&broker.id);
    };
    stream::iter(&context.brokers).for_each_concurrent(BROKERS_AT_ONCE, probe).boxed_local()
}

/// Whether the broker's full-sized packets stall, and smaller ones are still being tried.
pub fn is_searching(context: &Context, broker: BrokerId) -> bool {
    lock(&context.searching).contains(&broker)
}

struct Search<'a, 'b> {
    context: &'a Context<'b>,
    broker: &'a Broker,
    records: Option<CachedRecords<'a>>,
    /// Only the first read of those may come from the disk.
    has_read: Cell<bool>,
    timeout: Duration,
}

/// How one connection fared.
#[derive(Clone, Copy)]
struct Attempt {
    passed: bool,
    segment: u32,
    took: Duration,
}

impl Search<'_, '_> {
    async fn run(mut self) -> Option<()> {
        let full = self.attempt(None, &Direction::BOTH).await.filter(|full| !full.passed)?;
        let mut stalling = Vec::new();
        for direction in Direction::BOTH {
            stalling.extend((!self.attempt(None, &[direction]).await?.passed).then_some(direction));
        }
        stalling.first()?;
        let control =
            self.attempt(Some(MIN_SEGMENT), &stalling).await.filter(|small| small.passed)?;
        lock(&self.context.searching).insert(self.broker.id);
        self.timeout = SEARCH_TIMEOUT + 2 * control.took;
        let (mut passes, mut stalls) = (MIN_SEGMENT, full.segment.min(MAX_SEGMENT));
        while passes + 1 < stalls {
            let middle = passes.midpoint(stalls);
            let Some(tried) = self.attempt(Some(middle), &stalling).await else { break };
            match tried.passed {
                true => passes = middle,
                false => stalls = middle,
            }
        }
        // Loss or a pause can stall any one attempt, so the sizes that decide are tried again.
        self.timeout = self.timeout.max(FIRST_TIMEOUT);
        self.attempt(Some(stalls), &stalling).await;
        for _ in 0..CONFIRMATIONS {
            self.attempt(None, &stalling).await.filter(|full| !full.passed)?;
        }
        Some(())
    }

    /// It tries other source ports while even small packets stall, as on a dead link of a bundle.
    /// `None` if the size of the packets cannot be what decided it.
    async fn attempt(&self, max_segment: Option<u32>, directions: &[Direction]) -> Option<Attempt> {
        const TRIES: usize = 3;
        for _ in 0..TRIES {
            let limiter = self.context.limiter(self.broker.id);
            match limiter.while_allowed(Use::Other, self.try_once(max_segment, directions)).await {
                Err(ProtocolError::ConnectTimeout(_) | ProtocolError::Timeout(_)) => {}
                tried => {
                    return tried.map_err(|why| self.context.problem(self.broker, &why)).ok()?;
                }
            }
        }
        None
    }

    async fn try_once(
        &self,
        max_segment: Option<u32>,
        directions: &[Direction],
    ) -> Result<Option<Attempt>, ProtocolError> {
        let Self { context, broker, timeout, .. } = *self;
        for &direction in directions {
            let allowances = context.allowances(broker.id);
            let allowance = match direction {
                Direction::FromBroker => &allowances.reads,
                Direction::ToBroker => &allowances.padding,
            };
            transfers::take(allowance, TRANSFER_BYTES.into()).await;
        }
        let turn = context.limiter(broker.id).turn_or_yield(Use::Other).await?;
        let (started, mark) = (Instant::now(), clock::Mark::now());
        let socket = SocketOptions { max_segment, ..SocketOptions::default() };
        let mut opening = Opening::default();
        let opened =
            turn.open(context.settings, &broker.address, timeout, socket, &mut opening).await;
        let Some(mut size) = opening.packet_size else { return opened.map(|_| None) };
        // Each direction, and the bytes that passed.
        let mut trials = Vec::new();
        match opened {
            // The first request and its response are small.
            Err(why @ ProtocolError::Timeout(_))
                if context.settings.tls.is_none() && opening.times.first_request.is_none() =>
            {
                return Err(why);
            }
            // A TLS handshake or a login may have full-sized packets, and either side's may be the ones.
            Err(ProtocolError::Timeout(_)) => {
                trials.extend(directions.iter().map(|&way| (way, None)))
            }
            Err(why) => return Err(why),
            Ok(mut connection) => {
                for &direction in directions {
                    if connection.throttle_left().is_some() {
                        return Ok(None);
                    }
                    let may_be_cold =
                        direction == Direction::FromBroker && !self.has_read.replace(true);
                    let _turn = match may_be_cold {
                        true => {
                            context.limiter(broker.id).disk_turn(DiskReader::NetworkChecks).await
                        }
                        false => None,
                    };
                    match self.transfer(&mut connection, direction, may_be_cold).await {
                        Ok(0) => {}
                        Ok(bytes) => trials.push((direction, Some(bytes))),
                        Err(ProtocolError::Timeout(_)) => {
                            trials.push((direction, None));
                            break;
                        }
                        Err(why) => return Err(why),
                    }
                }
                // Where routers report a smaller MTU, the kernel has taken it by now.
                size = connection.packet_size().unwrap_or(size);
            }
        }
        if mark.has_stood_still() {
            return Ok(None);
        }
        let passed = trials.iter().all(|(_, passed)| passed.is_some());
        let trial = |(direction, passed): (_, Option<u64>)| MtuTrial {
            broker: broker.id,
            direction,
            packet_bytes: passed.unwrap_or(u64::MAX).min(size.packet.min(TRANSFER_BYTES).into())
                as u32,
            passed: passed.is_some(),
        };
        lock(&context.results).mtu_trials.extend(trials.into_iter().map(trial));
        Ok(Some(Attempt { passed, segment: size.segment, took: started.elapsed() }))
    }

    /// The bytes that got through; 0 where there is nothing to send.
    async fn transfer(
        &self,
        connection: &mut Held,
        direction: Direction,
        may_be_cold: bool,
    ) -> Result<u64, ProtocolError> {
        match (direction, self.records) {
            (Direction::FromBroker, Some(records)) => {
                let read = records.read(
                    self.context,
                    connection,
                    TRANSFER_BYTES,
                    TRANSFER_BYTES.into(),
                    may_be_cold,
                    self.timeout,
                );
                Ok(read.await?.map_or(0, |timing| timing.bytes))
            }
            (Direction::ToBroker, _) if connection.can_pad() => {
                within(self.timeout, connection.padded_ping(TRANSFER_BYTES)).await?;
                Ok(TRANSFER_BYTES.into())
            }
            _ => Ok(0),
        }
    }
}
