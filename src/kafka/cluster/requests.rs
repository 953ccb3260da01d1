//! Gets a request to a broker: which one, on which connection, and what to say if it fails.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;

use super::Cluster;
use crate::kafka::config::Settings;
use crate::kafka::protocol::{Connection, ProtocolError, connect};
use crate::model::error::{Error, Result, failed};
use crate::model::{Address, BrokerId, Problem, ProblemKind};
use crate::system::clock::{self, Instant};
use crate::system::limits;

/// How long to wait for one broker before sending the same request to the next as well.
const HEDGE_DELAY: Duration = Duration::from_millis(250);

impl Cluster {
    /// Sends a request that any broker can serve, and returns the first response. It tries the next
    /// broker when one fails, or has not responded within [`HEDGE_DELAY`].
    pub(super) fn request_any<T>(
        &mut self,
        request: impl AsyncFn(&mut Connection) -> Result<T, ProtocolError>,
    ) -> Result<T> {
        let mut candidates =
            Vec::from_iter(self.any_broker.take().map(|(at, open)| (at, Some(open))));
        let known = self.topology.brokers.values().map(|broker| &broker.address);
        candidates.extend(self.settings.bootstrap.iter().chain(known).map(|at| (at.clone(), None)));
        let settings = &self.settings;
        let request = &request;
        let timeout = self.timeout;
        let race = async {
            let deadline = Instant::now() + timeout;
            let mut waiting = candidates.into_iter();
            let mut running = FuturesUnordered::new();
            let mut failures = Vec::new();
            loop {
                if let Some((address, open)) = waiting.next() {
                    running.push(async move {
                        let attempt = send(settings, &address, open, timeout, request);
                        let response = clock::timeout_at(deadline, attempt).await;
                        (address, response.unwrap_or(Err(ProtocolError::Timeout(timeout))))
                    });
                }
                match clock::timeout(HEDGE_DELAY, running.next()).await {
                    Some(Some((address, Ok(response)))) => return Ok((address, response)),
                    Some(Some((address, Err(why)))) => {
                        let would_repeat = match why {
                            ProtocolError::Login(_) | ProtocolError::Exhausted(_) => true,
                            // The brokers of a known cluster share their versions and settings,
                            // while each bootstrap address may lead anywhere.
                            ProtocolError::Refused(_) => waiting.len() > settings.bootstrap.len(),
                            _ => false,
                        };
                        if would_repeat {
                            return Err(vec![(address, why)]);
                        }
                        failures.push((address, why));
                        if deadline.remaining().is_zero() {
                            return Err(failures);
                        }
                    }
                    Some(None) => return Err(failures),
                    None => {}
                }
            }
        };
        match self.runtime.block_on(self.stop.or(race))? {
            Ok((address, (connection, response))) => {
                self.any_broker = Some((address, connection));
                Ok(response)
            }
            Err(failures) => Err(no_broker_error(&failures)),
        }
    }

    /// Sends each broker its own request, all at once.
    pub(super) fn request_each<Q, T>(
        &mut self,
        requests: impl IntoIterator<Item = (BrokerId, Q)>,
        send_one: impl AsyncFn(&mut Connection, &Q) -> Result<T, ProtocolError>,
    ) -> Result<Vec<(Q, Result<T, Problem>)>> {
        let requests: Vec<_> = requests.into_iter().collect();
        let new = requests.iter().filter(|(id, _)| !self.connections.contains_key(id)).count();
        limits::require_open_files(self.connections.len() + new, "choose fewer topics")?;
        let settings = &self.settings;
        let topology = &self.topology;
        let timeout = self.timeout;
        let send_one = &send_one;
        let attempts = requests.into_iter().map(|(id, request)| {
            let open = self.connections.remove(&id);
            async move {
                let Some(broker) = topology.brokers.get(&id) else {
                    let why = format!("broker {id} is not in the cluster");
                    return Ok((id, request, Err(ProblemKind::NoResponse.because(why))));
                };
                let bound =
                    async |connection: &mut Connection| send_one(connection, &request).await;
                let response = match send(settings, &broker.address, open, timeout, &bound).await {
                    Ok(response) => Ok(response),
                    Err(ProtocolError::Exhausted(exhausted)) => return Err(exhausted.into()),
                    Err(why) => Err(why.problem(broker)),
                };
                Ok((id, request, response))
            }
        });
        let responses: Vec<Result<_>> = self.runtime.block_on(self.stop.or(join_all(attempts)))?;
        let mut results = Vec::new();
        for response in responses {
            let (id, request, response) = response?;
            let response = response.map(|(connection, response)| {
                // After a throttled fetch, the next request would time out as if on a dead broker.
                if connection.throttle_left().is_none_or(|left| left < timeout / 2) {
                    self.connections.insert(id, connection);
                }
                response
            });
            results.push((request, response));
        }
        Ok(results)
    }
}

/// Describes why no broker responded, preferring a failure that names a cause.
fn no_broker_error(failures: &[(Address, ProtocolError)]) -> Error {
    let is_specific = |why: &ProtocolError| {
        !why.is_transient()
            || matches!(why, ProtocolError::Hangup(_) | ProtocolError::TooManyLogins)
    };
    match failures.iter().find(|(_, why)| is_specific(why)) {
        Some((_, ProtocolError::Exhausted(exhausted))) => (*exhausted).into(),
        Some((address, why @ ProtocolError::Login(_))) => Error::Login(format!("{address}: {why}")),
        Some((address, why)) => failed!("cannot use {address}: {why}"),
        None => {
            let mut each: Vec<_> =
                failures.iter().map(|(address, why)| format!("{address}: {why}")).collect();
            each.dedup();
            each.truncate(3);
            failed!(
                "cannot reach the cluster: {}. Check that --bootstrap-server names a Kafka \
                 listener and no HTTP port, and that the broker is up and reachable from this host",
                each.join("; ")
            )
        }
    }
}

/// Sends one request on the `open` connection, or on a new one if there is none or it was closed.
async fn send<T>(
    settings: &Settings,
    address: &Address,
    open: Option<Connection>,
    timeout: Duration,
    request: &impl AsyncFn(&mut Connection) -> Result<T, ProtocolError>,
) -> Result<(Connection, T), ProtocolError> {
    let deadline = Instant::now() + timeout;
    let call = async |connection: &mut Connection| {
        let response = clock::timeout_at(deadline, request(connection)).await;
        response.unwrap_or(Err(ProtocolError::Timeout(timeout)))
    };
    if let Some(mut connection) = open {
        match call(&mut connection).await {
            Err(ProtocolError::Lost(_)) => {}
            response => return Ok((connection, response?)),
        }
    }
    let mut connection = connect(settings, address, timeout).await?;
    match call(&mut connection).await {
        Err(lost @ ProtocolError::Lost(_)) => {
            Err(Connection::why_closed(settings, address, deadline.remaining())
                .await
                .unwrap_or(lost))
        }
        response => Ok((connection, response?)),
    }
}
