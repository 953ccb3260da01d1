//! This host's own trouble is never a broker's fault.

use lab::{number, rows};

use super::*;

#[test]
fn a_low_soft_limit_on_open_files_is_raised_and_a_hard_one_is_named() {
    let cluster = FakeCluster::start(40);
    cluster.create_topic("wide", 120);
    let perf = "perf --topic wide --brokers 1-10 --concurrency 3 --messages 3000";
    let has_run = |finished: &lab::Finished| matches!(finished.code, Some(0 | 3 | 4));
    let lines = ENGINES.map(|engine| format!("{perf} {engine}"));
    for line in lines.iter().map(String::as_str).chain(["diagnose --duration 1s"]) {
        let line = format!("{line} -b {} --format json", cluster.bootstrap());
        let raised = fetchscope().run_after("ulimit -S -n 100", &line);
        assert!(!raised.stdout.contains("does not respond") && has_run(&raised), "{raised}");
        let refused = fetchscope().run_after("ulimit -n 130", &line);
        let needed = refused.exits(1).stderr.split('`').nth(1).unwrap();
        assert!(needed.starts_with("ulimit -n ") && refused.stdout.is_empty(), "{refused}");
        let enough = fetchscope().run_after(needed, &line);
        assert!(!enough.stdout.contains("does not respond") && has_run(&enough), "{enough}");
    }
}

#[test]
fn open_files_that_run_out_all_the_same_are_named() {
    let cluster = FakeCluster::start(30);
    for line in
        ["diagnose", "perf --topic orders --engine wire", "perf --topic orders --timeout 2s"]
    {
        // The files that it inherits leave too few for its connections.
        let setup = "ulimit -n 250 && for n in $(seq 10 190); do eval \"exec $n</dev/null\"; done";
        let script = format!("{setup} && exec \"$0\" {line} -b {}", cluster.bootstrap());
        let mut bash = std::process::Command::new("bash");
        let finished = Running::start(bash.args(["-c", &script]).arg(fetchscope().0)).wait();
        finished.exits(1).says("ulimit -n");
        assert!(!finished.stdout.contains("suspect"), "{finished}");
    }
}

#[test]
fn a_pause_of_the_tool_is_left_out() {
    for engine in ENGINES {
        let cluster = FakeCluster::start(3);
        (1..=3).for_each(|id| cluster.delay(id, ms(20)));
        let flags = "--topic orders --fetch-size 64KiB --loop --duration 2s --timeout 1500ms";
        let running = start_on(&cluster, &format!("perf {flags} {engine}"));
        wait_for_fetches(&cluster, 10);
        running.pause(ms(2500));
        let run = running.wait().exits(0).says("stood still").json();
        assert_eq!(findings(&run), []);
        assert!(number(&run["host"]["paused_s"]) >= 2.4);
        for times in rows(&run["brokers"], "fetch_ms") {
            assert!(number(&times["max"]) < 2000.0, "{times}");
        }
    }
}

#[test]
fn a_pause_of_diagnose_is_no_brokers() {
    let cluster = FakeCluster::start(3);
    let running = start_on(&cluster, "diagnose --duration 3s");
    wait_for_fetches(&cluster, 20);
    running.pause(ms(3500));
    let run = running.wait().says("stood still").json();
    assert_eq!(findings(&run), []);
    assert_eq!(rows(&run["ladder"]["pulses"], "problem"), vec![Value::Null; 3]);
}

#[test]
fn the_reading_stops_once_nobody_reads_the_output() {
    let cluster = FakeCluster::start(1);
    cluster.delay(1, ms(20));
    for flags in ["--show-detailed-stats", "--format json"] {
        let line = format!(
            "perf -b {} --topic orders --loop --duration 1h {flags} | true",
            cluster.bootstrap()
        );
        let finished = fetchscope().run_after("true", &line);
        assert!(finished.exits(0).stderr.lines().all(|it| it.contains("unpaced")), "{finished}");
    }
}

#[test]
fn a_lane_whose_connection_gets_no_response_takes_another() {
    for engine in ENGINES {
        let cluster = FakeCluster::start(3);
        // Broker 3's look-up holds the start back, by when broker 2 has our first connection.
        cluster.freeze(3, ms(1000));
        let running = start_on(&cluster, &format!("perf --topic orders --timeout 4s {engine}"));
        lab::wait_until("the look-ups have their connection", || cluster.load(2).requests > 0);
        cluster.ignore_next_connection(2);
        let run = running.wait().exits(0).json();
        assert_eq!(rows(&run["brokers"], "records"), [FakeCluster::RECORDS; 3]);
        assert!(cluster.load(2).connections > 2);
    }
}
