//! `perf` on such brokers, and the diagnosis that follows it.

use super::{at, read, send_buffer, with_disks, with_profiles};
use crate::analysis::{compare, needs_diagnosis};
use crate::cli::judge::{judged, merged};
use crate::model::{BrokerId, Cause, Fate, FetchLimit, Millis, Run, Status};
use crate::report::{Format, render};
use crate::verdict_tests::diagnose::{Extra, late, named, run, verdict};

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
