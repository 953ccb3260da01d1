//! The flags that say how to connect to a cluster.

use std::path::PathBuf;

use crate::cli::console;
use crate::kafka::config::{Secret, Settings, SettingsInput};
use crate::model::RunSettings;
use crate::model::error::Result;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionArgs {
    /// One or more brokers, separated by commas
    #[arg(long, short, alias = "broker-list", value_name = "HOST:PORT")]
    bootstrap_server: Option<String>,
    /// A properties file, as Java's clients or librdkafka take it
    #[arg(long, alias = "consumer.config", value_name = "FILE")]
    command_config: Option<PathBuf>,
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
    /// A shell command that prints the token for OAUTHBEARER or Amazon MSK's IAM
    #[arg(long, value_name = "COMMAND", value_parser = secret, conflicts_with = "oauth_token_file")]
    oauth_token_command: Option<Secret>,
}

/// Parses a secret. It never fails, since an error from clap would print the value.
pub fn secret(text: &str) -> Result<Secret, std::convert::Infallible> {
    Ok(Secret(text.into()))
}

impl ConnectionArgs {
    pub fn settings(&self) -> Result<Settings> {
        self.settings_like(None)
    }

    /// The settings, with the address and client id of a saved run as defaults. A saved run is
    /// untrusted, so no file or command is taken from it.
    pub fn settings_like(&self, saved: Option<&RunSettings>) -> Result<Settings> {
        let settings = Settings::load(&SettingsInput {
            saved: saved.map(|saved| (saved.bootstrap_server.clone(), saved.client_id.clone())),
            bootstrap: self.bootstrap_server.clone(),
            client_id: self.client_id.clone(),
            socket_buffer: self.socket_buffer_size,
            token_file: self.oauth_token_file.clone(),
            token_command: self.oauth_token_command.clone(),
            overrides: self.command_property.clone(),
            file: self.command_config.clone(),
        })?;
        for warning in &settings.warnings {
            console::warning(warning);
        }
        Ok(settings)
    }
}
