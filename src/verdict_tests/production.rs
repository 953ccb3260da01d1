//! Verdicts on made-up brokers that differ in distance, cache, load and settings.

use super::diagnose::{Extra, late, named, run, verdict};
use super::network::{busy_pings, probes, with_flows};
use crate::analysis::watch::Past;
use crate::analysis::{compare, needs_diagnosis};
use crate::cli::judge::{judged, judged_after, merged};
use crate::model::testing::{Shape, perf_run};
use crate::model::{
    BatchCount, BrokerId, Cause, CheckOutcome, Fate, FetchLimit, Flow, LatePing, Latency, MIB,
    MibPerSec, Millis, Profile, Read, Run, Seconds, Status, TcpFigures,
};
use crate::report::{Format, render};

fn at(rtts: [f64; 3]) -> Run {
    let mut run = with_flows(|flow| flow.rtt = Some(Millis(rtts[flow.broker.0 as usize - 1])));
    run.host.name = Some("app-7".into());
    run
}

fn with_disks(ms: [f64; 3]) -> Run {
    run(3, 3, 0, 1, |id| Extra { disk: ms[id as usize - 1], ..late(0.0) })
}

/// One pass over each partition, with these round trips and fetch times.
fn read(rtts: [f64; 3], ms: [f64; 3]) -> Run {
    let mut run = perf_run(&ms.map(Shape::steady));
    run.partitions.iter_mut().for_each(|row| row.end_offset = Some(1000));
    for (row, rtt) in run.brokers.iter_mut().zip(rtts) {
        row.tcp = Some(TcpFigures {
            fetches: 1000,
            reordered_fetches: 0,
            packets: 700_000,
            out_of_order: 0,
            rtt_ms: Millis(rtt),
            receive_window: Some(3 << 20),
        });
    }
    run
}

#[test]
fn distance_is_a_figure_up_to_another_zone_and_a_fault_beyond() {
    for rtts in [[0.1, 0.7, 1.3], [0.15, 2.5, 0.15], [25.0, 26.0, 25.1], [95.0; 3]] {
        let verdict = verdict(&at(rtts));
        let has_figure = verdict.summary.contains(&Millis(rtts[0]).to_string());
        assert!(verdict.status == Status::Healthy && has_figure, "{}", verdict.summary);
    }
    for rtts in [[0.1, 3.0, 0.7], [25.0, 35.0, 25.0], [80.0, 85.0, 80.0]] {
        assert_eq!(named(&at(rtts)), [(2, Cause::LATENCY)]);
    }
    assert_eq!(verdict(&at([0.1, 5.0, 5.0])).status, Status::Inconclusive);
}

#[test]
fn few_connections_prove_only_a_round_trip_beyond_another_zone() {
    let status = |rtt| {
        let mut run = at([0.15, rtt, 0.15]);
        run.brokers.iter_mut().for_each(|row| row.broker.rack = Some("a".into()));
        let mut kept = 0;
        probes(&mut run).flows.retain(|flow| {
            kept += u32::from(flow.broker == BrokerId(2));
            flow.broker != BrokerId(2) || kept <= 2
        });
        verdict(&run).status
    };
    assert_eq!([1.0, 9.0].map(status), [Status::Inconclusive, Status::Suspect]);
}

#[test]
fn one_reading_proves_only_a_round_trip_beyond_another_zone() {
    let status = |rtt| {
        let mut run = read([0.15, rtt, 0.15], [12.0; 3]);
        run.brokers.iter_mut().for_each(|row| row.broker.rack = Some("a".into()));
        verdict(&run).status
    };
    assert_eq!([1.0, 9.0].map(status), [Status::Inconclusive, Status::Suspect]);
}

#[test]
fn brokers_of_one_rack_are_at_one_distance() {
    for (racks, expected) in
        [(["a", "a", "b"], vec![(2, Cause::LATENCY)]), (["a", "b", "a"], vec![])]
    {
        let mut run = at([0.15, 1.0, 0.15]);
        for (row, rack) in run.brokers.iter_mut().zip(racks) {
            row.broker.rack = Some(rack.into());
        }
        assert_eq!(named(&run), expected);
    }
}

#[test]
fn a_broker_that_is_further_than_it_was_is_at_fault_unless_all_are() {
    let fates = |before, after| {
        let changes = compare::runs(&judged(at(before)), &judged(at(after)), 1.5);
        Vec::from_iter(changes.faults.iter().map(|it| (it.subject.broker().unwrap().0, it.fate)))
    };
    assert_eq!(fates([0.1, 0.7, 1.3], [0.1, 1.7, 1.3]), [(2, Fate::New)]);
    assert_eq!(fates([0.1, 1.7, 1.3], [0.1, 0.7, 1.3]), [(2, Fate::Fixed)]);
    assert_eq!(fates([0.1, 0.7, 1.3], [1.1, 1.7, 2.3]), []);
}

#[test]
fn a_lone_broker_that_is_further_than_it_was_is_a_doubt() {
    let alone = |rtt| {
        let mut alone = run(1, 1, 0, 1, |_| late(0.0));
        let flow = |i: u16| Flow {
            rtt: Some(Millis(rtt)),
            ..Flow::example(1, 40_000 + i, Seconds(f64::from(i) / 5.0))
        };
        probes(&mut alone).flows = (0..48).map(flow).collect();
        alone
    };
    let mut past = Past::default();
    let [.., last] = [0.2, 0.2, 1.7, 1.7].map(|rtt| judged_after(&mut past, alone(rtt)).verdict);
    assert!(last.findings.is_empty() && last.summary.contains("this host's route"), "{last:?}");
}

#[test]
fn the_diagnosis_after_a_reading_knows_the_earlier_round_trips_too() {
    let with = |rtts| {
        let mut run = Run { close_look: Some(Box::new(at(rtts))), ..read(rtts, [12.0; 3]) };
        run.host.name = Some("app-7".into());
        judged(run)
    };
    let faults = compare::runs(&with([0.1, 0.7, 1.3]), &with([0.1, 2.3, 1.3]), 1.5).faults;
    let named = Vec::from_iter(faults.iter().map(|it| (it.subject.broker(), &it.cause, it.fate)));
    assert_eq!(named, [(Some(BrokerId(2)), &Cause::LATENCY, Fate::New)]);
}

#[test]
fn a_doubt_of_another_kind_confirms_nothing_in_a_watch() {
    let mut past = Past::default();
    let doubtful = judged_after(&mut past, with_disks([3.0, 20.0, 0.0]));
    let delayed = judged_after(&mut past, at([0.1, 9.0, 1.3]));
    assert_eq!([doubtful.verdict.status, delayed.verdict.status], [Status::Inconclusive; 2]);
}

#[test]
fn a_watch_raises_a_fault_when_a_second_diagnosis_agrees() {
    use Status::*;
    let mut past = Past::default();
    let statuses = [0.7, 0.7, 9.0, 0.7, 1.7, 1.7, 1.7, 0.7].map(|rtt| {
        let run = judged_after(&mut past, at([0.1, rtt, 1.3]));
        assert_eq!(past.awaits_confirmation(), run.verdict.status == Inconclusive);
        run.verdict.status
    });
    let expected =
        [Healthy, Healthy, Inconclusive, Healthy, Inconclusive, Suspect, Suspect, Healthy];
    assert_eq!(statuses, expected);
}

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
fn a_slow_link_shows_in_the_peak_rate_where_whole_reads_take_as_long() {
    let mut run = at([0.7, 0.1, 1.3]);
    for set in probes(&mut run).rounds.iter_mut().flat_map(|round| &mut round.replica_times) {
        set.cached.peak_mib_per_s = Some(MibPerSec(if set.broker.0 == 2 { 119.0 } else { 900.0 }));
        [&mut set.first, &mut set.cached].into_iter().for_each(|it| it.total += Millis(7.0));
    }
    probes(&mut run).broker_stats.iter_mut().for_each(|it| it.rtt = Some(Millis(0.1)));
    let verdict = verdict(&run);
    assert_eq!(named(&run), [(2, Cause::BANDWIDTH)]);
    assert!(verdict.summary.contains("its link carries 1.00 Gbit/s"), "{}", verdict.summary);
    with_profiles(&mut run, send_buffer("102400"), send_buffer("-1"));
    assert_eq!(named(&run), [(2, Cause::BANDWIDTH)], "the default buffer lowers no peak");
}

#[test]
fn a_rate_that_most_reads_of_a_peer_share_is_no_proof_of_a_slow_link() {
    let mut run = at([0.1; 3]);
    for (place, round) in probes(&mut run).rounds.iter_mut().enumerate() {
        for set in &mut round.replica_times {
            let is_fast = set.broker.0 == 3 || set.broker.0 == 1 && place % 5 == 0;
            let usual = if set.broker.0 == 2 { 140.0 } else { 135.0 };
            set.cached.peak_mib_per_s = Some(MibPerSec(if is_fast { 450.0 } else { usual }));
            [&mut set.first, &mut set.cached].into_iter().for_each(|it| it.total += Millis(7.0));
        }
    }
    probes(&mut run).broker_stats.iter_mut().for_each(|it| it.rtt = Some(Millis(0.1)));
    let verdict = verdict(&run);
    let summary = verdict.summary;
    assert!(verdict.findings.is_empty() && summary.contains("its processor may set"), "{summary}");
}

#[test]
fn a_rate_that_only_the_better_reads_share_is_a_link_unless_the_broker_encrypts() {
    let with = |handshake| {
        let mut run = with_flows(|flow| flow.setup.tls = handshake);
        for (place, round) in probes(&mut run).rounds.iter_mut().enumerate() {
            for set in &mut round.replica_times {
                let own = [80.0, 125.0, 125.0][place % 3];
                set.cached.peak_mib_per_s =
                    Some(MibPerSec(if set.broker.0 == 2 { own } else { 300.0 }));
                [&mut set.first, &mut set.cached]
                    .into_iter()
                    .for_each(|it| it.total += Millis(9.0));
            }
        }
        probes(&mut run).broker_stats.iter_mut().for_each(|it| it.rtt = Some(Millis(0.1)));
        run
    };
    assert_eq!(named(&with(None)), [(2, Cause::BANDWIDTH)]);
    assert_eq!(verdict(&with(Some(Millis(15.0)))).status, Status::Inconclusive);
}

#[test]
fn a_peak_that_holds_the_wait_for_the_first_byte_is_no_link() {
    let mut run = at([0.1; 3]);
    for set in probes(&mut run).rounds.iter_mut().flat_map(|round| &mut round.replica_times) {
        set.cached.peak_mib_per_s = Some(MibPerSec(if set.broker.0 == 2 { 30.0 } else { 900.0 }));
    }
    probes(&mut run).broker_stats.iter_mut().for_each(|it| it.rtt = Some(Millis(0.1)));
    let run = judged(run);
    assert_eq!(run.verdict.status, Status::Healthy);
    assert_eq!(run.brokers[1].breakdown.link_mib_per_s, None);
}

#[test]
fn a_rate_that_may_be_a_far_brokers_pace_is_a_doubt_beside_much_faster_peers() {
    let with = |theirs| {
        let mut run = at([60.0; 3]);
        for set in probes(&mut run).rounds.iter_mut().flat_map(|round| &mut round.replica_times) {
            set.cached.peak_mib_per_s =
                Some(MibPerSec(if set.broker.0 == 2 { 7.0 } else { theirs }));
            for read in [&mut set.first, &mut set.cached] {
                (read.bytes, read.total) = (128 << 10, read.total + Millis(8.0));
            }
        }
        probes(&mut run).broker_stats.iter_mut().for_each(|it| it.rtt = Some(Millis(60.0)));
        verdict(&run)
    };
    assert_eq!([with(15.0).status, with(900.0).status], [Status::Healthy, Status::Inconclusive]);
    let summary = with(15.0).summary;
    assert!(summary.contains("links from broker 2 were tested only up to"), "{summary}");
}

/// Broker 2 has that profile, and its peers this one.
fn with_profiles(run: &mut Run, ours: Profile, theirs: Profile) {
    for stats in &mut probes(run).broker_stats {
        stats.profile = Some(if stats.broker.0 == 2 { ours.clone() } else { theirs.clone() });
    }
}

fn send_buffer(bytes: &str) -> Profile {
    let settings = [("socket.send.buffer.bytes".into(), bytes.into())].into();
    Profile { settings, ..Profile::default() }
}

#[test]
fn load_explains_as_much_of_a_transfer_as_its_pings_wait() {
    let with = |transfer| {
        let extra = |id| Extra { transfer: if id == 2 { transfer } else { 4.0 }, ..late(0.0) };
        let mut run = run(3, 3, 0, 1, extra);
        probes(&mut run).broker_stats[1].ping_ms = busy_pings();
        let rate = |rate| Profile { led_writes_per_s: Some(rate), ..Profile::default() };
        with_profiles(&mut run, rate(4000.0), rate(1000.0));
        named(&run)
    };
    assert_eq!([with(15.0), with(60.0)], [[(2, Cause::LOAD)], [(2, Cause::BANDWIDTH)]]);
}

#[test]
fn load_explains_short_pauses_and_no_long_ones() {
    let with = |writes: f64, ms| {
        let mut run = at([0.2; 3]);
        let pause = |i| LatePing {
            at_s: Seconds(0.6 * f64::from(i)),
            ms: Millis(ms),
            connect_succeeded: true,
            ..LatePing::default()
        };
        let stats = &mut probes(&mut run).broker_stats;
        stats[1].late_pings = (0..16).map(pause).collect();
        stats.iter_mut().for_each(|it| it.ping_ms = Latency::of([0.3; 250]));
        let rate = |rate| Profile { led_writes_per_s: Some(rate), ..Profile::default() };
        with_profiles(&mut run, rate(writes), rate(1000.0));
        judged(run)
    };
    let busy = with(3000.0, 20.0);
    assert_eq!(named(&busy), [(2, Cause::LOAD)]);
    let page = render(&busy, Format::Markdown, &Default::default(), None);
    assert!(page.contains("| slower |") && !page.contains("FAULT"), "{page}");
    let finding = &busy.verdict.findings[0];
    assert!(finding.accused().is_none() && finding.message.contains("3,000 records a second"));
    assert_eq!(named(&with(1100.0, 20.0)), [(2, Cause::PAUSES)]);
    assert_eq!(named(&with(3000.0, 60.0)), [(2, Cause::PAUSES)]);
}

#[test]
fn fewer_threads_explain_short_waits_and_no_long_ones() {
    let with = |ms| {
        let mut run = at([0.2; 3]);
        let late = |i| LatePing {
            at_s: Seconds(0.3 * f64::from(i)),
            ms: Millis(ms),
            control_responded: true,
            ..LatePing::default()
        };
        let stats = &mut probes(&mut run).broker_stats;
        stats[1].late_pings = (0..32).map(late).collect();
        stats.iter_mut().for_each(|it| it.ping_ms = Latency::of([0.3; 250]));
        let threads = |count: &str| Profile {
            settings: [("num.io.threads".into(), count.into())].into(),
            ..Profile::default()
        };
        with_profiles(&mut run, threads("8"), threads("16"));
        named(&run)
    };
    assert_eq!([with(25.0), with(500.0)], [[(2, Cause::CONFIG)], [(2, Cause::OVERLOAD)]]);
}

#[test]
fn load_explains_as_much_of_a_disk_as_its_extra_writes_take() {
    let with = |disk_ms| {
        let mut run = with_disks([8.0, disk_ms, 8.0]);
        let batches = BatchCount { bytes: 1000, records: 1, ..BatchCount::default() };
        let rate = |rate| Profile { writes_per_s: Some(rate), batches, ..Profile::default() };
        with_profiles(&mut run, rate(130_000.0), rate(30_000.0));
        named(&run)
    };
    assert_eq!([with(25.0), with(200.0)], [[(2, Cause::LOAD)], [(2, Cause::STORAGE)]]);
}

#[test]
fn a_small_send_buffer_is_config_and_explains_no_slow_disk() {
    let with = |extra: Extra| {
        let mut run = run(3, 3, 0, 1, |id| if id == 2 { extra } else { late(0.0) });
        with_profiles(&mut run, send_buffer("16384"), send_buffer("-1"));
        judged(run)
    };
    let slow = with(Extra { transfer: 12.0, ..late(0.0) });
    assert_eq!(named(&slow), [(2, Cause::CONFIG)]);
    let page = render(&slow, Format::Markdown, &Default::default(), None);
    assert!(page.contains("is 16384, and its peers' is -1") && !page.contains("ethtool"), "{page}");
    assert_eq!(
        named(&with(Extra { transfer: 12.0, disk: 90.0, ..late(0.0) })),
        [(2, Cause::STORAGE)]
    );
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

#[test]
fn perf_takes_distance_out_and_names_the_buffer() {
    let near = judged(read([0.1, 0.5, 0.9], [3.0, 5.0, 7.0]));
    assert!(near.verdict.status == Status::Healthy && !needs_diagnosis(&near));
    for (rtts, ms) in [([0.1, 0.7, 1.3], [3.0, 6.0, 9.0]), ([25.0; 3], [175.0; 3])] {
        let run = judged(read(rtts, ms));
        assert!(run.verdict.status == Status::Healthy, "{:?}", run.verdict);
        // So long a wait may hide a slow link or disk.
        assert!(needs_diagnosis(&run));
        assert_eq!(run.brokers[2].breakdown.limit, Some(FetchLimit::Window));
        let page = render(&run, Format::Markdown, &Default::default(), None);
        assert!(
            page.contains("7 round trips") && page.contains("socket.send.buffer.bytes"),
            "{page}"
        );
    }
    let delayed = read([25.0, 35.0, 25.0], [175.0, 245.0, 175.0]);
    assert!(named(&delayed) == [(2, Cause::LATENCY)] && !needs_diagnosis(&delayed));
}

#[test]
fn perf_leaves_to_a_diagnosis_what_may_be_a_cold_cache_or_a_slow_link() {
    assert!(needs_diagnosis(&read([0.5, 0.1, 0.9], [5.0, 9.0, 7.0])));
    let cold = read([0.1; 3], [3.0, 22.0, 3.0]);
    assert!(needs_diagnosis(&cold) && verdict(&cold).status == Status::Inconclusive);
    let with =
        |disks| judged(Run { close_look: Some(Box::new(with_disks(disks))), ..cold.clone() });
    assert_eq!(with([0.0, 19.0, 0.0]).verdict.status, Status::Healthy);
    assert_eq!(with([0.0; 3]).verdict.status, Status::Inconclusive);
    let faulty = with([4.0, 19.0, 4.0]);
    assert_eq!(named(&faulty), [(2, Cause::STORAGE)]);
    let repaired = judged(read([0.1; 3], [3.0; 3]));
    let fault = &compare::runs(&faulty, &repaired, 1.5).faults[0];
    assert_eq!((fault.subject.broker(), fault.fate), (Some(BrokerId(2)), Fate::Fixed));
}

#[test]
fn perf_blames_no_hardware_for_the_default_buffer_beside_larger_ones() {
    let reading = read([25.0; 3], [40.0, 175.0, 40.0]);
    assert!(named(&reading).is_empty() && needs_diagnosis(&reading));
    let mut later = run(3, 3, 0, 1, |id| Extra { transfer: f64::from(id == 2) * 4.0, ..late(0.0) });
    with_profiles(&mut later, send_buffer("102400"), send_buffer("-1"));
    assert_eq!(named(&Run { close_look: Some(Box::new(later)), ..reading }), [(2, Cause::CONFIG)]);
    assert_eq!(named(&read([25.0; 3], [40.0, 400.0, 40.0])), [(2, Cause::UNKNOWN)]);
}

#[test]
fn perf_draws_no_loss_that_its_diagnosis_has_cleared() {
    let mut reading = read([0.1; 3], [9.0; 3]);
    for tcp in reading.brokers.iter_mut().flat_map(|row| &mut row.tcp) {
        (tcp.reordered_fetches, tcp.out_of_order) = (600, 9000);
    }
    let loss = |run: Run| judged(run).brokers[0].breakdown.time_ms.unwrap().loss;
    assert!(loss(reading.clone()) > Some(Millis(1.0)));
    let close_look = Some(Box::new(at([0.1; 3])));
    assert_eq!(loss(Run { close_look, ..reading }), Some(Millis::ZERO));
}

#[test]
fn a_merge_keeps_what_the_diagnosis_after_a_reading_found() {
    let with = |extra: Extra| {
        let later = judged(run(3, 3, 0, 1, |id| if id == 2 { extra } else { late(0.0) }));
        let of_host = |label: &str| Run {
            label: Some(label.into()),
            close_look: Some(Box::new(later.clone())),
            ..read([25.0; 3], [175.0; 3])
        };
        merged(vec![of_host("a"), of_host("b")]).unwrap()
    };
    assert_eq!(with(late(0.0)).verdict.status, Status::Healthy);
    let slow_disk = with(Extra { disk: 90.0, ..late(0.0) });
    assert_eq!(named(&slow_disk), [(2, Cause::STORAGE)]);
    assert!(render(&slow_disk, Format::Markdown, &Default::default(), None).contains("its disk"));
    let slow_link = with(Extra { transfer: 12.0, ..late(0.0) }).verdict;
    assert!(slow_link.summary.contains("one client's slow path"), "{}", slow_link.summary);
}

#[test]
fn a_merge_keeps_the_findings_of_every_host_also_when_merged_again() {
    let of_host = |label: &str, disks| Run {
        label: Some(label.into()),
        close_look: Some(Box::new(judged(with_disks(disks)))),
        ..read([25.0; 3], [175.0; 3])
    };
    let both = merged(vec![of_host("a", [0.0, 90.0, 0.0]), of_host("b", [0.0, 0.0, 90.0])]);
    let again = merged(vec![both.unwrap(), of_host("c", [0.0; 3])]).unwrap();
    assert_eq!(named(&again), [(2, Cause::STORAGE), (3, Cause::STORAGE)]);
}
