//! Translates `spring.kafka.*` and Spring Cloud Stream's settings to the keys of Kafka's clients.

use std::collections::HashMap;
use std::path::Path;

use super::placeholders::Placeholders;
use super::{Application, Setting, relaxed};
use crate::kafka::config::source::Entry;
use crate::kafka::config::{Variables, frameworks, keys};
use crate::model::error::{Result, usage};
use crate::system::files;

const COMMON: &str = "spring.kafka";
/// The first of these that has any setting overrides the common ones.
const CLIENTS: [&str; 4] = ["consumer", "streams", "producer", "admin"];
/// Those of Spring Cloud Stream, which override all of `spring.kafka`.
const BINDERS: [&str; 2] =
    ["spring.cloud.stream.kafka.streams.binder", "spring.cloud.stream.kafka.binder"];

/// Spring's name, and the client's. The group is not among them.
const FIELDS: [(&str, &str); 17] = [
    ("bootstrap-servers", "bootstrap.servers"),
    ("client-id", "client.id"),
    ("fetch-max-wait", "fetch.max.wait.ms"),
    ("fetch-min-size", "fetch.min.bytes"),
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

struct Translator<'a> {
    settings: &'a [Setting],
    by_name: HashMap<String, &'a Setting>,
    placeholders: Placeholders<'a>,
    /// In a source tree, what is on the class path lies beside the file.
    resources: &'a Path,
}

pub fn is_springs(key: &str) -> bool {
    [COMMON].iter().chain(&BINDERS).any(|prefix| is_below(key, prefix))
}

fn is_below(key: &str, prefix: &str) -> bool {
    relaxed(key).starts_with(&relaxed(prefix))
}

/// With `has_client_keys`, those count too, unless Spring's override them.
pub fn translate(
    settings: &[Setting],
    resources: &Path,
    has_client_keys: bool,
    variables: &Variables,
) -> Result<Application> {
    let translator = Translator::new(settings, resources, variables);
    let mut clients = CLIENTS.iter().map(|client| format!("{COMMON}.{client}"));
    let client = clients.find(|client| translator.below(client).next().is_some());
    let plain =
        settings.iter().filter(|it| has_client_keys && keys::is_client_key(&it.key.to_lowercase()));
    let mut entries = Vec::from_iter(plain.map(|setting| translator.entry(&setting.key, setting)));
    let is_enabled = |entry: &Entry| entry.value.eq_ignore_ascii_case("true");
    let jaas = translator.field(&format!("{COMMON}.jaas.enabled"), "").filter(is_enabled);
    entries.extend(jaas.map(|enabled| translator.login_module(COMMON, &enabled.place)));
    for section in [COMMON].into_iter().chain(client.as_deref()) {
        for (field, key) in FIELDS {
            entries.extend(translator.field(&format!("{section}.{field}"), key));
        }
        entries.extend(translator.bundle(section)?);
        entries.extend(translator.map(&format!("{section}.properties")));
    }
    entries.extend(BINDERS.iter().flat_map(|binder| translator.binder(binder)));
    // A client id is often made of `${random.uuid}` or the like, and we can do without it.
    entries.retain(|entry| entry.key != "client.id" || entry.unresolved.is_none());
    let streams = format!("{COMMON}.streams");
    let is_other = |key: &str| {
        !is_springs(key) || is_below(key, &streams) && client.as_ref() != Some(&streams)
    };
    Ok(Application { entries, others: translator.decisive(is_other) })
}

/// The settings of Micronaut or Quarkus, which keep their prefixes.
pub fn of_other_framework(settings: &[Setting], variables: &Variables) -> Application {
    let translator = Translator::new(settings, Path::new(""), variables);
    let is_setting = |key: &str| frameworks::is_setting(&key.to_lowercase());
    let own = settings.iter().filter(|setting| is_setting(&setting.key));
    Application {
        entries: own.map(|setting| translator.entry(&setting.key, setting)).collect(),
        others: translator.decisive(|key| !is_setting(key)),
    }
}

impl<'a> Translator<'a> {
    fn new(settings: &'a [Setting], resources: &'a Path, variables: &'a Variables) -> Self {
        Self {
            settings,
            by_name: settings.iter().map(|setting| (relaxed(&setting.key), setting)).collect(),
            placeholders: Placeholders::new(settings, variables),
            resources,
        }
    }

    /// The chosen settings that may decide what some consumer reads, unless they are overridden.
    fn decisive(&self, is_chosen: impl Fn(&str) -> bool) -> Vec<Entry> {
        let is_last = |it: &&Setting| std::ptr::eq(self.by_name[&relaxed(&it.key)], *it);
        let all = self.settings.iter().filter(|it| frameworks::decisive(&it.key).is_some());
        all.filter(is_last)
            .filter(|it| is_chosen(&it.key))
            .map(|it| self.entry(&it.key, it))
            .collect()
    }

    /// A map whose keys are the client's own.
    fn map(&self, name: &str) -> Vec<Entry> {
        self.below(name).map(|(key, setting)| self.entry(key, setting)).collect()
    }

    fn binder(&self, binder: &str) -> Vec<Entry> {
        let jaas = self.below(&format!("{binder}.jaas")).next();
        let mut entries = Vec::from_iter(jaas.map(|(_, it)| self.login_module(binder, &it.place)));
        entries.extend(self.map(&format!("{binder}.configuration")));
        // A variable such as `..._CONSUMER_PROPERTIES_...` has one more dot.
        for name in ["consumer-properties", "consumer.properties"] {
            entries.extend(self.map(&format!("{binder}.{name}")));
        }
        if let Some(mut brokers) = self.field(&format!("{binder}.brokers"), "bootstrap.servers") {
            let port = self.field(&format!("{binder}.default-broker-port"), "");
            let with_port = |host: &str| match &port {
                Some(port) if !host.contains(':') => format!("{host}:{}", port.value),
                _ => host.to_owned(),
            };
            brokers.value = Vec::from_iter(brokers.value.split(',').map(with_port)).join(",");
            entries.push(brokers);
        }
        entries
    }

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
        } else if key == "fetch.max.wait.ms" {
            let wait = entry.value.parse::<jiff::SignedDuration>();
            entry.value = wait.map_or(entry.value, |wait| wait.as_millis().to_string());
        } else if key == "fetch.min.bytes" {
            // Spring's KB has 1,024 bytes.
            let size = entry.value.to_uppercase().replace("KB", "KiB").replace("MB", "MiB");
            entry.value =
                size.parse::<bytesize::ByteSize>().map_or(entry.value, |it| it.0.to_string());
        } else if name.starts_with("spring.ssl.bundle.pem.") && entry.value.contains("-----BEGIN") {
            entry.key = key.replace(".location", ".pem");
        } else if key.ends_with(".location") {
            if let Some(resource) = entry.value.strip_prefix("classpath:") {
                let resource = resource.trim_start_matches('/');
                let paths = ["", "config"].map(|below| self.resources.join(below).join(resource));
                let path = paths.iter().find(|path| path.exists()).unwrap_or(&paths[0]);
                entry.value = path.display().to_string();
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

    /// The `jaas.*` of a section as one JAAS line.
    fn login_module(&self, section: &str, place: &str) -> Entry {
        let field = |name| self.field(&format!("{section}.jaas.{name}"), "");
        let mut line = Entry::new("sasl.jaas.config", "", place);
        let quoted =
            |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        let class = field("login-module").map_or("Krb5LoginModule".into(), |entry| entry.value);
        line.value = format!("{} required", quoted(&class));
        for (name, setting) in self.below(&format!("{section}.jaas.options")) {
            let option = self.entry(name, setting);
            line.value += &format!(" {}={}", quoted(name), quoted(&option.value));
            line.unresolved = line.unresolved.or(option.unresolved);
        }
        line.value.push(';');
        line
    }
}
