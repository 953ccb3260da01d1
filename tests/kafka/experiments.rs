//! The hardware team's work: seed, measure, compare, and several hosts.

use lab::number;

use super::*;

#[test]
fn the_whole_story_from_seed_to_a_verified_repair() {
    let lab = lab();
    let seed = |flags: &str| {
        start(&lab, Listener::Proxied, "seed", &format!("--topic story {flags}")).wait()
    };
    let seeded = seed("--partitions 6 --messages 11999 --record-size 500-1500 --compression lz4 --compressibility 0.3").exits(0).json();
    assert_eq!(
        (&seeded["records"], rows(&seeded["brokers"], "partitions")),
        (&12_000.into(), vec![2.into(); 3])
    );
    assert!(number(&seeded["brokers"][2]["produce_ms"]["p50"]) > 0.0);
    seed("").exits(2).says("--append");
    assert_eq!(
        perf(&lab, "--topic story").json()["totals"]["payload_bytes"],
        seeded["payload_bytes"]
    );

    let [before, unrepaired, moved, after] =
        ["before", "unrepaired", "moved", "after"].map(|name| saved(&lab, name));
    let fault = lab.delay(2, ms(40));
    perf(
        &lab,
        &format!(
            "--topic story --rate 2MiB --fetch-size 128KiB --duration 3s --loop --check -o {before}"
        ),
    )
    .exits(3)
    .says("Broker 2");
    let measure_again = |file: &str| {
        fetchscope().run(&format!("perf --like {before} -o {file}")).exits(0);
    };
    let fates = |file: &str| {
        let compared = fetchscope().run(&format!("compare {before} {file} --check --format json"));
        rows(&compared.exits(3).json()["faults"], "fate")
    };
    measure_again(&unrepaired);
    assert_eq!(fates(&unrepaired), ["remains"]);
    drop(fault);
    let fault = lab.delay(3, ms(40));
    measure_again(&moved);
    assert_eq!(fates(&moved), ["moved"]);
    drop(fault);
    assert_eq!(
        seed("--append --idempotent --messages-per-partition 5").exits(0).json()["records"],
        30
    );
    measure_again(&after);
    let compared = fetchscope().run(&format!("compare {before} {after} --check"));
    assert_eq!(compared.exits(0).prints("Verdict: better").prints("Repaired").stderr, "");
    fetchscope().run(&format!("compare {after} {before}")).exits(3).prints("Verdict: worse");

    lab.delete_records("story", 3, 10);
    fetchscope().run(&format!("perf --like {before}")).exits(2).says("retention has removed it");
}

#[test]
fn seed_names_the_acl_that_it_lacks() {
    let secure = secure::secure();
    secure.lab.filled("describable", 1, 1, 10, 10);
    secure.lab.acls("--add --allow-principal User:reader --operation Describe --topic describable");
    let seed = |flags| {
        secure.run(Listener::SaslTls, &secure::scram(512, "reader"), &format!("seed -n 10 {flags}"))
    };
    let to_see_all_groups =
        "--allow-principal User:reader --operation Describe --cluster --group '*'";
    seed("--topic describable --append").exits(1).says("--operation Describe --cluster");
    secure.lab.acls(&format!("--add {to_see_all_groups}"));
    let _removal =
        lab::Fault::until(|| secure.lab.acls(&format!("--remove --force {to_see_all_groups}")));
    seed("--topic describable --append").exits(1).says("--operation Write --topic describable");
    seed("--topic describable --append --idempotent")
        .exits(1)
        .says("--operation IdempotentWrite --cluster`");
    secure.lab.acls("--add --allow-principal User:reader --operation Write --topic describable");
    seed("--topic describable --append").exits(0).prints("Wrote 10 records");
    secure.lab.acls(
        "--remove --force --allow-principal User:reader --operation Write --topic describable",
    );
    secure.lab.delete_topic("describable");
}

#[test]
fn the_capacity_search_finds_a_cap_and_blames_the_path() {
    let lab = lab();
    let file = lab.directory().join("capacity.toml");
    let scenario = "[[step]]\nkind = 'capacity'\nlatency_budget = '500ms'\nfetch_size = '256KiB'\nduration = '2s'\n\
        brokers = [2]\nexpect = { min_rate = '50MiB/s' }";
    std::fs::write(&file, scenario).unwrap();
    let _cap = lab.cap(2, f64::from(8 << 20));
    let result =
        start(&lab, Listener::Direct, "run", &format!("{} --topic orders", file.display()))
            .wait()
            .exits(3)
            .json();
    let found = &result["steps"][0]["capacity"][0];
    // A busy machine can only lower it; the accuracy benchmark takes the exact figure.
    assert!(
        (5.0..8.2).contains(&number(&found["mib_per_s"])) && found["limit"] == "path",
        "{found:#}"
    );
}

#[test]
fn the_capacity_search_names_a_late_broker_and_not_this_client() {
    let lab = lab();
    let file = lab.directory().join("late.toml");
    let shipped = fetchscope().run("run broker-capacity --print").exits(0).stdout.clone();
    std::fs::write(&file, shipped.replace("\"2s\"", "\"700ms\"")).unwrap();
    let _fault = lab.delay(2, ms(60));
    let flags = format!("{} --topic orders", file.display());
    let result = start(&lab, Listener::Proxied, "run", &flags).wait().exits(3).json();
    let found = &result["steps"][0]["capacity"];
    assert!(!found[1]["peers_mib_per_s"].is_null() && found[1]["limit"] != "client", "{found:#}");
    assert_eq!(result["steps"][0]["expectations"][0]["measured"], "broker 2");
}

#[test]
fn a_freeze_at_a_set_rate_delays_every_fetch_that_fell_due() {
    let lab = lab();
    let running = perf_under_way(
        &lab,
        2,
        "--topic orders --brokers 2 --rate 3MiB --fetch-size 64KiB --duration 5s --loop",
    );
    let frozen = lab.freeze(2);
    std::thread::sleep(ms(1000));
    drop(frozen);
    let run = running.wait().exits(0).json();
    // A fifth of the fetches fell due in the freeze, evenly: a tenth waited for half of it or more.
    let times = &run["brokers"][0]["fetch_ms"];
    assert!(
        number(&times["p90"]) > 400.0
            && number(&times["p99"]) > 850.0
            && number(&times["p50"]) < 400.0,
        "{times}"
    );
}

/// The manifest's own command runs on three hosts, one of which has a capped path to broker 2.
#[test]
fn three_shards_make_one_run_and_a_bad_path_is_pinned_to_its_cell() {
    let lab = lab();
    lab.filled("sharded", 9, 1, 2000, 1000);
    let manifest = include_str!("../../deploy/job.yaml").split_once("args:\n").unwrap().1;
    // Those before the comment that begins the experiment's own.
    let arguments =
        Vec::from_iter(manifest.lines().map_while(|line| line.trim().strip_prefix("- ")));
    let hosts = [1, 2, 3].map(|number| lab.host(number));
    hosts[2].cap(2, 4e6);
    let start_at = jiff::Timestamp::now() + ms(2000);
    let launch = |index: usize| {
        let variables = [
            ("BOOTSTRAP_SERVER", lab.bootstrap(Listener::Routed)),
            ("TOPIC", "sharded".into()),
            ("SHARDS", "3".into()),
            ("JOB_COMPLETION_INDEX", index.to_string()),
            ("NODE_NAME", format!("node-{index}")),
            ("START_AT", start_at.to_string()),
        ];
        let line = variables.iter().fold(arguments.join(" "), |line, (name, value)| {
            line.replace(&format!("$({name})"), value)
        });
        let mut pod = fetchscope()
            .command(&format!("{line} --engine wire --fetch-size 256KiB --messages 17000"));
        hosts[index].start(&mut pod)
    };
    let files = [0, 1, 2].map(|index| saved(&lab, &format!("shard-{index}")));
    for (file, pod) in files.iter().zip([0, 1, 2].map(launch)) {
        std::fs::write(file, &pod.wait().exits(0).stdout).unwrap();
    }
    let merged = fetchscope()
        .run(&format!("merge {} --format json --check", files.join(" ")))
        .exits(3)
        .json();
    let whole = perf(&lab, "--topic sharded --engine wire --messages 17000").exits(0).json();
    assert_eq!(merged["totals"]["records"], 17_000);
    assert_eq!(rows(&merged["partitions"], "records"), rows(&whole["partitions"], "records"));
    let cell = serde_json::json!({"client": "node-2", "broker": 2});
    assert_eq!(
        (rows(&merged["verdict"]["findings"], "path"), accused(&merged)),
        (vec![cell], vec![])
    );
    let hosts = std::collections::BTreeSet::from_iter(
        rows(&merged["sources"], "host").iter().map(Value::to_string),
    );
    assert_eq!(hosts.len(), 3, "each has an address of its own: {hosts:?}");
    assert!(!warns(&merged, "missing_shards") && !warns(&merged, "late_start"));
}

#[test]
fn every_shipped_scenario_that_only_reads_runs_unedited() {
    let lab = lab();
    let directory = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios");
    let files: Vec<_> = directory.read_dir().unwrap().flatten().map(|entry| entry.path()).collect();
    assert_eq!(files.len(), 8);
    let is_among =
        |file: &std::path::Path, names: [&str; 2]| names.iter().any(|name| file.ends_with(name));
    // `load.rs` runs those that write.
    for file in
        files.into_iter().filter(|it| !is_among(it, ["accept-broker.toml", "mixed-load.toml"]))
    {
        let brokers = if is_among(&file, ["broker-capacity.toml", "disk-reads.toml"]) {
            "--brokers 1"
        } else {
            ""
        };
        let run = |scenario: &str, flags| {
            start(
                &lab,
                Listener::Direct,
                "run",
                &format!("{scenario} --topic orders {brokers} {flags}"),
            )
            .wait()
        };
        let planned =
            run(&file.file_stem().unwrap().to_string_lossy(), "--dry-run").exits(0).json();
        let finished = run(&file.to_string_lossy(), "");
        let (result, repeats) = (finished.json(), rows(&planned["steps"], "repeats"));
        assert!(result["complete"] == true && result["passed"] != false, "{finished}");
        assert_eq!(
            rows(&result["steps"], "name").len() as f64,
            repeats.iter().map(number).sum::<f64>()
        );
    }
}
