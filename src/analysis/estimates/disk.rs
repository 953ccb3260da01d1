//! How fast a broker's disks read: a first read, less as many bytes from its page cache. Both take the
//! same way, so the difference holds no time of the distance or the link.
//!
//! Whatever else holds up a read only ever lengthens it, so the lower quartiles of both count. But a disk
//! goes on reading while the network carries what it has read, and that part of its time does not show.

use std::collections::BTreeMap;

use crate::analysis::outcome::FALSE_ALARM;
use crate::analysis::stats::chance_of_at_least;
use crate::analysis::thresholds::{MIN_ROUNDS, SLOWEST_DISK};
use crate::model::{LogDir, MIB, MibPerSec, Millis, Read, ReplicaTimes, Round, quantile};

/// From the page cache, a first read is up to this much slower too, for each MiB: the second finds the
/// bytes in the processor's cache. On a near broker it follows at once and finds the code there too, so a
/// smaller read differs by as much.
pub const CACHE_NOISE: Millis = Millis(1.0);
/// A hard disk may seek twice before a response begins, to the index and to the log, and once after that.
const SEEK: Millis = Millis(12.0);
/// This share of the first reads must have come from the disk.
const COLD_SHARE: f64 = 0.25;

/// One of its log directories, or all of a broker that does not tell them.
pub struct Disk<'a> {
    pub log_dir: Option<&'a str>,
    /// Of bytes that no earlier round had read.
    pub reads: Vec<FirstRead>,
    /// Those that came from the disk. None has if its page cache served nearly all.
    pub cold_reads: Vec<FirstRead>,
    /// [`CACHE_NOISE`] for a MiB of such reads.
    cache_noise: Millis,
}

/// Its times are for a MiB, and beyond that of the broker's better cached reads of that size.
#[derive(Debug, Clone, Copy)]
pub struct FirstRead {
    pub bytes: u64,
    /// The disk's time, if the rest was TCP's slow start.
    pub least: Millis,
    /// `least`, without the seeks that any size would take.
    pub streaming: Millis,
    /// What is judged: `least`, or in a short round `streaming`. From the page cache too,
    /// finding a new offset takes about as long as a fast disk does for so few bytes.
    pub extra: Millis,
    /// The same if it had no slow start.
    pub most: Millis,
    /// That of the cached read that followed, which shows the noise.
    pub cached: Millis,
    /// What those better reads took from their first byte on. As much of the disk's time may be hidden.
    pub transfer: Millis,
}

impl FirstRead {
    pub fn is_like(&self, bytes: u64) -> bool {
        (0.6..=1.7).contains(&(self.bytes as f64 / bytes as f64))
    }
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
        let mut by_class = BTreeMap::<_, Vec<_>>::new();
        for &(_, set) in rounds {
            by_class.entry(class(set)).or_default().push(set);
        }
        // Each connection has a window and a pace of its own, so the reads around this one count.
        let better_cached = |set: &ReplicaTimes, time: fn(Read) -> Millis| {
            let alike = &by_class[&class(set)];
            let place = alike.partition_point(|other| other.at_s < set.at_s);
            let around = alike.iter().skip(place.saturating_sub(4)).take(9);
            quantile(around.map(|it| time(it.cached)), 0.25).unwrap_or_default()
        };
        let mut by_dir = BTreeMap::<_, Vec<_>>::new();
        for (round, set) in
            rounds.iter().filter(|(it, set)| it.times_disks() && it.is_large(set.first))
        {
            let per_mib = MIB / set.first.bytes as f64;
            let better = better_cached(set, |read| read.total);
            let least = set.first.total - set.slow_start(rtt) - better;
            let seeks = set.first.first_byte - better_cached(set, |read| read.first_byte);
            let streaming = least - seeks.max(Millis::ZERO).min(SEEK * 2.0);
            let extra = if round.is_short { streaming } else { least };
            by_dir.entry(places.get(&round.id).copied()).or_default().push(FirstRead {
                bytes: set.first.bytes,
                least: least * per_mib,
                streaming: streaming * per_mib,
                extra: extra * per_mib,
                most: (extra + set.slow_start(rtt)) * per_mib,
                cached: (set.cached.total - better) * per_mib,
                transfer: better_cached(set, |read| read.total - read.first_byte) * per_mib,
            });
        }
        let is_near = rounds.iter().any(|(_, set)| set.ping < Round::FAR);
        by_dir.into_iter().map(|(log_dir, reads)| Self::new(log_dir, reads, is_near)).collect()
    }

    fn new(log_dir: Option<&'a str>, reads: Vec<FirstRead>, is_near: bool) -> Self {
        let larger = quantile(reads.iter().map(|read| read.bytes as f64), 1.0 - COLD_SHARE);
        let cache_noise = CACHE_NOISE * (MIB / larger.filter(|_| is_near).unwrap_or(MIB)).max(1.0);
        let extra = |q| {
            let of = |time: fn(&FirstRead) -> Millis| quantile(reads.iter().map(time), q);
            of(|read| read.extra).unwrap_or_default() - of(|read| read.cached).unwrap_or_default()
        };
        // Where most are cached, only the upper quartile lies among those that are not.
        let [median, slower] = [extra(0.5), extra(1.0 - COLD_SHARE)];
        let from = (if median * 4.0 >= slower { median } else { slower } * 0.5).max(cache_noise);
        let mut cold_reads = Vec::from_iter(reads.iter().copied().filter(|it| it.least >= from));
        // Noise makes as many first reads quicker than their cached ones as it makes slower.
        let longer = reads.iter().filter(|it| it.extra - it.cached >= from).count();
        let with_seeks = |it: &FirstRead| it.most + it.least - it.extra;
        let shorter = reads.iter().filter(|it| it.cached - with_seeks(it) >= from).count();
        let are_more = chance_of_at_least(longer as u64, shorter as u64, 0.5) <= FALSE_ALARM;
        // A slow disk gets too few reads for that test. But few cached reads pass the p90 of the others.
        let noise = quantile(reads.iter().map(|it| it.cached), 0.9).unwrap_or_default();
        let beyond = cold_reads.iter().filter(|it| it.extra >= noise + cache_noise).count();
        let are_longer =
            chance_of_at_least(beyond as u64, (reads.len() - beyond) as u64, 0.15) <= FALSE_ALARM;
        if !(are_more || are_longer) || (longer as f64) < COLD_SHARE * reads.len() as f64 {
            cold_reads.clear();
        }
        Self { log_dir, reads, cold_reads, cache_noise }
    }

    /// Whether its page cache surely served most reads. In much noise, a read from a disk would not stand out.
    pub fn was_cached(&self) -> bool {
        let extra = quantile(self.reads.iter().map(|read| read.extra - read.cached), 0.5);
        self.cold_reads.is_empty() && extra < Some(self.cache_noise)
    }

    /// The size of the larger of its cold reads.
    fn bytes(&self) -> Option<u64> {
        quantile(self.cold_reads.iter().map(|read| read.bytes as f64), 0.75).map(|it| it as u64)
    }

    /// The size of its cold reads that fit one window, if it has enough of those beside larger ones.
    fn short_bytes(&self) -> Option<u64> {
        let short = u64::from(Round::SHORT_READ_BYTES);
        let has_both =
            self.bytes()? > 2 * short && self.cold_reads_like(short).count() >= MIN_ROUNDS;
        has_both.then_some(short)
    }

    /// Those two sizes, as far as it has them.
    pub fn sizes(&self) -> impl Iterator<Item = u64> {
        self.bytes().into_iter().chain(self.short_bytes())
    }

    /// Those of about that size, since a seek takes as long for any.
    fn cold_reads_like(&self, bytes: u64) -> impl Iterator<Item = &FirstRead> {
        self.cold_reads.iter().filter(move |read| read.is_like(bytes))
    }

    /// The quantile `q` of a `time` of its cold reads, for one of `bytes`. Without enough of about that size,
    /// it is a time that can only be too long.
    pub fn time_for(&self, bytes: u64, q: f64, time: fn(&FirstRead) -> Millis) -> Option<Millis> {
        let for_size = |read, bytes: u64| time(read) * (bytes as f64 / MIB);
        match self.cold_reads_like(bytes).count() >= MIN_ROUNDS {
            true => quantile(self.cold_reads_like(bytes).map(|read| for_size(read, bytes)), q),
            false => {
                quantile(self.cold_reads.iter().map(|it| for_size(it, it.bytes.max(bytes))), q)
            }
        }
    }

    /// For its larger reads; `None` unless they were cold. The short ones tell how much of their time was hidden.
    pub fn rate(&self) -> Option<MibPerSec> {
        let bytes = self.bytes()?;
        let seen = self.time_for(bytes, 0.25, |read| read.least)?;
        let most = seen + self.time_for(bytes, 0.25, |read| read.transfer)?;
        let by_short = self.short_bytes().and_then(|short| {
            Some(self.time_for(short, 0.25, |it| it.streaming)? * (bytes as f64 / short as f64))
        });
        Some(MibPerSec::of(bytes, by_short.map_or(seen, |it| it.max(seen).min(most)).seconds()))
    }

    /// Whether the transfer of even its shortest reads outlasts the time that it was seen to take. Its true rate
    /// may then be a fraction of [`Self::rate`].
    pub fn is_mostly_hidden(&self) -> bool {
        let seen = |bytes| self.rate().map(|rate| rate.time_for(bytes));
        self.sizes().all(|bytes| self.time_for(bytes, 0.25, |read| read.transfer) > seen(bytes))
    }

    /// Whether even its larger reads end within the noise of their start, or that noise may be a quarter of
    /// their time. [`Self::rate`] is then only a lower bound.
    pub fn is_too_quick_to_time(&self) -> bool {
        let streaming = self.bytes().and_then(|it| self.time_for(it, 0.25, |read| read.streaming));
        streaming < Some(CACHE_NOISE)
            || self.rate().is_some_and(|rate| rate.time_for(MIB as u64) < CACHE_NOISE * 4.0)
    }

    /// Whether it reads less than any healthy disk, beyond its seeks and the noise of its broker.
    pub fn is_too_slow(&self) -> bool {
        self.bytes().is_some_and(|it| self.sure_time(it) >= Some(Self::slowest_healthy(it)))
    }

    /// Whether only that noise keeps it from being too slow.
    pub fn may_be_too_slow(&self) -> bool {
        let is_slow =
            |it| self.time_for(it, 0.25, |read| read.streaming) >= Some(Self::slowest_healthy(it));
        self.bytes().is_some_and(is_slow) && !self.is_too_slow()
    }

    /// The longest that any healthy disk takes for the body of a response.
    pub fn slowest_healthy(bytes: u64) -> Millis {
        SLOWEST_DISK.time_for(bytes).max(SEEK)
    }

    /// The time that a read of `bytes` takes beyond its first seeks and the noise.
    pub fn sure_time(&self, bytes: u64) -> Option<Millis> {
        Some(self.time_for(bytes, 0.25, |read| read.streaming)? - self.noise(bytes)?)
    }

    /// The spread of the cached reads of that size.
    pub fn noise(&self, bytes: u64) -> Option<Millis> {
        Some(self.time_for(bytes, 0.75, |read| read.cached)?.max(Millis::ZERO))
    }
}
