//! Times a few TCP handshakes with each broker. Its kernel completes them without the broker's
//! process, so they show the path's own round trip.

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::net::{TcpStream, lookup_host};

use super::{Context, REQUEST_TIMEOUT};
use crate::kafka::clock::{self, Instant, sleep};
use crate::kafka::limits::Exhausted;
use crate::model::{Broker, Observation};

const CONNECTS: usize = 3;
/// It also lets the other probes open their connections first.
const PAUSE: Duration = Duration::from_millis(50);
const BROKERS_AT_ONCE: usize = 16;

pub fn run<'a>(context: &'a Context<'a>) -> LocalBoxFuture<'a, ()> {
    let brokers = stream::iter(&context.brokers);
    brokers.for_each_concurrent(BROKERS_AT_ONCE, |broker| probe(context, broker)).boxed_local()
}

async fn probe(context: &Context<'_>, broker: &Broker) {
    let resolved = lookup_host((broker.address.host.as_str(), broker.address.port)).await;
    // IPv4 first, as for every other connection. The pings report a name that does not resolve.
    let Some(address) = resolved.into_iter().flatten().min_by_key(SocketAddr::is_ipv6) else {
        return;
    };
    for _ in 0..CONNECTS {
        sleep(PAUSE).await;
        let started = Instant::now();
        if let Some((time, source_port)) = connect(context, address, REQUEST_TIMEOUT).await {
            context.observe(Observation::TCP_CONNECT, broker.id, Some(source_port), started, time);
            context.with_broker_stats(broker.id, |stats| stats.connect_ms.record(time));
        }
    }
}

/// The time of one handshake, and its source port.
pub async fn connect(
    context: &Context<'_>,
    address: SocketAddr,
    limit: Duration,
) -> Option<(Duration, u16)> {
    let paused_before = clock::paused();
    let started = Instant::now();
    match clock::timeout(limit, TcpStream::connect(address)).await? {
        Ok(_) if clock::paused() > paused_before => None,
        Ok(stream) => Some((started.elapsed(), stream.local_addr().ok()?.port())),
        Err(error) => {
            context.recorder.fail(Exhausted::of(&error)?.into());
            None
        }
    }
}
