//! Pings each broker steadily with a request that does no work, to see pauses between the rounds.
//!
//! When a ping is late, two more requests tell what has stopped. If a ping on a control connection
//! gets its response, it was one packet or one thread. If only a TCP connect succeeds, it was the
//! broker's process.

use std::convert::Infallible;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use tokio::time::{sleep, timeout};

use super::tcp_connect::connect;
use super::{BACKOFF, Context, REQUEST_TIMEOUT};
use crate::kafka::cluster;
use crate::kafka::protocol::{Connection, ProtocolError};
use crate::model::{Broker, LatePing};

/// With more than 25 brokers it is a millisecond for each, which caps the pings of all together.
const INTERVAL: Duration = Duration::from_millis(25);
/// A ping is late when it takes this much longer than the fastest.
const LATE: Duration = Duration::from_millis(40);
/// Each late ping costs the broker a connection, so only so many are looked into.
const MAX_LATE_PINGS: usize = 100;

pub fn run<'a>(context: &'a Context<'a>) -> LocalBoxFuture<'a, ()> {
    join_all(context.brokers.iter().map(|broker| probe(context, broker))).map(drop).boxed_local()
}

async fn probe(context: &Context<'_>, broker: &Broker) {
    loop {
        let Err(why) = ping_until_failure(context, broker).await;
        let problem = cluster::unreachable_message(broker.id, &broker.address, &why);
        context.with_broker_stats(broker.id, |stats| stats.problem = Some(problem));
        sleep(BACKOFF).await;
    }
}

/// What was tried while a ping was late.
struct Controls {
    sent: Instant,
    ping: Duration,
    connect: Option<Duration>,
}

async fn ping_until_failure(
    context: &Context<'_>,
    broker: &Broker,
) -> Result<Infallible, ProtocolError> {
    let open = || Connection::open(context.settings, &broker.address, REQUEST_TIMEOUT);
    let (mut main, mut control) = tokio::try_join!(open(), open())?;
    let address = main.peer_addr()?;
    let interval = INTERVAL.max(Duration::from_millis(context.brokers.len() as u64));
    let mut fastest = REQUEST_TIMEOUT;
    loop {
        let has_room =
            context.with_broker_stats(broker.id, |stats| stats.late_pings.len() < MAX_LATE_PINGS);
        let sent = Instant::now();
        let (time, controls) = {
            let mut response = pin!(ping(&mut main));
            tokio::select! {
                biased;
                time = &mut response => (time?, None),
                () = sleep(fastest + LATE), if has_room => {
                    let sent = Instant::now();
                    let (time, ping, connected) = tokio::join!(response, ping(&mut control), connect(address, fastest + LATE));
                    (time?, Some(Controls { sent, ping: ping?, connect: connected.map(|(time, _)| time) }))
                }
            }
        };
        let late_ping = controls.and_then(|controls| {
            // If the response came just after the controls had left, they prove nothing.
            let remaining = (sent + time).saturating_duration_since(controls.sent);
            let came_sooner = |control: Duration| control.saturating_sub(fastest) < remaining / 2;
            (remaining >= LATE / 2).then(|| LatePing {
                at_s: context.since_start(sent),
                ms: time.into(),
                control_responded: came_sooner(controls.ping),
                connect_succeeded: controls.connect.is_some_and(came_sooner),
            })
        });
        let rtt = main.tcp_info().map(|info| Duration::from_micros(info.min_rtt_us.into()).into());
        context.with_broker_stats(broker.id, |stats| {
            stats.ping_ms.record(time);
            stats.rtt = rtt;
            stats.last_response_s = Some(context.since_start(Instant::now()));
            stats.late_pings.extend(late_ping);
        });
        fastest = fastest.min(time);
        sleep(interval).await;
    }
}

pub async fn ping(connection: &mut Connection) -> Result<Duration, ProtocolError> {
    let response = timeout(REQUEST_TIMEOUT, connection.ping()).await;
    Ok(response.map_err(|_| ProtocolError::Timeout(REQUEST_TIMEOUT))??.total)
}
