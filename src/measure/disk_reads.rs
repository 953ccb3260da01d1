//! Reads old records from one broker on several connections at once, and then the same again.

use std::ops::Range;
use std::time::Duration;

use super::catch_up::{self, FETCH_BYTES};
use super::diagnose::{Limiter, within};
use super::lane::{Lane, TIMEOUT, Task, at_once};
use super::pace::Pace;
use crate::kafka::cluster::Cluster;
use crate::kafka::protocol::fetch::Replica;
use crate::kafka::protocol::{Connection, ProtocolError};
use crate::model::error::Result;
use crate::model::{BrokerId, DepthReads, Latency, MibPerSec, Millis, TopicPartition, TwiceRead};
use crate::system::clock::{self, Instant};
use crate::system::stop::Stop;

/// The most that one reader reads at one depth, so that it is still cached for the second time.
pub const SLICE_BYTES: u64 = 64 << 20;

pub type Slice = (TopicPartition, Range<i64>);

/// Cuts up to `count` slices out of the older half of the logs, or out of all of a short one. They take
/// turns between the logs, and go backwards in each, so that no read-ahead reaches a later one.
pub fn slices(logs: &[Slice], count: usize, bytes_per_offset: f64, seed: u64) -> Vec<Slice> {
    let mut random = fastrand::Rng::with_seed(seed);
    let largest = (SLICE_BYTES as f64 / bytes_per_offset.max(1.0)) as i64;
    let smallest = (largest / 32).max(1);
    let mut logs = Vec::from_iter(logs.iter().filter(|(_, it)| it.end - it.start >= smallest));
    let total: i64 = logs.iter().map(|(_, it)| it.end - it.start).fold(0, i64::saturating_add);
    // A tiny log would only give tiny slices.
    logs.retain(|(_, it)| it.end - it.start >= (total / (4 * count.max(1)) as i64).min(largest));
    let each = count.div_ceil(logs.len().max(1)) as i64;
    let mut all = Vec::new();
    for (id, offsets) in logs {
        let length = offsets.end - offsets.start;
        let each = each.min(length / smallest);
        let size = (length / each).min(largest).max(1);
        let stride = (length / 2 / each).max(size);
        // Another run then finds other places, which this one has not brought into the cache.
        let shift = random.i64(0..=stride - size);
        for turn in 0..each {
            let start = offsets.start + shift + (each - 1 - turn) * stride;
            all.push((turn, (id.clone(), start..start + size)));
        }
    }
    all.sort_by_key(|(turn, _)| *turn);
    all.into_iter().map(|(_, slice)| slice).take(count).collect()
}

/// One reader's fetches: where each began, its bytes and its time.
#[derive(Default)]
struct Pass {
    fetches: Vec<(i64, u64, Duration)>,
    is_capped: bool,
    is_throttled: bool,
}

pub struct Measured {
    /// Without the judgement of whether they were cold.
    pub reads: DepthReads,
    pub readers: Vec<TwiceRead>,
    pub is_throttled: bool,
}

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub limiter: &'a Limiter,
    pub broker: BrokerId,
    /// At most.
    pub duration: Duration,
    /// Of all readers together.
    pub max_rate: Option<u64>,
}

/// Each slice gets a reader.
pub fn read(cluster: &Cluster, reading: Reading, slices: &[Slice]) -> Result<Measured> {
    let Reading { limiter, broker, duration, max_rate } = reading;
    let open = |slice| Ok((Lane::open(cluster, limiter, broker)?.for_bulk_reads(), slice));
    let mut lanes = slices.iter().map(open).collect::<Result<Vec<_>>>()?;
    let rate = max_rate.map(|rate| rate / slices.len() as u64);
    let replica = |id| match cluster.topology().leader(id) == Some(broker) {
        true => Replica::Leader,
        false => Replica::Follower,
    };
    let replicas = Vec::from_iter(slices.iter().map(|(id, _)| replica(id)));
    let mut pinger = Lane::<1>::open(cluster, limiter, broker)?;
    // The first reader to finish ends the pass, so that all of it has the whole depth.
    let ended = Stop::default();
    let (first, pings) = std::thread::scope(|scope| {
        let pings = Task::start(scope, || pinger.run(async |[it]| ping(it, &ended).await));
        let until = Instant::now() + duration;
        let first = timed(
            at_once(lanes.iter_mut().zip(&replicas), |((lane, slice), &replica)| {
                let (id, offsets): &Slice = slice;
                let is_wanted =
                    |offset| offset < offsets.end && Instant::now() < until && !ended.is_raised();
                let pass = lane.run(async |[it]| {
                    pass(it, (id, offsets.start), replica, rate, is_wanted).await
                });
                ended.raise();
                pass
            }),
            until - duration,
        );
        ended.raise();
        (first, pings.join())
    });
    let (first, mib_per_s) = first?;
    let is_throttled = first.iter().any(|pass| pass.is_throttled);
    let began = Instant::now();
    let again = at_once(
        lanes.iter_mut().zip(&replicas).zip(&first),
        |(((lane, slice), &replica), first)| {
            let last = first.fetches.last().filter(|_| !is_throttled).map(|fetch| fetch.0);
            let from = (&slice.0, slice.1.start);
            lane.run(async |[it]| {
                pass(it, from, replica, rate, |offset| Some(offset) <= last).await
            })
        },
    );
    let (again, cached_mib_per_s) = timed(again, began)?;
    let pairs = |(first, again): (&Pass, &Pass)| {
        let pairs = first.fetches.iter().zip(&again.fetches);
        pairs.map(|(first, again)| (first.1, [first.2, again.2].map(Millis::from))).collect()
    };
    let fetches = || first.iter().flat_map(|pass| &pass.fetches);
    let mut fetch_ms = Latency::default();
    fetches().for_each(|fetch| fetch_ms.record(fetch.2));
    Ok(Measured {
        reads: DepthReads {
            depth: slices.len() as u32,
            bytes: fetches().map(|fetch| fetch.1).sum(),
            mib_per_s,
            fetch_ms,
            cached_mib_per_s,
            cold_share: 0.0,
            is_cold: false,
            is_capped: first.iter().any(|pass| pass.is_capped),
            ping_ms: pings?.quantile(0.9),
        },
        readers: first.iter().zip(&again).map(pairs).collect(),
        is_throttled: is_throttled || again.iter().any(|pass| pass.is_throttled),
    })
}

fn timed(passes: Result<Vec<Pass>>, began: Instant) -> Result<(Vec<Pass>, MibPerSec)> {
    let passes = passes?;
    let bytes = passes.iter().flat_map(|pass| &pass.fetches).map(|fetch| fetch.1).sum();
    Ok((passes, MibPerSec::of(bytes, began.elapsed().into())))
}

async fn pass(
    connection: &mut Connection,
    (id, mut offset): (&TopicPartition, i64),
    replica: Replica,
    rate: Option<u64>,
    is_wanted: impl Fn(i64) -> bool,
) -> Result<Pass, ProtocolError> {
    let mut pace = rate.map(Pace::new);
    let mut pass = Pass::default();
    let (began, mut rested) = (Instant::now(), Duration::ZERO);
    while is_wanted(offset) {
        let chunk = catch_up::fetch(connection, (id, offset), FETCH_BYTES, replica).await?;
        pass.is_throttled = chunk.is_throttled;
        let Some(next) = chunk.next_offset.filter(|_| !chunk.is_throttled) else { break };
        let (bytes, time) = (chunk.timing.bytes, chunk.timing.total);
        pass.fetches.push((offset, bytes, time));
        offset = next;
        let wait = pace.as_mut().map_or(Duration::ZERO, |pace| pace.took(bytes, time));
        rested += wait;
        clock::sleep(wait).await;
    }
    pass.is_capped = rested > began.elapsed() / 20;
    Ok(pass)
}

async fn ping(connection: &mut Connection, ended: &Stop) -> Result<Latency, ProtocolError> {
    let mut times = Latency::default();
    while !ended.is_raised() {
        times.record(within(TIMEOUT, connection.ping()).await?.total);
        clock::sleep(Duration::from_millis(10)).await;
    }
    Ok(times)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_never_overlap_and_keep_to_the_older_half_of_a_long_log() {
        let log = |number, length: i64| (TopicPartition::new("t", number), 100..100 + length);
        for seed in 0..20 {
            let cut =
                slices(&[log(0, 90_000_000), log(1, 200_000_000), log(2, 5)], 15, 1000.0, seed);
            assert_eq!(cut.len(), 15);
            for (place, (id, offsets)) in cut.iter().enumerate() {
                assert!(id.partition == place as i32 % 2 && offsets.start >= 100);
                assert!(offsets.end <= 100 + [45_000_000, 100_000_000][place % 2]);
                assert!(cut.get(place + 2).is_none_or(|(_, next)| next.end <= offsets.start));
            }
        }
        let short = slices(&[log(0, 9000)], 15, 1000.0, 1);
        assert_eq!((short.len(), short[0].1.end), (4, 9100));
    }
}
