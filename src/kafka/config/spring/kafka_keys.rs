//! Translates `spring.kafka.*` to the keys of Kafka's clients.

use std::collections::HashMap;
use std::path::Path;

use super::placeholders::Placeholders;
use super::{Setting, relaxed};
use crate::kafka::config::source::Entry;
use crate::kafka::config::{Variables, keys};
use crate::kafka::files;
use crate::model::error::{Result, usage};

const COMMON: &str = "spring.kafka";
/// The first of these that has any setting overrides the common ones.
const CLIENTS: [&str; 4] = ["consumer", "streams", "producer", "admin"];

/// Spring's name, and the client's. The group is not among them.
const FIELDS: [(&str, &str); 15] = [
    ("bootstrap-servers", "bootstrap.servers"),
    ("client-id", "client.id"),
    ("isolation-level", "isolation.level"),
    ("security.protocol", "security.protocol"),
    ("ssl.protocol", "ssl.protocol"),
    ("ssl.key-password", "ssl.key.password"),
    ("ssl.key-store-certificate-chain", "ssl.keystore.certificate.chain"),
    ("ssl.key-store-key", "ssl.keystore.key"),
    ("ssl.key-store-location", "ssl.keystore.location"),
    ("ssl.key-store-password", "ssl.keystore.password"),
    ("ssl.key-store-type", "ssl.keystore.type"),
    ("ssl.trust-store-certificates", "ssl.truststore.certificates"),
    ("ssl.trust-store-location", "ssl.truststore.location"),
    ("ssl.trust-store-password", "ssl.truststore.password"),
    ("ssl.trust-store-type", "ssl.truststore.type"),
];

/// The kind of an SSL bundle, the name within it, and the client's name.
const BUNDLE_FIELDS: [(&str, &str, &str); 9] = [
    ("jks", "key.password", "ssl.key.password"),
    ("jks", "keystore.location", "ssl.keystore.location"),
    ("jks", "keystore.password", "ssl.keystore.password"),
    ("jks", "truststore.location", "ssl.truststore.location"),
    ("jks", "truststore.password", "ssl.truststore.password"),
    ("pem", "keystore.certificate", "ssl.certificate.location"),
    ("pem", "keystore.private-key", "ssl.key.location"),
    ("pem", "keystore.private-key-password", "ssl.key.password"),
    ("pem", "truststore.certificate", "ssl.ca.location"),
];

struct Application<'a> {
    settings: &'a [Setting],
    by_name: HashMap<String, &'a Setting>,
    placeholders: Placeholders<'a>,
    /// In a source tree, what is on the class path lies beside the file.
    resources: &'a Path,
}

/// With `has_client_keys`, those count too, unless Spring's override them.
pub fn translate(
    settings: &[Setting],
    path: &Path,
    has_client_keys: bool,
    variables: &Variables,
) -> Result<Vec<Entry>> {
    let application = Application {
        settings,
        by_name: settings.iter().map(|setting| (relaxed(&setting.key), setting)).collect(),
        placeholders: Placeholders::new(settings, variables),
        resources: path.parent().unwrap_or(Path::new("")),
    };
    let mut clients = CLIENTS.iter().map(|client| format!("{COMMON}.{client}"));
    let client = clients.find(|client| application.below(client).next().is_some());
    let plain =
        settings.iter().filter(|it| has_client_keys && keys::is_client_key(&it.key.to_lowercase()));
    let mut entries = Vec::from_iter(plain.map(|setting| application.entry(&setting.key, setting)));
    entries.extend(application.login_module());
    for section in [COMMON].into_iter().chain(client.as_deref()) {
        for (field, key) in FIELDS {
            entries.extend(application.field(&format!("{section}.{field}"), key));
        }
        entries.extend(application.bundle(section)?);
        let properties = application.below(&format!("{section}.properties"));
        entries.extend(properties.map(|(key, setting)| application.entry(key, setting)));
    }
    // A client id is often made of `${random.uuid}` or the like, and we can do without it.
    entries.retain(|entry| entry.key != "client.id" || entry.unresolved.is_none());
    Ok(entries)
}

impl<'a> Application<'a> {
    fn entry(&self, key: &str, setting: &Setting) -> Entry {
        match self.placeholders.resolve(&setting.value) {
            Ok(value) => Entry::new(key, &value, &setting.place),
            Err(why) => {
                Entry { unresolved: Some(why), ..Entry::new(key, &setting.value, &setting.place) }
            }
        }
    }

    /// The setting `name` under the client's `key`.
    fn field(&self, name: &str, key: &str) -> Option<Entry> {
        let mut entry = self.entry(key, self.by_name.get(&relaxed(name))?);
        if key == "isolation.level" {
            entry.value = entry.value.replace('-', "_");
        } else if name.starts_with("spring.ssl.bundle.pem.") && entry.value.contains("-----BEGIN") {
            entry.key = key.replace(".location", ".pem");
        } else if key.ends_with(".location") {
            if let Some(resource) = entry.value.strip_prefix("classpath:") {
                entry.value =
                    self.resources.join(resource.trim_start_matches('/')).display().to_string();
            } else if let Some(path) = files::path_in(&entry.value) {
                entry.value = path.into();
            }
        }
        Some(entry)
    }

    /// The settings below `prefix`, each with the rest of its key.
    fn below(&self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a Setting)> + use<'a> {
        let depth = prefix.split('.').count();
        let prefix = relaxed(prefix);
        self.settings.iter().filter_map(move |setting| {
            let (at, _) = setting.key.match_indices('.').nth(depth - 1)?;
            (relaxed(&setting.key[..at]) == prefix).then_some((&setting.key[at + 1..], setting))
        })
    }

    fn bundle(&self, section: &str) -> Result<Vec<Entry>> {
        let name = self.field(&format!("{section}.ssl.bundle"), "ssl.bundle");
        let Some(name) = name.filter(|name| !name.value.is_empty()) else { return Ok(Vec::new()) };
        name.require_resolved()?;
        if let Some(alias) =
            self.field(&format!("spring.ssl.bundle.jks.{}.key.alias", name.value), "alias")
        {
            tracing::warn!(
                "{}: key.alias is not read; of several keys, the first that a broker accepts is used",
                alias.place
            );
        }
        let fields = BUNDLE_FIELDS.iter().filter_map(|(kind, field, key)| {
            self.field(&format!("spring.ssl.bundle.{kind}.{}.{field}", name.value), key)
        });
        Some(Vec::from_iter(fields)).filter(|fields| !fields.is_empty()).ok_or_else(|| {
            usage!("{}: ssl.bundle names a bundle that is not under spring.ssl.bundle", name.place)
        })
    }

    /// `spring.kafka.jaas.*` as one JAAS line.
    fn login_module(&self) -> Option<Entry> {
        let field = |name| self.field(&format!("{COMMON}.jaas.{name}"), "sasl.jaas.config");
        let mut line = field("enabled").filter(|entry| entry.value.eq_ignore_ascii_case("true"))?;
        let quoted =
            |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        let class = field("login-module").map_or("Krb5LoginModule".into(), |entry| entry.value);
        line.value = format!("{} required", quoted(&class));
        for (name, setting) in self.below(&format!("{COMMON}.jaas.options")) {
            let option = self.entry(name, setting);
            line.value += &format!(" {}={}", quoted(name), quoted(&option.value));
            line.unresolved = line.unresolved.or(option.unresolved);
        }
        line.value.push(';');
        Some(line)
    }
}
