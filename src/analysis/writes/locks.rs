//! Finds slow and stalling appends in the waits for the logs' locks.

use std::collections::BTreeMap;

use crate::analysis::stats::{chance_of_at_least, upper_median};
use crate::analysis::thresholds::{
    APPENDS_IN_A_ROW, AS_LONG_MEDIAN_WAIT, AS_SLOW_DISK_SHARE, BUSY_LOCK_WAIT_SHARE,
    BUSY_WRITE_STALL, FASTER_DISK_SHARE, FOLLOWER_LOCK_WAITS, LOCK_WAIT_SECONDS, LOCK_WAITS,
    LONG_PAUSE, MIN_WRITES, NOISY_LOCK_WAIT_RATIO, ONE_DIRECTORY_CHANCE, SURE_WRITE_STALLS,
    WRITE_STALL, WRITE_STALLS,
};
use crate::model::{
    BrokerId, Doubt, Figure, LogLocks, Millis, Outcome, RuledOut, Untested, WritePath, WriteWaits,
};

pub struct Locks<'a> {
    path: &'a WritePath,
    is_host_busy: bool,
    dirs: BTreeMap<BrokerId, Vec<Dir<'a>>>,
    steady: BTreeMap<BrokerId, Outcome>,
    stalls: BTreeMap<BrokerId, Outcome>,
}

/// One directory, or all of a broker that does not tell them apart.
struct Dir<'a> {
    locks: &'a LogLocks,
    waits: WriteWaits,
    /// Whether the waits are many and one-sided enough for a doubt, and for a finding.
    may_be_slow: bool,
    is_slow: bool,
    /// Whether they are more than chance explains, even if the pings waited often too.
    waits_more: bool,
}

impl<'a> Dir<'a> {
    fn new(locks: &'a LogLocks) -> Self {
        let waits = WriteWaits {
            count: locks.wait_ms.count(),
            requests: locks.ping_ms.count(),
            time: locks.wait_ms.quantile(0.9).unwrap_or_default(),
            of_pings: locks.ping_wait_ms.count(),
        };
        // The chance is summed term by term, and more events than this change nothing.
        let scale = waits.count.saturating_add(waits.of_pings) / 1000 + 1;
        let chance = chance_of_at_least(waits.count / scale, waits.of_pings / scale, 0.5);
        let stands_out = waits.count as f64 >= LOCK_WAITS.ratio * waits.of_pings as f64;
        let [may_be_slow, is_slow] = [LOCK_WAITS.doubt, LOCK_WAITS.fault]
            .map(|rarity| stands_out && waits.count >= rarity.events && chance <= rarity.chance);
        let waits_more = waits.count as f64 >= NOISY_LOCK_WAIT_RATIO * waits.of_pings as f64
            && chance <= LOCK_WAITS.fault.chance;
        Self { locks, waits, may_be_slow, is_slow, waits_more }
    }

    /// The waits that lasted longer than `from`.
    fn stalls(&self, from: Millis) -> WriteWaits {
        WriteWaits {
            count: self.locks.wait_ms.above(from).0,
            time: self.locks.wait_ms.max().unwrap_or_default(),
            of_pings: self.locks.ping_wait_ms.above(from).0,
            ..self.waits
        }
    }

    fn is_tested(&self) -> bool {
        self.locks.writes_seen >= MIN_WRITES && self.waits.requests >= MIN_WRITES
    }

    /// The waits that it would have if each append took a second.
    fn exposure(&self) -> f64 {
        self.locks.writes_seen as f64 * self.waits.requests as f64 / self.locks.span_s.0.max(1.0)
    }

    fn net_waits(&self) -> f64 {
        self.waits.count as f64 - self.waits.of_pings as f64
    }

    /// Whether its appends are as slow as those of `slow`; `None` if it has too few to tell. A
    /// directory with fewer writes has fewer waits on the same disk.
    fn is_as_slow_as(&self, slow: &Dir) -> Option<bool> {
        let by_rate = slow.net_waits() * self.exposure() / slow.exposure().max(1.0);
        let by_share =
            slow.net_waits() * self.waits.requests as f64 / slow.waits.requests.max(1) as f64;
        let expected = by_rate.min(by_share);
        let [median, slow_median] =
            [self, slow].map(|dir| dir.locks.wait_ms.median().unwrap_or_default());
        let waits_as_long = self.waits.time >= slow.waits.time * AS_SLOW_DISK_SHARE
            || median >= slow_median * AS_LONG_MEDIAN_WAIT;
        // Late pings beside them can hide that its requests wait too, but do not make its disk faster.
        let waits_too = self.may_be_slow || self.waits_more;
        if waits_too && waits_as_long {
            Some(true)
        } else if expected < LOCK_WAITS.doubt.events as f64
            || waits_too && self.waits.time * APPENDS_IN_A_ROW >= slow.waits.time
        {
            None
        } else if self.net_waits() <= expected * FASTER_DISK_SHARE || !waits_as_long {
            Some(false)
        } else {
            (self.net_waits() >= expected * AS_SLOW_DISK_SHARE).then_some(true)
        }
    }

    /// Appends of this length would have caused enough waits for a finding.
    fn bound(&self) -> Millis {
        let needed =
            1.6 * LOCK_WAITS.fault.events as f64 + LOCK_WAITS.ratio * self.waits.of_pings as f64;
        LogLocks::MIN_WAIT + Millis(1000.0 * needed / self.exposure().max(1.0))
    }
}

impl<'a> Locks<'a> {
    pub fn new(path: &'a WritePath, is_host_busy: bool) -> Self {
        let mut dirs = BTreeMap::<_, Vec<_>>::new();
        for locks in &path.log_locks {
            dirs.entry(locks.broker).or_default().push(Dir::new(locks));
        }
        let mut locks =
            Self { path, is_host_busy, dirs, steady: BTreeMap::new(), stalls: BTreeMap::new() };
        locks.steady =
            locks.dirs.keys().filter_map(|&id| Some((id, locks.judge_steady(id)?))).collect();
        locks.stalls =
            locks.dirs.keys().filter_map(|&id| Some((id, locks.judge_stalls(id)?))).collect();
        locks
    }

    pub fn steady(&self, id: BrokerId) -> Outcome {
        self.steady.get(&id).cloned().unwrap_or_else(|| self.untested(id))
    }

    pub fn stalls(&self, id: BrokerId) -> Outcome {
        self.stalls.get(&id).cloned().unwrap_or_else(|| self.untested(id))
    }

    pub fn has_writes(&self, id: BrokerId) -> bool {
        self.of(id).iter().any(|dir| dir.locks.writes_seen >= MIN_WRITES)
    }

    /// Whether appends to logs that it only follows take long too.
    pub fn waits_as_follower(&self, id: BrokerId) -> bool {
        self.of(id).iter().any(|dir| dir.locks.net_waits_as_follower >= FOLLOWER_LOCK_WAITS)
    }

    /// Whether its appends are slow, and those of all its peers as well.
    pub fn is_like_slow_peers(&self, id: BrokerId) -> bool {
        self.steady.get(&id) == Some(&Outcome::Untested(Untested::PeersWriteSlowly))
    }

    /// Whether appends that are slow on several brokers alike can add up to `time`.
    pub fn shared_time_explains(&self, time: Millis) -> bool {
        self.shared_time().is_some_and(|append| time <= append * APPENDS_IN_A_ROW)
    }

    pub fn has_waits(&self, id: BrokerId) -> bool {
        self.of(id).iter().any(|dir| dir.net_waits() > 1.0 || dir.stalls(WRITE_STALL).count > 0)
    }

    /// How long requests wait behind appends, if they do on several brokers alike.
    pub fn shared_time(&self) -> Option<Millis> {
        let shared = self.steady.keys().filter(|&&id| self.is_like_slow_peers(id));
        upper_median(shared.filter_map(|&id| Some(self.slowest(id)?.waits.time)))
    }

    fn untested(&self, id: BrokerId) -> Outcome {
        Outcome::Untested(match self.path.locks_refused.contains(&id) {
            true => Untested::NoDescribeProducers,
            false => Untested::NoWrites,
        })
    }

    fn of(&self, id: BrokerId) -> &[Dir<'a>] {
        self.dirs.get(&id).map_or(&[], |dirs| dirs)
    }

    fn peers(&self, id: BrokerId) -> impl Iterator<Item = &Vec<Dir<'a>>> {
        self.dirs.iter().filter(move |(peer, _)| **peer != id).map(|(_, dirs)| dirs)
    }

    fn slowest(&self, id: BrokerId) -> Option<&Dir<'a>> {
        self.of(id)
            .iter()
            .filter(|dir| dir.may_be_slow)
            .max_by_key(|dir| (dir.is_slow, dir.waits.count))
    }

    /// The path of `bad`, if the broker has other directories and each that was watched `is_spared`.
    /// One that was not watched may lie on the same disk.
    fn only(&self, bad: &Dir, is_spared: impl Fn(&Dir) -> bool) -> Option<String> {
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

    fn judge_steady(&self, id: BrokerId) -> Option<Outcome> {
        let Some(slow) = self.slowest(id) else {
            if let Some(dir) = self.of(id).iter().find(|dir| dir.waits_more) {
                return Some(Outcome::Doubtful(
                    Doubt::OtherRequestsToo,
                    Figure::WriteWaits(dir.waits).into(),
                ));
            }
            let tested: Vec<_> = self.of(id).iter().filter(|dir| dir.is_tested()).collect();
            let known =
                self.path.log_dirs.iter().filter(|dir| dir.broker == id && !dir.has_failed).count();
            let longer_than = tested.iter().map(|dir| dir.bound()).reduce(Millis::max)?;
            return Some(Outcome::Clear(RuledOut::Writes {
                idle_dirs: known.saturating_sub(tested.len()),
                longer_than,
            }));
        };
        let peers: Vec<_> = self
            .peers(id)
            .filter_map(|dirs| dirs.iter().filter_map(|dir| dir.is_as_slow_as(slow)).max())
            .collect();
        let as_slow = peers.iter().filter(|&&is_as_slow| is_as_slow).count();
        if as_slow > 0 && as_slow == peers.len() {
            return Some(Outcome::Untested(Untested::PeersWriteSlowly));
        }
        let waits_seldom =
            (slow.waits.count as f64) < BUSY_LOCK_WAIT_SHARE * slow.waits.requests as f64;
        let outcome = Outcome::Proven(Figure::WriteWaits(slow.waits).into())
            .doubt_if(!slow.is_slow, Doubt::TooFewEvents)
            .doubt_if(slow.locks.seconds_with_waits < LOCK_WAIT_SECONDS, Doubt::NotPersistent)
            .doubt_if(peers.is_empty(), Doubt::IdlePeers)
            .doubt_if(2 * as_slow >= peers.len(), Doubt::SharedByPeers)
            .doubt_if(self.is_host_busy && waits_seldom, Doubt::BusyHost);
        Some(outcome.in_log_dir(self.only(slow, |dir| dir.is_as_slow_as(slow) == Some(false))))
    }

    /// Long stalls are judged by themselves too, since shorter ones elsewhere do not explain them.
    fn judge_stalls(&self, id: BrokerId) -> Option<Outcome> {
        let longest = self.of(id).iter().filter_map(|dir| dir.locks.wait_ms.max());
        let half = longest.fold(Millis::ZERO, Millis::max) * 0.5;
        let outcomes =
            [WRITE_STALL, half.max(WRITE_STALL)].map(|from| self.judge_stalls_from(id, from));
        outcomes.into_iter().flatten().reduce(Outcome::most_severe)
    }

    fn judge_stalls_from(&self, id: BrokerId, from: Millis) -> Option<Outcome> {
        let joint = |dirs: &[Dir]| {
            dirs.iter().map(|dir| dir.stalls(from)).reduce(|a, b| WriteWaits {
                count: a.count + b.count,
                requests: a.requests + b.requests,
                time: a.time.max(b.time),
                of_pings: a.of_pings + b.of_pings,
            })
        };
        let own = joint(self.of(id))?;
        let may_be_this_host = self.is_host_busy && own.time < BUSY_WRITE_STALL;
        if own.count <= own.of_pings + u64::from(may_be_this_host) {
            let is_tested = self.of(id).iter().any(Dir::is_tested);
            let bound = if own.count > own.of_pings { BUSY_WRITE_STALL } else { from };
            return is_tested.then_some(Outcome::Clear(RuledOut::WriteStalls(bound)));
        }
        if self.is_like_slow_peers(id) && self.shared_time_explains(own.time) {
            return Some(self.steady(id));
        }
        let with_late_pings = self
            .dirs
            .values()
            .filter(|dirs| dirs.iter().any(|dir| dir.stalls(from).of_pings > 0))
            .count();
        let are_pings_often_late =
            LOCK_WAITS.ratio * with_late_pings as f64 >= self.dirs.len() as f64;
        let tested_peers = self.peers(id).filter(|dirs| dirs.iter().any(Dir::is_tested));
        let usual = upper_median(tested_peers.filter_map(|dirs| Some(joint(dirs)?.count as f64)));
        let outcome = Outcome::Proven(Figure::WriteWaits(own).into())
            .doubt_if(own.count < WRITE_STALLS && own.time < LONG_PAUSE, Doubt::TooFewEvents)
            .doubt_if(
                (own.count as f64) < LOCK_WAITS.ratio * own.of_pings as f64,
                Doubt::OtherRequestsToo,
            )
            .doubt_if(
                own.count < SURE_WRITE_STALLS && are_pings_often_late,
                Doubt::OtherRequestsToo,
            )
            .doubt_if(may_be_this_host, Doubt::BusyHost)
            .doubt_if(usual.is_none(), Doubt::IdlePeers)
            .doubt_if(self.shared_time_explains(own.time), Doubt::SharedByPeers)
            .doubt_if(
                usual.is_some_and(|usual| (own.count as f64) < LOCK_WAITS.ratio * usual),
                Doubt::SharedByPeers,
            );
        Some(outcome.in_log_dir(self.stalling_dir(id, from)))
    }

    /// One request is in flight, so a stall of all directories shows in the one whose turn it is.
    /// A few stalls therefore often fall into the same one.
    fn stalling_dir(&self, id: BrokerId, from: Millis) -> Option<String> {
        let dirs = self.of(id);
        let worst = dirs.iter().max_by_key(|dir| dir.stalls(from).count)?;
        let share = |of: fn(&Dir) -> f64| of(worst) / dirs.iter().map(of).sum::<f64>();
        let of_turns = share(|dir| dir.waits.requests as f64).max(share(|dir| dir.exposure()));
        let chance = dirs.len() as f64 * of_turns.powf(worst.stalls(from).count as f64);
        self.only(worst, |dir| dir.stalls(from).count == 0)
            .filter(|_| chance <= ONE_DIRECTORY_CHANCE)
    }
}
