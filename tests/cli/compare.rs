use std::time::Duration;

use lab::rows;

use super::*;

#[test]
fn the_exit_code_tells_whether_a_repair_worked() {
    let directory = tempfile::tempdir().unwrap();
    let measure = |name: &str, delayed: Option<i32>| {
        let cluster = FakeCluster::start(3);
        // A delay on all brokers leaves this host's own noise far below the limit of a change.
        for broker in 1..=3 {
            let ms = if delayed == Some(broker) { 160 } else { 40 };
            cluster.delay(broker, Duration::from_millis(ms));
        }
        let file = format!("{}/{name}.json", directory.path().display());
        let flags = "--topic orders --engine wire --fetch-size 16KiB --loop --duration 2s";
        fetchscope().run(&format!("perf -b {} {flags} -o {file}", cluster.bootstrap())).exits(0);
        file
    };
    let faulty = measure("faulty", Some(2));
    let moved = measure("moved", Some(3));
    let healthy = measure("healthy", None);
    for (before, after, fate, opening, exit, exit_with_check) in [
        (&faulty, &healthy, "fixed", "Verdict: better. Repaired", 0, 0),
        (&faulty, &faulty, "remains", "Verdict: not repaired", 0, 3),
        (&faulty, &moved, "moved", "Verdict: not repaired", 3, 3),
        (&healthy, &faulty, "new", "Verdict: worse. New fault", 3, 3),
    ] {
        let compare = |flags| fetchscope().run(&format!("compare {before} {after} {flags}"));
        compare("").exits(exit).prints(opening);
        let result = compare("--check --format json").exits(exit_with_check).json();
        assert_eq!(rows(&result["faults"], "fate"), [fate]);
        assert_eq!(rows(&result["faults"], "broker"), [2]);
    }

    let mut elsewhere = load(healthy.as_ref());
    elsewhere["topology"]["cluster_id"] = "other".into();
    std::fs::write(&healthy, elsewhere.to_string()).unwrap();
    let compared = fetchscope().run(&format!("compare {faulty} {healthy} --check"));
    compared.exits(4).prints("Verdict: unknown. The results are of different clusters");
}
