//! `perf` blames what is slow, and nothing else.

use lab::{Fill, number};

use super::*;

/// Small responses, so that the three lanes do not compete for this host's cores.
const LIGHT: &str = "--topic orders --fetch-size 64KiB --duration 2s --loop";

fn medians(run: &Value) -> Vec<f64> {
    rows(&run["brokers"], "fetch_ms").iter().map(|times| number(&times["p50"])).collect()
}

#[test]
fn only_the_delayed_broker_is_named_and_by_its_delay() {
    let lab = lab();
    for engine in ENGINES {
        let clean = perf(&lab, &format!("{LIGHT} {engine}")).exits(0).json();
        assert_eq!(accused(&clean), [0; 0]);
        for delay in [20.0, 200.0] {
            let _fault = lab.delay(2, ms(delay as u64));
            let run = perf(&lab, &format!("{LIGHT} {engine} --check")).exits(3).json();
            let (now, before) = (medians(&run), medians(&clean));
            assert_eq!(accused(&run), [2]);
            for peer in [0, 2] {
                // A busy machine adds to both sides; the accuracy benchmark takes the exact figures.
                assert!(now[1] >= delay && now[1] - now[peer] < delay + 20.0, "{now:?}");
                assert!(now[peer] - before[peer] < delay / 4.0, "{now:?} after {before:?}");
            }
        }
    }
}

#[test]
fn a_frozen_broker_stalls_its_partitions_and_the_others_finish() {
    let lab = lab();
    for engine in ENGINES {
        let _slowed = lab.delay(2, ms(50));
        let running = perf_under_way(&lab, 2, &format!("--topic orders --timeout 2s {engine}"));
        let _frozen = lab.freeze(2);
        let run = running.wait().exits(1).json();
        let outcomes = ["complete", "stalled", "complete"].repeat(2);
        assert_eq!(rows(&run["partitions"], "outcome"), outcomes);
        assert_eq!(run["partitions"][0]["records"], 20_000);
        assert_eq!(accused(&run), [2]);
    }
}

#[test]
fn a_broker_without_data_is_never_slow() {
    let lab = lab();
    lab.topic("lopsided", 3, 1);
    lab.writer(&[]).fill("lopsided", Fill { partitions: 0..2, records: 5000, bytes: 1000 });
    for engine in ENGINES {
        let flags = format!("--topic lopsided --duration 1s --loop --check {engine}");
        let run = perf(&lab, &flags).exits(4).prints("too little data for broker 3").json();
        assert_eq!(accused(&run), [0; 0]);
    }
}

#[test]
fn two_slow_partitions_are_named_and_their_broker_is_not() {
    let lab = lab();
    lab.filled("wide", 150, 1, 400, 1000);
    let _fault = lab.delay_partitions(2, ms(100), &[4, 70]);
    for engine in ENGINES {
        let run = perf(&lab, &format!("--topic wide --fetch-size 64KiB {engine}")).exits(0).json();
        assert_eq!(rows(&run["verdict"]["findings"], "partition"), [4, 70], "{}", run["verdict"]);
    }
}

#[test]
fn tiny_records_leave_no_gaps_and_no_pause_in_a_fetch_time() {
    let lab = lab();
    lab.filled("tiny", 1, 1, 2_000_000, 4);
    for engine in ENGINES {
        let run = perf(&lab, &format!("--topic tiny {engine}")).exits(0).json();
        let broker = &run["brokers"][0];
        assert_eq!(broker["records"], 2_000_000);
        let windows = rows(&broker["series"]["windows"], "records");
        let idle = windows.split(|records| records != 0).map(<[_]>::len).max().unwrap();
        assert!(idle as f64 * number(&broker["series"]["window_s"]) < 0.8, "{windows:?}");
        assert!(number(&broker["fetch_ms"]["max"]) < 400.0);
    }
}

#[test]
fn starting_over_costs_no_long_poll() {
    let lab = lab();
    lab.filled("brief", 1, 1, 100, 100);
    for engine in ENGINES {
        let run =
            perf(&lab, &format!("--topic brief --loop --messages 5000 {engine}")).exits(0).json();
        let times = &run["brokers"][0]["fetch_ms"];
        assert_eq!(run["totals"]["records"], 5000);
        assert!(number(&times["count"]) >= 50.0 && number(&times["max"]) < 400.0, "{times}");
        assert!(number(&run["totals"]["elapsed_s"]) < 50.0 * 0.1, "{}", run["totals"]);
    }
}

#[test]
fn a_quota_is_reported_as_one() {
    let lab = lab();
    for (engine, client) in ENGINES.into_iter().zip(["thrifty", "frugal"]) {
        lab.quota(client, Some(1e6));
        let range = "--topic orders --partitions 0-2 --messages-per-partition 13000 --timeout 1s";
        let run = perf(&lab, &format!("{range} --client-id {client} {engine}")).exits(0).json();
        assert_eq!(run["totals"]["records"], 39_000);
        assert_eq!(rows(&run["verdict"]["findings"], "cause"), ["throttled"; 3]);
        for broker in run["brokers"].as_array().unwrap() {
            assert!(number(&broker["waits"]["throttled_s"]) > 0.5, "{}", broker["waits"]);
            assert!(number(&broker["fetch_ms"]["max"]) < 400.0, "{}", broker["fetch_ms"]);
        }
    }
}

#[test]
fn a_quota_is_reported_with_more_lanes_than_partitions() {
    let lab = lab();
    lab.quota("wide", Some(1e6));
    let flags = "--topic orders --partitions 0-2 --messages-per-partition 13000 --concurrency 16";
    let run = perf(&lab, &format!("{flags} --client-id wide --engine wire")).exits(0).json();
    assert_eq!(rows(&run["verdict"]["findings"], "cause"), ["throttled"; 3]);
}
