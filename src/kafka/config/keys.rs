//! Classifies the keys that no other module has used: passed to librdkafka, ignored, or refused.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use super::{Secret, named_files};
use crate::kafka::config::source::{Entry, Source};
use crate::model::error::Result;
use crate::model::text;
use crate::system::files;

/// Keys that we use, and whose values may be shown.
const PUBLIC: &str = "bootstrap.servers metadata.broker.list client.id security.protocol \
    isolation.level max.partition.fetch.bytes fetch.message.max.bytes receive.buffer.bytes \
    socket.receive.buffer.bytes sasl.mechanism sasl.mechanisms sasl.kerberos.service.name \
    sasl.kerberos.keytab ssl.truststore.location ssl.truststore.type ssl.keystore.location \
    ssl.keystore.type ssl.ca.location ssl.certificate.location ssl.key.location ssl.protocol \
    ssl.enabled.protocols ssl.cipher.suites ssl.endpoint.identification.algorithm \
    enable.ssl.certificate.verification sasl.oauthbearer.method sasl.oauthbearer.scope \
    sasl.oauthbearer.header.urlencode sasl.login.callback.handler.class \
    sasl.client.callback.handler.class sasl.login.connect.timeout.ms sasl.login.read.timeout.ms \
    sasl.login.retry.backoff.ms sasl.login.retry.backoff.max.ms https.ca.location \
    sasl.oauthbearer.assertion.file sasl.oauthbearer.jwt.retriever.class \
    sasl.oauthbearer.grant.type spring.profiles.active";

/// Keys that we use, and whose values are never shown.
const SECRET: &str = "sasl.jaas.config sasl.username sasl.password sasl.kerberos.principal \
    sasl.oauthbearer.token.endpoint.url ssl.truststore.password ssl.truststore.certificates \
    ssl.keystore.password ssl.keystore.key ssl.keystore.certificate.chain ssl.key.password \
    ssl.ca.pem ssl.certificate.pem ssl.key.pem https.ca.pem sasl.oauthbearer.client.id \
    sasl.oauthbearer.client.secret sasl.oauthbearer.client.credentials.client.id \
    sasl.oauthbearer.client.credentials.client.secret sasl.oauthbearer.extensions";

/// Keys that fetchscope sets itself. The user's values could change a consumer group, or put long
/// polls and other brokers into the measurements.
const RESERVED: &str = "group.id group.instance.id group.protocol group.remote.assignor \
    enable.auto.commit auto.commit.enable auto.commit.interval.ms enable.auto.offset.store \
    auto.offset.reset allow.auto.create.topics partition.assignment.strategy client.rack \
    fetch.min.bytes fetch.max.bytes fetch.max.wait.ms fetch.wait.max.ms enable.partition.eof \
    session.timeout.ms heartbeat.interval.ms max.poll.interval.ms transactional.id \
    enable.idempotence message.max.bytes receive.message.max.bytes socket.timeout.ms \
    plugin.library.paths statistics.interval.ms debug";

/// Those of them that change how the file's own consumer fetches, so that its times differ from ours.
const SHAPE_FETCHES: &str =
    "client.rack fetch.min.bytes fetch.max.bytes fetch.max.wait.ms fetch.wait.max.ms";

/// Keys of producers and of Java's clients. librdkafka has some of them too, but an application's
/// back-offs and timeouts would put waiting into the figures.
const IGNORED: &str = "key.deserializer value.deserializer key.serializer value.serializer \
    max.poll.records client.dns.lookup default.api.timeout.ms request.timeout.ms \
    exclude.internal.topics interceptor.classes send.buffer.bytes acks retries batch.size \
    linger.ms buffer.memory compression.type delivery.timeout.ms max.block.ms max.request.size \
    max.in.flight.requests.per.connection transaction.timeout.ms metadata.max.idle.ms \
    metadata.max.age.ms metadata.recovery.strategy metadata.recovery.rebootstrap.trigger.ms \
    connections.max.idle.ms reconnect.backoff.ms reconnect.backoff.max.ms retry.backoff.ms \
    retry.backoff.max.ms socket.connection.setup.timeout.ms socket.connection.setup.timeout.max.ms \
    metric.reporters auto.include.jmx.reporter application.id auto.register.schemas \
    specific.avro.reader use.latest.version ssl.keymanager.algorithm ssl.trustmanager.algorithm \
    ssl.secure.random.implementation ssl.client.auth ssl.principal.mapping.rules \
    security.inter.broker.protocol sasl.mechanism.inter.broker.protocol sasl.enabled.mechanisms";

const IGNORED_PREFIXES: &str = "schema.registry. basic.auth. bearer.auth. config.providers \
    metrics. partitioner. compression. key.subject. value.subject. key.converter value.converter \
    internal. https. share. confluent. spring. sasl.login.refresh. sasl.login.retry. sasl.login.connect. \
    sasl.login.read. sasl.kerberos.ticket. sasl.kerberos.min. sasl.kerberos.kinit. \
    sasl.kerberos.principal.to. sasl.server.";

fn words(list: &'static str) -> impl Iterator<Item = &'static str> {
    list.split_whitespace()
}

fn has(list: &'static str, key: &str) -> bool {
    words(list).any(|word| word == key)
}

/// Whether Kafka's clients have this key. One without a dot, such as `debug`, may be any word.
pub fn is_client_key(key: &str) -> bool {
    let is_listed = [PUBLIC, SECRET, RESERVED, IGNORED].into_iter().any(|list| has(list, key));
    is_key_like(key) && !key.starts_with("spring.") && (is_listed || is_librdkafka_key(key))
}

type Native = Vec<(String, Secret)>;

/// Returns the keys to pass to librdkafka, and warnings.
pub fn classify(source: Source, encrypts: bool, logs_in: bool) -> Result<(Native, Vec<String>)> {
    let mut native = Vec::new();
    let mut warnings = source.warnings;
    let mut unused_for_fetches = Vec::new();
    let mut unused_tls = false;
    let mut unused_sasl = false;
    for entry in source.entries {
        let key = entry.key.as_str();
        let known = [PUBLIC, SECRET, RESERVED, IGNORED].into_iter().flat_map(words);
        let near = text::nearest(key, known).filter(|&near| near != key);
        let suggestion = near.map_or(String::new(), |near| format!("; did you mean {near}?"));
        let is_security =
            |key: &str| ["ssl.", "sasl.", "security."].iter().any(|p| key.starts_with(p));
        // Keys of a mechanism that is not in use, and Kafka's own default class.
        let is_unused = logs_in
            && ["sasl.oauthbearer.", "sasl.kerberos."].iter().any(|prefix| key.starts_with(prefix))
            || entry.value.ends_with(".DefaultSslEngineFactory");
        if key.ends_with(".security.protocol")
            && !encrypts
            && !logs_in
            && !entry.value.is_empty()
            && !entry.value.eq_ignore_ascii_case("plaintext")
        {
            return Err(entry.error("is for another program, and would leave us in plaintext; write the client's keys without their prefix"));
        } else if entry.overrides && key.starts_with("spring.kafka.") {
            let why = "is passed over; -X takes the client's own keys, such as bootstrap.servers";
            warnings.push(format!("{}: {} {why}", entry.place, name(&entry, near)));
        } else if is_unused
            || has(IGNORED, key)
            || words(IGNORED_PREFIXES).any(|prefix| key.starts_with(prefix))
        {
            if entry.overrides && !is_unused && is_librdkafka_key(key) {
                warnings.push(format!("-X {key} is passed over, since fetchscope does not use it"));
            } else if has(IGNORED, key) {
                tracing::info!("{}: {key} is passed over", entry.place);
            }
        // librdkafka takes a topic's keys with this prefix too.
        } else if has(RESERVED, key.strip_prefix("topic.").unwrap_or(key)) {
            if entry.overrides {
                warnings.push(format!("-X {key} is passed over, since fetchscope sets it itself"));
            } else if has(SHAPE_FETCHES, key) {
                unused_for_fetches.push(key.to_owned());
            } else {
                tracing::info!("{}: {key} is passed over", entry.place);
            }
        } else if key.starts_with("ssl.") && !encrypts
            || key == "enable.ssl.certificate.verification"
        {
            unused_tls |= !entry.value.is_empty() && !key.ends_with(".algorithm");
        } else if key.starts_with("sasl.") && !logs_in {
            unused_sasl |= !entry.value.is_empty() && !key.starts_with("sasl.kerberos.");
        } else if is_security(key) || near.is_some_and(is_security) {
            if !entry.value.is_empty() {
                let name = name(&entry, near);
                let why = format!("{name} is a security setting that fetchscope cannot honour");
                let fix = if near.is_some() {
                    &suggestion
                } else {
                    "; remove it, or override it with an empty -X"
                };
                return Err(crate::model::error::usage!("{}: {why}{fix}", entry.place));
            }
        } else if is_librdkafka_key(key) {
            let entry = entry.expanded()?;
            if ClientConfig::new().set(&entry.key, &entry.value).create_native_config().is_err() {
                return Err(entry.error("has a value that librdkafka refuses"));
            }
            native.push((entry.key, Secret(entry.value)));
        } else if near.is_some() || entry.overrides || !is_key_like(key) || is_stray(&entry) {
            warnings.push(format!(
                "{}: {} is unknown and passed over{suggestion}",
                entry.place,
                name(&entry, near)
            ));
        }
    }
    if !unused_for_fetches.is_empty() {
        warnings.push(format!(
            "fetchscope sets how it fetches itself, and passes over the file's {}, so the application's \
             rate may differ; `fetchscope lag --why` reads with the file's settings",
            text::list(unused_for_fetches)
        ));
    }
    for (unused, prefix, protocols) in [
        (unused_tls, "ssl", "SSL or SASL_SSL"),
        (unused_sasl, "sasl", "SASL_SSL or SASL_PLAINTEXT"),
    ] {
        if unused {
            warnings.push(format!(
                "the {prefix}.* settings are not used unless security.protocol is {protocols}"
            ));
        }
    }
    Ok((native, warnings))
}

fn is_key_like(key: &str) -> bool {
    key.contains('.') && key.chars().all(|c| c.is_ascii_lowercase() || "._-".contains(c))
}

/// Whether this may be a continuation line without its backslash, or a comment without its `#`.
fn is_stray(entry: &Entry) -> bool {
    entry.value.is_empty()
}

/// How a message names an entry. A stray line is not quoted, since it may be part of a secret.
fn name<'a>(entry: &'a Entry, near: Option<&str>) -> &'a str {
    let may_show = near.is_some() || is_key_like(&entry.key) && !is_stray(entry);
    if may_show { &entry.key } else { "its key" }
}

fn is_librdkafka_key(key: &str) -> bool {
    let tried = ClientConfig::new().set(key, "0").create_native_config();
    matches!(
        tried,
        Ok(_) | Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_INVALID, ..))
    )
}

/// A `-X` as a saved command line shows it. A value that may be secret becomes `${env:NAME}`.
pub fn redacted(given: &str, is_native: impl Fn(&str) -> bool) -> Option<String> {
    let (key, value) = given.split_once('=')?;
    let (key, value) = (key.trim().to_lowercase(), value.trim());
    let by_name = value.strip_prefix("${env:").and_then(|rest| rest.strip_suffix('}'));
    let by_name = by_name.is_some_and(|name| !name.contains('}'));
    let plain = value.parse::<i32>().is_ok() || value.parse::<bool>().is_ok();
    let may_be_content = named_files::takes_a_path(&key) && !files::may_show(value.as_ref());
    if has(PUBLIC, &key) && !value.contains('@') && (by_name || value == "probe" || !may_be_content)
        || value.is_empty() && is_key_like(&key)
        || is_native(&key) && plain
    {
        Some(format!("{key}={value}"))
    } else if has(SECRET, &key) || is_native(&key) || has(PUBLIC, &key) && may_be_content {
        let variable = format!("${{env:{}}}", key.to_uppercase().replace('.', "_"));
        Some(format!("{key}={}", if by_name { value } else { &variable }))
    } else {
        None
    }
}
