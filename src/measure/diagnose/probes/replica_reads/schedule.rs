//! The order and the pace of an experiment's rounds. It does no I/O and reads no clock.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::batch_sizes::BatchSizes;
use super::places::Places;
use crate::kafka::protocol::pace::{BUFFERED, CAP_PERIODS, Cut};
use crate::kafka::protocol::responses::ListedOffset;
use crate::measure::diagnose::limiter::{BrokerLimiter, DiskWait, Received};
use crate::measure::diagnose::plan::{Experiment, Target};
use crate::model::{BrokerId, Millis, ReplicaTimes, Round, TopicPartition};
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
/// From a near host, a short round follows so many others. From a far one, all reads are as short as that.
const BETWEEN_SHORT: usize = 2;
/// In a paced round, the timed part of one replica's read is over by then.
const PACED_STAGGER: Duration = Duration::from_millis(40);
/// The most batches of a partition that are chosen by their time. So many stalls name a disk.
const MAX_SAMPLES: u32 = 3;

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
    /// The timestamp by which each replica looks the batch up before it is fetched.
    pub preload: Option<i64>,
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
    /// Whether the other replicas are spared a read of which the first has sent so much.
    pub fn is_oversized(&self, received: Received) -> bool {
        !received.is_preloaded && self.oversized_from.is_some_and(|from| received.bytes >= from)
    }
}

/// A batch to choose by its time, on one replica.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NextSample {
    pub target: usize,
    pub broker: BrokerId,
    /// How far into the log, between 0 and 1.
    pub share: f64,
}

#[derive(Debug)]
struct PartitionState {
    replicas: Vec<BrokerId>,
    rounds: usize,
    places: Places,
    /// The offset and the size of its largest read, which the brokers' caches hold.
    cached: Option<(i64, u32)>,
    seems_slow: bool,
    /// A batch whose timestamp is known, and which no round has read.
    sample: Option<ListedOffset>,
    samples_left: u32,
}

#[derive(Debug)]
struct BrokerState {
    limiter: BrokerLimiter,
    rounds: usize,
    /// Those since its last short one.
    since_short: usize,
    /// The most that a first read has asked for.
    largest_read: u32,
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
    batches: BatchSizes<'a>,
    random: fastrand::Rng,
}

impl<'a> Schedule<'a> {
    pub fn new(experiment: &'a Experiment, now: Instant) -> Self {
        let partition_state = |target: &Target| PartitionState {
            replicas: target.replicas.clone(),
            rounds: 0,
            places: Places::new(target.offsets.clone(), experiment.in_order),
            cached: None,
            seems_slow: false,
            sample: None,
            samples_left: MAX_SAMPLES,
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
                    largest_read: 0,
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
            batches: BatchSizes::default(),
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

    /// The batch to look up before the next round: that of a new topic, which shows the size of its batches, or
    /// one that the round will [preload](NextRound::preload).
    pub fn next_sample(&mut self, now: Instant) -> Option<NextSample> {
        let (target, replicas) = self.next_target(now)?;
        let is_wanted = self.preloads(target, now)
            && self.partitions[target].sample.is_none()
            && replicas.iter().all(|&id| self.allowed_cold(id, target, true, now).is_some());
        let leader = self.experiment.targets[target].leader.filter(|id| replicas.contains(id));
        let broker = leader.unwrap_or(replicas[0]);
        // The oldest quarter of a log is the least likely to be cached.
        (self.batches.add_topic(self.id(target)) || is_wanted).then(|| NextSample {
            target,
            broker,
            share: self.random.f64() / 4.0,
        })
    }

    /// Notes the batch that was `found`, and its size. It is in a page cache now, so a round reads it only if it must.
    pub fn note_sample(&mut self, target: usize, found: Option<(ListedOffset, u64)>) {
        let (id, state) = (self.id(target), &mut self.partitions[target]);
        state.samples_left = state.samples_left.saturating_sub(1);
        let Some((sample, bytes)) = found else { return };
        self.batches.note_sample(id, bytes);
        let is_large = self.batches.expected(id) > BUFFERED as u64;
        state.sample = Some(sample).filter(|it| is_large && !state.places.was_read(it.offset));
        state.places.avoid(sample.offset..sample.offset + 1);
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
        let sample = self.partitions[target].sample.filter(|_| is_preloaded);
        let cold = allowed_cold(order.last()?).filter(|_| !is_preloaded || sample.is_some());
        let sample = cold.and(sample);
        let allowed = cold.map(|bytes| bytes.min(full));
        let since_short = || order.iter().map(|id| self.brokers[id].since_short);
        let cut_of = |id| self.brokers[id].limiter.cold_reads(|disks| disks.cut(cold?));
        let cut = order.iter().filter_map(cut_of).min_by_key(|cut| cut.above);
        let is_paced =
            cut.is_some_and(|cut| self.batches.expected(self.id(target)) > cut.above as u64);
        // A read follows a short one at once. If it is of a new size, the two may pass a cap on the disk.
        let is_tried = order.iter().all(|id| allowed <= Some(self.brokers[id].largest_read));
        let is_short = !is_paced
            && is_tried
            && allowed > Some(2 * Round::SHORT_READ_BYTES)
            && since_short().min() > Some(0)
            && since_short().max() >= Some(BETWEEN_SHORT);
        let allowed = is_short.then_some(Round::SHORT_READ_BYTES).or(allowed);
        let (offset, bytes, fresh) = match (allowed, sample) {
            (Some(bytes), Some(sample)) => {
                self.partitions[target].sample = None;
                (sample.offset, bytes, true)
            }
            (Some(bytes), None) => {
                let (offset, fresh) = self.choose_offset(target, bytes, None);
                (offset, bytes, fresh)
            }
            (None, _) => {
                self.partitions[target].cached.map(|(at, bytes)| (at, bytes.min(full), false))?
            }
        };
        let second = (fresh && self.experiment.makes_second_reads(full))
            .then(|| self.choose_offset(target, bytes, Some(offset)))
            .and_then(|(at, fresh)| fresh.then_some(at));
        let max_rounds = MAX_ROUNDS.max(MAX_ROUNDS_PER_BROKER * self.brokers.len() as u32);
        self.next_round = not_before.max(now) + self.experiment.duration / max_rounds;
        let is_repeat = cold.is_none();
        let oversized_from = self.batches.oversized_from(self.id(target), bytes);
        let oversized_from = oversized_from.filter(|_| fresh && order.len() > 1 && !is_paced);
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
            preload: sample.map(|it| it.timestamp),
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

    /// Whether that partition's next fresh round has to [preload](NextRound::preload) its batch. It has where
    /// batches are large, and a replica's disk is untried with one, or may get no fetch.
    fn preloads(&self, target: usize, now: Instant) -> bool {
        let state = &self.partitions[target];
        let is_unsafe = |id: &BrokerId| {
            let broker = &self.brokers[id];
            !broker.has_timed_large_batch || broker.limiter.cold_reads(|it| it.needs_look_ups(now))
        };
        (state.sample.is_some() || state.samples_left > 0)
            && self.batches.expected(self.id(target)) > BUFFERED as u64
            && state.replicas.iter().any(is_unsafe)
    }

    fn id(&self, target: usize) -> &'a TopicPartition {
        &self.experiment.targets[target].id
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
        let log_dir = self.experiment.state.log_dir(broker, self.id(target));
        self.brokers[&broker].limiter.cold_reads(|disks| match is_preloaded {
            true => disks.allowed_after_look_up(log_dir, at),
            false => disks.allowed(log_dir, at),
        })
    }

    /// See [`Places::next`].
    fn choose_offset(&mut self, target: usize, bytes: u32, planned: Option<i64>) -> (i64, bool) {
        let places = &self.partitions[target].places;
        match places.is_unread() {
            true => places.first(planned, &mut self.random),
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
        state.largest_read = state.largest_read.max(if round.is_repeat { 0 } else { round.bytes });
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
        let id = self.id(round.target);
        self.batches.note_response(id, round.bytes, received.bytes);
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
        round.second.into_iter().for_each(|at| state.places.avoid(at..at + 1));
        if bytes > 0 && state.cached.is_none_or(|(_, largest)| largest <= round.bytes) {
            state.cached = Some((round.offset, round.bytes));
        }
        // A sample may lie anywhere, and a small one says little of the other batches.
        if round.preload.is_some() {
            return state.places.avoid(round.offset..end_offset);
        }
        state.places.mark_read(round.offset..end_offset, asked);
        if bytes > 0 {
            self.batches.note_round(self.id(round.target), bytes);
        }
    }

    /// Notes that a `round` ended with one oversized response. The next of that size is read from all.
    pub fn mark_oversized(&mut self, round: &NextRound, bytes: u64) {
        self.batches.note_round(self.id(round.target), bytes);
    }

    /// Notes that a `round` was given up at the start of a large batch. The partition's next ones are paced.
    pub fn note_large_batch(&mut self, round: &NextRound, bytes: u64, now: Instant) {
        self.batches.note_response(self.id(round.target), round.bytes, bytes);
        self.partitions[round.target].places.avoid(round.offset..round.offset + 1);
        self.next_round = now + CAP_PERIODS;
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
mod tests;
