//! `lag --why` on real consumers. The trials of `benches/consumers` cover each reason at many sizes.

use lab::{Application, Fill, Library, Workload, number};

use super::lag::lag;
use super::*;

/// With a backlog of so many records in each partition, and a consumer that commits often.
fn lagging(lab: &Lab, library: Library, name: &str, backlogs: [u64; 3]) -> Workload {
    lab.topic(name, 3, 3);
    let writer = lab.writer(&[("batch.size", "4096"), ("max.in.flight", "5")]);
    for (partition, records) in (0..).zip(backlogs) {
        writer.fill(name, Fill { partitions: partition..partition + 1, records, bytes: 500 });
    }
    lab.commit(name, name, &[0; 3]);
    let mut workload = Workload::new(library, &lab.bootstrap(Listener::Proxied), name);
    workload.set("auto.commit.interval.ms", 500);
    workload.set("client.id", name);
    workload
}

fn why(group: &str, application: &Application) -> Value {
    let file = application.file.display();
    let line = format!("lag --group {group} --command-config {file} --why --for 8s --format json");
    let mut result = fetchscope().run(&line).exits(0).json();
    result["groups"][0].take()
}

#[track_caller]
fn assert_first(group: &Value, reason: &str, words: &str) {
    let first = &group["why"][0];
    let has_words = first["detail"].as_str().is_some_and(|detail| detail.contains(words));
    assert!(first["reason"] == reason && has_words, "{} {}", group["why"], group["rates"]);
}

#[test]
fn small_fetches_on_a_long_way_are_named_and_the_group_is_left_alone() {
    let lab = lab();
    for (library, name) in [(Library::Java, "far-java"), (Library::Librdkafka, "far-librdkafka")] {
        let mut workload = lagging(&lab, library, name, [25_000; 3]);
        workload.set("max.partition.fetch.bytes", 8192);
        let _far = Vec::from_iter(lab.ids().map(|id| lab.delay(id, ms(50))));
        let application = lab.application(&workload);
        let group = why(name, &application);
        assert_first(&group, "fetch_size", "With max.partition.fetch.bytes=1048576 it would get");
        // The client id does not tell the library, but the subscription does.
        assert_eq!(group["samples"]["consumer"]["library"], serde_json::json!(library));
        let rates = &group["rates"];
        let share = number(&rates["takes_per_s"]) / number(&rates["allowed_per_s"]);
        assert!((0.7..1.3).contains(&share), "{rates}");
        assert_eq!(application.assignments(), 1);
    }
}

#[test]
fn a_hot_key_sends_nobody_to_a_broker() {
    let lab = lab();
    let mut workload = lagging(&lab, Library::Librdkafka, "skewed", [0, 3000, 0]);
    workload.paces = vec![ms(10)];
    let application = lab.application(&workload);
    lab.while_writing("skewed", &[10.0, 250.0, 10.0], || {
        let plain = lag(&lab, "--group skewed --warn 1000");
        let plain = &plain.prints("far more writes").json()["groups"][0];
        assert!(plain["on_broker"].is_null() && plain["hot_partition"]["partition"] == 1);
        assert!(plain["next"].as_str().unwrap().ends_with("--group skewed --why"));
        assert_first(&why("skewed", &application), "hot_partition", "Partition skewed-1 gets 9");
    });
}

#[test]
fn a_throttled_group_is_not_stopped_and_a_shared_quota_is_not_read_from() {
    let lab = lab();
    let workload = lagging(&lab, Library::Librdkafka, "rationed", [30_000; 3]);
    let _quota = lab.quota_of_anonymous(100e3);
    let application = lab.application(&workload);
    lab.while_writing("rationed", &[300.0; 3], || {
        lab::wait_until("it has used up its quota", || {
            let before = application.records();
            std::thread::sleep(ms(1000));
            before > 0 && application.records() == before
        });
        let plain = lag(&lab, "--group rationed --for 2s");
        assert_ne!(plain.prints("a quota holds").json()["groups"][0]["course"]["trend"], "stopped");
        let group = why("rationed", &application);
        assert_first(&group, "quota", "consumer_byte_rate=100000, set for this user");
        assert_eq!(group["samples"]["test_reads"], serde_json::json!([]));
    });
}

#[test]
fn a_quota_on_request_time_shows_in_an_empty_fetch() {
    let lab = lab();
    let mut workload = lagging(&lab, Library::Librdkafka, "talkative", [30_000; 3]);
    workload.set("max.partition.fetch.bytes", 4096);
    lab.set_quota("talkative", "request_percentage", Some(0.05));
    let group = why("talkative", &lab.application(&workload));
    assert_first(&group, "quota", "The brokers throttle client id 'talkative'.");
}

#[test]
fn a_slow_coordinator_is_named_for_a_consumer_that_waits_for_each_commit() {
    let lab = lab();
    // The first commit makes the topic that has the coordinators.
    lab.commit("first", ORDERS, &[0]);
    let coordinator = lab.coordinator("patient");
    let others = Vec::from_iter(lab.ids().filter(|&id| id != coordinator));
    lab.topic_on("patient", &[others], &[]);
    lab.writer(&[]).fill("patient", Fill { partitions: 0..1, records: 50_000, bytes: 200 });
    let mut workload =
        Workload::new(Library::Librdkafka, &lab.bootstrap(Listener::Proxied), "patient");
    workload.commits_after = Some(50);
    let _slow = lab.delay(coordinator, ms(150));
    let group = why("patient", &lab.application(&workload));
    assert_first(&group, "coordinator", &format!("Its coordinator, broker {coordinator},"));
    // Only the leader of the group's own log of commits tells these.
    assert_ne!(group["samples"]["replication_waits_ms"], serde_json::json!([]));
}
