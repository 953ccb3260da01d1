//! Reads on several connections at once, and finds the peak rate of all together.

use std::future::poll_fn;
use std::ops::DerefMut;
use std::os::fd::AsRawFd;
use std::pin::pin;

use futures_util::future::try_join_all;

use super::peak_rate::PeakRate;
use super::{Connection, ProtocolError, TcpInfo};
use crate::system::clock::Instant;

/// Also returns that rate in bytes a second, if the kernel tells and all packets came in order.
pub async fn read_jointly<C: DerefMut<Target = Connection>, T>(
    connections: &mut [C],
    read: impl AsyncFn(&mut C) -> Result<T, ProtocolError>,
) -> Result<(Vec<T>, Option<f64>), ProtocolError> {
    let sockets = Vec::from_iter(connections.iter().map(|it| it.stream.socket().as_raw_fd()));
    let counts = || {
        let all = Option::<Vec<_>>::from_iter(sockets.iter().map(TcpInfo::of))?;
        all.into_iter().reduce(|sum, one| TcpInfo {
            bytes_received: sum.bytes_received + one.bytes_received,
            out_of_order: sum.out_of_order.wrapping_add(one.out_of_order),
            min_rtt: sum.min_rtt.min(one.min_rtt),
            ..sum
        })
    };
    let (before, sent) = (counts(), Instant::now());
    let mut peak = before.map(|before| PeakRate::new(before.min_rtt, before.bytes_received));
    let mut reads = pin!(try_join_all(connections.iter_mut().map(|it| read(it))));
    let watched = poll_fn(|context| {
        let began = sent.elapsed();
        if let Some((peak, counts)) = peak.as_mut().zip(counts()) {
            peak.note(began..sent.elapsed(), counts.bytes_received, counts.received_segment);
        }
        reads.as_mut().poll(context)
    });
    let reads = watched.await?;
    let is_in_order = before.zip(counts()).is_some_and(|(a, b)| a.out_of_order == b.out_of_order);
    Ok((reads, peak.filter(|_| is_in_order).and_then(|peak| peak.bytes_per_s())))
}
