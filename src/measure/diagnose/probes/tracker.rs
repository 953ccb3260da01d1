//! Chooses which logs to watch for writes, and keeps what their polls show. It does no I/O and reads no clock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::time::Duration;

use crate::measure::diagnose::plan::Experiment;
use crate::measure::diagnose::state::State;
use crate::model::{
    BrokerId, CatchUp, Latency, LogDir, LogLocks, Millis, ReplicaGap, ReplicationLink, Seconds,
    TopicPartition, WritePath, Written,
};
use crate::system::clock::Instant;

/// A growing log is watched if one of its links or directories has fewer watched logs than this.
const LOGS_PER_LINK: usize = 2;
const LOGS_PER_DIR: usize = 6;
const MAX_WATCHED_PER_BROKER: usize = 64;
/// A follower that is further behind is recorded with this time.
const MAX_CATCH_UP: Duration = Duration::from_secs(2);
const MAX_GAPS: usize = 60;
/// Of a directory's turns, one in so many asks only for logs that the broker follows.
const TURNS_PER_FOLLOWER_TURN: usize = 3;
/// A JVM loads classes for its first request of a kind, which takes no longer than this.
const CLASS_LOADING: Duration = Duration::from_secs(1);

pub struct Tracker<'a> {
    state: &'a State,
    poll_interval: Duration,
    brokers: BTreeMap<BrokerId, BrokerLogs<'a>>,
    links: BTreeMap<ReplicationLink, Link>,
    gaps: BTreeMap<ReplicationLink, VecDeque<u64>>,
    offsets_refused: BTreeSet<BrokerId>,
    locks_refused: BTreeSet<BrokerId>,
}

#[derive(Default)]
struct BrokerLogs<'a> {
    logs: BTreeMap<&'a TopicPartition, Log>,
    watched: BTreeSet<&'a TopicPartition>,
    dirs: BTreeMap<Option<&'a str>, Dir<'a>>,
}

/// One broker's copy of a partition.
#[derive(Default)]
struct Log {
    end: Option<i64>,
    /// The end at the last survey.
    surveyed_end: Option<i64>,
    /// When the request that told `end` was sent.
    polled: Option<Instant>,
    /// The leader's offsets that this follower has yet to reach, with when each was seen there.
    pending: VecDeque<(i64, Instant)>,
}

#[derive(Default)]
struct Link {
    watched_logs: usize,
    times: Latency,
    stalls: u32,
    /// An offset that the leader had before this moment was held up by a stall that is counted already.
    stalled_until: Option<Instant>,
}

struct Dir<'a> {
    /// The logs whose locks are asked for.
    logs: Vec<&'a TopicPartition>,
    locks: LogLocks,
    first_request: Option<Seconds>,
    last_second_with_wait: Option<u64>,
    /// How long the request in flight has waited so far.
    blocked: Option<Duration>,
}

/// The logs whose locks one request asks for.
pub struct LockRequest<'a> {
    broker: BrokerId,
    log_dir: Option<&'a str>,
    pub ids: Vec<&'a TopicPartition>,
}

impl Dir<'_> {
    fn locks(&self) -> LogLocks {
        let mut locks = self.locks.clone();
        if let Some(waited) = self.blocked {
            locks.wait_ms.record(waited);
        }
        locks
    }
}

impl<'a> Tracker<'a> {
    pub fn new(state: &'a State, poll_interval: Duration) -> Self {
        let mut brokers = BTreeMap::<_, BrokerLogs>::new();
        for (id, partition) in &state.surveyed {
            for &replica in &partition.replicas {
                brokers.entry(replica).or_default().logs.insert(id, Log::default());
            }
        }
        Self {
            state,
            poll_interval,
            brokers,
            links: BTreeMap::new(),
            gaps: BTreeMap::new(),
            offsets_refused: BTreeSet::new(),
            locks_refused: BTreeSet::new(),
        }
    }

    pub fn surveyed(&self, broker: BrokerId) -> Vec<&'a TopicPartition> {
        self.brokers.get(&broker).iter().flat_map(|own| own.logs.keys().copied()).collect()
    }

    pub fn watched(&self, broker: BrokerId) -> Vec<&'a TopicPartition> {
        self.brokers.get(&broker).iter().flat_map(|own| own.watched.iter().copied()).collect()
    }

    /// A broker whose followers do not tell their log ends is not Apache Kafka, or hides behind a
    /// service. No link can be timed there, and nothing says that it takes the lock that we feel for.
    pub fn is_worth_polling(&self, broker: BrokerId) -> bool {
        let may_tell = |broker: &BrokerId| {
            !self.offsets_refused.contains(broker)
                && self.surveyed(*broker).into_iter().any(|id| self.follows(*broker, id))
        };
        self.offsets_refused.is_empty()
            || !self.offsets_refused.contains(&broker) && self.brokers.keys().any(may_tell)
    }

    /// The links to a partition's followers in sync, if its leader is examined too.
    fn links_of(&self, id: &TopicPartition) -> Vec<ReplicationLink> {
        let partition = &self.state.surveyed[id];
        let Some(leader) = partition.leader.filter(|id| partition.replicas.contains(id)) else {
            return Vec::new();
        };
        let followers = partition
            .replicas
            .iter()
            .filter(|&id| *id != leader && !partition.out_of_sync.contains(id));
        followers.map(|&follower| ReplicationLink { leader, follower }).collect()
    }

    fn own(&mut self, broker: BrokerId) -> &mut BrokerLogs<'a> {
        self.brokers.entry(broker).or_default()
    }

    fn log(&mut self, broker: BrokerId, id: &'a TopicPartition) -> &mut Log {
        self.own(broker).logs.entry(id).or_default()
    }

    /// Takes in the `ends` that a broker gave at some moment of `poll`.
    pub fn note_ends(
        &mut self,
        broker: BrokerId,
        poll: Range<Instant>,
        ends: &BTreeMap<TopicPartition, i64>,
    ) {
        let state = self.state;
        for (id, &end) in ends {
            let Some((id, partition)) =
                state.surveyed.get_key_value(id).filter(|(_, p)| p.replicas.contains(&broker))
            else {
                continue;
            };
            let log = self.log(broker, id);
            let before = log.end.replace(end).filter(|&before| before < end);
            let polled_before = log.polled.replace(poll.start);
            if !self.own(broker).watched.contains(id) {
                continue;
            }
            let dir = self.own(broker).dirs.get_mut(&state.log_dir(broker, id));
            if let Some(dir) = dir.filter(|dir| before.is_some() && dir.logs.contains(&id)) {
                dir.locks.writes_seen += 1;
            }
            match (partition.leader, before, polled_before) {
                // The middle one of the new records was appended half a poll ago, however many there are.
                (Some(leader), Some(before), _) if leader == broker => {
                    self.expect(id, before + (end - before + 1) / 2, poll.end)
                }
                (Some(leader), _, Some(polled_before)) if leader != broker => self.time_follower(
                    ReplicationLink { leader, follower: broker },
                    id,
                    polled_before..poll.start,
                ),
                _ => {}
            }
        }
    }

    /// Waits for the followers to reach the `end` that the leader was `seen` to have.
    fn expect(&mut self, id: &'a TopicPartition, end: i64, seen: Instant) {
        for link in self.links_of(id) {
            let log = self.log(link.follower, id);
            if log.end >= Some(end) {
                self.links.entry(link).or_default().times.record(Duration::ZERO);
            } else if log.polled.is_some_and(|polled| seen - polled < MAX_CATCH_UP) {
                log.pending.push_back((end, seen));
            }
        }
    }

    /// `polls` lasts from when the follower's previous poll was sent to when this one was.
    fn time_follower(
        &mut self,
        link: ReplicationLink,
        id: &'a TopicPartition,
        polls: Range<Instant>,
    ) {
        // If we were late in asking, that is no slowness of the follower's.
        let reached = polls.end.min(polls.start + self.poll_interval * 3 / 2);
        loop {
            let log = self.log(link.follower, id);
            let own_end = log.end;
            let is_over = |&mut (end, seen): &mut (i64, Instant)| {
                own_end >= Some(end) || polls.start - seen >= MAX_CATCH_UP
            };
            let Some((_, seen)) = log.pending.pop_front_if(is_over) else { return };
            let link = self.links.entry(link).or_default();
            link.times.record((reached - seen).min(MAX_CATCH_UP));
            if Millis::from(polls.start - seen) >= CatchUp::STALL && Some(seen) > link.stalled_until
            {
                link.stalls += 1;
                link.stalled_until = Some(polls.start);
            }
        }
    }

    /// Takes in a poll of all of a broker's logs, after [`Self::note_ends`]. Only polls that are a
    /// second apart may set `records_gaps`, since a gap's trend is taken from even steps.
    pub fn note_survey(
        &mut self,
        broker: BrokerId,
        ends: &BTreeMap<TopicPartition, i64>,
        records_gaps: bool,
    ) {
        let state = self.state;
        let mut grown = Vec::new();
        let mut gaps = BTreeMap::<_, u64>::new();
        let mut follower_logs = Vec::new();
        for id in self.surveyed(broker) {
            let partition = &state.surveyed[id];
            let end = ends.get(id).copied();
            let before = std::mem::replace(&mut self.log(broker, id).surveyed_end, end);
            grown.extend(
                end.zip(before).map(|(end, before)| (end - before, id)).filter(|&(by, _)| by > 0),
            );
            let Some(leader) = partition.leader.filter(|&leader| leader != broker) else {
                continue;
            };
            follower_logs.push(end);
            let leader_end = self.brokers.get(&leader).and_then(|theirs| theirs.logs.get(id)?.end);
            if let Some((end, leader_end)) =
                end.zip(leader_end).filter(|_| partition.out_of_sync.contains(&broker))
            {
                let gap = gaps.entry(ReplicationLink { leader, follower: broker }).or_default();
                *gap = gap.saturating_add((leader_end - end).max(0) as u64);
            }
        }
        if !follower_logs.is_empty() && follower_logs.iter().all(Option::is_none) {
            self.offsets_refused.insert(broker);
        }
        for (link, gap) in gaps.into_iter().filter(|_| records_gaps) {
            let known = self.gaps.entry(link).or_default();
            known.push_back(gap);
            if known.len() > MAX_GAPS {
                known.pop_front();
            }
        }
        grown.sort_by_key(|&(by, _)| Reverse(by));
        for (_, id) in grown {
            self.watch_if_needed(id);
        }
    }

    fn watch_if_needed(&mut self, id: &'a TopicPartition) {
        let state = self.state;
        let replicas = &state.surveyed[id].replicas;
        let links = self.links_of(id);
        let has_room = |broker| {
            let watched = &self.brokers[broker].watched;
            watched.len() < MAX_WATCHED_PER_BROKER && !watched.contains(id)
        };
        let link_needs_it =
            |link| self.links.get(link).is_none_or(|link| link.watched_logs < LOGS_PER_LINK);
        let dir_needs_it = |&broker| {
            let dir = self.brokers[&broker].dirs.get(&state.log_dir(broker, id));
            dir.is_none_or(|dir| dir.logs.len() < LOGS_PER_DIR)
        };
        if !replicas.iter().all(has_room)
            || !links.iter().any(link_needs_it) && !replicas.iter().any(dir_needs_it)
        {
            return;
        }
        for link in links {
            self.links.entry(link).or_default().watched_logs += 1;
        }
        for &broker in replicas {
            let log_dir = state.log_dir(broker, id);
            // What it has gained since the survey was appended at some unknown time.
            self.log(broker, id).end = None;
            let own = self.own(broker);
            own.watched.insert(id);
            let dir = own.dirs.entry(log_dir).or_insert_with(|| Dir {
                logs: Vec::new(),
                locks: LogLocks::new(broker, log_dir.map(Into::into)),
                first_request: None,
                last_second_with_wait: None,
                blocked: None,
            });
            if dir.logs.len() < LOGS_PER_DIR {
                dir.logs.push(id);
            }
        }
    }

    /// A directory with its logs that are being written. The directories take turns.
    pub fn next_lock_request(&self, broker: BrokerId, turn: usize) -> Option<LockRequest<'a>> {
        let dirs: Vec<_> = self
            .brokers
            .get(&broker)
            .filter(|_| self.is_worth_polling(broker))?
            .dirs
            .iter()
            .filter(|(_, dir)| !dir.logs.is_empty())
            .collect();
        let (&log_dir, dir) = dirs[turn.checked_rem(dirs.len())?];
        let mut ids = dir.logs.clone();
        let is_followed = |id: &&TopicPartition| self.follows(broker, id);
        if (turn / dirs.len()).is_multiple_of(TURNS_PER_FOLLOWER_TURN)
            && ids.iter().any(is_followed)
        {
            ids.retain(is_followed);
        }
        Some(LockRequest { broker, log_dir, ids })
    }

    fn follows(&self, broker: BrokerId, id: &TopicPartition) -> bool {
        self.state.surveyed[id].leader != Some(broker)
    }

    fn dir(&mut self, request: &LockRequest<'a>) -> &mut Dir<'a> {
        self.own(request.broker)
            .dirs
            .get_mut(&request.log_dir)
            .expect("`next_lock_request` gave it")
    }

    /// Never asks for these logs' locks again.
    pub fn stop_probing(&mut self, request: &LockRequest<'a>, ids: &[&TopicPartition]) {
        self.dir(request).logs.retain(|id| !ids.contains(id));
        if self.next_lock_request(request.broker, 0).is_none() {
            self.note_locks_refused(request.broker);
        }
    }

    pub fn note_locks_refused(&mut self, broker: BrokerId) {
        self.locks_refused.insert(broker);
    }

    /// A request that has `waited` so far counts even if the run ends before it does. `None` ends that.
    pub fn note_blocked(&mut self, request: &LockRequest<'a>, waited: Option<Duration>) {
        self.dir(request).blocked = waited;
    }

    /// Takes in the `time` of a request for the locks, and that of the `ping` beside it.
    pub fn note_lock(
        &mut self,
        request: &LockRequest<'a>,
        at: Seconds,
        time: Duration,
        ping: Duration,
    ) {
        let as_follower = i64::from(request.ids.iter().all(|id| self.follows(request.broker, id)));
        let dir = self.dir(request);
        let is_first = dir.first_request.is_none();
        dir.locks.span_s = at - *dir.first_request.get_or_insert(at);
        if is_first && time < CLASS_LOADING {
            return;
        }
        dir.locks.ping_ms.record(ping);
        let wait = time.abs_diff(ping);
        if Millis::from(wait) < LogLocks::MIN_WAIT {
            return;
        }
        if time < ping {
            dir.locks.ping_wait_ms.record(wait);
            dir.locks.net_waits_as_follower -= as_follower;
        } else {
            dir.locks.wait_ms.record(wait);
            dir.locks.net_waits_as_follower += as_follower;
            let second = Some(at.0 as u64);
            dir.locks.seconds_with_waits +=
                u32::from(std::mem::replace(&mut dir.last_second_with_wait, second) != second);
        }
    }

    pub fn snapshot(&self, experiment: &Experiment, written: Option<Written>) -> WritePath {
        let read = BTreeSet::from_iter(experiment.targets.iter().map(|target| &target.id));
        let log_dir = |dir: &LogDir| LogDir {
            partitions: dir.partitions.iter().filter(|id| read.contains(id)).cloned().collect(),
            path: dir.path.clone(),
            ..*dir
        };
        let timed = self.links.iter().filter(|(_, link)| link.times.count() > 0);
        WritePath {
            poll_interval_ms: self.poll_interval.into(),
            log_dirs: self.state.log_dirs.iter().map(log_dir).collect(),
            catch_ups: timed
                .map(|(&link, seen)| CatchUp { link, ms: seen.times.clone(), stalls: seen.stalls })
                .collect(),
            gaps: self
                .gaps
                .iter()
                .map(|(&link, behind)| ReplicaGap { link, behind: behind.clone().into() })
                .collect(),
            log_locks: self
                .brokers
                .values()
                .flat_map(|own| own.dirs.values())
                .map(Dir::locks)
                .collect(),
            offsets_refused: self.offsets_refused.iter().copied().collect(),
            locks_refused: self.locks_refused.iter().copied().collect(),
            is_redpanda: self.state.is_redpanda,
            has_no_observers: experiment.scope.has_no_observers,
            written,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Topology;

    const POLL: Duration = Duration::from_millis(10);

    /// The leader of one partition gains a record in each poll, and follower 3 is `late_polls` behind.
    /// The followers are polled every `every` turns. Returns each follower's median and stalls.
    fn catch_ups(late_polls: i64, every: i64) -> Vec<(i64, u32)> {
        let id = TopicPartition::new("t", 0);
        let brokers = BTreeSet::from([1, 2, 3].map(BrokerId));
        let state = State::new(&Topology::example(3, 1, 3), &[&id], &brokers, Vec::new());
        let mut tracker = Tracker::new(&state, POLL);
        let start = Instant::now();
        for turn in 0..300 {
            let at = start + POLL * turn as u32;
            for (broker, behind) in [(1, 0), (2, 0), (3, late_polls)] {
                let ends = BTreeMap::from([(id.clone(), 1000 + turn - behind)]);
                if broker == 1 || turn % every == 0 {
                    tracker.note_ends(BrokerId(broker), at..at, &ends);
                }
                if turn < 2 {
                    tracker.note_survey(BrokerId(broker), &ends, false);
                }
            }
        }
        tracker
            .links
            .values()
            .map(|link| (link.times.median().unwrap().0.round() as i64, link.stalls))
            .collect()
    }

    #[test]
    fn a_follower_is_timed_from_when_its_leader_had_the_offset() {
        assert_eq!(catch_ups(3, 1), [(0, 0), (30, 0)]);
        assert!(catch_ups(20, 1)[1].1 >= 10);
    }

    #[test]
    fn our_own_late_polls_make_no_follower_slow() {
        assert_eq!(catch_ups(0, 9), [(0, 0), (0, 0)]);
    }
}
