//! Measures a broker's network by itself: padded pings one way, and cached records the other.

use std::time::Duration;

use crate::kafka::cluster::Cluster;
use crate::kafka::protocol::fetch::Replica;
use crate::kafka::protocol::{Connection, ProtocolError, Timing};
use crate::measure::catch_up;
use crate::measure::diagnose::within;
use crate::measure::lane::{Lane, TIMEOUT, at_once};
use crate::measure::pace::Pace;
use crate::model::error::Result;
use crate::model::{MibPerSec, NetworkRates, TopicPartition, quantile};

const BURSTS: usize = 8;
/// A burst grows until it takes this long, or has [`LARGEST`] on each connection.
const LONG_ENOUGH: Duration = Duration::from_millis(100);
pub const LARGEST: u32 = 1 << 20;

/// `from` are places with [`LARGEST`] bytes after them. Between bursts it rests, to keep under `max_rate`.
pub fn measure(
    cluster: &Cluster,
    mut lanes: Vec<Lane>,
    from: &[(TopicPartition, i64)],
    max_rate: Option<u64>,
) -> Result<NetworkRates> {
    let upload = async |connection: &mut Connection, _, bytes| match connection.can_pad() {
        true => {
            let timing = within(TIMEOUT, connection.padded_ping(bytes)).await?;
            Ok(connection
                .throttle_left()
                .is_none()
                .then_some(Timing { bytes: bytes.into(), ..timing }))
        }
        false => Ok(None),
    };
    let download = async |connection: &mut Connection, lane: usize, bytes| {
        let (id, offset) = &from[lane % from.len()];
        let chunk = catch_up::fetch(connection, (id, *offset), bytes, Replica::Leader).await?;
        Ok(chunk.next_offset.filter(|_| !chunk.is_throttled).map(|_| chunk.timing))
    };
    Ok(NetworkRates {
        to_broker_mib_per_s: rate(cluster, &mut lanes, max_rate, upload)?,
        from_broker_mib_per_s: rate(cluster, &mut lanes, max_rate, download)?,
        connections: lanes.len() as u32,
    })
}

/// That of the better bursts, since any accident only slows one. `None` if a transfer gives no figure.
fn rate(
    cluster: &Cluster,
    lanes: &mut [Lane],
    max_rate: Option<u64>,
    transfer: impl AsyncFn(&mut Connection, usize, u32) -> Result<Option<Timing>, ProtocolError> + Sync,
) -> Result<Option<MibPerSec>> {
    // No burst is more than a fifth of a second's allowance.
    let largest =
        max_rate.map_or(u64::MAX, |rate| rate / 5 / lanes.len() as u64).min(LARGEST.into());
    let mut pace = max_rate.map(Pace::new);
    let mut size = 32 << 10;
    let mut rates = Vec::new();
    while rates.len() < BURSTS {
        let timings = at_once(lanes.iter_mut().enumerate(), |(place, lane)| {
            lane.run(async |[connection]| transfer(connection, place, size).await)
        })?;
        let Some(timings) = timings.into_iter().collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let began = timings.iter().map(|it| it.sent).min().expect("there are lanes");
        let time = timings.iter().map(|it| it.sent + it.total - began).max().unwrap_or_default();
        let bytes = timings.iter().map(|it| it.bytes).sum();
        if time < LONG_ENOUGH && 2 * u64::from(size) <= largest {
            size *= 2;
        } else {
            rates.push(MibPerSec::of(bytes, time.into()));
        }
        cluster
            .stop()
            .sleep(pace.as_mut().map_or(Duration::ZERO, |pace| pace.took(bytes, time)))?;
    }
    Ok(quantile(rates, 0.75))
}
