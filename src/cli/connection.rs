//! The flags that reach a cluster.

use crate::error::Result;
use crate::settings::Settings;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionArgs {
    /// One or more brokers, as a comma list
    #[arg(long, value_name = "HOST:PORT")]
    bootstrap_server: String,
    /// The name under which brokers log this client and apply quotas [default: fetchscope]
    #[arg(long, value_name = "NAME")]
    client_id: Option<String>,
}

impl ConnectionArgs {
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::plaintext(&self.bootstrap_server)?;
        settings.flags = vec!["--bootstrap-server".into(), settings.bootstrap_list()];
        if let Some(id) = &self.client_id {
            settings.client_id.clone_from(id);
            settings.flags.extend(["--client-id".into(), id.clone()]);
        }
        Ok(settings)
    }
}
