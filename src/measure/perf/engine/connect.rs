//! Opens a lane's connection, past a dead path.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::kafka::clock::{self, Instant};
use crate::kafka::config::Settings;
use crate::kafka::protocol::{Connection, ProtocolError};
use crate::model::Address;

const ATTEMPTS: u32 = 3;

/// While one connection gets no response, it tries another. That has another source port, which
/// may take another link of a bundle or another backend of a proxy.
pub async fn open(
    settings: &Settings,
    address: &Address,
    limit: Duration,
) -> Result<Connection, ProtocolError> {
    let deadline = Instant::now() + limit;
    let mut running = FuturesUnordered::new();
    running.push(Connection::open(settings, address, limit));
    for _ in 1..ATTEMPTS {
        if let Some(opened) = clock::timeout(limit / ATTEMPTS, running.next()).await.flatten() {
            return opened;
        }
        running.push(Connection::open(settings, address, deadline.remaining()));
    }
    running.next().await.expect("one was just added")
}
