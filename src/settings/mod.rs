//! How to reach a cluster.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

use crate::error::{Error, Result, usage};
use crate::types::Address;

/// One typed description of a connection, from which both engines work.
#[derive(Debug, Clone)]
pub struct Settings {
    pub bootstrap: Vec<Address>,
    pub client_id: String,
    /// The flags that give these settings again, without any secret.
    pub flags: Vec<String>,
}

impl Settings {
    pub fn plaintext(servers: &str) -> Result<Self> {
        Ok(Self {
            bootstrap: addresses(servers)?,
            client_id: env!("CARGO_PKG_NAME").into(),
            flags: Vec::new(),
        })
    }

    /// The same connection in librdkafka's words.
    pub fn librdkafka(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", self.bootstrap_list())
            .set("client.id", &self.client_id)
            .set("client.software.name", env!("CARGO_PKG_NAME"))
            .set("client.software.version", env!("CARGO_PKG_VERSION"));
        config
    }

    pub fn bootstrap_list(&self) -> String {
        self.bootstrap.iter().map(Address::to_string).collect::<Vec<_>>().join(",")
    }
}

/// Describes a setting that librdkafka refused.
pub fn rejected(error: KafkaError) -> Error {
    usage!("librdkafka refused its settings: {error}")
}

fn addresses(list: &str) -> Result<Vec<Address>> {
    let addresses = list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::parse);
    match addresses.collect::<Result<Vec<_>, String>>() {
        Ok(found) if found.is_empty() => Err(usage!("--bootstrap-server names no broker")),
        Ok(found) => Ok(found),
        Err(why) => Err(usage!("--bootstrap-server: {why}")),
    }
}
