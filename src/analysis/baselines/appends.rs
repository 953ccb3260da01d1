//! Holds each broker's waits for the logs' locks against its peers'.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::estimates::{Dir, is_busy};
use crate::analysis::outcome::{FALSE_ALARM, MIN_OCCASIONS, excess};
use crate::analysis::stats::upper_median;
use crate::analysis::thresholds::{LOCK_WAITS, MIN_PAUSE, MIN_WRITES};
use crate::model::{BrokerId, Millis, Untested, WritePath};

/// Where the pings wait often too, this ratio is enough for a doubt.
const NOISY_LOCK_WAIT_RATIO: f64 = 2.0;
/// Of the waits that a peer's writes would cause on the suspect's disk, it has at most the first
/// share if its disk is faster, and at least the second if it is as slow.
const FASTER_DISK_SHARE: f64 = 1.0 / 8.0;
const AS_SLOW_DISK_SHARE: f64 = 1.0 / 3.0;
/// A busy broker lengthens a few waits at random, so a peer's are also as long if their median is this
/// share of the suspect's.
const AS_LONG_MEDIAN_WAIT: f64 = 0.75;
/// A request for several logs' locks, or a follower's fetch, may wait for this many appends.
const APPENDS_IN_A_ROW: f64 = 8.0;

pub struct Appends<'a> {
    path: &'a WritePath,
    pub dirs: BTreeMap<BrokerId, Vec<Dir<'a>>>,
    /// The brokers whose appends are slow, and those of all their peers as well.
    like_slow_peers: BTreeSet<BrokerId>,
}

/// Whether its requests waited so much more often than its pings that its appends may be slow.
fn may_be_slow(dir: &Dir) -> bool {
    excess(dir.against_pings(), LOCK_WAITS).evidence().is_some()
}

/// Whether they waited more often than chance explains, even if the pings waited often too.
fn waits_more(dir: &Dir) -> bool {
    let waits = dir.against_pings();
    waits.count as f64 >= NOISY_LOCK_WAIT_RATIO * waits.expected && waits.chance <= FALSE_ALARM
}

/// Whether the appends of `dir` are as slow as those of `slow`; `None` if it has too few to tell. A
/// directory with fewer writes has fewer waits on the same disk.
pub fn is_as_slow_as(dir: &Dir, slow: &Dir) -> Option<bool> {
    let by_rate = slow.net_waits() * dir.exposure() / slow.exposure().max(1.0);
    let by_share = slow.net_waits() * dir.waits.requests as f64 / slow.waits.requests.max(1) as f64;
    let expected = by_rate.min(by_share);
    let [median, slow_median] = [dir, slow].map(|of| of.locks.wait_ms.median().unwrap_or_default());
    let waits_as_long = dir.waits.time >= slow.waits.time * AS_SLOW_DISK_SHARE
        || median >= slow_median * AS_LONG_MEDIAN_WAIT;
    // Late pings beside them can hide that its requests wait too, but do not make its disk faster.
    let waits_too = may_be_slow(dir) || waits_more(dir);
    if waits_too && waits_as_long {
        Some(true)
    } else if expected < LOCK_WAITS.doubt.events as f64
        || waits_too && dir.waits.time * APPENDS_IN_A_ROW >= slow.waits.time
    {
        None
    } else if dir.net_waits() <= expected * FASTER_DISK_SHARE || !waits_as_long {
        Some(false)
    } else {
        (dir.net_waits() >= expected * AS_SLOW_DISK_SHARE).then_some(true)
    }
}

impl<'a> Appends<'a> {
    pub fn new(path: &'a WritePath) -> Self {
        let mut dirs = BTreeMap::<_, Vec<_>>::new();
        for locks in &path.log_locks {
            dirs.entry(locks.broker).or_default().push(Dir::new(locks));
        }
        let mut appends = Self { path, dirs, like_slow_peers: BTreeSet::new() };
        let is_like_slow_peers = |&id: &BrokerId| {
            let peers = appends.slowest(id).map(|slow| appends.peers_as_slow(slow));
            peers.is_some_and(|peers| !peers.is_empty() && !peers.contains(&false))
        };
        appends.like_slow_peers = appends.dirs.keys().copied().filter(is_like_slow_peers).collect();
        appends
    }

    pub fn of(&self, id: BrokerId) -> &[Dir<'a>] {
        self.dirs.get(&id).map_or(&[], |dirs| dirs)
    }

    pub fn peers(&self, id: BrokerId) -> impl Iterator<Item = &Vec<Dir<'a>>> {
        self.dirs.iter().filter(move |(peer, _)| **peer != id).map(|(_, dirs)| dirs)
    }

    /// Of the broker's directories whose appends may be slow.
    pub fn slowest(&self, id: BrokerId) -> Option<&Dir<'a>> {
        let is_sure = |dir: &Dir| excess(dir.against_pings(), LOCK_WAITS).is_proven();
        let slow = self.of(id).iter().filter(|dir| may_be_slow(dir));
        slow.max_by_key(|dir| (is_sure(dir), dir.waits.count))
    }

    /// A directory whose requests waited more than its pings, which waited often too.
    pub fn noisy(&self, id: BrokerId) -> Option<&Dir<'a>> {
        self.of(id).iter().find(|dir| waits_more(dir))
    }

    /// For each peer that has enough writes to tell: whether it has a directory as slow as this one.
    pub fn peers_as_slow(&self, slow: &Dir) -> Vec<bool> {
        let of_peer =
            |dirs: &Vec<Dir>| dirs.iter().filter_map(|dir| is_as_slow_as(dir, slow)).max();
        self.peers(slow.locks.broker).filter_map(of_peer).collect()
    }

    pub fn is_like_slow_peers(&self, id: BrokerId) -> bool {
        self.like_slow_peers.contains(&id)
    }

    /// How long requests wait behind appends, if they do on several brokers alike.
    pub fn shared_time(&self) -> Option<Millis> {
        let slowest = self.like_slow_peers.iter().filter_map(|&id| self.slowest(id));
        upper_median(slowest.map(|dir| dir.waits.time))
    }

    /// Whether appends that are slow on several brokers alike can add up to `time`.
    pub fn shared_time_explains(&self, time: Millis) -> bool {
        self.shared_time().is_some_and(|append| time <= append * APPENDS_IN_A_ROW)
    }

    pub fn has_waits(&self, id: BrokerId) -> bool {
        self.of(id).iter().any(|dir| dir.net_waits() > 1.0 || dir.stalls(MIN_PAUSE).count > 0)
    }

    pub fn is_busy(&self, id: BrokerId) -> bool {
        self.of(id).iter().any(|dir| is_busy(&dir.locks.ping_ms))
    }

    pub fn has_writes(&self, id: BrokerId) -> bool {
        self.of(id).iter().any(|dir| dir.locks.writes_seen >= MIN_WRITES)
    }

    /// Whether it has waits that its peers lack, and none in the logs that it only follows.
    pub fn waits_only_as_leader(&self, id: BrokerId) -> bool {
        self.slowest(id).or(self.noisy(id)).is_some()
            && !self.is_like_slow_peers(id)
            && self.of(id).iter().all(|dir| dir.locks.net_waits_as_follower < MIN_OCCASIONS as i64)
    }

    pub fn why_untested(&self, id: BrokerId) -> Untested {
        match self.path.locks_refused.contains(&id) {
            true => Untested::NoDescribeProducers,
            false => Untested::NoWrites,
        }
    }

    /// The path of `bad`, if the broker has other directories and each that was watched `is_spared`.
    /// One that was not watched may lie on the same disk.
    pub fn only(&self, bad: &Dir, is_spared: impl Fn(&Dir) -> bool) -> Option<String> {
        let others: Vec<_> = self
            .of(bad.locks.broker)
            .iter()
            .filter(|dir| dir.locks.log_dir != bad.locks.log_dir && dir.is_tested())
            .collect();
        bad.locks
            .log_dir
            .clone()
            .filter(|_| !others.is_empty() && others.into_iter().all(is_spared))
    }
}
