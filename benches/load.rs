//! Holds `mixed-load` against known limits and against Java's clients: `cargo bench --bench load`.
//!
//! Its parts are `limits`, `machines`, `drop`, `latency` and `cost`.

mod common;

use std::time::{Duration, UNIX_EPOCH};

use clap::Parser;
use common::{Args, median, timed};
use lab::{Direction, Effect, Lab, Listener, Options, Running, Tool, number};
use serde_json::Value;

const GIB: f64 = (1 << 30) as f64;
const MB_PER_MIB: f64 = 1.048576;

fn start(switched: bool, memory_disk: u32) -> Lab {
    let memory_disk = Some(memory_disk);
    Lab::start(Options {
        switched,
        two_disks: switched,
        light_jit: switched,
        memory_disk,
        ..Options::default()
    })
}

/// The command for one step with these keys.
fn command(lab: &Lab, tool: &Tool, keys: &str, flags: &str) -> std::process::Command {
    let file = lab.directory().join("load.toml");
    std::fs::write(&file, format!("[[step]]\nkind = 'load'\nlatency_budget = '100ms'\n{keys}"))
        .unwrap();
    let servers = lab.bootstrap(Listener::Direct);
    tool.command(&format!(
        "run {} -b {servers} --scratch-topic bench --format json {flags}",
        file.display()
    ))
}

fn found(lab: &Lab, tool: &Tool, keys: &str, flags: &str) -> Value {
    let finished = lab.start_client(&mut command(lab, tool, keys, flags)).wait();
    finished.exits(0).json()["steps"][0]["load"][0].take()
}

/// The truth is the rate of records that fills the cap, with Kafka's and TCP's headers.
fn limits(lab: &Lab, tool: &Tool) {
    let (in_batch, in_packet) = (1000.0 / 1010.0, 8948.0 / 9000.0);
    println!("| Cap | Truth (MB/s) | Found | Found / truth | Limit |\n|---|---|---|---|---|");
    for mb in [7.0, 18.0, 41.0] {
        for part in ["disk", "cached disk", "network_in", "network_out", "replication"] {
            let link = Effect::Cap(mb * 1e6);
            let (_fault, truth) = match part {
                "disk" => (lab.write_speed(1, mb * 1e6), mb),
                "cached disk" => (lab.cached_write_speed(1, mb * 1e6, 4 << 30), mb),
                "network_in" => {
                    (lab.switch().impair(link.on(1, Direction::ToBroker)), mb * in_packet)
                }
                // Two readers share it, or two followers.
                "network_out" => {
                    (lab.switch().impair(link.on(1, Direction::FromBroker)), mb * in_packet / 2.0)
                }
                _ => (
                    lab.switch().impair(link.on_replication(1, Direction::FromBroker)),
                    mb * in_packet / 2.0,
                ),
            };
            let flags = if part == "replication" {
                "--brokers 1-3 --max-rate 30MB/s"
            } else {
                "--brokers 1"
            };
            let found = found(lab, tool, "", flags);
            let rate = found["mib_per_s"].as_f64().unwrap_or(0.0) * MB_PER_MIB;
            let truth = truth * in_batch;
            println!(
                "| {part}, {mb} MB/s | {truth:.1} | {rate:.1} | {:.2} | {} |",
                rate / truth,
                found["limit"]
            );
        }
    }
}

/// Leaves the page for a broker with a slow disk and one with a slow link in `target/machines.html`.
fn machines(lab: &Lab, tool: &Tool) {
    let _disk = lab.write_speed(1, 12e6);
    let _link = lab.switch().impair(Effect::Cap(30e6).on(2, Direction::ToBroker));
    let servers = lab.bootstrap(Listener::Direct);
    for (broker, label) in [(1, "type-a"), (2, "type-b")] {
        let flags = format!("--brokers {broker} --label {label} -o target/{label}.json -o -");
        let line = format!(
            "run mixed-load -b {servers} --scratch-topic bench --max-rate 50MB/s --target-rate 200MB/s {flags}"
        );
        println!("{}", lab.start_client(&mut tool.command(&line)).wait().exits(0).stdout);
    }
    let page =
        tool.run("report target/type-a.json target/type-b.json -o target/machines.html -o -");
    println!("{}", page.exits(0).stdout);
}

/// The disk has 8 MB/s from 20 s after the start on.
fn drop_in_mid_run(lab: &Lab, tool: &Tool) {
    let running =
        lab.start_client(&mut command(lab, tool, "hold = '30s'", "--brokers 1 --max-rate 16MiB/s"));
    std::thread::sleep(Duration::from_secs(20));
    let _fault = lab.write_speed(1, 8e6);
    println!("{}", running.wait().exits(0).json()["summary"]);
}

fn latency(lab: &Lab, tool: &Tool) {
    const WARM_UP: Duration = Duration::from_secs(25);
    const MEASURED: Duration = Duration::from_secs(20);
    /// From `--start-at` to the first rate: the time for a flush, the warm-up, and the gap that shards leave.
    const LEAD: Duration = Duration::from_secs(16);
    lab.topic_on("java", &[vec![1]], &[]);
    println!("| Case | p50 (ms) | Java's | p99 | Java's |\n|---|---|---|---|---|");
    for case in ["plain", "no linger", "10 ms away", "a freeze of 1 s"]
        .into_iter()
        .flat_map(|case| [case; 2])
    {
        let delay = Effect::Delay(Duration::from_millis(5)).everywhere();
        let _distance = (case == "10 ms away").then(|| lab.switch().impair(delay));
        let mut java = lab.end_to_end();
        let from = Duration::from_secs((UNIX_EPOCH.elapsed().unwrap() + WARM_UP).as_secs());
        java.args([&lab.bootstrap(Listener::Direct), "java", "2000"]);
        let linger = if case == "no linger" { "0" } else { "5" };
        java.args([from, from + MEASURED].map(|at| at.as_millis().to_string()));
        let java = lab.start_client(java.arg(linger));
        let keys = &format!(
            "producers = 1\nreaders = 1\nrate = '2MB/s'\nduration = '20s'\nlinger = '{linger}ms'"
        );
        let flags = format!("--brokers 1 --shard 0/1 --start-at {}", (from - LEAD).as_secs());
        let ours = lab.start_client(&mut command(lab, tool, keys, &flags));
        if case.contains("freeze") {
            std::thread::sleep(from + MEASURED / 2 - UNIX_EPOCH.elapsed().unwrap());
            let _frozen = lab.freeze(1);
            std::thread::sleep(Duration::from_secs(1));
        }
        let times =
            ours.wait().exits(0).json()["steps"][0]["load"][0]["trials"][0]["end_to_end_ms"].take();
        let printed = java.wait().exits(0).stdout.clone();
        let theirs =
            Vec::from_iter(printed.split_whitespace().map(|it| it.parse::<f64>().unwrap()));
        let [p50, p99] = ["p50", "p99"].map(|key| number(&times[key]));
        println!("| {case} | {p50:.2} | {:.2} | {p99:.2} | {:.2} |", theirs[0], theirs[1]);
    }
}

/// Both write 2 GiB of records of 1,000 bytes to four partitions, at one rate and in like batches.
fn cost(lab: &Lab, tool: &Tool) {
    const RECORDS_PER_S: u64 = 107_374;
    let payloads = lab.directory().join("payloads");
    let line = |_| String::from_iter((0..1000).map(|_| fastrand::alphanumeric())) + "\n";
    std::fs::write(&payloads, String::from_iter((0..1000).map(line))).unwrap();
    let ours = || {
        let keys = format!(
            "readers = 0\nwarmup = '0s'\nduration = '20s'\nrate = {}",
            RECORDS_PER_S * 1000
        );
        let cost = timed(&command(lab, tool, &keys, "--brokers 1"));
        let trial = &cost.finished.json()["steps"][0]["load"][0]["trials"][0];
        cost.cpu_s / (number(&trial["records"]["acknowledged"]) * 1000.0 / GIB)
    };
    let java = |values: &str| {
        lab.topic_on("java", &vec![vec![1]; 4], &[]);
        let (servers, records) = (lab.bootstrap(Listener::Direct), RECORDS_PER_S * 20);
        let line = format!(
            "--topic java --num-records {records} --throughput {RECORDS_PER_S} {values} \
             --producer-props bootstrap.servers={servers} batch.size=262144 linger.ms=5"
        );
        let cost = timed(&lab.tool("ProducerPerformance", &line));
        lab.delete_topic("java");
        std::thread::sleep(Duration::from_secs(3));
        cost.cpu_s / (records as f64 * 1000.0 / GIB)
    };
    println!("| Producer | CPU seconds for a GiB |\n|---|---|");
    println!("| fetchscope | {:.2} |", median((0..3).map(|_| ours())));
    for values in ["--record-size 1000".into(), format!("--payload-file {}", payloads.display())] {
        let flag = values.split(' ').next().unwrap();
        println!(
            "| kafka-producer-perf-test {flag} | {:.2} |",
            median((0..3).map(|_| java(&values)))
        );
    }
    for seconds in [10, 100] {
        let keys = format!("rate = '30MB/s'\nduration = '{seconds}s'");
        let cost = common::timed_with(&command(lab, tool, &keys, "--brokers 1"), Running::start);
        println!("Peak memory over {seconds} s with two readers: {:.1} MiB", cost.peak_mib);
    }
}

fn main() {
    let args = Args::parse();
    let tool = args.tool();
    type Part = fn(&Lab, &Tool);
    let parts: [(_, Part); 4] = [
        ("limits", limits),
        ("machines", machines),
        ("drop", drop_in_mid_run),
        ("latency", latency),
    ];
    let mut switched = None;
    for (_, part) in parts.into_iter().filter(|(name, _)| args.wants(name)) {
        let lab = switched.get_or_insert_with(|| {
            let lab = start(true, 9000);
            lab.switch().configure(9000, "cubic");
            lab
        });
        part(lab, &tool);
    }
    drop(switched);
    if args.wants("cost") {
        cost(&start(false, 9000), &tool);
    }
}
