use proptest::prelude::*;

use super::*;
use crate::model::Topology;
use crate::model::testing::seeded;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Partition `p` holds offsets 0 to `ends[p]` on broker `p % 3 + 1`.
fn scheduler(ends: &[i64], budget: Budget, at_end: AtEnd, now: Instant) -> Scheduler {
    split_scheduler(ends, budget, at_end, 1, now)
}

fn split_scheduler(
    ends: &[i64],
    budget: Budget,
    at_end: AtEnd,
    lanes_to_fill: u32,
    now: Instant,
) -> Scheduler {
    let range = |(&end, p): (&i64, i32)| Range {
        id: TopicPartition::new("t", p),
        leader: Some(BrokerId(p % 3 + 1)),
        leader_epoch: 0,
        local_start: None,
        offsets: Ok(0..end),
    };
    let ranges: Vec<_> = ends.iter().zip(0..).map(range).collect();
    Scheduler::new(
        &ranges,
        Limits {
            budget,
            duration: None,
            at_end,
            timeout: TIMEOUT,
            rate: None,
            preemptible: false,
            lanes_to_fill,
        },
        now,
    )
}

/// Reads until nothing is queued, five offsets a lease, and returns each partition's records.
fn drain(scheduler: &mut Scheduler, holds: impl Fn(usize, i64) -> bool, now: Instant) -> Vec<u64> {
    let mut records = vec![0; scheduler.partitions.last().unwrap().index + 1];
    while let Some((broker, _)) = { scheduler.waiting().next() } {
        let mut lease = scheduler.acquire(broker, false, now).unwrap();
        let cursor = &mut lease.cursors[0];
        for _ in 0..5 {
            if cursor.is_open() {
                let record = u64::from(holds(cursor.index, cursor.position));
                records[cursor.index] += record;
                cursor.advance(record, cursor.position + 1);
            }
        }
        scheduler.release(lease, None, now);
    }
    records
}

fn outcomes(scheduler: &Scheduler) -> Vec<PartitionOutcome> {
    scheduler.endings(false, Instant::now()).iter().map(|ending| ending.outcome).collect()
}

#[test]
fn a_short_log_is_followed_until_the_timeout() {
    let now = Instant::now();
    let mut scheduler = scheduler(&[4, 2], Budget::Total(10), AtEnd::Follow, now);
    assert_eq!(drain(&mut scheduler, |_, _| true, now), [4, 2]);
    assert_eq!(scheduler.pending_lookups(now).unwrap().ends.len(), 2);
    scheduler.update_ends(&[(TopicPartition::new("t", 1), Ok(5))].into(), now);
    assert_eq!(drain(&mut scheduler, |_, _| true, now), [0, 3]);
    assert!(scheduler.pending_lookups(now + TIMEOUT / 2).is_some());
    assert_eq!(scheduler.pending_lookups(now + TIMEOUT), None);
}

#[test]
fn a_loop_starts_over_but_not_on_a_range_without_records() {
    let now = Instant::now();
    let mut scheduler = scheduler(&[4, 3], Budget::Total(21), AtEnd::StartOver, now);
    assert_eq!(drain(&mut scheduler, |partition, _| partition == 0, now), [21, 0]);
    assert_eq!(scheduler.pending_lookups(now), None);
}

#[test]
fn a_silent_broker_stalls_all_its_partitions_and_no_others() {
    let now = Instant::now();
    let mut scheduler = scheduler(&[9; 6], Budget::Unlimited, AtEnd::Finish, now);
    let lease = scheduler.acquire(BrokerId(2), false, now).unwrap();
    scheduler.release(lease, Some(BrokerError::Timeout), now);
    assert_eq!(drain(&mut scheduler, |_, _| true, now), [9, 0, 9, 9, 0, 9]);
    let (ok, stalled) = (PartitionOutcome::Complete, PartitionOutcome::Stalled);
    assert_eq!(outcomes(&scheduler), [ok, stalled, ok, ok, stalled, ok]);
}

#[test]
fn a_moved_partition_goes_on_at_its_new_leader_from_where_it_was() {
    let now = Instant::now();
    let mut scheduler = scheduler(&[9], Budget::Unlimited, AtEnd::Finish, now);
    let mut lease = scheduler.acquire(BrokerId(1), false, now).unwrap();
    lease.cursors[0].advance(4, 4);
    lease.cursors[0].error =
        Some(PartitionError::Retriable(ProblemKind::Other.because("not the leader")));
    scheduler.release(lease, None, now);
    assert_eq!(scheduler.pending_lookups(now).unwrap().leaders, ["t"]);

    let mut topology = Topology::example(3, 1, 3);
    topology.topics.get_mut("t").unwrap().partitions.get_mut(&0).unwrap().leader =
        Some(BrokerId(3));
    scheduler.update_leaders(&topology, now);
    assert_eq!(scheduler.acquire(BrokerId(3), false, now).unwrap().cursors[0].position, 4);
}

#[test]
fn a_new_leader_is_not_blamed_for_the_errors_of_the_old_one() {
    let now = Instant::now();
    let mut scheduler = scheduler(&[9], Budget::Unlimited, AtEnd::Finish, now);
    let mut topology = Topology::example(3, 1, 3);
    for next_leader in [1, 2] {
        let mut lease = scheduler.acquire(BrokerId(1), false, now).unwrap();
        lease.fail_open_cursors(&PartitionError::Retriable(
            ProblemKind::StorageError.because("disk"),
        ));
        scheduler.release(lease, None, now);
        topology.topics.get_mut("t").unwrap().partitions.get_mut(&0).unwrap().leader =
            Some(BrokerId(next_leader));
        scheduler.update_leaders(&topology, now);
    }
    assert_eq!(outcomes(&scheduler), [PartitionOutcome::Complete]);
}

#[test]
fn slow_tiered_storage_does_not_end_the_local_partitions() {
    let now = Instant::now();
    let mut scheduler = scheduler(&[9; 4], Budget::Unlimited, AtEnd::Finish, now);
    scheduler.partitions[0].local_start = 5;
    let lease = scheduler.acquire(BrokerId(1), false, now).unwrap();
    scheduler.release(lease, Some(BrokerError::Timeout), now);
    assert_eq!(drain(&mut scheduler, |_, _| true, now), [0, 9, 9, 9]);
}

#[test]
fn retries_end_at_the_timeout() {
    let start = Instant::now();
    let mut scheduler = scheduler(&[9], Budget::Unlimited, AtEnd::Finish, start);
    for now in [start, start + TIMEOUT] {
        let lease = scheduler.acquire(BrokerId(1), false, now).unwrap();
        scheduler.release(
            lease,
            Some(BrokerError::Disconnected(ProblemKind::NoResponse.because("refused"))),
            now,
        );
        scheduler.update_leaders(&Topology::example(3, 1, 1), now);
    }
    assert_eq!(scheduler.pending_lookups(start + TIMEOUT), None);
    assert_eq!(outcomes(&scheduler), [PartitionOutcome::Stalled]);
}

#[test]
fn two_resets_do_not_stall_a_partition_that_was_only_queued() {
    let start = Instant::now();
    let mut scheduler = scheduler(&[9; 4], Budget::Unlimited, AtEnd::Finish, start);
    for now in [start, start + 2 * TIMEOUT] {
        let mut lease = scheduler.acquire(BrokerId(1), false, now).unwrap();
        let cursor = &mut lease.cursors[0];
        cursor.advance(1, cursor.position + 1);
        scheduler.release(
            lease,
            Some(BrokerError::Disconnected(ProblemKind::NoResponse.because("reset"))),
            now,
        );
        scheduler.update_leaders(&Topology::example(3, 4, 1), now);
    }
    assert_eq!(outcomes(&scheduler), [PartitionOutcome::Complete; 4]);
}

#[test]
fn an_uncontended_lease_ends_once_a_moved_partition_waits_for_its_lane() {
    let now = Instant::now();
    let mut scheduler = scheduler(&[9, 9], Budget::Unlimited, AtEnd::Finish, now);
    let [mut staying, mut moving] =
        [1, 2].map(|id| scheduler.acquire(BrokerId(id), false, now).unwrap());
    staying.until = now;
    assert!(!staying.is_over());
    moving.cursors[0].error =
        Some(PartitionError::Retriable(ProblemKind::Other.because("not the leader")));
    scheduler.release(moving, None, now);
    scheduler.update_leaders(&Topology::example(1, 2, 1), now);
    assert!(staying.is_over());
}

#[test]
fn a_broker_that_fails_while_we_wait_for_records_has_stalled() {
    let now = Instant::now();
    let mut scheduler = scheduler(&[0, 0], Budget::Total(5), AtEnd::Follow, now);
    scheduler.update_ends(
        &[(TopicPartition::new("t", 1), Err(ProblemKind::NoResponse.because("no response")))]
            .into(),
        now,
    );
    assert_eq!(outcomes(&scheduler), [PartitionOutcome::Complete, PartitionOutcome::Stalled]);
}

#[test]
fn a_broker_that_fails_every_fetch_is_reported_however_short_the_run() {
    let now = Instant::now();
    let mut scheduler = scheduler(&[9], Budget::Unlimited, AtEnd::Finish, now);
    for outcome in [PartitionOutcome::Complete, PartitionOutcome::Stalled] {
        let mut lease = scheduler.acquire(BrokerId(1), false, now).unwrap();
        lease.fail_open_cursors(&PartitionError::NoRecords(now));
        scheduler.release(lease, None, now);
        scheduler.update_leaders(&Topology::example(3, 1, 1), now);
        assert_eq!(scheduler.endings(false, now)[0].outcome, outcome);
    }
}

#[test]
fn a_remote_range_has_leases_of_its_own_whose_failures_blame_no_broker() {
    let now = Instant::now();
    let mut scheduler = scheduler(&[9, 0, 0, 9], Budget::Unlimited, AtEnd::Finish, now);
    scheduler.partitions[0].local_start = 5;
    let lease = scheduler.acquire(BrokerId(1), true, now).unwrap();
    assert_eq!((lease.is_remote, lease.cursors.len(), lease.cursors[0].end), (true, 1, 5));
    scheduler.release(lease, Some(BrokerError::Timeout), now);
    assert_eq!(scheduler.endings(false, now)[0].problem.as_ref().unwrap().kind, ProblemKind::Other);
}

#[test]
fn a_log_that_ends_before_what_was_read_fails() {
    let now = Instant::now();
    let mut scheduler = scheduler(&[4], Budget::Total(10), AtEnd::Follow, now);
    drain(&mut scheduler, |_, _| true, now);
    scheduler.update_ends(&[(TopicPartition::new("t", 0), Ok(3))].into(), now);
    assert_eq!(outcomes(&scheduler), [PartitionOutcome::Failed]);
}

#[test]
fn a_split_partition_fills_the_lanes_and_ends_at_its_first_unread_offset() {
    let now = Instant::now();
    let mut scheduler = split_scheduler(&[1000], Budget::Total(100), AtEnd::Follow, 4, now);
    let mut leases =
        Vec::from_iter(std::iter::from_fn(|| scheduler.acquire(BrokerId(1), false, now)));
    let ranges =
        leases.iter().map(|lease| &lease.cursors[0]).map(|c| (c.position, c.end, c.remaining));
    assert_eq!(Vec::from_iter(ranges), [(0, 25, 25), (25, 50, 25), (50, 75, 25), (75, 1000, 25)]);
    for (lease, read) in leases.iter_mut().zip([25, 5, 25, 25]) {
        let cursor = &mut lease.cursors[0];
        cursor.advance(read, cursor.position + read as i64);
    }
    leases[1].fail_open_cursors(&PartitionError::OutOfRange);
    leases.into_iter().for_each(|lease| scheduler.release(lease, None, now));
    let [ending] = &scheduler.endings(false, now)[..] else { panic!("one partition") };
    assert_eq!((ending.start, ending.next, ending.end), (Some(0), Some(30), Some(1000)));
    assert_eq!(ending.outcome, PartitionOutcome::OutOfRange);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn split_ranges_give_the_exact_count_from_one_unbroken_range_each(
        logs in prop::collection::vec(prop::collection::vec(any::<bool>(), 0..60), 1..6),
        wanted in 1u64..120,
        kind in 0usize..3,
        lanes in 2u32..9,
    ) {
        let now = Instant::now();
        let ends: Vec<i64> = logs.iter().map(|log| log.len() as i64).collect();
        let held = |log: &[bool]| log.iter().filter(|&&is_record| is_record).count() as u64;
        let all: u64 = logs.iter().map(|log| held(log)).sum();
        let (budget, expected) = [
            (Budget::Unlimited, all),
            (Budget::Total(wanted), all.min(wanted)),
            (Budget::PerPartition(wanted), logs.iter().map(|log| held(log).min(wanted)).sum()),
        ][kind];
        let holds = |partition: usize, offset: i64| logs[partition][offset as usize];
        let mut scheduler = split_scheduler(&ends, budget, AtEnd::Finish, lanes, now);
        let read = drain(&mut scheduler, holds, now);
        prop_assert_eq!(read.iter().sum::<u64>(), expected);
        for ((ending, log), read) in scheduler.endings(false, now).iter().zip(&logs).zip(read) {
            prop_assert_eq!(held(&log[..ending.next.unwrap() as usize]), read);
        }
        let mut looping = split_scheduler(&ends, Budget::Total(wanted), AtEnd::StartOver, lanes, now);
        let read = drain(&mut looping, holds, now);
        prop_assert_eq!(read.iter().sum::<u64>(), if all > 0 { wanted } else { 0 });
        let mut each = split_scheduler(&ends, Budget::PerPartition(wanted), AtEnd::StartOver, lanes, now);
        for (read, log) in drain(&mut each, holds, now).into_iter().zip(&logs) {
            prop_assert_eq!(read, if held(log) > 0 { wanted } else { 0 });
        }
    }

    #[test]
    fn a_total_is_met_exactly_and_evenly_whatever_the_gaps(
        logs in prop::collection::vec(prop::collection::vec(any::<bool>(), 0..40), 1..7),
        wanted in 1u64..120,
    ) {
        let now = Instant::now();
        let ends: Vec<i64> = logs.iter().map(|log| log.len() as i64).collect();
        let mut scheduler = scheduler(&ends, Budget::Total(wanted), AtEnd::Finish, now);
        let read = drain(&mut scheduler, |p, offset| logs[p][offset as usize], now);
        let held: Vec<u64> = logs.iter().map(|l| l.iter().filter(|&&r| r).count() as u64).collect();
        prop_assert_eq!(read.iter().sum::<u64>(), wanted.min(held.iter().sum()));
        let most = *read.iter().max().unwrap();
        for (&read, &held) in read.iter().zip(&held) {
            prop_assert!(read == held || read + 1 >= most);
        }
        prop_assert_eq!(scheduler.pending_lookups(now), None);
    }
}
