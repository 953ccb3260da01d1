use lab::rows;

use super::*;

fn start(cluster: &Embedded, directory: &std::path::Path, scenario: &str) -> Running {
    let (file, result) = (directory.join("scenario.toml"), directory.join("result.json"));
    std::fs::write(&file, scenario).unwrap();
    fetchscope().start(
        &cluster.line("run --topic orders", &format!("{} -o {}", file.display(), result.display())),
    )
}

fn saved(directory: &std::path::Path) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(directory.join("result.json")).unwrap_or_default())
        .unwrap_or_default()
}

#[test]
fn an_expectation_sets_the_exit_code() {
    let (cluster, directory) = (Embedded::start(), tempfile::tempdir().unwrap());
    cluster.0.broker_round_trip_time(3, std::time::Duration::from_millis(50)).unwrap();
    let run = |limit| {
        start(&cluster, directory.path(), &format!("[[step]]\nexpect.p50_under = '{limit}'")).wait()
    };
    run("1m").exits(0);
    run("40ms").exits(3).says("on broker 3");
}

#[test]
fn each_step_is_saved_at_once_and_later_steps_read_the_same_offsets() {
    let (cluster, directory) = (Embedded::start(), tempfile::tempdir().unwrap());
    let scenario = "[[step]]\n[[step]]\nrate = '10kB'\nduration = '2s'\n[[step]]\n[[step]]\nrate = '10kB'\nduration = '5m'\nloop = true";
    let running = start(&cluster, directory.path(), scenario);
    lab::wait_until("the first step is saved", || !saved(directory.path())["steps"][0].is_null());
    Writer::new(&cluster.0.bootstrap_servers(), &[])
        .fill("orders", Fill { partitions: 0..3, records: 10, bytes: 100 });
    lab::wait_until("the third step is saved", || !saved(directory.path())["steps"][2].is_null());
    running.interrupt().exits(130);
    let runs = rows(&saved(directory.path())["steps"], "run");
    assert_eq!([&runs[0]["totals"]["records"], &runs[2]["totals"]["records"]], [3000, 3000]);
}

#[test]
fn a_printed_scenario_runs_and_names_a_broker_far_below_its_peers() {
    let cluster = FakeCluster::start(3);
    [1, 3].into_iter().for_each(|broker| cluster.delay(broker, ms(20)));
    cluster.delay(2, ms(150));
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("own.toml");
    let printed = fetchscope().run("run broker-capacity --print").exits(0).stdout.clone();
    let edited = printed
        .replace("\"2s\"", "\"400ms\"")
        .replace("\"1s\"", "\"0s\"")
        .replace("\"50ms", "\"900ms");
    std::fs::write(&file, edited + "fetch_size = \"32KiB\"").unwrap();
    let finished = run_on(&cluster, &format!("run {} --topic orders", file.display()));
    let result = finished.exits(3).json();
    let found = &result["steps"][0]["capacity"];
    let is_named = rows(found, "peers_mib_per_s").into_iter().map(|peers| !peers.is_null());
    assert_eq!(Vec::from_iter(is_named), [false, true, false], "{found}");
    assert_ne!(found[1]["limit"], "client");
    assert!(result["summary"].as_str().unwrap().contains("broker 2 is far below its peers"));
}

#[test]
fn a_sweep_gives_its_knee_a_second_read_its_ratio_and_max_rate_caps_every_step() {
    let cluster = FakeCluster::start(1);
    cluster.delay(1, ms(40));
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("sweep.toml");
    let step =
        "[[step]]\nengine = 'wire'\nfetch_size = ['64KiB', '128KiB', '512KiB']\nmessages = 2000";
    std::fs::write(&file, step).unwrap();
    let line = format!("run {} --topic orders -b {}", file.display(), cluster.bootstrap());
    let html = fetchscope().run(&format!("{line} --format html"));
    html.exits(0)
        .prints("The rate still rises at a fetch size of 512KiB")
        .prints("Rate by fetch size");

    let result =
        run_on(&cluster, "run cold-vs-cached --topic orders --max-rate 20MiB").exits(0).json();
    assert!(lab::number(&result["rereads"][0]["ratio"]) > 0.0);
    assert!(
        result["summary"].as_str().unwrap().contains("times as long as those of 'second read'")
    );
    for run in rows(&result["steps"], "run") {
        assert_eq!(run["settings"]["rate"], 20 << 20);
    }
    std::fs::write(&file, "[[step]]").unwrap();
    fetchscope().run(&format!("{line} --max-rate 1MiB")).exits(2).says("engine = \"wire\"");
}
