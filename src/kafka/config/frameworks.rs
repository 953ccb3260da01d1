//! Finds the consumer's settings in the file of a framework, which puts a prefix before them.

use std::collections::BTreeSet;

use super::source::{Entry, expand};
use super::{keys, spring::relaxed};

/// A later one overrides an earlier one.
const PREFIXES: [&str; 16] = [
    // Flink
    "properties.",
    // Micronaut, Quarkus and Spark
    "kafka.",
    "",
    "ksql.streams.",
    "kafka-streams.",
    "quarkus.kafka-streams.",
    "kafka.streams.default.",
    "mp.messaging.connector.smallrye-kafka.",
    "akka.kafka.consumer.kafka-clients.",
    // Connect's workers, and Streams
    "consumer.",
    "kafka.consumer.",
    "kafka-streams.consumer.",
    "ksql.streams.consumer.",
    "kafka.consumers.default.",
    "main.consumer.",
    // Connect's connectors
    "consumer.override.",
];

/// The name of one consumer follows these. Its settings count if the file has no other consumer.
const NAMED_PREFIXES: [&str; 2] = ["kafka.consumers.", "mp.messaging.incoming."];

const GUARANTEE: &str = "processing.guarantee";
const ISOLATION: &str = "isolation.level";

/// The settings that decide what is read: the end of a key in any spelling, and the client's key.
const DECISIVE: [(&str, &str); 6] = [
    ("bootstrapservers", "bootstrap.servers"),
    ("binderbrokers", "bootstrap.servers"),
    ("securityprotocol", "security.protocol"),
    ("maxpartitionfetchbytes", "max.partition.fetch.bytes"),
    ("isolationlevel", ISOLATION),
    ("processingguarantee", ISOLATION),
];

/// Java's clients have none of these.
pub const LIBRDKAFKA_KEYS: [&str; 7] = [
    "metadata.broker.list",
    "sasl.mechanisms",
    "sasl.username",
    "ssl.ca.location",
    "enable.auto.offset.store",
    "enable.partition.eof",
    "fetch.wait.max.ms",
];

/// The client's key after `prefix`.
fn after(key: &str, prefix: &str) -> Option<String> {
    let rest = key.strip_prefix(prefix)?.replace('-', ".");
    let is_for_login = rest.starts_with("ssl.") || rest.starts_with("sasl.");
    (is_for_login || rest == GUARANTEE || keys::is_client_key(&rest)).then_some(rest)
}

/// Such as `kafka.consumers.orders.`
fn named_prefix(key: &str) -> Option<&str> {
    let prefix = NAMED_PREFIXES.iter().find(|prefix| key.starts_with(**prefix))?;
    Some(&key[..=prefix.len() + key[prefix.len()..].find('.')?])
}

/// Whether a key in lower case is a client's, with a prefix or without.
pub fn is_setting(key: &str) -> bool {
    let is_plain = keys::is_client_key(key) || key == GUARANTEE;
    let mut prefixes = PREFIXES.into_iter().filter(|prefix| !prefix.is_empty());
    is_plain || named_prefix(key).is_some() || prefixes.any(|prefix| after(key, prefix).is_some())
}

/// The client's key, if `key` decides for some consumer what it reads.
pub fn decisive(key: &str) -> Option<&'static str> {
    let key = relaxed(key);
    let is_for_others = ["producer", "outgoing", "admin"].iter().any(|word| key.contains(word));
    DECISIVE.iter().find(|(end, _)| key.ends_with(end) && !is_for_others).map(|pair| pair.1)
}

/// A file's entries under the consumer's own keys, with what they imply. A later one overrides.
pub fn for_consumer(entries: Vec<Entry>) -> Vec<Entry> {
    let named = entries.iter().filter_map(|entry| named_prefix(&entry.key).map(String::from));
    let named = BTreeSet::from_iter(named.filter(|prefix| !PREFIXES.contains(&prefix.as_str())));
    let only = named.first().filter(|_| named.len() == 1).map(String::as_str);
    let prefixes = Vec::from_iter(PREFIXES.into_iter().chain(only));
    let plain = prefixes.iter().position(|prefix| prefix.is_empty());
    let written = BTreeSet::from_iter(entries.iter().map(|entry| entry.key.clone()));
    // A key that a plain one overrides keeps its prefix, so that a difference is named.
    let counts = |(rank, key): &(usize, String)| Some(*rank) > plain || !written.contains(key);
    let mut ranked = Vec::from_iter(entries.into_iter().map(|mut entry| {
        let prefixed = prefixes.iter().enumerate().rev().filter(|(_, prefix)| !prefix.is_empty());
        let mut found = prefixed.filter_map(|(rank, it)| Some((rank, after(&entry.key, it)?)));
        let Some((rank, key)) = found.find(counts) else { return (plain, entry) };
        entry.key = key;
        (Some(rank), entry)
    }));
    ranked.sort_by_key(|(rank, _)| *rank);
    let mut entries = Vec::from_iter(ranked.into_iter().map(|(_, entry)| entry));
    entries.extend(implied_isolation(&entries));
    entries.retain(|entry| entry.key != GUARANTEE);
    entries
}

/// Streams with exactly-once processing reads only committed records, whatever else is set. So does
/// a consumer of librdkafka, by default.
fn implied_isolation(entries: &[Entry]) -> Option<Entry> {
    let last = |key: &str| entries.iter().rfind(|entry| entry.key == key);
    let of_streams = last(GUARANTEE).filter(|entry| is_exactly_once(entry));
    let of_librdkafka = LIBRDKAFKA_KEYS.into_iter().find_map(last);
    let of_librdkafka =
        of_librdkafka.filter(|_| last("group.id").is_some() && last(ISOLATION).is_none());
    let reason = of_streams.or(of_librdkafka)?;
    tracing::warn!("{}: {} implies {ISOLATION}=read_committed", reason.place, reason.key);
    Some(Entry::new(ISOLATION, "read_committed", &reason.place))
}

fn is_exactly_once(entry: &Entry) -> bool {
    expand(&entry.value).is_ok_and(|value| relaxed(&value).starts_with("exactlyonce"))
}

/// Names each of `others` that would have another consumer read something else than we do with `used`.
pub fn differences<'a>(
    others: impl Iterator<Item = &'a Entry>,
    used: &[Entry],
    has_address: bool,
) -> Vec<String> {
    let difference = |other: &Entry| {
        let key = decisive(&other.key).filter(|&key| key != other.key && !other.overrides)?;
        let ours = used.iter().find(|entry| entry.key == key);
        let default = if key == ISOLATION { "read_uncommitted" } else { "plaintext" };
        let theirs = match relaxed(&other.key).ends_with("guarantee") {
            true => is_exactly_once(other).then_some("read_committed")?,
            false => &other.value,
        };
        let is_chosen =
            ours.is_some_and(|ours| ours.overrides) || has_address && key == "bootstrap.servers";
        let is_same = relaxed(theirs) == relaxed(ours.map_or(default, |ours| &ours.value));
        (!is_chosen && !is_same && !theirs.is_empty()).then(|| {
            format!(
                "{}: {} is not used, since it may be for another client; if it is for this one, add \
                 -X {key}=VALUE",
                other.place, other.key
            )
        })
    };
    others.filter_map(difference).collect()
}
