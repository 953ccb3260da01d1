//! `perf` and `diagnose` on fake clusters of 100 and 1,000 brokers: `cargo bench --bench large`.

#[allow(dead_code)]
mod common;

use std::time::Duration;

use clap::Parser;
use common::{Args, Cost, timed};
use lab::{FakeCluster, rows};
use serde_json::Value;

const PARTITIONS: i32 = 100_000;

fn main() {
    let args = Args::parse();
    for brokers in [100, 1000] {
        for flags in ["--messages-per-partition 100 --fetch-size 64KiB", "--duration 20s --loop"] {
            if args.wants(&format!("{brokers} brokers perf {flags}")) {
                let cluster = FakeCluster::start(brokers);
                cluster.create_topic("wide", PARTITIONS);
                let (run, cost) =
                    run(&args, &cluster, &format!("perf -t wide --engine wire {flags}"));
                println!(
                    "{brokers} brokers, {flags}: {} records in {cost}",
                    run["totals"]["records"]
                );
            }
        }
        for delay_ms in [30, 3, 0] {
            if args.wants(&format!("{brokers} brokers diagnose {delay_ms} ms")) {
                let cluster = FakeCluster::start(brokers);
                let slow = fastrand::i32(1..=brokers);
                cluster.delay(slow, Duration::from_millis(delay_ms));
                let (run, cost) = run(&args, &cluster, "diagnose");
                let verdict = &run["verdict"];
                println!(
                    "{brokers} brokers, diagnose with broker {slow} {delay_ms} ms late: {} {:?} and {} doubts in {cost}",
                    verdict["status"],
                    rows(&verdict["findings"], "broker"),
                    verdict["doubts"].as_array().unwrap().len(),
                );
            }
        }
    }
}

/// The result, and what it cost in words.
fn run(args: &Args, cluster: &FakeCluster, command: &str) -> (Value, String) {
    let line = format!("{command} -b {} --format json", cluster.bootstrap());
    let Cost { finished, cpu_s, peak_mib, .. } = timed(&args.tool().command(&line));
    (finished.json(), format!("{:.1?}, {cpu_s:.1} CPU s, {peak_mib:.0} MiB", finished.took))
}
