use lab::{number, rows};

use super::*;

#[test]
fn a_delayed_broker_is_named_and_the_byte_cap_is_kept() {
    let cluster = FakeCluster::start(3);
    cluster.delay(3, Duration::from_millis(30));
    let line = format!("diagnose -b {} --max-rate 2MiB --format json", cluster.bootstrap());
    let run = fetchscope().run(&line).exits(3).json();
    let findings = &run["verdict"]["findings"];
    assert_eq!(rows(findings, "broker"), [3]);
    assert_eq!(rows(findings, "cause"), ["latency"]);
    for bytes in rows(&run["brokers"], "wire_bytes") {
        assert!(number(&bytes) <= f64::from(2 << 20) * number(&run["ladder"]["elapsed_s"]));
    }
}

#[test]
fn it_keeps_to_the_caps_that_a_dry_run_states_and_counts_a_record_once() {
    let line = "diagnose --duration 6s --max-rate 4MiB --max-connect-rate 4";
    let plan = run_on(&FakeCluster::start(3), &format!("{line} --dry-run")).exits(0).json();
    let cluster = FakeCluster::start(3);
    // Its pauses make every probe do the most that it may.
    let running = start_on(&cluster, line);
    for _ in 0..20 {
        cluster.freeze(2, Duration::from_millis(30));
        std::thread::sleep(Duration::from_millis(150));
    }
    let run = running.wait().json();
    let allowed = |cap: &str| number(&plan[cap]) * number(&run["ladder"]["elapsed_s"]);
    for load in [1, 2, 3].map(|broker| cluster.load(broker)) {
        // Two connections look up the offsets, and three are opened at once. At the end, up to
        // three ask for the ISR, the reassignments and the affected groups.
        assert!(
            (8.0..=8.0 + allowed("max_connect_rate")).contains(&(load.connections as f64)),
            "{load:?}"
        );
        assert!(load.requests as f64 <= allowed("max_request_rate"), "{load:?}");
        assert!(
            (1e5..=allowed("max_padding_rate")).contains(&(load.bytes as f64)),
            "{load:?} {}",
            run["verdict"]["summary"]
        );
    }
    let broker = &run["brokers"][0];
    // Each record takes a little over 1,000 bytes, and is read twice.
    assert!(number(&broker["records"]) * 2000.0 < number(&broker["wire_bytes"]), "{broker}");
}

#[test]
fn a_partition_that_loses_its_leader_during_the_run_is_a_doubt() {
    let cluster = FakeCluster::start(3);
    let running = start_on(&cluster, "diagnose --duration 3s --max-rate 2MiB");
    wait_for_fetches(&cluster, 20);
    cluster.remove_leader(1);
    let verdict = &running.wait().json()["verdict"];
    let doubts = verdict["doubts"].to_string();
    assert!(verdict["status"] != "healthy" && doubts.contains("fail on 1 partition"), "{verdict}");
}

#[test]
fn a_dry_run_lists_every_partition_with_its_replicas() {
    let cluster = FakeCluster::start(4);
    let line = format!("diagnose -b {} --dry-run --format json", cluster.bootstrap());
    let plan = fetchscope().run(&line).exits(0).json();
    assert_eq!(rows(&plan["partitions"], "partition"), [0, 1, 2, 3]);
    assert_eq!(plan["partitions"][3]["replicas"], serde_json::json!([4, 1, 2]));
}

#[test]
fn a_large_cluster_is_screened_and_the_repeat_examines_the_named_broker() {
    let cluster = FakeCluster::start(44);
    cluster.delay(37, Duration::from_millis(30));
    let directory = tempfile::tempdir().unwrap();
    let before = directory.path().join("before.json");
    let line =
        format!("diagnose -b {} --max-rate 2MiB -o {}", cluster.bootstrap(), before.display());
    fetchscope().run(&format!("{line} --examine 45")).exits(2).says("names broker 45");
    fetchscope().run(&line).exits(3).says("All are screened first");
    let run = load(&before);
    assert_eq!(rows(&run["verdict"]["findings"], "broker"), [37]);
    assert_eq!(rows(&run["brokers"], "id").len(), 44);
    let examined = rows(&run["close_look"]["brokers"], "id");
    assert!(examined.len() <= 30 && examined.contains(&37.into()), "{examined:?}");
    assert!(run["repeat"].as_str().unwrap().contains("--examine 37 --duration 20s"), "{run}");
    fetchscope()
        .run(&format!("report {}", before.display()))
        .exits(0)
        .prints("Screened 44 brokers");

    let wanted = run_on(&cluster, "diagnose --duration 2s --max-rate 1MiB --examine 1-10").json();
    let examined = rows(&wanted["close_look"]["brokers"], "id");
    assert!((1..=10).all(|id| examined.contains(&id.into())), "{examined:?}");
}

#[test]
fn an_address_that_leads_to_another_broker_is_named_without_any_right_but_read() {
    let cluster = FakeCluster::start(3);
    cluster.give_quirk(3, lab::Quirk::AnsweredBy(1));
    let finished = run_on(&cluster, "diagnose --duration 1s");
    let run = finished.exits(3).prints("its address leads to broker 1").json();
    let findings = &run["verdict"]["findings"];
    assert_eq!(
        (rows(findings, "broker"), &findings[0]["cause"]),
        (vec![3.into()], &"address".into())
    );
    assert_eq!(rows(&run["ladder"]["pulses"], "is_identified"), [true, true]);
    assert!(run["leader_move"].is_null());
    run_on(&cluster, "perf -t orders --engine wire").exits(1).says("leads to broker 1");
}

#[test]
fn a_broker_without_a_partition_is_not_called_healthy() {
    let cluster = FakeCluster::start(4);
    cluster.create_topic(FakeCluster::TOPIC, 1);
    let run = run_on(&cluster, "diagnose --duration 3s").exits(4).json();
    assert!(run["verdict"]["doubts"].to_string().contains("too little data for broker 4"), "{run}");
}

#[test]
fn logs_are_not_polled_where_that_can_show_nothing() {
    for is_named in [true, false] {
        let cluster = FakeCluster::start(3);
        cluster.write_from(1);
        match is_named {
            true => cluster.set_cluster_id("redpanda.0f3a"),
            false => {
                (1..=3).for_each(|id| cluster.give_quirk(id, lab::Quirk::FollowersHideOffsets))
            }
        }
        let run = run_on(&cluster, "diagnose --duration 2s").json();
        // Each broker is asked for its logs' starts and ends, for who it is, and for one survey. Each of
        // two checks of the network may look up three batches on it, and the rounds two on one broker.
        let requests = cluster.requests(ApiKey::ListOffsets);
        assert!(requests <= 3 * (4 + 2 * 3) + 2 && cluster.listed_logs() == 0, "{requests}");
        for check in run["verdict"]["checks"].as_array().unwrap() {
            let is_of_writes =
                ["slow_writes", "out_of_sync"].iter().any(|it| check["check"] == *it);
            assert!(!is_of_writes || check["outcome"] == "untested", "{check}");
        }
    }
}

#[test]
fn a_log_with_many_producers_is_listed_once_in_a_whole_watch() {
    let cluster = FakeCluster::start(3);
    cluster.write_from(5000);
    // The probe of locks gets its connections last, which takes up to 3 s.
    let watch = start_on(&cluster, "diagnose --watch --duration 6s --interval 1s");
    lab::wait_until("a log is listed", || cluster.listed_logs() > 0);
    // A diagnosis asks each broker once who it is, with a request for metadata.
    let before = cluster.requests(ApiKey::Metadata);
    lab::wait_until("a third diagnosis begins", || {
        cluster.requests(ApiKey::Metadata) > before + 10
    });
    watch.terminate();
    assert_eq!(cluster.listed_logs(), 1);
}

#[test]
fn too_many_connects_is_waited_out_and_slows_the_logins() {
    let login = "-X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=PLAIN -X sasl.username=u -X sasl.password=p";
    let cluster = FakeCluster::start(1);
    cluster.refuse_logins(1);
    let running = start_on(&cluster, &format!("diagnose --duration 4s {login}"));
    wait_for_fetches(&cluster, 20);
    cluster.refuse_logins(1);
    let before = cluster.load(1).connections;
    let finished = running.wait();
    let run = finished.prints("Too many connects").json();
    assert!(findings(&run).is_empty() && run["ladder"]["problem"].is_null(), "{finished}");
    assert!(cluster.load(1).connections <= before + 4, "{finished}");
}

#[test]
fn a_managed_service_gets_lower_defaults_which_flags_override() {
    let cluster = FakeCluster::start(3);
    cluster.set_cluster_id("lkc-a1b2c3");
    let caps = |flags| {
        let plan = run_on(&cluster, &format!("diagnose --dry-run {flags}")).exits(0).json();
        [&plan["max_connect_rate"], &plan["max_rate"]].map(number)
    };
    assert_eq!(caps(""), [2.0, f64::from(1 << 20)]);
    assert_eq!(caps("--max-connect-rate 5 --max-rate 4MiB"), [5.0, f64::from(4 << 20)]);
}
