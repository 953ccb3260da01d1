//! Finds out which key of a key store the brokers accept.
//!
//! Java picks it during the handshake, by the issuers that the broker names. librdkafka takes one
//! key before it connects, so we try each on a connection of our own.

use super::Cluster;
use crate::kafka::config::LoginFailures;
use crate::model::error::{Error, Result, failed};
use crate::system::clock::Instant;

impl Cluster {
    pub(super) fn choose_client_key(&self) -> Result<()> {
        let Some(tls) = &self.settings.tls else { return Ok(()) };
        let keys = tls.keys_to_try();
        let count = keys.len();
        let refusals = LoginFailures::default();
        let mut last_failure = None;
        for (index, key) in keys.into_iter().enumerate() {
            let mut settings = self.settings.clone();
            settings.tls = Some(key);
            settings.sasl = None;
            settings.login_failures = refusals.clone();
            tracing::info!("trying key {} of the {count} in the key store", index + 1);
            let began = Instant::now();
            match Self::new(&settings, &self.stop)?.request_any(async |_| Ok(())) {
                Ok(()) => {
                    tls.choose_key(index);
                    return Ok(());
                }
                // A refusal comes at once, so silence is not about the key.
                Err(Error::Failed(why)) if began.elapsed() < self.timeout => {
                    last_failure = Some(why)
                }
                Err(error) => return Err(error),
            }
        }
        match last_failure {
            None => Ok(()),
            Some(why) if refusals.count() == 0 => Err(Error::Failed(why)),
            Some(why) => {
                self.settings.login_failures.add_one();
                Err(failed!("{why}. All {count} keys of the key store were tried"))
            }
        }
    }
}
