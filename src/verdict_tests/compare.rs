//! Comparisons of made-up runs.

use crate::analysis::compare::{self, DEFAULT_CHANGE_RATIO};
use crate::cli::judge::judged;
use crate::model::ChangeStatus::{self, Better, Same, Unknown, Worse};
use crate::model::testing::{Shape, perf_run};
use crate::model::{
    BrokerId, Comparison, Fate, Latency, Millis, PartitionOutcome, Run, ScenarioResult, Step,
};
use crate::report::compare::comparison;

fn run(ms: [f64; 3]) -> Run {
    judged(perf_run(&ms.map(Shape::steady)))
}

fn scenario(steps: &[(&str, [f64; 3])]) -> ScenarioResult {
    let step = |&(name, ms): &(&str, _)| Step {
        name: name.into(),
        repeat: 1,
        run: Some(run(ms)),
        ..Step::default()
    };
    ScenarioResult {
        complete: true,
        steps: steps.iter().map(step).collect(),
        ..ScenarioResult::default()
    }
}

fn compared(before: &Run, after: &Run) -> Comparison {
    comparison(compare::runs(before, after, DEFAULT_CHANGE_RATIO), "before".into(), "after".into())
}

fn rows(comparison: &Comparison) -> Vec<ChangeStatus> {
    comparison.brokers.iter().map(|change| change.status).collect()
}

/// The status, and each fault's broker and fate.
fn fates(comparison: &Comparison) -> (ChangeStatus, Vec<(i32, Fate)>) {
    let faults = comparison.faults.iter().map(|fault| (fault.broker.unwrap().0, fault.fate));
    (comparison.verdict.status, faults.collect())
}

const FAULTY: [f64; 3] = [2.0, 32.0, 2.0];

#[test]
fn a_repair_is_fixed_and_its_reverse_is_new() {
    let healthy = run([2.4, 2.0, 1.7]);
    let repair = compared(&run(FAULTY), &healthy);
    assert_eq!(fates(&repair), (Better, vec![(2, Fate::Fixed)]));
    assert_eq!(rows(&repair), [Same, Better, Same]);
    let damage = compared(&healthy, &run(FAULTY));
    assert_eq!(fates(&damage), (Worse, vec![(2, Fate::New)]));
    assert_eq!(rows(&damage), [Same, Worse, Same]);
}

#[test]
fn another_cluster_repairs_and_breaks_nothing() {
    let of = |cluster: Option<&str>, host: &str, ms| {
        let mut run = run(ms);
        run.topology.cluster_id = cluster.map(String::from);
        run.topology.brokers = run.brokers.iter().map(|row| row.broker.clone()).collect();
        run.topology.brokers.iter_mut().for_each(|broker| broker.address.host = host.into());
        run
    };
    for (first, second) in [(Some("a"), Some("b")), (Some("a"), None), (None, None)] {
        let faulty = of(first, "one", FAULTY);
        let healthy = of(second, "other", [2.0; 3]);
        for comparison in [compared(&faulty, &healthy), compared(&healthy, &faulty)] {
            assert_eq!(
                (fates(&comparison), rows(&comparison)),
                ((Unknown, vec![]), vec![Unknown; 3])
            );
        }
    }
    let moved = compared(&of(Some("a"), "one", FAULTY), &of(Some("a"), "other", [2.0; 3]));
    assert_eq!(fates(&moved), (Better, vec![(2, Fate::Fixed)]));
}

#[test]
fn small_changes_are_the_same() {
    assert_eq!(fates(&compared(&run([18.0; 3]), &run([23.4; 3]))), (Same, vec![]));
    assert_eq!(fates(&compared(&run([0.2; 3]), &run([0.7; 3]))), (Same, vec![]));
}

#[test]
fn a_fault_that_has_only_shrunk_is_not_repaired() {
    let comparison = compared(&run([2.0, 70.0, 2.0]), &run(FAULTY));
    assert_eq!(fates(&comparison), (Same, vec![(2, Fate::Remains)]));
    assert_eq!(rows(&comparison), [Same, Better, Same]);
    assert!(
        comparison.verdict.summary.starts_with("Not repaired"),
        "{}",
        comparison.verdict.summary
    );
}

#[test]
fn a_fault_that_follows_a_swapped_cable_has_moved() {
    let comparison = compared(&run(FAULTY), &run([2.0, 2.0, 32.0]));
    assert_eq!(fates(&comparison), (Worse, vec![(2, Fate::Moved)]));
    assert_eq!(comparison.faults[0].moved_to, Some(BrokerId(3)));
    assert!(
        comparison.verdict.summary.starts_with("Not repaired"),
        "{}",
        comparison.verdict.summary
    );
}

#[test]
fn a_fault_may_have_moved_to_a_broker_with_too_little_data() {
    let sparse = Shape { fetches: 4, ..Shape::steady(32.0) };
    let after = judged(perf_run(&[Shape::steady(2.0), Shape::steady(2.0), sparse]));
    let verdict = compared(&run(FAULTY), &after).verdict;
    assert_eq!(verdict.status, Unknown);
    assert!(verdict.summary.contains("may have moved to broker 3"), "{}", verdict.summary);
}

#[test]
fn one_repair_of_two_is_not_better() {
    let five = |ms: [f64; 5]| judged(perf_run(&ms.map(Shape::steady)));
    let comparison =
        compared(&five([2.0, 30.0, 2.0, 30.0, 2.0]), &five([2.0, 2.0, 2.0, 30.0, 2.0]));
    assert_eq!(fates(&comparison), (Same, vec![(4, Fate::Remains), (2, Fate::Fixed)]));
}

#[test]
fn a_fault_remains_when_its_peers_have_become_as_slow() {
    assert_eq!(fates(&compared(&run(FAULTY), &run([32.0; 3]))), (Worse, vec![(2, Fate::Remains)]));
}

#[test]
fn a_fault_that_slow_peers_had_hidden_is_not_new() {
    assert_eq!(
        fates(&compared(&run([2.0, 32.0, 32.0]), &run(FAULTY))),
        (Same, vec![(2, Fate::Remains)])
    );
}

#[test]
fn slower_peers_are_excused_only_if_the_total_rate_held() {
    let faulty = run([1.4, 71.5, 1.0]);
    assert_eq!(compared(&faulty, &run([5.7; 3])).verdict.status, Worse);
    let shared = compared(&run([2.2, 71.5, 2.2]), &run([3.6; 3]));
    assert_eq!(fates(&shared), (Better, vec![(2, Fate::Fixed)]));
    assert_eq!(rows(&shared), [Unknown, Better, Unknown]);
    assert!(shared.brokers[0].shared_load);
}

#[test]
fn no_row_is_labelled_against_its_own_figures() {
    let times = [0.8, 1.4, 2.2, 3.6, 9.0, 40.0];
    let mut random = fastrand::Rng::with_seed(1);
    let mut any_run = || {
        let shape = |_| Shape { fetches: 200, ..Shape::steady(random.choice(times).unwrap()) };
        judged(perf_run(&[(); 3].map(shape)))
    };
    for _ in 0..60 {
        let comparison = compared(&any_run(), &any_run());
        for row in comparison.brokers.iter().chain(&comparison.partitions) {
            let [old, new] =
                [&row.before, &row.after].map(|side| side.service_ms.median().unwrap());
            let has_moved =
                old.max(new) / old.min(new) > 1.5 && old.max(new) - old.min(new) > Millis(1.0);
            let agrees = match row.status {
                Better => new < old,
                Worse => new > old,
                Same => !has_moved,
                Unknown => row.why.is_some(),
            };
            assert!(agrees && row.broker.is_some(), "{old} to {new} is {:?}", row.status);
        }
        let is_present = |fate| [Fate::Remains, Fate::Moved, Fate::New].contains(&fate);
        assert!(
            comparison.verdict.status != Better
                || !comparison.faults.iter().any(|fault| is_present(fault.fate))
        );
    }
}

#[test]
fn a_new_tail_is_worse_behind_the_same_median() {
    let lossy = Shape { time: |i, ms| if i % 49 == 0 { 232.0 } else { ms }, ..Shape::steady(20.0) };
    let comparison = compared(&perf_run(&[Shape::steady(20.0)]), &perf_run(&[lossy]));
    assert_eq!(comparison.verdict.status, Worse);
    assert!(comparison.verdict.summary.contains("p99"), "{}", comparison.verdict.summary);
}

#[test]
fn the_queue_of_a_set_rate_is_no_part_of_the_fetch_time() {
    let paced = |ms: [f64; 3], queue_ms: f64| {
        let mut run = perf_run(&ms.map(Shape::steady));
        run.settings.options.rate = Some(50 << 20);
        let row = &mut run.brokers[1];
        row.service_ms =
            Some(std::mem::replace(&mut row.fetch_ms, Latency::of([ms[1] + queue_ms; 1000])));
        judged(run)
    };
    let comparison = compared(&paced(FAULTY, 1255.0), &paced([2.0; 3], 0.0));
    let row = &comparison.brokers[1];
    assert!((30.0..34.0).contains(&row.before.service_ms.median().unwrap().0));
    assert_eq!(row.before.with_queue_ms.as_ref().unwrap().median(), Some(Millis(1287.0)));
    assert!(!comparison.verdict.summary.contains("1,287"), "{}", comparison.verdict.summary);
}

#[test]
fn a_fault_in_any_repeat_of_a_step_counts() {
    let repeated =
        |repeats: &[[f64; 3]]| scenario(&Vec::from_iter(repeats.iter().map(|&ms| ("read", ms))));
    let fates_after = |after: &[[f64; 3]]| {
        let changes =
            compare::scenarios(&repeated(&[FAULTY; 3]), &repeated(after), DEFAULT_CHANGE_RATIO);
        fates(&comparison(changes, "before".into(), "after".into()))
    };
    assert_eq!(fates_after(&[[2.0; 3]; 3]), (Better, vec![(2, Fate::Fixed)]));
    assert_eq!(fates_after(&[[2.0; 3], FAULTY, [2.0; 3]]), (Same, vec![(2, Fate::Remains)]));
}

#[test]
fn other_settings_are_warned_of_and_no_data_is_unknown() {
    let mut other = run([2.0; 3]);
    other.settings.options.fetch_size = 5;
    other.partitions[0].next_offset = Some(9);
    assert!(
        compared(&run([2.0; 3]), &other).warnings[0].message.contains("fetch size and offsets")
    );
    let empty = perf_run(&[Shape { fetches: 1, ..Shape::steady(2.0) }]);
    assert_eq!(compared(&empty, &empty).verdict.status, Unknown);
}

#[test]
fn a_broker_that_is_silent_or_gone_afterwards_never_passes() {
    let mut after = run([2.0; 3]);
    after.partitions[5].outcome = PartitionOutcome::Stalled;
    assert_eq!(compared(&run(FAULTY), &after).verdict.status, Worse);
    let gone = compared(&run(FAULTY), &perf_run(&[Shape::steady(2.0)]));
    assert_eq!(fates(&gone), (Unknown, vec![(2, Fate::Unknown)]));
}

#[test]
fn stalls_that_a_peers_bad_moment_hides_are_not_fixed() {
    let fine = Shape::steady(2.0);
    let stalling = Shape { time: |i, ms| if i % 49 == 0 { 230.0 } else { ms }, ..fine };
    let burst = Shape { time: |i, ms| if (300..315).contains(&i) { 100.0 } else { ms }, ..fine };
    let before = judged(perf_run(&[fine, stalling, fine]));
    let comparison = compared(&before, &judged(perf_run(&[fine, stalling, burst])));
    assert_eq!(fates(&comparison).1, [(2, Fate::Unknown)]);
}

#[test]
fn a_step_that_the_second_result_lacks_fixes_nothing() {
    let before = scenario(&[("cold", FAULTY), ("cached", [2.0; 3])]);
    let changes =
        compare::scenarios(&before, &scenario(&[("cached", [2.0; 3])]), DEFAULT_CHANGE_RATIO);
    assert_eq!(changes.status, Unknown);
}

#[test]
fn a_broker_that_responds_again_but_was_hardly_read_leaves_a_doubt() {
    let fine = Shape::steady(2.0);
    let mut before = perf_run(&[fine, Shape { fetches: 0, ..fine }, fine]);
    before.partitions[2].outcome = PartitionOutcome::Stalled;
    let after = perf_run(&[fine, Shape { fetches: 3, ..Shape::steady(2000.0) }, fine]);
    assert!(compare::runs(&judged(before), &judged(after), DEFAULT_CHANGE_RATIO).has_doubts_after);
}

#[test]
fn a_row_with_a_few_new_stalls_is_not_called_the_same() {
    let brief = Shape { fetches: 50, ..Shape::steady(10.0) };
    let stalling = Shape { time: |i, ms| if i % 25 == 0 { 220.0 } else { ms }, ..brief };
    let comparison = compared(&perf_run(&[brief]), &perf_run(&[stalling]));
    assert_eq!(rows(&comparison), [Unknown]);
}
