//! Whether first reads came from a disk: each must have been clearly slower than the same read again.

use super::estimates::CACHE_NOISE;
use crate::model::{DepthReads, MIB, Millis, TwiceRead};

/// A kernel's read-ahead serves some fetches from the cache while the disk works, so they count in runs.
const RUN_BYTES: u64 = 8 << 20;
/// From the page cache, a first read takes up to so many times as long too.
const CACHED_RATIO: f64 = 1.5;
/// With more from the cache, the rate would overstate the disk's by over a tenth.
const COLD_SHARE: f64 = 0.9;
/// Fewer fetches give no rate.
const MIN_FETCHES: usize = 4;
/// No greater depth is tried once a tenth of other clients' requests wait this long, which it would double.
const OTHERS_WAIT: Millis = Millis(50.0);

pub fn judged(reads: DepthReads, readers: &[TwiceRead]) -> DepthReads {
    let (mut cold, mut all) = (0, 0);
    for fetches in readers {
        let bytes: u64 = fetches.iter().map(|fetch| fetch.0).sum();
        let runs = (bytes / RUN_BYTES).max(1) as usize;
        for run in fetches.chunks(fetches.len().div_ceil(runs).max(1)) {
            let bytes: u64 = run.iter().map(|fetch| fetch.0).sum();
            let [first, again] = [0, 1].map(|pass| run.iter().map(|it| it.1[pass]).sum::<Millis>());
            let noise = (again * CACHED_RATIO).max(again + CACHE_NOISE * (bytes as f64 / MIB));
            all += bytes;
            cold += if first >= noise { bytes } else { 0 };
        }
    }
    let cold_share = cold as f64 / all.max(1) as f64;
    let is_cold =
        cold_share >= COLD_SHARE && readers.iter().map(Vec::len).sum::<usize>() >= MIN_FETCHES;
    DepthReads { cold_share, is_cold, ..reads }
}

pub fn may_go_deeper(reads: &DepthReads) -> bool {
    reads.ping_ms < Some(OTHERS_WAIT) && !reads.is_capped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::MibPerSec;

    #[test]
    fn reads_are_cold_only_if_nearly_all_were_slower_the_first_time() {
        let reads = DepthReads {
            depth: 2,
            bytes: 0,
            mib_per_s: MibPerSec::ZERO,
            fetch_ms: Default::default(),
            cached_mib_per_s: MibPerSec::ZERO,
            cold_share: 0.0,
            is_cold: false,
            is_capped: false,
            ping_ms: None,
        };
        let reader = |first: fn(usize) -> f64, again| {
            Vec::from_iter((0..32).map(|fetch| (1 << 20, [Millis(first(fetch)), Millis(again)])))
        };
        let cold = reader(|_| 10.0, 2.0);
        for (other, is_cold, case) in [
            (cold.clone(), true, "both cold"),
            (reader(|fetch| if fetch % 4 == 0 { 30.0 } else { 2.0 }, 2.0), true, "read-ahead"),
            (reader(|_| 2.2, 2.0), false, "one cached"),
            (reader(|_| 0.9, 0.3), false, "the processor's cache"),
            (reader(|_| 44.0, 40.0), false, "a slow link"),
            (reader(|fetch| if fetch == 3 { 500.0 } else { 2.0 }, 2.0), false, "one pause"),
        ] {
            assert_eq!(judged(reads.clone(), &[cold.clone(), other]).is_cold, is_cold, "{case}");
        }
    }
}
