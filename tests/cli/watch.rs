//! The light probes of `diagnose`, and what becomes of their events.

use lab::{number, rows};

use super::*;

fn has_event(run: &Value, broker: i32, cause: &str) -> bool {
    let mut events = run["events"].as_array().into_iter().flatten();
    events.any(|event| event["broker"] == broker && event["cause"] == cause)
}

fn wait_for_pings(cluster: &FakeCluster, more: u64) {
    let before = cluster.requests(ApiKey::ApiVersions);
    lab::wait_until("it pings", || cluster.requests(ApiKey::ApiVersions) >= before + more);
}

#[test]
fn between_diagnoses_a_watch_sends_few_requests_and_saves_an_event_at_once() {
    let cluster = FakeCluster::start(3);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("watch.json");
    let line =
        format!("diagnose --watch --duration 1s -b {} -o {}", cluster.bootstrap(), path.display());
    let watch = fetchscope().start(&line);
    lab::wait_until("a result is saved", || path.exists());
    let (started, before) = (std::time::Instant::now(), cluster.load(2));
    wait_for_pings(&cluster, 50);
    let (after, seconds) = (cluster.load(2), started.elapsed().as_secs_f64());
    assert!(
        (after.requests - before.requests) as f64 <= 8.5 * seconds + 6.0,
        "{before:?} {after:?}"
    );
    assert!(
        (after.bytes - before.bytes) as f64 <= 50_000.0 * (seconds + 1.0),
        "{before:?} {after:?}"
    );

    cluster.delay(2, ms(400));
    lab::wait_until("the event is saved", || has_event(&load(&path), 2, "latency"));
    watch.interrupt().exits(130).says("broker 2, requests 40");
    let schema = jsonschema::validator_for(&fetchscope().run("schema").json()).unwrap();
    schema.validate(&load(&path)).unwrap();
    let report =
        |format: &str| fetchscope().run(&format!("report {} --format {format}", path.display()));
    report("table").exits(0).prints("broker 2, requests 40");
    report("html").exits(0).prints("<rect x=");
    report("prometheus")
        .exits(0)
        .prints("fetchscope_event_ongoing{")
        .prints("fetchscope_event_timestamp_seconds{")
        .prints(r#"broker="2",cause="latency""#);
}

#[test]
fn a_long_diagnosis_lists_its_events_and_is_then_not_healthy() {
    let cluster = FakeCluster::start(3);
    let running = start_on(&cluster, "diagnose --duration 11s --max-rate 2MiB");
    wait_for_pings(&cluster, 450);
    let frozen_at = jiff::Timestamp::now();
    cluster.freeze(3, ms(1600));
    let run = running.wait().json();
    assert!(
        has_event(&run, 3, "pauses") && run["verdict"]["status"] != "healthy",
        "{}",
        run["events"]
    );
    let ends =
        rows(&run["events"], "end").into_iter().map(|end| end.as_str().unwrap().parse().unwrap());
    assert!(ends.max() > Some(frozen_at));
    for bytes in rows(&run["brokers"], "wire_bytes") {
        assert!(number(&bytes) <= 0.95 * f64::from(2 << 20) * number(&run["ladder"]["elapsed_s"]));
    }
}

#[test]
fn the_demo_diagnoses_its_slow_broker() {
    let run =
        fetchscope().run("demo --diagnose --slow-broker 3 --check --format json").exits(3).json();
    assert_eq!(findings(&run), [(3, "latency".into())]);
    assert!(run["repeat"].as_str().unwrap().starts_with("fetchscope demo"));
}

#[test]
fn a_watch_that_ends_on_a_full_disk_prints_its_result() {
    let cluster = FakeCluster::start(3);
    cluster.commit("g", &[0, 0, 0]);
    for (command, flags) in [("diagnose", "--duration 1s"), ("lag", "-g g")] {
        let finished = run_on(&cluster, &format!("{command} --watch {flags} -o /dev/full"));
        assert_eq!(finished.exits(1).says("it went to stdout instead").json()["command"], command);
    }
}

#[test]
fn a_watch_whose_file_can_no_longer_be_written_prints_its_last_result() {
    let cluster = FakeCluster::start(1);
    cluster.commit("g", &[0]);
    let directory = tempfile::tempdir().unwrap();
    let [before, after] = ["before", "after"].map(|name| directory.path().join(name));
    std::fs::create_dir(&before).unwrap();
    let path = before.join("lag.json");
    let line = format!("lag -g g --watch --interval 100ms -o {}", path.display());
    let watch = start_on(&cluster, &line);
    lab::wait_until("a result is saved", || path.exists());
    std::fs::rename(&before, &after).unwrap();
    let polls = cluster.requests(ApiKey::OffsetFetch);
    lab::wait_until("it polls on", || cluster.requests(ApiKey::OffsetFetch) > polls + 3);
    let printed = watch.interrupt().says("it went to stdout instead").json();
    let at = |lag: &Value| lag["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(at(&printed) > at(&load(&after.join("lag.json"))));
}
