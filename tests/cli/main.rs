//! The binary, driven as a user drives it, on librdkafka's embedded cluster and the lab's fake one.

mod about;
mod compare;
mod diagnose;
mod lag;
mod perf;
mod release;
mod saved;
mod scenario;
mod secrets;
mod seed;
mod snapshots;

use std::path::Path;

use lab::{FakeCluster, Fill, Finished, Running, Tool, Writer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use serde_json::Value;

const ENGINES: [&str; 2] = ["--engine client", "--engine wire --decode"];

fn fetchscope() -> Tool {
    Tool(env!("CARGO_BIN_EXE_fetchscope").into())
}

/// Three brokers. Broker `p + 1` leads partition `p` of `orders`: 1,000 records of 100 bytes.
struct Embedded(MockCluster<'static, DefaultProducerContext>);

impl Embedded {
    fn start() -> Self {
        let cluster = MockCluster::new(3).unwrap();
        cluster.create_topic("orders", 3, 3).unwrap();
        (0..3).for_each(|p| cluster.partition_leader("orders", p, Some(p + 1)).unwrap());
        let writer = Writer::new(&cluster.bootstrap_servers(), &[("batch.num.messages", "100")]);
        writer.fill("orders", Fill { partitions: 0..3, records: 1000, bytes: 100 });
        Self(cluster)
    }

    fn line(&self, command: &str, flags: &str) -> String {
        format!("{command} --bootstrap-server {} {flags}", self.0.bootstrap_servers())
    }

    fn start_perf(&self, flags: &str) -> Running {
        fetchscope().start(&self.line("perf --topic orders", flags))
    }

    fn perf(&self, flags: &str) -> Finished {
        self.start_perf(flags).wait()
    }
}

/// An address on loopback at which nobody listens.
fn closed_port() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

fn commands() -> Vec<String> {
    let help = fetchscope().run("--help").exits(0).stdout.clone();
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help").map(String::from).collect()
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn load(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// The path of the result of `command` that was saved in format version 1.
fn fixture(command: &str) -> String {
    format!("{}/tests/formats/1/{command}.json", root().display())
}
