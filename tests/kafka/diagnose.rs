//! `diagnose` on real faults. The recorded trials tell how often it is right.

use lab::number;

use super::*;

fn diagnose(lab: &Lab, listener: Listener, flags: &str) -> Finished {
    start(lab, listener, "diagnose", flags).wait()
}

/// Asserts that broker 2 alone is named, and returns the cause.
#[track_caller]
fn cause(finished: &Finished) -> Value {
    let run = finished.exits(3).json();
    assert_eq!(accused(&run), [2], "{finished}");
    run["verdict"]["findings"][0]["cause"].clone()
}

#[test]
fn an_address_is_enough_and_every_replica_serves_the_same_bytes_under_the_cap() {
    let lab = lab();
    let run = diagnose(&lab, Listener::Direct, "--max-rate 4MiB").json();
    assert_eq!(rows(&run["verdict"]["findings"], "broker"), [0; 0]);
    assert_eq!(rows(&run["brokers"], "id"), [1, 2, 3]);
    for bytes in rows(&run["brokers"], "wire_bytes") {
        let rate = number(&bytes) / number(&run["ladder"]["elapsed_s"]);
        assert!(rate > 0.0 && rate <= f64::from(4 << 20), "{rate}");
    }
    let probe_sets = &run["ladder"]["rounds"][0]["climbs"];
    let sizes =
        rows(probe_sets, "again").iter().map(|read| read["bytes"].clone()).collect::<Vec<_>>();
    assert_eq!(sizes, vec![sizes[0].clone(); 3]);
}

#[test]
fn delay_a_cap_and_pauses_are_told_apart() {
    let lab = lab();
    let found = |listener| cause(&diagnose(&lab, listener, "--topic orders"));
    let fault = lab.delay(2, ms(20));
    assert_eq!(found(Listener::Proxied), "latency");
    drop(fault);
    let fault = lab.cap(2, 25e6);
    assert_eq!(found(Listener::Direct), "bandwidth");
    drop(fault);
    let _fault = lab.pauses(2, ms(300), ms(1000));
    assert_eq!(found(Listener::Direct), "pauses");
}

#[test]
fn lost_packets_are_found() {
    let lab = lab();
    let (_packets, _fault) = (lab.ethernet_packets(), lab.loss(2, 0.03));
    assert_eq!(cause(&diagnose(&lab, Listener::Direct, "--topic orders --duration 20s")), "loss");
}

#[test]
fn a_frozen_broker_is_unreachable() {
    let lab = lab();
    let fault = lab.freeze(2);
    assert_eq!(
        cause(&diagnose(&lab, Listener::Direct, "--topic orders --duration 4s")),
        "unreachable"
    );
    drop(fault);
    lab.recover(ORDERS);
}

#[test]
fn a_quota_is_no_fault() {
    let lab = lab();
    lab.quota("rationed", Some(5e5));
    let run =
        diagnose(&lab, Listener::Direct, "--topic orders --client-id rationed").exits(3).json();
    assert_eq!(rows(&run["verdict"]["findings"], "cause"), ["throttled"; 3]);
}

#[test]
fn a_request_quota_is_a_quota_too() {
    let lab = lab();
    lab.set_quota("chatty", "request_percentage", Some(0.05));
    let run = diagnose(&lab, Listener::Direct, "--topic orders --client-id chatty --duration 5s")
        .exits(3)
        .json();
    assert_eq!(rows(&run["verdict"]["findings"], "cause"), ["throttled"; 3]);
}

#[test]
fn freezes_of_seconds_are_pauses() {
    let lab = lab();
    let _fault = lab.pauses(2, ms(3500), ms(6000));
    assert_eq!(cause(&diagnose(&lab, Listener::Direct, "--topic orders")), "pauses");
}

#[test]
fn a_partition_that_is_slow_on_every_replica_blames_no_broker() {
    let lab = lab();
    let _faults = [1, 2, 3].map(|id| lab.delay_partitions(id, ms(60), &[4]));
    let run = diagnose(&lab, Listener::Proxied, "--topic orders").exits(3).json();
    let findings = &run["verdict"]["findings"];
    assert_eq!(
        (rows(findings, "cause"), rows(findings, "partition")),
        (vec!["partition".into()], vec![4.into()])
    );
}

#[test]
fn equally_late_brokers_are_far_away_until_no_distance_explains_it() {
    let lab = lab();
    for (delay, exit, words) in [(25, 0, "their distance"), (200, 4, "this host or its path")] {
        let _faults = [1, 2, 3].map(|id| lab.delay(id, ms(delay)));
        diagnose(&lab, Listener::Proxied, "--topic orders --duration 6s").exits(exit).prints(words);
    }
}

#[test]
fn without_replicas_it_compares_leaders_and_names_what_it_cannot_cover() {
    let lab = lab();
    lab.topic("single", 3, 1);
    lab.writer(&[]).fill("single", lab::Fill { partitions: 0..2, records: 5000, bytes: 1000 });
    let _fault = lab.delay(2, ms(20));
    let finished = diagnose(&lab, Listener::Proxied, "--topic single");
    assert_eq!(cause(finished.says("weaker evidence").says("could not cover broker 3")), "latency");
}

#[test]
fn a_dry_run_shows_the_plan_and_reads_nothing() {
    let lab = lab();
    let before = lab.proxy(1).fetches();
    let plan =
        diagnose(&lab, Listener::Proxied, "--topic orders --partitions 0 --offsets 77 --dry-run")
            .exits(0)
            .json();
    assert_eq!(
        (&plan["partitions"][0]["start_offset"], &plan["max_rate"]),
        (&77.into(), &(20 << 20).into())
    );
    // One empty fetch at the end of the log tests our right to read.
    assert_eq!(lab.proxy(1).fetches(), before + 1);
}

#[test]
fn addresses_that_all_lead_to_one_broker_are_named() {
    let lab = lab();
    let _faults = [2, 3].map(|id| lab.misdirect(id, 1));
    let finished = diagnose(&lab, Listener::Proxied, "--topic orders --duration 2s");
    let run = finished.exits(3).json();
    assert_eq!(accused(&run), [2, 3]);
    for finding in run["verdict"]["findings"].as_array().unwrap() {
        let message = finding["message"].as_str().unwrap();
        assert!(finding["cause"] == "address" && message.ends_with("to broker 1"), "{finding}");
    }
}

#[test]
fn a_broker_that_lacks_the_listener_is_not_called_dead() {
    let lab = lab();
    let line = format!("-b {} --topic orders --format json", lab.address(Listener::Partial, 1));
    let finished = fetchscope().run(&format!("diagnose {line} --duration 2s"));
    let run = finished.exits(3).prints("lacks the listener").json();
    assert_eq!(
        (accused(&run), rows(&run["verdict"]["findings"], "cause")),
        (vec![3], vec!["address".into()])
    );
    assert!(!warns(&run, "leaderless") && !finished.stdout.contains("acks=all fail"), "{finished}");
    let finished = fetchscope().run(&format!("perf {line} --messages 60"));
    assert!(!warns(&finished.exits(1).says("lacks the listener").json(), "leaderless"));
}
