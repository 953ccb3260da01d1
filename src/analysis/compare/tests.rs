use super::*;
use crate::model::testing::{Shape, perf_run};

fn run(ms: [f64; 3]) -> Run {
    perf_run(&ms.map(Shape::steady))
}

fn statuses(before: &Run, after: &Run) -> (ChangeStatus, Vec<ChangeStatus>) {
    let comparison = runs(before, after, DEFAULT_RATIO);
    (comparison.verdict.status, comparison.brokers.iter().map(|change| change.status).collect())
}

#[test]
fn a_repair_is_better_and_its_reverse_is_worse() {
    use ChangeStatus::*;
    let (faulty, healthy) = (run([2.0, 22.0, 2.0]), run([2.4, 2.0, 1.7]));
    assert_eq!(statuses(&faulty, &healthy), (Better, vec![Same, Better, Same]));
    assert_eq!(statuses(&healthy, &faulty), (Worse, vec![Same, Worse, Same]));
    assert_eq!(statuses(&run([18.0; 3]), &run([23.4; 3])).0, Same);
    assert_eq!(statuses(&run([0.2; 3]), &run([0.7; 3])).0, Same);
    let [low, high] = runs(&healthy, &faulty, DEFAULT_RATIO).brokers[1].interval.unwrap();
    assert!(9.0 < low && low < 11.0 && 11.0 < high && high < 13.0);
}

#[test]
fn peers_that_only_share_this_host_again_are_not_worse_but_a_new_fault_is() {
    let faulty = run([1.0, 40.0, 1.0]);
    assert_eq!(statuses(&faulty, &run([3.0; 3])).0, ChangeStatus::Better);
    assert_eq!(statuses(&faulty, &run([1.0, 1.0, 9.0])).0, ChangeStatus::Worse);
}

#[test]
fn a_new_tail_is_worse_behind_the_same_median() {
    let lossy = Shape { time: |i, ms| if i % 49 == 0 { 232.0 } else { ms }, ..Shape::steady(20.0) };
    let comparison = runs(&perf_run(&[Shape::steady(20.0)]), &perf_run(&[lossy]), DEFAULT_RATIO);
    assert!(
        comparison.verdict.summary.contains("worse: its p99"),
        "{}",
        comparison.verdict.summary
    );
}

#[test]
fn other_settings_are_warned_of_and_no_data_is_unknown() {
    let mut other = run([2.0; 3]);
    (other.settings.options.fetch_size, other.partitions[0].next_offset) = (5, Some(9));
    assert!(
        runs(&run([2.0; 3]), &other, DEFAULT_RATIO).warnings[0]
            .message
            .contains("fetch size and offsets")
    );
    let empty = perf_run(&[Shape { fetches: 1, ..Shape::steady(2.0) }]);
    assert_eq!(statuses(&empty, &empty).0, ChangeStatus::Unknown);
}

#[test]
fn a_broker_that_is_silent_or_gone_afterwards_never_passes() {
    let (faulty, mut after) = (run([2.0, 22.0, 2.0]), run([2.0; 3]));
    after.partitions[5].outcome = crate::model::PartitionOutcome::Stalled;
    assert_eq!(statuses(&faulty, &after).0, ChangeStatus::Worse);
    assert_eq!(statuses(&faulty, &perf_run(&[Shape::steady(2.0)])).0, ChangeStatus::Unknown);
}
