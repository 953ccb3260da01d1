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
    let firsts: BTreeSet<_> = rounds.iter().filter(|r| r.target == 0).map(|r| r.order[0]).collect();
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
        slow.iter().any(|it| it.fresh && (it.target, it.offset) == (repeat.target, repeat.offset))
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
fn reads_grow_at_random_places_and_never_right_after_a_short_one() {
    let mut experiment = experiment();
    experiment.targets.truncate(1);
    let rounds = rounds(&experiment, 2_200_000);
    assert!(rounds.iter().all(|round| round.offset > 0));
    let mut largest = 0;
    for [before, round] in rounds.array_windows() {
        assert!(!before.is_short || round.bytes <= largest, "{round:?}");
        largest = largest.max(round.bytes);
    }
    assert_eq!(largest, 1 << 20);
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
    schedule.note_large_batch(&first, 1_000_000, now);
    let NextSample { target, .. } = schedule.next_sample(now).unwrap();
    schedule.note_sample(target, Some((sample(500), 1_000_000)));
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
        let NextSample { target, .. } = schedule.next_sample(now).unwrap();
        schedule.note_sample(target, Some((sample(500), bytes)));
        assert_eq!(schedule.next_sample(now), None);
        let round = schedule.next(now).unwrap();
        (round.target, round.is_paced, round.offset == 500, round.preload)
    });
    assert_eq!(rounds, [(0, false, false, None), (1, true, true, Some(5000))]);
}

fn sample(offset: i64) -> ListedOffset {
    ListedOffset { offset, timestamp: 10 * offset }
}

/// The first rounds of fresh batches of 1 MB in one partition, where a look-up on broker 1 waits so long. Each
/// sample lies `step` offsets after the last.
fn large_batch_rounds(in_order: bool, waited: f64, step: i64) -> Vec<NextRound> {
    let topology = Topology::example(3, 1, 3);
    let experiment = Experiment::example(&topology, Selection::default(), &[100_000]);
    let (experiment, start) = (Experiment { in_order, ..experiment }, Instant::now());
    let (mut schedule, mut offset) = (Schedule::new(&experiment, start), 50_000);
    let round = |now| {
        while let Some(NextSample { target, .. }) = schedule.next_sample(now) {
            offset += step;
            schedule.note_sample(target, Some((sample(offset), 1_000_000)));
        }
        let next = schedule.next(now).filter(|next| next.fresh && next.cut.is_some())?;
        for &broker in &next.order {
            let first_byte = Millis(if broker.0 == 1 { waited } else { 1.0 });
            let second = Some(Read { first_byte, total: first_byte, ..Read::default() });
            let mut times = ReplicaTimes { second, ..times(broker, 4096, 0.0) };
            let received = Received { is_preloaded: next.preload.is_some(), ..received(1_000_000) };
            schedule.charge(broker, &next, now, 0);
            schedule.note_times(&next, &mut times, received, None, now);
        }
        schedule.mark_read(&next, next.offset + 100, 1_000_000, false);
        Some(next)
    };
    (0..5).map(|i| start + Duration::from_secs(2 * i)).filter_map(round).collect()
}

fn places(rounds: &[NextRound]) -> Vec<(i64, bool)> {
    rounds.iter().map(|round| (round.offset, round.preload.is_some())).collect()
}

#[test]
fn a_disk_that_is_too_slow_for_any_fetch_is_tried_on_preloaded_batches_alone() {
    for in_order in [false, true] {
        let rounds = large_batch_rounds(in_order, 480.0, 1000);
        assert_eq!(places(&rounds), [(51_000, true), (52_000, true), (53_000, true)]);
    }
}

#[test]
fn a_batch_that_every_time_leads_to_is_preloaded_once() {
    assert_eq!(places(&large_batch_rounds(false, 480.0, 0)), [(50_000, true)]);
}

#[test]
fn after_one_quick_sample_the_chosen_offsets_are_read_from_their_start() {
    let rounds = large_batch_rounds(true, 1.0, 1000);
    assert_eq!(places(&rounds), [(51_000, true), (0, false), (100, false)]);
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
        places[..6],
        [(40, true), (46, true), (58, true), (83, true), (108, true), (40, false)]
    );
    assert!(rounds.iter().all(|round| round.second.is_none()));
}
