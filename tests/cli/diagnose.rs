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
fn it_holds_three_connections_to_a_broker_and_counts_a_record_once() {
    let cluster = FakeCluster::start(3);
    let running = start_on(&cluster, "diagnose --duration 4s");
    wait_for_fetches(&cluster, 40);
    lab::wait_until("the TCP connects are over", || cluster.connections(1) <= 3);
    assert_eq!(cluster.connections(1), 3);
    let broker = &running.wait().json()["brokers"][0];
    // Each record takes a little over 1,000 bytes, and is read twice.
    assert!(number(&broker["records"]) * 2000.0 < number(&broker["wire_bytes"]), "{broker}");
}

#[test]
fn a_dry_run_lists_every_partition_with_its_replicas() {
    let cluster = FakeCluster::start(4);
    let line = format!("diagnose -b {} --dry-run --format json", cluster.bootstrap());
    let plan = fetchscope().run(&line).exits(0).json();
    assert_eq!(rows(&plan["partitions"], "partition"), [0, 1, 2, 3]);
    assert_eq!(plan["partitions"][3]["replicas"], serde_json::json!([4, 1, 2]));
}
