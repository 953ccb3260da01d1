//! The detector on simulated probes.

use super::*;
use crate::model::{Cause, Millis, Read, SentPackets, Upload};

const TICK: f64 = 0.25;

/// What is wrong with a broker at one moment.
#[derive(Clone, Copy, Default)]
struct Fault {
    delay_ms: f64,
    /// Whether TCP connects are delayed too.
    in_network: bool,
    frozen_until: f64,
    /// The share of the reads with a hole.
    lossy_reads: f64,
    is_down: bool,
}

/// Three brokers for `seconds`. Returns all incidents, as brokers, cause, start and end.
fn watch(seconds: f64, fault: impl Fn(i32, f64) -> Fault) -> Vec<(Vec<i32>, Cause, f64, f64)> {
    let mut random = fastrand::Rng::with_seed(7);
    // With the time at which each arrives.
    let mut samples = Vec::new();
    for broker in 1..=3 {
        let mut add = |at: f64, ms: f64, seen| {
            let sample = WatchSample { broker: BrokerId(broker), at: Seconds(at), seen };
            samples.push((at + ms / 1000.0, sample));
        };
        let (mut at, mut is_read) = (f64::from(broker) / 50.0, false);
        while at < seconds {
            let now = fault(broker, at);
            let ms = 1.0 + random.f64() + now.delay_ms + 1000.0 * (now.frozen_until - at).max(0.0);
            let total = Millis(ms);
            is_read = !is_read;
            if now.is_down {
                add(at, 0.0, Seen::Failed("refused".into()));
                at += 1.0;
                continue;
            }
            for waited in (1..(ms / 250.0).ceil() as u32).map(|ticks| f64::from(ticks) * 250.0) {
                add(at, waited, Seen::Waiting(Millis(waited)));
            }
            if ms > 300.0 {
                let time = if now.in_network { ms } else { 1.0 };
                add(at + 0.26, time, Seen::Handshake(Some(Millis(time))));
            }
            add(at, ms, Seen::Ping { time: total, retransmitted: false });
            let hole = (random.f64() < now.lossy_reads).then_some(Millis(1.0));
            let read =
                Read { total, hole, packets: Some(46), in_order: Some(40), ..Read::default() };
            let packets = Some(SentPackets { sent: 40, ..SentPackets::default() });
            let upload = Upload { bytes: 1, total, packets };
            add(
                at,
                ms,
                if is_read { Seen::Read(read, Some(Millis(1.0))) } else { Seen::Upload(upload) },
            );
            at += TICK.max(ms / 1000.0);
        }
    }
    samples.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut detector = Detector::default();
    let mut found = Vec::new();
    for (now, sample) in &samples {
        detector.add(sample);
        found.extend(detector.incidents(Seconds(*now)).finished);
    }
    found.extend(detector.incidents(Seconds(seconds)).current);
    let brief = |it: Incident| {
        (it.brokers.iter().map(|id| id.0).collect(), it.symptom.cause(), it.start.0, it.end.0)
    };
    found.into_iter().map(brief).collect()
}

/// `fault` on `brokers` from second 30 until `end`.
fn from_30(brokers: &[i32], end: f64, fault: Fault) -> impl Fn(i32, f64) -> Fault {
    move |id, at| {
        if brokers.contains(&id) && (30.0..end).contains(&at) { fault } else { Fault::default() }
    }
}

#[test]
fn each_fault_is_one_event_with_its_cause_and_its_times() {
    let none = Fault::default();
    for end in [32.0, 36.0, 200.0] {
        for (cause, fault) in [
            (Cause::LATENCY, Fault { delay_ms: 20.0, ..none }),
            (Cause::LATENCY, Fault { delay_ms: 400.0, ..none }),
            (Cause::LATENCY, Fault { delay_ms: 1200.0, in_network: true, ..none }),
            (Cause::PAUSES, Fault { frozen_until: end, ..none }),
            (Cause::LOSS, Fault { lossy_reads: 1.0, ..none }),
            (Cause::UNREACHABLE, Fault { is_down: true, ..none }),
        ] {
            let found = watch(end + 10.0, from_30(&[2], end, fault));
            let [(brokers, named, start, stop)] = &found[..] else { panic!("{cause}: {found:?}") };
            assert_eq!((&brokers[..], named), (&[2][..], &cause));
            assert!((start - 30.0).abs() < 0.6 && (stop - end).abs() < 0.7, "{found:?}");
        }
    }
}

#[test]
fn what_most_brokers_show_at_once_is_one_event_of_them_all() {
    let found =
        watch(45.0, from_30(&[1, 2, 3], 34.0, Fault { delay_ms: 300.0, ..Fault::default() }));
    assert!(found.len() == 1 && found[0].0 == [1, 2, 3], "{found:?}");
}

#[test]
fn a_short_pause_a_far_broker_and_a_path_that_always_reorders_are_no_events() {
    let none = Fault::default();
    assert_eq!(watch(45.0, from_30(&[2], 30.7, Fault { frozen_until: 30.7, ..none })), []);
    assert_eq!(
        watch(45.0, |id, _| Fault { delay_ms: if id == 2 { 300.0 } else { 0.0 }, ..none }),
        []
    );
    assert_eq!(
        watch(300.0, |id, _| Fault { lossy_reads: [0.02, 0.2, 0.9][id as usize - 1], ..none }),
        []
    );
}

#[test]
fn repeated_short_pauses_are_one_event_without_a_guessed_cause() {
    let found = watch(50.0, |id, at| {
        let is_paused = id == 2 && (30.0..40.0).contains(&at) && at.fract() < 0.45;
        Fault { frozen_until: if is_paused { at.floor() + 0.45 } else { 0.0 }, ..Fault::default() }
    });
    assert!(found.len() == 1 && found[0].1 == Cause::UNKNOWN, "{found:?}");
}

#[test]
fn a_broker_that_comes_back_further_away_gets_a_new_past() {
    let found = watch(60.0, |id, at| Fault {
        is_down: id == 2 && (30.0..35.0).contains(&at),
        delay_ms: if id == 2 && at > 30.0 { 40.0 } else { 0.0 },
        ..Fault::default()
    });
    assert!(found.len() == 1 && found[0].1 == Cause::UNREACHABLE, "{found:?}");
}

#[test]
fn a_broker_that_stays_slower_still_has_its_later_faults_logged() {
    let found = watch(130.0, |id, at| Fault {
        delay_ms: if id == 2 && at > 30.0 { 30.0 } else { 0.0 },
        frozen_until: if id == 2 && at > 110.0 { 113.0 } else { 0.0 },
        ..Fault::default()
    });
    let brief = Vec::from_iter(
        found.into_iter().map(|(_, cause, start, end)| (cause, start.round(), end.round())),
    );
    assert_eq!(brief, [(Cause::PAUSES, 110.0, 113.0), (Cause::LATENCY, 30.0, 130.0)]);
}

#[test]
fn one_closed_connection_and_a_slow_login_are_no_outage() {
    assert_eq!(watch(40.0, from_30(&[2], 30.3, Fault { is_down: true, ..Fault::default() })), []);
}
