//! Pings each broker steadily with a request that does no work, to see pauses between the rounds.
//!
//! When a ping is late, two more requests tell what has stopped. If a ping on a control connection
//! gets its response, it was one packet or one thread. If only a TCP connect succeeds, it was the
//! broker's process.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use tokio::net::TcpStream;

use super::transfers::within;
use super::{BACKOFF, Context, REQUEST_TIMEOUT};
use crate::kafka::clock::{self, Instant, sleep, sleep_until};
use crate::kafka::limits::Exhausted;
use crate::kafka::protocol::{Connection, ProtocolError};
use crate::kafka::stop::Stop;
use crate::model::{Broker, BrokerProbeStats, LatePing, Seconds, lock};

/// A ping is late when it takes this much longer than the fastest.
const LATE: Duration = Duration::from_millis(10);
/// How long a TCP connect may take beyond the fastest ping, and the time from one to the next.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(40);
const CONNECT_INTERVAL: Duration = Duration::from_millis(500);
/// A broker is silent when it has not responded for this much longer than the interval.
pub const SILENT_AFTER: Seconds = Seconds(0.4);
/// Long enough that a ping outlasts a pause, and so measures it.
pub const PING_TIMEOUT: Duration = Duration::from_secs(60);
/// Many refused logins could lock the user out.
const LOGIN_BACKOFF: Duration = Duration::from_secs(60);
/// Brokers and load balancers close a connection that is idle for some minutes.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(60);
/// Each of so many parts of the run may add [`BrokerProbeStats::LATE_PINGS_PER_PART`].
const PARTS: f64 = 10.0;

/// The time between two pings also varies by this much, so that they cannot fall in step with a
/// trouble that comes at fixed times, such as a CPU limit.
const MIN_INTERVAL: Duration = Duration::from_millis(25);

/// With more than 25 brokers it is a millisecond for each, which caps the pings of all together.
pub fn interval(brokers: usize) -> Duration {
    Duration::from_millis(brokers as u64).max(MIN_INTERVAL)
}

pub fn run<'a>(context: &'a Context<'_>) -> LocalBoxFuture<'a, ()> {
    let probes = context.brokers.iter().zip(0..).map(async |(broker, place)| {
        // Pings that left together would wait for each other on this thread.
        sleep(Duration::from_millis(place)).await;
        probe(context, broker).await;
    });
    join_all(probes).map(drop).boxed_local()
}

async fn probe(context: &Context<'_>, broker: &Broker) {
    loop {
        let Err(why) = ping_until_failure(context, broker).await;
        lock(&context.resuming).remove(&broker.id);
        let Some(problem) = context.problem(broker, &why) else { return };
        context.note(broker.id, problem);
        sleep(if matches!(why, ProtocolError::Login(_)) { LOGIN_BACKOFF } else { BACKOFF }).await;
    }
}

/// Each late ping costs the broker a request and the result some bytes, so only so many are
/// looked into.
fn has_room(context: &Context, broker: &Broker) -> bool {
    let share = context.recorder.origin().elapsed().div_duration_f64(context.experiment.duration);
    let allowed = BrokerProbeStats::LATE_PINGS_PER_PART * (1 + (share * PARTS) as usize);
    context.with_broker_stats(broker.id, |stats| stats.late_pings.len() < allowed)
}

/// What was tried while a ping was late.
struct Controls {
    sent: Instant,
    ping: Duration,
    /// When a TCP connect was tried, and its time if it succeeded.
    connect: Option<(Instant, Option<Duration>)>,
}

async fn ping_until_failure(
    context: &Context<'_>,
    broker: &Broker,
) -> Result<Infallible, ProtocolError> {
    let (mut main, mut control) =
        tokio::try_join!(context.connect(broker), context.connect(broker))?;
    let address = main.peer_addr()?;
    let interval = interval(context.brokers.len());
    let mut fastest = REQUEST_TIMEOUT;
    let mut next_connect = Instant::now();
    let mut kept_alive = Instant::now();
    loop {
        if kept_alive.elapsed() >= KEEP_ALIVE_INTERVAL {
            within(PING_TIMEOUT, control.ping()).await?;
            kept_alive = Instant::now();
        }
        // The broker would hold the next ping back for a quota, which is no silence.
        if let Some(left) = main.throttle_left().max(control.throttle_left()) {
            let until = context.since_start(Instant::now() + left);
            context.with_broker_stats(broker.id, |stats| {
                stats.last_response_s = Some(until);
                *stats.unwatched_s.get_or_insert_default() += left.into();
            });
            sleep(left).await;
        }
        within(PING_TIMEOUT, main.renew_login()).await?;
        let retransmitted =
            |connection: &Connection| connection.tcp_info().map(|info| info.sent.retransmitted);
        let retransmitted_before = retransmitted(&main);
        let has_room = has_room(context, broker);
        let sent = Instant::now();
        let has_responded = Stop::default();
        // A pause is waited out. But once one connection has its response, the broker is not pausing.
        let outlast_pause = async |connection: &mut Connection| {
            let is_alone_late = async {
                let _ = has_responded.or(std::future::pending::<()>()).await;
                sleep(REQUEST_TIMEOUT).await;
            };
            let timing = tokio::select! {
                timing = within(if has_room { PING_TIMEOUT } else { REQUEST_TIMEOUT }, connection.ping()) => timing?,
                () = is_alone_late => return Err(ProtocolError::Timeout(REQUEST_TIMEOUT)),
            };
            has_responded.raise();
            if timing.total >= SILENT_AFTER.duration() {
                lock(&context.resuming).insert(broker.id);
            }
            let now = context.since_start(Instant::now());
            context.with_broker_stats(broker.id, |stats| stats.last_response_s = Some(now));
            Ok(timing)
        };
        let (timing, controls) = {
            let mut response = pin!(outlast_pause(&mut main));
            tokio::select! {
                biased;
                timing = &mut response => (timing?, None),
                () = sleep(fastest + LATE), if has_room => {
                    let sent = Instant::now();
                    let connect = async {
                        let turn = async {
                            sleep_until(next_connect).await;
                            context.wait_to_connect(broker.id).await;
                        };
                        has_responded.or(turn).await.ok()?;
                        let started = Instant::now();
                        next_connect = started + CONNECT_INTERVAL;
                        Some((started, handshake(context, address, fastest + CONNECT_TIMEOUT).await))
                    };
                    let (timing, ping, connect) = tokio::join!(response, outlast_pause(&mut control), connect);
                    (timing?, Some(Controls { sent, ping: ping?.total, connect }))
                }
            }
        };
        let time = timing.total;
        let late_ping = controls.and_then(|controls| {
            // If the response came just after a control had left, that proves nothing.
            let came_sooner = |left: Instant, took: Option<Duration>| {
                let remaining = sent + time - left;
                (remaining >= LATE / 2)
                    .then(|| took.is_some_and(|took| took.saturating_sub(fastest) < remaining / 2))
            };
            let connected = controls.connect.and_then(|(left, took)| came_sooner(left, took));
            Some(LatePing {
                at_s: context.since_start(sent),
                ms: time.into(),
                control_responded: came_sooner(controls.sent, Some(controls.ping))?,
                connect_succeeded: connected == Some(true),
                connect_skipped: connected.is_none(),
                retransmitted: retransmitted(&main) > retransmitted_before,
            })
        });
        let rtt = main.tcp_info().map(|info| info.min_rtt.into());
        context.with_broker_stats(broker.id, |stats| {
            // Across a pause of our own, the time is too short. A late ping was late all the same.
            if !timing.spans_pause {
                stats.ping_ms.record(time);
                fastest = fastest.min(time);
            }
            stats.rtt = rtt;
            stats.late_pings.extend(late_ping);
            let unwatched = if has_room { Duration::ZERO } else { time + interval };
            *stats.unwatched_s.get_or_insert_default() += unwatched.into();
        });
        lock(&context.resuming).remove(&broker.id);
        sleep(interval - MIN_INTERVAL + MIN_INTERVAL.mul_f64(2.0 * fastrand::f64())).await;
    }
}

/// The time of one TCP handshake, which the broker's kernel completes without its process.
async fn handshake(
    context: &Context<'_>,
    address: SocketAddr,
    limit: Duration,
) -> Option<Duration> {
    let paused_before = clock::paused();
    let started = Instant::now();
    match clock::timeout(limit, TcpStream::connect(address)).await? {
        Ok(_) => (clock::paused() == paused_before).then(|| started.elapsed()),
        Err(error) => {
            context.recorder.fail(Exhausted::of(&error)?.into());
            None
        }
    }
}
