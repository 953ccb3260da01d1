//! The scenarios that write, and `disk-reads`. The benchmarks tell how exact their figures are.

use lab::{Fill, number, wait_until};

use super::*;

const DISK_MIB: u32 = 2000;
/// At 100 kB/s, a log is longer than this only once the flushes are over and the load has begun.
const FLUSHED_BYTES: u64 = 40_000;

/// Its room does not depend on this host's disk, and its appends can be slowed.
fn in_memory() -> (MutexGuard<'static, ()>, &'static Lab) {
    static LAB: LazyLock<Lab> = LazyLock::new(|| {
        Lab::start(Options {
            two_disks: true,
            light_jit: true,
            memory_disk: Some(DISK_MIB),
            ..Options::default()
        })
    });
    let turn = turn();
    LAB.enter();
    (turn, &LAB)
}

fn start_steps(lab: &Lab, steps: &str, flags: &str) -> Running {
    let file = lab.directory().join("load.toml");
    let defaults =
        "[defaults]\nkind = 'load'\nlatency_budget = '300ms'\nwarmup = '0s'\nduration = '1s'";
    std::fs::write(&file, format!("{defaults}\n{steps}")).unwrap();
    start(lab, Listener::Direct, &format!("run {}", file.display()), flags)
}

fn exists(lab: &Lab, topic: &str) -> bool {
    let finished =
        start(lab, Listener::Direct, "perf", &format!("--topic {topic} -n 1 --timeout 1s")).wait();
    !finished.stderr.contains("does not exist")
}

fn has_records(lab: &Lab, topic: &str) -> bool {
    let logs =
        lab.log_directories(1).into_iter().map(|dir| dir.join(format!("{topic}-0/{:020}.log", 0)));
    logs.filter_map(|log| log.metadata().ok()).any(|log| log.len() > FLUSHED_BYTES)
}

#[test]
fn every_codec_is_taken_every_record_is_counted_and_the_topic_goes() {
    let (_turn, lab) = in_memory();
    let codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
    let step = |codec| {
        format!("[[step]]\nrate = '500kB/s'\ncompressibility = 0.5\ncompression = '{codec}'\n")
    };
    let finished = start_steps(
        lab,
        &String::from_iter(codecs.map(step)),
        "--scratch-topic codecs --brokers 2",
    )
    .wait();
    for (load, codec) in rows(&finished.exits(0).json()["steps"], "load").iter().zip(codecs) {
        let trial = &load[0]["trials"][0];
        let counts =
            serde_json::json!({"acknowledged": 500, "unsent": 0, "lost": 0, "repeated": 0});
        assert_eq!((&load[0]["broker"], &trial["records"]), (&2.into(), &counts), "{codec}");
        assert_eq!(trial["end_to_end_ms"]["count"], 1000);
        assert_eq!(number(&trial["wire_share"]) < 0.8, codec != "none", "{codec}");
    }
    assert!(!exists(lab, "codecs"));
}

#[test]
fn the_search_finds_a_disks_rate_and_names_the_disk() {
    let (_turn, lab) = in_memory();
    let _slow = lab.write_speed(1, 6e6);
    let flags = "--scratch-topic search --brokers 1 --target-rate 50MB/s";
    let finished =
        start_steps(lab, "[[step]]\nhold = '2s'\nreaders = 1\nmax_rate = '12MB/s'", flags).wait();
    let found = &finished.exits(0).json()["steps"][0]["load"][0];
    assert!((4.4..6.0).contains(&number(&found["mib_per_s"])), "{finished}");
    assert_eq!(found["limit"], "disk", "{finished}");
    assert!((10.0..=12.0).contains(&number(&found["sizing"]["brokers"])), "{finished}");
}

#[test]
fn a_page_cache_hides_no_slow_disk_and_a_broker_in_use_is_not_saturated() {
    let (_turn, lab) = in_memory();
    lab.topic_on("live", &[vec![1]], &[]);
    lab.writer(&[]).fill("live", Fill { partitions: 0..1, records: 1000, bytes: 1000 });
    let _slow = lab.cached_write_speed(1, 9e6, 1 << 30);
    let steps = "readers = 0\n[[step]]\nhold = '1s'\n[[step]]\nrate = ['4MB/s', '16MB/s']\nreplay = true\nreplay_rate = '4MB/s'";
    let finished =
        start_steps(lab, steps, "--scratch-topic cached --brokers 1 --topic live").wait();
    let result = finished.exits(0).json();
    let found = &result["steps"][0]["load"][0];
    assert!((7.5..9.5).contains(&number(&found["mib_per_s"])), "{finished}");
    assert_eq!(
        (&found["limit"], &result["warnings"][0]["code"]),
        (&"disk".into(), &"in_use".into())
    );
    let set = &result["steps"][1]["load"];
    assert_eq!(rows(set, "replay"), [Value::Null, "topic".into()], "{finished}");
    assert_eq!(rows(set, "limit"), ["disk", "disk"], "{finished}");
    assert_eq!(rows(set, "best_trial"), [0, 0], "{finished}");
}

#[test]
fn it_touches_no_topic_of_others_and_removes_its_own_after_an_interruption_or_a_crash() {
    let (_turn, lab) = in_memory();
    let run = |topic: &str, keys: &str| {
        start_steps(
            lab,
            &format!("[[step]]\nrate = '100kB/s'\n{keys}"),
            &format!("--brokers 1 --scratch-topic {topic}"),
        )
    };
    let under_way = |topic| {
        let running = run(topic, "duration = '5m'");
        wait_until("it writes", || has_records(lab, topic));
        running
    };
    // Even with the settings of a scratch topic.
    lab.topic_on("theirs", &[vec![1]], &[("retention.ms", "600000")]);
    run("theirs", "").wait().exits(2).says("nothing proves that fetchscope left it");
    assert!(exists(lab, "theirs"));

    under_way("stopped").interrupt().exits(130);
    assert!(!exists(lab, "stopped"));

    drop(under_way("crashed"));
    run("crashed", "").wait().exits(2).says("another run wrote to it");
    lab.leaders(1, "crashed")
        .iter()
        .zip(0..)
        .for_each(|(_, it)| lab.delete_records("crashed", it, -1));
    run("crashed", "").wait().exits(0).says("which an earlier run left");
    assert!(!exists(lab, "crashed"));

    let running = under_way("adopted");
    lab.writer(&[]).fill("adopted", Fill { partitions: 0..1, records: 1, bytes: 100 });
    running.wait().exits(1).says("another program writes to it").says("is left in the cluster");
    assert!(exists(lab, "adopted"));

    // Without readers nothing notices, and the last record is ours.
    let running = run("buried", "duration = '3500ms'\nreaders = 0");
    wait_until("it writes", || has_records(lab, "buried"));
    lab.writer(&[]).fill("buried", Fill { partitions: 0..1, records: 1, bytes: 100 });
    running.wait().exits(1).says("records that fetchscope did not send");
    run("buried", "").wait().exits(2).says("another program may have written to it");
}

#[test]
fn it_stops_before_a_disk_is_80_percent_full_and_at_a_quota() {
    let (_turn, lab) = in_memory();
    let used = || {
        let disk = rustix::fs::statvfs(lab.directory()).unwrap();
        1.0 - disk.f_bavail as f64 / disk.f_blocks as f64
    };
    let limit =
        |finished: Finished| finished.exits(0).json()["steps"][0]["load"][0]["limit"].take();
    // The logs of deleted topics go a little later.
    std::thread::sleep(ms(3000));
    let filler = tempfile::tempfile_in(lab.directory()).unwrap();
    let bytes = (0.77 - used()) * f64::from(DISK_MIB << 20);
    rustix::fs::fallocate(&filler, rustix::fs::FallocateFlags::empty(), 0, bytes as u64).unwrap();
    let steps = "[[step]]\nrate = '8MB/s'\nduration = '1m'";
    let running = start_steps(lab, steps, "--scratch-topic full --brokers 1");
    let (finished, fullest) = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| running.wait());
        let mut fullest = 0.0_f64;
        wait_until("it has ended", || {
            fullest = fullest.max(used());
            waiting.is_finished()
        });
        (waiting.join().unwrap(), fullest)
    });
    assert!((0.775..0.8).contains(&fullest), "{fullest}");
    assert_eq!(limit(finished), "space");
    drop(filler);

    lab.set_quota("limited", "producer_byte_rate", Some(1e6));
    assert_eq!(
        limit(
            start_steps(lab, steps, "--scratch-topic quota --brokers 1 --client-id limited").wait()
        ),
        "quota"
    );
    lab.set_quota("limited-too", "producer_byte_rate", Some(100e3));
    let flags = "--scratch-topic quota --brokers 3 --client-id limited-too";
    let finished = start(lab, Listener::Direct, "run accept-broker", flags).wait();
    finished.exits(1).says("a quota throttled the test");
    assert!(!finished.stderr.contains("alone") && !exists(lab, "quota"), "{finished}");
}

#[test]
fn it_takes_no_more_than_half_of_a_brokers_connections() {
    let (_turn, lab) = in_memory();
    let _limit = lab.limit_connections("max.connections.per.ip", 24);
    let finished =
        start_steps(lab, "[[step]]\nrate = '1MB/s'", "--scratch-topic few --brokers 2").wait();
    finished.exits(1).says("broker 2 limits its connections");
    assert!(!exists(lab, "few"));
}

#[test]
fn two_shards_with_a_replay_merge_and_give_a_curve() {
    let (_turn, lab) = in_memory();
    let start_at = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 1;
    let shard = |index| {
        let file = saved(lab, &format!("shard-{index}"));
        let flags = format!(
            "--scratch-topic shards --brokers 1 --shard {index}/2 --start-at {start_at} -o {file}"
        );
        let running = start_steps(
            lab,
            "[[step]]\nrate = '2MiB/s'\nduration = '2s'\nreplay = true\nreplay_rate = '4MiB/s'",
            &flags,
        );
        // The next one writes the scenario's file again.
        std::thread::sleep(ms(500));
        (running, file)
    };
    let [first, second] = [0, 1].map(shard).map(|(running, file)| {
        running.wait().exits(0);
        file
    });
    let whole = saved(lab, "whole");
    fetchscope().run(&format!("merge {first} {second} -o {whole} --check")).exits(0);
    let load =
        fetchscope().run(&format!("report {whole} --format json")).json()["steps"][0]["load"]
            .take();
    assert!(
        rows(&load, "mib_per_s").iter().all(|rate| (1.9..2.1).contains(&number(rate))),
        "{load}"
    );
    assert_eq!(rows(&load, "replay"), [Value::Null, "scratch".into()]);
    assert!((2.0..5.0).contains(&number(&load[1]["trials"][0]["replay"]["mib_per_s"])), "{load}");
    fetchscope().run(&format!("merge {first} {first}")).exits(2).says("each once");
    let page = fetchscope().run(&format!("report {first} {whole} --format html"));
    page.exits(0).prints("p99 from due time").prints("budget, 300 ms").says("different workloads");
}

/// On broker 3, after a dry run that must create nothing.
fn run_shipped(lab: &Lab, scenario: &str, topic: &str) -> Finished {
    let line = format!("run {scenario} --scratch-topic {topic} --brokers 3 --max-rate 2MiB/s");
    let planned = start(lab, Listener::Direct, &line, "--dry-run").wait().exits(0).json();
    assert!(number(&planned["steps"][0]["written_bytes"]) > 0.0 && !exists(lab, topic));
    start(lab, Listener::Direct, &line, "").wait()
}

#[test]
fn mixed_load_runs_unedited() {
    let (_turn, lab) = in_memory();
    let finished = run_shipped(lab, "mixed-load", "mixed");
    let load = finished.exits(0).json()["steps"][0]["load"].take();
    assert_eq!(rows(&load, "replay"), [Value::Null, "scratch".into()], "{finished}");
}

#[test]
fn an_empty_broker_with_slow_appends_is_not_fit() {
    let (_turn, lab) = in_memory();
    let _slow = lab.slow_writes(3, None, ms(50));
    let finished = run_shipped(lab, "accept-broker", "new");
    let tested = &finished.exits(3).json()["steps"][0]["acceptance"];
    let failed = tested["parts"].as_array().unwrap().iter().filter(|it| it["fitness"] == "not_fit");
    let failed = Vec::from_iter(failed.map(|it| &it["part"]).filter(|&part| part != "capacity"));
    assert_eq!(failed, ["disk"], "{finished}");
    assert!(!exists(lab, "new"));
}

#[test]
fn disk_reads_give_a_slow_disks_rate_and_claim_none_from_the_cache() {
    let lab = lab();
    let file = lab.directory().join("disks.toml");
    std::fs::write(&file, "[[step]]\nkind = 'disk_reads'\ndepth = [1, 2]\nduration = '1s'")
        .unwrap();
    let run = || {
        start(
            &lab,
            Listener::Direct,
            &format!("run {}", file.display()),
            "--topic orders --brokers 2",
        )
        .wait()
    };
    lab.evict(2);
    let slow = lab.slow_disk(2, 10 << 20);
    let cold = run();
    drop(slow);
    lab.cache(2);
    let first = &cold.exits(0).json()["steps"][0]["disk_reads"][0]["depths"][0];
    assert!(
        first["is_cold"] == true && (7.0..13.0).contains(&number(&first["mib_per_s"])),
        "{cold}"
    );
    run().exits(4).prints("could not be proven cold");
}

#[test]
fn seed_keeps_to_its_brokers_and_its_rate() {
    let lab = lab();
    let seed = |flags: &str| start(&lab, Listener::Direct, "seed --topic placed", flags).wait();
    let seeded = seed("--brokers 2,3 --rate 1MB/s -n 1200").exits(0).json();
    assert!(
        number(&seeded["elapsed_s"]) >= 1.15
            && seeded["summary"].as_str().unwrap().contains("MB/s")
    );
    assert!(
        lab.leaders(1, "placed")
            .iter()
            .all(|(_, replicas)| replicas.len() == 2 && !replicas.contains(&1))
    );
    seed("--brokers 2 --append").exits(2).says("is on broker 3 too");
    lab.delete_topic("placed");
}
