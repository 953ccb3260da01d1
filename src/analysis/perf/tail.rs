//! Does a broker stall now and then, while its median looks well?

use super::Measured;
use crate::analysis::perf::median::Standing;
use crate::analysis::racks::reference;
use crate::analysis::stats::chance_of_at_least;
use crate::model::text::figure;
use crate::model::{Cause, Finding};

/// A stall is a fetch this many times the peers' p99, and this far above it.
const RATIO: f64 = 3.0;
const FLOOR_MS: f64 = 50.0;
/// A finding needs this many stalls, in this many fifths of the broker's run.
const STALLS: u64 = 5;
const FIFTHS: usize = 3;
/// The share of the broker's fetch time that stalls must take in order to matter.
const TIME_SHARE: f64 = 0.05;
/// The accepted chance of naming any broker of a healthy cluster.
const CHANCE: f64 = 0.02;

pub fn judge(broker: &Measured, peers: &[&Measured]) -> Standing {
    let row = broker.row;
    let p99 = |peer: &Measured| {
        Some(
            peer.row.fetch_ms.quantile(0.99)?
                * (broker.typical.bytes / peer.typical.bytes).clamp(1.0, 4.0),
        )
    };
    let theirs: Vec<_> =
        peers.iter().filter_map(|peer| Some((&peer.row.broker, p99(peer)?))).collect();
    let Some(their_p99) = reference(&row.broker, &theirs) else { return Standing::Fine };
    let limit = (RATIO * their_p99.max(broker.typical.ms)).max(their_p99 + FLOOR_MS);

    // A partition that is always slow has its own finding, and says nothing about the broker.
    let usual =
        broker.partitions.iter().filter(|p| p.fetch_ms.median().is_some_and(|ms| ms <= limit));
    let by_partition: Vec<_> = usual.map(|partition| partition.fetch_ms.above(limit)).collect();
    let (stalls, stalled_ms) = match broker.partitions.is_empty() {
        true => row.fetch_ms.above(limit),
        false => by_partition.iter().fold((0, 0.0), |sum, one| (sum.0 + one.0, sum.1 + one.1)),
    };
    let fetching_ms = |m: &Measured| m.row.fetch_ms.above(0.0).1;
    let time_share = stalled_ms / fetching_ms(broker);
    if stalls < 3 || time_share < TIME_SHARE {
        return Standing::Fine;
    }

    // The worst peers may be faulty too, so the better half stands for a healthy broker.
    let mut better: Vec<_> =
        peers.iter().map(|peer| (peer.row.fetch_ms.above(limit).0, *peer)).collect();
    better.sort_by(|a, b| {
        (a.0 as f64 / fetching_ms(a.1)).total_cmp(&(b.0 as f64 / fetching_ms(b.1)))
    });
    better.truncate(peers.len() / 2 + 1);
    let their_stalls: u64 = better.iter().map(|(stalls, _)| stalls).sum();
    let share = |exposure: &dyn Fn(&Measured) -> f64| {
        exposure(broker)
            / (exposure(broker) + better.iter().map(|(_, peer)| exposure(peer)).sum::<f64>())
    };
    let share = share(&|m| m.row.fetch_ms.count() as f64).max(share(&|m| m.row.active_s));
    let chance = chance_of_at_least(stalls, their_stalls, share) * (peers.len() + 1) as f64;
    let stands_out = stalls as f64 / share >= RATIO * their_stalls as f64 / (1.0 - share);

    let windows = &row.series.windows;
    let mut fifths: Vec<usize> = (0..windows.len())
        .filter(|&i| windows[i].fetch_ms.max().is_some_and(|ms| ms > limit))
        .map(|i| i * 5 / windows.len())
        .collect();
    fifths.dedup();
    let spread = by_partition.iter().filter(|one| one.0 > 0).count() >= by_partition.len().min(3);

    let id = row.broker.id;
    let described = format!(
        "{stalls} fetches over {} ms, which took {:.0}% of its time, against {their_stalls} on its peers",
        figure(limit),
        100.0 * time_share
    );
    if !stands_out {
        Standing::Fine
    } else if stalls >= STALLS && chance <= CHANCE && fifths.len() >= FIFTHS && spread {
        let ratio = stalled_ms / stalls as f64 / their_p99;
        let message = format!(
            "broker {id} ({}) stalls now and then, {} times slower than its peers' p99 \
             ({described}; under {:.0}% likely by chance)",
            row.broker.address,
            figure(ratio),
            100.0 * CHANCE,
        );
        Standing::Slow(Finding {
            ratio: Some(ratio),
            ..Finding::broker(id, Cause::Unknown, message)
        })
    } else {
        Standing::Doubtful(format!("broker {id} stalled, but too seldom to be sure ({described})"))
    }
}
