//! A fake cluster on loopback, for tests that need no real Kafka. It poses as any number of brokers.
//!
//! Topic `orders` has one partition for each broker, with up to three replicas. Broker `p + 1`
//! leads partition `p`, and every replica serves reads.

mod batch;
mod responses;

use std::collections::BTreeMap;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use kafka_protocol::protocol::decode_request_header_from_buffer;

use crate::admin::{read_frame, write_frame};

/// What the brokers know. A test may change it at any time.
#[derive(Default)]
struct State {
    /// Broker `i + 1` listens on `ports[i]`.
    ports: Vec<u16>,
    delays: BTreeMap<i32, Duration>,
    /// Each group's committed offsets, by partition.
    groups: BTreeMap<String, Vec<i64>>,
}

/// Its threads end with the test process.
pub struct FakeCluster(Arc<Mutex<State>>);

impl FakeCluster {
    pub const TOPIC: &str = "orders";
    /// The number of records in each partition.
    pub const RECORDS: i64 = 6400;

    pub fn start(brokers: i32) -> Self {
        let cluster = Self(Arc::default());
        for id in 1..=brokers {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            cluster.state().ports.push(listener.local_addr().unwrap().port());
            let state = cluster.0.clone();
            thread::spawn(move || {
                for client in listener.incoming().flatten() {
                    let state = state.clone();
                    thread::spawn(move || serve(id, client, &state));
                }
            });
        }
        cluster
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn bootstrap(&self) -> String {
        format!("127.0.0.1:{}", self.state().ports[0])
    }

    /// Delays every response of a broker; zero ends the delay.
    pub fn delay(&self, broker: i32, delay: Duration) {
        self.state().delays.insert(broker, delay);
    }

    /// Commits `offsets[p]` in partition `p` for a group without members.
    pub fn commit(&self, group: &str, offsets: &[i64]) {
        self.state().groups.insert(group.into(), offsets.into());
    }
}

fn serve(broker: i32, mut client: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    client.set_nodelay(true)?;
    loop {
        let mut request = read_frame(&mut client)?;
        let header = decode_request_header_from_buffer(&mut request).map_err(io::Error::other)?;
        let delay = state.lock().unwrap().delays.get(&broker).copied();
        thread::sleep(delay.unwrap_or_default());
        let response = responses::respond(&state.lock().unwrap(), &header, request)?;
        write_frame(&mut client, &response)?;
    }
}
