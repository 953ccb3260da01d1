//! A fake cluster on loopback, for tests that need no real Kafka. It poses as any number of brokers,
//! and can break their responses.
//!
//! Topic `orders` has one partition for each broker unless a test says otherwise, with up to three
//! replicas. Broker `p + 1` leads partition `p`, and every replica serves reads.

mod batch;
mod groups;
mod quirks;
mod responses;

use std::collections::BTreeMap;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::decode_request_header_from_buffer;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::admin::{read_frame, write_frame};
use groups::Group;
pub use quirks::Quirk;

/// What the brokers know. A test may change it at any time.
#[derive(Default)]
struct State {
    /// Broker `i + 1` listens on `ports[i]`.
    ports: Vec<u16>,
    topics: BTreeMap<String, Topic>,
    groups: BTreeMap<String, Group>,
    brokers: BTreeMap<i32, Broker>,
    /// The partition of every topic for which metadata names no leader.
    leaderless: Option<i32>,
    cluster_id: Option<&'static str>,
    /// Since when every log grows, and how many producers it has.
    writes: Option<(Instant, usize)>,
    /// The logs that DescribeProducers has been asked for, each time anew.
    listed_logs: u64,
    /// How many logins are still to be refused for their rate, where the brokers need any.
    refused_logins: Option<u32>,
}

struct Topic {
    id: u128,
    partitions: i32,
}

#[derive(Default)]
struct Broker {
    delay: Duration,
    frozen_until: Option<Instant>,
    freezes_behind_ping: Option<Duration>,
    quirk: Option<Quirk>,
    ignores_next_connection: bool,
    requests: BTreeMap<i16, u64>,
    load: Load,
}

/// All that one broker has been sent.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    pub connections: u64,
    pub requests: u64,
    pub bytes: u64,
}

/// Its threads end with the test process.
pub struct FakeCluster(Arc<Mutex<State>>);

impl FakeCluster {
    pub const TOPIC: &str = "orders";
    /// The number of records in each partition.
    pub const RECORDS: i64 = 6400;

    pub fn start(brokers: i32) -> Self {
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        let cluster = Self(Arc::default());
        cluster.create_topic(Self::TOPIC, brokers);
        for id in 1..=brokers {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            cluster.state().ports.push(listener.local_addr().unwrap().port());
            let state = cluster.0.clone();
            thread::spawn(move || {
                for client in listener.incoming().flatten() {
                    let state = state.clone();
                    state.lock().unwrap().broker(id).load.connections += 1;
                    thread::spawn(move || {
                        let _ = serve(id, client, &state);
                    });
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

    /// One that exists is replaced by another of that name.
    pub fn create_topic(&self, name: &str, partitions: i32) {
        self.state().topics.insert(name.into(), Topic { id: fastrand::u128(1..), partitions });
    }

    pub fn remove_leader(&self, partition: i32) {
        self.state().leaderless = Some(partition);
    }

    pub fn set_cluster_id(&self, id: &'static str) {
        self.state().cluster_id = Some(id);
    }

    /// From now on every log gains 100 records a second, from so many producers.
    pub fn write_from(&self, producers: usize) {
        self.state().writes = Some((Instant::now(), producers));
    }

    /// How often any log has been asked for its producers.
    pub fn listed_logs(&self) -> u64 {
        self.state().listed_logs
    }

    /// Takes any login with PLAIN, but refuses the next `count` as MSK does when they come too fast.
    pub fn refuse_logins(&self, count: u32) {
        self.state().refused_logins = Some(count);
    }

    /// Delays every response of a broker; zero ends the delay.
    pub fn delay(&self, broker: i32, delay: Duration) {
        self.state().broker(broker).delay = delay;
    }

    /// Holds all of a broker's responses back from now on for `time`. It still accepts connections.
    pub fn freeze(&self, broker: i32, time: Duration) {
        self.state().broker(broker).frozen_until = Some(Instant::now() + time);
    }

    /// Like [`Self::freeze`], but just after one of the steady pings. Its response still comes, 100 ms late.
    pub fn freeze_behind_late_ping(&self, broker: i32, time: Duration) {
        self.state().broker(broker).freezes_behind_ping = Some(time);
    }

    pub fn give_quirk(&self, broker: i32, quirk: Quirk) {
        self.state().broker(broker).quirk = Some(quirk);
    }

    /// The broker accepts its next connection, and never answers on it.
    pub fn ignore_next_connection(&self, broker: i32) {
        self.state().broker(broker).ignores_next_connection = true;
    }

    pub fn load(&self, broker: i32) -> Load {
        self.state().broker(broker).load
    }

    /// The requests of one kind that all brokers have received.
    pub fn requests(&self, api: ApiKey) -> u64 {
        self.state().brokers.values().filter_map(|broker| broker.requests.get(&(api as i16))).sum()
    }
}

impl State {
    fn broker(&mut self, id: i32) -> &mut Broker {
        self.brokers.entry(id).or_default()
    }

    /// The leader comes first.
    fn replicas(&self, partition: i32) -> Vec<i32> {
        let count = self.ports.len() as i32;
        (0..count.min(3)).map(|r| (partition + r) % count + 1).collect()
    }
}

fn serve(id: i32, mut client: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    client.set_nodelay(true)?;
    if std::mem::take(&mut state.lock().unwrap().broker(id).ignores_next_connection) {
        return io::copy(&mut client, &mut io::sink()).map(drop);
    }
    let (mut held_until, mut pings_in_a_row) = (Instant::now(), 0);
    loop {
        let mut request = read_frame(&mut client)?;
        let size = request.len() as u64;
        let header = decode_request_header_from_buffer(&mut request).map_err(io::Error::other)?;
        let is_fetch = header.request_api_key == ApiKey::Fetch as i16;
        let is_ping = header.request_api_key == ApiKey::ApiVersions as i16;
        pings_in_a_row = if is_ping { pings_in_a_row + 1 } else { 0 };
        let (due, quirk) = {
            let mut state = state.lock().unwrap();
            let broker = state.broker(id);
            *broker.requests.entry(header.request_api_key).or_default() += 1;
            broker.load.requests += 1;
            broker.load.bytes += size;
            // A process that resumes serves its waiting connections one after another.
            if let Some(until) =
                broker.frozen_until.as_mut().filter(|until| **until > Instant::now())
            {
                *until += Duration::from_millis(30);
            }
            let quirk = broker.quirk.filter(|_| is_fetch);
            let delay = broker.delay + quirk.map_or(Duration::ZERO, Quirk::fetch_delay);
            let mut due = held_until
                .max(broker.frozen_until.unwrap_or(held_until))
                .max(Instant::now() + delay);
            if let Some(time) = broker.freezes_behind_ping.take_if(|_| pings_in_a_row >= 20) {
                broker.frozen_until = Some(Instant::now() + time);
                due += Duration::from_millis(100);
            }
            (due, quirk)
        };
        thread::sleep(due.saturating_duration_since(Instant::now()));
        let response = responses::respond(&mut state.lock().unwrap(), id, &header, request)?;
        held_until = Instant::now() + quirk.map_or(Duration::ZERO, Quirk::throttle);
        write_frame(&mut client, &response)?;
    }
}
