//! Loads the connection settings from flags, files and the environment.
//!
//! Any value may be a secret, so no message quotes one; it names the key and its file and line.

mod consumer;
mod der;
mod frameworks;
pub mod jaas;
pub mod jks;
#[cfg(feature = "kerberos")]
mod kerberos;
mod keys;
mod login_module;
mod named_files;
pub mod pkcs12;
pub mod properties;
mod sasl;
pub mod secrets;
mod source;
pub mod spring;
mod stores;
#[cfg(test)]
mod tests;
mod tls;
mod token;
mod variables;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;

pub use consumer::ConsumerKeys;
pub use sasl::{Sasl, Scram};
pub use secrets::Secret;
pub use source::expand;
pub use stores::certificates;
pub use tls::{Tls, reason as tls_reason};
pub use token::{Token, TokenSource};
pub use variables::Variables;

use crate::model::error::{Error, Result, usage};
use crate::model::{Address, CommandLine, FetchOptions, Isolation, RunSettings};
use crate::system::files;
use crate::system::stop::Stop;
use source::{Entry, Source};

/// The user's input, not yet parsed. Flags take priority over `overrides`, and those over the file.
#[derive(Debug, Clone, Default)]
pub struct SettingsInput {
    pub bootstrap: Option<String>,
    pub client_id: Option<String>,
    /// A saved run's bootstrap servers and client id, used if nothing else sets them.
    pub saved: Option<(String, String)>,
    pub socket_buffer: Option<i32>,
    pub token_file: Option<PathBuf>,
    pub token_command: Option<Secret>,
    /// Each `-X`, as `key=value`.
    pub overrides: Vec<Secret>,
    pub file: Option<PathBuf>,
    pub jaas_file: Option<PathBuf>,
    pub preset: Option<PresetAddress>,
    /// The named cluster that `token_command` is from. Printed commands name it in its place.
    pub token_command_cluster: Option<String>,
    pub variables: Variables,
    /// Whether some fetches will be made as the file's own consumer makes them.
    pub reads_as_consumer: bool,
    /// Ends the wait for a token command.
    pub stop: Stop,
}

/// The address of a named cluster, or from the environment. `-X` overrides it.
#[derive(Debug, Clone)]
pub struct PresetAddress {
    pub servers: String,
    /// Where it was set, for messages.
    pub place: String,
    pub overrides_file: bool,
}

const ADDRESS_KEYS: [&str; 2] = ["bootstrap.servers", "metadata.broker.list"];

impl SettingsInput {
    /// Whether the address is set by something that overrides the file.
    fn has_address(&self) -> bool {
        let keys = self.overrides.iter().filter_map(|text| text.0.split_once('='));
        self.bootstrap.is_some()
            || self.preset.as_ref().is_some_and(|preset| preset.overrides_file)
            || keys
                .map(|(key, _)| key.trim().to_lowercase())
                .any(|key| ADDRESS_KEYS.contains(&&*key))
    }

    /// Protects what a token command or Java's options name.
    fn protect_files(&self) -> Result<()> {
        let command = self.token_command.as_ref().map(|command| command.0.as_str());
        command.into_iter().try_for_each(named_files::protect_words)?;
        self.variables.java_properties("KAFKA_OPTS").iter().try_for_each(|(_, value)| {
            let value = value.trim_start_matches('=');
            files::protect(files::path_in(value).unwrap_or(value).as_ref())
        })
    }

    fn has_token(&self) -> bool {
        self.token_file.is_some() || self.token_command.is_some()
    }

    /// The bootstrap servers, and where they are from unless that is their flag.
    fn bootstrap(&self, source: &mut Source) -> Result<(Vec<Address>, Option<String>)> {
        let parse = |list, place: &str| addresses(list).map_err(|why| usage!("{place}: {why}"));
        let is_overridden = |entry: &Entry| {
            let by_preset = self.preset.as_ref().is_some_and(|preset| preset.overrides_file);
            ADDRESS_KEYS.contains(&&*entry.key)
                && (self.bootstrap.is_some() || by_preset && !entry.overrides)
        };
        source.entries.retain(|entry| !is_overridden(entry));
        if let Some(flag) = &self.bootstrap {
            Ok((parse(flag, "--bootstrap-server")?, None))
        } else if let Some(entry) = source.take(&ADDRESS_KEYS)? {
            let found =
                addresses(&entry.value).map_err(|_| entry.must_be("a list of host:port"))?;
            Ok((found, Some(entry.place)))
        } else if let Some(PresetAddress { servers, place, .. }) = &self.preset {
            let found =
                addresses(servers).map_err(|_| usage!("{place} must be a list of host:port"))?;
            Ok((found, Some(place.clone())))
        } else if let Some((saved, _)) = &self.saved {
            Ok((parse(saved, "the saved address")?, Some("the saved run".into())))
        } else {
            let advice = "name a broker with --bootstrap-server, such as localhost:9092";
            Err(usage!("{}", [&[advice.into()], &source.warnings[..]].concat().join(". ")))
        }
    }
}

/// Everything that either engine needs to connect to a cluster.
#[derive(Debug, Clone)]
pub struct Settings {
    pub bootstrap: Vec<Address>,
    /// Where `bootstrap` is from, unless that is `--bootstrap-server`.
    pub bootstrap_place: Option<String>,
    pub client_id: String,
    pub tls: Option<Arc<Tls>>,
    pub sasl: Option<Sasl>,
    /// The size of the receive buffer. Without it, the kernel tunes the buffer.
    pub socket_buffer: Option<u32>,
    /// The fetch options from the properties, which flags may override.
    pub options: FetchOptions,
    /// What the properties say of their own consumer.
    pub consumer: ConsumerKeys,
    /// librdkafka's own keys, which only it uses.
    native: Vec<(String, Secret)>,
    /// The flags that reproduce these settings, without any secret.
    pub flags: Vec<String>,
    pub warnings: Vec<String>,
    pub login_failures: LoginFailures,
}

/// Counts the refused logins and TLS handshakes of all connections that share some [`Settings`].
#[derive(Debug, Clone, Default)]
pub struct LoginFailures(Arc<AtomicU64>);

impl LoginFailures {
    pub fn add_one(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub fn count(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

impl Settings {
    pub fn plaintext(servers: &str) -> Result<Self> {
        let given = SettingsInput { bootstrap: Some(servers.into()), ..SettingsInput::default() };
        Ok(Self { flags: Vec::new(), ..Self::load(&given)? })
    }

    pub fn load(given: &SettingsInput) -> Result<Self> {
        given.protect_files()?;
        let mut source = Source::read(given)?;
        let mut consumer = ConsumerKeys::of(&source);
        let (bootstrap, bootstrap_place) = given.bootstrap(&mut source)?;
        let protocols = [
            ("PLAINTEXT", (false, false)),
            ("SSL", (true, false)),
            ("SASL_PLAINTEXT", (false, true)),
            ("SASL_SSL", (true, true)),
        ];
        let (encrypts, logs_in) =
            source.choice(&["security.protocol"], &protocols)?.unwrap_or_default();
        let tls = encrypts.then(|| Tls::load(&mut source)).transpose()?.map(Arc::new);
        let sasl = logs_in.then(|| Sasl::load(&mut source, given, &bootstrap)).transpose()?;
        if given.jaas_file.is_some() && !logs_in {
            return Err(usage!(
                "a JAAS file needs security.protocol=SASL_SSL or SASL_PLAINTEXT, and sasl.mechanism"
            ));
        }
        if given.has_token() && !matches!(sasl, Some(Sasl::Bearer(_))) {
            return Err(usage!(
                "a token needs security.protocol=SASL_SSL and sasl.mechanism=OAUTHBEARER"
            ));
        }

        let client_id = source.take(&["client.id"])?.map(|entry| entry.value);
        let client_id = given
            .client_id
            .clone()
            .or(client_id)
            .or(given.saved.clone().map(|saved| saved.1))
            .unwrap_or(env!("CARGO_PKG_NAME").into());
        if client_id.len() > 1024 || client_id.contains('\0') {
            return Err(usage!("a client id has up to 1024 bytes, and no NUL"));
        }
        let buffer = source.number(&consumer::BUFFER_KEYS, -1..=i32::MAX)?;
        consumer.receive_buffer = given.socket_buffer.or(buffer).map(|size| size.max(0) as u32);
        let fetch_size = source.number(&consumer::FETCH_SIZE_KEYS, 1..=i32::MAX)?;
        consumer.partition_bytes = fetch_size.map(i32::cast_unsigned);
        let levels = [Isolation::ReadUncommitted, Isolation::ReadCommitted].map(|l| (l.name(), l));
        consumer.isolation = source.choice(&["isolation.level"], &levels)?;
        let isolation_level = consumer.isolation.unwrap_or_default();
        if given.reads_as_consumer {
            consumer.take_fetch_keys(&mut source)?;
        }
        let defaults = FetchOptions::default();
        let fetch_size =
            fetch_size.map_or(defaults.fetch_size, |size| (size as u32).min(512 << 20));

        let (native, mut warnings) = keys::classify(source, encrypts, logs_in)?;
        if tls.as_ref().is_some_and(|tls| tls.exceeds_librdkafka) {
            warnings.push("librdkafka cannot be kept from TLS 1.3 or from any of its cipher suites; --engine wire can".into());
        }
        let mut settings = Self {
            bootstrap,
            bootstrap_place,
            client_id,
            tls,
            sasl,
            // Only the fetches as that consumer have its buffer, which may be too small for a diagnosis.
            socket_buffer: consumer.receive_buffer.filter(|&it| it > 0 && !given.reads_as_consumer),
            options: FetchOptions { fetch_size, isolation_level, ..defaults },
            consumer,
            native,
            flags: Vec::new(),
            warnings,
            login_failures: LoginFailures::default(),
        };
        settings.flags = settings.flags_without_secrets(given);
        tracing::info!(
            "connecting to {} in {}{}, as client {}",
            settings.bootstrap_list(),
            settings.protocol().to_uppercase(),
            settings.sasl.as_ref().map(|s| format!(" with {}", s.mechanism())).unwrap_or_default(),
            settings.client_id
        );
        Ok(settings)
    }

    fn flags_without_secrets(&self, given: &SettingsInput) -> Vec<String> {
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let mut flags = vec![
            ("--bootstrap-server", Some(self.bootstrap_list())),
            ("--command-config", path(&given.file)),
            ("--jaas-config", path(&given.jaas_file)),
            ("--client-id", given.client_id.clone()),
            ("--socket-buffer-size", given.socket_buffer.map(|size| size.to_string())),
            ("--oauth-token-file", path(&given.token_file)),
            match &given.token_command_cluster {
                Some(name) => ("--cluster", Some(name.clone())),
                None => (
                    "--oauth-token-command",
                    given.token_command.as_ref().map(|_| token::COMMAND_PLACEHOLDER.into()),
                ),
            },
        ];
        let native = |key: &str| self.native.iter().any(|(known, _)| known == key);
        let tls = self.tls.is_some();
        let sasl = self.sasl.is_some();
        let used = |Secret(text): &&Secret| {
            (tls || !text.starts_with("ssl.")) && (sasl || !text.starts_with("sasl."))
        };
        flags.extend(
            given.overrides.iter().filter(used).map(|text| ("-X", keys::redacted(&text.0, native))),
        );
        flags
            .into_iter()
            .filter_map(|(flag, value)| Some(CommandLine::words(flag, value?)))
            .flatten()
            .collect()
    }

    fn protocol(&self) -> &'static str {
        match (&self.sasl, &self.tls) {
            (None, None) => "plaintext",
            (None, Some(_)) => "ssl",
            (Some(_), None) => "sasl_plaintext",
            (Some(_), Some(_)) => "sasl_ssl",
        }
    }

    /// These settings as a librdkafka configuration. The user's own keys override `defaults`.
    pub fn librdkafka(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        let native = self.native.iter().map(|(key, value)| (key.as_str(), value.0.as_str()));
        for (key, value) in defaults.iter().copied().chain(native) {
            config.set(key, value);
        }
        if tracing::enabled!(tracing::Level::DEBUG) {
            // The context `conf` would print the settings.
            config.set("debug", "broker,security,cgrp");
            config.set_log_level(RDKafkaLogLevel::Debug);
        } else {
            config.set_log_level(RDKafkaLogLevel::Info);
        }
        config
            .set("bootstrap.servers", self.bootstrap_list())
            .set("security.protocol", self.protocol())
            .set(
                "socket.receive.buffer.bytes",
                self.socket_buffer.unwrap_or(0).min(100_000_000).to_string(),
            )
            .set("allow.auto.create.topics", "false")
            .set("client.id", &self.client_id)
            .set("client.software.name", env!("CARGO_PKG_NAME"))
            .set("client.software.version", env!("CARGO_PKG_VERSION"));
        if let Some(tls) = &self.tls {
            tls.configure(&mut config);
        }
        if let Some(sasl) = &self.sasl {
            sasl.configure(&mut config);
        }
        config
    }

    /// What a result saves of these settings and of `options`.
    pub fn to_saved(&self, options: &FetchOptions) -> RunSettings {
        RunSettings {
            bootstrap_server: self.bootstrap_list(),
            connection_flags: self.flags.clone(),
            client_id: self.client_id.clone(),
            options: FetchOptions { decode: options.decodes(), ..*options },
        }
    }

    pub fn tokens(&self) -> Option<Arc<TokenSource>> {
        match &self.sasl {
            Some(Sasl::Bearer(source)) => Some(source.clone()),
            _ => None,
        }
    }

    pub fn bootstrap_list(&self) -> String {
        self.bootstrap.iter().map(Address::to_string).collect::<Vec<_>>().join(",")
    }
}

/// Describes settings that librdkafka refused.
pub fn rejected(error: KafkaError) -> Error {
    match error {
        KafkaError::ClientConfig(_, _, key, _) => usage!("librdkafka refuses the value of {key}"),
        KafkaError::ClientCreation(why) => usage!("librdkafka cannot start: {why}"),
        _ => usage!("librdkafka refuses a setting that holds a NUL"),
    }
}

fn addresses(list: &str) -> Result<Vec<Address>, String> {
    let items = list.split([',', ' ']).map(str::trim).filter(|item| !item.is_empty());
    // People also paste a connection string or a login here.
    let parse = |item: &str| {
        item.parse().map_err(|why| match item.contains('@') {
            true => why,
            false => "it is not an address; write host:port, such as localhost:9092".into(),
        })
    };
    let found = items.map(parse).collect::<Result<Vec<_>, String>>()?;
    if found.is_empty() { Err("it names no broker".into()) } else { Ok(found) }
}
