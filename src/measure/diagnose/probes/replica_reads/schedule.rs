//! The order and the pace of an experiment's rounds. It does no I/O and reads no clock.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use super::places::Places;
use crate::kafka::protocol::pace::{BUFFERED, Cut};
use crate::measure::diagnose::limiter::{BrokerLimiter, DiskWait, Received};
use crate::measure::diagnose::plan::{Experiment, Target};
use crate::model::{BrokerId, Millis, ReplicaTimes, Round};
use crate::system::clock::Instant;

/// However long the run, its result holds no more rounds than this, or in a large cluster than this
/// many for each broker. That leaves enough to clear every broker by the first decision point.
const MAX_ROUNDS: u32 = 3000;
const MAX_ROUNDS_PER_BROKER: u32 = 20;
/// Small reads would otherwise go by at thousands a second.
const MIN_ROUND_INTERVAL: Duration = Duration::from_millis(40);
/// Under a quota on the broker's time.
const RARE_ROUND_INTERVAL: Duration = Duration::from_millis(800);
/// How often a partition that seems slow on every replica is read in any case.
const CONFIRMATIONS: usize = 5;
/// A response is oversized from this many times what was asked for, and what the partition last gave.
const OVERSIZE: f64 = 1.5;

/// What a response holds beside its records.
const MAX_HEADERS: u64 = 1 << 10;

/// From a near host, a short round follows so many others. From a far one, all reads are as short as that.
const BETWEEN_SHORT: usize = 2;
/// In a paced round, the timed part of one replica's read is over by then.
const PACED_STAGGER: Duration = Duration::from_millis(40);

/// One round to make.
#[derive(Debug, Clone, PartialEq)]
pub struct NextRound {
    pub target: usize,
    pub offset: i64,
    /// The size of its large reads.
    pub bytes: u32,
    /// A batch may be larger than the disks have been seen to read quickly. Then only its start is timed.
    pub cut: Option<Cut>,
    /// Whether such a batch is to be expected.
    pub is_paced: bool,
    /// Whether it reads the log's first batch, and has each replica look that up before it is fetched.
    pub is_preloaded: bool,
    /// Whether this host is far from every broker.
    pub is_far: bool,
    /// Another unread place, for a look-up right after the first read. It waits if that has used up a cap
    /// on the disk.
    pub second: Option<i64>,
    pub fresh: bool,
    /// See [`Round::is_short`].
    pub is_short: bool,
    /// Whether it repeats an earlier round, since a disk rests.
    pub is_repeat: bool,
    /// The disks that take the largest reads come first, and equal ones are shuffled.
    pub order: Vec<BrokerId>,
    /// A batch comes whole, whatever was asked for. Once a replica has sent more than this, the
    /// others' disks are spared that read.
    pub oversized_from: Option<u64>,
    /// From a far host and in a paced round, each replica begins this long after the one before it, and
    /// does not wait for its end. Their responses still arrive at different moments.
    pub stagger: Option<Duration>,
    /// The cap allows it from this moment on.
    pub not_before: Instant,
}

impl NextRound {
    /// Whether the other replicas are spared a read of which the first has sent so much. Their disks get a
    /// batch that `is_cut` only where it is expected.
    pub fn is_oversized(&self, received: Received, is_cut: bool) -> bool {
        !received.is_preloaded
            && (is_cut && self.stagger.is_none()
                || self.oversized_from.is_some_and(|from| received.bytes >= from))
    }
}

#[derive(Debug)]
struct PartitionState {
    replicas: Vec<BrokerId>,
    rounds: usize,
    places: Places,
    /// The size of its latest first read.
    last_bytes: Option<u64>,
    /// The largest response that a single batch has filled.
    largest_batch: u64,
    /// The offset and the size of its largest read, which the brokers' caches hold.
    cached: Option<(i64, u32)>,
    seems_slow: bool,
}

#[derive(Debug)]
struct BrokerState {
    limiter: BrokerLimiter,
    rounds: usize,
    /// Those since its last short one.
    since_short: usize,
    has_timed_large_batch: bool,
    /// When the bytes read so far will be within the cap on the rate.
    under_cap_at: Instant,
    backed_off_until: Instant,
}

pub struct Schedule<'a> {
    experiment: &'a Experiment,
    partitions: Vec<PartitionState>,
    brokers: BTreeMap<BrokerId, BrokerState>,
    next_round: Instant,
    /// The quickest ping of any broker.
    nearest: Option<Millis>,
    /// Of each topic that has had its turn.
    largest_batches: BTreeMap<&'a str, u64>,
    random: fastrand::Rng,
}

impl<'a> Schedule<'a> {
    pub fn new(experiment: &'a Experiment, now: Instant) -> Self {
        let partition_state = |target: &Target| PartitionState {
            replicas: target.replicas.clone(),
            rounds: 0,
            places: Places::new(target.offsets.clone(), experiment.in_order),
            last_bytes: None,
            largest_batch: 0,
            cached: None,
            seems_slow: false,
        };
        // The first round waits for the bytes of a round, so the average stays under the cap at all times.
        let first = 3.0 * f64::from(experiment.read_bytes()) / experiment.round_rate();
        let under_cap_at = now + Duration::from_secs_f64(first);
        let broker_state = |&id| {
            let limiter = experiment.limiter.of(id);
            limiter.start_small();
            (
                id,
                BrokerState {
                    limiter,
                    rounds: 0,
                    since_short: 0,
                    has_timed_large_batch: false,
                    under_cap_at,
                    backed_off_until: now,
                },
            )
        };
        Self {
            experiment,
            partitions: experiment.targets.iter().map(partition_state).collect(),
            brokers: experiment.scope.brokers.iter().map(broker_state).collect(),
            next_round: now,
            nearest: None,
            largest_batches: BTreeMap::new(),
            random: fastrand::Rng::with_seed(experiment.seed.into()),
        }
    }

    /// The partition of the broker with the fewest rounds so far, and its replicas that may be asked.
    fn next_target(&self, now: Instant) -> Option<(usize, Vec<BrokerId>)> {
        let available = |target: usize| {
            let replicas = self.partitions[target].replicas.iter().copied();
            replicas.filter(move |id| self.brokers[id].backed_off_until <= now)
        };
        let priority = |(target, state): (usize, &PartitionState)| {
            let is_preloaded = self.preloads(target, now);
            let rests = |id| self.allowed_cold(id, target, is_preloaded, now).is_none();
            if state.cached.is_none() && available(target).any(rests) {
                return None;
            }
            let fewest = available(target).map(|id| self.brokers[&id].rounds).min()?;
            let unconfirmed = state.seems_slow && state.rounds < CONFIRMATIONS;
            Some((!unconfirmed, fewest, state.rounds, target))
        };
        let (.., target) = self.partitions.iter().enumerate().filter_map(priority).min()?;
        Some((target, available(target).collect()))
    }

    /// If the next round would be its topic's first: its partition, and the replica to ask for the size of
    /// the log's first batch. Each topic comes once.
    pub fn next_new_topic(&mut self, now: Instant) -> Option<(usize, BrokerId)> {
        let (target, replicas) = self.next_target(now)?;
        let Entry::Vacant(topic) = self.largest_batches.entry(self.topic(target)) else {
            return None;
        };
        topic.insert(0);
        let leader = self.experiment.targets[target].leader.filter(|id| replicas.contains(id));
        Some((target, leader.unwrap_or(replicas[0])))
    }

    /// Notes the size of that batch. It is in a page cache now, so a round reads a small one only if it must.
    pub fn note_first_batch(&mut self, target: usize, bytes: u64) {
        self.largest_batches.insert(self.topic(target), bytes);
        if bytes <= BUFFERED as u64 && !self.experiment.in_order {
            let start = self.experiment.targets[target].offsets.start;
            self.partitions[target].places.avoid(start);
        }
    }

    /// `None` if there is no round to make for the moment.
    pub fn next(&mut self, now: Instant) -> Option<NextRound> {
        let (target, mut order) = self.next_target(now)?;
        self.random.shuffle(&mut order);
        let not_before =
            order.iter().map(|id| self.brokers[id].under_cap_at).max()?.max(self.next_round);
        self.partitions[target].rounds += 1;

        let full = order.iter().map(|&id| self.read_bytes(id)).min()?;
        let is_preloaded = self.preloads(target, now);
        let allowed_cold =
            |id: &BrokerId| self.allowed_cold(*id, target, is_preloaded, not_before.max(now));
        order.sort_by_key(|id| Reverse(allowed_cold(id).map(|bytes| bytes.min(full))));
        let cold = allowed_cold(order.last()?);
        let allowed = cold.map(|bytes| bytes.min(full));
        let since_short = || order.iter().map(|id| self.brokers[id].since_short);
        let cut_of = |id| self.brokers[id].limiter.cold_reads(|disks| disks.cut(cold?));
        let cut = order.iter().filter_map(cut_of).min_by_key(|cut| cut.above);
        let is_paced = cut.is_some_and(|cut| self.expected_batch(target) > cut.above as u64);
        let is_short = !is_paced
            && allowed > Some(2 * Round::SHORT_READ_BYTES)
            && since_short().min() > Some(0)
            && since_short().max() >= Some(BETWEEN_SHORT);
        let is_one_batch = is_paced && !is_preloaded;
        let (offset, bytes, fresh) = match is_short.then_some(Round::SHORT_READ_BYTES).or(allowed) {
            Some(bytes) => {
                let (offset, fresh) = self.choose_offset(target, bytes, None, is_one_batch);
                (offset, bytes, fresh)
            }
            None => {
                self.partitions[target].cached.map(|(at, bytes)| (at, bytes.min(full), false))?
            }
        };
        let second = (fresh && self.experiment.makes_second_reads(full))
            .then(|| self.choose_offset(target, bytes, Some(offset), is_one_batch))
            .and_then(|(at, fresh)| fresh.then_some(at));
        let max_rounds = MAX_ROUNDS.max(MAX_ROUNDS_PER_BROKER * self.brokers.len() as u32);
        self.next_round = not_before.max(now) + self.experiment.duration / max_rounds;
        let is_repeat = cold.is_none();
        let last_bytes =
            self.partitions[target].last_bytes.filter(|_| fresh && order.len() > 1 && !is_paced);
        let oversized_from =
            last_bytes.map(|last| (last.max(bytes.into()) as f64 * OVERSIZE) as u64);
        // A slow disk is spared an oversized batch only if it waits for the others.
        let has_slow_disk = cold.is_some_and(|bytes| bytes < full);
        let stagger = self.far().filter(|_| !has_slow_disk);
        let stagger = stagger.map(|ping| ping.seconds().duration() / order.len() as u32);
        let stagger = stagger.max(is_paced.then_some(PACED_STAGGER));
        Some(NextRound {
            target,
            offset,
            bytes,
            cut,
            is_paced,
            is_preloaded,
            is_far: self.far().is_some(),
            second,
            fresh,
            is_short,
            is_repeat,
            order,
            oversized_from,
            stagger,
            not_before,
        })
    }

    /// Whether that partition's next round [is preloaded](NextRound::is_preloaded). Only its first can be. It is
    /// where batches are large, and a replica's disk is untried with one, or may get no fetch.
    fn preloads(&self, target: usize, now: Instant) -> bool {
        let state = &self.partitions[target];
        let is_unsafe = |id: &BrokerId| {
            !self.brokers[id].has_timed_large_batch
                || self.allowed_cold(*id, target, false, now).is_none()
        };
        state.places.is_unread()
            && !self.experiment.in_order
            && !self.experiment.targets[target].is_tiered
            && self.expected_batch(target) > BUFFERED as u64
            && state.replicas.iter().any(is_unsafe)
    }

    /// A partition that is yet unread is taken to have the largest batches of its topic.
    fn expected_batch(&self, target: usize) -> u64 {
        let own = &self.partitions[target];
        let of_topic = self.largest_batches.get(self.topic(target)).copied().unwrap_or(0);
        if own.last_bytes.is_some() { own.largest_batch } else { of_topic }
    }

    fn topic(&self, target: usize) -> &'a str {
        &self.experiment.targets[target].id.topic
    }

    /// The time of a ping, if this host is far from every broker.
    fn far(&self) -> Option<Millis> {
        self.nearest.filter(|&ping| ping >= Round::FAR)
    }

    /// The size of a large read, which a quota or the distance may have lowered.
    fn read_bytes(&self, broker: BrokerId) -> u32 {
        let left_by_quota = self.brokers[&broker].limiter.read_rate();
        let bytes = self.experiment.read_bytes_at(left_by_quota.map_or(u64::MAX, |it| it as u64));
        self.far().map_or(bytes, |_| bytes.min(Round::SHORT_READ_BYTES))
    }

    fn allowed_cold(
        &self,
        broker: BrokerId,
        target: usize,
        is_preloaded: bool,
        at: Instant,
    ) -> Option<u32> {
        let log_dir = self.experiment.state.log_dir(broker, &self.experiment.targets[target].id);
        self.brokers[&broker].limiter.cold_reads(|disks| match is_preloaded {
            true => disks.allowed_after_look_up(log_dir, at),
            false => disks.allowed(log_dir, at),
        })
    }

    /// See [`Places::next`]. Large batches are read at random places from the first round on, since an earlier
    /// diagnosis may have left the start in the page cache.
    fn choose_offset(
        &mut self,
        target: usize,
        bytes: u32,
        planned: Option<i64>,
        is_one_batch: bool,
    ) -> (i64, bool) {
        let places = &self.partitions[target].places;
        match places.is_unread() && !is_one_batch {
            true => places.first(planned),
            false => places.next(bytes, planned, &mut self.random),
        }
    }

    /// Counts a broker's part in a `round` against its cap, whether it succeeded or not. A round of
    /// small reads counts as a full one, or many of them would add up to a large read. Short rounds come singly.
    pub fn charge(&mut self, broker: BrokerId, round: &NextRound, began: Instant, bytes: u64) {
        let full = self.read_bytes(broker);
        let bytes = if round.bytes < full && !round.is_short {
            bytes.max(2 * u64::from(full))
        } else {
            bytes
        };
        let round_rate = self.experiment.round_rate();
        let state = self.broker_state(broker);
        let rate = state.limiter.read_rate().map_or(round_rate, |rate| rate.min(round_rate));
        let shortest =
            if state.limiter.limits_requests() { RARE_ROUND_INTERVAL } else { MIN_ROUND_INTERVAL };
        state.rounds += 1;
        state.since_short = if round.is_short { 0 } else { state.since_short + 1 };
        state.under_cap_at = state.under_cap_at.max(began)
            + Duration::from_secs_f64(bytes as f64 / rate).max(shortest);
    }

    /// Tells the limiter how long a broker's disk took in a `round`. Returns whether it stalled.
    pub fn note_times(
        &mut self,
        round: &NextRound,
        times: &mut ReplicaTimes,
        received: Received,
        rtt: Option<Millis>,
        now: Instant,
    ) -> bool {
        self.nearest = Some(self.nearest.map_or(times.ping, |ping| ping.min(times.ping)));
        if received.bytes > u64::from(round.bytes) + MAX_HEADERS {
            let of_topic = self.largest_batches.entry(self.topic(round.target)).or_default();
            for largest in [of_topic, &mut self.partitions[round.target].largest_batch] {
                *largest = received.bytes.max(*largest);
            }
        }
        let id = &self.experiment.targets[round.target].id;
        let log_dir = self.experiment.state.log_dir(times.broker, id);
        let is_cold = !round.is_repeat && !received.hides_disk(times.first);
        let Some(wait) = DiskWait::of(times, received, rtt).filter(|_| is_cold) else {
            return false;
        };
        let state = self.broker_state(times.broker);
        state.has_timed_large_batch |= wait.has_look_up && received.bytes > BUFFERED as u64;
        let gap = state.limiter.cold_reads(|disks| disks.note(log_dir, round.bytes, wait, now));
        state.under_cap_at = state.under_cap_at.max(now + gap);
        times.is_disk_spared = state.limiter.cold_reads(|disks| disks.is_spared(log_dir, now));
        wait.is_stall()
    }

    /// Notes that a `round` read up to `end_offset`, in responses of `bytes`.
    pub fn mark_read(&mut self, round: &NextRound, end_offset: i64, bytes: u64, seems_slow: bool) {
        let state = &mut self.partitions[round.target];
        state.seems_slow = seems_slow;
        if round.is_repeat {
            return;
        }
        let asked = bytes.max(round.bytes.into());
        round.second.into_iter().for_each(|at| state.places.avoid(at));
        state.places.mark_read(round.offset..end_offset, asked);
        if bytes > 0 {
            state.last_bytes = Some(bytes);
            if state.cached.is_none_or(|(_, largest)| largest <= round.bytes) {
                state.cached = Some((round.offset, round.bytes));
            }
        }
    }

    /// Notes that a `round` ended with one oversized response. The next of that size is read from all.
    pub fn mark_oversized(&mut self, round: &NextRound, bytes: u64) {
        self.partitions[round.target].last_bytes = Some(bytes);
    }

    /// Leaves a broker out for a while, so that it does not hold the others up.
    pub fn back_off(&mut self, broker: BrokerId, until: Instant) {
        self.broker_state(broker).backed_off_until = until;
    }

    /// Never asks this broker for this partition again.
    pub fn remove_replica(&mut self, target: usize, broker: BrokerId) {
        self.partitions[target].replicas.retain(|&id| id != broker);
    }

    fn broker_state(&mut self, broker: BrokerId) -> &mut BrokerState {
        self.brokers.get_mut(&broker).expect("replicas are in scope")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::measure::Selection;
    use crate::model::{Read, Seconds, Topology};

    /// Makes rounds for ten seconds. A read of 1 MiB covers 100 offsets, and a round costs `bytes`.
    fn rounds(experiment: &Experiment, bytes: u64) -> Vec<NextRound> {
        rounds_with_disk(experiment, bytes, |_, _| 0.0)
    }

    /// `disk` gives the milliseconds that a broker's disk takes for so many bytes.
    fn rounds_with_disk(
        experiment: &Experiment,
        bytes: u64,
        disk: fn(i32, u32) -> f64,
    ) -> Vec<NextRound> {
        let start = Instant::now();
        let (mut schedule, mut rounds, mut now) = (Schedule::new(experiment, start), vec![], start);
        while now <= start + experiment.duration {
            let Some(next) = schedule.next(now) else {
                now += Duration::from_millis(50);
                continue;
            };
            now = now.max(next.not_before);
            for &broker in &next.order {
                let mut times = times(broker, next.bytes, disk(broker.0, next.bytes));
                schedule.charge(broker, &next, now, if next.is_short { bytes / 8 } else { bytes });
                schedule.note_times(&next, &mut times, received(next.bytes), None, now);
            }
            let offsets = (100 * i64::from(next.bytes)) >> 20;
            schedule.mark_read(&next, next.offset + offsets, next.bytes.into(), false);
            rounds.push(next);
        }
        rounds.pop();
        rounds
    }

    fn times(broker: BrokerId, bytes: u32, disk_ms: f64) -> ReplicaTimes {
        ReplicaTimes {
            broker,
            at_s: Seconds::ZERO,
            ping: Millis::ZERO,
            first: Read { bytes: bytes.into(), total: Millis(disk_ms), ..Read::default() },
            second: None,
            cached: Read::default(),
            small_fetch: Millis::ZERO,
            is_warm: true,
            is_disk_spared: false,
        }
    }

    fn received(bytes: u32) -> Received {
        Received { bytes: bytes.into(), held_up: Millis::ZERO, is_preloaded: false }
    }

    fn experiment() -> Experiment {
        Experiment::example(&Topology::example(5, 5, 3), Selection::default(), &[100_000; 5])
    }

    #[test]
    fn every_broker_is_read_up_to_the_cap_and_never_past_it() {
        let (experiment, bytes) = (experiment(), 2_200_000);
        let rounds = rounds(&experiment, bytes);
        for broker in &experiment.scope.brokers {
            let own = rounds.iter().filter(|r| r.order.contains(broker));
            let read: u64 = own.map(|r| if r.is_short { bytes / 8 } else { bytes }).sum();
            assert!((4.0..=10.0).contains(&(read as f64 / experiment.round_rate())), "{read}");
        }
        let firsts: BTreeSet<_> =
            rounds.iter().filter(|r| r.target == 0).map(|r| r.order[0]).collect();
        assert_eq!(firsts.len(), 3);
        assert!(rounds.iter().all(|round| round.fresh));
    }

    #[test]
    fn reads_start_small_and_stay_so_on_the_partitions_of_a_slow_disk() {
        let disk = |broker, bytes| if broker == 1 { f64::from(bytes) / 10_000.0 } else { 0.0 };
        let rounds = rounds_with_disk(&experiment(), 2_200_000, disk);
        assert_eq!(rounds[0].bytes, 64 << 10);
        let (slow, others): (Vec<_>, Vec<_>) =
            rounds.iter().partition(|round| round.order.contains(&BrokerId(1)));
        assert!(slow.iter().all(|round| round.bytes <= 160_000));
        assert!(others.iter().any(|round| round.bytes == 1 << 20));
        // While the disk rests, its broker is still tested, on what it has cached.
        let repeats = Vec::from_iter(slow.iter().filter(|round| round.is_repeat));
        let was_read = |repeat: &&&NextRound| {
            slow.iter()
                .any(|it| it.fresh && (it.target, it.offset) == (repeat.target, repeat.offset))
        };
        assert!(repeats.len() >= 10 && repeats.iter().all(was_read));
        assert!(others.iter().all(|round| !round.is_repeat));
    }

    #[test]
    fn a_third_of_the_rounds_of_each_broker_fit_one_window() {
        let rounds = rounds(&experiment(), 2_200_000);
        assert!(rounds.iter().all(|it| !it.is_short || it.bytes == Round::SHORT_READ_BYTES));
        for broker in (1..=5).map(BrokerId) {
            let own = Vec::from_iter(rounds[15..].iter().filter(|it| it.order.contains(&broker)));
            let share = own.iter().filter(|it| it.is_short).count() as f64 / own.len() as f64;
            assert!((0.25..0.4).contains(&share), "{share}");
        }
    }

    #[test]
    fn a_slow_disk_is_read_last_so_that_an_oversized_batch_shows_on_another_first() {
        let disk = |broker, bytes| if broker == 1 { f64::from(bytes) / 10_000.0 } else { 0.0 };
        let rounds = rounds_with_disk(&experiment(), 2_200_000, disk);
        let on_slow = rounds[10..].iter().filter(|it| it.fresh && it.order.contains(&BrokerId(1)));
        let on_slow = Vec::from_iter(on_slow);
        assert!(on_slow.len() >= 5 && rounds[0].oversized_from.is_none());
        for round in on_slow {
            assert_eq!(round.order.last(), Some(&BrokerId(1)));
            assert!(round.oversized_from.is_some_and(|bytes| bytes < 256 << 10), "{round:?}");
        }
    }

    #[test]
    fn batches_that_are_all_large_are_read_from_every_replica() {
        let mut experiment = experiment();
        experiment.targets.truncate(1);
        let now = Instant::now();
        let mut schedule = Schedule::new(&experiment, now);
        let small = schedule.next(now).unwrap();
        schedule.mark_read(&small, small.offset + 1, small.bytes.into(), false);
        let spared = schedule.next(now).unwrap();
        assert!(spared.oversized_from.is_some_and(|bytes| bytes < 1_000_000));
        schedule.mark_oversized(&spared, 1_000_000);
        assert!(schedule.next(now).unwrap().oversized_from > Some(1_000_000));
    }

    #[test]
    fn a_large_batch_is_cut_and_from_then_on_its_rounds_are_paced() {
        let (experiment, now) = (experiment(), Instant::now());
        let mut schedule = Schedule::new(&experiment, now);
        let first = schedule.next(now).unwrap();
        assert!(first.cut.is_some() && !first.is_paced);
        schedule.note_times(
            &first,
            &mut times(first.order[0], first.bytes, 0.0),
            received(1_000_000),
            None,
            now,
        );
        let unread = schedule.next(now).unwrap();
        assert!(unread.target != first.target && unread.is_paced && !unread.is_short);
        assert_eq!(unread.stagger, Some(PACED_STAGGER));
    }

    #[test]
    fn each_topic_has_its_own_size_of_batches() {
        let (mut experiment, now) = (experiment(), Instant::now());
        experiment.targets.truncate(2);
        experiment.targets[1].id.topic = "large".into();
        let mut schedule = Schedule::new(&experiment, now);
        let rounds = [1000, 1_000_000].map(|bytes| {
            let (target, _) = schedule.next_new_topic(now).unwrap();
            schedule.note_first_batch(target, bytes);
            assert_eq!(schedule.next_new_topic(now), None);
            let round = schedule.next(now).unwrap();
            (round.target, round.is_paced, round.offset == 0)
        });
        assert_eq!(rounds, [(0, false, false), (1, true, true)]);
    }

    /// The first rounds of fresh batches of 1 MB, where a look-up on broker 1 waits so long: whether each is
    /// preloaded, and whether it reads the log's start.
    fn large_batch_rounds(waited: f64) -> Vec<(bool, bool)> {
        let experiment =
            Experiment::example(&Topology::example(3, 4, 3), Selection::default(), &[100_000; 4]);
        let start = Instant::now();
        let mut schedule = Schedule::new(&experiment, start);
        let (target, _) = schedule.next_new_topic(start).unwrap();
        schedule.note_first_batch(target, 1_000_000);
        let round = |now| {
            let next = schedule.next(now).filter(|next| next.fresh && next.cut.is_some())?;
            for &broker in &next.order {
                let first_byte = Millis(if broker.0 == 1 { waited } else { 1.0 });
                let second = Some(Read { first_byte, total: first_byte, ..Read::default() });
                let mut times = ReplicaTimes { second, ..times(broker, 4096, 0.0) };
                let received = Received { is_preloaded: next.is_preloaded, ..received(1_000_000) };
                schedule.charge(broker, &next, now, 0);
                schedule.note_times(&next, &mut times, received, None, now);
            }
            schedule.mark_read(&next, next.offset + 100, 1_000_000, false);
            Some((next.is_preloaded, next.offset == 0))
        };
        (0..5).map(|i| start + Duration::from_secs(2 * i)).filter_map(round).collect()
    }

    #[test]
    fn a_disk_that_is_too_slow_for_any_fetch_is_tried_on_preloaded_batches_alone() {
        assert_eq!(large_batch_rounds(480.0), [(true, true); 3]);
    }

    #[test]
    fn a_quick_disk_has_to_pass_at_random_places() {
        let random = (false, false);
        assert_eq!(large_batch_rounds(1.0), [(true, true), random, random, random]);
    }

    #[test]
    fn a_resting_disk_holds_up_no_other_broker_and_is_read_again_by_the_next_look() {
        let experiment = experiment();
        let disk = |broker, _| if broker == 1 { 200.0 } else { 0.0 };
        for _ in 0..2 {
            let rounds = rounds_with_disk(&experiment, 2_200_000, disk);
            let on = |broker| rounds.iter().filter(move |it| it.order.contains(&BrokerId(broker)));
            assert_eq!(on(1).filter(|round| !round.is_repeat).count(), 3);
            assert!((1..=5).all(|broker| on(broker).count() >= 30));
        }
    }

    #[test]
    fn the_second_place_lies_apart_from_the_first() {
        let rounds = rounds(&experiment(), 2_200_000);
        let full = Vec::from_iter(rounds.iter().filter(|round| round.bytes == 1 << 20));
        let is_apart =
            |round: &&NextRound| round.second.is_some_and(|at| (at - round.offset).abs() >= 100);
        assert!(full.len() > 30 && full.iter().all(is_apart));
    }

    #[test]
    fn in_a_large_cluster_every_broker_has_enough_rounds_by_the_first_decision() {
        let topology = Topology::example(400, 400, 1);
        let experiment = Experiment {
            duration: Duration::from_secs(200),
            close_look_duration: None,
            ..Experiment::example(&topology, Selection::default(), &[100_000; 400])
        };
        let rounds = rounds(&experiment, 1);
        let early = &rounds[..rounds.len() * 6 / 10];
        for broker in topology.brokers.keys() {
            assert!(early.iter().filter(|round| round.order.contains(broker)).count() >= 10);
        }
    }

    #[test]
    fn chosen_offsets_are_read_in_order_and_a_second_pass_is_not_fresh() {
        let mut experiment = Experiment { in_order: true, ..experiment() };
        experiment.targets.truncate(1);
        experiment.targets[0].offsets = 40..140;
        let rounds = rounds(&experiment, 1);
        let places: Vec<_> = rounds.iter().map(|r| (r.offset, r.fresh)).collect();
        assert_eq!(
            places[..7],
            [(40, true), (46, true), (58, true), (83, true), (108, true), (133, true), (40, false)]
        );
        assert!(rounds.iter().all(|round| round.second.is_none()));
    }
}
