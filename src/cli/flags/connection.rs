//! The flags that say how to connect to a cluster.

use std::path::PathBuf;

use crate::cli::console;
use crate::cli::named_cluster::NamedCluster;
use crate::kafka::config::{PresetAddress, Secret, Settings, SettingsInput, Variables};
use crate::model::error::Result;
use crate::model::{RunSettings, text};
use crate::system::files;
use crate::system::stop::Stop;

const ADDRESS_VARIABLE: &str = "FETCHSCOPE_BOOTSTRAP_SERVER";
const FILE_VARIABLE: &str = "FETCHSCOPE_COMMAND_CONFIG";
const CLUSTER_VARIABLE: &str = "FETCHSCOPE_CLUSTER";

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionArgs {
    /// One or more brokers, separated by commas [env: FETCHSCOPE_BOOTSTRAP_SERVER]
    #[arg(long, short, alias = "broker-list", value_name = "HOST:PORT")]
    bootstrap_server: Option<String>,
    /// A properties file of a Java or librdkafka client, or Spring Boot's settings
    /// [env: FETCHSCOPE_COMMAND_CONFIG]
    #[arg(long, alias = "consumer.config", value_name = "FILE")]
    command_config: Option<PathBuf>,
    /// A cluster that is named in ~/.config/fetchscope/clusters.toml [env: FETCHSCOPE_CLUSTER]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// A JAAS file with a KafkaClient section [default: the one that KAFKA_OPTS names]
    #[arg(long, value_name = "FILE")]
    jaas_config: Option<PathBuf>,
    /// A setting that overrides the file's; repeat it for more
    #[arg(long, short = 'X', value_name = "KEY=VALUE", value_parser = secret)]
    command_property: Vec<Secret>,
    /// The name under which brokers log this client and apply quotas [default: fetchscope]
    #[arg(long, value_name = "NAME")]
    client_id: Option<String>,
    /// The size of the socket's receive buffer [default: tuned by the kernel]
    #[arg(long, value_name = "BYTES", allow_negative_numbers = true)]
    socket_buffer_size: Option<i32>,
    /// A file that holds the token for OAUTHBEARER; it is read again before the token expires
    #[arg(long, value_name = "FILE")]
    oauth_token_file: Option<PathBuf>,
    /// A shell command that prints the token for OAUTHBEARER; it is run again before the token expires
    #[arg(long, value_name = "COMMAND", value_parser = secret, conflicts_with = "oauth_token_file")]
    oauth_token_command: Option<Secret>,
    #[arg(skip)]
    reads_as_consumer: bool,
}

/// Parses a secret. It never fails, since an error from clap would print the value.
pub fn secret(text: &str) -> Result<Secret, std::convert::Infallible> {
    Ok(Secret(text.into()))
}

impl ConnectionArgs {
    /// Whether a flag or a variable names a cluster, for a command that can do without one.
    pub fn names_a_cluster(&self) -> bool {
        let variables = Variables::of_process();
        let is_set = |name| variables.get(name).is_some();
        self.bootstrap_server.is_some()
            || self.command_config.is_some()
            || self.cluster.is_some()
            || [ADDRESS_VARIABLE, FILE_VARIABLE, CLUSTER_VARIABLE].into_iter().any(is_set)
    }

    pub fn settings(&self, stop: &Stop) -> Result<Settings> {
        self.settings_like(None, false, stop)
    }

    /// The settings, with all that they say of how their own consumer fetches.
    pub fn settings_of_consumer(&self, stop: &Stop) -> Result<Settings> {
        Self { reads_as_consumer: true, ..self.clone() }.settings(stop)
    }

    /// The settings, with the address and client id of a saved run as defaults. A saved run is
    /// untrusted, so no file or command is taken from it.
    ///
    /// A script that calls us `as_kafka_tool` knows nothing of our variables, which then do not count.
    pub fn settings_like(
        &self,
        saved: Option<&RunSettings>,
        as_kafka_tool: bool,
        stop: &Stop,
    ) -> Result<Settings> {
        let mut given = SettingsInput {
            saved: saved.map(|saved| (saved.bootstrap_server.clone(), saved.client_id.clone())),
            bootstrap: self.bootstrap_server.clone(),
            client_id: self.client_id.clone(),
            socket_buffer: self.socket_buffer_size,
            token_file: self.oauth_token_file.clone(),
            token_command: self.oauth_token_command.clone(),
            overrides: self.command_property.clone(),
            file: self.command_config.clone(),
            jaas_file: self.jaas_config.clone(),
            variables: Variables::of_process(),
            reads_as_consumer: self.reads_as_consumer,
            stop: stop.clone(),
            ..SettingsInput::default()
        };
        let reads_variables = self.cluster.is_none() && !as_kafka_tool;
        let sources = self.fill_in(&mut given, reads_variables)?;
        let settings = Settings::load(&given).inspect_err(|_| {
            if !sources.is_empty() {
                console::note(&format!("Using {}.", sources.join(", ")));
            }
        })?;
        let place = settings.bootstrap_place.as_ref().filter(|_| !as_kafka_tool);
        if place.is_some() || !sources.is_empty() {
            let place = place.map_or("--bootstrap-server", String::as_str);
            let address = format!("the address {} from {place}", settings.bootstrap_list());
            console::note(&format!("Using {}.", text::list(sources.iter().chain([&address]))));
        }
        for warning in &settings.warnings {
            console::warning(warning);
        }
        Ok(settings)
    }

    /// Fills in what the flags leave open from the environment, and then from the named cluster.
    /// Returns which of them were used, in words.
    fn fill_in(&self, given: &mut SettingsInput, reads_variables: bool) -> Result<Vec<String>> {
        let variables = given.variables.clone();
        let variable = |name| variables.get(name).filter(|_| reads_variables);
        let mut sources = Vec::new();
        given.preset = variable(ADDRESS_VARIABLE).map(|servers| PresetAddress {
            servers: servers.into(),
            place: ADDRESS_VARIABLE.into(),
            overrides_file: given.file.is_none(),
        });
        if let Some(path) = variable(FILE_VARIABLE).filter(|_| given.file.is_none()) {
            given.file = Some(path.into());
            let path = files::shown(path.as_ref());
            sources.push(format!("the settings in {path} from {FILE_VARIABLE}"));
        }
        if let Some(name) = self.cluster.as_deref().or(variable(CLUSTER_VARIABLE)) {
            let cluster = NamedCluster::load(name, &variables)?;
            let by = if self.cluster.is_some() { "--cluster" } else { CLUSTER_VARIABLE };
            sources.push(format!("cluster '{name}' ({by}) of {}", cluster.file.display()));
            let overrides_file = self.cluster.is_some() || given.file.is_none();
            apply(cluster, overrides_file, given);
        }
        Ok(sources)
    }
}

fn apply(cluster: NamedCluster, overrides_file: bool, given: &mut SettingsInput) {
    let place = format!("bootstrap_server of '{}'", cluster.name);
    let preset =
        cluster.bootstrap_server.map(|servers| PresetAddress { servers, place, overrides_file });
    given.preset = given.preset.take().or(preset);
    given.file = given.file.take().or(cluster.command_config);
    // The file that goes before the cluster may be for another one, which must not get this login.
    if !overrides_file {
        return;
    }
    let is_set = |prefix| {
        given.overrides.iter().any(|text| text.0.trim().to_lowercase().starts_with(prefix))
    };
    if given.client_id.is_none() && !is_set("client.id") {
        given.client_id = cluster.client_id;
    }
    if is_set("sasl.jaas.config") || is_set("sasl.oauthbearer.client.") {
        return;
    }
    given.jaas_file = given.jaas_file.take().or(cluster.jaas_config);
    if given.token_file.is_none() && given.token_command.is_none() {
        given.token_file = cluster.oauth_token_file;
        given.token_command_cluster = cluster.oauth_token_command.is_some().then_some(cluster.name);
        given.token_command = cluster.oauth_token_command;
    }
}
