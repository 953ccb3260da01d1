//! Requests for a cluster's metadata, offsets and groups. None of them is timed as a measurement.

mod client_key;
mod create;
mod first_records;
mod groups;
mod identity;
mod metadata;
mod offsets;
mod quotas;
mod record_keys;
mod replicas;
mod requests;
mod telemetry;
mod topics;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;

pub use create::NewTopic;
pub use first_records::FIRST_RECORD_BUDGET;
pub use groups::{Absence, ForeignUse, Group};
pub use identity::Introduction;
pub use offsets::{Bounds, Lookup, OffsetSpec, high_watermark, log_ends, own_record};
pub use quotas::{Quotas, ReadQuotas};
pub use topics::{Retention, acl_message, whole_name};

use crate::kafka::config::Settings;
use crate::kafka::protocol::responses::Metadata;
use crate::kafka::protocol::{Connection, topic_name};
use crate::model::error::{Error, Result};
use crate::model::{Address, Broker, BrokerId, Topology, text};
use crate::system::runtime::{LocalRuntime, runtime};
use crate::system::stop::Stop;

/// How long a broker may take to connect or to respond to a request.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
pub struct Cluster {
    settings: Settings,
    stop: Stop,
    topology: Topology,
    /// The brokers in the last Metadata response.
    live: BTreeSet<BrokerId>,
    /// The connection that last served [`Cluster::request_any`].
    any_broker: Option<(Address, Connection)>,
    connections: HashMap<BrokerId, Connection>,
    timeout: Duration,
    /// Whether any group is known to exist, and so the topic in which groups keep their offsets.
    has_groups: bool,
    /// For each setting, its value in the topics that were asked about.
    topic_settings: HashMap<&'static str, HashMap<String, Option<String>>>,
    /// Whether a broker has said that we may not list reassignments.
    hides_reassignments: bool,
    runtime: LocalRuntime,
}

impl Cluster {
    /// Learns the brokers from the first bootstrap server that responds.
    pub fn connect(settings: &Settings, stop: &Stop) -> Result<Self> {
        let mut cluster = Self::new(settings, stop)?;
        if let Some(tokens) = settings.tokens() {
            tokens.start(stop).inspect_err(|error| {
                if let Error::Login(_) = error {
                    settings.login_failures.add_one();
                }
            })?;
        }
        cluster.choose_client_key()?;
        cluster.refresh(Some(&[]))?;
        let brokers = cluster
            .live_brokers()
            .map(|b| format!("{} at {}", b.id, b.address))
            .collect::<Vec<_>>();
        tracing::info!("the cluster has brokers {}", text::list(&brokers));
        Ok(cluster)
    }

    fn new(settings: &Settings, stop: &Stop) -> Result<Self> {
        Ok(Self {
            settings: settings.clone(),
            stop: stop.clone(),
            topology: Topology::default(),
            live: BTreeSet::new(),
            any_broker: None,
            connections: HashMap::new(),
            timeout: REQUEST_TIMEOUT,
            has_groups: false,
            topic_settings: HashMap::new(),
            hides_reassignments: false,
            runtime: runtime()?,
        })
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

    /// The topology keeps brokers that have left, and this does not.
    pub fn live_brokers(&self) -> impl Iterator<Item = &Broker> {
        self.live.iter().filter_map(|id| self.topology.brokers.get(id))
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
        let Metadata(newer) =
            self.request_any(async |connection| connection.call(&request).await)?;
        self.live = newer.brokers.keys().copied().collect();
        metadata::update(&mut self.topology, newer);
        Ok(())
    }

    /// Closes all connections. The next request opens its own again.
    pub fn disconnect(&mut self) {
        self.any_broker = None;
        self.connections.clear();
    }
}
