//! How fast a broker's disks read: a first read, less as many bytes from its page cache. Both take the
//! same way, so the difference holds nothing of the distance or the link.
//!
//! Whatever else holds up a read only ever lengthens it, so the lower quartiles of both count.

use std::collections::BTreeMap;

use crate::analysis::outcome::FALSE_ALARM;
use crate::analysis::stats::chance_of_at_least;
use crate::analysis::thresholds::MIN_ROUNDS;
use crate::model::{LogDir, MIB, MibPerSec, Millis, ReplicaTimes, Round, quantile};

/// From the page cache, a first read is up to this much slower too, for each MiB: the second finds the
/// bytes in the processor's cache.
const CACHE_NOISE: Millis = Millis(1.0);
/// This share of the first reads must have come from the disk.
const COLD_SHARE: f64 = 0.25;

/// One of its log directories, or all of a broker that does not tell them.
pub struct Disk<'a> {
    pub log_dir: Option<&'a str>,
    /// Of bytes that no earlier round had read.
    pub reads: Vec<FirstRead>,
    /// Those that came from the disk. None has if its page cache served nearly all.
    pub cold_reads: Vec<FirstRead>,
}

/// Its times are for a MiB, and beyond that of the broker's better cached reads of that size.
#[derive(Debug, Clone, Copy)]
pub struct FirstRead {
    pub bytes: u64,
    /// The disk's time, if the rest was TCP's slow start.
    pub least: Millis,
    /// The same if it had none.
    pub most: Millis,
    /// That of the cached read that followed, which shows the noise.
    pub cached: Millis,
}

impl<'a> Disk<'a> {
    /// `dirs` are the broker's own, and `rtt` is the kernel's shortest round trip.
    pub fn all(
        rounds: &[(&Round, &ReplicaTimes)],
        dirs: impl Iterator<Item = &'a LogDir>,
        rtt: Option<Millis>,
    ) -> Vec<Self> {
        let places = dirs.flat_map(|dir| dir.partitions.iter().map(|id| (id, dir.path.as_str())));
        let places = BTreeMap::from_iter(places);
        // The sizes in a class lie within a fifth of each other.
        let class = |set: &ReplicaTimes| ((set.first.bytes as f64).log2() * 4.0).round() as i32;
        let mut cached = BTreeMap::<_, Vec<_>>::new();
        for (_, set) in rounds {
            cached.entry(class(set)).or_default().push(set.cached.total);
        }
        let better =
            BTreeMap::from_iter(cached.into_iter().map(|(it, all)| (it, quantile(all, 0.25))));
        let mut by_dir = BTreeMap::<_, Vec<_>>::new();
        for (round, set) in rounds.iter().filter(|(it, set)| it.fresh && it.is_large(set.first)) {
            let bytes = set.first.bytes;
            let per_mib =
                |time| (time - better[&class(set)].unwrap_or_default()) * (MIB / bytes as f64);
            by_dir.entry(places.get(&round.id).copied()).or_default().push(FirstRead {
                bytes,
                least: per_mib(set.first.total - set.slow_start(rtt)),
                most: per_mib(set.first.total),
                cached: per_mib(set.cached.total),
            });
        }
        by_dir.into_iter().map(|(log_dir, reads)| Self::new(log_dir, reads)).collect()
    }

    fn new(log_dir: Option<&'a str>, reads: Vec<FirstRead>) -> Self {
        let extra = |q| {
            let of = |time: fn(&FirstRead) -> Millis| quantile(reads.iter().map(time), q);
            of(|read| read.least).unwrap_or_default() - of(|read| read.cached).unwrap_or_default()
        };
        // Where most are cached, only the upper quartile lies among those that are not.
        let [median, slower] = [extra(0.5), extra(1.0 - COLD_SHARE)];
        let from = (if median * 4.0 >= slower { median } else { slower } * 0.5).max(CACHE_NOISE);
        let mut cold_reads = Vec::from_iter(reads.iter().copied().filter(|it| it.least >= from));
        // Noise makes as many first reads quicker than their cached ones as it makes slower.
        let longer = reads.iter().filter(|it| it.least - it.cached >= from).count();
        let shorter = reads.iter().filter(|it| it.cached - it.most >= from).count();
        let are_more = chance_of_at_least(longer as u64, shorter as u64, 0.5) <= FALSE_ALARM;
        // A slow disk gets too few reads for that test. But few cached reads pass the p90 of the others.
        let noise = quantile(reads.iter().map(|it| it.cached), 0.9).unwrap_or_default();
        let beyond = cold_reads.iter().filter(|it| it.least >= noise + CACHE_NOISE).count();
        let are_longer =
            chance_of_at_least(beyond as u64, (reads.len() - beyond) as u64, 0.15) <= FALSE_ALARM;
        if !(are_more || are_longer) || (longer as f64) < COLD_SHARE * reads.len() as f64 {
            cold_reads.clear();
        }
        Self { log_dir, reads, cold_reads }
    }

    /// The size of the larger of its cold reads.
    pub fn bytes(&self) -> Option<u64> {
        quantile(self.cold_reads.iter().map(|read| read.bytes as f64), 0.75).map(|it| it as u64)
    }

    /// The quantile `q` of a `time` of its cold reads, for one of `bytes`. Reads of about that size count,
    /// since a seek takes as long for any. Without such reads, it is a time that can only be too long.
    pub fn time_for(&self, bytes: u64, q: f64, time: fn(&FirstRead) -> Millis) -> Option<Millis> {
        let is_alike =
            |read: &&FirstRead| (bytes / 2..=bytes.saturating_mul(2)).contains(&read.bytes);
        let alike = self.cold_reads.iter().filter(is_alike);
        let for_size = |read, bytes: u64| time(read) * (bytes as f64 / MIB);
        match alike.clone().count() >= MIN_ROUNDS {
            true => quantile(alike.map(|read| for_size(read, bytes)), q),
            false => {
                quantile(self.cold_reads.iter().map(|it| for_size(it, it.bytes.max(bytes))), q)
            }
        }
    }

    /// `None` unless its reads were cold.
    pub fn rate(&self) -> Option<MibPerSec> {
        let bytes = self.bytes()?;
        Some(MibPerSec::of(bytes, self.time_for(bytes, 0.25, |read| read.least)?.seconds()))
    }
}
