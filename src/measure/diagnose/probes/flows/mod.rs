//! Opens many short connections to each broker. Each has another source port, so that it may take
//! another link of a bundle, and another network thread of the broker.

mod retests;
mod sample;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, join_all};
use futures_util::{FutureExt, StreamExt, stream};
use tokio::net::TcpSocket;
use tokio::sync::Semaphore;

use super::cached_records::CachedRecords;
use super::{Context, mtu};
use crate::kafka::protocol::ProtocolError;
use crate::measure::diagnose::limiter::{Held, Use};
use crate::model::{Broker, Direction, Millis, Setup, lock};
use crate::system::clock::{Instant, sleep, sleep_until};
use crate::system::limits::Exhausted;
use retests::Retests;

/// To one broker, and to all. Dead ones must not hold the rest up.
const AT_ONCE_PER_BROKER: usize = 6;
pub const AT_ONCE: usize = 32;

/// A TLS handshake holds up one of the broker's network threads, for tens of milliseconds in a JVM
/// that has made few. So the next one waits this many times as long, within a limit.
const REST_PER_HANDSHAKE: f64 = 8.0;
const MAX_REST: Duration = Duration::from_secs(1);
/// Such a JVM is slow to encrypt too, so a repeat waits this many times as long as the last transfers took.
const REST_PER_REPEAT: u32 = 3;
/// From a broker's first lossy upload until so many, its transfers come this many times as often.
const LOSSY_UPLOADS_WANTED: u32 = 60;
const SPEED_UP_AFTER_LOSS: u32 = 3;

/// Evenly spaced flows would have no slack, and each late one would delay all others.
const SHARE_OF_SPACING: f64 = 0.75;

/// Keeps the flows to different brokers apart. Those that began together would compete for this thread
/// and this host's link, and delay a write on every replica at once.
struct Turns {
    in_flight: Semaphore,
    spacing: Duration,
    next: Cell<Instant>,
}

impl Turns {
    async fn wait(&self) {
        let due = self.next.get().max(Instant::now());
        self.next.set(due + self.spacing);
        sleep_until(due).await;
    }
}

/// What the flows to one broker have learnt so far.
struct Sampler<'a, 'b> {
    context: &'a Context<'b>,
    broker: &'a Broker,
    records: Option<CachedRecords<'a>>,
    retests: RefCell<Retests>,
    /// The size of the last read. A batch comes whole, so it may be more than was asked for.
    read_bytes: Cell<u64>,
    /// The flows that are under way.
    open: Cell<usize>,
    /// The uploads that lost packets.
    lossy_uploads: Cell<u32>,
    /// `None` until the first upload has ended.
    takes_padding: Cell<Option<bool>>,
    /// From the start of one flow to that of the next, for the cost of the last handshake.
    rest: Cell<Duration>,
    /// When the latest flow was due.
    latest_tick: Cell<Instant>,
    /// For a quota, or for the rest of the run after a refused login.
    paused_until: Cell<Instant>,
}

/// `None` without TLS.
pub fn rest_after_handshake(setup: Setup) -> Option<Duration> {
    let work = setup.work().filter(|_| setup.tls.is_some())?;
    Some((work * REST_PER_HANDSHAKE).seconds().duration().min(MAX_REST))
}

pub fn run<'a>(context: &'a Context<'_>) -> LocalBoxFuture<'a, ()> {
    async {
        let spacing = context.experiment.flow_interval() / context.brokers.len().max(1) as u32;
        let turns = Turns {
            in_flight: Semaphore::new(AT_ONCE),
            spacing: spacing.mul_f64(SHARE_OF_SPACING),
            next: Cell::new(Instant::now() + spacing),
        };
        join_all(context.brokers.iter().map(|broker| probe(context, broker, &turns))).await;
    }
    .boxed_local()
}

async fn probe<'a>(context: &'a Context<'_>, broker: &'a Broker, turns: &Turns) {
    let sampler = Sampler {
        context,
        broker,
        records: CachedRecords::on(broker.id, context.experiment),
        retests: RefCell::default(),
        read_bytes: Cell::new(context.experiment.flow_bytes().into()),
        open: Cell::new(0),
        lossy_uploads: Cell::new(0),
        takes_padding: Cell::new(None),
        rest: Cell::new(if context.settings.tls.is_some() { MAX_REST / 4 } else { Duration::ZERO }),
        latest_tick: Cell::new(Instant::now()),
        paused_until: Cell::new(Instant::now()),
    };
    let interval = context.experiment.flow_interval();
    let ticks = stream::unfold(None, async |last: Option<Instant>| {
        if let Some(last) = last {
            sleep_until(last + interval).await;
            sleep_until(last + sampler.rest.get()).await;
        }
        while !context.limiter(broker.id).has_room(sampler.purpose(), Duration::ZERO) {
            sleep(interval / 8).await;
        }
        turns.wait().await;
        let now = Instant::now();
        sampler.latest_tick.set(now);
        Some((now, Some(now)))
    });
    ticks
        .for_each_concurrent(AT_ONCE_PER_BROKER, async |tick| {
            let _permit = turns.in_flight.acquire().await;
            let is_paused = Instant::now() < sampler.paused_until.get();
            if !is_paused && !mtu::is_searching(context, broker.id) {
                let purpose = sampler.purpose();
                let flow = sampler.sample_next(purpose, tick).map(Ok::<_, ProtocolError>);
                sampler.open.update(|count| count + 1);
                let _ = context.limiter(broker.id).while_allowed(purpose, flow).await;
                sampler.open.update(|count| count - 1);
            }
        })
        .await;
}

impl Sampler<'_, '_> {
    /// One flow shows loss, so it goes before the probes of writes. More only add source ports.
    fn purpose(&self) -> Use {
        if self.open.get() == 0 { Use::FirstFlow } else { Use::Other }
    }

    async fn sample_next(&self, purpose: Use, tick: Instant) {
        let retest = self.retests.borrow_mut().next(self.context.since_start(Instant::now()));
        let Some(port) = retest.or_else(|| self.fresh_port()) else { return };
        let Some((flow, connection)) = self.sample(purpose, port).await else { return };
        if let Some(rest) = rest_after_handshake(flow.setup) {
            self.rest.set(rest);
        } else if self.context.settings.tls.is_some() && flow.setup.tcp.is_some() {
            // The broker goes on with a handshake that we gave up, so more would pile up on it.
            self.rest.set(MAX_REST);
        }
        if let Some(time) = flow.setup.tcp {
            let time = time.seconds().duration();
            self.context.with_broker_stats(self.broker.id, |stats| stats.connect_ms.record(time));
        }
        let index = {
            let flows = &mut lock(&self.context.results).flows;
            flows.push(flow);
            flows.len() - 1
        };
        if let Some(connection) = connection {
            self.repeat_until_next_flow(connection, index, tick).await;
        }
        let now = self.context.since_start(Instant::now());
        self.retests.borrow_mut().note(&lock(&self.context.results).flows[index], now);
    }

    /// Repeats the transfers of the flow at `index`, where there is time. Loss that comes in bursts
    /// would otherwise fall between two flows, or show in too few.
    async fn repeat_until_next_flow(&self, mut connection: Held, index: usize, tick: Instant) {
        let interval = self.context.experiment.flow_interval();
        let step = || match self.lossy_uploads.get() {
            1..LOSSY_UPLOADS_WANTED => interval / SPEED_UP_AFTER_LOSS,
            _ => interval,
        };
        let is_encrypted = self.context.settings.tls.is_some();
        let rest_after = |took: Duration| took * REST_PER_REPEAT * u32::from(is_encrypted);
        let first: Millis = {
            let flow = &lock(&self.context.results).flows[index];
            Direction::BOTH.into_iter().filter_map(|direction| flow.transfer(direction)).sum()
        };
        let mut due = (tick + step()).max(Instant::now() + rest_after(first.seconds().duration()));
        let limiter = self.context.limiter(self.broker.id);
        while due + step() / 2 < tick + interval.max(self.rest.get())
            || !limiter.has_room(Use::Other, interval)
        {
            sleep_until(due).await;
            if self.latest_tick.get() != tick {
                return;
            }
            let started = Instant::now();
            if !self.repeat(&mut connection, index).await {
                return;
            }
            due = (started + step()).max(Instant::now() + rest_after(started.elapsed()));
        }
    }

    /// A port from this host's own range. Linux gives odd ones to `bind` and even ones to `connect`,
    /// and a switch's hash may tell them apart, so it takes both.
    fn fresh_port(&self) -> Option<u16> {
        let bound = TcpSocket::new_v4().and_then(|socket| {
            socket.bind(([0; 4], 0).into())?;
            socket.local_addr()
        });
        let failed = |error| {
            self.context.recorder.fail(Exhausted::of(&error).unwrap_or(Exhausted::Ports).into())
        };
        Some(bound.map_err(failed).ok()?.port() ^ fastrand::u16(0..2))
    }
}
