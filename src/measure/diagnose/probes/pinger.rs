//! A steady beat of trivial requests to each broker, which sees the pauses between two rounds.
//!
//! When a beat is late, two probes tell what has stopped. If a request on a second connection is
//! answered, it was one packet or one thread. If only a TCP connect is, it was the broker's process.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::{REQUEST_TIMEOUT, REST, ms};
use crate::kafka::cluster;
use crate::kafka::config::Settings;
use crate::kafka::protocol::{Connection, ProtocolError};
use crate::model::{Broker, LatePing, PingStats, lock};

const PERIOD: Duration = Duration::from_millis(25);
/// A beat is late when it takes this much longer than the quickest.
const LATE: Duration = Duration::from_millis(40);
/// Each silence costs the broker a connection, so only so many are looked into.
const MAX_LATE_PINGS: usize = 100;
const CONNECTS: usize = 3;

/// Beats until it is dropped. With many `brokers` it beats less often.
pub async fn ping_forever(
    settings: &Settings,
    broker: &Broker,
    pings: &Mutex<PingStats>,
    origin: Instant,
    brokers: usize,
) {
    let period = PERIOD.max(Duration::from_millis(brokers as u64));
    loop {
        let Err(why) = ping_on_one_connection(settings, broker, pings, origin, period).await;
        lock(pings).problem = Some(cluster::unreachable_message(broker.id, &broker.address, &why));
        sleep(REST).await;
    }
}

async fn ping_on_one_connection(
    settings: &Settings,
    broker: &Broker,
    pings: &Mutex<PingStats>,
    origin: Instant,
    period: Duration,
) -> Result<std::convert::Infallible, ProtocolError> {
    let open = || Connection::open(settings, &broker.address, REQUEST_TIMEOUT);
    let (mut main, mut control) = tokio::try_join!(open(), open())?;
    let (address, mut quickest) = (main.peer()?, REQUEST_TIMEOUT);
    loop {
        let (wanted, may_probe) = {
            let pings = lock(pings);
            (pings.connect_ms.count() < CONNECTS as u64, pings.late_pings.len() < MAX_LATE_PINGS)
        };
        let sent = Instant::now();
        let mut probes = None;
        let answered = {
            let mut ping = pin!(timeout(REQUEST_TIMEOUT, main.ping()));
            tokio::select! {
                biased;
                answered = &mut ping => answered,
                () = sleep(quickest + LATE), if may_probe => {
                    let asked = Instant::now();
                    let (answered, second, connected) =
                        tokio::join!(ping, timeout(REQUEST_TIMEOUT, control.ping()), connect(address, quickest + LATE));
                    let second = second.map_err(|_| ProtocolError::Timeout(REQUEST_TIMEOUT))??;
                    probes = Some((asked, second.total, connected));
                    answered
                }
            }
        };
        let took = answered.map_err(|_| ProtocolError::Timeout(REQUEST_TIMEOUT))??.total;
        let connected = if wanted { connect(address, REQUEST_TIMEOUT).await } else { None };
        {
            let mut pings = lock(pings);
            pings.ping_ms.record(took);
            connected.into_iter().for_each(|time| pings.connect_ms.record(time));
            pings.rtt = main.tcp_info().map(|info| f64::from(info.min_rtt_us) / 1000.0);
            pings.last_response_s = Some(origin.elapsed().as_secs_f64());
            // If the beat came just after the probes had left, they prove nothing.
            let left = probes.map(|(asked, ..)| (sent + took).saturating_duration_since(asked));
            if let Some(((_, second, connected), left)) =
                probes.zip(left.filter(|&l| l >= LATE / 2))
            {
                let sooner = |probe: Duration| probe.saturating_sub(quickest) < left / 2;
                pings.late_pings.push(LatePing {
                    at_s: ms(sent - origin) / 1000.0,
                    ms: ms(took),
                    control_responded: sooner(second),
                    connect_succeeded: connected.is_some_and(sooner),
                });
            }
        }
        quickest = quickest.min(took);
        sleep(period).await;
    }
}

/// The time of a TCP handshake, which the broker's kernel answers by itself.
async fn connect(address: SocketAddr, limit: Duration) -> Option<Duration> {
    let start = Instant::now();
    let stream = timeout(limit, TcpStream::connect(address)).await.ok()?;
    stream.ok().map(|_| start.elapsed())
}
