//! Verdicts on made-up runs of `perf`.

use crate::cli::judge::{judged, merged};
use crate::model::testing::{Shape, perf_run};
use crate::model::{
    Cause, CheckOutcome, Finding, Latency, Millis, Run, SavedCheck, Seconds, Status, TcpFigures,
    Verdict,
};

fn judge(run: &Run) -> Verdict {
    judged(run.clone()).verdict
}

fn verdict(shapes: &[Shape]) -> Verdict {
    judge(&perf_run(shapes))
}

/// The status and the brokers accused.
fn outcome(shapes: &[Shape]) -> (Status, Vec<i32>) {
    let verdict = verdict(shapes);
    (verdict.status, verdict.findings.iter().filter_map(Finding::accused).map(|id| id.0).collect())
}

fn steady<const N: usize>(ms: [f64; N]) -> [Shape; N] {
    ms.map(Shape::steady)
}

const HEALTHY: (Status, Vec<i32>) = (Status::Healthy, vec![]);
const INCONCLUSIVE: (Status, Vec<i32>) = (Status::Inconclusive, vec![]);

#[test]
fn a_slow_broker_is_named_with_its_ratio_and_the_next_command() {
    let verdict = verdict(&steady([2.0, 22.0, 2.0]));
    assert_eq!(verdict.findings.len(), 1);
    assert!((verdict.findings[0].ratio.unwrap() - 11.0).abs() < 0.5);
    assert!(verdict.summary.starts_with("Broker 2 (kafka-2:9092) is 1"), "{}", verdict.summary);
    assert!(
        verdict
            .summary
            .ends_with("`fetchscope diagnose --bootstrap-server kafka-1:9092 --topic t`.")
    );
}

#[test]
fn significant_is_not_faulty() {
    assert_eq!(outcome(&steady([18.0, 23.4, 20.0])), HEALTHY);
    assert_eq!(outcome(&steady([0.3, 1.5, 0.3])), HEALTHY);
    assert_eq!(outcome(&steady([10.0, 17.0, 10.0])), INCONCLUSIVE);
}

#[test]
fn two_of_five_are_both_named_and_two_of_three_are_not() {
    assert_eq!(outcome(&steady([2.0, 20.0, 2.0, 9.0, 2.0])), (Status::Suspect, vec![2, 4]));
    assert_eq!(outcome(&steady([2.0, 20.0, 20.0])), INCONCLUSIVE);
}

#[test]
fn larger_responses_are_not_slower_hardware() {
    let small = Shape { bytes: 20_000, ..Shape::steady(0.4) };
    assert_eq!(outcome(&[small, Shape::steady(9.0), small]), INCONCLUSIVE);
    assert_eq!(
        outcome(&[small, Shape::steady(9.0), Shape::steady(2.0)]),
        (Status::Suspect, vec![2])
    );
    let slow_and_small = Shape { bytes: 20_000, ..Shape::steady(20.0) };
    assert_eq!(
        outcome(&[slow_and_small, Shape::steady(2.0), Shape::steady(2.0)]),
        (Status::Suspect, vec![1])
    );
}

#[test]
fn a_broker_without_data_is_never_slow() {
    for fetches in [0, 2] {
        let verdict = verdict(&[
            Shape::steady(2.0),
            Shape { fetches, ..Shape::steady(500.0) },
            Shape::steady(2.0),
        ]);
        assert_eq!((verdict.status, verdict.findings), (Status::Inconclusive, vec![]));
        assert!(verdict.summary.contains("too little data for broker 2"));
    }
    assert_eq!(outcome(&steady([50.0])), INCONCLUSIVE);
}

#[test]
fn two_slow_partitions_of_fifty_are_named_and_their_broker_is_not() {
    let many = Shape { partitions: 50, ..Shape::steady(2.0) };
    let verdict =
        verdict(&[many, Shape { time: |i, ms| if i % 50 < 2 { 200.0 } else { ms }, ..many }, many]);
    let blamed: Vec<_> = verdict.findings.iter().map(|f| (f.partition, f.cause.clone())).collect();
    assert_eq!(blamed, [(Some(50), Cause::PARTITION), (Some(51), Cause::PARTITION)]);
}

#[test]
fn a_long_tail_is_found_behind_a_normal_median() {
    let lossy = Shape { time: |i, ms| if i % 49 == 0 { 232.0 } else { ms }, ..Shape::steady(20.0) };
    assert_eq!(
        outcome(&[Shape::steady(18.0), lossy, Shape::steady(18.0)]),
        (Status::Suspect, vec![2])
    );
    assert_eq!(outcome(&[lossy, lossy, lossy]), HEALTHY);
}

#[test]
fn one_bad_moment_accuses_nobody() {
    let pause = Shape { time: |i, ms| if i == 300 { 900.0 } else { ms }, ..Shape::steady(2.0) };
    let burst = Shape {
        time: |i, ms| if (300..308).contains(&i) { 70.0 } else { ms },
        ..Shape::steady(2.0)
    };
    let brief = Shape { fetches: 8, ..Shape::steady(10.0) };
    for (shape, expected) in [(pause, HEALTHY), (burst, INCONCLUSIVE), (brief, INCONCLUSIVE)] {
        assert_eq!(outcome(&[Shape::steady(2.0), shape, Shape::steady(2.0)]), expected);
    }
}

#[test]
fn a_quota_is_no_accusation() {
    let mut run = perf_run(&steady([2.0, 2.0, 2.0]));
    run.brokers[1].waits.throttled_s = Seconds(1.5);
    let verdict = judge(&run);
    assert_eq!(verdict.findings[0].cause, Cause::THROTTLED);
    assert_eq!(verdict.findings[0].accused(), None);
}

#[test]
fn a_busy_host_accuses_only_a_broker_whose_quickest_fetches_are_slow_too() {
    let waits = Shape { time: |i, ms| if i % 5 == 0 { 4.0 } else { ms }, ..Shape::steady(30.0) };
    for (shape, status) in [(waits, Status::Inconclusive), (Shape::steady(30.0), Status::Suspect)] {
        let mut run = perf_run(&[Shape::steady(10.0), shape, Shape::steady(10.0)]);
        assert_eq!(judge(&run).status, Status::Suspect);
        run.host.stolen_share = Some(0.4);
        assert_eq!(judge(&run).status, status);
    }
}

#[test]
fn a_queue_at_a_set_rate_does_not_magnify_a_small_difference() {
    for (served, status) in [(13.0, Status::Inconclusive), (40.0, Status::Suspect)] {
        let mut run = perf_run(&steady([10.0, 900.0, 10.0]));
        run.settings.options.rate = Some(100 << 20);
        for (row, ms) in run.brokers.iter_mut().zip([10.0, served, 10.0]) {
            row.first_byte_ms = Some(Latency::of([ms; 1000]));
            row.transfer_ms = Some(Latency::of([0.0; 1000]));
        }
        run.bring_up_to_date();
        assert_eq!(judge(&run).status, status);
    }
}

#[test]
fn every_broker_has_an_outcome_of_every_check() {
    let verdict = verdict(&[
        Shape::steady(2.0),
        Shape::steady(22.0),
        Shape::steady(2.0),
        Shape { fetches: 0, ..Shape::steady(2.0) },
    ]);
    let of = |id| verdict.checks.iter().filter(move |check| check.broker.0 == id);
    let names = |id| Vec::from_iter(of(id).map(|check| &check.check));
    assert!((2..=4).all(|id| names(id) == names(1)));
    let slow_fetches = |id| of(id).find(|check| check.check == "slow_fetches").unwrap().outcome;
    assert_eq!(
        [1, 2, 4].map(slow_fetches),
        [CheckOutcome::Clear, CheckOutcome::Proven, CheckOutcome::Untested]
    );
    assert!(verdict.checks.iter().all(|check| !check.detail.is_empty()));
}

#[test]
fn healthy_says_what_was_ruled_out_and_what_was_not_tested() {
    let verdict = verdict(&steady([2.0; 3]));
    assert_eq!((verdict.status, verdict.doubts.len()), (Status::Healthy, 0));
    insta::assert_snapshot!(verdict.summary);
}

#[test]
fn all_doubts_are_shown_even_beside_a_finding() {
    let no_data = Shape { fetches: 0, ..Shape::steady(2.0) };
    let [fine, doubtful, slow] = steady([10.0, 17.0, 90.0]);
    let verdict = verdict(&[fine, doubtful, slow, no_data, fine, fine]);
    assert_eq!(verdict.findings.len(), 1);
    for broker in ["broker 2", "broker 4"] {
        assert!(
            verdict.doubts.iter().any(|doubt| doubt.to_lowercase().contains(broker)),
            "{:?}",
            verdict.doubts
        );
    }
}

#[test]
fn a_panic_in_the_verdict_keeps_what_was_measured() {
    let run = crate::cli::judge::judged_by(perf_run(&[Shape::steady(2.0); 3]), |_| {
        panic!("a bug in a rule")
    });
    assert!(run.is_incomplete() && run.warnings[0].message.contains("a bug in a rule"));
    assert_eq!((run.verdict.status, run.totals.volume.records), (Status::Inconclusive, 3000));
}

#[test]
fn a_quota_is_found_however_many_lanes_stay_idle() {
    let mut run = perf_run(&[Shape { partitions: 1, ..Shape::steady(2.0) }; 3]);
    run.settings.options.concurrency = 16;
    run.brokers[1].waits.throttled_s = run.brokers[1].active_s * 0.9;
    assert_eq!(
        crate::cli::judge::judged(run).verdict.findings[0].cause,
        crate::model::Cause::THROTTLED
    );
}

#[test]
fn a_broker_whose_data_moved_to_tiered_storage_meanwhile_is_not_accused() {
    let mut run = perf_run(&[Shape::steady(2.0), Shape::steady(20.0), Shape::steady(2.0)]);
    run.partitions[2].became_remote = true;
    let verdict = crate::cli::judge::judged(run).verdict;
    assert!(verdict.findings.is_empty() && verdict.summary.contains("tiered storage"));
}

#[test]
fn packets_out_of_order_name_loss_only_where_the_peers_have_none() {
    let with = |reordered: [u64; 3], fetches| {
        let mut run = perf_run(&steady([2.0; 3]));
        for (row, reordered_fetches) in run.brokers.iter_mut().zip(reordered) {
            let (packets, out_of_order) = (120 * fetches, 30 * reordered_fetches);
            let rtt_ms = Millis(0.03);
            row.tcp = Some(TcpFigures {
                fetches,
                reordered_fetches,
                packets,
                out_of_order,
                rtt_ms,
                receive_window: None,
            });
        }
        let verdict = judge(&run);
        let of_loss = |it: &&SavedCheck| it.broker.0 == 2 && it.check == "loss_from_broker";
        (verdict.status, verdict.checks.iter().find(of_loss).unwrap().outcome)
    };
    assert_eq!(with([0, 19, 1], 20), (Status::Suspect, CheckOutcome::Proven));
    assert_eq!(with([0, 8, 0], 20), (Status::Inconclusive, CheckOutcome::Doubtful));
    assert_eq!(with([0, 5, 0], 5), (Status::Inconclusive, CheckOutcome::Doubtful));
    assert_eq!(with([0, 2, 0], 20), (Status::Healthy, CheckOutcome::Clear));
    assert_eq!(with([3, 19, 4], 20), (Status::Healthy, CheckOutcome::Untested));
}

#[test]
fn single_late_packets_and_the_loss_of_one_of_two_clients_name_no_broker() {
    let with = |label: &str, reordered_fetches, out_of_order| {
        let mut run = perf_run(&steady([2.0; 3]));
        let (fetches, packets, rtt_ms) = (100, 70_000, Millis(0.1));
        let sound = TcpFigures {
            fetches,
            reordered_fetches: 0,
            packets,
            out_of_order: 0,
            rtt_ms,
            receive_window: None,
        };
        run.brokers.iter_mut().for_each(|row| row.tcp = Some(sound));
        run.brokers[1].tcp = Some(TcpFigures { reordered_fetches, out_of_order, ..sound });
        run.host.name = Some(label.into());
        run
    };
    assert_eq!(judge(&with("a", 100, 3000)).status, Status::Suspect);
    assert_eq!(judge(&with("a", 60, 60)).status, Status::Inconclusive);
    let both = merged(vec![with("a", 100, 3000), with("b", 10, 30)]).unwrap();
    assert_eq!(both.verdict.status, Status::Inconclusive);
}
