//! A round trip is a figure, and a fault only against racks, a limit or the past.

use super::{at, read, with_disks};
use crate::analysis::compare;
use crate::analysis::watch::Past;
use crate::cli::judge::{judged, judged_after};
use crate::model::{BrokerId, Cause, Fate, Flow, Millis, Run, Seconds, Status};
use crate::verdict_tests::diagnose::{late, named, run, verdict};
use crate::verdict_tests::network::probes;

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
