//! Is a broker's or a partition's typical fetch slow?

use super::{Measured, Typical};
use crate::analysis::racks::reference;
use crate::analysis::stats::median_bounds;
use crate::model::text::{self, figure};
use crate::model::{Broker, Cause, Finding, Host, PartitionRow, quantile};

/// A broker is named from this many times its peers' median, and this far above it.
pub const RATIO: f64 = 2.0;
pub const FLOOR_MS: f64 = 3.0;
/// From here a difference is too large to call healthy.
const DOUBTFUL_RATIO: f64 = 1.5;
/// The share of a broker's time windows, and of its partitions, that must be slow.
const MAX: f64 = 0.75;
/// A slowness shorter than this may be one garbage collection.
const SHORTEST_S: f64 = 0.2;

const PARTITION_RATIO: f64 = 3.0;
const PARTITION_FLOOR_MS: f64 = 10.0;
const PARTITION_SAMPLES: u64 = 3;
/// Longer than a partition's first turn, so that the evidence comes from two moments.
const PARTITION_SHORTEST_S: f64 = 0.15;

pub enum Standing {
    Fine,
    Slow(Finding),
    /// Not fine and not provably slow, for this reason.
    Doubtful(String),
}

/// The time that the peers would need for an answer of `bytes`.
///
/// Peers with answers of about that size or more are taken as they are. Only if there are none,
/// the others' times are scaled up by size, which can only overstate them.
pub fn expected_ms(broker: &Measured, peers: &[&Measured], bytes: f64) -> Option<f64> {
    let alike = peers.iter().any(|peer| peer.typical.is_like(bytes));
    let usable = peers.iter().filter(|peer| !alike || peer.typical.is_like(bytes));
    let times: Vec<_> =
        usable.map(|peer| (&peer.row.broker, peer.typical.scaled_to(bytes))).collect();
    reference(&broker.row.broker, &times)
}

pub fn judge(broker: &Measured, peers: &[&Measured], host: &Host) -> Standing {
    let (row, Typical { ms, bytes }) = (broker.row, broker.typical);
    let id = row.broker.id;
    let Some(expected) = expected_ms(broker, peers, bytes) else {
        return Standing::Doubtful(format!(
            "broker {id} has no peer with enough fetches to compare it with"
        ));
    };
    let beyond =
        |ms: f64, expected: f64| ms >= DOUBTFUL_RATIO * expected && ms - expected >= FLOOR_MS;
    if !beyond(ms, expected) {
        let peers_bytes =
            quantile(peers.iter().map(|peer| peer.typical.bytes), 0.5).unwrap_or(bytes);
        return if bytes * 4.0 < peers_bytes {
            Standing::Doubtful(format!(
                "broker {id}'s answers were much smaller than its peers', so they cannot be compared"
            ))
        } else {
            Standing::Fine
        };
    }

    if let Some(standing) = overloaded(broker, peers) {
        return standing;
    }

    let ratio = ms / expected;
    // The peers' medians are uncertain too; the least certain stands for them.
    let (ours, theirs) = (spread(broker), peers.iter().map(|peer| spread(peer)));
    let theirs = theirs.fold((1.0, 1.0), |widest, one| (one.0.min(widest.0), one.1.max(widest.1)));
    let (low, high) = (ratio * ours.0 / theirs.1, ratio * ours.1 / theirs.0);
    let windows: Vec<f64> = row.series.windows.iter().filter_map(|w| w.fetch_ms.median()).collect();
    let slow_windows = windows.iter().filter(|&&ms| ms >= DOUBTFUL_RATIO * expected).count();
    let is_slow = |partition: &&&PartitionRow| {
        Typical::of_partition(partition).is_some_and(|own| {
            expected_ms(broker, peers, own.bytes).is_some_and(|expected| beyond(own.ms, expected))
        })
    };
    let slow_partitions = broker.partitions.iter().filter(is_slow).count();
    let most = |some: usize, all: usize| some as f64 >= MAX * all as f64;

    let slower = format!("{} times slower than its peers", figure(ratio));
    let doubt = if !most(slow_partitions, broker.partitions.len()) {
        "only on some of its partitions"
    } else if ratio < RATIO || low < DOUBTFUL_RATIO {
        "that is too little to call a fault"
    } else if row.active_s < SHORTEST_S {
        "the run was too short to be sure"
    } else if !most(slow_windows, windows.len()) {
        "only for part of the run"
    } else if host.is_contended()
        && !row.fetch_ms.quantile(0.1).is_some_and(|ms| beyond(ms, expected))
    {
        // Waiting for a core lengthens many fetches, and a fault the quickest ones too.
        "this host was too busy to be sure"
    } else {
        let message = format!(
            "broker {id} ({}) is {slower} (median fetch {} ms against {} ms; 95% interval {} to {} \
             times; slow in {slow_windows} of {} time windows)",
            row.broker.address,
            figure(ms),
            figure(expected),
            figure(low),
            figure(high),
            windows.len(),
        );
        let cause = cause(broker, peers, ms - expected);
        return Standing::Slow(Finding {
            ratio: Some(ratio),
            ..Finding::broker(id, cause, message)
        });
    };
    Standing::Doubtful(format!("broker {id} was {slower}, but {doubt}"))
}

/// The factors by which a broker's true median may lie below and above the measured one. Two such
/// intervals make about 95% for their ratio. Neighbouring fetches are alike, so each time window
/// counts as one sample.
fn spread(broker: &Measured) -> (f64, f64) {
    let (times, windows) = (&broker.row.fetch_ms, &broker.row.series.windows);
    let windows = windows.iter().filter(|window| window.fetch_ms.count() > 0).count() as u64;
    let (low, high) = median_bounds(windows.max(times.count().min(10)), 1.39);
    let factor = |q| times.quantile(q).map_or(1.0, |ms| ms / broker.typical.ms);
    (factor(low), factor(high))
}

/// At a set rate, a broker that is only a little slower may fall behind, and its queue then grows
/// without bound. Such a broker is judged by its fetches without their time in the queue.
fn overloaded(broker: &Measured, peers: &[&Measured]) -> Option<Standing> {
    let served = |m: &Measured| {
        Some(m.row.first_byte_ms.as_ref()?.median()? + m.row.transfer_ms.as_ref()?.median()?)
    };
    let ms =
        served(broker).filter(|&ms| broker.is_paced && broker.typical.ms >= DOUBTFUL_RATIO * ms)?;
    let scaled = |peer: &Measured| {
        Some(Typical { ms: served(peer)?, ..peer.typical }.scaled_to(broker.typical.bytes))
    };
    let theirs: Vec<_> =
        peers.iter().filter_map(|peer| Some((&peer.row.broker, scaled(peer)?))).collect();
    let (Broker { id, address, .. }, expected) =
        (&broker.row.broker, reference(&broker.row.broker, &theirs)?);
    let times = format!(
        "median fetch {} ms against {} ms, without the queue",
        figure(ms),
        figure(expected)
    );
    if ms < RATIO * expected || ms - expected < FLOOR_MS {
        return Some(Standing::Doubtful(format!(
            "broker {id} fell behind the rate, but is not much slower ({times})"
        )));
    }
    let message = format!(
        "broker {id} ({address}) is {} times slower than its peers, and fell behind the rate ({times})",
        figure(ms / expected)
    );
    Some(Standing::Slow(Finding {
        ratio: Some(ms / expected),
        ..Finding::broker(*id, cause(broker, peers, ms - expected), message)
    }))
}

/// A late first byte is latency. A slow transfer may be the link or the disk, which only
/// `diagnose` tells apart.
fn cause(broker: &Measured, peers: &[&Measured], excess_ms: f64) -> Cause {
    let first_byte = |m: &Measured| m.row.first_byte_ms.as_ref().and_then(|times| times.median());
    let theirs = quantile(peers.iter().filter_map(|peer| first_byte(peer)), 0.5);
    match first_byte(broker).zip(theirs) {
        Some((ours, theirs)) if ours - theirs >= 0.8 * excess_ms => Cause::Latency,
        _ => Cause::Unknown,
    }
}

/// The partitions that are slow beside both their own broker's others and the peers.
pub fn slow_partitions(broker: &Measured, peers: &[&Measured]) -> Vec<Finding> {
    let mut siblings: Vec<_> =
        broker.partitions.iter().filter_map(|p| Typical::of_partition(p)).collect();
    let Some(usual_bytes) = quantile(siblings.iter().map(|sibling| sibling.bytes), 0.5) else {
        return Vec::new();
    };
    siblings.retain(|sibling| sibling.is_like(usual_bytes));
    siblings.sort_by(|a, b| a.ms.total_cmp(&b.ms));
    let sibling = siblings[(siblings.len() - 1) / 4];
    let finding = |row: &&PartitionRow| {
        let own = Typical::of_partition(row).filter(|_| {
            row.fetch_ms.count() >= PARTITION_SAMPLES && row.active_s >= PARTITION_SHORTEST_S
        })?;
        let expected =
            sibling.scaled_to(own.bytes).max(expected_ms(broker, peers, own.bytes).unwrap_or(0.0));
        let fast_end = row.fetch_ms.quantile(0.25)?;
        (fast_end >= PARTITION_RATIO * expected && fast_end - expected >= PARTITION_FLOOR_MS)
            .then_some(())?;
        let id = broker.row.broker.id;
        let message = format!(
            "partition {} is {} times slower than the others on broker {id} (median fetch {} ms \
             against {} ms, over {})",
            row.id(),
            figure(own.ms / expected),
            figure(own.ms),
            figure(expected),
            text::counted(row.fetch_ms.count(), "fetch"),
        );
        Some(Finding {
            topic: Some(row.topic.clone()),
            partition: Some(row.partition),
            ratio: Some(own.ms / expected),
            ..Finding::broker(id, Cause::Partition, message)
        })
    };
    broker.partitions.iter().filter_map(finding).collect()
}
