//! `perf` on fake clusters of 100 and 1,000 brokers: `cargo bench --bench large`.

#[allow(dead_code)]
mod common;

use clap::Parser;
use common::{Args, timed};
use lab::FakeCluster;

const PARTITIONS: i32 = 100_000;

fn main() {
    let args = Args::parse();
    for brokers in [100, 1000] {
        let cluster = FakeCluster::start(brokers);
        cluster.create_topic("wide", PARTITIONS);
        for flags in ["--messages-per-partition 100 --fetch-size 64KiB", "--duration 20s --loop"] {
            if args.wants(&format!("{brokers} brokers {flags}")) {
                let line = format!(
                    "perf -b {} -t wide --engine wire --format json {flags}",
                    cluster.bootstrap()
                );
                let cost = timed(&args.tool().command(&line));
                let records = cost.finished.json()["totals"]["records"].take();
                println!(
                    "{brokers} brokers, {flags}: {records} records in {:.1?}, {:.1} CPU s, {:.0} MiB",
                    cost.finished.took, cost.cpu_s, cost.peak_mib
                );
            }
        }
    }
}
