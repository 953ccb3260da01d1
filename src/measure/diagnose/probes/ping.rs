//! Pings each broker steadily with a request that does no work, to see pauses between the rounds.
//!
//! When a ping is late, two more requests tell what has stopped. If a ping on a control connection
//! gets its response, it was one packet or one thread. If only a TCP connect succeeds, it was the
//! broker's process.

use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use tokio::net::TcpStream;

use super::transfers::within;
use super::{BACKOFF, Context, REQUEST_TIMEOUT};
use crate::kafka::protocol::{Connection, ProtocolError, Timing};
use crate::measure::diagnose::limiter::{Held, Use};
use crate::model::{Broker, BrokerProbeStats, LatePing, Seconds, lock};
use crate::system::clock::{self, Instant, sleep, sleep_until};
use crate::system::limits::Exhausted;
use crate::system::stop::Stop;

/// A ping is late when it takes this much longer than the fastest.
const LATE: Duration = Duration::from_millis(10);
/// From this much on, a late ping is about to count as a pause, whose cause only a TCP connect tells.
const MAY_BE_PAUSE: Duration = Duration::from_millis(80);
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

/// A broker that gets no reads shows loss on the way from it only in its pings, so it gets more.
const SPEED_UP_WITHOUT_RECORDS: u32 = 4;
/// Without a control connection, pings only show that the broker is up. A quota may be the reason.
const LONE_INTERVAL: Duration = Duration::from_millis(200);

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
        let pings = ping_until_failure(context, broker);
        let Err(why) = context.limiter(broker.id).while_allowed(Use::Pings, pings).await;
        lock(&context.resuming).remove(&broker.id);
        if matches!(why, ProtocolError::Released) {
            continue;
        }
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

async fn ping_until_failure(
    context: &Context<'_>,
    broker: &Broker,
) -> Result<Infallible, ProtocolError> {
    let limiter = context.limiter(broker.id);
    let mut main = context.connect(broker, Use::Pings).await?;
    while !limiter.has_room(Use::Control, Duration::ZERO) {
        ping_alone(context, broker, &mut main).await?;
    }
    limiter.while_allowed(Use::Control, ping_with_control(context, broker, main)).await
}

async fn ping_alone(
    context: &Context<'_>,
    broker: &Broker,
    main: &mut Held,
) -> Result<(), ProtocolError> {
    let started = Instant::now();
    wait_out_throttle(context, broker, main.throttle_left()).await;
    within(PING_TIMEOUT, main.renew_login()).await?;
    let timing = within(PING_TIMEOUT, main.ping()).await?;
    let now = context.since_start(Instant::now());
    let rtt = main.tcp_info().map(|info| info.min_rtt.into());
    context.with_broker_stats(broker.id, |stats| {
        if !timing.spans_pause {
            stats.ping_ms.record(timing.total);
        }
        stats.last_response_s = Some(now);
        stats.rtt = rtt;
        stats.lacks_control = true;
    });
    sleep_until(started + LONE_INTERVAL.max(interval(context.brokers.len()))).await;
    Ok(())
}

/// The broker would hold the next ping back for a quota, which is no silence.
async fn wait_out_throttle(context: &Context<'_>, broker: &Broker, left: Option<Duration>) {
    let Some(left) = left else { return };
    let until = context.since_start(Instant::now() + left);
    context.with_broker_stats(broker.id, |stats| {
        stats.last_response_s = Some(until);
        *stats.unwatched_s.get_or_insert_default() += left.into();
    });
    sleep(left).await;
}

async fn ping_with_control(
    context: &Context<'_>,
    broker: &Broker,
    mut main: Held,
) -> Result<Infallible, ProtocolError> {
    let mut control = context.connect(broker, Use::Control).await?;
    let mut pinger = Pinger {
        context,
        broker,
        address: main.peer_addr()?,
        interval: interval(context.brokers.len()),
        fastest: REQUEST_TIMEOUT,
        next_connect: Instant::now(),
    };
    let has_records = context.experiment.largest_on(broker.id).is_some();
    let speed_up = if has_records { 1 } else { SPEED_UP_WITHOUT_RECORDS };
    let mut kept_alive = Instant::now();
    loop {
        if kept_alive.elapsed() >= KEEP_ALIVE_INTERVAL {
            within(PING_TIMEOUT, control.ping()).await?;
            kept_alive = Instant::now();
        }
        wait_out_throttle(context, broker, main.throttle_left().max(control.throttle_left())).await;
        within(PING_TIMEOUT, main.renew_login()).await?;
        let mut ping = pinger.send(main);
        (main, control) = loop {
            match pinger.follow(ping, control).await? {
                (main, Control::Idle(control)) => break (main, *control),
                // A pause may have begun between the two responses, so the connections swap roles.
                (main, Control::Silent(unanswered)) => (ping, control) = (unanswered, main),
            }
        };
        let rest = pinger.interval - MIN_INTERVAL + MIN_INTERVAL.mul_f64(2.0 * fastrand::f64());
        sleep(rest / speed_up).await;
    }
}

/// A ping that is under way.
struct Ping<'a> {
    sent: Instant,
    retransmitted_before: Option<u32>,
    response: LocalBoxFuture<'a, Result<(Held, Timing), ProtocolError>>,
}

/// The control connection, once the other has its response.
enum Control<'a> {
    Idle(Box<Held>),
    Silent(Ping<'a>),
}

/// What was tried while a ping was late: when each left, and its time if it succeeded.
struct Controls {
    ping: (Instant, Option<Duration>),
    connect: Option<(Instant, Option<Duration>)>,
}

struct Pinger<'a, 'b> {
    context: &'a Context<'b>,
    broker: &'a Broker,
    address: SocketAddr,
    interval: Duration,
    fastest: Duration,
    next_connect: Instant,
}

impl<'a> Pinger<'a, '_> {
    fn send(&self, mut connection: Held) -> Ping<'a> {
        let Self { context, broker, .. } = *self;
        let limit = if has_room(context, broker) { PING_TIMEOUT } else { REQUEST_TIMEOUT };
        let retransmitted_before = retransmitted(&connection);
        let response = async move {
            let timing = within(limit, connection.ping()).await?;
            if timing.total >= SILENT_AFTER.duration() {
                lock(&context.resuming).insert(broker.id);
            }
            let now = context.since_start(Instant::now());
            context.with_broker_stats(broker.id, |stats| stats.last_response_s = Some(now));
            Ok((connection, timing))
        };
        Ping { sent: Instant::now(), retransmitted_before, response: response.boxed_local() }
    }

    /// Waits for the response to `ping`, looks into it if it is late, and records it.
    async fn follow(
        &mut self,
        mut ping: Ping<'a>,
        control: Held,
    ) -> Result<(Held, Control<'a>), ProtocolError> {
        let has_room = has_room(self.context, self.broker);
        let ((main, timing), control, controls) = tokio::select! {
            biased;
            response = &mut ping.response => (response?, Control::Idle(control.into()), None),
            () = sleep(self.fastest + LATE), if has_room => {
                let (response, control, controls) = self.look_into(&mut ping, control).await?;
                (response, control, Some(controls))
            }
        };
        let time = timing.total;
        let late_ping = controls.and_then(|controls| {
            // If the response came just after a control had left, that proves nothing.
            let came_sooner = |(left, took): (Instant, Option<Duration>)| {
                let remaining = ping.sent + time - left;
                (remaining >= LATE / 2).then(|| {
                    took.is_some_and(|took| took.saturating_sub(self.fastest) < remaining / 2)
                })
            };
            let connected = controls.connect.and_then(came_sooner);
            Some(LatePing {
                at_s: self.context.since_start(ping.sent),
                ms: time.into(),
                control_responded: came_sooner(controls.ping)?,
                connect_succeeded: connected == Some(true),
                connect_skipped: connected.is_none(),
                retransmitted: retransmitted(&main) > ping.retransmitted_before,
            })
        });
        let rtt = main.tcp_info().map(|info| info.min_rtt.into());
        self.context.with_broker_stats(self.broker.id, |stats| {
            // Across a pause of our own, the time is too short. A late ping was late all the same.
            if !timing.spans_pause {
                stats.ping_ms.record(time);
                self.fastest = self.fastest.min(time);
            }
            stats.rtt = rtt;
            stats.late_pings.extend(late_ping);
            let unwatched = if has_room { Duration::ZERO } else { time + self.interval };
            *stats.unwatched_s.get_or_insert_default() += unwatched.into();
        });
        lock(&self.context.resuming).remove(&self.broker.id);
        Ok((main, control))
    }

    /// Tries the controls while it waits for the response to `late`.
    async fn look_into(
        &mut self,
        late: &mut Ping<'a>,
        control: Held,
    ) -> Result<((Held, Timing), Control<'a>, Controls), ProtocolError> {
        let (late_sent, mut control) = (late.sent, self.send(control));
        let has_responded = Stop::default();
        let first_response = || has_responded.or(pending::<()>());
        // A pause is waited out. But once one connection has its response, the broker is not pausing.
        let outlast_pause = async |ping: &mut Ping| {
            let response = tokio::select! {
                response = &mut ping.response => response?,
                () = first_response().then(|_| sleep(REQUEST_TIMEOUT)) => {
                    return Err(ProtocolError::Timeout(REQUEST_TIMEOUT));
                }
            };
            has_responded.raise();
            Ok(response)
        };
        // After a pause, a broker may take a while to get round to each connection.
        let fell_silent = async {
            let _ = first_response().await;
            if late_sent.elapsed() >= SILENT_AFTER.duration() {
                pending::<()>().await;
            }
            sleep(SILENT_AFTER.duration()).await;
        };
        let unless_silent = async {
            tokio::select! {
                biased;
                response = outlast_pause(&mut control) => response.map(Some),
                () = fell_silent => Ok(None),
            }
        };
        let connect = async {
            let turn = async {
                sleep_until(self.next_connect).await;
                let limiter = self.context.limiter(self.broker.id);
                let pause_from = late_sent + self.fastest + MAY_BE_PAUSE;
                match clock::timeout_at(pause_from, limiter.turn(Use::Handshake)).await {
                    Some(turn) => turn,
                    None => limiter.turn(Use::HandshakeInPause).await,
                }
            };
            let _turn = has_responded.or(turn).await.ok()?;
            let started = Instant::now();
            self.next_connect = started + CONNECT_INTERVAL;
            let limit = self.fastest + CONNECT_TIMEOUT;
            Some((started, handshake(self.context, self.address, limit).await))
        };
        let (response, of_control, connect) =
            tokio::join!(outlast_pause(late), unless_silent, connect);
        let (response, of_control) = (response?, of_control?);
        let ping = (control.sent, of_control.as_ref().map(|(_, timing)| timing.total));
        let control = match of_control {
            Some((connection, _)) => Control::Idle(connection.into()),
            None => Control::Silent(control),
        };
        Ok((response, control, Controls { ping, connect }))
    }
}

fn retransmitted(connection: &Connection) -> Option<u32> {
    connection.tcp_info().map(|info| info.sent.retransmitted)
}

/// The time of one TCP handshake, which the broker's kernel completes without its process.
async fn handshake(
    context: &Context<'_>,
    address: SocketAddr,
    limit: Duration,
) -> Option<Duration> {
    let mark = clock::Mark::now();
    let started = Instant::now();
    match clock::timeout(limit, TcpStream::connect(address)).await? {
        Ok(_) => (!mark.has_stood_still()).then(|| started.elapsed()),
        Err(error) => {
            context.recorder.fail(Exhausted::of(&error)?.into());
            None
        }
    }
}
