//! What load and settings explain.

use super::{at, send_buffer, with_disks, with_profiles};
use crate::cli::judge::judged;
use crate::model::{BatchCount, Cause, LatePing, Latency, Millis, Profile, Seconds};
use crate::report::{Format, render};
use crate::verdict_tests::diagnose::{Extra, late, named, run};
use crate::verdict_tests::network::{busy_pings, probes};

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
