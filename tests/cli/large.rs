//! Reports stay readable at any size.

use super::*;

#[track_caller]
fn assert_short(finished: &Finished) {
    let lines = finished.stdout.lines().chain(finished.stderr.lines());
    assert!(
        lines.clone().count() < 175 && lines.map(str::len).all(|bytes| bytes < 1000),
        "{finished}"
    );
}

#[test]
fn many_brokers_show_the_worst_first() {
    let cluster = FakeCluster::start(100);
    cluster.give_quirk(77, Quirk::CorruptBatches);
    let directory = tempfile::tempdir().unwrap();
    let saved = directory.path().join("run.json").display().to_string();
    for line in [
        "perf --topic orders --engine wire --messages-per-partition 16",
        "diagnose --duration 1s --max-rate 1MiB",
    ] {
        fetchscope().run(&format!("{line} -b {} --output {saved}", cluster.bootstrap()));
        let report = fetchscope().run(&format!("report {saved}"));
        assert_short(report.exits(0).prints("The 20 worst of 100 brokers"));
        assert_short(&fetchscope().run(&format!("compare {saved} {saved}")));
        if line.starts_with("perf") {
            report.prints("max 77 127.0.0.1");
        }
    }
    assert_short(
        fetchscope().run(&format!("diagnose -b {} --dry-run", cluster.bootstrap())).exits(0),
    );
}

#[test]
fn many_groups_get_a_row_each_and_only_the_worst_their_tables() {
    let cluster = FakeCluster::start(1);
    let mut line = format!("lag -b {} --page 1000", cluster.bootstrap());
    for number in 0..300 {
        // Every other one has a warning of its own.
        let offset = if number == 123 { 0 } else { FakeCluster::RECORDS + number % 2 * 10 };
        cluster.commit(&format!("app-{number}"), &[offset]);
        line += &format!(" --group app-{number}");
    }
    let finished = fetchscope().run(&line);
    assert_short(
        finished
            .exits(3)
            .prints("oldest status app-123")
            .prints("Of 300 groups: 1 with the status page"),
    );
}

#[test]
fn a_repeat_command_that_is_too_long_gives_way_to_like() {
    let cluster = FakeCluster::start(3);
    cluster.create_topic("a", 6000);
    cluster.create_topic("b", 6000);
    let directory = tempfile::tempdir().unwrap();
    let saved = directory.path().join("run.json");
    let line = format!(
        "perf -b {} --topic a,b --engine wire -n 30 -o {}",
        cluster.bootstrap(),
        saved.display()
    );
    fetchscope().run(&line).exits(0);
    let repeated = fetchscope().rerun(&load(&saved)["repeat"], "");
    assert_short(repeated.exits(0).prints("Read 30 records").prints("--like result.json"));
}

#[test]
fn a_scenario_follows_a_screening_with_a_close_look() {
    let cluster = FakeCluster::start(44);
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("scenario.toml");
    let step = "[[step]]\nkind = \"diagnose\"\nduration = \"2s\"\nmax_rate = \"1MiB\"";
    std::fs::write(&file, format!("name = \"large\"\n{step}")).unwrap();
    let finished = run_on(&cluster, &format!("run {} --topic orders", file.display()));
    assert!(finished.json()["steps"][0]["run"]["close_look"].is_object(), "{finished}");
}
