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
