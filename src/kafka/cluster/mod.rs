//! Requests for a cluster's metadata, offsets and groups. None of them is timed as a measurement.

mod create;
mod first_records;
mod groups;
mod metadata;
mod offsets;
mod topics;

use std::collections::HashMap;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;

pub use first_records::FIRST_RECORD_BUDGET;
pub use groups::Group;
pub use offsets::{Bounds, Lookup, OffsetSpec};
pub use topics::acl_message;

use crate::kafka::config::Settings;
use crate::kafka::protocol::{Connection, ProtocolError, topic_name};
use crate::kafka::runtime::{LocalRuntime, runtime};
use crate::kafka::stop::Stop;
use crate::model::error::{Error, Result, failed};
use crate::model::{Address, Broker, BrokerId, Topology};

/// How long a broker may take to connect or to respond to a request.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for one broker before sending the same request to the next as well.
const HEDGE_DELAY: Duration = Duration::from_millis(250);

pub struct Cluster {
    settings: Settings,
    stop: Stop,
    topology: Topology,
    /// The connection that last served [`Cluster::request_any`].
    any_broker: Option<(Address, Connection)>,
    connections: HashMap<BrokerId, Connection>,
    timeout: Duration,
    runtime: LocalRuntime,
}

impl Cluster {
    /// Learns the brokers from the first bootstrap server that responds.
    pub fn connect(settings: &Settings, stop: &Stop) -> Result<Self> {
        let mut cluster = Self {
            settings: settings.clone(),
            stop: stop.clone(),
            topology: Topology::default(),
            any_broker: None,
            connections: HashMap::new(),
            timeout: REQUEST_TIMEOUT,
            runtime: runtime()?,
        };
        cluster.refresh(Some(&[]))?;
        Ok(cluster)
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// Runs `requests` with `timeout` for each request, so that a dead broker cannot hold up a run.
    pub fn with_timeout<T>(
        &mut self,
        timeout: Duration,
        requests: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let previous = std::mem::replace(&mut self.timeout, timeout);
        let result = requests(self);
        self.timeout = previous;
        result
    }

    /// Updates the topology of these topics, or of all. It never creates one.
    pub fn refresh(&mut self, topics: Option<&[String]>) -> Result<()> {
        let topic =
            |name: &String| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let request = MetadataRequest::default()
            .with_topics(topics.map(|names| names.iter().map(topic).collect()))
            .with_allow_auto_topic_creation(false);
        let response = self.request_any(async |connection| connection.call(&request).await)?;
        metadata::update(&mut self.topology, response);
        Ok(())
    }

    /// Sends a request that any broker can serve, and returns the first response. It tries the next
    /// broker when one fails, or has not responded within [`HEDGE_DELAY`].
    fn request_any<T>(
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
            let deadline = tokio::time::Instant::now() + timeout;
            let mut waiting = candidates.into_iter();
            let mut running = FuturesUnordered::new();
            let mut failures = Vec::new();
            loop {
                if let Some((address, open)) = waiting.next() {
                    running.push(async move {
                        let attempt = send(settings, &address, open, timeout, request);
                        let response = tokio::time::timeout_at(deadline, attempt).await;
                        (address, response.unwrap_or(Err(ProtocolError::Timeout(timeout))))
                    });
                }
                match tokio::time::timeout(HEDGE_DELAY, running.next()).await {
                    Ok(Some((address, Ok(response)))) => return Ok((address, response)),
                    Ok(Some((address, Err(why)))) => {
                        // The same settings would be refused by every other broker too.
                        let is_login = matches!(why, ProtocolError::Login(_));
                        if is_login
                            || !why.is_transient() && waiting.len() > settings.bootstrap.len()
                        {
                            return Err(vec![(address, why)]);
                        }
                        failures.push((address, why));
                    }
                    Ok(None) => return Err(failures),
                    Err(_) => {}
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

    /// Sends each broker its own request, all at once. A failure is described for the user.
    fn request_each<Q, T>(
        &mut self,
        requests: impl IntoIterator<Item = (BrokerId, Q)>,
        send_one: impl AsyncFn(&mut Connection, &Q) -> Result<T, ProtocolError>,
    ) -> Result<Vec<(Q, Result<T, String>)>> {
        let settings = &self.settings;
        let topology = &self.topology;
        let timeout = self.timeout;
        let send_one = &send_one;
        let attempts = requests.into_iter().map(|(id, request)| {
            let open = self.connections.remove(&id);
            async move {
                let Some(Broker { address, .. }) = topology.brokers.get(&id) else {
                    return (id, request, Err(format!("broker {id} is not in the cluster")));
                };
                let bound =
                    async |connection: &mut Connection| send_one(connection, &request).await;
                let response = send(settings, address, open, timeout, &bound).await;
                (id, request, response.map_err(|why| unreachable_message(id, address, &why)))
            }
        });
        let responses = self.runtime.block_on(self.stop.or(join_all(attempts)))?;
        let keep_connection = |(id, request, response): (_, _, Result<(Connection, T), String>)| {
            let response = response.map(|(connection, response)| {
                self.connections.insert(id, connection);
                response
            });
            (request, response)
        };
        Ok(responses.into_iter().map(keep_connection).collect())
    }
}

/// Describes why no broker responded, preferring a failure that names a cause.
fn no_broker_error(failures: &[(Address, ProtocolError)]) -> Error {
    let is_specific =
        |why: &ProtocolError| !why.is_transient() || matches!(why, ProtocolError::Hangup(_));
    match failures.iter().find(|(_, why)| is_specific(why)) {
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
    let attempt = async {
        if let Some(mut connection) = open {
            match request(&mut connection).await {
                Err(ProtocolError::Lost(_)) => {}
                response => return Ok((connection, response?)),
            }
        }
        let mut connection = Connection::open(settings, address, timeout).await?;
        match request(&mut connection).await {
            Err(lost @ ProtocolError::Lost(_)) => {
                Err(Connection::why_closed(settings, address, timeout).await.unwrap_or(lost))
            }
            response => Ok((connection, response?)),
        }
    };
    tokio::time::timeout(timeout, attempt).await.map_err(|_| ProtocolError::Timeout(timeout))?
}

/// Describes a failure to reach a broker at the address that it advertises.
pub fn unreachable_message(id: BrokerId, address: &Address, why: &ProtocolError) -> String {
    let hint = match why {
        ProtocolError::Resolve(_) | ProtocolError::Connect(_) | ProtocolError::Timeout(_) => {
            ". If the broker is up, this host cannot reach the address that it advertises; check \
             its advertised.listeners"
        }
        _ => "",
    };
    format!("broker {id} at {address}: {why}{hint}")
}
