//! The order and the pace of an experiment's rounds. It does no I/O and reads no clock.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use crate::kafka::clock::Instant;
use crate::measure::diagnose::plan::Experiment;
use crate::model::{BrokerId, Millis, ReplicaTimes};

/// However long the run, its result holds no more rounds than this, or in a large cluster than this
/// many for each broker. That leaves enough to clear every broker by the first decision point.
const MAX_ROUNDS: u32 = 3000;
const MAX_ROUNDS_PER_BROKER: u32 = 20;
/// Small reads would otherwise go by at thousands a second.
const MIN_ROUND_INTERVAL: Duration = Duration::from_millis(40);
/// After a first read that took this much longer than the second, the broker rests some times as
/// long. A longer rest than the last would leave too few rounds to name the disk.
const MIN_STALL: Duration = Duration::from_millis(20);
const REST_PER_STALL: u32 = 4;
const MAX_REST: Duration = Duration::from_millis(1500);
/// How often a partition that seems slow on every replica is read in any case.
const CONFIRMATIONS: usize = 5;
/// Rounds are paired only while every read takes less than this. Slower reads come too far apart to
/// reach a disk's cap, and a pair of them would hold the other brokers up.
const QUICK_READ: Millis = Millis(50.0);

/// One round to make, or a pair of them.
///
/// In a pair, a broker serves both first reads one right after the other. That costs no more bytes,
/// and shows a cap on its disk that lets a single read through without a wait.
#[derive(Debug, Clone, PartialEq)]
pub struct NextRound {
    pub target: usize,
    /// One for each round.
    pub offsets: Vec<i64>,
    pub fresh: bool,
    /// Shuffled, so that no broker is always first.
    pub order: Vec<BrokerId>,
    /// The cap allows it from this moment on.
    pub not_before: Instant,
}

#[derive(Debug, Default)]
struct PartitionState {
    replicas: Vec<BrokerId>,
    rounds: usize,
    read: Vec<Range<i64>>,
    seems_slow: bool,
}

#[derive(Debug)]
struct BrokerState {
    rounds: usize,
    /// When the bytes read so far will be within the cap on the rate.
    under_cap_at: Instant,
    backed_off_until: Instant,
    is_quick: bool,
}

pub struct Schedule<'a> {
    experiment: &'a Experiment,
    partitions: Vec<PartitionState>,
    brokers: BTreeMap<BrokerId, BrokerState>,
    next_round: Instant,
    random: fastrand::Rng,
}

impl<'a> Schedule<'a> {
    pub fn new(experiment: &'a Experiment, now: Instant) -> Self {
        let state = experiment.targets.iter().map(|t| t.replicas.clone());
        // The first round waits for the bytes of a round or a pair, so the average stays under the cap
        // at all times.
        let reads = if experiment.pairs_rounds() { 5.0 } else { 3.0 };
        let first = reads * f64::from(experiment.read_bytes()) / experiment.round_rate();
        let under_cap_at = now + Duration::from_secs_f64(first);
        let broker_state = |&id| {
            (id, BrokerState { rounds: 0, under_cap_at, backed_off_until: now, is_quick: false })
        };
        Self {
            experiment,
            partitions: state
                .map(|replicas| PartitionState { replicas, ..PartitionState::default() })
                .collect(),
            brokers: experiment.scope.brokers.iter().map(broker_state).collect(),
            next_round: now,
            random: fastrand::Rng::with_seed(experiment.seed.into()),
        }
    }

    /// A round for the broker with the fewest so far; `None` while all brokers are backed off.
    pub fn next(&mut self, now: Instant) -> Option<NextRound> {
        let is_available = |id: &&BrokerId| self.brokers[id].backed_off_until <= now;
        let priority = |(target, state): (usize, &PartitionState)| {
            let fewest = state
                .replicas
                .iter()
                .filter(is_available)
                .map(|id| self.brokers[id].rounds)
                .min()?;
            let unconfirmed = state.seems_slow && state.rounds < CONFIRMATIONS;
            Some((!unconfirmed, fewest, state.rounds, target))
        };
        let (.., target) = self.partitions.iter().enumerate().filter_map(priority).min()?;
        let mut order: Vec<_> =
            self.partitions[target].replicas.iter().filter(is_available).copied().collect();
        self.random.shuffle(&mut order);
        let not_before =
            order.iter().map(|id| self.brokers[id].under_cap_at).max()?.max(self.next_round);
        let max_rounds = MAX_ROUNDS.max(MAX_ROUNDS_PER_BROKER * self.brokers.len() as u32);
        let (offset, fresh) = self.choose_offset(target, None);
        let mut offsets = vec![offset];
        if fresh
            && self.experiment.pairs_rounds()
            && order.iter().all(|id| self.brokers[id].is_quick)
            && let (second, true) = self.choose_offset(target, Some(offset))
        {
            offsets.push(second);
        }
        self.next_round =
            not_before.max(now) + self.experiment.duration / max_rounds * offsets.len() as u32;
        self.partitions[target].rounds += offsets.len();
        Some(NextRound { target, offsets, fresh, order, not_before })
    }

    /// An offset, and whether the bytes there are yet unread, also by a read at `planned`. Random
    /// places defeat read-ahead.
    fn choose_offset(&mut self, target: usize, planned: Option<i64>) -> (i64, bool) {
        let Range { start, end } = self.experiment.targets[target].offsets;
        let read = &self.partitions[target].read;
        let Some(last) = read.last() else { return (start, planned.is_none()) };
        let span = read.iter().map(|range| range.end - range.start).max().unwrap_or(0);
        let fresh = |at: i64| {
            read.iter().all(|r| r.end <= at || at + span <= r.start)
                && planned.is_none_or(|other| (at - other).abs() >= span)
        };
        if self.experiment.in_order {
            let at = if last.end + span / 2 < end { last.end } else { start };
            return (at, fresh(at));
        }
        let mut draw = || self.random.i64(start..=(end - span).clamp(start, end - 1));
        let at = (0..16).map(|_| draw()).find(|&at| fresh(at)).unwrap_or_else(draw);
        (at, fresh(at))
    }

    /// Counts a broker's part in some `rounds` against its cap, whether it succeeded or not.
    pub fn charge(&mut self, broker: BrokerId, began: Instant, bytes: u64, rounds: usize) {
        let cost = Duration::from_secs_f64(bytes as f64 / self.experiment.round_rate());
        let broker_state = self.broker_state(broker);
        broker_state.rounds += rounds;
        broker_state.under_cap_at =
            broker_state.under_cap_at.max(began) + cost.max(MIN_ROUND_INTERVAL * rounds as u32);
    }

    /// Notes a broker's times in a round, or in the first of a pair; `None` if it gave none.
    pub fn note_speed(&mut self, broker: BrokerId, times: Option<&ReplicaTimes>) {
        self.broker_state(broker).is_quick =
            times.is_some_and(|times| times.first.total.max(times.cached.total) < QUICK_READ);
    }

    /// Gives a broker a rest after reads for which its disk took `stall`. It reads on a network
    /// thread, so other clients have waited as long.
    pub fn rest_after_stall(&mut self, broker: BrokerId, stall: Duration, now: Instant) {
        let state = self.broker_state(broker);
        if stall >= MIN_STALL {
            state.under_cap_at =
                state.under_cap_at.max(now + (stall * REST_PER_STALL).min(MAX_REST));
        }
    }

    /// Notes the offsets that a round read.
    pub fn mark_read(&mut self, target: usize, offsets: Range<i64>, seems_slow: bool) {
        let state = &mut self.partitions[target];
        state.read.push(offsets);
        state.seems_slow = seems_slow;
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
    use crate::model::Topology;

    /// Makes rounds of 100 offsets and `bytes` for ten seconds.
    fn rounds(experiment: &Experiment, bytes: u64) -> Vec<NextRound> {
        rounds_with_quick(experiment, bytes, &[])
    }

    fn rounds_with_quick(experiment: &Experiment, bytes: u64, quick: &[i32]) -> Vec<NextRound> {
        let start = Instant::now();
        let (mut schedule, mut rounds, mut now) = (Schedule::new(experiment, start), vec![], start);
        loop {
            let next = schedule.next(now).unwrap();
            now = now.max(next.not_before);
            if now > start + experiment.duration {
                return rounds;
            }
            for &broker in &next.order {
                let count = next.offsets.len();
                schedule.charge(broker, now, bytes * count as u64, count);
                schedule.broker_state(broker).is_quick = quick.contains(&broker.0);
            }
            for &offset in &next.offsets {
                schedule.mark_read(next.target, offset..offset + 100, false);
            }
            rounds.push(next);
        }
    }

    fn experiment() -> Experiment {
        Experiment::example(&Topology::example(5, 5, 3), Selection::default(), &[100_000; 5])
    }

    #[test]
    fn every_broker_is_read_up_to_the_cap_and_never_past_it() {
        let (experiment, bytes) = (experiment(), 2_200_000);
        let rounds = rounds(&experiment, bytes);
        for broker in &experiment.scope.brokers {
            let read = bytes * rounds.iter().filter(|r| r.order.contains(broker)).count() as u64;
            assert!((5.0..=10.0).contains(&(read as f64 / experiment.round_rate())), "{read}");
        }
        let firsts: BTreeSet<_> =
            rounds.iter().filter(|r| r.target == 0).map(|r| r.order[0]).collect();
        assert_eq!(firsts.len(), 3);
        assert!(rounds.iter().all(|round| round.fresh));
    }

    #[test]
    fn quick_brokers_get_pairs_of_unread_places_within_the_cap() {
        let (experiment, bytes) = (experiment(), 2_200_000);
        let rounds = rounds_with_quick(&experiment, bytes, &[1, 2, 3, 4]);
        let (pairs, singles): (Vec<_>, Vec<_>) = rounds.iter().partition(|r| r.offsets.len() == 2);
        assert!(pairs.len() >= 10 && singles.len() >= 10);
        assert!(pairs.iter().all(|pair| !pair.order.contains(&BrokerId(5))));
        assert!(pairs.iter().all(|pair| (pair.offsets[0] - pair.offsets[1]).abs() >= 100));
        for broker in &experiment.scope.brokers {
            let own = rounds.iter().filter(|round| round.order.contains(broker));
            let read = bytes * own.map(|round| round.offsets.len() as u64).sum::<u64>();
            assert!(read as f64 / experiment.round_rate() <= 10.0, "{read}");
        }
        let in_order = Experiment { in_order: true, ..experiment };
        let rounds = rounds_with_quick(&in_order, bytes, &[1, 2, 3, 4, 5]);
        assert!(rounds.iter().all(|round| round.offsets.len() == 1));
    }

    #[test]
    fn a_broker_rests_after_a_stall_of_its_disk() {
        let (experiment, start) = (experiment(), Instant::now());
        for (stall_ms, rest_ms) in [(10, 0), (100, 400), (2000, 1500)] {
            let mut schedule = Schedule::new(&experiment, start);
            let now = start + Duration::from_secs(1);
            schedule.rest_after_stall(BrokerId(1), Duration::from_millis(stall_ms), now);
            let next = schedule.next(now).unwrap();
            assert!(next.order.contains(&BrokerId(1)));
            assert_eq!(next.not_before - now, Duration::from_millis(rest_ms));
        }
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
        experiment.targets[0].offsets = 40..340;
        let places: Vec<_> =
            rounds(&experiment, 1).iter().map(|r| (r.offsets[0], r.fresh)).collect();
        assert_eq!(places[..4], [(40, true), (140, true), (240, true), (40, false)]);
    }
}
