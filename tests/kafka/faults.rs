//! Faults in mid-run, on both engines. Each run ends, counts no record twice and skips none in silence.

use lab::number;

use super::*;

const RECORDS: f64 = 4000.0;

/// Both engines read a fresh topic of three partitions slowly, and `fault` strikes meanwhile.
fn with_fault(
    topic: &str,
    replicas: i32,
    flags: &str,
    fault: impl Fn(&Lab, &str),
    check: impl Fn(&Finished, &Value),
) {
    let lab = lab();
    lab.filled(topic, 3, replicas, RECORDS as u64, 1000);
    let _slowed = [1, 2, 3].map(|id| lab.delay(id, ms(80)));
    let before = lab.proxy(2).fetches();
    let line = |engine| format!("--topic {topic} --fetch-size 64KiB {flags} {engine}");
    let runs = ENGINES.map(|engine| start(&lab, Listener::Proxied, "perf", &line(engine)));
    lab::wait_until("both read", || lab.proxy(2).fetches() > before + 20);
    fault(&lab, topic);
    let runs = runs.map(Running::wait);
    lab.recover(ORDERS);
    for finished in runs {
        assert_tiled(&finished.json());
        check(&finished, &finished.json());
    }
}

/// The rows of each partition follow on from each other, and each holds the records of its offsets.
#[track_caller]
fn assert_tiled(run: &Value) {
    let mut reached = [0.0; 3];
    for row in run["partitions"].as_array().unwrap() {
        let (start, next) = (number(&row["start_offset"]), number(&row["next_offset"]));
        assert_eq!(
            start,
            std::mem::replace(&mut reached[number(&row["partition"]) as usize], next),
            "{row}"
        );
        assert_eq!(
            (number(&row["records"]), number(&row["payload_bytes"])),
            (next - start, 1000.0 * (next - start))
        );
    }
    assert_eq!(number(&run["totals"]["records"]), reached.iter().sum::<f64>());
}

/// The broker and the outcome of each row of partition 1.
fn story(run: &Value) -> Vec<(i64, &str)> {
    let rows = run["partitions"].as_array().unwrap().iter().filter(|row| row["partition"] == 1);
    rows.map(|row| (row["broker"].as_i64().unwrap(), row["outcome"].as_str().unwrap())).collect()
}

fn is_whole(finished: &Finished, run: &Value) {
    finished.exits(0);
    assert_eq!(number(&run["totals"]["records"]), 3.0 * RECORDS);
}

fn moved_to_3(finished: &Finished, run: &Value) {
    is_whole(finished, run);
    assert_eq!(story(run), [(2, "moved"), (3, "complete")]);
    // Each response holds one batch, so a broker's fetches tell how many records it really served.
    for row in run["partitions"].as_array().unwrap() {
        let batches = number(&row["records"]) / 64.0;
        assert!((number(&row["fetch_ms"]["count"]) - batches).abs() <= 6.0, "{row}");
    }
}

#[test]
fn a_moved_leader_is_followed() {
    with_fault("moved", 3, "", |lab, topic| lab.reassign(topic, 1, &[3, 2, 1]), moved_to_3);
}

#[test]
fn a_reassigned_partition_is_followed() {
    with_fault("reassigned", 1, "", |lab, topic| lab.reassign(topic, 1, &[3]), moved_to_3);
}

#[test]
fn a_killed_brokers_partition_goes_on_at_its_replica() {
    with_fault("killed", 3, "--timeout 40s", |lab, _| lab.kill(2), moved_to_3);
}

#[test]
fn a_killed_broker_without_a_replica_stalls_its_partition() {
    with_fault(
        "lost",
        1,
        "--timeout 2s",
        |lab, _| lab.kill(2),
        |finished, run| {
            finished.exits(1).says("-1 could not be read to the end");
            assert_eq!(rows(&run["partitions"], "outcome"), ["complete", "stalled", "complete"]);
            assert_eq!(accused(run), [2]);
        },
    );
}

#[test]
fn a_restarted_broker_is_read_on() {
    let restart = |lab: &Lab, _: &str| {
        lab.kill(2);
        lab.revive();
    };
    with_fault("restarted", 1, "--timeout 90s", restart, |finished, run| {
        is_whole(finished.says("opened again"), run);
        assert!(number(&run["brokers"][1]["fetch_ms"]["max"]) < 5000.0, "the outage is no fetch");
    });
}

#[test]
fn reset_connections_are_opened_again() {
    let reset = |lab: &Lab, _: &str| lab.ids().for_each(|id| lab.proxy(id).reset_connections());
    with_fault("reset", 1, "", reset, |finished, run| is_whole(finished.says("opened again"), run));
}

#[test]
fn a_deleted_topic_ends_the_run_and_stays_deleted() {
    with_fault("deleted", 1, "--timeout 5s", Lab::delete_topic, |finished, run| {
        finished.exits(1).says("the topic was deleted");
        assert!(number(&run["totals"]["records"]) > 0.0 && accused(run).is_empty());
    });
    let lab = lab();
    assert_eq!(lab.leaders(1, "deleted"), []);
}

#[test]
fn retention_that_overtakes_us_is_reported_and_never_skipped() {
    with_fault(
        "overtaken",
        1,
        "",
        |lab, topic| lab.delete_records(topic, 1, 3900),
        |finished, run| {
            finished.exits(1).says("retention");
            assert!(story(run) == [(2, "out_of_range")] && accused(run).is_empty());
        },
    );
}

#[test]
fn sigterm_reports_what_was_measured() {
    let lab = lab();
    let _slowed = [1, 2, 3].map(|id| lab.delay(id, ms(60)));
    for engine in ENGINES {
        let running = perf_under_way(
            &lab,
            2,
            &format!("--topic orders --partitions 0-2 --fetch-size 64KiB {engine}"),
        );
        let run = running.terminate().exits(130).json();
        assert_tiled(&run);
        assert!(number(&run["totals"]["records"]) > 0.0 && warns(&run, "interrupted"));
    }
}

#[test]
fn a_full_disk_keeps_the_old_file_and_sends_the_result_to_stdout() {
    let lab = lab();
    let disk = lab.directory().join("full");
    std::fs::create_dir(&disk).unwrap();
    let script = r#"mount -t tmpfs -o size=4k none . && cd "$PWD" && echo old >r.json &&
        { "$@" --output r.json; code=$?; ls -A >&2; cat r.json >&2; exit $code; }"#;
    for engine in ENGINES {
        let line = format!(
            "perf --bootstrap-server {} --topic orders --messages 60 {engine}",
            lab.bootstrap(Listener::Direct)
        );
        let mut command = std::process::Command::new("unshare");
        command
            .current_dir(&disk)
            .args(["--mount", "sh", "-c", script, "sh"])
            .arg(fetchscope().0)
            .args(line.split(' '));
        let finished = Running::start(&mut command).wait();
        finished.exits(1).says("No space left").says("instead\nr.json\nold");
        assert_eq!(finished.json()["totals"]["records"], 60);
    }
}

#[test]
fn a_topic_that_is_made_again_while_it_is_followed_fails_the_run() {
    let lab = lab();
    for engine in ENGINES {
        lab.filled("again", 1, 1, 100, 10);
        let running = start(
            &lab,
            Listener::Direct,
            "perf",
            &format!("--topic again --from-latest --duration 4s {engine}"),
        );
        std::thread::sleep(ms(1000));
        lab.delete_topic("again");
        lab.filled("again", 1, 1, 500, 10);
        assert_eq!(
            rows(&running.wait().exits(1).says("deleted").json()["partitions"], "outcome"),
            ["failed"]
        );
        lab.delete_topic("again");
    }
}
