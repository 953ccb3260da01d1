//! Asks a cluster about itself. Nothing here is timed as a measurement.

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
pub use offsets::{At, Bounds, Lookup};
pub use topics::denied;

use crate::kafka::config::Settings;
use crate::kafka::protocol::{Connection, ProtocolError, topic_name};
use crate::kafka::stop::{Local, Stop, runtime};
use crate::model::error::{Error, Result, failed};
use crate::model::{Address, Broker, BrokerId, Topology};

/// How long a broker may take to connect or to answer a question.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// How long one broker has to answer before another is asked as well.
const HEAD_START: Duration = Duration::from_millis(250);

pub struct Cluster {
    settings: Settings,
    stop: Stop,
    topology: Topology,
    /// The connection that last answered a question which any broker can answer.
    any: Option<(Address, Connection)>,
    connections: HashMap<BrokerId, Connection>,
    patience: Duration,
    runtime: Local,
}

impl Cluster {
    /// Learns the brokers from the first bootstrap server that answers.
    pub fn connect(settings: &Settings, stop: &Stop) -> Result<Self> {
        let mut cluster = Self {
            settings: settings.clone(),
            stop: stop.clone(),
            topology: Topology::default(),
            any: None,
            connections: HashMap::new(),
            patience: REQUEST_TIMEOUT,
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

    /// Runs `questions` with a shorter deadline for each, as a run in progress needs.
    pub fn briefly<T>(&mut self, patience: Duration, questions: impl FnOnce(&mut Self) -> T) -> T {
        let usual = std::mem::replace(&mut self.patience, patience);
        let answer = questions(self);
        self.patience = usual;
        answer
    }

    /// Updates the topology of these topics, or of all. It never creates one.
    pub fn refresh(&mut self, topics: Option<&[String]>) -> Result<()> {
        let topic =
            |name: &String| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let request = MetadataRequest::default()
            .with_topics(topics.map(|names| names.iter().map(topic).collect()))
            .with_allow_auto_topic_creation(false);
        let answer = self.ask_any(async |connection| connection.call(&request).await)?;
        metadata::update(&mut self.topology, answer);
        Ok(())
    }

    /// Asks one broker after another, without waiting long for any, and takes the first answer.
    fn ask_any<T>(
        &mut self,
        question: impl AsyncFn(&mut Connection) -> Result<T, ProtocolError>,
    ) -> Result<T> {
        let mut candidates = Vec::from_iter(self.any.take().map(|(at, open)| (at, Some(open))));
        let known = self.topology.brokers.values().map(|broker| &broker.address);
        candidates.extend(self.settings.bootstrap.iter().chain(known).map(|at| (at.clone(), None)));
        let (settings, question, patience) = (&self.settings, &question, self.patience);
        let race = async {
            let deadline = tokio::time::Instant::now() + patience;
            let (mut waiting, mut running) = (candidates.into_iter(), FuturesUnordered::new());
            let mut failures = Vec::new();
            loop {
                if let Some((address, open)) = waiting.next() {
                    running.push(async move {
                        let asked = ask(settings, &address, open, patience, question);
                        let answer = tokio::time::timeout_at(deadline, asked).await;
                        (address, answer.unwrap_or(Err(ProtocolError::Timeout(patience))))
                    });
                }
                match tokio::time::timeout(HEAD_START, running.next()).await {
                    Ok(Some((address, Ok(answer)))) => return Ok((address, answer)),
                    Ok(Some((address, Err(why)))) => {
                        // The same settings would be refused by every other broker too.
                        let is_login = matches!(why, ProtocolError::Login(_));
                        if is_login || !why.is_passing() && waiting.len() > settings.bootstrap.len()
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
            Ok((address, (connection, answer))) => {
                self.any = Some((address, connection));
                Ok(answer)
            }
            Err(failures) => Err(nobody_answers(&failures)),
        }
    }

    /// Asks each broker its own question, all at once. A failure is described for the user.
    fn ask_each<Q, T>(
        &mut self,
        questions: impl IntoIterator<Item = (BrokerId, Q)>,
        ask_one: impl AsyncFn(&mut Connection, &Q) -> Result<T, ProtocolError>,
    ) -> Result<Vec<(Q, Result<T, String>)>> {
        let (settings, topology, patience) = (&self.settings, &self.topology, self.patience);
        let ask_one = &ask_one;
        let asked = questions.into_iter().map(|(id, question)| {
            let open = self.connections.remove(&id);
            async move {
                let Some(Broker { address, .. }) = topology.brokers.get(&id) else {
                    return (id, question, Err(format!("broker {id} is not in the cluster")));
                };
                let put = async |connection: &mut Connection| ask_one(connection, &question).await;
                let answer = ask(settings, address, open, patience, &put).await;
                (id, question, answer.map_err(|why| unreachable(id, address, &why)))
            }
        });
        let answers = self.runtime.block_on(self.stop.or(join_all(asked)))?;
        let keep = |(id, question, answer): (_, _, Result<(Connection, T), String>)| {
            let answer = answer.map(|(connection, answer)| {
                self.connections.insert(id, connection);
                answer
            });
            (question, answer)
        };
        Ok(answers.into_iter().map(keep).collect())
    }
}

fn nobody_answers(failures: &[(Address, ProtocolError)]) -> Error {
    let knows_why =
        |why: &ProtocolError| !why.is_passing() || matches!(why, ProtocolError::Hangup(_));
    match failures.iter().find(|(_, why)| knows_why(why)) {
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

/// Puts one question on the open connection, or on a new one if that has gone stale.
async fn ask<T>(
    settings: &Settings,
    address: &Address,
    open: Option<Connection>,
    patience: Duration,
    question: &impl AsyncFn(&mut Connection) -> Result<T, ProtocolError>,
) -> Result<(Connection, T), ProtocolError> {
    let asked = async {
        if let Some(mut connection) = open {
            match question(&mut connection).await {
                Err(ProtocolError::Lost(_)) => {}
                answer => return Ok((connection, answer?)),
            }
        }
        let mut connection = Connection::open(settings, address, patience).await?;
        match question(&mut connection).await {
            Err(lost @ ProtocolError::Lost(_)) => {
                Err(Connection::why_closed(settings, address, patience).await.unwrap_or(lost))
            }
            answer => Ok((connection, answer?)),
        }
    };
    tokio::time::timeout(patience, asked).await.map_err(|_| ProtocolError::Timeout(patience))?
}

/// Describes a failure to talk to a broker at the address that the cluster gave us.
pub fn unreachable(id: BrokerId, address: &Address, why: &ProtocolError) -> String {
    let hint = match why {
        ProtocolError::Resolve(_) | ProtocolError::Connect(_) | ProtocolError::Timeout(_) => {
            ". If the broker is up, this host cannot reach the address that it advertises; check \
             its advertised.listeners"
        }
        _ => "",
    };
    format!("broker {id} at {address}: {why}{hint}")
}
