//! Verdicts on made-up disks and replication.

use super::diagnose::{self, Extra, named, verdict};
use crate::analysis::compare::{self, DEFAULT_CHANGE_RATIO};
use crate::cli::judge::judged;
use crate::model::{
    AffectedPartition, BrokerId, CatchUp, Cause, CheckOutcome, Fate, Latency, LogDir, LogLocks,
    Millis, ReplicaGap, ReplicationLink, Run, Seconds, Status, TopicPartition, WarningCode,
    WritePath,
};

fn link(leader: i32, follower: i32) -> ReplicationLink {
    ReplicationLink { leader: BrokerId(leader), follower: BrokerId(follower) }
}

/// Three healthy brokers in `racks` racks, each with two disks that are being written.
fn run(racks: i32, change: impl FnOnce(&mut WritePath)) -> Run {
    let mut run = diagnose::run(3, 3, racks, 1, |_| Extra::default());
    let mut path = WritePath { poll_interval_ms: Millis(10.0), ..WritePath::default() };
    for (id, dir) in (1..=3).flat_map(|id| [(id, "/a"), (id, "/b")]) {
        let broker = BrokerId(id);
        path.log_dirs.push(LogDir {
            total_bytes: None,
            broker,
            path: dir.into(),
            has_failed: false,
            used_share: Some(0.5),
            partitions: Vec::new(),
        });
        path.log_locks.push(LogLocks {
            writes_seen: 600,
            span_s: Seconds(10.0),
            ping_ms: Latency::of([0.5; 170]),
            wait_ms: Latency::of([5.0]),
            ping_wait_ms: Latency::of([5.0]),
            ..LogLocks::new(broker, Some(dir.into()))
        });
    }
    for (a, b) in (1..=3).flat_map(|a| (1..=3).map(move |b| (a, b))).filter(|(a, b)| a != b) {
        path.catch_ups.push(CatchUp { link: link(a, b), ms: Latency::of([1.5; 400]), stalls: 0 });
    }
    change(&mut path);
    run.probes.as_mut().unwrap().write_path = Some(path);
    run
}

fn slow_links(path: &mut WritePath, ms: f64, is_slow: impl Fn(i32, i32) -> bool) {
    for catch_up in
        path.catch_ups.iter_mut().filter(|it| is_slow(it.link.leader.0, it.link.follower.0))
    {
        catch_up.ms = Latency::of([ms; 400]);
    }
}

/// `dirs` are places in `log_locks`, where broker 2 has 2 and 3.
fn waits(path: &mut WritePath, dirs: std::ops::Range<usize>, count: usize, ms: f64) {
    for locks in &mut path.log_locks[dirs] {
        locks.wait_ms = Latency::of(vec![ms; count]);
        locks.seconds_with_waits = count.min(10) as u32;
        locks.net_waits_as_follower = count as i64 / 3;
    }
}

/// Broker 2 is out of sync with both of its leaders, by these offsets in each second.
fn lagging(behind: &[u64], is_reassigning: Option<bool>) -> Run {
    let mut run = run(0, |path| {
        path.catch_ups.retain(|it| it.link.follower.0 != 2);
        path.gaps =
            [1, 3].map(|leader| ReplicaGap { link: link(leader, 2), behind: behind.into() }).into();
    });
    run.affected_partitions = [1, 3]
        .map(|leader| AffectedPartition {
            id: TopicPartition::new("t", leader - 1),
            leader: Some(BrokerId(leader)),
            replicas: [1, 2, 3].map(BrokerId).into(),
            out_of_sync: vec![BrokerId(2)],
            offline: Vec::new(),
            min_in_sync: Some(2),
            is_reassigning,
        })
        .into();
    run
}

#[test]
fn slow_appends_are_storage_although_they_slow_the_links_and_one_disk_is_named() {
    for (dirs, log_dir) in [(2..4, None), (3..4, Some("/b"))] {
        let run = run(0, |path| {
            waits(path, dirs, 90, 20.0);
            slow_links(path, 25.0, |a, b| a == 2 || b == 2);
        });
        assert_eq!(named(&run), [(2, Cause::STORAGE)]);
        assert_eq!(verdict(&run).findings[0].log_dir.as_deref(), log_dir);
    }
}

#[test]
fn a_few_long_waits_do_not_single_out_one_of_equally_slow_disks() {
    let run = run(0, |path| {
        waits(path, 0..6, 90, 16.0);
        path.log_locks[2].wait_ms = Latency::of([vec![16.0; 75], vec![90.0; 16]].concat());
    });
    assert_eq!(named(&run), []);
}

#[test]
fn a_link_is_a_doubt_if_appends_that_are_slow_on_several_brokers_could_explain_it() {
    let run = run(0, |path| {
        waits(path, 2..4, 90, 20.0);
        // Broker 1 is not watched, and broker 3 waits as much as broker 2 among as many late pings.
        waits(path, 4..6, 90, 20.0);
        for locks in &mut path.log_locks[4..6] {
            locks.ping_wait_ms = Latency::of([20.0; 55]);
        }
        path.log_locks.drain(0..2);
        slow_links(path, 40.0, |a, b| (a, b) == (1, 3));
    });
    assert_eq!(verdict(&run).status, Status::Inconclusive);
}

#[test]
fn equally_slow_disks_and_idle_peers_name_nobody() {
    let alike = verdict(&run(0, |path| {
        waits(path, 0..6, 90, 20.0);
        slow_links(path, 25.0, |_, _| true);
    }));
    assert!(
        alike.status == Status::Healthy && alike.summary.contains("several brokers alike"),
        "{alike:?}"
    );
    let alone = run(0, |path| {
        path.log_locks
            .iter_mut()
            .filter(|locks| locks.broker.0 != 2)
            .for_each(|locks| locks.writes_seen = 20);
        waits(path, 2..4, 90, 20.0);
    });
    assert_eq!(verdict(&alone).status, Status::Inconclusive);
}

#[test]
fn one_stall_is_a_doubt_and_two_are_a_finding() {
    assert_eq!(verdict(&run(0, |path| waits(path, 2..3, 1, 500.0))).status, Status::Inconclusive);
    assert_eq!(named(&run(0, |path| waits(path, 2..4, 1, 500.0))), [(2, Cause::STORAGE)]);
    assert_eq!(named(&run(0, |path| waits(path, 0..6, 1, 500.0))), []);
}

#[test]
fn stalls_name_a_directory_only_when_chance_would_have_spread_them() {
    for (count, log_dir) in [(3, None), (6, None), (7, Some("/a"))] {
        let findings = verdict(&run(0, |path| waits(path, 2..3, count, 500.0))).findings;
        assert_eq!(findings[0].log_dir.as_deref(), log_dir, "{count} stalls");
    }
}

#[test]
fn a_row_or_a_column_names_a_broker_and_a_cell_a_link() {
    assert_eq!(
        named(&run(0, |path| slow_links(path, 40.0, |a, _| a == 3))),
        [(3, Cause::REPLICATION)]
    );
    assert_eq!(
        named(&run(0, |path| slow_links(path, 40.0, |_, b| b == 1))),
        [(1, Cause::REPLICATION)]
    );
    let findings =
        verdict(&run(0, |path| slow_links(path, 40.0, |a, b| (a, b) == (1, 3)))).findings;
    assert_eq!(
        Vec::from_iter(findings.iter().map(|f| (f.broker, f.link))),
        [(None, Some(link(1, 3)))]
    );
    assert_eq!(
        verdict(&run(0, |path| slow_links(path, 400.0, |_, _| true))).status,
        Status::Inconclusive
    );
}

#[test]
fn a_far_rack_is_no_fault() {
    let far = run(3, |path| slow_links(path, 40.0, |a, b| a == 3 || b == 3));
    assert_eq!(verdict(&far).status, Status::Healthy);
}

#[test]
fn a_follower_is_named_only_if_it_is_stuck() {
    let stuck = judged(lagging(&[10, 30, 25, 60, 80], Some(false)));
    assert_eq!(named(&stuck), [(2, Cause::REPLICATION)]);
    assert!(
        stuck
            .warnings
            .iter()
            .any(|w| w.code == WarningCode::UnderReplicated && w.message.ends_with("broker 2"))
    );
    for (run, words) in [
        (lagging(&[900, 800, 700, 600], Some(false)), "are catching up"),
        (lagging(&[10, 30, 50, 60], Some(true)), "reassignment of 2 partitions"),
    ] {
        let verdict = verdict(&run);
        assert!(
            verdict.status == Status::Healthy && verdict.summary.contains(words),
            "{verdict:?}"
        );
    }
    assert_eq!(verdict(&lagging(&[10, 30], Some(false))).status, Status::Inconclusive);
}

#[test]
fn a_full_disk_is_named_unless_all_are_and_a_failed_one_always() {
    let full = |dirs: std::ops::Range<usize>| {
        run(0, |path| path.log_dirs[dirs].iter_mut().for_each(|dir| dir.used_share = Some(0.97)))
    };
    assert_eq!(named(&full(4..5)), [(3, Cause::STORAGE)]);
    assert_eq!(verdict(&full(0..6)).status, Status::Inconclusive);
    let failed = verdict(&run(0, |path| path.log_dirs[1].has_failed = true));
    assert_eq!(failed.findings[0].log_dir.as_deref(), Some("/b"));
}

#[test]
fn a_repair_is_verified_only_under_writes() {
    let idle = run(0, |path| (path.log_locks, path.catch_ups) = Default::default());
    for before in [
        run(0, |path| waits(path, 2..4, 90, 20.0)),
        run(0, |path| slow_links(path, 40.0, |a, b| (a, b) == (1, 3))),
    ] {
        let fate = |after: &Run| compare::runs(&before, after, DEFAULT_CHANGE_RATIO).faults[0].fate;
        assert_eq!(
            [fate(&before), fate(&run(0, |_| ())), fate(&idle)],
            [Fate::Remains, Fate::Fixed, Fate::Unknown]
        );
    }
}

#[test]
fn waits_only_as_a_leader_may_be_compression() {
    let run = run(0, |path| {
        waits(path, 2..4, 90, 120.0);
        path.log_locks.iter_mut().for_each(|locks| locks.net_waits_as_follower = 0);
    });
    let verdict = verdict(&run);
    assert!(
        verdict.status == Status::Inconclusive && verdict.summary.contains("compressed"),
        "{verdict:?}"
    );
}

#[test]
fn waits_that_add_up_on_equally_slow_disks_name_nobody() {
    let run = run(0, |path| {
        waits(path, 0..6, 90, 30.0);
        waits(path, 2..4, 90, 110.0);
    });
    assert_eq!(named(&run), []);
}

#[test]
fn two_stalls_are_a_doubt_where_pings_stall_too() {
    let run = run(0, |path| {
        waits(path, 2..4, 1, 220.0);
        path.log_locks[0].ping_wait_ms = Latency::of([220.0]);
    });
    assert_eq!(verdict(&run).status, Status::Inconclusive);
}

#[test]
fn short_stalls_on_busy_brokers_neither_hide_long_ones_nor_raise_a_doubt() {
    let with_stalls = |ms: &[f64]| {
        run(0, |path| {
            path.log_locks
                .iter_mut()
                .for_each(|it| it.ping_ms = Latency::of([0.5, 2.0].repeat(85)));
            path.log_locks[0].wait_ms = Latency::of([120.0]);
            path.log_locks[2].wait_ms = Latency::of(ms.iter().copied());
            path.log_locks[4].ping_wait_ms = Latency::of([130.0]);
        })
    };
    assert_eq!(named(&with_stalls(&[480.0, 450.0])), [(2, Cause::STORAGE)]);
    assert_eq!(verdict(&with_stalls(&[])).status, Status::Healthy);
}

#[test]
fn waits_among_many_late_pings_are_never_healthy() {
    let run = run(0, |path| {
        waits(path, 2..3, 44, 11.0);
        path.log_locks[2].ping_wait_ms = Latency::of([6.0; 16]);
    });
    assert_eq!(verdict(&run).status, Status::Inconclusive);
}

#[test]
fn a_very_slow_link_is_never_healthy() {
    let behind_slow_disks = run(0, |path| {
        waits(path, 0..6, 90, 10.0);
        slow_links(path, 400.0, |a, _| a == 2);
    });
    let of_the_only_leader = run(0, |path| {
        path.catch_ups.retain(|it| it.link.leader.0 == 1);
        slow_links(path, 2000.0, |_, b| b == 3);
    });
    let seldom_written = run(0, |path| {
        for catch_up in &mut path.catch_ups {
            (catch_up.ms, catch_up.stalls) = (Latency::of([1200.0; 8]), 4);
        }
    });
    for run in [behind_slow_disks, of_the_only_leader, seldom_written] {
        let verdict = verdict(&run);
        assert_eq!(verdict.status, Status::Inconclusive, "{}", verdict.summary);
    }
}

fn outcome(run: &Run, check: &str) -> CheckOutcome {
    let checks = verdict(run).checks;
    checks.iter().find(|it| it.broker.0 == 2 && it.check == check).unwrap().outcome
}

#[test]
fn a_follower_is_stuck_unless_its_gap_closes_at_a_rate_that_matters() {
    for (behind, is_stuck) in [
        (&[1_000_000, 1_000_000, 999_999, 999_999][..], true),
        // Throttled to 1 kB/s behind 20 MB: steadily, and in one fetch.
        (&[20_000, 19_999, 19_998, 19_997, 19_996, 19_995], true),
        (&[20_000, 20_000, 20_000, 19_000, 19_000, 19_000], true),
        (&[20_000, 19_000, 18_000, 17_000, 16_000, 15_000], false),
        (&[20_000, 20_000, 20_000, 900, 900, 900], false),
        (&[900_000_000, 899_900_000, 899_800_000, 899_700_000], false),
    ] {
        let expected = Vec::from_iter(is_stuck.then_some((2, Cause::REPLICATION)));
        assert_eq!(named(&lagging(behind, Some(false))), expected, "{behind:?}");
    }
}

#[test]
fn a_replica_outside_the_isr_that_lacks_nothing_is_no_fault_where_it_may_be_an_observer() {
    let mut run = lagging(&[0, 3, 0, 0, 5, 0], Some(false));
    assert_eq!(verdict(&run).status, Status::Healthy);
    assert_eq!(outcome(&run, "out_of_sync"), CheckOutcome::Untested);
    run.probes.as_mut().unwrap().write_path.as_mut().unwrap().has_no_observers = true;
    assert_ne!(verdict(&run).status, Status::Healthy);
}

#[test]
fn the_isr_and_the_locks_clear_no_broker_that_is_not_apache_kafka() {
    let changes: [fn(&mut WritePath); 2] =
        [|path| path.is_redpanda = true, |path| path.offsets_refused = vec![BrokerId(2)]];
    for check in ["slow_writes", "write_stalls", "out_of_sync"] {
        assert_eq!(outcome(&run(0, |_| ()), check), CheckOutcome::Clear);
        for change in changes {
            assert_eq!(outcome(&run(0, change), check), CheckOutcome::Untested, "{check}");
        }
    }
}

#[test]
fn a_request_that_waits_behind_several_appends_shows_no_slower_disk() {
    // All appends take 5 ms. Broker 2 has more of them in a row, and its peers have late pings.
    let run = run(0, |path| {
        waits(path, 0..6, 60, 6.0);
        path.log_locks.iter_mut().for_each(|locks| locks.ping_wait_ms = Latency::of([5.0; 20]));
        waits(path, 2..4, 90, 30.0);
        path.log_locks[2..4].iter_mut().for_each(|locks| locks.ping_wait_ms = Latency::of([5.0]));
    });
    assert_eq!(named(&run), []);
}
