//! Real Apache Kafka brokers on this host with real faults around them, and a fake cluster.
//!
//! Everything here panics when it cannot do its job, so that no test passes without its cluster.

mod admin;
mod application;
mod brokers;
mod command;
mod consume;
mod cores;
mod disks;
mod fake;
mod faults;
mod http;
mod janitor;
mod jars;
mod kerberos;
mod neighbour;
mod network;
mod oauth;
mod produce;
mod proxy;
mod security;
mod switch;
mod terminal;
pub mod trial;

use std::time::{Duration, Instant};

pub use application::{Application, Library, Workload};
pub use brokers::{ALLOWED_URLS, Lab, Listener, Options};
pub use command::{Finished, Running, Tool, number, rows, run};
pub use consume::Consumer;
pub use cores::on_last_core;
pub use fake::{FakeCluster, Quirk};
pub use faults::Fault;
pub use http::{HttpRequest, HttpServer};
pub use jars::{NEWEST, TIERED, classpath};
pub use neighbour::Connects;
pub use network::Host;
pub use produce::{Fill, Writer};
pub use proxy::{Delayed, Proxy};
pub use security::PASSWORD;
pub use switch::{Bundle, Direction, Effect, Impairment, Switch};
pub use terminal::Terminal;

/// Polls until `done` holds.
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited two minutes until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}
