//! Verdicts on made-up screenings of 60 brokers, with a close look at the first 12.

use super::diagnose::{Extra, late, named, run, verdict};
use crate::analysis::compare::DEFAULT_CHANGE_RATIO;
use crate::analysis::screening::standing_out;
use crate::analysis::{assess, compare};
use crate::model::{BrokerId, Cause, CheckOutcome, Fate, Millis, Run, Status};

/// Each broker has three rounds for each of `passes`.
fn screening(passes: usize, seed: u64, extra: impl Fn(i32) -> Extra) -> Run {
    let mut screening = run(60, 3, 0, seed, extra);
    screening.probes.as_mut().unwrap().rounds.truncate(60 * passes);
    screening
}

fn followed(screening: Run, extra: impl Fn(i32) -> Extra) -> Run {
    Run { close_look: Some(Box::new(run(12, 3, 0, 99, extra))), ..screening }
}

fn delayed(broker: i32) -> impl Fn(i32) -> Extra {
    move |id| late(if id == broker { 5.0 } else { 0.0 })
}

fn healthy(_: i32) -> Extra {
    Extra::default()
}

#[test]
fn a_delay_or_a_single_lost_packet_brings_a_close_look() {
    for seed in 0..20 {
        let mut screening = screening(1, seed, delayed(41));
        let read = &mut screening.probes.as_mut().unwrap().rounds[16].replica_times[0];
        assert_eq!(read.broker, BrokerId(17));
        read.cached.in_order = Some(100);
        read.cached.hole = Some(Millis(1.0));
        let first = standing_out(&screening).into_iter().take(10).map(|id| id.0);
        assert_eq!(first.filter(|id| [17, 41].contains(id)).count(), 2, "seed {seed}");
    }
}

#[test]
fn healthy_says_which_brokers_were_only_screened() {
    let verdict = verdict(&followed(screening(2, 1, healthy), healthy));
    assert_eq!(verdict.status, Status::Healthy, "{}", verdict.summary);
    assert!(verdict.summary.contains("on 60 brokers; all were screened, and 12 examined closely"));
    let latency = |broker| {
        let mut checks = verdict.checks.iter();
        checks.find(|check| check.broker == BrokerId(broker) && check.check == "latency").unwrap()
    };
    assert_eq!(latency(12).outcome, CheckOutcome::Clear);
    assert!(latency(13).detail.starts_with("only screened"), "{:?}", latency(13));
}

#[test]
fn a_screening_that_missed_brokers_or_had_no_close_look_is_inconclusive() {
    assert_eq!(assess(&screening(2, 1, healthy)).status(), Status::Inconclusive);
    let mut cut_short = screening(1, 1, healthy);
    cut_short.probes.as_mut().unwrap().rounds.truncate(40);
    let verdict = verdict(&followed(cut_short, healthy));
    assert_eq!(verdict.status, Status::Inconclusive);
    assert!(verdict.summary.contains("fewer than 3 rounds"), "{}", verdict.summary);
}

#[test]
fn the_close_look_names_a_fault_and_doubts_one_that_has_gone() {
    let fault = [(5, Cause::LATENCY)];
    assert_eq!(named(&followed(screening(1, 1, delayed(5)), delayed(5))), fault);
    assert_eq!(named(&followed(screening(1, 1, healthy), delayed(5))), fault);
    let gone = verdict(&followed(screening(3, 1, delayed(5)), healthy));
    assert_eq!(gone.status, Status::Inconclusive);
    assert!(gone.summary.contains("broker 5 may have added latency"), "{}", gone.summary);
}

#[test]
fn more_faults_than_the_close_look_holds_are_named_or_doubted() {
    let two = |id| late(if id == 5 || id == 50 { 5.0 } else { 0.0 });
    let proven = followed(screening(3, 1, two), two);
    assert_eq!(named(&proven), [(5, Cause::LATENCY), (50, Cause::LATENCY)]);
    let doubts = verdict(&followed(screening(1, 1, two), two)).doubts;
    assert!(doubts.iter().any(|doubt| doubt.starts_with("broker 50 may have")), "{doubts:?}");
}

#[test]
fn only_a_close_look_proves_a_repair() {
    let fates = |broker| {
        let before = followed(screening(3, 1, delayed(broker)), delayed(broker));
        let after = followed(screening(2, 2, healthy), healthy);
        let changes = compare::runs(&before, &after, DEFAULT_CHANGE_RATIO);
        Vec::from_iter(changes.faults.iter().map(|fault| fault.fate))
    };
    assert_eq!(fates(5), [Fate::Fixed]);
    assert_eq!(fates(50), [Fate::Unknown]);
}
