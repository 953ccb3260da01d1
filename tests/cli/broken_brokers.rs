//! Brokers that respond wrongly, or otherwise than Apache Kafka does.

use kafka_protocol::ResponseError;
use lab::{number, rows};

use super::*;

const STORAGE_ERROR: Quirk = Quirk::FetchError(ResponseError::KafkaStorageError);
const FAILURES: [(Quirk, &str, &str); 5] = [
    (STORAGE_ERROR, "storage", "KafkaStorageError"),
    (Quirk::CorruptBatches, "unknown", "corrupt"),
    (Quirk::HugeBatches, "unknown", "fails fetches"),
    (Quirk::NoRecords, "unknown", "records"),
    (Quirk::NoTopics, "unknown", "records"),
];

fn with_quirk(brokers: &[i32], quirk: Quirk) -> FakeCluster {
    let cluster = FakeCluster::start(3);
    brokers.iter().for_each(|&id| cluster.give_quirk(id, quirk));
    cluster
}

#[track_caller]
fn assert_names_broker_2(run: &Value, cause: &str, words: &str) {
    assert_eq!(findings(run), [(2, cause.into())], "{}", run["verdict"]["summary"]);
    assert!(
        run["verdict"]["summary"].as_str().unwrap().contains(words),
        "{}",
        run["verdict"]["summary"]
    );
}

#[test]
fn perf_names_a_broker_that_fails_every_fetch_with_its_error() {
    for (quirk, cause, words) in FAILURES {
        let cluster = with_quirk(&[2], quirk);
        let limits = ["--timeout 1s", "--duration 1500ms --timeout 3s"];
        let runs = ["--engine client", "--engine wire"].map(|engine| {
            limits.map(|limit| start_on(&cluster, &format!("perf --topic orders {engine} {limit}")))
        });
        for running in runs.into_iter().flatten() {
            let run = running.wait().exits(1).json();
            assert_names_broker_2(&run, cause, words);
            assert_eq!(run["brokers"][1]["waits"]["throttled_s"], 0.0);
        }
    }
}

#[test]
fn diagnose_names_a_broker_that_fails_every_fetch_with_its_error() {
    for (quirk, cause, words) in FAILURES {
        let run = run_on(&with_quirk(&[2], quirk), "diagnose --duration 3s").exits(3).json();
        assert_names_broker_2(&run, cause, words);
    }
}

#[test]
fn batches_that_are_corrupt_on_every_replica_blame_no_broker() {
    let cluster = with_quirk(&[1, 2, 3], Quirk::CorruptBatches);
    assert_eq!(
        findings(&run_on(&cluster, "diagnose --duration 2s").exits(4).prints("corrupt").json()),
        []
    );
    assert_eq!(
        findings(&run_on(&cluster, "perf --topic orders").exits(1).says("corrupt").json()),
        []
    );
}

#[test]
fn a_broker_whose_fetches_alone_are_late_is_named() {
    let cluster = with_quirk(&[2], Quirk::SlowFetches(ms(30)));
    assert_names_broker_2(&run_on(&cluster, "diagnose").exits(3).json(), "unknown", "slower");
}

#[test]
fn a_broker_that_freezes_for_seconds_pauses_even_across_the_end_of_the_run() {
    let cluster = FakeCluster::start(3);
    let running = start_on(&cluster, "diagnose --duration 4s");
    // A broker that freezes before its first steady ping is never seen to be up.
    wait_for_fetches(&cluster, 60);
    cluster.freeze(2, ms(5500));
    assert_names_broker_2(&running.wait().exits(3).json(), "pauses", "stops");
}

#[test]
fn a_freeze_that_begins_between_a_late_ping_and_its_control_is_a_pause() {
    let cluster = FakeCluster::start(3);
    cluster.freeze_behind_late_ping(2, ms(5500));
    let run = run_on(&cluster, "diagnose --duration 4s").exits(3).json();
    assert_names_broker_2(&run, "pauses", "stops");
}

#[test]
fn a_claimed_count_is_an_error_that_takes_no_memory() {
    use ApiKey::{ApiVersions, DescribeGroups, ListOffsets, Metadata, OffsetFetch};
    for api in [ApiVersions, Metadata, ListOffsets, OffsetFetch, DescribeGroups] {
        let cluster = with_quirk(&[1, 2, 3], Quirk::HugeCount(api));
        cluster.commit("app", &[0; 3]);
        let line = format!("lag -b {} --group app", cluster.bootstrap());
        let finished = fetchscope().run_after("ulimit -v 2000000", &line);
        let code = if [ApiVersions, Metadata].contains(&api) { 1 } else { 4 };
        finished.exits(code).says("not valid Kafka protocol: it claims a length of 2147483647");
    }
}

#[test]
fn a_first_connection_that_goes_unanswered_is_tried_again() {
    let cluster = FakeCluster::start(2);
    (1..=2).for_each(|id| cluster.ignore_next_connection(id));
    let run = run_on(&cluster, "perf --topic orders --engine wire").exits(0).json();
    assert_eq!(run["totals"]["records"], 2 * FakeCluster::RECORDS);
}

#[test]
fn followers_that_need_a_rack_id_are_read() {
    let cluster = with_quirk(&[1, 2, 3], Quirk::FollowersNeedRack);
    let run = run_on(&cluster, "diagnose --duration 1s").json();
    assert_eq!(rows(&run["ladder"]["rounds"][0]["climbs"], "broker").len(), 3);
    assert_eq!(run["ladder"]["followers_refused"], false);
}

#[test]
fn a_quota_that_delays_the_next_request_is_a_quota() {
    let cluster = with_quirk(&[2], Quirk::ThrottlesNextRequest(ms(400)));
    let perf = ENGINES.map(|engine| format!("perf --topic orders --check {engine}"));
    for line in perf.iter().map(String::as_str).chain(["diagnose --duration 2s"]) {
        let run = run_on(&cluster, line).exits(3).json();
        assert_eq!(findings(&run), [(2, "throttled".into())], "{line}");
        let slowest = &run["brokers"][1]["fetch_ms"]["max"];
        assert!(slowest.is_null() || number(slowest) < 350.0, "{line}: {slowest}");
    }
}

#[test]
fn a_topic_that_is_made_again_fails_the_run() {
    for engine in ENGINES {
        let cluster = FakeCluster::start(1);
        let running = start_on(
            &cluster,
            &format!("perf --topic orders --from-latest --duration 2s {engine}"),
        );
        lab::wait_until("it follows the log", || cluster.requests(ApiKey::ListOffsets) > 3);
        cluster.create_topic(FakeCluster::TOPIC, 1);
        let run = running.wait().exits(1).says("deleted and made again").json();
        assert_eq!(rows(&run["partitions"], "outcome"), ["failed"]);
    }
}
