//! Opens a connection past a dead path.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{Connection, ProtocolError};
use crate::kafka::config::Settings;
use crate::model::Address;
use crate::system::clock::{self, Instant};

/// Each has another source port, which may take another link of a bundle or another backend of a proxy.
const ATTEMPTS: u32 = 3;

/// Opens a connection. While one goes unanswered, or after one was closed, it tries another.
pub async fn connect(
    settings: &Settings,
    address: &Address,
    timeout: Duration,
) -> Result<Connection, ProtocolError> {
    let deadline = Instant::now() + timeout;
    let mut running = FuturesUnordered::new();
    for _ in 1..ATTEMPTS {
        running.push(Connection::open(settings, address, timeout));
        match clock::timeout(timeout / ATTEMPTS, running.next()).await.flatten() {
            None | Some(Err(ProtocolError::Hangup(_) | ProtocolError::Lost(_))) => {}
            Some(Err(ProtocolError::TooManyLogins)) => {
                clock::sleep(timeout / ATTEMPTS).await;
            }
            Some(opened) => return opened,
        }
    }
    running.push(Connection::open(settings, address, timeout));
    let mut opened = running.next().await.expect("one was just added");
    // An attempt that is still under way may yet succeed.
    while opened.is_err()
        && let Some(Some(next)) = clock::timeout_at(deadline, running.next()).await
    {
        opened = next.or(opened);
    }
    opened
}
