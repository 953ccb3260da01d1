//! The binary, driven as a user drives it, on librdkafka's embedded cluster.

mod about;
mod perf;
mod saved;
mod scenario;
mod secrets;

use lab::{Fill, Finished, Running, Tool, Writer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;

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
