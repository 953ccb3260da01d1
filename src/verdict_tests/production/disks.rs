//! Disks and page caches that differ.

use super::with_disks;
use crate::cli::judge::judged;
use crate::model::{Cause, CheckOutcome, FetchLimit, MIB, Millis, Read, Status};
use crate::verdict_tests::diagnose::{Extra, late, named, run, verdict};
use crate::verdict_tests::network::{busy_pings, probes, with_flows};

#[test]
fn cold_reads_are_held_only_against_cold_reads() {
    let colder = verdict(&with_disks([0.0, 19.0, 0.0]));
    assert!(colder.status == Status::Healthy && colder.summary.contains("broker 2 read from disk"));
    for disks in [[8.4, 26.0, 8.4], [0.0, 90.0, 0.0]] {
        let run = judged(with_disks(disks));
        assert_eq!(named(&run), [(2, Cause::STORAGE)]);
        let breakdown = run.brokers[1].breakdown;
        assert!((0.9..1.1).contains(&(breakdown.disk_mib_per_s.unwrap().0 * disks[1] / 1000.0)));
        assert_eq!(breakdown.limit, Some(FetchLimit::Disk));
    }
}

#[test]
fn small_reads_from_the_page_cache_test_no_disk() {
    let outcome = |first_read_extra| {
        let mut run = with_disks([0.0; 3]);
        for set in probes(&mut run).rounds.iter_mut().flat_map(|round| &mut round.replica_times) {
            set.cached =
                Read { bytes: 100_000, first_byte: Millis(0.2), total: Millis(0.25), ..set.cached };
            set.first = Read { total: set.cached.total + Millis(first_read_extra), ..set.cached };
        }
        verdict(&run).checks.into_iter().find(|it| it.check == "storage").unwrap().outcome
    };
    assert_eq!([0.6, 1.5].map(outcome), [CheckOutcome::Untested, CheckOutcome::Clear]);
}

#[test]
fn a_disk_behind_a_long_transfer_gets_no_rate_and_a_bound_that_allows_for_it() {
    let figures = |transfer| {
        let mut run = with_disks([4.0; 3]);
        for set in probes(&mut run).rounds.iter_mut().flat_map(|round| &mut round.replica_times) {
            [&mut set.first, &mut set.cached]
                .into_iter()
                .for_each(|it| it.total += Millis(transfer));
        }
        let run = judged(run);
        let check = run.verdict.checks.iter().find(|it| it.check == "storage").unwrap();
        let bound = check.detail.split(' ').find_map(|word| word.parse::<f64>().ok()).unwrap();
        (run.brokers[0].breakdown.disk_mib_per_s.is_some(), bound)
    };
    let [(has_rate, near), (has_hidden_rate, far)] = [0.0, 40.0].map(figures);
    assert!(has_rate && !has_hidden_rate);
    assert!(near > 80.0 && far < 25.0, "{near} and {far} MB/s");
}

#[test]
fn a_disk_whose_time_lies_before_the_first_byte_or_near_the_noise_gets_no_rate() {
    let mut run = with_disks([0.0; 3]);
    for set in probes(&mut run).rounds.iter_mut().flat_map(|round| &mut round.replica_times) {
        set.cached = Read { first_byte: Millis(0.3), total: Millis(0.6), ..set.cached };
        let times = [[0.3, 5.6], [5.0, 5.6], [0.3, 3.6]];
        let [first_byte, total] = times[set.broker.0 as usize - 1].map(Millis);
        set.first = Read { first_byte, total, ..set.cached };
    }
    let has_rate = judged(run).brokers.into_iter().map(|it| it.breakdown.disk_mib_per_s.is_some());
    assert_eq!(Vec::from_iter(has_rate), [true, false, false]);
}

#[test]
fn a_busy_brokers_disk_gets_no_rate() {
    let mut run = with_disks([8.0; 3]);
    probes(&mut run).broker_stats[1].ping_ms = busy_pings();
    let has_rate = judged(run).brokers.into_iter().map(|it| it.breakdown.disk_mib_per_s.is_some());
    assert_eq!(Vec::from_iter(has_rate), [true, false, true]);
}

#[test]
fn what_needs_no_peers_is_said_without_them() {
    let alike = verdict(&with_disks([210.0; 3]));
    assert!(alike.summary.contains("brokers 1, 2 and 3 all read only about 4.9"), "{alike:?}");
    let mut busy = with_disks([210.0; 3]);
    probes(&mut busy).broker_stats.iter_mut().for_each(|it| it.ping_ms = busy_pings());
    let busy = verdict(&busy).summary;
    assert!(busy.contains("brokers 1, 2 and 3 all read only about"), "{busy}");
    let alone = run(1, 1, 0, 1, |_| Extra { disk: 210.0, ..late(0.0) });
    assert_eq!(named(&alone), [(1, Cause::STORAGE)]);
    let lossy = with_flows(|flow| {
        flow.upload.as_mut().unwrap().packets.as_mut().unwrap().retransmitted = 2;
    });
    assert!(verdict(&lossy).summary.contains("about 1.1% of the packets"));
}

#[test]
fn a_disk_that_works_while_the_network_carries_is_no_faster_for_that() {
    // Broker 1 is near. The others' disks keep up with their windows, and so show in short reads only.
    let with = |disks: [f64; 3]| {
        let far = |id| if id == 1 { 0.0 } else { 1.0 };
        let mut run = run(3, 3, 0, 1, |id| Extra { distance: 2.0 * far(id), ..late(0.0) });
        for (place, round) in run.probes.as_mut().unwrap().rounds.iter_mut().enumerate() {
            round.is_short = place % 3 == 0;
            for set in &mut round.replica_times {
                let (id, share) = (set.broker.0, if round.is_short { 0.125 } else { 1.0 });
                let window = if round.is_short { 0.0 } else { 10.0 * far(id) };
                let first_byte = Millis(0.5 + 2.0 * far(id));
                let read = |transfer: f64| Read {
                    bytes: (share * MIB) as u64,
                    first_byte,
                    total: first_byte + Millis(transfer + 2.0 * share),
                    ..set.first
                };
                let disk = disks[id as usize - 1];
                (set.first, set.cached) =
                    (read((disk * share).max(window + disk / 5.0 * share)), read(window));
            }
        }
        judged(run)
    };
    let equal = with([8.0; 3]);
    assert_eq!(equal.verdict.status, Status::Healthy, "{}", equal.verdict.summary);
    assert!(equal.brokers.iter().all(|it| it.breakdown.disk_mib_per_s.unwrap().0.round() == 125.0));
    assert_eq!(named(&with([8.0, 2.0, 2.0])), [(1, Cause::STORAGE)]);
    assert_eq!(named(&with([2.0, 8.0, 2.0])), [(2, Cause::STORAGE)]);
}

#[test]
fn one_peer_whose_cache_lacks_a_few_pages_accuses_nobody() {
    let verdict = verdict(&with_disks([3.0, 20.0, 0.0]));
    assert_eq!(verdict.status, Status::Inconclusive);
    assert!(verdict.summary.contains("what its peers had in memory"), "{}", verdict.summary);
    assert_eq!(named(&with_disks([3.0, 90.0, 0.0])), [(2, Cause::STORAGE)]);
}

#[test]
fn two_slow_disks_of_three_are_not_healthy() {
    let verdict = verdict(&with_disks([3.0, 40.0, 40.0]));
    assert_eq!(verdict.status, Status::Inconclusive);
    assert!(verdict.summary.contains("brokers 2 and 3"), "{}", verdict.summary);
}

#[test]
fn a_hard_disk_that_seeks_before_a_small_read_is_healthy_beside_cached_peers() {
    let mut run = run(3, 3, 0, 1, |_| late(0.0));
    let sets = run.probes.as_mut().unwrap().rounds.iter_mut().flat_map(|it| &mut it.replica_times);
    for set in sets {
        (set.first.bytes, set.cached.bytes) = (128 << 10, 128 << 10);
        if set.broker.0 == 2 {
            set.first.first_byte += Millis(12.0);
            set.first.total += Millis(20.0);
        }
    }
    assert_eq!(verdict(&run).status, Status::Healthy, "{}", verdict(&run).summary);
}
