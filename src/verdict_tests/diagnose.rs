//! Verdicts on made-up runs of `diagnose`.

use crate::analysis::compare::{self, DEFAULT_CHANGE_RATIO};
use crate::cli::judge::judged;
use crate::model::testing::{Shape, empty_run, perf_run};
use crate::model::{
    Assessment, BrokerId, BrokerProbeStats, Cause, Check, CheckOutcome, CheckResult, Fate,
    LatePing, Latency, Millis, Observation, Outcome, ProbeResults, Read, ReplicaTimes, Round, Run,
    Seconds, Shift, Status, Subject, TopicPartition, Topology, Verdict, WarningCode,
};
use crate::report;

/// What is added to one broker's times, in milliseconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Extra {
    pub distance: f64,
    pub transfer: f64,
    pub disk: f64,
    pub pauses: usize,
    /// Only on partition 0.
    pub data: f64,
}

/// Thirty rounds for each broker, with noise and a bias of up to 30% for each. Broker `b` stands
/// in rack `b % racks`, so that each partition's replicas span three racks.
pub(super) fn run(
    brokers: i32,
    replicas: i32,
    racks: i32,
    seed: u64,
    extra: impl Fn(i32) -> Extra,
) -> Run {
    let mut topology = Topology::example(brokers, brokers, replicas);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut probes = ProbeResults { elapsed_s: Seconds(10.0), ..ProbeResults::default() };
    let biases: Vec<f64> = (0..=brokers).map(|_| 1.0 + 0.3 * random.f64()).collect();
    let mut noisy = |id: BrokerId, ms: f64| {
        let outlier = if random.f64() < 0.01 { 60.0 * random.f64() } else { 0.0 };
        ms * biases[id.0 as usize] * (0.7 - 0.5 * random.f64().max(1e-9).ln()) + outlier
    };
    for (&id, broker) in &mut topology.brokers {
        broker.rack = (racks > 0).then(|| format!("r{}", id.0 % racks));
        let mut pings =
            BrokerProbeStats { last_response_s: Some(Seconds(10.0)), ..BrokerProbeStats::new(id) };
        pings.ping_ms = Latency::of((0..100).map(|_| noisy(id, 0.3) + extra(id.0).distance));
        let pause = |i| LatePing {
            at_s: Seconds(i as f64),
            ms: Millis(200.0),
            control_responded: false,
            connect_succeeded: true,
            ..LatePing::default()
        };
        pings.late_pings = (0..extra(id.0).pauses).map(pause).collect();
        probes.broker_stats.push(pings);
    }
    for partition in (0..30 * brokers / replicas).map(|round| round % brokers) {
        let id = TopicPartition::new("t", partition);
        let times = |&broker: &BrokerId| {
            let Extra { distance, transfer, disk, data, .. } = extra(broker.0);
            let before = distance + if partition == 0 { data } else { 0.0 };
            let mut read = |more: f64| {
                let first_byte = noisy(broker, 0.5) + before;
                let total = first_byte + noisy(broker, 2.0) + 2.0 * distance + transfer + more;
                Read {
                    bytes: 1 << 20,
                    first_byte: Millis(first_byte),
                    total: Millis(total),
                    longest_gap: Millis(0.1),
                    packets: Some(700),
                    out_of_order: Some(0),
                    ..Read::default()
                }
            };
            let (first, cached) = (read(disk), read(0.0));
            let ping = Millis(noisy(broker, 0.3) + distance);
            let small_fetch = Millis(noisy(broker, 0.5) + before);
            ReplicaTimes {
                broker,
                at_s: Seconds(9.0),
                ping,
                first,
                second: None,
                cached,
                small_fetch,
                is_warm: true,
                is_disk_spared: false,
            }
        };
        let replica_times = topology.partition(&id).unwrap().replicas.iter().map(times).collect();
        probes.rounds.push(Round {
            id,
            offset: 0,
            fresh: true,
            is_short: false,
            is_cut: false,
            replica_times,
        });
    }
    Run { probes: Some(probes), ..empty_run(&topology) }
}

pub(super) fn verdict(run: &Run) -> Verdict {
    judged(run.clone()).verdict
}

pub(super) fn named(run: &Run) -> Vec<(i32, Cause)> {
    named_in(&verdict(run))
}

fn named_in(verdict: &Verdict) -> Vec<(i32, Cause)> {
    verdict.findings.iter().map(|f| (f.broker.map_or(0, |id| id.0), f.cause.clone())).collect()
}

pub(super) fn late(distance: f64) -> Extra {
    Extra { distance, ..Extra::default() }
}

fn only(broker: i32, extra: Extra) -> impl Fn(i32) -> Extra {
    move |id| if id == broker { extra } else { Extra::default() }
}

#[test]
fn each_probe_gives_its_cause_among_replicas_and_among_leaders() {
    let none = Extra::default();
    for (extra, cause) in [
        (late(3.0), Cause::LATENCY),
        (Extra { transfer: 7.0, ..none }, Cause::BANDWIDTH),
        (Extra { disk: 70.0, ..none }, Cause::STORAGE),
        (Extra { pauses: 8, ..none }, Cause::PAUSES),
    ] {
        for replicas in [3, 1] {
            let run = run(3, replicas, 0, 1, only(2, extra));
            assert_eq!(named(&run), [(2, cause.clone())]);
            assert_eq!(verdict(&run).summary.contains("evidence is weaker"), replicas == 1);
        }
    }
}

#[test]
fn two_faulty_neighbours_of_five_are_both_named() {
    let extra =
        |id| [late(0.0), late(20.0), Extra { transfer: 9.0, ..late(0.0) }][id as usize % 4 % 3];
    let run = run(5, 3, 0, 1, |id| if id <= 2 { extra(id) } else { late(0.0) });
    assert_eq!(named(&run), [(1, Cause::LATENCY), (2, Cause::BANDWIDTH)]);
}

#[test]
fn a_hundred_brokers_in_three_racks_accuse_only_the_faulty() {
    let zones = |id: i32| [0.0, 0.9, 1.4][id as usize % 3];
    for seed in 0..5 {
        let healthy = verdict(&run(100, 3, 3, seed, |id| late(zones(id))));
        assert_eq!(healthy.status, Status::Healthy, "{}", healthy.summary);
        let faulty = |id| late(zones(id) + if [30, 62].contains(&id) { 2.0 } else { 0.0 });
        assert_eq!(
            named(&run(100, 3, 3, seed, faulty)),
            [(30, Cause::LATENCY), (62, Cause::LATENCY)]
        );
    }
}

#[test]
fn a_slow_rack_is_said_to_be_one_and_far_zones_are_not_condemned() {
    let slow_rack = verdict(&run(9, 3, 3, 1, |id| late(if id % 3 == 1 { 8.0 } else { 0.0 })));
    assert!(slow_rack.findings.len() == 3 && slow_rack.summary.contains("all of rack r1"));
    let zones = verdict(&run(3, 3, 3, 1, |id| late([0.0, 1.0, 2.3][id as usize % 3])));
    assert_eq!(zones.status, Status::Healthy);
}

#[test]
fn shared_slowness_names_nobody() {
    for (extra, words) in [
        (&(|_| late(300.0)) as &dyn Fn(i32) -> Extra, "this host or its path"),
        (&|_| Extra { transfer: 200.0, ..late(0.0) }, "this host or its path"),
        (&|_| Extra { pauses: 8, ..late(0.0) }, "this host or its path"),
        (&|id| late(if id == 1 { 0.0 } else { 4.0 }), "brokers 2 and 3 took longer"),
    ] {
        let verdict = verdict(&run(3, 3, 0, 1, extra));
        assert!(
            verdict.status == Status::Inconclusive && verdict.summary.contains(words),
            "{verdict:?}"
        );
    }
}

#[test]
fn data_that_is_slow_everywhere_blames_no_broker() {
    assert_eq!(
        named(&run(3, 3, 0, 1, |_| Extra { data: 50.0, ..late(0.0) })),
        [(0, Cause::PARTITION)]
    );
}

#[test]
fn thin_evidence_is_inconclusive() {
    assert_eq!(
        verdict(&run(3, 3, 0, 1, only(2, Extra { pauses: 1, ..late(0.0) }))).status,
        Status::Healthy
    );
    for extra in [late(0.0), late(20.0)] {
        let mut run = run(3, 3, 0, 1, only(2, extra));
        run.probes.as_mut().unwrap().rounds.truncate(2);
        assert_eq!(verdict(&run).status, Status::Inconclusive);
    }
}

#[test]
fn a_broker_that_dies_late_in_the_run_is_not_healthy() {
    for (last_response_s, status) in [(8.5, Status::Inconclusive), (9.9, Status::Healthy)] {
        let mut run = run(3, 3, 0, 1, |_| late(0.0));
        run.probes.as_mut().unwrap().broker_stats[1].last_response_s =
            Some(Seconds(last_response_s));
        assert_eq!(verdict(&run).status, status);
    }
}

#[test]
fn a_check_that_cannot_run_is_untested_and_does_not_prevent_healthy() {
    let mut run = run(3, 3, 0, 1, |_| late(0.0));
    for round in &mut run.probes.as_mut().unwrap().rounds {
        round.fresh = false;
    }
    let verdict = verdict(&run);
    let storage = verdict.checks.iter().filter(|check| check.check == "storage");
    assert_eq!(Vec::from_iter(storage.map(|check| check.outcome)), [CheckOutcome::Untested; 3]);
    assert_eq!(verdict.status, Status::Healthy);
    insta::assert_snapshot!(verdict.summary);
}

#[test]
fn a_leader_with_larger_batches_is_not_slow() {
    let mut run = run(3, 1, 0, 1, |_| late(0.0));
    for times in
        run.probes.as_mut().unwrap().rounds.iter_mut().flat_map(|round| &mut round.replica_times)
    {
        if times.broker == BrokerId(2) {
            times.small_fetch += Millis(8.0);
        }
    }
    assert_eq!(verdict(&run).status, Status::Healthy);
}

#[test]
fn a_slow_transfer_is_shown_against_what_the_peers_measured() {
    let mut run = run(3, 3, 0, 1, only(2, Extra { transfer: 60.0, ..late(0.0) }));
    let near = verdict(&run).findings[0].ratio;
    for stats in &mut run.probes.as_mut().unwrap().broker_stats {
        stats.rtt = Some(Millis(if stats.broker == BrokerId(2) { 1.1 } else { 0.1 }));
    }
    assert_eq!(verdict(&run).findings[0].ratio, near);
}

#[test]
fn a_doubt_of_another_kind_after_a_repair_is_no_new_fault() {
    let before = judged(run(3, 3, 0, 1, only(2, late(3.0))));
    let mut after = run(3, 3, 0, 2, |_| late(0.0));
    let pause = LatePing {
        at_s: Seconds(4.0),
        ms: Millis(600.0),
        control_responded: false,
        connect_succeeded: true,
        ..LatePing::default()
    };
    after.probes.as_mut().unwrap().broker_stats[1].late_pings.push(pause);
    let changes = compare::runs(&before, &judged(after), 1000.0);
    assert_eq!(Vec::from_iter(changes.faults.iter().map(|fault| fault.fate)), [Fate::Unknown]);
}

#[test]
fn perf_cannot_clear_what_diagnose_found() {
    let before = judged(run(3, 3, 0, 1, only(2, Extra { disk: 70.0, ..late(0.0) })));
    let after = judged(perf_run(&[Shape::steady(2.0); 3]));
    let changes = compare::runs(&before, &after, DEFAULT_CHANGE_RATIO);
    assert_eq!(Vec::from_iter(changes.faults.iter().map(|fault| fault.fate)), [Fate::Unknown]);
}

#[test]
fn a_check_without_a_symptom_of_its_own_is_told_by_its_figures() {
    let mut run = run(3, 3, 0, 1, |_| late(0.0));
    let broker = BrokerId(2);
    let seen = Observation {
        probe: "login".into(),
        broker,
        source_port: None,
        at_s: Seconds(1.0),
        ms: Millis(80.0),
    };
    run.probes.as_mut().unwrap().observations.push(seen);
    let outcome = Outcome::Proven(Shift::new("login", Millis(80.0), Millis(8.0)).into());
    let result =
        CheckResult::new(Subject::Broker(broker), Check::SlowFetches, Cause::new("login"), outcome);
    run.verdict = report::verdict::verdict(
        &run,
        &Assessment { results: vec![result], ..Assessment::default() },
    );
    assert_eq!(named_in(&run.verdict), [(2, Cause::new("login"))]);
    let page = report::render(&run, report::Format::Markdown, &Default::default(), None);
    for words in
        ["Other probes", "is 10.0 times slower than its peers", "login 80.0 ms against 8.00 ms"]
    {
        assert!(page.contains(words), "{words}: {page}");
    }
}

#[test]
fn pauses_count_against_the_time_in_which_they_were_looked_for() {
    // Without `unwatched_s`, the looking ended with the hundredth.
    for unwatched_s in [Some(Seconds(500.0)), None] {
        let mut run = run(3, 3, 0, 1, only(2, Extra { pauses: 100, ..Extra::default() }));
        let probes = run.probes.as_mut().unwrap();
        probes.elapsed_s = Seconds(600.0);
        probes
            .broker_stats
            .iter_mut()
            .for_each(|stats| stats.last_response_s = Some(Seconds(600.0)));
        probes.broker_stats[1].unwatched_s = unwatched_s;
        run.bring_up_to_date();
        assert_eq!(named(&run), [(2, Cause::PAUSES)]);
    }
}

#[test]
fn late_fetches_are_found_beside_slow_large_reads() {
    for replicas in [3, 1] {
        let mut run = run(3, replicas, 0, 1, |_| Extra { transfer: 19.0, ..Extra::default() });
        let rounds = run.probes.as_mut().unwrap().rounds.iter_mut();
        for times in rounds.flat_map(|round| &mut round.replica_times).filter(|t| t.broker.0 == 2) {
            times.small_fetch += Millis(12.0);
            for read in [&mut times.first, &mut times.cached] {
                read.first_byte += Millis(12.0);
                read.total += Millis(12.0);
            }
        }
        assert_eq!(named(&run), [(2, Cause::UNKNOWN)]);
    }
}

#[test]
fn a_broker_is_not_silent_between_two_rare_pings() {
    let mut run = run(3, 3, 0, 1, |_| Extra::default());
    let probes = run.probes.as_mut().unwrap();
    probes.ping_interval_s = Seconds(1.0);
    probes.broker_stats[1].last_response_s = Some(Seconds(9.01));
    assert_eq!(verdict(&run).status, Status::Healthy);
}

#[test]
fn a_disk_is_cleared_only_by_reads_that_came_from_it() {
    for (disk, expected) in [(0.0, CheckOutcome::Untested), (4.0, CheckOutcome::Clear)] {
        let verdict = verdict(&run(3, 3, 0, 1, |_| Extra { disk, ..Extra::default() }));
        let storage = verdict.checks.iter().filter(|check| check.check == "storage");
        assert_eq!(Vec::from_iter(storage.map(|check| check.outcome)), [expected; 3]);
        assert_eq!(verdict.summary.contains("slow disk reads (under"), disk > 0.0);
    }
}

/// Broker 2's disk holds so many first reads for 205 ms, and both connections of the pings with them.
fn with_held_reads(count: usize) -> Run {
    let mut run = run(3, 3, 0, 1, |_| Extra::default());
    let ProbeResults { rounds, broker_stats, .. } = run.probes.as_mut().unwrap();
    let own = rounds.iter_mut().flat_map(|round| &mut round.replica_times);
    for (times, i) in own.filter(|times| times.broker.0 == 2).zip(0..) {
        times.at_s = Seconds(0.3 * i as f64);
        for read in [&mut times.first, &mut times.cached] {
            read.total = read.total.min(Millis(10.0));
        }
        if i % 5 == 0 && i / 5 < count {
            times.first.total += Millis(205.0);
            broker_stats[1].late_pings.push(LatePing {
                at_s: times.at_s + Seconds(0.02),
                ms: Millis(190.0),
                connect_succeeded: true,
                ..LatePing::default()
            });
        }
    }
    run
}

#[test]
fn a_disk_that_holds_a_few_reads_is_storage_and_the_pings_behind_them_are_no_pauses() {
    for count in [3, 6] {
        let run = judged(with_held_reads(count));
        assert_eq!(named_in(&run.verdict), [(2, Cause::STORAGE)]);
        let page = report::render(&run, report::Format::Markdown, &Default::default(), None);
        assert!(
            page.contains("| slow disk reads | - | FAULT") && !page.contains("garbage"),
            "{page}"
        );
    }
    assert_eq!(verdict(&with_held_reads(2)).status, Status::Inconclusive);
}

#[test]
fn one_held_read_is_a_doubt_only_if_the_disk_was_spared_after_it() {
    let mut run = with_held_reads(1);
    assert_eq!(verdict(&run).status, Status::Healthy);
    run.probes.as_mut().unwrap().rounds[1..].iter_mut().for_each(|round| round.fresh = false);
    let held = &mut run.probes.as_mut().unwrap().rounds[0].replica_times;
    held.iter_mut().for_each(|times| times.is_disk_spared = times.broker.0 == 2);
    assert_eq!(verdict(&run).status, Status::Inconclusive);
    run.probes.as_mut().unwrap().rounds[0].replica_times.retain(|times| times.broker.0 == 2);
    assert_eq!(verdict(&run).status, Status::Inconclusive);
}

#[test]
fn a_disk_that_was_spared_after_the_untimed_part_of_a_read_is_a_doubt() {
    let mut run = with_held_reads(0);
    let rounds = &mut run.probes.as_mut().unwrap().rounds;
    rounds[1..].iter_mut().for_each(|round| round.fresh = false);
    rounds[0].is_cut = true;
    rounds[0].replica_times.iter_mut().for_each(|it| it.is_disk_spared = it.broker.0 == 2);
    assert_eq!(verdict(&run).status, Status::Inconclusive);
}

#[test]
fn one_broker_is_told_to_get_a_peer_and_not_more_time() {
    let run = judged(run(1, 1, 0, 1, |_| Extra::default()));
    let page = report::render(&run, report::Format::Markdown, &Default::default(), None);
    assert!(
        page.contains("no peer to be held against") && !page.contains("Measure again"),
        "{page}"
    );
}

#[test]
fn a_repaired_disk_is_fixed_although_its_larger_reads_take_as_long() {
    let mut before = run(3, 3, 0, 1, only(2, Extra { disk: 14.0, ..late(0.0) }));
    let rounds = before.probes.as_mut().unwrap().rounds.iter_mut();
    for times in rounds.flat_map(|round| &mut round.replica_times) {
        (times.first.bytes, times.cached.bytes) = (128 << 10, 128 << 10);
    }
    let before = judged(before);
    let fate = |disk| {
        let after = judged(run(3, 3, 0, 2, |_| Extra { disk, ..late(0.0) }));
        compare::runs(&before, &after, DEFAULT_CHANGE_RATIO).faults[0].fate
    };
    // Reads from the page cache prove no repair.
    assert_eq!([14.0, 0.0].map(fate), [Fate::Fixed, Fate::Unknown]);
}

#[test]
fn a_certificate_warns_for_two_weeks_and_goes_on_to_while_it_is_accepted() {
    let with_hours_left = |hours: Option<i64>| {
        let mut run = run(3, 3, 0, 1, |_| Extra::default());
        let expires = hours.map(|hours| run.started_at + jiff::SignedDuration::from_hours(hours));
        run.probes.as_mut().unwrap().broker_stats[1].certificate_expires = expires;
        let Run { verdict, warnings, .. } = judged(run);
        let warns = warnings.iter().any(|warning| warning.code == WarningCode::Certificate);
        (verdict.status, warns, verdict.summary.contains("certificate"))
    };
    assert_eq!(with_hours_left(None), (Status::Healthy, false, false));
    assert!(matches!(with_hours_left(Some(14 * 24 + 1)), (Status::Healthy, false, _)));
    assert!(matches!(with_hours_left(Some(14 * 24)), (Status::Healthy, true, _)));
    assert!(matches!(with_hours_left(Some(-1)), (Status::Healthy, true, _)));
}
