//! The binary, driven as a user drives it, on librdkafka's embedded cluster and the lab's fake one.

mod about;
mod broken_brokers;
mod compare;
mod connecting;
mod diagnose;
mod flags;
mod fleet;
mod host;
mod lag;
mod large;
mod metrics;
mod outputs;
mod perf;
mod release;
mod saved;
mod scenario;
mod secrets;
mod seed;
mod snapshots;
mod spark;
mod watch;

use std::path::Path;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use lab::{FakeCluster, Fill, Finished, Quirk, Running, Tool, Writer};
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

/// Runs a command on the fake cluster, with JSON output.
fn start_on(cluster: &FakeCluster, line: &str) -> Running {
    fetchscope().start(&format!("{line} -b {} --format json", cluster.bootstrap()))
}

fn run_on(cluster: &FakeCluster, line: &str) -> Finished {
    start_on(cluster, line).wait()
}

/// Each finding's broker and cause.
fn findings(run: &Value) -> Vec<(i64, String)> {
    let findings = run["verdict"]["findings"].as_array().unwrap().iter();
    findings.map(|f| (f["broker"].as_i64().unwrap(), f["cause"].as_str().unwrap().into())).collect()
}

fn wait_for_fetches(cluster: &FakeCluster, count: u64) {
    lab::wait_until("it reads", || cluster.requests(ApiKey::Fetch) >= count);
}

fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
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
