//! A proxy in front of one broker that understands enough Kafka to delay chosen requests.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse, FetchRequest, RequestHeader};
use kafka_protocol::protocol::{Decodable, Encodable, decode_request_header_from_buffer};

use crate::admin::{read_frame, write_frame};

/// The requests that a proxy delays.
#[derive(Debug, Clone, Default)]
pub enum Delayed {
    #[default]
    All,
    FetchesOf(Vec<i32>),
    /// All of one connection in so many, in turn, as a broker's network threads get them.
    OneConnectionIn(u64),
    /// One in so many, at random.
    OneRequestIn(u64),
    /// All with this client id.
    OfClient(&'static str),
}

#[derive(Default)]
struct Rules {
    delay: Duration,
    delayed: Delayed,
    /// The newest version to offer of each request, if the broker is to look older.
    versions: BTreeMap<i16, i16>,
    /// The port of another broker, to which new connections go.
    forwarded_to: Option<u16>,
    fetches: u64,
    clients: BTreeMap<u16, TcpStream>,
}

#[derive(Clone)]
pub struct Proxy(Arc<Mutex<Rules>>);

impl Proxy {
    pub(crate) fn start(address: &str, broker_port: u16) -> Self {
        let listener =
            TcpListener::bind(address).unwrap_or_else(|e| panic!("the lab needs {address}: {e}"));
        let proxy = Self(Arc::default());
        let shared = proxy.clone();
        thread::spawn(move || {
            for (number, (client, from)) in (0..).zip(std::iter::from_fn(|| listener.accept().ok()))
            {
                let proxy = shared.clone();
                proxy.rules().clients.insert(from.port(), client.try_clone().unwrap());
                thread::spawn(move || {
                    let _ = proxy.serve(&client, number, broker_port);
                    proxy.rules().clients.remove(&from.port());
                });
            }
        });
        proxy
    }

    fn rules(&self) -> std::sync::MutexGuard<'_, Rules> {
        self.0.lock().unwrap()
    }

    /// Holds every request back for this long.
    pub fn delay(&self, delay: Duration) {
        self.delay_some(delay, Delayed::All);
    }

    pub fn delay_some(&self, delay: Duration, delayed: Delayed) {
        let mut rules = self.rules();
        (rules.delay, rules.delayed) = (delay, delayed);
    }

    /// Offers only these requests, up to these versions. An empty list ends that.
    pub fn pin_versions(&self, versions: &[(i16, i16)]) {
        self.rules().versions = versions.iter().copied().collect();
    }

    pub(crate) fn forward_to(&self, port: Option<u16>) {
        self.rules().forwarded_to = port;
    }

    pub fn reset_connections(&self) {
        self.rules().clients.values().for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }

    /// The Fetch requests that have passed.
    pub fn fetches(&self) -> u64 {
        self.rules().fetches
    }

    /// A broker handles one request of a connection at a time, and so does this.
    fn serve(&self, mut client: &TcpStream, connection: u64, broker_port: u16) -> io::Result<()> {
        let port = self.rules().forwarded_to.unwrap_or(broker_port);
        let mut broker = &TcpStream::connect(("127.0.0.1", port))?;
        client.set_nodelay(true).and(broker.set_nodelay(true))?;
        loop {
            let request = read_frame(&mut client)?;
            let mut body = request.clone();
            // `kafka-protocol` does not know every request, such as StreamsGroupDescribe.
            let header = decode_request_header_from_buffer(&mut body).unwrap_or_default();
            let (key, version) = (header.request_api_key, header.request_api_version);
            thread::sleep(self.delay_of(connection, &header, body));
            write_frame(&mut broker, &request)?;
            let pinned = self.rules().versions.clone();
            if key == ApiKey::ApiVersions as i16 && !pinned.is_empty() {
                write_frame(&mut client, &pin(&read_frame(&mut broker)?, version, &pinned))?;
            } else {
                let mut size = [0; 4];
                broker.read_exact(&mut size)?;
                client.write_all(&size)?;
                io::copy(&mut broker.take(u32::from_be_bytes(size).into()), &mut client)?;
            }
        }
    }

    fn delay_of(&self, connection: u64, header: &RequestHeader, mut body: Bytes) -> Duration {
        let (key, version) = (header.request_api_key, header.request_api_version);
        let (mut rules, is_fetch) = (self.rules(), key == ApiKey::Fetch as i16);
        rules.fetches += u64::from(is_fetch);
        let is_delayed = match &rules.delayed {
            Delayed::All => true,
            Delayed::FetchesOf(chosen) if is_fetch => {
                let topics = FetchRequest::decode(&mut body, version).map(|fetch| fetch.topics);
                let mut partitions =
                    topics.into_iter().flatten().flat_map(|topic| topic.partitions);
                partitions.any(|p| chosen.contains(&p.partition))
            }
            Delayed::FetchesOf(_) => false,
            Delayed::OneConnectionIn(count) => connection.is_multiple_of(*count),
            Delayed::OneRequestIn(count) => fastrand::u64(..*count) == 0,
            Delayed::OfClient(id) => header.client_id.as_deref() == Some(id),
        };
        if is_delayed { rules.delay } else { Duration::ZERO }
    }
}

/// The ApiVersions response of an older broker.
fn pin(response: &Bytes, mut version: i16, pinned: &BTreeMap<i16, i16>) -> Vec<u8> {
    const UNSUPPORTED_VERSION: i16 = 35;
    let mut offer = ApiVersionsResponse::default().with_error_code(UNSUPPORTED_VERSION);
    if version > pinned[&(ApiKey::ApiVersions as i16)] {
        version = 0;
    } else {
        offer = ApiVersionsResponse::decode(&mut response.slice(4..), version).unwrap();
    }
    offer.api_keys.retain(|api| pinned.contains_key(&api.api_key));
    offer.api_keys.iter_mut().for_each(|api| api.max_version = pinned[&api.api_key]);
    let mut frame = response[..4].to_vec();
    offer.encode(&mut frame, version).unwrap();
    frame
}
