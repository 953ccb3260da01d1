//! Keeps librdkafka from silent addresses.
//!
//! Of a name's addresses it would take one at random, and wait for it until its broker seems dead.

use std::cell::Cell;
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use crate::kafka::config::Settings;
use crate::model::Broker;

/// Each address gets a short try, and then a longer one for a distant network.
const TRIES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const PATIENCE: Duration = Duration::from_secs(3);

thread_local! {
    /// librdkafka has a thread for each connection, which resolves its name again after a failure.
    static CHOICES: Cell<usize> = const { Cell::new(0) };
}

/// Adds brokers to the bootstrap servers. librdkafka tries another while one does not respond.
pub fn with_servers<'a>(
    settings: &Settings,
    brokers: impl IntoIterator<Item = &'a Broker>,
) -> Settings {
    const MAX_ADDED: usize = 3;
    let mut settings = settings.clone();
    for broker in brokers.into_iter().take(MAX_ADDED) {
        if !settings.bootstrap.contains(&broker.address) {
            settings.bootstrap.push(broker.address.clone());
        }
    }
    settings
}

/// The first address of `host` that accepts a connection; `None` if there is nothing to choose.
pub fn choose(host: &str, port: u16, is_allowed: impl Fn(&SocketAddr) -> bool) -> Option<IpAddr> {
    // Its addresses refuse at once if nobody listens.
    if host == "localhost" {
        return None;
    }
    let mut found = Vec::from_iter((host, port).to_socket_addrs().ok()?.filter(is_allowed));
    // This is the order of our own connections.
    found.sort_by_key(SocketAddr::is_ipv6);
    if found.len() < 2 {
        return None;
    }
    // One that accepts may still never respond, so the next choice begins elsewhere.
    let first = CHOICES.replace(CHOICES.get() + 1) % found.len();
    found.rotate_left(first);
    let started = Instant::now();
    let tries = TRIES.iter().flat_map(|&time| found.iter().map(move |address| (address, time)));
    tries
        .take_while(|_| started.elapsed() < PATIENCE)
        .find(|&(address, time)| TcpStream::connect_timeout(address, time).is_ok())
        .map(|(address, _)| address.ip())
}
